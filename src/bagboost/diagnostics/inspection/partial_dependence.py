"""Partial dependence: the mean prediction as a function of one column."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from bagboost.data.containers.adapters import as_table, count_rows, take_rows
from bagboost.data.containers.column_values import ColumnValues, DictionaryColumn
from bagboost.diagnostics.column_access import (
    list_column_keys,
    read_column,
    replace_column,
    resolve_column_index,
)
from bagboost.diagnostics.estimator_access import find_positive_code, suppress_warnings
from bagboost.diagnostics.formatting import PRIMARY_COLOR, draw_bars, format_plot_label, set_percent_ticks
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import subsample_rows
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.typing import ColumnKey, EstimatorLike, Label, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PLOTTED_OUTPUTS = 6
_MIN_ROWS = 20
_GRID_QUANTILE_RANGE = (0.02, 0.98)


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Result):
    """The mean prediction at each value of one column, as returned by `partial_dependence`.

    Attributes
    ----------
    column : str or int
        The column's name, or its index if X has no names.
    values : ndarray of shape (n_values,)
        Numbers or dates in increasing order, or the most frequent categories.
    outputs : list of str
        The output names, such as "prediction" or "chance of 'yes'".
    means : ndarray of shape (n_values, n_outputs)
        The mean prediction when the column is set to the value in every row.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> result = diagnostics.partial_dependence(model, X, 3, n_values=4)
    >>> result.outputs, result.means.shape
    (['prediction'], (4, 1))
    """

    column: Hashable
    values: np.ndarray
    outputs: list[str]
    means: np.ndarray

    @property
    def is_categorical(self) -> bool:
        """Whether `values` are categories or booleans."""
        return self.values.dtype.kind in "Ob"

    @property
    def summary(self) -> str:
        """The column and the meaning of the table, as text."""
        return f"The mean prediction when every row is given the same value of column {self.column!r}."

    def _build_columns(self) -> Columns:
        values = [str(value) for value in self.values] if self.is_categorical else self.values
        return {"value": values, **dict(zip(self.outputs, self.means.T, strict=True))}

    def _draw(self, ax: "Axes") -> None:
        if self.is_categorical and len(self.outputs) == 1:
            draw_bars(ax, self.values, self.means[:, 0], format_plot_label(self.outputs[0]))
            ax.set_ylabel(format_plot_label(self.column))
        else:
            self._draw_lines(ax)

    def _draw_lines(self, ax: "Axes") -> None:
        """Draw a line, or a marker per category, for each of the outputs that vary most."""
        x_values = np.arange(len(self.values)) if self.is_categorical else self.values
        output_indices = np.sort(np.argsort(-np.ptp(self.means, axis=0))[:_MAX_PLOTTED_OUTPUTS])
        lines = ax.plot(x_values, self.means[:, output_indices], "o" if self.is_categorical else ".-")
        ax.set_xlabel(format_plot_label(self.column))
        if self.outputs[0].startswith("chance"):
            set_percent_ticks(ax.yaxis)
        if self.is_categorical:
            ax.set_xticks(x_values, [format_plot_label(value) for value in self.values])
        if self.values.dtype.kind in "OM":  # text and dates are too wide for horizontal labels
            ax.tick_params("x", rotation=45, rotation_mode="xtick")
        names = [format_plot_label(self.outputs[index]) for index in output_indices]
        if len(lines) > 1:
            ax.legend(
                lines,
                names,
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=2,
                frameon=False,
                fontsize="small",
            )
        else:
            lines[0].set_color(PRIMARY_COLOR)
            ax.set_ylabel(names[0])


def partial_dependence(
    model: EstimatorLike,
    X: TableLike,
    column: ColumnKey,
    *,
    positive: Label | None = None,
    n_values: int = 20,
    max_rows: int = 1000,
) -> PartialDependence:
    """Compute the mean prediction when one column is set to each of several values in every row.

    The prediction is the probability of the positive class, the probability of each class if there is no
    positive class, or a regressor's value.

    Parameters
    ----------
    model : estimator
        A fitted scikit-learn-compatible classifier or regressor.
    X : table-like of shape (n_rows, n_columns)
        The rows to average over, which also supply the column's values.
    column : str or int
        The column's name or index.
    positive : label, default=None
        The positive class. By default the model's `positive_class_`, or the second of two classes.
    n_values : int, default=20
        Maximum number of values, at least 2: the most frequent categories, or quantiles from 2% to 98%.
    max_rows : int, default=1000
        Approximate number of rows to sample from a larger X, at least 20.

    Returns
    -------
    result : PartialDependence
        The values and the mean prediction at each.

    References
    ----------
    J. H. Friedman, "Greedy function approximation: a gradient boosting machine", Annals of Statistics 29,
    2001.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> means = diagnostics.partial_dependence(model, X, 3).means[:, 0]
    >>> bool(means[-1] > means[0])
    True
    """
    check_is_fitted(model)
    classes = np.asarray(model.classes_) if is_classifier(model) else None
    estimator = FittedEstimator.from_prefit("model", model, classes)
    positive_code = find_positive_code(model, classes, positive)
    return compute_partial_dependence(
        estimator, classes, positive_code, as_table(X), column, n_values=n_values, max_rows=max_rows
    )


def compute_partial_dependence(
    estimator: FittedEstimator,
    classes: np.ndarray | None,
    positive_code: int | None,
    X: TableLike,
    column: Hashable,
    *,
    n_values: int,
    max_rows: int,
) -> PartialDependence:
    """Compute the result of `partial_dependence`. `positive_code` is an index into `classes`."""
    if n_values < 2:
        raise ValueError(f"n_values must be at least 2; got {n_values!r}.")
    if max_rows < _MIN_ROWS:
        raise ValueError(f"max_rows must be at least {_MIN_ROWS}; got {max_rows!r}.")
    column_index = resolve_column_index(X, column, "column")
    values = read_column(X, column_index)
    if values.get_missing_mask().all():
        raise ValueError(f"Column {column!r} has only missing values; pass rows in which it has a value.")

    grid_rows = _select_grid_rows(values, n_values)
    rows = subsample_rows(np.arange(count_rows(X)), max_rows)
    repeated_table = take_rows(X, np.tile(rows, len(grid_rows)))
    table = replace_column(repeated_table, column_index, take_rows(X, grid_rows.repeat(len(rows))))
    with suppress_warnings():
        means = estimator.predict(table).reshape(len(grid_rows), len(rows), -1).mean(axis=1)

    n_outputs = means.shape[1]
    if classes is None:
        outputs = ["prediction"] if n_outputs == 1 else [f"output {index + 1}" for index in range(n_outputs)]
    else:
        codes = list(range(n_outputs)) if positive_code is None else [positive_code]
        outputs = [f"chance of {label!r}" for label in classes[codes].tolist()]
        means = means[:, codes]
    return PartialDependence(list_column_keys(X)[column_index], values.to_numpy()[grid_rows], outputs, means)


def _select_grid_rows(values: ColumnValues, n_values: int) -> np.ndarray:
    """Return the index of one row for each grid value. Copying values from rows preserves their dtype."""
    rows = np.flatnonzero(~values.get_missing_mask())
    sort_keys = values.codes if isinstance(values, DictionaryColumn) else values.to_numpy()
    _, first_indices, counts = np.unique(sort_keys[rows], return_index=True, return_counts=True)
    if isinstance(values, DictionaryColumn):
        selected = np.argsort(-counts, kind="stable")[:n_values]
        if values.is_ordered:
            selected = np.sort(selected)
    elif len(counts) > n_values:
        ranks = np.linspace(*_GRID_QUANTILE_RANGE, n_values) * len(rows)
        selected = np.unique(np.searchsorted(np.cumsum(counts), ranks))
    else:
        selected = np.arange(len(counts))
    return rows[first_indices[selected]]
