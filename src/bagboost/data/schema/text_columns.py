"""Apply `ColumnParser` to the text columns of in-memory tables. Import this lazily: it loads Polars."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import (
    ColumnValues,
    DictionaryColumn,
    NumericColumn,
    TimestampColumn,
)
from bagboost.data.containers.object_parsing import to_category
from bagboost.data.parsing.column_parser import ColumnKind, ColumnParser, ExpectedType, has_parsable_sample
from bagboost.data.parsing.formats import SAMPLE_SIZE, TextFormat
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.data.parsing.units import is_unit_symbol
from bagboost.engine.parallel.collective import Collective, partition_op
from bagboost.exceptions import AmbiguityError, CellError, RowError, TextColumnWarning, find_stack_level

_MAX_SAMPLED_VALUES = 1 << 16
# No warning up to this many distinct values: treating so few numbers as categories costs little accuracy.
_MAX_SILENT_CATEGORIES = 32
# A single cell with a leading zero makes the column categorical, so such cells are sampled first.
_SAMPLING_KEY = [~pl.col("cell").str.contains("^0[0-9]+$"), pl.col("cell").hash()]
_REMEDY = "Convert the column before fit, or list it in categorical_features."


class InferredText(NamedTuple):
    """The format of a text column, and a parsed sample that has its type and time zone."""

    sample: NumericColumn | TimestampColumn
    text_format: TextFormat | None


@partition_op
def _has_parsable_cells(values: DictionaryColumn) -> bool:
    """Test a small sample, which avoids converting an entire identifier column."""
    stride = len(values.distinct_values) // SAMPLE_SIZE + 1
    return has_parsable_sample(_format_cells(values.distinct_values[::stride]))


def infer_text_format(
    collective: Collective, values: DictionaryColumn, label: str, is_identifier: bool
) -> InferredText | None:
    """Infer the type and format of a partitioned text column; None for categories and identifiers."""
    if is_identifier and not any(collective.gather(_has_parsable_cells, values)):
        return None
    sample = _gather_sample(collective, values)
    name = _get_column_name(label)
    messages: list[str] = []
    # Python reads 1.600 as a fraction, so the point is the default decimal mark.
    parser = ColumnParser(TextFormat(), messages.append, training_dialect=FileDialect(decimal="."))
    try:
        parsed = parser.parse(name, sample["cell"], sample["row"], None, counts=sample["count"])
    except CellError as error:
        if is_identifier and not isinstance(error, AmbiguityError):
            raise ValueError(
                f"Found {error.cell!r} in row {error.row} among the values of {label}; replace it with NaN, "
                "or list the column in categorical_features."
            ) from None
        message = f"{error.finding}, so it is read as text. {_REMEDY}"
        if isinstance(error, AmbiguityError) or sample.height > _MAX_SILENT_CATEGORIES:
            warnings.warn(message, TextColumnWarning, stacklevel=find_stack_level())
        return None
    if messages and (parsed.dtype != pl.String or sample.height > _MAX_SILENT_CATEGORIES):
        warnings.warn(f"{messages[0]} {_REMEDY}", TextColumnWarning, stacklevel=find_stack_level())
    parsed_values = read_series(parsed, label)
    if isinstance(parsed_values, DictionaryColumn) or parsed_values.get_missing_mask().all():
        return None
    text_format = parser.get_format(name)
    if text_format.decimal == ".":
        text_format = replace(text_format, decimal=None)
    return InferredText(parsed_values, None if text_format == TextFormat() else text_format)


def infer_cell_format(cell: str, label: str) -> InferredText | None:
    """Infer the type and format of a column from one cell; None if the cell could be a category."""
    values = DictionaryColumn(np.zeros(1, np.int32), [cell])
    inferred = infer_text_format(Collective.from_rows(1), values, label, is_identifier=False)
    if inferred is None:
        return None
    if isinstance(inferred.sample, TimestampColumn):
        # With two fields, as in 2011-12 or Jan-05, the cell may be a fiscal year or a day.
        is_unambiguous = len(re.findall(r"\d+|[^\W\d]{3,}", cell)) >= 3
    elif inferred.text_format and inferred.text_format.unit:
        is_unambiguous = is_unit_symbol(inferred.text_format.unit)
    else:
        # A time of day, such as 10:30:00, may be the first of a column of durations.
        kind = inferred.sample.kind
        is_unambiguous = kind == "duration" or (kind == "number" and ("." in cell or "," in cell))
    return inferred if is_unambiguous else None


def parse_text(
    values: DictionaryColumn, kind: str, text_format: TextFormat | None, label: str
) -> ColumnValues:
    """Parse a text column as `kind` in the training format. Raise `RowError` for an unparsable cell."""
    name = _get_column_name(label)
    text_format = text_format or TextFormat()
    training_dialect = FileDialect(
        decimal=text_format.decimal or ".",
        last_year=text_format.last_year,
        missing=text_format.missing,
        text_formats={name: text_format},
    )
    parser = ColumnParser(TextFormat(), warnings.warn, training_dialect=training_dialect)
    try:
        parsed = parser.parse(
            name,
            _format_cells(values.distinct_values),
            _find_first_rows(values),
            ExpectedType(cast(ColumnKind, kind)),
        )
    except AmbiguityError as error:
        raise error.to_row_error("Convert the column before passing it.") from None
    except CellError as error:
        expected = {"time": "times of day", "boolean": "true and false"}.get(kind, f"{kind}s")
        unit = f" in {text_format.unit!r}" if text_format.unit else ""
        raise RowError(
            f"In fit, {label} held {expected}{unit}, but it now holds {error.cell!r} in ",
            error.row,
            f"; convert it to {expected}{unit} or pass NaN.",
        ) from None
    parsed_values = read_series(parsed, label)
    assert not isinstance(parsed_values, DictionaryColumn)
    return parsed_values.take(values.codes)


def _gather_sample(collective: Collective, values: DictionaryColumn) -> pl.DataFrame:
    """Return distinct values ("cell") with their first "row" and their "count", in row order."""
    sample = pl.concat(collective.gather(_sample_cells, values, collective.row_indices))
    sample = sample.group_by("cell").agg(pl.min("row"), pl.sum("count"))
    return sample.bottom_k(_MAX_SAMPLED_VALUES, by=_SAMPLING_KEY).sort("row")


@partition_op
def _sample_cells(values: DictionaryColumn, rows: range) -> pl.DataFrame:
    """Sample the distinct values by smallest hash, so that the result does not depend on partitioning."""
    first_rows = _find_first_rows(values) + rows[0]
    cells = pl.DataFrame(
        {
            "cell": _format_cells(values.distinct_values),
            "row": first_rows,
            "count": values.count_occurrences(),
        }
    )
    return cells.bottom_k(_MAX_SAMPLED_VALUES, by=_SAMPLING_KEY)


def _find_first_rows(values: DictionaryColumn) -> pl.Series:
    """Return the first row of each distinct value."""
    # The last entry absorbs the missing rows. In reverse order, the first row is the last one assigned.
    first_rows = np.zeros(len(values.distinct_values) + 1, np.int64)
    first_rows[values.codes[::-1]] = np.arange(len(values.codes))[::-1]
    return pl.Series(first_rows[:-1])


def _format_cells(values: Sequence[object]) -> pl.Series:
    return pl.Series(
        [value if type(value) is str else _format_cell(value) for value in values], dtype=pl.String
    )


def _format_cell(value: object) -> str:
    category = to_category(value)
    # The float 1.234 must not look like the text "1.234", which can mean 1234.
    if isinstance(category, float) and re.search(r"\.\d{3}$", str(category)):
        return f"{category}0"
    return str(category)


def _get_column_name(label: str) -> str:
    """Invert `format_column_label`."""
    return label.removeprefix("column ").strip("'")
