"""The options and size limits that all readers share."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from bagboost.data.parsing.options import format_flag
from bagboost.exceptions import TableError

MAX_COLUMNS = 20_000
MAX_TITLE_ROWS = 20  # above the header, and also of notes below the data

DateOrder = Literal["dmy", "mdy", "ymd"]

_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd"), "ragged": ("pad", "skip")}


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read_table`, which documents them."""

    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: Collection[int] = ()
    ragged: str | None = None
    missing: Collection[str] = ()
    categorical: Collection[str] = ()
    text: Collection[str] = ()
    last_year: int | None = None
    skip_empty: Collection[str] = ()
    # Rows without any value; None skips only spreadsheet padding.
    empty_rows: Literal["keep", "skip"] | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise TableError(f"{format_flag(name)} must be one of {list(choices)}; got {value!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise TableError(f"--separator must be one character, such as ';'; got {self.separator!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise TableError(f"--header-row must be at least 1, or 0 for no header; got {self.header_row}.")
        if self.last_year is not None and not 1100 <= self.last_year <= 9999:
            raise TableError(f"--last-year must be between 1100 and 9999; got {self.last_year}.")
        for name in ("missing", "categorical", "text", "skip_empty"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))


def check_column_count(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TableError(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
