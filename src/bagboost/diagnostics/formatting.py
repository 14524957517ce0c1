"""Text formatting and Matplotlib helpers for diagnostic results."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bagboost.escaping import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

PRIMARY_COLOR = "#1d5fa8"
SECONDARY_COLOR = "#c2571a"
REFERENCE_COLOR = "#6b7280"

_MAX_LABEL_LENGTH = 32

_Floats = Sequence[float] | np.ndarray


def format_value(value: object) -> str:
    """Return a float with four significant digits, or any other value with control characters escaped."""
    if not isinstance(value, float | np.floating):
        return escape_control_characters(str(value))
    number = float(value)
    if np.isnan(number):
        return "-"
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"


def format_plot_label(value: object) -> str:
    """Return `format_value`, truncated, with the dollar signs escaped that Matplotlib would parse as math."""
    text = format_value(value)
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "…"
    return text.replace("$", r"\$")


def set_percent_ticks(axis: "Axis") -> None:
    """Label an axis of probabilities in percent, like the report's text."""
    from matplotlib.ticker import PercentFormatter

    axis.set_major_formatter(PercentFormatter(1))


def draw_bars(
    ax: "Axes",
    names: Iterable[object],
    values: _Floats,
    x_label: str,
    intervals: tuple[_Floats, _Floats] | None = None,
) -> None:
    """Draw horizontal bars from the top down. `intervals` holds their lower and upper bounds."""
    offsets = np.arange(len(values))
    ax.barh(offsets, values, color=PRIMARY_COLOR)
    if intervals is not None:
        ax.hlines(offsets, *intervals, color="black")
    ax.set_yticks(offsets, [format_plot_label(name) for name in names])
    ax.set(xlabel=x_label, ylim=(len(offsets) - 0.5, -0.5))
