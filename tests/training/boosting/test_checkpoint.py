import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from support.partitions import assert_same_model, make_simulated_collective
from support.tables import make_mixed_table, make_smooth_table

import bagboost as bb
from bagboost.data.partitioned import PartitionedData
from bagboost.training.boosting import checkpoint

X, TARGETS, _ = make_mixed_table(600)
CLASS_CODES = np.digitize(TARGETS, [-1, 1])
SMALL_X, SMALL_Y = make_smooth_table(200)


class SimulatedCrash(BaseException):
    pass


def record_saves(monkeypatch, crash_after):
    """Save after every iteration, and crash once after `crash_after` saves.

    Returns a list that receives the booster's prefix and its number of iterations at every save.
    """
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr(checkpoint.Checkpoint, "period", 1)
    write_arrays = checkpoint.CheckpointFile.write_arrays
    saves = []

    def write_or_crash(self, prefix, arrays):
        write_arrays(self, prefix, arrays)
        saves.append((prefix, int(arrays["iteration"])))
        if len(saves) == crash_after:
            raise SimulatedCrash

    monkeypatch.setattr(checkpoint.CheckpointFile, "write_arrays", write_or_crash)
    return saves


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y", "fit_params"),
    [
        (bb.GradientBoostingClassifier(n_estimators=20, subsample=0.5), CLASS_CODES, {}),
        (bb.GradientBoostingRegressor(learning_rate=0.7, n_iter_no_change=12), TARGETS, {"time": X["day"]}),
        (
            bb.GradientBoostingRegressor(loss="huber", n_estimators=20),
            TARGETS,
            {"X_val": X[:99], "y_val": TARGETS[:99]},
        ),
        (bb.BagBoostClassifier(n_bags=3, n_estimators=9), CLASS_CODES, {}),
    ],
)
def test_resumed_fit_equals_uninterrupted_fit(model, y, fit_params, monkeypatch, tmp_path):
    saves = record_saves(monkeypatch, crash_after=13)
    model.set_params(random_state=0, n_jobs=1)
    path = tmp_path / "checkpoint"
    with pytest.raises(SimulatedCrash):
        clone(model).fit(X, y, checkpoint=path, **fit_params)
    crashed_prefix, crashed_iteration = saves[-1]

    resumed = clone(model).set_params(n_jobs=2).fit(X, y, checkpoint=path, **fit_params)
    later_iterations = [iteration for prefix, iteration in saves[13:] if prefix == crashed_prefix]
    assert min(later_iterations) == crashed_iteration + 1
    assert_same_model(resumed, model.fit(X, y, **fit_params), X)
    assert vars(resumed).keys() == vars(model).keys()
    np.testing.assert_array_equal(vars(resumed).get("held_out_curve_"), vars(model).get("held_out_curve_"))


def test_unseeded_fit_resumes_identically_on_partitions(monkeypatch, tmp_path):
    record_saves(monkeypatch, crash_after=4)
    model = bb.GradientBoostingRegressor(n_estimators=9, subsample=0.5)
    with pytest.raises(SimulatedCrash):
        model.fit(X, TARGETS, checkpoint=tmp_path / "original")
    (tmp_path / "copy").write_bytes((tmp_path / "original").read_bytes())

    collective = make_simulated_collective(600, [77])
    partitioned_X = PartitionedData(collective, collective.scatter_rows(X))
    partitioned_y = PartitionedData(collective, collective.scatter_rows(TARGETS))
    actual = clone(model).fit(partitioned_X, partitioned_y, checkpoint=tmp_path / "copy")
    assert_same_model(actual, model.fit(X, TARGETS, checkpoint=tmp_path / "original"), X)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_checkpoint_of_another_fit_is_rejected(convert, tmp_path):
    path = tmp_path / "checkpoint"
    model = bb.GradientBoostingRegressor(n_estimators=3, random_state=0)
    model.fit(convert(SMALL_X), SMALL_Y, checkpoint=path)
    content = path.read_bytes()
    swapped_X = SMALL_X.copy()
    swapped_X[[5, 6], 2] = SMALL_X[[6, 5], 2]
    for estimator, *arguments in [
        (model, convert(swapped_X), SMALL_Y),
        (model, convert(SMALL_X), SMALL_Y[::-1]),
        (model, convert(SMALL_X), SMALL_Y, np.arange(1, 201)),
        (clone(model).set_params(max_depth=2), convert(SMALL_X), SMALL_Y),
    ]:
        with pytest.raises(ValueError, match="other data or parameters"):
            estimator.fit(*arguments, checkpoint=path)
    assert path.read_bytes() == content


def test_invalid_file_is_rejected_without_being_overwritten(tmp_path):
    path = tmp_path / "checkpoint"
    model = bb.GradientBoostingRegressor(n_estimators=3).fit(SMALL_X, SMALL_Y, checkpoint=path)
    for content in (b"a,b\n1,2\n", path.read_bytes()[:-30], b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a checkpoint"):
            model.fit(SMALL_X, SMALL_Y, checkpoint=path)
        assert path.read_bytes() == content
