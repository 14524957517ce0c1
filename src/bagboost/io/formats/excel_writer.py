"""Write batches to an xlsx workbook. A value that a numeric or date cell would alter is written as text."""

import math
import traceback
from collections.abc import Iterable
from decimal import Decimal
from io import BytesIO
from typing import IO

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_CHARACTERS = 32_767
_MAX_DIGITS = 15  # Excel's numeric precision
_WORKBOOK_OPTIONS = {"constant_memory": True, "use_zip64": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
_REMEDY = "write CSV or Parquet"


class _RoundTripFloat(float):
    def __format__(self, specification: str) -> str:
        """XlsxWriter requests 16 digits, and a float64 needs up to 17."""
        return repr(float(self))


def write_workbook(batches: Iterable[pl.DataFrame], file: IO[bytes], temporary_directory: str) -> None:
    # XlsxWriter leaves its ZipFile open after a failed write, and the ZipFile's finalizer prints a traceback.
    archive = BytesIO()
    try:
        with Workbook(archive, _WORKBOOK_OPTIONS | {"tmpdir": temporary_directory}) as workbook:
            _fill_sheet(workbook.add_worksheet(), batches, workbook.add_format({"bold": True}))
    except FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)  # finalizes the ZipFile before `archive`
        raise error.args[0] from None
    file.write(archive.getvalue())


def _fill_sheet(sheet: Worksheet, batches: Iterable[pl.DataFrame], header_format: Format) -> None:
    sheet.add_write_handler(str, _write_text)
    sheet.freeze_panes(1, 0)
    n_rows = 0
    for batch in batches:
        if batch.width > MAX_SHEET_COLUMNS:
            raise ValueError(
                f"A sheet has {MAX_SHEET_COLUMNS:,} columns at most; got {batch.width:,}; {_REMEDY}."
            )
        if n_rows + batch.height >= MAX_SHEET_ROWS:
            raise ValueError(f"A sheet has {MAX_SHEET_ROWS - 1:,} rows at most; {_REMEDY}.")
        if n_rows == 0:
            sheet.set_column(0, batch.width - 1, 18)
            sheet.write_row(0, 0, batch.columns, header_format)
        for cells in zip(*map(_convert_column, batch), strict=True):
            n_rows += 1
            sheet.write_row(n_rows, 0, cells)


def _convert_column(column: pl.Series) -> list[object]:
    if column.dtype.is_numeric():
        return [None if number is None else _convert_number(number) for number in column.to_list()]
    if not column.dtype.is_temporal():
        return column.to_list()
    texts = column.dt.to_string("iso").to_list()
    if column.dtype not in (pl.Date, pl.Datetime) or getattr(column.dtype, "time_zone", None):
        return texts
    # Excel has milliseconds and no time zones, and its calendar is wrong in early 1900.
    is_exact = column.dt.year().is_between(1901, 9999)
    if column.dtype == pl.Datetime:
        is_exact &= column.dt.nanosecond() % 1_000_000 == 0
    dates = column.set(~is_exact.fill_null(False), None).to_list()
    return [date or text for date, text in zip(dates, texts, strict=True)]


def _convert_number(number: float | Decimal) -> float | str:
    if isinstance(number, float):
        return _RoundTripFloat(number) if math.isfinite(number) else str(number)
    if abs(number) < 10**_MAX_DIGITS and Decimal(f"{number:.{_MAX_DIGITS}g}") == number:
        return _RoundTripFloat(number) if isinstance(number, Decimal) else number
    return f"{Decimal(number):f}"


def _write_text(sheet: Worksheet, row: int, column: int, text: str, cell_format: Format | None) -> int:
    if len(text) > _MAX_CELL_CHARACTERS:
        raise ValueError(
            f"Row {row} of column {column + 1} has {len(text):,} characters, but a cell of a workbook has "
            f"{_MAX_CELL_CHARACTERS:,} at most; {_REMEDY}."
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # write_string would copy this as XML
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text, cell_format)
