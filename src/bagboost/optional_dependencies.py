"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str, purpose: str | None = None) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` in the block to an error that says how to install `extra`.

    `purpose` is the subject of the message; by default the subpackage that is named like `extra`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        module_name = (error.name or extra).partition(".")[0]
        raise ImportError(
            f"{purpose or f'bagboost.{extra}'} needs {module_name}, which is not installed. "
            f'Install bagboost with its extra [{extra}]; in a clone: pip install ".[{extra}]"',
            name=error.name,
        ) from error
