"""Faster imports: scikit-learn and Numba take most of the run time of a short command."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def optimize_imports() -> Iterator[None]:
    """Exclude the objects imported in the block from garbage collection, including the one at exit."""
    gc.disable()
    try:
        _import_sklearn_without_pandas()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_sklearn_without_pandas() -> None:
    """Hide pandas from scikit-learn, which imports it if installed; most commands do not need it."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            import_module("sklearn.base")
        finally:
            del sys.modules["pandas"]
