"""The base class of diagnostic results: text and HTML display, conversion to a data frame, and plotting."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from bagboost.diagnostics.formatting import format_value

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

Columns = dict[str, Sequence[object] | np.ndarray]

# A longer table is displayed as its head, an ellipsis and its tail.
_N_HEAD_ROWS = 25
_N_TAIL_ROWS = 4
_MAX_DISPLAYED_ROWS = _N_HEAD_ROWS + 1 + _N_TAIL_ROWS


class Result(ABC):
    """Base class of diagnostic results. Subclasses are dataclasses with `repr=False`."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The result in a few sentences."""

    @abstractmethod
    def _build_columns(self) -> Columns:
        """Return the columns of `to_frame`, by name."""

    @abstractmethod
    def _draw(self, ax: "Axes") -> None:
        """Draw the content of `plot`."""

    def to_frame(self) -> "pl.DataFrame":
        """Return the result as a data frame.

        Returns
        -------
        frame : polars.DataFrame
            The values of the printed table, unrounded. Its `to_pandas` method converts it to pandas.
        """
        import polars as pl

        return pl.DataFrame(self._build_columns())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the result with Matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes that hold the plot.
        """
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="constrained")
        self._draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
        return ax

    def _format_cells(self) -> list[list[str]]:
        """Return the displayed table as rows of text, starting with the header."""
        columns = self._build_columns()
        header = [name.replace("_", " ") for name in columns]
        rows = [[format_value(value) for value in row] for row in zip(*columns.values(), strict=True)]
        if len(rows) > _MAX_DISPLAYED_ROWS:
            rows = [*rows[:_N_HEAD_ROWS], ["..."] * len(columns), *rows[-_N_TAIL_ROWS:]]
        return [header, *rows]

    def __repr__(self) -> str:
        rows = self._format_cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.summary, "", *lines])

    def _repr_html_(self) -> str:
        header, *rows = self._format_cells()
        table = _format_html_row(header, "th") + "".join(_format_html_row(row, "td") for row in rows)
        return f'<p style="white-space: pre-line">{escape(self.summary)}</p><table>{table}</table>'


def _format_html_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
