"""A spinning barrier that synchronizes threads inside a kernel.

Work proceeds in stages. Each thread calls `wait_at_barrier`, does its part of the stage, and calls
`arrive_at_barrier`. The last thread to arrive does the serial work and then calls `release_barrier`.
"""

import time

from bagboost.engine.jit.decorators import I64, inline
from bagboost.engine.jit.pointers import CACHE_LINE_WORDS, allocate_aligned, atomic_add, atomic_load
from bagboost.engine.jit.struct import Struct
from bagboost.engine.parallel.thread_pool import ThreadPool

# The return status of a kernel that threads share. Unless it is FINISHED, the thread calls the kernel again.
FINISHED = 0
PAUSED = 1  # returned to Python so that cancellation is noticed
WAITING = 2  # `wait_at_barrier` timed out

# Indices into `Barrier.counters`, one cache line apart to prevent false sharing.
_N_ARRIVALS = 0  # of all threads in all stages
_N_RELEASES = CACHE_LINE_WORDS
_N_CLAIMED_JOBS = 2 * CACHE_LINE_WORDS  # in the current stage
_N_COMPLETED_STAGES = 3 * CACHE_LINE_WORDS  # of thread 0; each further thread has the next cache line

_MAX_SPINS = 600_000  # about 200 microseconds


class Barrier(Struct):
    """The counters that `n_threads` threads share."""

    n_threads: int
    counters: I64

    def __init__(self, n_threads: int) -> None:
        counters = allocate_aligned(_N_COMPLETED_STAGES + CACHE_LINE_WORDS * n_threads)
        counters.fill(0)
        super().__init__(n_threads=n_threads, counters=counters)


def yield_thread(status: int, thread_pool: ThreadPool) -> None:
    """Check for cancellation between two calls of a shared kernel, and yield the core if it was waiting."""
    thread_pool.check_cancelled()
    if status == WAITING:
        time.sleep(0)  # the thread that this one waits for may need the core


@inline
def count_completed_stages(barrier: Barrier, thread: int) -> int:
    """Return how often `thread` has arrived at the barrier."""
    return barrier.counters[_N_COMPLETED_STAGES + CACHE_LINE_WORDS * thread]


@inline
def wait_at_barrier(barrier: Barrier, thread: int) -> bool:
    """Spin until the next stage of `thread` begins. Return False on timeout."""
    for _ in range(_MAX_SPINS):
        if atomic_load(barrier.counters, _N_RELEASES) >= count_completed_stages(barrier, thread):
            return True
    return False


@inline
def claim_job(barrier: Barrier) -> int:
    """Return the lowest job index that no thread has claimed in this stage."""
    return atomic_add(barrier.counters, _N_CLAIMED_JOBS, 1)


@inline
def arrive_at_barrier(barrier: Barrier, thread: int) -> bool:
    """End the current stage of `thread`, and return whether it is the last thread to do so."""
    barrier.counters[_N_COMPLETED_STAGES + CACHE_LINE_WORDS * thread] += 1
    n_arrivals = atomic_add(barrier.counters, _N_ARRIVALS, 1) + 1
    return n_arrivals == count_completed_stages(barrier, thread) * barrier.n_threads


@inline
def release_barrier(barrier: Barrier) -> None:
    """Begin the next stage. Only the last thread to arrive may call this."""
    barrier.counters[_N_CLAIMED_JOBS] = 0
    atomic_add(barrier.counters, _N_RELEASES, 1)
