"""The README's chart: the speedup over the fastest competitor in each case."""

import math
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.speed.fitting import LOSS_TOLERANCE
from benchmarks.speed.report import compute_speedups

_PANELS = {  # by suite: the title and the loss tolerance
    "boosting": ("Boosting, fit: XGBoost, LightGBM, CatBoost, scikit-learn", LOSS_TOLERANCE),
    "forests": ("Forests, fit: scikit-learn, intelex, YDF", math.inf),
    "batches": ("Predict: XGBoost, LightGBM, CatBoost, YDF, ONNX", math.inf),
    "rows": ("Predict one row: XGBoost, LightGBM, CatBoost", math.inf),
}


def draw_chart(results: dict, path: Path) -> None:
    """Draw boosting on the left, and the other suites on the right."""
    speedups_by_suite = {
        suite: compute_speedups(results.get(suite, {}), tolerance)
        for suite, (_, tolerance) in _PANELS.items()
    }
    right_suites = list(_PANELS)[1:]
    heights = [1 + len(speedups_by_suite[suite]) for suite in right_suites]
    figure = Figure(figsize=(12, 6.4), layout="constrained")
    panels = figure.subplot_mosaic([["boosting", suite] for suite in right_suites], height_ratios=heights)
    for suite, (title, _) in _PANELS.items():
        axes = panels[suite]
        speedups = list(speedups_by_suite[suite].values())
        if not speedups:
            axes.set_axis_off()
            continue
        colors = ["#2b6cb0" if speedup >= 1 else "#c05621" for speedup in speedups]
        bars = axes.barh(list(speedups_by_suite[suite]), speedups, color=colors)
        axes.bar_label(bars, fmt="%.1f", padding=2, size=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xticks=[1], xticklabels=["fastest competitor"], xlim=(0, 1.1 * max(1, *speedups)))
        axes.set_ylim(len(speedups) - 0.4, -0.6)
        mean = statistics.geometric_mean(speedups)
        axes.set_title(f"{title}\n{mean:.1f}x in geometric mean", loc="left", size=9.5)
        axes.tick_params(length=0, labelsize=8.5)
        axes.spines[:].set_visible(False)
    figure.suptitle("Speedup over the fastest competitor in each case, on two threads")
    figure.savefig(path, dpi=110)
