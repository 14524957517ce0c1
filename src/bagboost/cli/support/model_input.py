"""Reading a file in batches, with the column types and text formats that a saved model expects."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from bagboost.cli.support.saved_model import SavedModel
from bagboost.data.containers.column_names import format_examples
from bagboost.data.containers.column_readers import read_series
from bagboost.data.parsing.column_parser import ExpectedType
from bagboost.data.parsing.formats import TextFormat
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.data.schema.column_encoders import CategoricalEncoder, ColumnEncoder, UnseenCategories
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import TableError, TableWarning, UnseenCategoryWarning, find_stack_level
from bagboost.io.formats.parquet import ParquetRawTable
from bagboost.io.formats.raw_table import RawTable, find_column
from bagboost.io.options import ReadOptions
from bagboost.io.read_table import read_batches
from bagboost.typing import EstimatorLike

_MAX_TRACKED_CATEGORIES = 1000  # per column; bounds memory on large files
_MAX_LISTED_CATEGORIES = 3


class InputBatch(NamedTuple):
    """Consecutive rows of an input file."""

    X: pl.DataFrame  # the model's input
    frame: pl.DataFrame  # the model's columns and the extra columns
    row_numbers: pl.Series  # in the file
    id_frame: pl.DataFrame  # the columns to copy to the output


def read_input_batches(
    saved: SavedModel,
    raw_table: RawTable,
    options: ReadOptions,
    extra_columns: Mapping[str, ExpectedType | None] | None = None,
    id_columns: Collection[str] = (),
) -> Iterator[InputBatch]:
    """Yield the non-empty batches of a file, then warn once about the unseen categories in all of them.

    `extra_columns` maps columns to parse besides the model's to their expected types; None infers the type.
    """
    extra_columns = extra_columns or {}
    index_names = raw_table.pandas_metadata.index_names if isinstance(raw_table, ParquetRawTable) else ()
    excluded_names = {"", *extra_columns, *id_columns, *index_names}
    candidate_names = [name for name in raw_table.names if name not in excluded_names]
    feature_types = _get_feature_types(saved.model, candidate_names)
    encoders = _get_named_encoders(saved.model)
    dialect = _merge_text_formats(saved.dialect, feature_types, encoders)
    unseen_categories = _UnseenCategoryCounter(encoders)
    if unseen_categories.encoders:  # the model would warn once per batch
        warnings.filterwarnings("ignore", category=UnseenCategoryWarning)

    has_rows = False
    for table, id_frame in read_batches(
        raw_table, options, {**extra_columns, **feature_types}, id_columns, dialect
    ):
        if not len(table.row_numbers):
            continue
        has_rows = True
        if feature_types:
            X = table.frame[:, [table.frame.get_column_index(name) for name in feature_types]]
        else:  # the model uses no column, but a frame needs one to have a row count
            X = table.row_numbers.to_frame()
        unseen_categories.count_batch(X)
        yield InputBatch(X, table.frame, table.row_numbers, id_frame)
    if not has_rows:
        raise TableError("The file has no rows of data.")
    unseen_categories.emit_warnings()


def get_target_type(model: EstimatorLike) -> ExpectedType:
    """Return the type in which to parse the target column."""
    return _get_label_type(model.classes_) if is_classifier(model) else ExpectedType("number")


def select_present_columns(names: Collection[str], raw_table: RawTable, consequence: str) -> list[str]:
    """Return the `names` that the file has. Warn about each other name, stating the `consequence`."""
    present_names = []
    for name in names:
        if has_column(name, raw_table):
            present_names.append(name)
        else:
            warnings.warn(
                f"The file has no column {name!r}, so {consequence}.",
                TableWarning,
                stacklevel=find_stack_level(),
            )
    return present_names


def has_column(name: str, raw_table: RawTable) -> bool:
    try:
        find_column(name, raw_table.names)
    except TableError:
        return False
    return True


class _UnseenCategoryCounter:
    """Counts the categories that were absent in training, across batches."""

    def __init__(self, encoders: Mapping[str, ColumnEncoder]) -> None:
        self.encoders = {
            name: encoder for name, encoder in encoders.items() if isinstance(encoder, CategoricalEncoder)
        }
        self._category_counts: UnseenCategories = {}
        self._row_counts: Counter[str] = Counter()

    def count_batch(self, X: pl.DataFrame) -> None:
        batch_counts: UnseenCategories = {}
        for name, encoder in self.encoders.items():
            encoder.encode(read_series(X[name], f"column {name!r}"), name, batch_counts)
        for name, counts in batch_counts.items():
            self._row_counts[name] += counts.total()
            merged_counts = self._category_counts.get(name, Counter()) + counts
            self._category_counts[name] = Counter(dict(merged_counts.most_common(_MAX_TRACKED_CATEGORIES)))

    def emit_warnings(self) -> None:
        for name, counts in sorted(self._category_counts.items()):
            most_common = counts.most_common(_MAX_LISTED_CATEGORIES)
            examples = format_examples([category for category, _ in most_common])
            if len(counts) > _MAX_LISTED_CATEGORIES:
                examples += " and others"
            message = (
                f"Column {name!r} has categories not seen in training in {self._row_counts[name]:,} row(s), "
                f"treated as missing: {examples}."
            )
            warnings.warn(message, TableWarning, stacklevel=find_stack_level())


def _get_schema(model: EstimatorLike) -> Schema | None:
    """Return the model's schema; None if it passes X to estimators of other libraries unencoded."""
    return getattr(model, "schema_", None)


def _get_named_encoders(model: EstimatorLike) -> dict[str, ColumnEncoder]:
    """Return the encoder of each column that the model uses; none if it was fitted on unnamed columns."""
    schema = _get_schema(model)
    if schema is None or schema.column_names is None:
        return {}
    return {
        str(column.name): schema.encoders[encoder_index]
        for column, encoder_index in zip(schema.columns, schema.encoder_indices, strict=True)
        if not column.set_aside
    }


def _get_feature_types(model: EstimatorLike, candidate_names: list[str]) -> dict[str, ExpectedType | None]:
    """Return the expected type of each input column. Unnamed columns are matched by position."""
    schema = _get_schema(model)
    if schema is not None and schema.column_names is not None:
        return {name: _get_encoder_type(encoder) for name, encoder in _get_named_encoders(model).items()}
    if hasattr(model, "feature_names_in_"):
        return dict.fromkeys(model.feature_names_in_)
    if len(candidate_names) != model.n_features_in_:
        raise TableError(
            f"The model was fitted on {model.n_features_in_} unnamed columns, but the file has "
            f"{len(candidate_names)}; provide them in the training order, and pass any others to --id."
        )
    if schema is None:
        return dict.fromkeys(candidate_names)
    return {
        name: _get_encoder_type(schema.encoders[encoder_index])
        for name, encoder_index in zip(candidate_names, schema.encoder_indices, strict=True)
    }


def _merge_text_formats(
    dialect: FileDialect, feature_names: Collection[str], encoders: Mapping[str, ColumnEncoder]
) -> FileDialect:
    """Return the training file's `dialect`, completed with the text formats that the encoders store."""
    formats = dict.fromkeys(feature_names if dialect.has_all_units else (), TextFormat())
    for name, encoder in encoders.items():
        if not isinstance(encoder, CategoricalEncoder) and encoder.text_format:
            formats[name] = encoder.text_format
    return replace(dialect, text_formats={**formats, **dialect.text_formats})


def _get_encoder_type(encoder: ColumnEncoder) -> ExpectedType:
    if isinstance(encoder, CategoricalEncoder):
        return _get_label_type(encoder.categories)
    return ExpectedType(encoder.kind)  # type: ignore[arg-type]


def _get_label_type(labels: Collection[object]) -> ExpectedType:
    """Return the type in which to parse a column whose values should be among `labels`."""
    if len(labels) and all(isinstance(label, bool | np.bool_) for label in labels):
        return ExpectedType("boolean")
    if len(labels) and all(isinstance(label, int | float | np.number) for label in labels):
        return ExpectedType("number")
    return ExpectedType("text", [label for label in labels if isinstance(label, str)])
