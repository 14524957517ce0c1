"""A `Schema` as ONNX nodes: from the raw columns to the float64 features that trees read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.containers.column_names import format_column_label
from bagboost.data.schema.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    DatetimeEncoder,
    NumericEncoder,
)
from bagboost.data.schema.integer_code_encoder import IntegerCodeEncoder
from bagboost.data.schema.schema import Schema
from bagboost.data.text.encoder import TextEncoder
from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.onnx.categories import encode_categories, has_numeric_categories
from bagboost.persistence.onnx.datetimes import MICROSECONDS_PER_SECOND, add_calendar_features
from bagboost.persistence.onnx.graph import GraphBuilder, Tensor

_MISSING_INTEGER = np.iinfo(np.int64).min  # NumPy's NaT
_MATRIX_INPUT = "X"


@dataclass(frozen=True)
class InputLayout:
    """Where the columns of a schema are in the inputs of the graph.

    Column j is the input named `keys[j]`. If there is a `matrix_width`, the graph has the single input X
    with so many columns, and column j is `X[:, keys[j]]`.
    """

    keys: Sequence[Hashable]
    matrix_width: int | None = None

    @classmethod
    def from_schema(cls, schema: Schema) -> Self:
        """Use the column names. Unnamed columns form a matrix if all are float64, and are numbered if not."""
        if schema.column_names is not None:
            return cls(schema.column_names)
        if all(_get_input_dtype(encoder) is np.float64 for encoder in schema.encoders):
            return cls(range(schema.n_columns), schema.n_columns)
        return cls([f"x{index}" for index in range(schema.n_columns)])


class FeatureBuilder:
    """Adds the features of a schema on first use, so that unused columns do not become inputs."""

    def __init__(self, graph: GraphBuilder, schema: Schema, layout: InputLayout) -> None:
        self._graph = graph
        self._schema = schema
        self._layout = layout
        self._features_by_column: dict[int, list[Tensor]] = {}

    def get_feature(self, feature_index: int) -> Tensor:
        """Return one feature as [row]."""
        column_index = int(self._schema.source_columns[feature_index])
        if column_index not in self._features_by_column:
            self._features_by_column[column_index] = self._encode_column(column_index)
        first_feature_index = int(np.searchsorted(self._schema.source_columns, column_index))
        return self._features_by_column[column_index][feature_index - first_feature_index]

    def get_features(self, feature_indices: np.ndarray) -> Tensor:
        """Return several features as [row, feature]."""
        graph = self._graph
        width = self._layout.matrix_width
        if width is not None and all(encoder.is_identity for encoder in self._schema.encoders):
            column_indices = np.array(self._layout.keys)[self._schema.source_columns[feature_indices]]
            matrix = graph.add_input(_MATRIX_INPUT, np.float64, width)
            return graph.add_node("Gather", matrix, column_indices, axis=1)
        columns = [graph.to_column(self.get_feature(index)) for index in feature_indices]
        return graph.add_node("Concat", *columns, axis=1)

    def get_row_count(self) -> Tensor:
        """Return the number of rows as [1]. Even a constant model needs one input for this."""
        has_features = len(self._schema.source_columns) > 0
        vector = self.get_feature(0) if has_features else self._read_column(0, np.float64)
        return self._graph.add_node("Shape", vector)

    def _read_column(self, column_index: int, dtype: type) -> Tensor:
        if self._layout.matrix_width is None:
            return self._graph.add_input(self._register_input_name(column_index), dtype)
        matrix = self._graph.add_input(_MATRIX_INPUT, np.float64, self._layout.matrix_width)
        return self._graph.add_node("Gather", matrix, np.array(self._layout.keys[column_index]), axis=1)

    def _register_input_name(self, column_index: int) -> str:
        key = self._layout.keys[column_index]
        name = str(key)
        if not name:
            raise ValueError("Cannot export a column with an empty name to ONNX; rename it and fit again.")
        first_key = self._graph.input_columns.setdefault(name, key)
        if first_key != key:
            raise ValueError(
                f"The columns {first_key!r} and {key!r} would both be the ONNX input {name!r}; "
                "rename one and fit again."
            )
        return name

    def _encode_column(self, column_index: int) -> list[Tensor]:
        encoder = self._schema.get_encoder(column_index)
        column_label = format_column_label(self._schema.column_names, column_index)
        if isinstance(encoder, TextEncoder):
            raise UnsupportedModelError(
                f"{column_label} is free text, which has no ONNX encoding (drop it, or list it in "
                "categorical_features, and fit again)"
            )
        column = self._read_column(column_index, _get_input_dtype(encoder))
        if isinstance(encoder, CategoricalEncoder):
            return [encode_categories(self._graph, encoder, column, column_label)]
        if isinstance(encoder, NumericEncoder):
            column = _replace_missing_markers(self._graph, encoder, column)
            if isinstance(encoder, IntegerCodeEncoder):
                category_encoder = CategoricalEncoder(encoder.categories)
                return [column, encode_categories(self._graph, category_encoder, column, column_label)]
            if not encoder.origin:
                return [column]
        assert isinstance(encoder, NumericEncoder | DatetimeEncoder)
        return _encode_integers(self._graph, encoder, column, column_label)


def _get_input_dtype(encoder: ColumnEncoder) -> type:
    if isinstance(encoder, CategoricalEncoder):
        return np.float64 if has_numeric_categories(encoder) else object
    if isinstance(encoder, NumericEncoder):
        return np.int64 if encoder.origin else np.float64
    if isinstance(encoder, DatetimeEncoder):
        return np.int64
    raise UnsupportedModelError(f"columns of kind {encoder.kind!r} have no ONNX encoding")


def _replace_missing_markers(graph: GraphBuilder, encoder: NumericEncoder, column: Tensor) -> Tensor:
    """Replace each of `encoder.missing_numbers` by the missing value of the input's dtype."""
    missing_value = _MISSING_INTEGER if encoder.origin else np.nan
    for marker in encoder.missing_numbers:
        is_marker = graph.add_node("Equal", graph.cast(column, np.float64), marker)
        column = graph.add_node("Where", is_marker, missing_value, column)
    return column


def _encode_integers(
    graph: GraphBuilder, encoder: NumericEncoder | DatetimeEncoder, column: Tensor, column_label: str
) -> list[Tensor]:
    """Return the offset of an int64 column from the encoder's origin, then any calendar features."""
    origin = encoder.origin
    if isinstance(encoder, DatetimeEncoder):
        origin *= MICROSECONDS_PER_SECOND
    if abs(origin) >= 2**63:
        raise UnsupportedModelError(f"{column_label} holds values that do not fit a signed 64-bit integer")
    is_missing = graph.add_node("Equal", column, _MISSING_INTEGER)
    filled = graph.add_node("Where", is_missing, origin, column)
    features = [_subtract_origin(graph, filled, origin)]
    if isinstance(encoder, DatetimeEncoder) and encoder.calendar_components:
        features += add_calendar_features(graph, encoder, filled)
    return [
        graph.add_node("Where", is_missing, np.nan, graph.cast(feature, np.float64)) for feature in features
    ]


def _subtract_origin(graph: GraphBuilder, integers: Tensor, origin: int) -> Tensor:
    """Subtract in 32-bit halves, as the encoders do, because the difference can overflow int64."""
    origin_high, origin_low = divmod(origin, 2**32)
    low = graph.add_node("Mod", integers, 2**32)
    high = graph.add_node("Div", graph.add_node("Sub", integers, low), 2**32)
    high_difference = graph.cast(graph.add_node("Sub", high, origin_high), np.float64)
    low_difference = graph.cast(graph.add_node("Sub", low, origin_low), np.float64)
    return graph.add_node("Add", graph.add_node("Mul", high_difference, 2.0**32), low_difference)
