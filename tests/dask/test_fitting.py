"""Fits on worker processes give the local model."""

import gc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from support.dask_frames import partition_frame, wait_until
from support.partitions import assert_same_model
from support.tables import make_mixed_table, make_smooth_table

import bagboost as bb
from bagboost.cli.app import run_command
from bagboost.dask import fit, predict
from bagboost.dask.executor import DaskRunner
from bagboost.dask.worker import PartitionStore
from bagboost.engine.matrix.feature_matrix import FeatureMatrix

N_ROWS = 1500
X, TARGETS, LABELS = make_mixed_table(N_ROWS)
ARRAY, ARRAY_TARGETS = make_smooth_table(N_ROWS)
FAST_PARAMS = {"n_estimators": 4, "random_state": 0}


def get_class_name(model):
    return type(model).__name__


# Partitions that stay on the workers


@pytest.mark.parametrize(
    "model",
    [
        bb.GradientBoostingClassifier(early_stopping=True, **FAST_PARAMS),
        bb.GradientBoostingRegressor(loss=lambda y, raw: (raw - y, np.ones_like(y)), **FAST_PARAMS),
        bb.BagBoostClassifier(n_bags=2, **FAST_PARAMS),
        bb.RandomForestRegressor(max_depth=5, **FAST_PARAMS),
    ],
    ids=get_class_name,
)
def test_empty_single_class_and_zero_weight_partitions_give_the_local_model(client, model):
    frame = X.assign(y=LABELS if is_classifier(model) else TARGETS).sort_values("y", ignore_index=True)
    frame["weight"] = np.where(frame.index >= 400, 1 + frame.index % 3, 0)
    partitioned = partition_frame(frame, [0, 3, 400, 400, 900, 1400])
    actual = fit(clone(model), partitioned, "y", "weight", client=client)
    assert_same_model(actual, clone(model).fit(frame[X.columns], frame["y"], frame["weight"]), X)


def test_arrays_with_different_chunks_are_matched_by_position(client):
    model = bb.GradientBoostingRegressor(early_stopping=True, **FAST_PARAMS)
    groups = np.arange(N_ROWS) // 7
    chunked_X = da.from_array(ARRAY, chunks=(400, 4))
    chunked_y = da.from_array(ARRAY_TARGETS, chunks=333)
    actual = fit(clone(model), chunked_X, chunked_y, 2.0, groups=groups, client=client)
    assert_same_model(actual, model.fit(ARRAY, ARRAY_TARGETS, 2.0, groups=groups), ARRAY)
    np.testing.assert_array_equal(predict(actual, chunked_X).compute(scheduler=client), model.predict(ARRAY))


def test_series_model_equals_the_local_one(client):
    rng = np.random.default_rng(0)
    days = np.arange(400) // 2
    frame = pd.DataFrame({"store": ["a", "b"] * 200, "day": days, "price": rng.random(400)})
    y = pd.Series(days * np.tile([0.1, -0.1], 200) + frame.price + rng.normal(size=400))
    model = bb.BagBoostRegressor(n_bags=2, n_estimators=3, random_state=0)
    actual = fit(clone(model), partition_frame(frame.assign(y=y), [150]), "y", time="day", client=client)
    expected = model.fit(frame, y, time=frame.day)
    assert expected.model_.merged.series is not None
    assert_same_model(actual, expected, frame.assign(day=days + 100))


def test_parquet_directory_gives_the_local_model_on_the_default_cluster(tmp_path):
    partition_frame(X.assign(y=LABELS), range(125, N_ROWS, 125)).to_parquet(tmp_path, write_index=False)
    model = bb.GradientBoostingClassifier(**FAST_PARAMS)
    actual = fit(clone(model), tmp_path, "y", time="day")
    assert_same_model(actual, model.fit(X, pd.Series(LABELS), time=X["day"]), X)


@pytest.mark.parametrize(
    ("column", "value", "params", "message"),
    [
        ("y", np.nan, {}, "missing values .* row 1234;"),
        ("y", np.inf, {}, "infinity in row 1234;"),
        ("y", -1.0, {"loss": "poisson"}, "-1 in row 1234 "),
        ("weight", -1.0, {}, "row 1234 has -1"),
    ],
)
def test_error_names_the_row_index_in_the_full_table(client, column, value, params, message):
    frame = X.assign(y=np.abs(TARGETS), weight=1.0)
    frame.loc[1234, column] = value
    model = bb.GradientBoostingRegressor(**params, **FAST_PARAMS)
    with pytest.raises(ValueError, match=message):
        fit(model, partition_frame(frame, [500, 1000]), "y", "weight", client=client)


def test_ambiguous_date_in_warm_start_names_the_row_index_in_the_full_table(client):
    frame = pd.DataFrame({"day": ["2024-01-30", "2024-03-15"] * 20, "y": [0.0, 1.0] * 20})
    model = bb.GradientBoostingRegressor(warm_start=True, **FAST_PARAMS).fit(frame[["day"]], frame["y"])
    frame.loc[34, "day"] = "01/02/2024"
    with pytest.raises(ValueError, match="'01/02/2024' in row 34 "):
        fit(model.set_params(n_estimators=8), partition_frame(frame, [20]), "y", client=client)


def test_failed_fit_leaves_no_state(client):
    def count_stored_partitions():
        return sum(len(item.values) for item in gc.get_objects() if type(item) is PartitionStore)

    model = bb.GradientBoostingRegressor(**FAST_PARAMS)
    with pytest.raises(ValueError, match="missing values"):
        fit(model, partition_frame(X.assign(y=np.nan), [500, 1000]), "y", client=client)
    assert not hasattr(model, "schema_")
    wait_until(lambda: not any(client.run(count_stored_partitions).values()))


@pytest.mark.parametrize(
    ("make_y", "message"),
    [
        (lambda table: "amuont", "did you mean 'amount'"),
        (lambda table: TARGETS[1:], "1,500 rows but y has 1,499"),
        (lambda table: table["amount"].map_partitions(lambda y: y[::-1]), "different orders"),
    ],
    ids=["unknown_column", "too_few_rows", "reversed_partitions"],
)
def test_invalid_target_is_rejected(client, make_y, message):
    table = partition_frame(X, [500, 1000])
    with pytest.raises(ValueError, match=message):
        fit(bb.GradientBoostingRegressor(**FAST_PARAMS), table, make_y(table), client=client)


@pytest.mark.parametrize("is_partitioned", [True, False])
def test_target_in_another_order_across_partitions_is_rejected(client, is_partitioned):
    frame = pd.DataFrame(ARRAY).add_prefix("x")
    table = dd.from_pandas(frame, 6) if is_partitioned else frame
    y = pd.Series(ARRAY_TARGETS).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="different order"):
        fit(bb.GradientBoostingRegressor(**FAST_PARAMS), table, y, client=client)


def test_sparse_array_is_rejected(client):
    table = da.from_array(csr_matrix(ARRAY), (100, 6), asarray=False)
    with pytest.raises(ValueError, match="must be dense"):
        fit(bb.GradientBoostingRegressor(**FAST_PARAMS), table, ARRAY_TARGETS, client=client)


def test_estimator_without_partition_support_is_rejected(client):
    with pytest.raises(ValueError, match=r"X.compute\(\)"):
        fit(bb.BaggingRegressor(), partition_frame(X, [500]), TARGETS, client=client)


# Base estimators as tasks


@pytest.fixture
def scattered_values(monkeypatch):
    values = []
    scatter_value = DaskRunner._scatter_value

    def record_and_scatter(self, value):
        values.append(value)
        return scatter_value(self, value)

    monkeypatch.setattr(DaskRunner, "_scatter_value", record_and_scatter)
    return values


@pytest.mark.parametrize(
    "model",
    [
        bb.BagBoostRegressor(n_bags=3, **FAST_PARAMS),
        bb.RandomForestRegressor(oob_score=True, **FAST_PARAMS),
        bb.BaggingRegressor(DecisionTreeRegressor(), oob_score=True, **FAST_PARAMS),
        bb.BaggingRegressor(max_features=0.5, oob_score=True, **FAST_PARAMS),
        bb.CBBRegressor(n_rounds=2, max_depth=4, max_error=None, **FAST_PARAMS),
        bb.RotationForestRegressor(max_depth=4, **FAST_PARAMS),
        bb.StackingRegressor(
            [("ridge", Ridge()), ("trees", bb.GradientBoostingRegressor(**FAST_PARAMS))], random_state=0
        ),
        bb.AutoEnsembleRegressor([("a", Ridge()), ("b", Ridge(900))], time_limit=600, random_state=0),
    ],
    ids=get_class_name,
)
def test_tasks_give_the_local_model_from_one_copy_of_the_table(client, model, scattered_values):
    table = np.random.default_rng(0).normal(size=(N_ROWS, 30))
    table[:, :6] = ARRAY
    actual = fit(clone(model), table, ARRAY_TARGETS, client=client)
    expected = clone(model).fit(table, ARRAY_TARGETS)
    np.testing.assert_array_equal(actual.predict(table), expected.predict(table))
    assert sum(getattr(value, "storage", value) is table for value in scattered_values) == 1
    assert not any(table.tobytes() in value for value in scattered_values if isinstance(value, bytes))


def test_consecutive_estimators_share_one_feature_matrix(client, scattered_values):
    estimators = [
        ("a", bb.BagBoostClassifier(n_bags=2, **FAST_PARAMS)),
        ("b", bb.ExtraTreesClassifier(**FAST_PARAMS)),
    ]
    model = bb.AutoEnsembleClassifier(estimators, random_state=0)
    actual = fit(clone(model), X.assign(y=LABELS), "y", client=client)
    np.testing.assert_array_equal(actual.predict_proba(X), model.fit(X, LABELS).predict_proba(X))
    assert sum(isinstance(value, FeatureMatrix) for value in scattered_values) == 1


# The command


@pytest.mark.parametrize("is_directory", [True, False])
def test_fit_command_uses_the_scheduler(client, is_directory, tmp_path, capsys):
    frame = X.assign(y=(TARGETS > 0).astype(float), weight=1 + X.index % 3, note="unread")
    input_path = tmp_path / "table"
    output_path = tmp_path / "model.bagboost"
    if is_directory:
        partition_frame(frame, [600]).to_parquet(input_path, write_index=False)
    else:
        frame.to_parquet(input_path)
    arguments = ["fit", str(input_path), "-o", str(output_path), "--scheduler", client.scheduler.address]
    arguments += ["--target", "y", "--weight", "weight", "--drop", "note"]
    arguments += ["--set", "n_bags=2", "--set", "n_estimators=4"]
    assert run_command(arguments) == 0
    assert "Held-out log loss on 1,500 rows" in capsys.readouterr().out
    expected = bb.BagBoostClassifier(n_bags=2, **FAST_PARAMS).fit(X, frame["y"].astype(int), frame["weight"])
    assert_same_model(bb.load(output_path), expected, X)
