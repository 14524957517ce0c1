"""The reader of Excel and OpenDocument workbooks."""

import re
import zipfile
from math import prod
from typing import IO
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bagboost.exceptions import TableError
from bagboost.io.formats.excel_number_formats import SheetRows, parse_cell_reference, restore_leading_zeros
from bagboost.io.formats.typed_cells import InMemoryRawTable, format_cell
from bagboost.io.layout.footer_detection import warn_skipped_rows
from bagboost.io.layout.header_detection import HEAD_ROWS, TextRow, find_header
from bagboost.io.options import ReadOptions

MAX_WORKBOOK_BYTES = 500_000_000  # uncompressed
MAX_SHEET_CELLS = 20_000_000
_DECLARED_CORNER = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+\d+)"')
_NON_EMPTY_CELL = re.compile(rb'[<:]c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>\s*<(?!/)')
# Raised by zipfile, the XML parser and Calamine for a corrupt file.
_CORRUPT_FILE_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    ParseError,
    LookupError,
    ValueError,
    RuntimeError,
    OverflowError,
)


def read_workbook(file: IO[bytes], options: ReadOptions) -> InMemoryRawTable:
    """Read the sheet `options.sheet`, or the only one with a table."""
    rows = dict(enumerate(_read_data_sheet(file, options.sheet), 1))
    nonempty_rows = [number for number, cells in rows.items() if any(cell != "" for cell in cells)]
    head = [
        TextRow(number, [format_cell(cell) or "" for cell in rows[number]])
        for number in nonempty_rows[: HEAD_ROWS + (options.header_row or 0)]
    ]
    header_row, names = find_header(head, options)
    row_numbers = list(rows)[header_row or nonempty_rows[0] - 1 :]
    if options.empty_rows is None and sum(map(bool, names)) > 1:
        # A sheet does not distinguish a spacer row from a row of missing values.
        if empty_rows := sorted(set(row_numbers).difference(nonempty_rows, options.skip_rows)):
            warn_skipped_rows(empty_rows, "empty")
        row_numbers = [number for number in nonempty_rows if number > header_row]
    columns = list(zip(*(rows[number] for number in row_numbers), strict=True)) or [()] * len(names)
    return InMemoryRawTable(names, row_numbers, columns, may_have_footer=True)


def _read_data_sheet(file: IO[bytes], requested_sheet: str | None) -> SheetRows:
    try:
        if is_archive := zipfile.is_zipfile(file):
            _check_workbook_size(file)
        file.seek(0)
        sheet, rows = _select_sheet(CalamineWorkbook.from_filelike(file), requested_sheet)
        if is_archive and rows:
            restore_leading_zeros(file, sheet, rows)
    except TableError:
        raise
    except _CORRUPT_FILE_ERRORS as error:
        raise TableError(
            f"The workbook cannot be opened ({error}); save it again as xlsx or CSV. If it is a zip archive, "
            "unpack it."
        ) from error
    return rows


def _check_workbook_size(file: IO[bytes]) -> None:
    """Reject a workbook that exceeds a limit, before Calamine allocates its cells."""
    with zipfile.ZipFile(file) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise TableError(
                f"The workbook unpacks to {size / 1e6:,.0f} MB; the limit is "
                f"{MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. Save the table as CSV or Parquet."
            )
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    _check_sheet_size(sheet)


def _check_sheet_size(sheet: IO[bytes]) -> None:
    xml = sheet.read(4096)
    corner = _DECLARED_CORNER.search(xml)
    if corner and prod(parse_cell_reference(corner[1].decode())) <= MAX_SHEET_CELLS:
        return
    # The declared range includes empty cells with a format, which Calamine does not allocate.
    last_row = 1
    last_column = b"A"
    while xml:
        for column, row in _NON_EMPTY_CELL.findall(xml):
            last_row = max(last_row, int(row))
            last_column = max(last_column, column, key=lambda letters: (len(letters), letters))
        if prod(parse_cell_reference(name := f"{last_column.decode()}{last_row}")) > MAX_SHEET_CELLS:
            raise TableError(
                f"A sheet has values up to cell {name}; the limit is {MAX_SHEET_CELLS:,} cells. Delete "
                "the unused rows and columns, or save it as CSV."
            )
        chunk = sheet.read(1 << 20)
        xml = xml[-1000:] + chunk if chunk else b""  # the overlap completes a tag that was split


def _select_sheet(workbook: CalamineWorkbook, requested_sheet: str | None) -> tuple[str, SheetRows]:
    """Return the name and the rows of the sheet to read."""
    if requested_sheet is not None:
        if requested_sheet not in workbook.sheet_names:
            raise TableError(f"There is no sheet {requested_sheet!r}; the sheets are {workbook.sheet_names}.")
        return requested_sheet, _read_rows(workbook, requested_sheet)
    sheets = {
        sheet.name: _read_rows(workbook, sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    # Unlike a sheet of notes, a table has at least three rows with several cells.
    table_sheets = [
        name for name, rows in sheets.items() if sum(len(row) - row.count("") > 1 for row in rows) > 2
    ]
    if len(table_sheets) > 1:
        raise TableError(f"The workbook has tables on the sheets {table_sheets}; choose one with --sheet.")
    if table_sheets:
        return table_sheets[0], sheets[table_sheets[0]]
    return max(
        sheets.items(), key=lambda item: sum(len(row) - row.count("") for row in item[1]), default=("", [])
    )


def _read_rows(workbook: CalamineWorkbook, sheet: str) -> SheetRows:
    try:
        worksheet = workbook.get_sheet_by_name(sheet, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    rows: SheetRows = worksheet.to_python(skip_empty_area=False)
    # A vertically merged cell gives its value to each of its rows.
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges:
        if left == right and rows and left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows
