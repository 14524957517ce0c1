"""The parallel map over independent jobs, such as the fits of an ensemble's base estimators."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

import joblib
import numba
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.parallel.fit_scope import enter_fit_scope, get_fit_scope

Item = TypeVar("Item")
Result = TypeVar("Result")


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`. None and -1 mean every usable CPU, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    # joblib divides the CPUs among its worker processes through NUMBA_NUM_THREADS.
    n_cpus = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)
    return max(1, n_cpus + 1 + int(n_jobs or -1))


@dataclass(frozen=True)
class Executor:
    """Runs jobs on up to `n_threads` threads, or on the remote runner of the current `FitScope`."""

    n_threads: int = 1

    def map(
        self,
        job: Callable[[Item], Result],
        items: Sequence[Item],
        on_done: Callable[[], object] = lambda: None,
        *,
        thread_pool: ThreadPool | None = None,
    ) -> list[Result]:
        """Return `job(item)` for each item, in order. A job must modify nothing outside itself.

        Jobs that run only the engine's kernels pass their fit's `thread_pool`. Others run through joblib, so
        that `joblib.parallel_config` selects their backend, with BLAS and OpenMP threads limited.
        """
        remote_runner = get_fit_scope().remote_runner
        if remote_runner is not None and len(items) > 1:  # a single job stays here to distribute its own jobs
            return remote_runner(job, items, on_done)
        if thread_pool is None:
            return self._map_with_joblib(job, items, on_done)

        def run_job_with_callback(item: Item) -> Result:
            result = job(item)
            on_done()
            return result

        return thread_pool.map(run_job_with_callback, items)

    def _map_with_joblib(
        self, job: Callable[[Item], Result], items: Sequence[Item], on_done: Callable[[], object]
    ) -> list[Result]:
        n_threads = min(self.n_threads, get_fit_scope().max_threads or self.n_threads)
        # With several threads per job, BLAS and OpenMP may round differently.
        threads_per_job = max(1, n_threads // max(1, len(items)))
        native_pools = _find_native_pools(len(sys.modules))
        openmp_pools = native_pools.select(user_api="openmp")
        openmp_threads = min([threads_per_job, *(pool["num_threads"] for pool in openmp_pools.info())])
        openmp_limit = _OpenMPLimit(openmp_pools, openmp_threads)
        # The BLAS limit is per process. If another caller has lowered it, that caller restores it.
        blas_pools = native_pools.select(user_api="blas").info()
        oversized_paths = [pool["filepath"] for pool in blas_pools if pool["num_threads"] > threads_per_job]
        parallel = Parallel(max(1, min(n_threads, len(items))), prefer="threads", return_as="generator")
        calls = (delayed(_run_job)(partial(job, item), threads_per_job, openmp_limit) for item in items)
        results = []
        with native_pools.select(filepath=oversized_paths).limit(limits=threads_per_job):
            for result in parallel(calls):
                results.append(result)
                on_done()
        return results


@lru_cache(1)
def _find_native_pools(n_modules: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only when `n_modules`, the import count, changes."""
    return ThreadpoolController()


class _OpenMPLimit:
    """The OpenMP limit is per thread, so every job sets it. Process backends set their own."""

    def __init__(self, pools: ThreadpoolController | None = None, n_threads: int = 1) -> None:
        self._pools = pools
        self._n_threads = n_threads

    def __reduce__(self) -> tuple:
        return _OpenMPLimit, ()

    def run_with_thread_limit(self, job: Callable[[], Result]) -> Result:
        if self._pools is None:
            return job()
        with self._pools.limit(limits=self._n_threads):
            return job()


def _run_job(job: Callable[[], Result], max_threads: int, openmp_limit: _OpenMPLimit) -> Result:
    with enter_fit_scope(max_threads=max_threads):
        return openmp_limit.run_with_thread_limit(job)
