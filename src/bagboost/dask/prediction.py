"""Lazy predictions, computed one partition at a time."""

from copy import copy
from typing import Literal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bagboost.dask.partitions import DaskCollection, to_collection
from bagboost.dask.versions import make_version_check
from bagboost.typing import EstimatorLike, FilePath


def predict(model: EstimatorLike, X: da.Array | dd.DataFrame | FilePath) -> DaskCollection:
    """Predict class labels or target values lazily.

    Parameters
    ----------
    model : estimator
        A fitted estimator of any library.
    X : Dask DataFrame, Dask array or path
        Rows to predict. A path names Parquet files that every worker can read.

    Returns
    -------
    predictions : Dask array, Series or DataFrame
        The uncomputed result of `model.predict`. An array gives an array. A frame gives a Series named
        `prediction` with its index, or for several targets the columns `prediction_1`, `prediction_2`, ...

    Examples
    --------
    >>> import dask.array as da
    >>> import bagboost.dask
    >>> model = bagboost.DecisionTreeRegressor().fit([[0.0], [1.0]], [10.0, 20.0])
    >>> bagboost.dask.predict(model, da.ones((3, 1), chunks=2)).compute().tolist()
    [20.0, 20.0, 20.0]
    """
    check_is_fitted(model)
    classes = getattr(model, "classes_", None)
    if classes is None:
        empty_result = np.empty((0, *getattr(model, "target_shape_", ())))
    elif isinstance(classes, list):  # one array of classes per target
        empty_result = np.empty((0, len(classes)), object)
    else:
        empty_result = classes[:0]
    return _predict_lazily(_PartitionPredictor(model, "predict", empty_result), X)


def predict_proba(model: EstimatorLike, X: da.Array | dd.DataFrame | FilePath) -> DaskCollection:
    """Predict class probabilities lazily.

    Parameters
    ----------
    model : estimator
        A fitted classifier of one target, of any library.
    X : Dask DataFrame, Dask array or path
        Rows to predict. A path names Parquet files that every worker can read.

    Returns
    -------
    probabilities : Dask array or DataFrame of shape (n_rows, n_classes)
        The uncomputed result of `model.predict_proba`. An array gives an array. A frame gives a frame with
        its index and one column `probability_CLASS` per class.

    Examples
    --------
    >>> import dask.array as da
    >>> import bagboost.dask
    >>> model = bagboost.DecisionTreeClassifier().fit([[0.0], [1.0]], ["no", "yes"])
    >>> bagboost.dask.predict_proba(model, da.ones((2, 1), chunks=1)).compute().tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    check_is_fitted(model)
    if not hasattr(model, "predict_proba") or isinstance(model.classes_, list):
        raise ValueError(f"predict_proba needs a classifier of one target; got this {type(model).__name__}.")
    column_names = [f"probability_{label}" for label in model.classes_]
    empty_result = np.empty((0, len(column_names)))
    return _predict_lazily(_PartitionPredictor(model, "predict_proba", empty_result, column_names), X)


class _PartitionPredictor:
    """A model's prediction method, which runs only under the client's version of bagboost.

    `empty_result` is the prediction for no rows. It declares the dtype and the trailing shape.
    """

    def __init__(
        self,
        model: EstimatorLike,
        method_name: Literal["predict", "predict_proba"],
        empty_result: np.ndarray,
        column_names: list[str] | None = None,
    ) -> None:
        self.method_name = method_name
        self.empty_result = empty_result
        self._column_names = column_names
        self._check_version = make_version_check()
        self._model = copy(model)
        if hasattr(model, "n_jobs"):
            self._model.n_jobs = 1  # type: ignore[attr-defined]  # Dask runs a partition on each thread

    def predict_rows(self, X: np.ndarray | pd.DataFrame) -> np.ndarray:
        self._check_version()
        if not len(X):
            return self.empty_result
        return np.asarray(getattr(self._model, self.method_name)(X), self.empty_result.dtype)

    def to_pandas(self, values: np.ndarray, index: pd.Index) -> pd.Series | pd.DataFrame:
        """Label the predictions. All names are strings, as Parquet requires."""
        if values.ndim == 1:
            return pd.Series(values, index, name="prediction")
        default_names = [f"prediction_{output + 1}" for output in range(values.shape[1])]
        return pd.DataFrame(values, index, self._column_names or default_names)


def _predict_lazily(predictor: _PartitionPredictor, X: da.Array | dd.DataFrame | FilePath) -> DaskCollection:
    collection = to_collection(X)
    if not dask.is_dask_collection(collection):
        raise ValueError(f"X is not a Dask DataFrame or array; call the model's own {predictor.method_name}.")
    delayed_predictor = dask.delayed(predictor, pure=False, traverse=False)  # one copy for all tasks
    empty_result = predictor.empty_result
    if isinstance(collection, dd.DataFrame):
        meta = predictor.to_pandas(empty_result, dd.utils.make_meta(collection).index)
        return collection.map_partitions(_predict_frame, delayed_predictor, meta=meta, enforce_metadata=False)
    if empty_result.ndim == 1:
        return collection.map_blocks(_predict_block, delayed_predictor, drop_axis=1, meta=empty_result)
    chunks = (collection.chunks[0], empty_result.shape[1:])
    return collection.map_blocks(_predict_block, delayed_predictor, chunks=chunks, meta=empty_result)


def _predict_block(X: np.ndarray, predictor: _PartitionPredictor) -> np.ndarray:
    return predictor.predict_rows(X)


def _predict_frame(X: pd.DataFrame, predictor: _PartitionPredictor) -> pd.Series | pd.DataFrame:
    return predictor.to_pandas(predictor.predict_rows(X), X.index)
