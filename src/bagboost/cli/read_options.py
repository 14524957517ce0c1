"""The options of every command that reads a table."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple

from typer import Option

from bagboost.io.options import ReadOptions


class _Flag(NamedTuple):
    value_type: type
    name: str
    metavar: str
    help: str


# The keys are fields of `ReadOptions`.
_FLAGS = {
    "decimal": _Flag(str, "--decimal", ".|,", "The decimal separator, for numbers such as 1.600."),
    "date_order": _Flag(str, "--date-order", "dmy|mdy|ymd", "The field order of dates such as 01/02/2024."),
    "last_year": _Flag(int, "--last-year", "YEAR", "The latest year that a two-digit year can denote."),
    "missing": _Flag(list[str], "--missing", "WORD", "Read this text as a missing value."),
    "sheet": _Flag(str, "--sheet", "NAME", "The sheet of a workbook."),
    "header_row": _Flag(int, "--header-row", "ROW", "The row of column names; 0 if there is none."),
    "skip_rows": _Flag(list[int], "--skip-row", "ROW", "Skip this row."),
    "skip_empty": _Flag(list[str], "--skip-empty", "COLUMN", "Skip the rows in which this column is empty."),
    "ragged": _Flag(str, "--ragged", "skip|pad", "How to handle rows with too few or too many cells."),
    "separator": _Flag(str, "--separator", "CHARACTER", "The field separator; 'tab' for a tab."),
    "encoding": _Flag(str, "--encoding", "NAME", "The text encoding, such as cp1250."),
}


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `_FLAGS` to a command, which receives their values as its parameter `read_options`."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {field: value for field in _FLAGS if (value := arguments.pop(field)) is not None}
        if values.get("separator") in ("tab", r"\t"):
            values["separator"] = "\t"
        command(**arguments, read_options=ReadOptions(**values, empty_rows="skip"))

    # Typer derives a command's options from its signature and annotations.
    parameters = dict(inspect.signature(command).parameters)
    del parameters["read_options"]
    parameters |= {field: _build_parameter(field, flag) for field, flag in _FLAGS.items()}
    wrapper.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return wrapper


def _build_parameter(field: str, flag: _Flag) -> inspect.Parameter:
    value_type, name, metavar, help_text = flag
    option = Option(name, metavar=metavar, help=help_text, rich_help_panel="Reading the file")
    annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
