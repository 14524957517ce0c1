"""Measuring libraries on one case: one run each for time and memory, then interleaved runs of the fastest.

Linux only. Cases run in forked processes, and memory is the kernel's high-water mark of resident pages.
"""

import ctypes
import gc
import math
import multiprocessing
import re
import signal
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")
Measurement = dict[str, float]  # of one library; empty if it timed out
Comparison = dict[str, Measurement]  # by library
Jobs = dict[str, Callable[[], object]]  # by case name

BAGBOOST = "bagboost"
_MAX_RUNS = 21
_MAX_REPEATED_SLOWDOWN = 2  # a competitor that is slower than the fastest by more runs only once
_COOLDOWN_SECONDS = 0.02  # lets the previous library's threads stop spinning
_MIN_ROWS = 500


class Budget(NamedTuple):
    min_runs: int
    seconds_per_case: float  # for the repeated runs
    timeout_factor: float  # a fit is stopped at this multiple of the fastest competitor's time
    runs_all_single_threaded: bool
    row_divisor: int = 1

    def scale_rows(self, n_rows: int) -> int:
        return max(_MIN_ROWS, n_rows // self.row_divisor)


THOROUGH = Budget(3, 20, math.inf, True)
QUICK = Budget(1, 3, 1.5, False)


def run_in_subprocess(job: Callable[[], Result]) -> Result | None:
    """Run `job` in a forked process, and return its result, or None if `measure_run` timed out.

    The caller must not have used OpenMP or Polars, whose threads do not survive a fork.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=lambda: sender.send(job()))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode == -signal.SIGPROF:
            return None
        raise ChildProcessError(f"The process exited with code {process.exitcode}.") from None
    finally:
        process.join()


def measure_run(function: Callable[[], Result], cpu_timeout: float = math.inf) -> tuple[Measurement, Result]:
    """Return the seconds and peak memory of one call, and its result. `cpu_timeout` kills the process."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    initial_megabytes = _read_megabytes("VmRSS")
    signal.setitimer(signal.ITIMER_PROF, cpu_timeout if cpu_timeout < math.inf else 0)
    start = time.perf_counter()
    result = function()
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_PROF, 0)
    return {"seconds": seconds, "runs": 1, "megabytes": _read_megabytes("VmHWM") - initial_megabytes}, result


def _read_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def repeat_interleaved(
    comparison: Comparison, functions: Mapping[str, Callable[[], object]], budget: Budget
) -> Comparison:
    """Repeat `functions` in round-robin order within the budget, and replace their times by the medians."""
    durations = {name: [comparison[name]["seconds"]] for name in functions}
    cycle_seconds = sum(comparison[name]["seconds"] + _COOLDOWN_SECONDS for name in functions)
    n_runs = max(budget.min_runs, min(_MAX_RUNS, 1 + int(budget.seconds_per_case / cycle_seconds)))
    if n_runs == 2:  # the median of two runs is their mean, which one outlier distorts
        n_runs = 3
    for _ in range(n_runs - 1):
        for name, function in functions.items():
            time.sleep(_COOLDOWN_SECONDS)
            start = time.perf_counter()
            function()
            durations[name].append(time.perf_counter() - start)
    for name, seconds in durations.items():
        comparison[name] |= {"seconds": statistics.median(seconds), "runs": len(seconds)}
    return comparison


def get_competitors(comparison: Comparison) -> Comparison:
    """Return the competitors that finished."""
    return {name: measurement for name, measurement in comparison.items() if measurement and name != BAGBOOST}


def compute_median_loss(comparison: Comparison) -> float:
    """Competitors with fewer bins than their default are excluded, because they would raise the median."""
    competitors = get_competitors(comparison)
    return statistics.median(competitors[name]["loss"] for name in competitors if not name.endswith("bins"))


def find_fastest_competitor(comparison: Comparison, loss_tolerance: float = math.inf) -> str:
    """Return the fastest competitor whose loss is within `loss_tolerance` of the median."""
    names = list(get_competitors(comparison))
    if loss_tolerance < math.inf:
        max_loss = (1 + loss_tolerance) * compute_median_loss(comparison)
        names = [name for name in names if comparison[name]["loss"] <= max_loss]
    return min(names, key=lambda name: comparison[name]["seconds"])


def select_repeated_libraries(comparison: Comparison, loss_tolerance: float = math.inf) -> list[str]:
    """Return bagboost and the competitors that are close to the fastest."""
    fastest_seconds = comparison[find_fastest_competitor(comparison, loss_tolerance)]["seconds"]
    max_seconds = _MAX_REPEATED_SLOWDOWN * fastest_seconds
    return [
        BAGBOOST,
        *(name for name in get_competitors(comparison) if comparison[name]["seconds"] <= max_seconds),
    ]
