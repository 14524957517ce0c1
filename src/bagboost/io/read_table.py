"""Reading a file as one typed frame, or in batches with the column types that a model expects."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from bagboost.data.parsing.column_parser import ExpectedType
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.exceptions import AmbiguityError, TableError, TableWarning, find_stack_level
from bagboost.io.column_typing import BlockParser, ColumnSpec
from bagboost.io.formats.csv import CsvRawTable
from bagboost.io.formats.parquet import ParquetRawTable
from bagboost.io.formats.raw_table import ROW_NUMBER_COLUMN, RawTable, find_column, format_default_name
from bagboost.io.layout.row_filter import iter_data_blocks
from bagboost.io.options import DateOrder, ReadOptions
from bagboost.io.sources import Source, open_raw_table


@dataclass(frozen=True)
class ParsedTable:
    """Typed columns, with the origin of their rows and the conventions of their file."""

    frame: pl.DataFrame
    row_numbers: pl.Series  # row numbers in the file, counted from 1
    conventions: FileDialect
    has_stored_text: bool = False  # the file declares its text columns, so they were not parsed


def read_table(
    source: Source,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: DateOrder | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: Collection[int] = (),
    ragged: str | None = None,
    missing: Collection[str] = (),
    categorical: Collection[str] = (),
    text: Collection[str] = (),
    last_year: int | None = None,
    skip_empty: Collection[str] = (),
) -> pl.DataFrame:
    """Read a CSV, TSV, xlsx, Parquet or JSON Lines file, optionally gzipped, into a Polars frame.

    The format, encoding, separator, header and column types are inferred from the content. A frame cannot
    store units: `12 kg` becomes 12, with a warning. List the column in `text` to let a model store its unit.

    Parameters
    ----------
    source : str, path-like or binary file
        A file, a directory of Parquet files, or "-" for standard input.
    separator : str or None, default=None
        The character between the cells of a text file. None detects it.
    encoding : str or None, default=None
        The codec of a text file. None detects Unicode and Windows-1252.
    decimal : {".", ","} or None, default=None
        The decimal mark, for an ambiguous number such as 1.600.
    date_order : {"dmy", "mdy", "ymd"} or None, default=None
        The order of day, month and year, for an ambiguous date such as 01/02/2024.
    sheet : str or None, default=None
        The name of the sheet to read. Required if a workbook has tables on several sheets.
    header_row : int or None, default=None
        The row with the column names, counted from 1, or 0 if there is none. None detects it.
    skip_rows : collection of int, default=()
        Rows to skip, counted from 1.
    ragged : {"pad", "skip"} or None, default=None
        "skip" skips rows with too few or too many cells, "pad" fills short rows with missing values, and
        None rejects both kinds.
    missing : collection of str, default=()
        Additional words or numbers that denote a missing value.
    categorical : collection of str, default=()
        Columns of codes or labels. Cells that differ, such as 250.1 and 250.10, stay distinct.
    text : collection of str, default=()
        Columns to return unparsed, such as identifiers.
    last_year : int or None, default=None
        The latest year that a two-digit year can denote. None means ten years from now.
    skip_empty : collection of str, default=()
        Columns, such as the target, in which a missing value causes the row to be skipped.

    Returns
    -------
    polars.DataFrame
        The data rows, without titles, totals and footnotes.

    Raises
    ------
    bagboost.exceptions.TableError
        If the file is malformed or ambiguous. The message names the cell and the option that resolves it.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_table(BytesIO(b"id;price\\n007;1.234,50\\n008;N/A\\n")).rows()
    [('007', 1234.5), ('008', None)]
    """
    options = ReadOptions(
        separator=separator,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        sheet=sheet,
        header_row=header_row,
        skip_rows=skip_rows,
        ragged=ragged,
        missing=missing,
        categorical=categorical,
        text=text,
        last_year=last_year,
        skip_empty=skip_empty,
    )
    table = read_parsed_table(source, options)
    _warn_removed_units(table.conventions)
    return table.frame


def _warn_removed_units(conventions: FileDialect) -> None:
    units = {name: text_format.unit for name, text_format in conventions.text_formats.items()}
    units = {name: unit for name, unit in units.items() if unit not in ("", "%")}
    if units:
        warnings.warn(
            f"read_table removed the units {units}, so a model cannot detect another unit at prediction. "
            f"Pass text={list(units)} to keep them; the model then converts or rejects other units.",
            TableWarning,
            stacklevel=find_stack_level(),
        )


class TableBuilder:
    """The steps before and after parsing that the in-memory and out-of-core readers share."""

    def __init__(self, raw_table: RawTable, options: ReadOptions) -> None:
        self._raw_table = raw_table
        self._options = options
        self.text_indices = {find_column(name, raw_table.names) for name in options.text}
        self.categorical_indices = {find_column(name, raw_table.names) for name in options.categorical}
        self.parser = BlockParser(options, raw_table.separator)

    def get_spec(self, index: int, cells: pl.Series) -> ColumnSpec | None:
        """Return the name and expected type of a column, or None if it has neither a name nor a value."""
        name = self._raw_table.names[index]
        is_categorical = index in self.categorical_indices
        if not name:
            if not (cells.cast(pl.String).str.strip_chars() != "").any():
                return None
            name = format_default_name(index)
            while name in self._raw_table.names:
                name += "_"
        if index in self.text_indices:
            return ColumnSpec(name, ExpectedType("verbatim"))
        if self._raw_table.has_declared_types:
            return ColumnSpec(name, ExpectedType("stored"))
        return ColumnSpec(name, ExpectedType("category") if is_categorical else None)

    def build_table(
        self,
        frame: pl.DataFrame,
        row_numbers: pl.Series,
        required_names: Collection[str],
        store_column: Callable[[pl.Series], pl.Series] = lambda column: column,
    ) -> ParsedTable:
        """Apply `skip_empty` and pandas' metadata to the typed `frame`.

        pandas' index columns are dropped unless an option or `required_names` names them. `store_column` is
        applied to each column that the filter copies.
        """
        raw_table = self._raw_table
        options = self._options
        if options.skip_empty and not (is_retained := _has_values(frame, options.skip_empty)).all():
            frame = pl.DataFrame([store_column(column.filter(is_retained)) for column in frame])
            row_numbers = row_numbers.filter(is_retained)
        if isinstance(raw_table, ParquetRawTable):
            indices = [find_column(name, raw_table.names) for name in required_names]
            indices += self.text_indices | self.categorical_indices
            frame = raw_table.pandas_metadata.restore_columns(frame, {raw_table.names[i] for i in indices})
        conventions = self.parser.column_parser.dialect
        return ParsedTable(frame, row_numbers, conventions, raw_table.has_declared_types)


def read_parsed_table(
    source: Source, options: ReadOptions, required_names: Collection[str] = ()
) -> ParsedTable:
    """Read `source` into memory. Columns in `required_names` are retained even if they are a pandas index."""
    with open_raw_table(source, options) as raw_table:
        builder = TableBuilder(raw_table, options)
        block = next(iter_data_blocks(raw_table, options, _read_single_block(raw_table, builder)))
        specs = {
            index: spec
            for index in range(len(raw_table.names))
            if (spec := builder.get_spec(index, block[str(index)]))
        }
        frame = builder.parser.parse_block(block, specs)
        return builder.build_table(frame, block[ROW_NUMBER_COLUMN], required_names)


def _read_single_block(raw_table: RawTable, builder: TableBuilder) -> pl.DataFrame:
    if isinstance(raw_table, CsvRawTable):
        block = raw_table.read_regular_file(builder.text_indices | builder.categorical_indices)
        if block is not None:
            for column in block.select(pl.col(pl.Float64)):
                builder.parser.column_parser.locale_inference.record_choice(
                    "decimal", raw_table.names[int(column.name)], "."
                )
            return block.with_columns(pl.col(pl.Float64).fill_nan(None))
    return pl.concat(raw_table.iter_blocks())


def _has_values(frame: pl.DataFrame, names: Collection[str]) -> pl.Series:
    """Return whether each row has a value in all columns of `names`."""
    columns = frame[:, sorted({find_column(name, frame.columns) for name in names})]
    return columns.fill_nan(None).select(pl.all_horizontal(pl.all().is_not_null())).to_series()


def read_batches(
    raw_table: RawTable,
    options: ReadOptions,
    expected_types: Mapping[str, ExpectedType | None],
    passthrough_names: Collection[str] = (),
    trained: FileDialect | None = None,
) -> Iterator[tuple[ParsedTable, pl.DataFrame]]:
    """Yield batches of the columns in `expected_types`, each with the unparsed `passthrough_names` columns.

    Memory use is constant for CSV and Parquet. There is at least one batch, and any batch may be empty.
    """
    names = raw_table.names
    parser = BlockParser(options, raw_table.separator, trained)
    specs = {
        find_column(name, names): ColumnSpec(name, expected) for name, expected in expected_types.items()
    }
    if len(specs) < len(expected_types):  # two names that differ in case matched one column
        raise TableError(
            f"There is no column {next(name for name in expected_types if name not in names)!r}."
        )
    passthrough_specs = {
        find_column(name, names): ColumnSpec(name, ExpectedType("verbatim")) for name in passthrough_names
    }
    for name in options.skip_empty:
        specs.setdefault(find_column(name, names), ColumnSpec(name, ExpectedType("text")))
    for block_index, block in enumerate(iter_data_blocks(raw_table, options)):
        try:
            frame = parser.parse_block(block, specs)
        except AmbiguityError:
            # A later block may resolve the ambiguity: sorted dates, for example, reach a day above 12.
            for later_block in islice(iter_data_blocks(raw_table, options), block_index + 1, None):
                with suppress(AmbiguityError):
                    parser.parse_block(later_block, specs)
                    break
            frame = parser.parse_block(block, specs)
        if options.skip_empty:
            is_retained = _has_values(frame, options.skip_empty)
            frame = frame.filter(is_retained)
            block = block.filter(is_retained)
        table = ParsedTable(frame, block[ROW_NUMBER_COLUMN], parser.column_parser.dialect)
        yield table, parser.parse_block(block, passthrough_specs)
