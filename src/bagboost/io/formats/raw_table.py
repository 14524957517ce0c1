"""The interface of every format's reader: column names, and blocks of cells with their row numbers."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Protocol

import polars as pl

from bagboost.exceptions import TableError

ROW_NUMBER_COLUMN = "row"


class RawTable(Protocol):
    """The cells of a file before parsing."""

    names: list[str]  # "" for an unnamed column
    separator: str | None
    has_declared_types: bool  # if so, text columns are not parsed
    may_have_footer: bool  # totals, footnotes or padding may follow the data

    def iter_blocks(self) -> Iterator[pl.DataFrame]:
        """Yield at least one block with the columns `ROW_NUMBER_COLUMN`, "0", "1", ...

        Columns are named by index because Polars interprets some names as patterns.
        """
        ...


def build_block(row_numbers: Sequence[int], columns: Iterable[pl.Series]) -> pl.DataFrame:
    renamed = (column.alias(str(index)) for index, column in enumerate(columns))
    return pl.DataFrame([pl.Series(ROW_NUMBER_COLUMN, row_numbers, pl.UInt32), *renamed])


def format_default_name(index: int) -> str:
    return f"column_{index + 1}"


def clean_names(names: Sequence[str]) -> list[str]:
    """Strip column names and compose their accents. Duplicates are rejected."""
    cleaned = [unicodedata.normalize("NFC", name.strip()) for name in names]
    if duplicates := [name for name, count in Counter(cleaned).items() if name and count > 1]:
        raise TableError(
            f"More than one column is named {duplicates[0]!r}; rename them, or pass --header-row if the "
            "names are in another row."
        )
    return cleaned


def normalize_spelling(text: str) -> str:
    """Return a key that is equal for spellings that differ only in case, padding or accent composition."""
    return unicodedata.normalize("NFC", text.strip()).casefold()


def find_column(name: str, names: Sequence[str]) -> int:
    """Return the index of `name`, or of the only name that differs from it just in case or padding."""
    if name not in names:
        names = [other or format_default_name(index) for index, other in enumerate(names)]
    if name in names:
        return names.index(name)
    matches = [
        index for index, other in enumerate(names) if normalize_spelling(other) == normalize_spelling(name)
    ]
    if len(matches) == 1:
        return matches[0]
    if suggestions := get_close_matches(name, names, n=1, cutoff=0.75):
        raise TableError(f"There is no column {name!r}; did you mean {suggestions[0]!r}?")
    listing = ", ".join(repr(other[:40]) for other in names[:20]) + (", ..." if len(names) > 20 else "")
    raise TableError(
        f"There is no column {name!r}; the columns are {listing}. If the names are in another row, "
        "pass --header-row."
    )
