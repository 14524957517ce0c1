"""The raw table of formats in which each cell has a type: workbooks and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

import polars as pl

from bagboost.io.formats.raw_table import build_block

_MAX_EXACT_INTEGER = 2**53  # of a float64


class InMemoryRawTable:
    """A `RawTable` of Python objects, in a single block."""

    separator: str | None = None
    has_declared_types = False

    def __init__(
        self,
        names: list[str],
        row_numbers: list[int],
        columns: Iterable[Sequence[object]],
        may_have_footer: bool,
    ) -> None:
        self.names = names
        self.may_have_footer = may_have_footer
        self._block = build_block(row_numbers, map(_build_column, columns))

    def iter_blocks(self) -> Iterator[pl.DataFrame]:
        yield self._block


def _build_column(cells: Sequence[object]) -> pl.Series:
    """Return durations and floats as such, and any other column as text for the column parser."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types == {timedelta}:
        return pl.Series(values, dtype=pl.Duration("us"))
    if float in types and types <= {int, float}:
        numbers = pl.Series(values, dtype=pl.Float64, strict=False).fill_nan(None)
        is_integer = ((numbers == numbers.round()) & (numbers.abs() < _MAX_EXACT_INTEGER)).all()
        return numbers.cast(pl.Int64) if is_integer else numbers
    return pl.Series([format_cell(value) for value in values], dtype=pl.String)


def format_cell(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < _MAX_EXACT_INTEGER:
            return str(int(cell))
        # The float 1.234 becomes "1.2340", because the text "1.234" could mean 1234.
        return f"{cell!r}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", repr(cell)) else repr(cell)
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict | bool) else str(cell)
