"""LightGBM truncates a fractional category code, and so does its import."""

import numpy as np
import pytest

import bagboost

lightgbm = pytest.importorskip("lightgbm")

CODES = [0.5, 1.5, 2.9, -0.5, -1, -1.5, 5.2, 6.5, 1.99999999, 3, 1e30, np.inf, np.nan]
ROWS = np.column_stack([CODES, np.zeros(len(CODES))])

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen")


@pytest.fixture(scope="module")
def original():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 6, 600)
    X = np.column_stack([codes, rng.normal(size=600)])
    y = np.array([5, -3, 8, 0, 2, 9])[codes] + X[:, 1]
    model = lightgbm.LGBMRegressor(n_estimators=10, min_data_per_group=5, n_jobs=1, verbose=-1)
    return model.fit(X, y, categorical_feature=[0])


def test_saved_import_truncates_codes(original, tmp_path):
    bagboost.save(bagboost.from_model(original), tmp_path / "model.bagboost")
    assert bagboost.load(tmp_path / "model.bagboost").predict(ROWS) == pytest.approx(original.predict(ROWS))


def test_one_row_prediction_truncates_codes(original):
    imported = bagboost.from_model(original)
    assert [imported.predict_one(row) for row in ROWS.tolist()] == pytest.approx(original.predict(ROWS))


def test_onnx_export_truncates_codes(original, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    bagboost.to_onnx(bagboost.from_model(original), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(None, {"X": ROWS})[0].ravel() == pytest.approx(original.predict(ROWS))
