"""Callbacks that observe or stop a training loop."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from types import TracebackType
from typing import TYPE_CHECKING, Self

from bagboost.exceptions import DeadlineExceeded

if TYPE_CHECKING:
    from rich.progress import Progress

_METRIC_REFRESH_SECONDS = 0.2


@dataclass(frozen=True)
class TrainingState:
    """The progress of a training loop.

    Attributes
    ----------
    iteration : int
        Number of finished iterations: boosting rounds, trees or base estimators.
    compute_metrics : callable
        Returns the current metric values by name. It may cost a pass over the rows.
    is_nested : bool
        Whether the iteration belongs to a base estimator of the loop that `before_training` announced.
    """

    iteration: int
    compute_metrics: Callable[[], Mapping[str, float]] = dict
    is_nested: bool = False


class TrainingCallback:
    """Base class of callbacks. Every method does nothing by default.

    Attributes
    ----------
    period : int or None
        Boosting runs its iterations in batches, and reports them after each batch, when the metrics are
        those of the batch's last iteration. A batch ends at every multiple of `period`, so there the metrics
        are those of the reported iteration. None, the default, leaves the batch size to the trainer.
    """

    period: int | None = None

    def before_training(self, n_iterations: int | None, unit: str) -> None:
        """Start a loop of `n_iterations` steps named `unit`; None if their number is not known."""

    def after_iteration(self, state: TrainingState) -> bool:
        """Observe a finished iteration, and return True to stop training. May be called from any thread."""
        return False

    def after_training(self, has_failed: bool) -> None:
        """Finish the loop, also after an exception."""


class CallbackList(TrainingCallback):
    """The callbacks of one training loop. A `with` block announces the loop's start and end.

    Once a callback has returned True, `is_stop_requested` stays set, and stops all nested loops.
    """

    def __init__(
        self, callbacks: Sequence[TrainingCallback] = (), n_iterations: int | None = None, unit: str = ""
    ) -> None:
        self.callbacks = callbacks
        self._n_iterations = n_iterations
        self._unit = unit
        self._n_finished = 0
        self.is_stop_requested = False
        self.period = math.gcd(*(callback.period or 0 for callback in callbacks)) or None

    def __enter__(self) -> Self:
        self.before_training(self._n_iterations, self._unit)
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.after_training(has_failed=error_type is not None)

    def before_training(self, n_iterations: int | None, unit: str) -> None:
        for callback in self.callbacks:
            callback.before_training(n_iterations, unit)

    def after_training(self, has_failed: bool) -> None:
        for callback in self.callbacks:
            callback.after_training(has_failed)

    def after_iteration(self, state: TrainingState) -> bool:
        """Call every callback, and return whether any of them stops training."""
        for callback in self.callbacks:
            if callback.after_iteration(state):
                self.is_stop_requested = True
        return self.is_stop_requested

    def finish_iteration(self) -> bool:
        """Call `after_iteration` for the next iteration of a loop that has no metrics."""
        self._n_finished += 1
        return self.after_iteration(TrainingState(self._n_finished))


class NestedCallback(TrainingCallback):
    """Reports the iterations of a base estimator to `callback`, which belongs to the ensemble's loop."""

    def __init__(self, callback: TrainingCallback) -> None:
        self._callback = callback
        self.period = callback.period

    def after_iteration(self, state: TrainingState) -> bool:
        return self._callback.after_iteration(replace(state, is_nested=True))


class Deadline(TrainingCallback):
    """Raises `DeadlineExceeded` between iterations once `time.perf_counter()` reaches `end_time`."""

    def __init__(self, end_time: float) -> None:
        self.end_time = end_time

    @classmethod
    def from_wall_clock(cls, timestamp: float) -> Self:
        """Return the deadline at `timestamp`, a value of `time.time`."""
        return cls(perf_counter() + timestamp - time.time())

    def __reduce__(self) -> tuple:
        # `perf_counter` has a different origin on another machine.
        return self.from_wall_clock, (time.time() + self.end_time - perf_counter(),)

    def raise_if_exceeded(self) -> None:
        """Raise `DeadlineExceeded` if `end_time` has passed."""
        if perf_counter() >= self.end_time:
            raise DeadlineExceeded

    def after_iteration(self, state: TrainingState) -> bool:
        self.raise_if_exceeded()
        return False


class ProgressBar(TrainingCallback):
    """Draws the progress and the latest metrics on standard error."""

    def __init__(self) -> None:
        self._display: Progress
        self._last_state: TrainingState | None = None
        self._last_refresh_time = 0.0

    def __reduce__(self) -> tuple:
        return TrainingCallback, ()  # a worker process draws nothing

    def before_training(self, n_iterations: int | None, unit: str) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        # On a narrow terminal only the bar shrinks.
        self._display = progress.Progress(
            progress.BarColumn(20),
            progress.MofNCompleteColumn(table_column=Column(no_wrap=True)),
            unit,
            progress.TimeElapsedColumn(table_column=Column(no_wrap=True)),
            "{task.description}",
            console=Console(stderr=True),
            redirect_stdout=False,
        )
        self._task_id = self._display.add_task("", total=n_iterations)
        self._last_state = None
        self._display.start()

    def after_iteration(self, state: TrainingState) -> bool:
        if not state.is_nested:  # one base estimator's final metrics would be mistaken for the ensemble's
            self._display.advance(self._task_id)
            self._last_state = state
        if time.monotonic() - self._last_refresh_time > _METRIC_REFRESH_SECONDS:
            self._last_refresh_time = time.monotonic()
            self._display.update(self._task_id, description=_format_metrics(state))
        return False

    def after_training(self, has_failed: bool) -> None:
        if not has_failed:
            description = "" if self._last_state is None else _format_metrics(self._last_state)
            self._display.update(
                self._task_id, total=self._display.tasks[0].completed, description=description
            )
        self._display.stop()


def _format_metrics(state: TrainingState) -> str:
    metrics = [f"{name} {value:#.4g}" for name, value in state.compute_metrics().items()]
    return ", ".join([f"round {state.iteration}", *metrics]) if metrics else ""
