"""The calibration curve: mean observed targets against mean held-out predictions, by bin."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bagboost.diagnostics.evaluation.proportion_intervals import Rate
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.formatting import (
    PRIMARY_COLOR,
    REFERENCE_COLOR,
    format_plot_label,
    format_value,
    set_percent_ticks,
)
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import Z_95
from bagboost.metrics import ACCURACY, PinballLoss
from bagboost.typing import ArrayLike, EstimatorLike, Label, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REGRESSION_SUBJECT = "prediction"


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """Observed against predicted means in quantile bins of the prediction, as returned by `calibration`.

    Attributes
    ----------
    subject : str
        The predicted quantity, such as "chance of 'yes'" or "prediction".
    predicted : ndarray of shape (n_bins,)
        The mean prediction in each non-empty bin.
    observed : ndarray of shape (n_bins,)
        The observed frequency, or the mean target, in each bin.
    low, high : ndarray of shape (n_bins,)
        The 95% interval of `observed`.
    n_rows : ndarray of shape (n_bins,)
        The number of held-out rows in each bin.
    error : float
        The expected calibration error: the weighted mean of `abs(predicted - observed)`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from bagboost import RandomForestClassifier, diagnostics
    >>> X, y = make_classification(400, n_features=5, random_state=0)
    >>> model = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    >>> diagnostics.calibration(model, X[200:], y[200:]).to_frame().columns
    ['predicted', 'observed', 'low', 'high', 'n_rows']
    """

    subject: str
    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray
    n_rows: np.ndarray
    error: float

    @property
    def summary(self) -> str:
        """The expected calibration error, as text."""
        return f"The {self.subject} is off by {format_value(self.error)} on average."

    def _build_columns(self) -> Columns:
        return {
            "predicted": self.predicted,
            "observed": self.observed,
            "low": self.low,
            "high": self.high,
            "n_rows": self.n_rows,
        }

    def _draw(self, ax: "Axes") -> None:
        minimum = min(self.predicted.min(), self.observed.min())
        maximum = max(self.predicted.max(), self.observed.max())
        ax.plot([minimum, maximum], [minimum, maximum], "--", color=REFERENCE_COLOR, linewidth=1)
        ax.vlines(self.predicted, self.low, self.high, color=PRIMARY_COLOR)
        ax.plot(self.predicted, self.observed, "o-", color=PRIMARY_COLOR, markersize=4)
        ax.set(xlabel=format_plot_label(self.subject), ylabel="what happened")
        if self.subject != _REGRESSION_SUBJECT:
            set_percent_ticks(ax.xaxis)
            set_percent_ticks(ax.yaxis)


def calibration(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    positive: Label | None = None,
    n_bins: int = 10,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Calibration:
    """Compare held-out predictions with the observed targets, in bins of about equal size.

    The prediction is the probability of the positive class, the highest probability if there is no positive
    class, or a regressor's value. The model must predict probabilities or a mean.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    positive : label, default=None
        The positive class. By default the model's `positive_class_`, or the second of two classes.
    n_bins : int, default=10
        Maximum number of bins. Tied predictions share a bin.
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
    result : Calibration
        The curve and the expected calibration error.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from bagboost import RandomForestClassifier, diagnostics
    >>> X, y = make_classification(400, n_features=5, random_state=0)
    >>> model = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    >>> result = diagnostics.calibration(model, X[200:], y[200:], n_bins=4)
    >>> result.subject, result.error < 0.2
    ('chance of 1', True)
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    return compute_calibration(context, positive, n_bins)


def supports_calibration(context: EvaluationContext) -> bool:
    """Return whether the model predicts probabilities or a mean, rather than labels or quantiles."""
    return context.metric is not ACCURACY and not isinstance(context.metric, PinballLoss)


def compute_calibration(
    context: EvaluationContext, positive: Label | None = None, n_bins: int = 10
) -> Calibration:
    """Compute the result of `calibration` from the context's held-out predictions."""
    if not isinstance(n_bins, int) or n_bins < 1:
        raise ValueError(f"n_bins must be an integer of at least 1; got {n_bins!r}.")
    if not supports_calibration(context):
        raise ValueError("calibration requires a model that predicts probabilities or a mean.")
    rows = context.evaluated_rows
    weights = context.get_weights(rows)
    subject, predictions, outcomes = _select_calibrated_quantity(context, positive)
    bins = np.searchsorted(np.quantile(predictions, np.arange(1, n_bins) / n_bins), predictions)
    bin_statistics = []
    for bin_index in np.unique(bins):
        mask = bins == bin_index
        mean_prediction, _ = context.compute_mean(predictions[mask], rows[mask])
        if context.is_classification:
            rate = Rate.from_outcomes(outcomes[mask], weights[mask])
            estimate = (rate.value, rate.low, rate.high)
        else:
            mean, standard_error = context.compute_mean(outcomes[mask], rows[mask])
            estimate = (mean, mean - Z_95 * standard_error, mean + Z_95 * standard_error)
        bin_statistics.append([mean_prediction, *estimate, mask.sum(), weights @ mask])
    predicted, observed, low, high, counts, bin_weights = np.array(bin_statistics).T
    error = float(np.average(np.abs(predicted - observed), weights=bin_weights))
    return Calibration(subject, predicted, observed, low, high, counts.astype(np.int64), error)


def _select_calibrated_quantity(
    context: EvaluationContext, positive: Label | None
) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the quantity's name, and its predicted and observed value for each evaluated row."""
    positive_code = context.find_positive_code(positive)
    predictions = context.predictions[context.evaluated_rows]
    y = context.y[context.evaluated_rows]
    if not context.is_classification:
        return _REGRESSION_SUBJECT, predictions[:, 0], y
    if positive_code is None:
        return "chance of being right", predictions.max(axis=1), predictions.argmax(axis=1) == y
    subject = f"chance of {context.get_class_label(positive_code)!r}"
    return subject, predictions[:, positive_code], y == positive_code
