"""A fit does not depend on how its rows are partitioned."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone, is_classifier
from support.partitions import (
    SimulatedHandle,
    assert_same_model,
    fit_on_partitions,
    make_simulated_collective,
)
from support.tables import make_mixed_table, make_smooth_table

import bagboost as bb
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.schema import Schema
from bagboost.engine.parallel.collective import LocalCollective, compute_maximum
from bagboost.exceptions import WildTargetWarning
from bagboost.metrics import LOG_LOSS, RMSE, PinballLoss
from bagboost.training.training_set import TrainingSet

X, TARGETS, LABELS = make_mixed_table(900)
SPLIT_INDICES = [1, 1, 130, 131, 520]
RNG = np.random.default_rng(0)
FIT_PARAMS = {
    "sample_weight": RNG.lognormal(sigma=3, size=900) * (np.arange(900) >= 130) * (RNG.random(900) < 0.9),
    "groups": np.array([f"g{i}" for i in RNG.integers(70, size=900)]),
    "time": pd.Series(X["day"]),
}
SMALL_PARAMS = {"n_estimators": 6, "random_state": 0}
MODELS = [
    bb.GradientBoostingClassifier(
        early_stopping=True, class_weight="balanced", projections=True, **SMALL_PARAMS
    ),
    bb.GradientBoostingRegressor(loss="huber", max_leaf_nodes=9, early_stopping=True, **SMALL_PARAMS),
    bb.BagBoostClassifier(n_bags=4, class_weight={"high": 3}, **SMALL_PARAMS),
    bb.BagBoostRegressor(n_bags=3, loss="quantile", quantile=[0.2, 0.7], **SMALL_PARAMS),
    bb.RandomForestClassifier(max_depth=7, bootstrap="balanced", **SMALL_PARAMS),
    bb.RandomForestRegressor(max_depth=5, **SMALL_PARAMS),
    bb.ExtraTreesRegressor(max_leaf_nodes=20, **SMALL_PARAMS),
]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    "fit_param_names", [[], ["sample_weight"], ["groups"], ["time"], list(FIT_PARAMS)], ids=str
)
def test_partitioned_fit_equals_local_fit(model, fit_param_names):
    y = LABELS if is_classifier(model) else TARGETS
    fit_params = {name: FIT_PARAMS[name] for name in fit_param_names}
    local_model = clone(model).fit(X, y, **fit_params)
    partitioned_model = fit_on_partitions(clone(model), X, y, SPLIT_INDICES, **fit_params)
    assert_same_model(partitioned_model, local_model, X)
    if hasattr(local_model, "predict_quantiles"):
        np.testing.assert_array_equal(
            *(item.predict_quantiles(X, [0.1, 0.9]) for item in (local_model, partitioned_model))
        )


@pytest.mark.slow
def test_sampled_bin_edges_match_with_single_class_partitions():
    table, y = make_smooth_table(80_000, 3)
    table[:, 1] *= np.arange(80_000) % 300 == 0
    y = np.sort(np.rint(y * 2).clip(-5, 6).astype(int))
    model = bb.BagBoostClassifier(n_bags=2, n_estimators=2, random_state=0)
    table[:, 2] += y
    assert_same_model(
        fit_on_partitions(clone(model), table, y, [10, 30_001]), model.fit(table, y), table[::50]
    )


@pytest.mark.slow
def test_warm_start_with_multioutput_outlier_matches_local_fit():
    y = np.column_stack([TARGETS, TARGETS**2])
    y[700, 1] = 1e12
    local_model, partitioned_model = (
        bb.GradientBoostingRegressor(warm_start=True, random_state=0) for _ in range(2)
    )
    for n_estimators in (3, 6):
        with pytest.warns(WildTargetWarning, match="in row 700"):
            fit_on_partitions(partitioned_model.set_params(n_estimators=n_estimators), X, y, SPLIT_INDICES)
        with pytest.warns(WildTargetWarning):
            local_model.set_params(n_estimators=n_estimators).fit(X, y)
    assert_same_model(partitioned_model, local_model, X)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_private_partitions_with_shared_schema_match_local_fit(model, monkeypatch):
    # Private partitions skip the search for category interactions.
    monkeypatch.setattr(TrainingSet, "add_interaction_features", lambda _, encoded, *arguments: encoded)
    y = LABELS if is_classifier(model) else TARGETS
    collective = make_simulated_collective(900, SPLIT_INDICES, is_private=True)
    local_model = clone(model).fit(X, y, FIT_PARAMS["sample_weight"])
    arguments = (
        PartitionedData(collective, collective.scatter_rows(X), local_model.schema_),
        PartitionedData(collective, collective.scatter_rows(y), np.unique(LABELS)),
    )
    assert_same_model(
        clone(model).fit(*arguments, collective.scatter_rows(FIT_PARAMS["sample_weight"])), local_model, X
    )


CELLS = [
    st.sampled_from(options)
    for options in (
        [1.5, 2.0, None],
        [True, False, None],
        [True, 2, None],
        ["a", "b", 3, None],
        ["2024-01-05", "2024-02-05 10:00", "", None],
        [2**62, 2**62 + 5000, -1, None],
        [2**62, 0.5],
        [7],
    )
] + [st.integers(0, 9999).map(str), st.floats(0, 9).map(str), st.integers(0, 999).map("id {}".format)]


@pytest.mark.slow
@given(
    st.lists(
        st.sampled_from(CELLS).flatmap(lambda cell: st.lists(cell, min_size=40, max_size=40)), min_size=3
    ),
    st.lists(st.integers(0, 40), max_size=8).map(sorted),
)
def test_partitioned_schema_inference_matches_local(columns, split_indices):
    table = np.array([*columns[:6], columns[0]], object).T
    collective = make_simulated_collective(40, split_indices)
    (expected, matrix) = Schema.infer(table)
    (actual, handle) = Schema.infer(PartitionedData(collective, collective.scatter_rows(table)))
    assert actual == expected
    features = np.arange(matrix.n_features)
    np.testing.assert_array_equal(
        np.hstack([partition.to_dense(features) for partition in handle.values_by_partition.values()]),
        matrix.to_dense(features),
    )


@pytest.mark.slow
@pytest.mark.parametrize(("n_distinct", "reason"), [(300_000, "identifier"), (270_000, "None")])
def test_identifiers_are_detected_across_partitions(n_distinct, reason):
    table = pd.DataFrame({"id": [f"k{i % n_distinct}" for i in range(300_000)]})
    collective = make_simulated_collective(300_000, [150_000])
    assert str(
        Schema.infer(PartitionedData(collective, collective.scatter_rows(table)))[0].set_aside.get("id")
    ).startswith(reason)


def test_conflicting_column_types_are_rejected():
    collective = make_simulated_collective(4, [2])
    days = pd.DataFrame({"a": pd.to_datetime(["2024-01-01", "2024-01-02"])})
    with pytest.raises(ValueError, match=r"column 'a' differ.*dates without a zone and numbers"):
        Schema.infer(PartitionedData(collective, SimulatedHandle({0: days, 1: pd.DataFrame({"a": [1, 2]})})))


@pytest.mark.slow
@given(
    arrays(np.float64, 30, elements=st.floats(allow_nan=False)),
    arrays(np.int64, 30, elements=st.integers(1, 4)),
)
def test_order_statistics_from_summed_counts_are_exact(values, counts):
    for collective in (make_simulated_collective(30, [4, 4, 17], is_private=True), LocalCollective(30)):
        handle, counts_handle = (
            collective.scatter_rows(item) if not collective.is_local else item for item in (values, counts)
        )
        assert collective.select_order_statistics(handle, range(30)).tolist() == sorted(values)
        assert collective.select_order_statistics(
            handle, range(counts.sum()), counts_handle
        ).tolist() == sorted(np.repeat(values, counts))
        assert collective.reduce_max(compute_maximum, handle).tolist() == [max(values)]


@pytest.mark.parametrize("weights", [None, RNG.lognormal(size=900) * 1e200])
def test_distributed_scores_match_local_scores(weights):
    predictions = RNG.dirichlet([1, 1, 1], 900)
    codes = RNG.integers(3, size=900)
    predictions[::7] = np.nan
    quantiles = (0.2, 0.5, 0.9)
    targets = RNG.normal(size=(900, 3))
    for metric, y, n_classes in [
        (LOG_LOSS, codes, 3),
        (RMSE, targets, 0),
        (PinballLoss(quantiles), TARGETS, 0),
    ]:
        expected = metric.evaluate(y, predictions, n_classes, weights)
        actual = metric.evaluate_partitions(
            LocalCollective(900), y.reshape(900, -1).T, predictions, weights, n_classes
        )
        assert actual.metric == expected.metric
        np.testing.assert_allclose(astuple(actual)[1:], astuple(expected)[1:], rtol=1e-11)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bb.RandomForestRegressor(), "max_depth <= 16"),
        (bb.RandomForestRegressor(max_depth=3, oob_score=True), "oob_score"),
        (bb.AdaBoostRegressor(), "needs all rows on one machine"),
    ],
)
def test_unsupported_partitioned_fit_is_rejected(model, message):
    with pytest.raises(ValueError, match=message):
        fit_on_partitions(model, X, TARGETS, SPLIT_INDICES)
