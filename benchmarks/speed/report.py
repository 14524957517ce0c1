"""Stored results as Markdown tables, and their comparison with the targets."""

import math
import os
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from benchmarks.markdown import format_table_lines
from benchmarks.speed.fitting import LOSS_TOLERANCE, SINGLE_THREAD_SUFFIX
from benchmarks.speed.measurement import (
    BAGBOOST,
    Comparison,
    Measurement,
    compute_median_loss,
    find_fastest_competitor,
    get_competitors,
)

Suite = dict[str, Comparison]  # by case name
TableRow = dict[str, object]  # by column title

_LIBRARIES = (
    "numba xgboost-cpu lightgbm catboost scikit-learn scikit-learn-intelex ydf onnxruntime chimeraboost"
)
_TIME_TOLERANCE = 0.05
_MEMORY_TOLERANCE_MB = 1


class TargetResult(NamedTuple):
    subject: str
    target: str
    measured: str
    is_met: bool


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    name, family = (re.findall(rf"{field}\s*: (.*)", cpu_info)[0] for field in ("model name", "cpu family"))
    simd = "AVX-512" if "avx512bw" in cpu_info else "no AVX-512"
    libraries = ", ".join(f"{library} {version(library)}" for library in _LIBRARIES.split())
    return f"{len(os.sched_getaffinity(0))} cores of an {name} (family {family}, {simd}). {libraries}."


def compute_speedup(comparison: Comparison, loss_tolerance: float = math.inf) -> float:
    """Return the fastest competitor's time divided by bagboost's."""
    competitor = find_fastest_competitor(comparison, loss_tolerance)
    return comparison[competitor]["seconds"] / comparison[BAGBOOST]["seconds"]


def compute_speedups(
    suite: Suite, loss_tolerance: float = math.inf, is_single_thread: bool = False
) -> dict[str, float]:
    return {
        case: compute_speedup(comparison, loss_tolerance)
        for case, comparison in suite.items()
        if case.endswith(SINGLE_THREAD_SUFFIX) == is_single_thread
    }


def _get_reference(comparison: Comparison) -> Measurement:
    """Return the competitor that memory and model size are compared with."""
    return next(iter(get_competitors(comparison).values()))


def _compute_excess_loss(comparison: Comparison, library: str = BAGBOOST) -> float:
    return comparison[library]["loss"] / compute_median_loss(comparison) - 1


def _compute_growth(comparison: Comparison, field: str) -> float:
    minimum = _MEMORY_TOLERANCE_MB if field == "megabytes" else 0
    return comparison["large"][field] / max(comparison["small"][field], minimum)


def _compute_thread_speedup(comparison: Comparison) -> float:
    return comparison["one"]["seconds"] / comparison["two"]["seconds"]


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _format_speedup_row(comparison: Comparison, loss_tolerance: float = math.inf) -> TableRow:
    competitor = find_fastest_competitor(comparison, loss_tolerance)
    return {
        "Runs": comparison[BAGBOOST]["runs"],
        "bagboost": _format_number(comparison[BAGBOOST]["seconds"]),
        "Fastest competitor": competitor,
        "Its time": _format_number(comparison[competitor]["seconds"]),
        "Ratio": f"{compute_speedup(comparison, loss_tolerance):.2f}x",
    }


def _format_fit_row(
    comparison: Comparison, reference_name: str, loss_tolerance: float = math.inf
) -> TableRow:
    return _format_speedup_row(comparison, loss_tolerance) | {
        "Loss": f"{comparison[BAGBOOST]['loss']:.4g}",
        "Against the median": f"{_compute_excess_loss(comparison):+.1%}",
        "MB": round(comparison[BAGBOOST]["megabytes"]),
        f"{reference_name}'s MB": round(_get_reference(comparison)["megabytes"]),
    }


def _format_forest_row(comparison: Comparison) -> TableRow:
    measurement = comparison[BAGBOOST]
    reference = _get_reference(comparison)
    return _format_fit_row(comparison, "scikit-learn") | {
        "Size": f"{measurement['bytes'] / reference['bytes']:.2f}",
        "Predict": f"{reference['predict_seconds'] / measurement['predict_seconds']:.1f}x",
    }


def _format_all_libraries_row(comparison: Comparison) -> TableRow:
    row: TableRow = dict.fromkeys(comparison, "stopped")
    for library, measurement in comparison.items():
        if measurement:
            excess_loss = _compute_excess_loss(comparison, library)
            row[library] = f"{_format_number(measurement['seconds'])} ({excess_loss:+.1%})"
    return row


def _format_times_row(comparison: Comparison, units_per_second: float) -> TableRow:
    times = {
        library: _format_number(comparison[library]["seconds"] * units_per_second) for library in comparison
    }
    return times | {"Ratio": f"{compute_speedup(comparison):.2f}x"}


def _format_batch_row(comparison: Comparison) -> TableRow:
    return _format_times_row(comparison, 1e3) | {
        "Loss against the median": f"{_compute_excess_loss(comparison):+.1%}",
        "MB": round(comparison[BAGBOOST]["megabytes"]),
        "Fastest's MB": round(comparison[find_fastest_competitor(comparison)]["megabytes"]),
    }


def _format_scaling_row(comparison: Comparison) -> TableRow:
    def format_growth(field: str) -> str:
        small, large = (_format_number(comparison[size][field]) for size in ("small", "large"))
        return f"{small} to {large}: {_compute_growth(comparison, field):.1f}x"

    return {
        "Seconds": format_growth("seconds"),
        "MB": format_growth("megabytes"),
        "Allowed": f"{comparison['large']['allowed']:.0f}x",
    }


def _format_threads_row(comparison: Comparison) -> TableRow:
    return {
        "Runs": comparison["one"]["runs"],
        "One thread": _format_number(comparison["one"]["seconds"]),
        "Two": _format_number(comparison["two"]["seconds"]),
        "Gain": f"{_compute_thread_speedup(comparison):.2f}x",
    }


def _format_command_row(comparison: Comparison) -> TableRow:
    row: TableRow = {
        "Runs": comparison[BAGBOOST]["runs"],
        "Seconds": _format_number(comparison[BAGBOOST]["seconds"]),
        "MB": round(comparison[BAGBOOST]["megabytes"]),
    }
    for name, measurement in get_competitors(comparison).items():
        row["Competitor"] = name
        row["Its seconds"] = _format_number(measurement["seconds"])
        row["Its MB"] = round(measurement["megabytes"])
    return row


def _format_differences_row(differences: dict[str, float]) -> TableRow:
    return {"Model file": f"{differences['file']:.2g}", "New fit": f"{differences['fit']:.2g}"}


_TABLES: dict[str, tuple[str, Callable[..., TableRow]]] = {  # by table name: the suite and the row format
    "boosting": (
        "boosting",
        partial(_format_fit_row, reference_name="LightGBM", loss_tolerance=LOSS_TOLERANCE),
    ),
    "every booster": ("boosting", _format_all_libraries_row),
    "forests": ("forests", _format_forest_row),
    "every forest": ("forests", _format_all_libraries_row),
    "batches": ("batches", _format_batch_row),
    "rows": ("rows", partial(_format_times_row, units_per_second=1e6)),
    "scaling": ("scaling", _format_scaling_row),
    "threads": ("threads", _format_threads_row),
    "command": ("command", _format_command_row),
    "cpus": ("cpus", _format_differences_row),
    "avx2": ("avx2", _format_speedup_row),
}


def _check_speedups(
    subject: str, suite: Suite, target_mean: float, target_minimum: float, loss_tolerance: float = math.inf
) -> Iterator[TargetResult]:
    for suffix in ("", SINGLE_THREAD_SUFFIX):
        if speedups := compute_speedups(suite, loss_tolerance, bool(suffix)).values():
            mean = statistics.geometric_mean(speedups)
            minimum = min(speedups)
            measured_mean = f"{mean:.2f}x over {len(speedups)} cases"
            yield TargetResult(
                subject + suffix, f"{target_mean}x in geometric mean", measured_mean, mean >= target_mean
            )
            yield TargetResult(
                "", f"No case under {target_minimum}x", f"{minimum:.2f}x at least", minimum >= target_minimum
            )


def _check_all_cases(
    subject: str, target: str, suite: Suite, is_met: Callable[..., bool]
) -> Iterator[TargetResult]:
    if suite:
        n_met = sum(map(is_met, suite.values()))
        yield TargetResult(subject, target, f"In {n_met} of {len(suite)} cases", n_met == len(suite))


def _has_equal_loss(comparison: Comparison) -> bool:
    return _compute_excess_loss(comparison) <= LOSS_TOLERANCE


def _uses_less_memory(comparison: Comparison) -> bool:
    return comparison[BAGBOOST]["megabytes"] <= _get_reference(comparison)["megabytes"] + _MEMORY_TOLERANCE_MB


def _has_half_size(comparison: Comparison) -> bool:
    return 2 * comparison[BAGBOOST]["bytes"] <= _get_reference(comparison)["bytes"]


def _has_linear_scaling(comparison: Comparison) -> bool:
    growth = max(_compute_growth(comparison, "seconds"), _compute_growth(comparison, "megabytes"))
    return growth <= comparison["large"]["allowed"]


def _check_targets(results: dict) -> Iterator[TargetResult]:
    suites = {suite: results.get(suite, {}) for suite, _ in _TABLES.values()}
    boosting = suites["boosting"]
    forests = suites["forests"]
    yield from _check_speedups("Boosting, fit", boosting, 3, 1.3, LOSS_TOLERANCE)
    yield from _check_speedups("Boosting, fit, competitors of any loss", boosting, 3, 1.3)
    yield from _check_all_cases(
        "Boosting, loss", "Within 1% of the competitors' median", boosting, _has_equal_loss
    )
    yield from _check_speedups("Forests, fit", forests, 2, 1)
    yield from _check_speedups("Predict, batch", suites["batches"], 2, 1)
    if speedups := compute_speedups(suites["rows"]).values():
        measured = f"{min(speedups):.1f}x to {max(speedups):.1f}x"
        yield TargetResult("Predict, one row", "5x", measured, min(speedups) >= 5)
    yield from _check_all_cases("Boosting, memory", "No more than LightGBM", boosting, _uses_less_memory)
    yield from _check_all_cases("Forests, memory", "No more than scikit-learn", forests, _uses_less_memory)
    yield from _check_all_cases("Forests, size", "Half of scikit-learn's", forests, _has_half_size)
    yield from _check_all_cases(
        "Ten times the table", "12x the time and memory", suites["scaling"], _has_linear_scaling
    )
    yield from _check_thread_targets(suites["threads"])
    for case, comparison in suites["command"].items():
        seconds = comparison[BAGBOOST]["seconds"]
        if allowed := comparison[BAGBOOST]["allowed"]:
            yield TargetResult(case, f"{allowed} s", f"{_format_number(seconds)} s", seconds <= allowed)
    for source, label in (("file", "a model file"), ("fit", "a new fit")):
        differences = {cpu: by_source[source] for cpu, by_source in suites["cpus"].items()}
        yield from _check_all_cases(
            f"Older CPUs, {label}", "The same predictions", differences, lambda d: d == 0
        )
    yield from _check_all_cases(
        "AVX2 alone",
        "Ahead of every competitor",
        suites["avx2"],
        lambda comparison: compute_speedup(comparison) > 1,
    )


def _check_thread_targets(suite: Suite) -> Iterator[TargetResult]:
    for needed, target, minimum in (
        (1.6, "1.6x from 100,000 rows", 1.6),
        (1, "No slower below", 1 - _TIME_TOLERANCE),
    ):
        comparisons = [comparison for comparison in suite.values() if comparison["two"]["needed"] == needed]
        if speedups := list(map(_compute_thread_speedup, comparisons)):
            measured = f"{min(speedups):.2f}x to {max(speedups):.2f}x"
            yield TargetResult("A second thread", target, measured, min(speedups) >= minimum)


def _format_markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(format_table_lines(header, rows))


def format_tables(results: dict) -> dict[str, str]:
    """Return the Markdown for everything measured, by the name of its marker in the page."""
    target_rows = [(*cells, "met" if is_met else "**missed**") for *cells, is_met in _check_targets(results)]
    tables = {
        "machine": results["machine"],
        "targets": _format_markdown(["What", "Target", "Measured", ""], target_rows),
    }
    for name, (suite, format_row) in _TABLES.items():
        if rows := [{"Case": case} | format_row(result) for case, result in results.get(suite, {}).items()]:
            header = list(dict.fromkeys(title for row in rows for title in row))
            tables[name] = _format_markdown(
                header, ([row.get(title, "") for title in header] for row in rows)
            )
    return tables


def update_page(path: Path, tables: dict[str, str]) -> None:
    """Write each table between the page's `<!-- NAME -->` and the next `<!-- end -->`."""
    content = path.read_text()
    for name, table in tables.items():
        pattern = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        # After an empty section, a second match would extend to the end of the next section.
        content = re.sub(pattern, lambda _, table=table: f"\n{table}\n\n", content, count=1, flags=re.DOTALL)
    path.write_text(content)
