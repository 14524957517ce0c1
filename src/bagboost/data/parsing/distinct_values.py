"""The distinct values of a text column, and errors that name their rows."""

import polars as pl

from bagboost.exceptions import AmbiguityError, CellError

_MAX_HEADER_ROW = 20
_MAX_LISTED_CELLS = 5
_MAX_QUOTED_LENGTH = 40


class DistinctValues:
    """The distinct values of a column, which are parsed once each, and their mapping to its cells.

    Every `mask` and `parsed` argument has one entry per distinct value.

    Parameters
    ----------
    name : str
        Name of the column, for messages.
    cells : polars.Series
        The text of the column.
    rows : polars.Series
        Row number of each cell, for messages.
    counts : polars.Series or None, default=None
        Number of rows that each cell represents. None means 1.
    raw : polars.Series or None, default=None
        A subset of the distinct cells. None means all of them.

    Attributes
    ----------
    text : polars.Series
        `raw`, stripped and in Unicode normal form C.
    """

    def __init__(
        self,
        name: str,
        cells: pl.Series,
        rows: pl.Series,
        counts: pl.Series | None = None,
        raw: pl.Series | None = None,
    ) -> None:
        self.name = name
        self._cells = cells
        self._rows = rows
        self._counts = counts
        # Comparing 64-bit hashes takes half the time of comparing the text.
        self.raw = cells.gather(cells.hash().arg_unique()).drop_nulls() if raw is None else raw
        self.text = self.raw.str.strip_chars().str.normalize("NFC")

    def drop_values(self, mask: pl.Series) -> "DistinctValues":
        if not mask.any():
            return self
        return DistinctValues(self.name, self._cells, self._rows, self._counts, self.raw.filter(~mask))

    def count_rows(self, mask: pl.Series | None = None) -> int:
        is_selected = self._match_cells(mask)
        return int((is_selected if self._counts is None else self._counts.filter(is_selected)).sum())

    def find_first_row(self, mask: pl.Series) -> int:
        return self._rows.filter(self._match_cells(mask))[0]

    def map_to_cells(self, parsed: pl.Series) -> pl.Series:
        """Return the parsed value of each cell; null for a cell whose value was dropped."""
        if parsed.dtype == pl.String and parsed.equals(self.raw):
            return self._cells
        if not len(parsed):
            return pl.Series(dtype=parsed.dtype).extend_constant(None, len(self._cells))
        return self._cells.replace_strict(self.raw, parsed, default=None, return_dtype=parsed.dtype)

    def describe_unparsed_cells(self, parsed: pl.Series, type_name: str, is_required: bool = False) -> str:
        """List the first cells whose `parsed` value is null. If `is_required`, training set the type."""
        is_unparsed = self._match_cells(parsed.is_null())
        rows = self._rows.filter(is_unparsed)
        cells = self._cells.filter(is_unparsed).head(_MAX_LISTED_CELLS)
        examples = ", ".join(
            f"{_truncate_cell(cell)!r} in row {row}" for cell, row in zip(cells, rows, strict=False)
        )
        if len(rows) > _MAX_LISTED_CELLS:
            examples += f" and {len(rows) - _MAX_LISTED_CELLS:,} more"
        if is_required:
            return f"Column {self.name!r} held {type_name} in training, but has {examples}"
        return f"Column {self.name!r} holds {type_name}, but also {examples}"

    def check_all_parsed(self, parsed: pl.Series, type_name: str, is_required: bool) -> None:
        """Raise `CellError` if `parsed` has a null."""
        if not parsed.has_nulls():
            return
        row = self.find_first_row(parsed.is_null())
        cell = _truncate_cell(self._cells.filter(self._rows == row)[0])
        remedy = (
            f"Correct the file, or pass --missing {cell!r} to read that as a missing value, "
            f"--skip-row {row} to leave the row out"
        )
        if not is_required:
            remedy += f", or --categorical {self.name!r} to read the column as categories"
        remedy += "."
        if row < _MAX_HEADER_ROW and 2 * (self._rows < row).sum() < len(self._rows):
            remedy += f" If row {row} has the column names, pass --header-row {row}."
        raise CellError(self.describe_unparsed_cells(parsed, type_name, is_required), remedy, cell, row)

    def make_ambiguity_error(self, index: int, predicate: str, remedy: str) -> AmbiguityError:
        """Return the error for the value at `index`. `predicate` continues "'01/02/24' in row 3"."""
        cell = self.text[index]
        row = self.find_first_row(self.text == cell)
        finding = f"Column {self.name!r} is ambiguous: {cell!r} in row {row} {predicate}"
        return AmbiguityError(finding, remedy, cell, row)

    def _match_cells(self, mask: pl.Series | None) -> pl.Series:
        selected = self.raw if mask is None else self.raw.filter(mask)
        return self._cells.is_in(selected.implode())


def _truncate_cell(cell: str) -> str:
    return cell.strip()[:_MAX_QUOTED_LENGTH]
