"""Leading zeros that a cell's number format displays, such as 00000. Calamine does not read formats."""

import re
from pathlib import PurePosixPath
from typing import IO, Any
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

SheetRows = list[list[Any]]

_STYLES_PATH = "xl/styles.xml"
# Zeros, which may have dashes or spaces between them, as in Excel's formats for postal codes.
_ZERO_FORMAT = re.compile(r"0(?:[- ]?0)+")


def restore_leading_zeros(file: IO[bytes], sheet: str, rows: SheetRows) -> None:
    """Overwrite the integers in `rows` that have a zero-padded format with the displayed text."""
    with ZipFile(file) as archive:
        formats = _read_zero_formats(archive) if _STYLES_PATH in archive.namelist() else {}
        if not formats:
            return
        with archive.open(_find_sheet_path(archive, sheet)) as sheet_file:
            for _, element in iterparse(sheet_file):
                if element.tag.endswith("}row"):
                    for cell in element:
                        # The attribute "s" is the style index, and "r" the cell reference.
                        if cell.get("s") in formats and cell.get("r") and len(cell):
                            _apply_format(rows, cell.attrib["r"], formats[cell.attrib["s"]])
                    element.clear()


def parse_cell_reference(reference: str) -> tuple[int, int]:
    """Return the row and column of a reference such as B7, counted from 1."""
    letters = reference.rstrip("0123456789")
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
    return int(reference[len(letters) :]), column


def _read_zero_formats(archive: ZipFile) -> dict[str | None, str]:
    """Return the zero-padded number formats by style index."""
    styles = fromstring(archive.read(_STYLES_PATH))
    codes = {
        element.get("numFmtId"): re.sub(r'[\\"]|\[\$-\w+\]', "", element.get("formatCode", ""))
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    style_codes = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): code for index, code in enumerate(style_codes) if _ZERO_FORMAT.fullmatch(code)}


def _find_sheet_path(archive: ZipFile, sheet: str) -> str:
    elements = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    attributes = {element.get("name"): element for element in elements}[sheet].items()
    link_id = {name.rpartition("}")[2]: value for name, value in attributes}["id"]
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link for link in links}[link_id].attrib["Target"]
    return str(PurePosixPath("xl", target)).lstrip("/")


def _apply_format(rows: SheetRows, reference: str, code: str) -> None:
    row, column = parse_cell_reference(reference)
    if row > len(rows) or column > len(rows[0]):
        return
    value = rows[row - 1][column - 1]
    if type(value) in (int, float) and value >= 0 and value == int(value):
        n_digits = code.count("0")
        digits = f"{value:0{n_digits}.0f}"
        rows[row - 1][column - 1] = digits[:-n_digits] + code.replace("0", "{}").format(*digits[-n_digits:])
