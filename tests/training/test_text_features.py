"""Estimators learn from free text without leaking targets or storing documents."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.documents import make_reviews, make_vocabulary
from support.partitions import fit_on_partitions

import bagboost
from bagboost import (
    BagBoostClassifier,
    BagBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.data.fingerprint.matching import RowMatch
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import UnseenCategoryWarning, UnsupportedModelError
from bagboost.training import text_features
from bagboost.training.text_features import avoid_in_sample_scores, fit_text_scores

X, y = make_reviews(800)
X_TEST, Y_TEST = make_reviews(300, seed=1)
OPTIONS = {"n_estimators": 20, "learning_rate": 0.3, "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return BagBoostClassifier(n_bags=2, **OPTIONS).fit(X, y)


def compute_training_scores(table, target, groups=None):
    dataset = GradientBoostingRegressor().build_dataset(table, target, groups=groups)
    schema, matrix = fit_text_scores(*Schema.infer(table), dataset)
    return matrix.get_column(schema.feature_names.index("review.score_0"))


def test_reviews_are_learned_and_not_stored(model, tmp_path):
    bagboost.save(model, tmp_path / "model.bagboost")
    loaded = bagboost.load(tmp_path / "model.bagboost")
    assert loaded.score(X_TEST, Y_TEST) > 0.97
    assert loaded.schema_ == model.schema_
    np.testing.assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))
    content = pickle.dumps(loaded)
    assert not any(word.encode() in content for word in make_vocabulary(200))


@pytest.mark.parametrize(("first_character", "separator"), [(0x4E00, ""), (0xE01, ""), (0x430, " ")])
def test_other_scripts_are_learned(first_character, separator):
    letters = {ord("a") + index: first_character + index for index in range(26)}
    vocabulary = np.array([word.translate(letters) for word in make_vocabulary(200)])
    table, labels = make_reviews(1300, vocabulary=vocabulary, separator=separator)
    model = GradientBoostingClassifier(**OPTIONS).fit(table[:1000], labels[:1000])
    assert model.score(table[1000:], labels[1000:]) > 0.9


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingClassifier", "AdaBoostClassifier"])
def test_other_methods_learn_text(name):
    model = getattr(bagboost, name)(n_estimators=10, random_state=0).fit(X, y)
    assert model.score(X_TEST, Y_TEST) > 0.95
    assert model.match_training_rows(X, y) is RowMatch.SAME_ORDER


@pytest.mark.slow
def test_auto_ensemble_passes_text_features_to_its_boosters():
    table = X.assign(review=X.review.str.replace(" ", "_"))
    model = bagboost.AutoEnsembleClassifier(text_features=["review"], n_jobs=1, random_state=0)
    assert model.fit(table[:500], y[:500]).score(table[500:], y[500:]) > 0.9


def test_unusual_cells_are_predicted_alike_alone_and_in_a_batch(model):
    reviews = [
        None,
        "",
        "  ",
        "?",
        "new words only",
        X.review[0].upper(),
        X.review[1] * 10_000,
        *X.review[:3],
    ]
    rows = [{"age": 0.5, "review": review} for review in reviews]
    expected = model.predict_proba(pl.DataFrame(rows))
    np.testing.assert_array_equal([list(model.predict_proba_one(row).values()) for row in rows], expected)
    np.testing.assert_array_equal(expected[1:3], expected[[0, 0]])
    np.testing.assert_array_equal(expected[5], expected[7])


@pytest.mark.parametrize("n_copies", [1, 3])
def test_scores_of_copied_documents_do_not_leak_random_targets(n_copies):
    table = pd.concat([X] * n_copies, ignore_index=True)
    target = np.tile(np.random.default_rng(0).normal(size=len(X)), n_copies)
    assert np.mean(compute_training_scores(table, target) * target) < 0.02


def test_scores_do_not_leak_within_groups():
    groups = np.arange(len(X)) % 80
    table = X.assign(review=X.review + " " + make_vocabulary(80, seed=1)[groups])
    target = np.random.default_rng(0).normal(size=80)[groups]
    assert np.mean(compute_training_scores(table, target) * target) > 0.1
    assert np.mean(compute_training_scores(table, target, groups) * target) < 0.02


def test_corrupt_target_does_not_erase_the_scores():
    target = np.append(1e30, y[1:])
    assert np.corrcoef(compute_training_scores(X, target), y)[0, 1] > 0.8


def test_unseen_label_is_predicted_from_its_words_without_warning():
    words = make_vocabulary(40)
    levels, roles = np.random.default_rng(0).integers(20, size=(2, 3000))
    table = pd.DataFrame(
        {"title": [f"{words[i]} {words[20 + j]}" for i, j in zip(levels, roles, strict=True)]}
    )
    salaries = levels + roles
    is_unseen = levels == roles
    model = GradientBoostingRegressor(**OPTIONS).fit(table[~is_unseen], salaries[~is_unseen])
    assert model.score(table[is_unseen], salaries[is_unseen]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("has_groups", [False, True])
def test_partitions_give_the_same_bits(has_groups, monkeypatch):
    monkeypatch.setattr(text_features, "_MAX_SAMPLE_ROWS", 500)
    rng = np.random.default_rng(0)
    table = X.assign(
        review=X.review.mask(X.index < 5), title=X.review.str[:13].iloc[X.index % 120].to_numpy()
    )
    target = y + rng.normal(size=len(y))
    metadata = {"sample_weight": rng.uniform(0.5, 2, len(y))}
    if has_groups:
        metadata["groups"] = rng.integers(40, size=len(y))
    expected = GradientBoostingRegressor(**OPTIONS).fit(table, target, **metadata)
    actual = fit_on_partitions(GradientBoostingRegressor(**OPTIONS), table, target, [3, 300], **metadata)
    assert list(actual.schema_.text_encoders) == [1, 2]
    assert actual.schema_ == expected.schema_
    np.testing.assert_array_equal(actual.predict(table), expected.predict(table))


def test_training_rows_are_recognized(model):
    assert model.match_training_rows(X, y) is RowMatch.SAME_ORDER
    assert model.match_training_rows(X_TEST, Y_TEST) is RowMatch.DIFFERENT


def test_warm_start_on_the_same_rows_equals_one_fit():
    target = y + np.random.default_rng(0).normal(size=len(y))
    expected = GradientBoostingRegressor(**OPTIONS).fit(X, target)
    actual = GradientBoostingRegressor(**OPTIONS | {"n_estimators": 10}, warm_start=True).fit(X, target)
    actual.set_params(n_estimators=20).fit(X, target)
    np.testing.assert_allclose(actual.predict(X_TEST), expected.predict(X_TEST), atol=1e-4)


def test_warm_start_on_new_rows_uses_the_fitted_scores(model):
    matrix = model.encode_features(X_TEST)
    dataset = model.build_dataset(X_TEST, Y_TEST)
    assert avoid_in_sample_scores(model.schema_, matrix, dataset, model.row_fingerprints_) is matrix


def test_explanation_attributes_the_scores_to_the_column(model):
    contributions = np.abs(bagboost.explain(model, X_TEST[:20]).values).mean(axis=0).ravel()
    assert len(contributions) == 2
    assert contributions[1] > 5 * contributions[0]


def test_onnx_export_names_the_text_column(model):
    pytest.importorskip("onnx")
    with pytest.raises(UnsupportedModelError, match="column 'review' is free text") as raised:
        bagboost.to_onnx(model)
    assert "distill" not in str(raised.value)


def test_each_of_many_classes_gets_a_score():
    labels = np.arange(len(X)) % 12
    table = X.assign(review=X.review + " " + make_vocabulary(12, seed=1)[labels])
    dataset = GradientBoostingClassifier().build_dataset(table, labels)
    schema, matrix = fit_text_scores(*Schema.infer(table), dataset)
    assert schema.feature_names[2:] == [f"review.score_{index}" for index in range(12)]
    assert (matrix.to_dense(np.arange(2, 14)).argmax(axis=0) == labels).mean() > 0.99


def test_warning_does_not_quote_a_whole_document():
    schema, _ = Schema.infer({"note": ["none", "late"] * 5})
    with pytest.warns(UnseenCategoryWarning, match=re.escape(repr(X.review[0][:57] + "..."))):
        schema.encode({"note": X.review[:1]})


@pytest.mark.slow
def test_report_does_not_quote_documents(model):
    html = bagboost.report(model, X_TEST, Y_TEST).html
    assert "review" in html
    assert not any(review in html for review in X_TEST.review)


@pytest.mark.slow
def test_intervals_cover_new_documents():
    rng = np.random.default_rng(0)
    word_indices = (rng.random((3000, 15)) ** 2 * 3000).astype(int)
    table = pd.DataFrame({"review": list(map(" ".join, make_vocabulary(3000)[word_indices]))})
    target = rng.normal(size=3000)[word_indices].sum(axis=1) / 4 + rng.normal(0, 0.7, 3000)
    regressor = BagBoostRegressor(n_bags=3, **OPTIONS).fit(table[:2000], target[:2000])
    lower, upper = regressor.predict_interval(table[2000:], 0.9).T
    assert np.mean((lower <= target[2000:]) & (target[2000:] <= upper)) == pytest.approx(0.9, abs=0.03)
