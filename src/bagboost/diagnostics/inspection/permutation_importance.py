"""Permutation importance: the increase in held-out loss when a column is shuffled."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bagboost.data.containers.adapters import take_rows
from bagboost.diagnostics.column_access import list_column_keys, replace_column, resolve_column_index
from bagboost.diagnostics.estimator_access import suppress_warnings
from bagboost.diagnostics.evaluation_context import EvaluationContext, HeldOutPredictor
from bagboost.diagnostics.formatting import draw_bars
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import SEED, Z_95, subsample_rows
from bagboost.typing import ArrayLike, ColumnKey, EstimatorLike, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PLOTTED_COLUMNS = 20
_MIN_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """The result of `permutation_importance`. `result[column]` gets one column's increase in loss.

    Attributes
    ----------
    metric : str
        The name of the loss.
    columns : list
        The column names or indices, in decreasing order of importance.
    rise : ndarray of shape (n_columns,)
        The mean increase in loss when the column is shuffled.
    low, high : ndarray of shape (n_columns,)
        The 95% interval of `rise`.
    loss : float
        The loss without shuffling.
    n_rows : int
        The number of held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> importance = diagnostics.permutation_importance(model, X[200:], y[200:])
    >>> importance[3] > importance[5]
    True
    """

    metric: str
    columns: list[Hashable]
    rise: np.ndarray
    low: np.ndarray
    high: np.ndarray
    loss: float
    n_rows: int

    def __getitem__(self, column: Hashable) -> float:
        return float(dict(zip(self.columns, self.rise, strict=True))[column])

    @property
    def summary(self) -> str:
        """The loss without shuffling and the number of rows, as text."""
        return f"Rise in {self.metric} from {self.loss:.4g} on {self.n_rows:,} held-out rows when shuffled."

    def _build_columns(self) -> Columns:
        names = [str(column) for column in self.columns]
        return {"column": names, "rise": self.rise, "low": self.low, "high": self.high}

    def _draw(self, ax: "Axes") -> None:
        top = slice(_MAX_PLOTTED_COLUMNS)
        names = [str(column) for column in self.columns[top]]
        draw_bars(ax, names, self.rise[top], f"rise in {self.metric}", (self.low[top], self.high[top]))


def permutation_importance(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    columns: Iterable[ColumnKey] | None = None,
    n_repeats: int = 3,
    max_rows: int = 5000,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Importance:
    """Compute the increase in held-out loss when each column is shuffled.

    A column that the model does not use scores exactly 0. Correlated columns substitute for each other, so
    each scores low.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    columns : list of str or int, default=None
        The names or indices of the columns to shuffle. None selects all.
    n_repeats : int, default=3
        Number of permutations of each column.
    max_rows : int, default=5000
        Approximate maximum number of held-out rows, at least 20.
    sample_weight : array-like of shape (n_rows,), default=None
        Row weights, as passed to `fit`. Rows of weight 0 are ignored.
    groups : array-like of shape (n_rows,), default=None
        Group labels, as passed to `fit`. The rows of a group are held out together.
    time : array-like of shape (n_rows,), default=None
        Timestamps, as passed to `fit`. Held-out rows are newer than the rows that predict them.
    unseen_rows : bool, default=None
        True if the rows are new to the model, which then predicts them itself. False if they are training
        rows, which get out-of-fold predictions. None infers this from the model's training fingerprint.

    Returns
    -------
    importance : Importance
        Each column's increase in loss with its 95% interval, largest first.

    References
    ----------
    L. Breiman, "Random forests", Machine Learning 45, 2001.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> diagnostics.permutation_importance(model, X[200:], y[200:], columns=[5, 3]).columns
    [3, 5]
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    return compute_permutation_importance(context, columns, n_repeats, max_rows)


def compute_permutation_importance(
    context: EvaluationContext, columns: Iterable[Hashable] | None, n_repeats: int, max_rows: int
) -> Importance:
    """Compute the result of `permutation_importance` with the context's predictors."""
    if n_repeats < 1:
        raise ValueError(f"n_repeats must be at least 1; got {n_repeats!r}.")
    if max_rows < _MIN_ROWS:
        raise ValueError(f"max_rows must be at least {_MIN_ROWS}; got {max_rows!r}.")
    X = context.dataset.X
    column_keys = list_column_keys(X)
    if columns is None:
        column_indices = list(range(len(column_keys)))
    else:
        column_indices = [resolve_column_index(X, column, "columns") for column in columns]
    predictors = context.get_predictors(max_rows)
    predictors = [
        HeldOutPredictor(estimator, subsample_rows(rows, max_rows // len(predictors)))
        for estimator, rows in predictors
    ]
    rng = np.random.default_rng(SEED)
    results = [
        _permute_columns(context, predictor, column_indices, n_repeats, rng) for predictor in predictors
    ]
    rows = np.concatenate([predictor.rows for predictor in predictors])
    row_losses = np.concatenate([losses for losses, _ in results])
    row_increases = np.concatenate([increases for _, increases in results], axis=1)

    estimates = [context.compute_mean(increases, rows) for increases in row_increases]
    means, standard_errors = np.array(estimates).reshape(-1, 2).T
    order = np.argsort(-means, kind="stable")
    means = means[order]
    margins = Z_95 * standard_errors[order]
    return Importance(
        metric=context.metric.label,
        columns=[column_keys[column_indices[index]] for index in order],
        rise=means,
        low=means - margins,
        high=means + margins,
        loss=context.compute_mean(row_losses, rows)[0],
        n_rows=len(rows),
    )


def _permute_columns(
    context: EvaluationContext,
    predictor: HeldOutPredictor,
    column_indices: Sequence[int],
    n_repeats: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss of each held-out row, and its mean increase under shuffling as [column, row]."""
    estimator, rows = predictor
    table = take_rows(context.dataset.X, rows)
    losses = context.compute_row_losses(context.predict(estimator, rows), rows)
    increases = np.zeros((len(column_indices), len(rows)))
    for _ in range(n_repeats):
        shuffled_table = take_rows(table, rng.permutation(len(rows)))
        for index, column_index in enumerate(column_indices):
            with suppress_warnings():
                predictions = estimator.predict(replace_column(table, column_index, shuffled_table))
            increases[index] += (context.compute_row_losses(predictions, rows) - losses) / n_repeats
    return losses, increases
