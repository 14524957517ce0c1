"""A table that was aggregated to counts fits like its expanded rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support.partitions import fit_on_partitions

from bagboost import (
    BagBoostClassifier,
    BagBoostRegressor,
    GradientBoostingClassifier,
    StackingClassifier,
    prune,
)
from bagboost.diagnostics.evaluation_context import EvaluationContext

OPTIONS = {"n_jobs": 1, "random_state": 0}
CELLS = np.indices((4, 3)).reshape(2, -1).T
PROBABILITIES = np.random.default_rng(0).uniform(0.1, 0.9, len(CELLS))


def make_count_table(cell_size=500):
    positives = np.rint(PROBABILITIES * cell_size)
    y = np.repeat([1, 0], len(CELLS))
    return np.tile(CELLS, (2, 1)), y, np.append(positives, cell_size - positives)


def make_stack():
    estimators = [("boosting", GradientBoostingClassifier()), ("linear", LogisticRegression())]
    return StackingClassifier(estimators, cv=2, **OPTIONS)


@pytest.mark.parametrize(
    "model",
    [BagBoostClassifier(n_bags=4, **OPTIONS), GradientBoostingClassifier(**OPTIONS), make_stack()],
    ids=lambda model: type(model).__name__,
)
def test_probabilities_are_the_cell_frequencies(model):
    model.fit(*make_count_table())
    np.testing.assert_allclose(model.predict_proba(CELLS)[:, 1], PROBABILITIES, atol=0.05)


def test_model_equals_that_of_expanded_rows():
    X, y, counts = make_count_table(100)
    rows = np.repeat(np.arange(len(y)), counts.astype(int))
    aggregated = BagBoostClassifier(n_bags=3, **OPTIONS).fit(X, y, counts)
    expanded = BagBoostClassifier(n_bags=3, **OPTIONS).fit(X[rows], y[rows])
    np.testing.assert_allclose(aggregated.predict_proba(X), expanded.predict_proba(X))
    assert aggregated.held_out_score_.value == pytest.approx(expanded.held_out_score_.value)
    assert aggregated.held_out_predictions_.shape == (len(y), 2)


@pytest.mark.slow
def test_large_counts_and_class_weights_keep_their_ratios():
    model = GradientBoostingClassifier(n_estimators=100, class_weight={1: 3}, **OPTIONS)
    model.fit(*make_count_table(10**9))
    expected = 3 * PROBABILITIES / (1 + 2 * PROBABILITIES)
    np.testing.assert_allclose(model.predict_proba(CELLS)[:, 1], expected, atol=0.01)


def test_contingency_table_without_mixed_cells_is_learned():
    y = CELLS.sum(axis=1) % 2
    model = BagBoostClassifier(n_bags=3, **OPTIONS).fit(CELLS, y, 30 + np.arange(len(y)))
    np.testing.assert_array_equal(model.predict(CELLS), y)


def test_aggregated_ratings_give_the_cell_means():
    rng = np.random.default_rng(0)
    cells = rng.integers(len(CELLS), size=4000)
    rows = pd.DataFrame({"cell": cells, "rating": rng.binomial(4, PROBABILITIES[cells])})
    table = rows.value_counts().reset_index()
    model = BagBoostRegressor(n_bags=4, **OPTIONS).fit(CELLS[table.cell], table.rating, table["count"])
    np.testing.assert_allclose(model.predict(CELLS), rows.groupby("cell").rating.mean(), atol=0.1)


@pytest.mark.parametrize("kind", ["survey", "exposure", "continuous"])
def test_other_integer_weights_are_not_counts(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) if kind == "continuous" else rng.integers(5, size=(300, 2))
    y = X[:, 0] + rng.normal(size=300) if kind == "exposure" else X[:, 0] + rng.normal(size=300) > 1
    weights = rng.integers(1, 20, 300) * 2 + 1
    model = BagBoostRegressor(n_bags=2, n_estimators=10, **OPTIONS)
    expected = model.fit(X, y, weights / 2).predict(X)
    np.testing.assert_array_equal(model.fit(X, y, weights).predict(X), expected)


def test_model_does_not_depend_on_partitioning():
    X, y, counts = make_count_table(50)
    counts[3] = 0
    model = BagBoostClassifier(n_bags=2, n_estimators=5, **OPTIONS)
    expected = model.fit(X, y, counts).predict_proba(X)
    np.testing.assert_array_equal(
        fit_on_partitions(model, X, y, [5, 14], sample_weight=counts).predict_proba(X), expected
    )


def test_combiner_is_pruned_on_its_count_table():
    X, y, counts = make_count_table(100)
    pruned = prune(make_stack().fit(X, y, counts), X, y, sample_weight=counts, n_members=1)
    assert list(pruned.named_estimators_) == ["boosting"]


def test_diagnostics_divide_each_count_among_the_folds():
    X, y, counts = make_count_table()
    context = EvaluationContext.from_arguments(LogisticRegression(), X, y, sample_weight=counts)
    for fold in context.folds:
        assert set(context.input_indices[fold.train]) == set(range(len(y)))
