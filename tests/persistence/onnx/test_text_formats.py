"""Export of models whose numeric and date columns were text in training."""

import subprocess
import sys

import numpy as np
import onnxruntime
import polars as pl
import pytest

import bagboost

TARGETS = np.arange(40.0)


def run_onnx(model, inputs):
    session = onnxruntime.InferenceSession(bagboost.to_onnx(model).SerializeToString())
    return session.run(None, inputs)[0]


def fit_with_command(path, *flags):
    """Only the command stores missing markers in a model."""
    model_path = path.with_suffix(".bagboost")
    command = ["fit", path, "--target=y", "--task=regression", "-o", model_path, *flags]
    subprocess.run([sys.executable, "-m", "bagboost", *command], check=True, capture_output=True)
    return bagboost.load(model_path)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([f"{index}.5 kg" for index in range(40)], TARGETS + 0.5),
        ([f"${index + 1},200.50" for index in range(40)], TARGETS * 1000 + 1200.5),
        ([f"${index + 1}.5M" for index in range(40)], (TARGETS + 1.5) * 1e6),
        ([f"{index}.5%" for index in range(40)], (TARGETS + 0.5) / 100),
        ([f"{index + 20}:30:00" for index in range(40)], (TARGETS + 20.5) * 3600),
    ],
)
def test_text_column_is_a_numeric_input_in_the_training_unit(cells, values):
    model = bagboost.DecisionTreeRegressor().fit({"value": cells}, TARGETS)
    np.testing.assert_allclose(run_onnx(model, {"value": values}), TARGETS, atol=1e-9)


@pytest.mark.parametrize("offset_hours", [0, -5, 9])
def test_timestamp_text_is_a_utc_input(offset_hours):
    minutes = np.random.default_rng(0).integers(0, 500_000, 200)
    local_times = np.datetime64("2024-01-01", "s") + minutes.astype("m8[m]")
    cells = [f"{local_time}{offset_hours:+03}:00" for local_time in local_times]
    hours = minutes // 60 % 24.0
    model = bagboost.DecisionTreeRegressor().fit({"sent": cells}, hours)
    microseconds = (local_times - np.timedelta64(offset_hours, "h")).astype("M8[us]").view(np.int64)
    np.testing.assert_allclose(run_onnx(model, {"sent": microseconds}), hours, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method_flags", "offset"),
    [
        (["--method=decision-tree"], 0),
        (["--method=decision-tree"], 2**60),
        (["--method=voting", "--set=weights=[0,1,0]", "--set=cv=2"], 0),  # only the forest
    ],
)
def test_stored_missing_marker_is_missing(method_flags, offset, tmp_path):
    values = np.tile([offset + 1, offset + 2, -999], 20)
    pl.DataFrame({"x": values, "y": [0.0, 5.0, 10.0] * 20}).write_csv(tmp_path / "rows.csv")
    model = fit_with_command(tmp_path / "rows.csv", "--missing=-999", *method_flags)
    inputs = values[:3] if offset else values[:3].astype(np.float64)
    np.testing.assert_allclose(run_onnx(model, {"x": inputs}), [0, 5, 10], atol=1e-9)
