"""The result of `explain`."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bagboost.diagnostics.explanation.attributions import Attributions, Method
from bagboost.diagnostics.explanation.reason_codes import build_reason_codes
from bagboost.diagnostics.formatting import draw_bars
from bagboost.diagnostics.result import Columns, Result
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.exceptions import EstimatedReasonsWarning, find_stack_level
from bagboost.typing import TableLike

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

_METHOD_DESCRIPTIONS = {
    "rescaled": "the exact Shapley values of each base estimator are scaled through its link function",
    "sampled": "base estimators that are not trees get Shapley values from a few permutations of the columns",
    "approximated": "the model is not additive, so the values of its base estimators' mean are adjusted to "
    "its output",
}
_MAX_PLOTTED_COLUMNS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """Shapley values of a model's output for each row and column, as returned by `explain`.

    `base + values.sum(axis=1)` equals `output`. With more than two classes, several targets or several
    quantiles, these three arrays have a last axis of length n_outputs.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_outputs)
        Each column's contribution to the output. It is exactly 0 for a column that the model does not use.
    base : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The output when no column is known.
    output : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The explained output.
    columns : list
        The names of the training columns, or their indices if they had no names.
    unit : str
        What the three arrays measure, such as "log-odds of yes" or "prediction".

    Examples
    --------
    >>> from bagboost import DecisionTreeRegressor, explain
    >>> X = {"debt": [0, 0, 1, 1], "age": [0, 1, 0, 1]}
    >>> explanation = explain(DecisionTreeRegressor().fit(X, [0, 2, 8, 10]), X)
    >>> explanation.importance.round(9).tolist()
    [4.0, 1.0]
    >>> explanation.reasons(1).row(3)
    ('debt = 1 raises the prediction by 4',)
    """

    values: np.ndarray
    base: np.ndarray
    output: np.ndarray
    columns: list[Hashable]
    unit: str
    _attributions: Attributions = field(repr=False)
    _estimator: BaseEnsemble = field(repr=False)
    _table: TableLike = field(repr=False)

    @property
    def method(self) -> Method:
        """How the values were computed: "exact", "rescaled", "sampled" or "approximated"."""
        return self._attributions.method

    @property
    def is_exact(self) -> bool:
        """Whether the values are exact Shapley values."""
        return self.method == "exact"

    @property
    def importance(self) -> np.ndarray:
        """Each column's mean absolute value, of shape (n_columns,)."""
        return abs(self.values).reshape(*self.values.shape[:2], -1).mean(axis=(0, 2))

    @property
    def summary(self) -> str:
        """The unit and the method, as text."""
        n_rows = len(self.values)
        return f"The columns' effects on the {self.unit}, over {n_rows:,} row(s). {self._describe_method()}"

    def reasons(self, n: int = 3) -> "pl.DataFrame":
        """Describe each row's largest contributions in words.

        A row that is predicted as the positive class gets the columns that raise that class's probability
        most, and any other row gets those that lower it most. Without a positive class, a row gets the
        columns that raise its predicted class. A regressor's rows get the largest effects of either sign.

        Parameters
        ----------
        n : int, default=3
            Maximum number of reasons for each row.

        Returns
        -------
        reasons : polars.DataFrame
            The string columns `reason_1`, `reason_2` and so on; null where a row has fewer reasons.

        Warns
        -----
        EstimatedReasonsWarning
            If `method` is "sampled" or "approximated".
        """
        reasons = build_reason_codes(self._estimator, self._table, self._attributions.apply_link().values, n)
        if self.method in ("sampled", "approximated"):
            message = f"The reasons are the largest of the columns' effects. {self._describe_method()}"
            warnings.warn(message, EstimatedReasonsWarning, stacklevel=find_stack_level())
        return reasons

    def to_frame(self) -> "pl.DataFrame":
        """Return `values` as a data frame.

        Returns
        -------
        frame : polars.DataFrame
            One column for each training column. With several outputs, one for each pair, named
            `column:output`.
        """
        import polars as pl

        names = [str(column) for column in self.columns]
        if self.values.ndim == 3:
            names = [f"{name}:{output}" for name in names for output in self._get_output_names()]
        return pl.DataFrame(self.values.reshape(len(self.values), -1), names, orient="row")

    def _get_output_names(self) -> Iterable[object]:
        if isinstance(self._estimator, ClassificationMixin):
            return self._estimator.classes_
        return range(1, self.values.shape[2] + 1)

    def _describe_method(self) -> str:
        if self.is_exact:
            return "They are exact Shapley values."
        description = _METHOD_DESCRIPTIONS[self.method]
        return f"They add up to the output but are {self.method}, not exact: {description}."

    def _rank_columns(self) -> tuple[list[Hashable], np.ndarray]:
        """Return the columns and their importances, in decreasing order of importance."""
        importance = self.importance
        order = np.argsort(-importance, kind="stable")
        return [self.columns[index] for index in order], importance[order]

    def _build_columns(self) -> Columns:
        columns, importance = self._rank_columns()
        return {"column": columns, "mean_absolute_value": importance}

    def _draw(self, ax: "Axes") -> None:
        columns, importance = self._rank_columns()
        top = slice(_MAX_PLOTTED_COLUMNS)
        draw_bars(ax, columns[top], importance[top], "mean absolute Shapley value")
