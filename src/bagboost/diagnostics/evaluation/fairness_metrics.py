"""Group fairness: selection and error rates, or regression errors, by protected group."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bagboost.data.alignment import check_row_alignment
from bagboost.data.array_checks import extract_single_column
from bagboost.data.containers.column_readers import read_series
from bagboost.data.containers.column_values import ColumnValues, DictionaryColumn, NumericColumn
from bagboost.diagnostics.column_access import read_column, resolve_column_index
from bagboost.diagnostics.evaluation.proportion_intervals import (
    Contrast,
    Gap,
    Rate,
    compute_contrasts,
    compute_largest_gap,
)
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.formatting import draw_bars, format_value
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import Z_95
from bagboost.typing import ArrayLike, ColumnKey, EstimatorLike, Label, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GROUPS = 100
_MAX_UNBINNED_VALUES = 10

_SIGNIFICANT_GAP_TEMPLATE = (
    "{higher} is {outcome} more often than {lower}, by {gap}. That is more than chance explains."
)
_LARGER_GAP_TEMPLATE = (
    " A larger gap is less certain: {gap} in being {outcome}, between {higher} and {lower}."
)
_INSIGNIFICANT_GAP_TEMPLATE = (
    "every gap could be chance. The largest is {gap} in being {outcome}, between {higher} and {lower}."
)


@dataclass(frozen=True, repr=False)
class Fairness(Result):
    """A classifier's held-out rates by protected group, as returned by `fairness`.

    The rates follow the model's decision threshold. Each `Rate` is a named tuple with the weighted `value`,
    its 95% Wilson interval `low` and `high`, the counts `hits` and `n_rows`, and the effective sample `size`.

    Attributes
    ----------
    positive : label
        The positive class.
    groups : list of str
        The group names.
    selection_rate : list of Rate
        For each group, the fraction of its rows that are predicted positive.
    true_positive_rate : list of Rate
        For each group, the fraction of its positive rows that are predicted positive.
    false_positive_rate : list of Rate
        For each group, the fraction of its negative rows that are predicted positive.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from bagboost import RandomForestClassifier, diagnostics
    >>> X, y = make_classification(400, n_features=5, random_state=0)
    >>> model = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    >>> result = diagnostics.fairness(model, X[200:], y[200:], ["a", "b"] * 100)
    >>> [rate.n_rows for rate in result.selection_rate]
    [100, 100]
    """

    positive: Label
    groups: list[str]
    selection_rate: list[Rate]
    true_positive_rate: list[Rate]
    false_positive_rate: list[Rate]

    @property
    def demographic_parity(self) -> Gap:
        """The largest difference between two groups' selection rates, as `(value, low, high)`."""
        return compute_largest_gap(self.selection_rate)

    @property
    def parity_ratio(self) -> float:
        """The lowest selection rate divided by the highest; NaN if no row is predicted positive."""
        values = [rate.value for rate in self.selection_rate]
        return min(values) / max(values) if max(values) else np.nan

    @property
    def equalised_odds(self) -> Gap:
        """The largest difference in the true or the false positive rate, as `(value, low, high)`."""
        return compute_largest_gap(self.true_positive_rate, self.false_positive_rate)

    @property
    def findings(self) -> list[str]:
        """A paragraph on demographic parity, and one on equalized odds."""
        selection = f"called {self.positive!r}"
        parity = self._describe_gaps({selection: self.selection_rate})
        odds = self._describe_gaps(
            {"found": self.true_positive_rate, "falsely flagged": self.false_positive_rate}
        )
        return [
            f"Demographic parity (being {selection} equally often): {parity}",
            f"Equalised odds (being found, and falsely flagged, equally often): {odds}",
        ]

    @property
    def summary(self) -> str:
        """The positive class and the `findings`, as text."""
        heading = f"Rates of {self.positive!r} on held-out rows, with 95% intervals."
        return "\n".join([heading, *self.findings])

    def _describe_gaps(self, rates_by_outcome: dict[str, list[Rate]]) -> str:
        """Describe the most significant gap first, because the largest often comes from a tiny group."""
        contrasts = compute_contrasts(*rates_by_outcome.values())
        if not contrasts:
            return "there are no two groups to compare."

        def format_contrast(contrast: Contrast, template: str) -> str:
            outcome, rates = list(rates_by_outcome.items())[contrast.metric_index]
            gap = contrast.gap
            return template.format(
                outcome=outcome,
                higher=self._format_group(contrast.higher_group, rates),
                lower=self._format_group(contrast.lower_group, rates),
                gap=f"{100 * gap.value:.1f} points (likely {100 * gap.low:.1f} to {100 * gap.high:.1f})",
            )

        largest = max(contrasts, key=lambda contrast: contrast.gap.value)
        most_significant = max(contrasts, key=lambda contrast: contrast.gap.low)
        if largest.gap.value == 0:
            return "the groups do not differ."
        if most_significant.gap.low == 0:
            return format_contrast(largest, _INSIGNIFICANT_GAP_TEMPLATE)
        description = format_contrast(most_significant, _SIGNIFICANT_GAP_TEMPLATE)
        if largest is not most_significant:
            description += format_contrast(largest, _LARGER_GAP_TEMPLATE)
        return description

    def _format_group(self, group: int, rates: list[Rate]) -> str:
        return f"{self.groups[group]!r} ({rates[group].hits:,} of {rates[group].n_rows:,})"

    def _build_columns(self) -> Columns:
        columns: Columns = {"group": self.groups}
        for count_name, rate_name, rates in (
            ("n_rows", "selection_rate", self.selection_rate),
            ("n_positive", "true_positive_rate", self.true_positive_rate),
            ("n_negative", "false_positive_rate", self.false_positive_rate),
        ):
            columns[count_name] = [rate.n_rows for rate in rates]
            columns[rate_name] = [rate.value for rate in rates]
            columns[f"{rate_name}_low"] = [rate.low for rate in rates]
            columns[f"{rate_name}_high"] = [rate.high for rate in rates]
        return columns

    def _format_cells(self) -> list[list[str]]:
        header = ["group", "selection rate", "true positive rate", "false positive rate"]
        rows = zip(
            self.groups, self.selection_rate, self.true_positive_rate, self.false_positive_rate, strict=True
        )
        return [header, *([format_value(group), *map(_format_rate, rates)] for group, *rates in rows)]

    def _draw(self, ax: "Axes") -> None:
        values, low, high, *_ = zip(*self.selection_rate, strict=True)
        draw_bars(ax, self.groups, values, "selection rate", (low, high))


def _format_rate(rate: Rate) -> str:
    if rate.n_rows == 0:
        return "-"
    return f"{rate.value:.2f} ({rate.low:.2f}-{rate.high:.2f}) {rate.hits:,}/{rate.n_rows:,}"


@dataclass(frozen=True, eq=False, repr=False)
class GroupErrors(Result):
    """A regressor's held-out errors by protected group, as returned by `fairness`.

    Attributes
    ----------
    groups : list of str
        The group names.
    n_rows : ndarray of shape (n_groups,)
        The number of held-out rows.
    mean_prediction : ndarray of shape (n_groups,)
        The weighted mean of the predictions.
    mean_absolute_error : ndarray of shape (n_groups,)
        The weighted mean absolute error.
    bias : ndarray of shape (n_groups,)
        The weighted mean of the prediction minus the target.
    bias_low, bias_high : ndarray of shape (n_groups,)
        The 95% interval of `bias`; NaN for a group of one row.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> diagnostics.fairness(model, X[200:], y[200:], ["a", "b"] * 100).n_rows.tolist()
    [100, 100]
    """

    groups: list[str]
    n_rows: np.ndarray
    mean_prediction: np.ndarray
    mean_absolute_error: np.ndarray
    bias: np.ndarray
    bias_low: np.ndarray
    bias_high: np.ndarray

    @property
    def summary(self) -> str:
        """The range of the groups' biases, as text."""
        return f"The mean error differs by up to {format_value(np.ptp(self.bias))} between groups."

    def _build_columns(self) -> Columns:
        return {
            "group": self.groups,
            "n_rows": self.n_rows,
            "mean_prediction": self.mean_prediction,
            "mean_absolute_error": self.mean_absolute_error,
            "bias": self.bias,
            "bias_low": self.bias_low,
            "bias_high": self.bias_high,
        }

    def _draw(self, ax: "Axes") -> None:
        draw_bars(ax, self.groups, self.bias, "predicted less true", (self.bias_low, self.bias_high))


def fairness(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    protected: ColumnKey | ArrayLike,
    *,
    positive: Label | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Fairness | GroupErrors:
    """Compare a model's held-out predictions between protected groups.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    protected : str, int or array-like of shape (n_rows,)
        A column of X, or a value for each row, that defines at most 100 groups. Missing values form a group.
        Numbers or dates with more than 10 distinct values are binned into quartiles.
    positive : label, default=None
        The positive class. By default the model's `positive_class_`, or the second of two classes.
        A classifier of more than two classes must have one.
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
    result : Fairness or GroupErrors
        Each group's rates for a classifier, or its errors for a regressor.

    References
    ----------
    M. Hardt, E. Price and N. Srebro, "Equality of opportunity in supervised learning", NeurIPS, 2016.

    R. G. Newcombe, "Interval estimation for the difference between independent proportions", Statistics in
    Medicine 17, 1998.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from bagboost import RandomForestClassifier, diagnostics
    >>> X, y = make_classification(400, n_features=5, random_state=0)
    >>> model = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    >>> result = diagnostics.fairness(model, X[200:], y[200:], ["a", "b"] * 100)
    >>> result.groups, result.demographic_parity.value < 0.2
    (['a', 'b'], True)
    """
    check_row_alignment(X=X, y=y, protected=protected)
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    return compute_fairness(context, protected, positive)


def compute_fairness(
    context: EvaluationContext, protected: ColumnKey | ArrayLike, positive: Label | None = None
) -> Fairness | GroupErrors:
    """Compute the result of `fairness` from the context's held-out predictions."""
    positive_code = context.find_positive_code(positive)
    if context.is_classification and positive_code is None:
        raise ValueError(
            f"fairness requires a positive class among the {context.n_classes} classes; pass positive."
        )
    all_names, group_codes = _read_protected_groups(context, protected)
    rows = context.evaluated_rows
    group_codes = group_codes[rows]
    present_codes = np.unique(group_codes)
    names = [all_names[code] for code in present_codes]
    group_masks = [group_codes == code for code in present_codes]
    if positive_code is None:
        statistics = [_compute_error_statistics(context, rows[mask]) for mask in group_masks]
        return GroupErrors(names, *map(np.array, zip(*statistics, strict=True)))

    is_selected = context.predicted_codes == positive_code
    is_positive = context.y[rows] == positive_code
    weights = context.get_weights(rows)

    def compute_rate(mask: np.ndarray) -> Rate:
        return Rate.from_outcomes(is_selected[mask], weights[mask])

    return Fairness(
        positive=context.get_class_label(positive_code),
        groups=names,
        selection_rate=[compute_rate(mask) for mask in group_masks],
        true_positive_rate=[compute_rate(mask & is_positive) for mask in group_masks],
        false_positive_rate=[compute_rate(mask & ~is_positive) for mask in group_masks],
    )


def _compute_error_statistics(context: EvaluationContext, rows: np.ndarray) -> tuple[float, ...]:
    """Return one group's values of the array fields of `GroupErrors`, in field order."""
    predictions = context.predictions[rows].mean(axis=1)
    errors = predictions - context.y[rows]
    mean_prediction, _ = context.compute_mean(predictions, rows)
    mean_absolute_error, _ = context.compute_mean(np.abs(errors), rows)
    bias, standard_error = context.compute_mean(errors, rows)
    margin = Z_95 * standard_error if len(rows) > 1 else np.nan
    return len(rows), mean_prediction, mean_absolute_error, bias, bias - margin, bias + margin


def _read_protected_groups(
    context: EvaluationContext, protected: ColumnKey | ArrayLike
) -> tuple[list[str], np.ndarray]:
    """Return the group names, and the group code of each of the context's rows."""
    if np.isscalar(protected):
        X = context.dataset.X
        return encode_protected_groups(read_column(X, resolve_column_index(X, protected, "protected")))
    series, _ = extract_single_column(protected, context.n_input_rows, "protected")
    names, codes = encode_protected_groups(read_series(series, "protected"))
    return names, codes[context.input_indices]


def encode_protected_groups(values: ColumnValues, name: str = "protected") -> tuple[list[str], np.ndarray]:
    """Return the group names, of which the last is for missing values, and each row's index among them."""
    is_missing = values.get_missing_mask()
    if isinstance(values, DictionaryColumn):
        group_names, codes = _encode_category_groups(values.drop_unused_values())
    elif isinstance(values, NumericColumn):
        group_names, codes = _encode_ordered_groups(values.data, is_missing)
    else:
        group_names, codes = _encode_ordered_groups(values.to_numpy().astype("datetime64[D]"), is_missing)
    if len(group_names) > _MAX_GROUPS:
        raise ValueError(
            f"{name} has {len(group_names):,} different values; merge them into at most {_MAX_GROUPS} groups."
        )
    return [*group_names, "(missing)"], np.where(is_missing, len(group_names), codes)


def _encode_category_groups(column: DictionaryColumn) -> tuple[list[str], np.ndarray]:
    """Make a group of each category, sorted by name unless the categories are ordered."""
    names = [str(category) for category in column.distinct_values]
    order = list(range(len(names)))
    if not column.is_ordered:
        order.sort(key=lambda index: names[index])
    ranks = np.argsort(order or [0])  # the codes of an all-missing column still need an entry to index
    return [names[index] for index in order], ranks[column.codes]


def _encode_ordered_groups(values: np.ndarray, is_missing: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Make a group of each distinct number or date, or of each quartile if there are many."""

    def format_bound(bound: np.generic) -> str:
        return f"{bound:.6g}" if values.dtype.kind == "f" else str(bound)

    sorted_values = np.sort(values[~is_missing])
    unique_values = np.unique(sorted_values)
    if len(unique_values) <= _MAX_UNBINNED_VALUES:
        return [format_bound(value) for value in unique_values], np.searchsorted(unique_values, values)
    upper_bounds = np.unique(sorted_values[len(sorted_values) * np.arange(1, 5) // 4 - 1])
    lower_bounds = unique_values[[0, *np.searchsorted(unique_values, upper_bounds[:-1], "right")]]
    names = [
        f"{format_bound(lower)} to {format_bound(upper)}"
        for lower, upper in zip(lower_bounds, upper_bounds, strict=True)
    ]
    return names, np.searchsorted(upper_bounds, values)
