"""The limits that an outer fit passes to the fits nested in it.

Everything else travels in an explicit `FitContext`. These cannot, because a nested fit may be reached through
the `fit` of another library's estimator, such as a `Pipeline`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class RemoteRunner(Protocol):
    """Runs jobs outside this process, such as on a Dask cluster."""

    def __call__(
        self, job: Callable[[Item], Result], items: Sequence[Item], on_done: Callable[[], object]
    ) -> list[Result]:
        """Return `job(item)` for each item, in order, and call `on_done` once per finished item."""


@dataclass(frozen=True)
class FitScope:
    remote_runner: RemoteRunner | None = None
    max_threads: int | None = None
    deadline: float = math.inf  # a value of `time.perf_counter`


_DEFAULT_SCOPE = FitScope()
_current_scope: ContextVar[FitScope] = ContextVar("bagboost_fit_scope", default=_DEFAULT_SCOPE)


def get_fit_scope() -> FitScope:
    """Return the limits for fits that start on this thread."""
    return _current_scope.get()


@contextmanager
def enter_fit_scope(
    *, remote_runner: RemoteRunner | None = None, max_threads: int | None = None, deadline: float = math.inf
) -> Iterator[None]:
    """Apply the given limits to the fits that start in this block. An earlier outer deadline still holds."""
    outer = get_fit_scope()
    scope = FitScope(
        remote_runner or outer.remote_runner, max_threads or outer.max_threads, min(deadline, outer.deadline)
    )
    token = _current_scope.set(scope)
    try:
        yield
    finally:
        _current_scope.reset(token)
