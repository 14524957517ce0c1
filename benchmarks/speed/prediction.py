"""Prediction time for batches and single rows. Each library uses its own model of equal size and depth."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from threadpoolctl import threadpool_limits

from bagboost.typing import EstimatorLike, TableLike
from benchmarks.datasets import compute_loss
from benchmarks.speed.cases import Case, TrainTestData, TreeParams, make_loader
from benchmarks.speed.competitors import get_predict_method, make_factories, make_ydf_booster
from benchmarks.speed.measurement import (
    BAGBOOST,
    Budget,
    Comparison,
    Jobs,
    measure_run,
    repeat_interleaved,
    select_repeated_libraries,
)

_N_TRAINING_ROWS = 10_000
_N_CALLS = 500


def _make_case(
    n_rows: int, n_columns: int, n_classes: int = 2, kind: str = "continuous", **fields: object
) -> Case:
    return Case(make_loader(_N_TRAINING_ROWS, n_columns, n_classes, kind, n_test_rows=n_rows), **fields)


BATCH_CASES = {
    "200,000 x 28": _make_case(200_000, 28),
    "200,000 x 28, pandas": _make_case(200_000, 28, container="pandas"),
    "200,000 x 28, Polars": _make_case(200_000, 28, container="Polars"),
    "1,000 x 28": _make_case(1000, 28),
    "50,000 x 100, regression": _make_case(50_000, 100, 0),
    "200,000 x 20, half missing": _make_case(200_000, 20, 2, "half missing"),
    "50,000 x 10, 10 classes": _make_case(50_000, 10, 10),
    "200,000 x 20, depth 3": _make_case(200_000, 20, params=TreeParams(max_depth=3)),
    "100,000 x 10, depth 10": _make_case(100_000, 10, params=TreeParams(max_depth=10)),
    "50,000 x 10, 1,000 trees": _make_case(50_000, 10, params=TreeParams(1000)),
}
_SINGLE_ROW_CASES = {
    "28 columns": _make_case(_N_CALLS, 28),
    "10 columns, regression": _make_case(_N_CALLS, 10, 0),
}


def _fit_models(case: Case, dataset: TrainTestData, n_jobs: int) -> dict[str, EstimatorLike]:
    factories = make_factories(case, dataset, n_jobs)
    libraries = (BAGBOOST, "CatBoost", "XGBoost", "LightGBM")
    return {library: factories[library]().fit(dataset.X, dataset.y) for library in libraries}


def _make_onnx_predictor(
    catboost_model: EstimatorLike, has_classes: bool, n_jobs: int
) -> Callable[[TableLike], np.ndarray]:
    """Use CatBoost's float32 export, without the node that converts each row's probabilities to a dict."""
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory) / "model.onnx")
        catboost_model.save_model(path, format="onnx")
        model = onnx.load(path)
    del model.graph.node[1:], model.graph.output[:]
    output_name = model.graph.node[0].output[-1]
    model.graph.output.append(onnx.helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, None))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_jobs
    options.log_severity_level = 3
    # Threads that spin between calls would slow the next library.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    columns = slice(None if has_classes else 1)
    return lambda X: session.run(None, {"features": np.ascontiguousarray(X)})[0][:, columns]


def compare_batch_predictions(case: Case, n_jobs: int, budget: Budget) -> Comparison:
    threadpool_limits(n_jobs)
    dataset = case.load(budget).to_container(case.container)
    models = _fit_models(case, dataset, n_jobs)
    models["YDF"] = make_ydf_booster(case.params, dataset.has_classes, n_jobs).fit(dataset.X, dataset.y)
    predictors = {library: get_predict_method(model, dataset) for library, model in models.items()}
    predictors["CatBoost"] = partial(predictors["CatBoost"], thread_count=n_jobs)
    predictors["ONNX Runtime"] = _make_onnx_predictor(models["CatBoost"], dataset.has_classes, n_jobs)
    comparison = {}
    for library, predict in predictors.items():
        predict(dataset.X)  # excludes any setup on the first call
        comparison[library], predictions = measure_run(partial(predict, dataset.X_test))
        comparison[library]["loss"] = float(compute_loss(dataset.y_test, predictions, dataset.has_classes))
    libraries = select_repeated_libraries(comparison)
    calls = {library: partial(predictors[library], dataset.X_test) for library in libraries}
    return repeat_interleaved(comparison, calls, budget)


def _predict_rows(predict: Callable[[object], object], rows: list) -> None:
    for row in rows:
        predict(row)


def _compare_single_rows(case: Case, uses_dicts: bool, budget: Budget) -> Comparison:
    """A competitor's fastest call takes an array, skips its scikit-learn wrapper and uses one thread."""
    dataset = case.load(budget)
    frames = dataset.to_container("pandas")
    models = _fit_models(case, frames, 1)
    vectors = list(dataset.X_test[:_N_CALLS])
    matrices = [vector[None] for vector in vectors]
    bagboost_rows = frames.X_test[:_N_CALLS].to_dict("records") if uses_dicts else vectors
    predictors_and_rows = {
        BAGBOOST: (models[BAGBOOST].predict_one, bagboost_rows),
        "CatBoost": (partial(models["CatBoost"].predict, thread_count=1), vectors),
        "XGBoost": (
            partial(models["XGBoost"].get_booster().inplace_predict, validate_features=False),
            matrices,
        ),
        "LightGBM": (partial(models["LightGBM"].booster_.predict, num_threads=1), matrices),
    }
    calls = {
        library: partial(_predict_rows, *arguments) for library, arguments in predictors_and_rows.items()
    }
    comparison = {library: measure_run(call)[0] for library, call in calls.items()}
    for measurement in repeat_interleaved(comparison, calls, budget).values():
        measurement["seconds"] /= _N_CALLS
    return comparison


def make_single_row_jobs(budget: Budget) -> Jobs:
    return {
        f"{name}, {row_type}": partial(_compare_single_rows, case, row_type == "dict", budget)
        for name, case in _SINGLE_ROW_CASES.items()
        for row_type in ("array", "dict")
    }
