"""What every online estimator guarantees about batches, weights and errors."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from support.streams import (
    BAGGING,
    BOOSTING,
    CLASSES,
    MODELS,
    SMALL_GRACE_TREE,
    X,
    Y,
    train_in_batches,
)

from bagboost.online import (
    OnlineBaggingClassifier,
)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=3)
@given(boundaries=st.lists(st.integers(3, len(X)), min_size=2, max_size=8))
def test_model_is_independent_of_batch_boundaries(model, boundaries):
    single_batch_model = train_in_batches(model, [0, len(X)])
    batched_model = train_in_batches(model, [0, 1, 2, *sorted(boundaries), len(X)])
    np.testing.assert_array_equal(batched_model.predict_proba(X), single_batch_model.predict_proba(X))


def test_example_stream_causes_splits():
    assert train_in_batches(SMALL_GRACE_TREE, [0, len(X)]).get_n_leaves() > 10


def test_example_stream_causes_replacements():
    assert train_in_batches(BAGGING, [0, len(X)]).n_replaced_ >= 2


def assert_learned_first_600_rows(model):
    expected = train_in_batches(BOOSTING, [0, 600]).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_rejected_batch_leaves_model_unchanged():
    model = train_in_batches(BOOSTING, [0, 300])
    batch = X[300:310]
    for arguments, message in [
        ((batch.assign(city="new", amount="ask"), Y[:10]), "amount"),
        ((batch, ["maybe"] * 10), "maybe"),
        ((batch.drop(columns="city"), Y[:10]), "city"),
        ((batch, Y[:10], ["no", "other"]), "first call"),
        ((batch, Y[:10], None, -np.ones(10)), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert_learned_first_600_rows(model.partial_fit(X[300:600], Y[300:600]))


def test_zero_weight_rows_are_dropped():
    model = train_in_batches(BOOSTING, [0, 300])
    model.partial_fit(X[300:310].assign(city="new"), Y[:10], sample_weight=np.zeros(10))
    model.partial_fit(X[290:600], Y[290:600], sample_weight=np.arange(310) >= 10)
    assert_learned_first_600_rows(model)


def test_first_batch_with_one_class_requires_classes():
    with pytest.raises(ValueError, match="classes="):
        OnlineBaggingClassifier().partial_fit(X[:1], Y[:1])


def test_fit_resets_decision_threshold():
    model = train_in_batches(BAGGING, [0, 500]).decide("yes", threshold=1.0).fit(X[:500], Y[:500])
    np.testing.assert_array_equal(model.predict(X), train_in_batches(BAGGING, [0, 500]).predict(X))


def test_parameters_are_validated_on_later_batches():
    model = train_in_batches(BAGGING, [0, 500])
    with pytest.raises(ValueError, match="subsample"):
        model.set_params(subsample=-1).partial_fit(X[:5], Y[:5])


def test_learn_one_equals_partial_fit():
    model = train_in_batches(BAGGING, [0])
    for row, label in zip(X[:60].to_dict("records"), Y, strict=False):
        model.learn_one(row, label, CLASSES)
    np.testing.assert_array_equal(model.predict_proba(X), train_in_batches(BAGGING, [0, 60]).predict_proba(X))


def test_tiny_weights_are_rescaled_independently_of_batches():
    weights = np.random.default_rng(0).uniform(1e-9, 2e-9, 1500)
    single_batch_model = train_in_batches(BAGGING, [0]).fit(X[:1500], Y[:1500], weights)
    batched_model = train_in_batches(BAGGING, [0])
    for rows in (slice(0, 7), slice(7, 1500)):
        batched_model.partial_fit(X[rows], Y[rows], CLASSES, weights[rows])
    np.testing.assert_array_equal(batched_model.predict_proba(X), single_batch_model.predict_proba(X))
    assert single_batch_model.score(X[:1500], Y[:1500]) > 0.88


def test_model_is_usable_after_interrupted_batch(monkeypatch):
    model = train_in_batches(
        BAGGING, [0, 50]
    )  # the next rows bring new categories, for which the first tree grows

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("bagboost.online.ensemble.drift._find_next_event", raise_interrupt)
        model.partial_fit(X[50:500], Y[50:500])
    assert model.predict_proba(X).shape == (len(X), 2)
    assert model.partial_fit(X[50:1500], Y[50:1500]).score(X[:1500], Y[:1500]) > 0.88


def test_memory_stays_bounded():
    rng = np.random.default_rng(0)
    sizes = []
    model = OnlineBaggingClassifier(
        clone(SMALL_GRACE_TREE).set_params(max_leaf_nodes=8), 2, imbalance="smote"
    )
    for batch in range(4):
        table = {"x": rng.normal(size=5000), "id": [f"{batch}-{row}" for row in range(5000)]}
        sizes.append(len(pickle.dumps(model.partial_fit(table, table["x"] + rng.normal(size=5000) > 1))))
    assert [slot.learner.n_leaves for slot in model.ensemble_.slots] == [8, 8]
    assert sizes[-1] < 2 * sizes[0]  # allows a background learner in each slot
