"""A thread pool that lives for one call. Kernels release the GIL, so Python threads run them in parallel."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import NamedTuple, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Worker(NamedTuple):
    thread: threading.Thread
    tasks: "SimpleQueue[Callable[[int], None] | None]"  # None stops the thread


class ThreadPool:
    """The calling thread and up to `n_threads - 1` workers, started on demand. Use it in a `with` block.

    When a job fails or the caller is interrupted, the other jobs stop at their next `check_cancelled`.
    A pool shares that cancellation with its `parent`. Growing one tree wakes the workers several times, and
    the futures of a `ThreadPoolExecutor` would double the cost of that.
    """

    def __init__(self, n_threads: int = 1, parent: "ThreadPool | None" = None) -> None:
        self.n_threads = n_threads
        self._cancelled: threading.Event = parent._cancelled if parent else threading.Event()
        self._workers: list[_Worker] = []
        self._completions: SimpleQueue[None] = SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is not None:
            self._cancelled.set()
        for worker in self._workers:
            worker.tasks.put(None)
        for worker in self._workers:
            worker.thread.join()

    def check_cancelled(self) -> None:
        """Raise `CancelledError` after a failure or an interrupt. Long jobs call this between kernels."""
        if self._cancelled.is_set():
            raise CancelledError

    def map(self, job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `job(item)` for each item, in order.

        The first `n_threads` items run concurrently, item i always on thread i. So they may wait for one
        another at a barrier, and a shard stays in one core's cache from call to call.
        """
        n_threads = min(self.n_threads, len(items))
        if n_threads < 2:
            return [job(item) for item in items]
        results: dict[int, Result] = {}
        errors: list[BaseException] = []
        unclaimed_indices = itertools.count(n_threads)

        def run_jobs(thread_index: int) -> None:
            index = thread_index
            try:
                while index < len(items):
                    self.check_cancelled()
                    results[index] = job(items[index])
                    index = next(unclaimed_indices)
            except BaseException as error:
                errors.append(error)
                self._cancelled.set()

        for thread_index in range(1, n_threads):
            if thread_index > len(self._workers):
                self._start_worker(thread_index)
            self._workers[thread_index - 1].tasks.put(run_jobs)
        run_jobs(0)
        for _ in range(1, n_threads):
            self._completions.get()
        if errors:
            # Raise the original error in preference to the cancellations that it caused.
            raise min(errors, key=lambda error: isinstance(error, CancelledError))
        return [results[index] for index in range(len(items))]

    def _start_worker(self, thread_index: int) -> None:
        tasks: SimpleQueue = SimpleQueue()

        def run_tasks() -> None:
            for task in iter(tasks.get, None):
                task(thread_index)
                self._completions.put(None)

        thread = threading.Thread(target=run_tasks, name=f"bagboost-{thread_index}", daemon=True)
        thread.start()
        self._workers.append(_Worker(thread, tasks))


def split_range(n_rows: int, max_ranges: int, alignment: int = 1) -> list[tuple[int, int]]:
    """Split the rows into (start, stop) ranges of similar length that start at multiples of `alignment`."""
    length = max(1, -(-n_rows // (max_ranges * alignment))) * alignment
    return [(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]
