"""The user's options that affect how cells are parsed."""

from collections.abc import Collection
from typing import Protocol


class ParseOptions(Protocol):
    """The options of `read_table` and the command that the column parser reads."""

    @property
    def missing(self) -> Collection[str]: ...
    @property
    def decimal(self) -> str | None: ...
    @property
    def date_order(self) -> str | None: ...
    @property
    def last_year(self) -> int | None: ...


def format_flag(option: str) -> str:
    """Return the command-line flag of `option`, such as --date-order for "date_order"."""
    return "--" + option.replace("_", "-")
