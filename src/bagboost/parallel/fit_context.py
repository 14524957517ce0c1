"""What a trainer needs besides its dataset and its parameters."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Self

import numpy as np

from bagboost.callbacks import CallbackList, Deadline, ProgressBar, TrainingCallback
from bagboost.engine.numeric.random import derive_seed
from bagboost.engine.parallel.collective import Collective
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.parallel.executor import Executor
from bagboost.parallel.fit_scope import get_fit_scope
from bagboost.typing import RandomState

_SEED_BYTES = 7  # fits a signed 64-bit integer


def resolve_seed(random_state: RandomState) -> int:
    """Return the seed of a fit. A generator, or NumPy's global one for None, advances by one draw."""
    if isinstance(random_state, int | Integral):
        return derive_seed(0, int(random_state))
    generator = np.random if random_state is None else random_state
    return int.from_bytes(generator.bytes(_SEED_BYTES))


@dataclass(frozen=True)
class FitContext:
    """The seed, threads, callbacks and deadline of one fit."""

    seed: int  # every random choice is derived from it
    executor: Executor = field(default_factory=Executor)
    callbacks: tuple[TrainingCallback, ...] = ()
    deadline: Deadline = field(default_factory=lambda: Deadline(math.inf))

    @classmethod
    def from_current_scope(cls, seed: int, n_threads: int, verbose: bool = False) -> Self:
        """Return the context of a fit that starts now, under the deadline of any enclosing fit."""
        callbacks = (ProgressBar(),) if verbose else ()
        return cls(seed, Executor(n_threads), callbacks, Deadline(get_fit_scope().deadline))

    @property
    def n_threads(self) -> int:
        return self.executor.n_threads

    def create_thread_pool(self, collective: Collective | None = None) -> ThreadPool:
        """Return the threads for the engine's kernels. Remote partitions have threads of their own."""
        is_local = collective is None or collective.is_local
        return ThreadPool(self.n_threads if is_local else 1)

    def track_iterations(self, n_iterations: int | None, unit: str) -> CallbackList:
        """Return the callbacks, the deadline included, for a loop of `n_iterations` steps named `unit`."""
        return CallbackList((self.deadline, *self.callbacks), n_iterations, unit)
