"""Command output: results on standard output, notices and errors on standard error."""

import json
import math
import sys
import warnings
from collections.abc import Sequence
from typing import Self

import typer

from bagboost.escaping import escape_control_characters

_MAX_NOTICES = 20
_MAX_COLUMN_WIDTH = 40  # a longer cell shifts only its own row


class Reporter:
    """Prints results as text, or collects them and prints one JSON object on a successful exit.

    Inside its `with` block, Python warnings become notices.
    """

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._fields: dict[str, object] = {}
        self._notices: list[str] = []
        self._warnings_context = warnings.catch_warnings()

    def __enter__(self) -> Self:
        self._warnings_context.__enter__()
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: self.print_notice(str(message))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._warnings_context.__exit__(None, None, None)
        if self.as_json and error_type is None:
            document = _to_json_value({**self._fields, "notices": self._notices})
            print(json.dumps(document, indent=2, default=str))

    def print_result(self, text: str, **fields: object) -> None:
        """Report one result: `text` in text mode, `fields` in JSON mode."""
        self.add_fields(**fields)
        if not self.as_json:
            print(text, flush=True)

    def add_fields(self, **fields: object) -> None:
        """Add keys to the JSON object."""
        self._fields.update(fields)

    def print_notice(self, text: str) -> None:
        """Print a notice to standard error, unless it is a duplicate or `_MAX_NOTICES` is reached."""
        line = _to_single_line(text)
        if line not in self._notices and len(self._notices) < _MAX_NOTICES:
            self._notices.append(line)
            print(f"Note: {line}", file=sys.stderr)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as indented, left-aligned columns, measured in terminal cells."""
    from rich.cells import cell_len

    rows = [[_to_single_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(cell_len, column)), _MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded_cells = [
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ]
        lines.append("  ".join(["", *padded_cells]).rstrip())
    return "\n".join(lines)


def format_error(error: Exception) -> str:
    """Return the one-line message that replaces the traceback of `error`."""
    if isinstance(error, typer.TyperException):
        text = f"{getattr(error, 'format_message', error.__str__)()} See --help."
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    elif isinstance(error, MemoryError):
        text = "Out of memory; use fewer rows or columns."
    elif isinstance(error, ValueError | TypeError | OSError | ImportError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error} (set BAGBOOST_DEBUG=1 for the traceback)"
    return f"Error: {_to_single_line(text)}"


def _to_single_line(text: str) -> str:
    return escape_control_characters(" ".join(line.strip() for line in text.splitlines()))


def _to_json_value(value: object) -> object:
    """Replace NumPy values with Python values, and NaN and infinity with None, recursively."""
    if hasattr(value, "tolist"):  # `isinstance` would make --help import NumPy
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
