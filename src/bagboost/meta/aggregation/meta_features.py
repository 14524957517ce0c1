"""The input of a stacking ensemble's final estimator."""

import narwhals as nw
import numpy as np
from scipy import sparse

from bagboost.data.containers.table_view import TableView
from bagboost.data.schema.input_signature import FRAME_LIBRARIES
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.typing import TableLike

_LOG_SMOOTHING = 1e-4  # a base estimator may predict probability 0


def to_log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the smoothed logarithms, which are finite."""
    return np.log(probabilities + _LOG_SMOOTHING)


def build_meta_features(
    predictions: np.ndarray, inputs: LazyInputs, passthrough: bool, uses_log_probabilities: bool
) -> TableLike:
    """Return a column per estimator and class of `predictions`; of two classes, only the second.

    With `passthrough`, the columns of `inputs.table` follow, and the result has that table's container type.
    """
    if uses_log_probabilities:
        predictions = to_log_probabilities(predictions)
        predictions = predictions - predictions.mean(axis=2, keepdims=True)
    if predictions.shape[2] == 2:
        predictions = predictions[..., 1:]
    meta_features = np.hstack(list(predictions))
    return _prepend_columns(meta_features, TableView(inputs.table)) if passthrough else meta_features


def _prepend_columns(meta_features: np.ndarray, table: TableView) -> TableLike:
    if table.library == "scipy":
        return sparse.hstack([meta_features, table.native], format="csr")
    if table.library not in FRAME_LIBRARIES:
        columns = table.get_columns(list(range(table.n_columns)))
        if not table.is_numeric_array:
            columns = [column.astype(object) for column in columns]
        return np.column_stack([meta_features, *columns])
    frame = nw.from_native(table.native, eager_only=True)
    frame = frame.rename({name: str(name) for name in frame.columns if not isinstance(name, str)})
    # Saved final estimators refer to these column names.
    new_columns = [
        nw.new_series(f"member_{index}_", values, backend=frame.implementation)
        for index, values in enumerate(meta_features.T)
    ]
    new_names = [column.name for column in new_columns]
    return frame.with_columns(new_columns).select([*new_names, *frame.columns]).to_native()
