"""The loss of an ensemble's base estimators, alone and combined, in theory and on held-out rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bagboost.diagnostics.ensemble_analysis.base_predictions import (
    EnsemblePredictions,
    compute_ensemble_predictions,
)
from bagboost.diagnostics.ensemble_analysis.formulas import majority_vote_error, variance_of_average
from bagboost.diagnostics.ensemble_analysis.pairwise_diversity import compute_diversity
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.formatting import draw_bars
from bagboost.diagnostics.result import Columns, Result
from bagboost.meta.aggregation.voting_rules import combine_predictions
from bagboost.typing import ArrayLike, EstimatorLike, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CombiningGain(Result):
    """The loss of base estimators alone and combined, as returned by `combining_gain`.

    Attributes
    ----------
    metric : {"error rate", "squared error"}
        The name of the loss.
    members : ndarray of shape (n_estimators,)
        The loss of each base estimator.
    correlation : float
        The mean pairwise correlation of their errors.
    if_independent : float
        The theoretical loss of their majority vote or mean, if their errors were independent.
    if_correlated : float
        The theoretical loss of identically distributed estimators with that `correlation`.
    equal_vote : float
        The measured loss of their unweighted majority vote or mean.
    ensemble : float
        The measured loss of the model, with its own aggregation rule.
    n_rows : int
        The number of held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> gain = diagnostics.combining_gain(model, X[200:], y[200:])
    >>> gain.metric, gain.members.shape
    ('squared error', (5,))
    """

    metric: str
    members: np.ndarray
    correlation: float
    if_independent: float
    if_correlated: float
    equal_vote: float
    ensemble: float
    n_rows: int

    @property
    def summary(self) -> str:
        """The number of base estimators and the correlation of their errors, as text."""
        return (
            f"The {self.metric} of {len(self.members):,} members on {self.n_rows:,} held-out rows. "
            f"Their errors have a correlation of {self.correlation:.2f}."
        )

    def _get_losses_by_predictor(self) -> dict[str, float]:
        return {
            "one member, on average": float(self.members.mean()),
            "theory, if independent": self.if_independent,
            "theory, as correlated": self.if_correlated,
            "all members, counted equally": self.equal_vote,
            "the model": self.ensemble,
        }

    def _build_columns(self) -> Columns:
        losses = self._get_losses_by_predictor()
        return {"predictor": list(losses), self.metric.replace(" ", "_"): list(losses.values())}

    def _draw(self, ax: "Axes") -> None:
        losses = self._get_losses_by_predictor()
        draw_bars(ax, list(losses), list(losses.values()), self.metric)


def combining_gain(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> CombiningGain:
    """Compare an ensemble's held-out loss with that of its base estimators and with theory.

    The theoretical error rates assume two classes. With more, wrong votes are spread over several classes,
    so the vote does better than they predict.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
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
    gain : CombiningGain
        Error rates for a classifier, or squared errors for a regressor.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> gain = diagnostics.combining_gain(model, X[200:], y[200:])
    >>> gain.if_independent < gain.ensemble < float(gain.members.mean())
    True
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    return compute_combining_gain(context, compute_ensemble_predictions(context))


def compute_combining_gain(context: EvaluationContext, predictions: EnsemblePredictions) -> CombiningGain:
    """Compute the result of `combining_gain` from held-out predictions."""
    if context.is_classification:
        return _compute_voting_gain(context, predictions)
    return _compute_averaging_gain(context, predictions)


def _compute_voting_gain(context: EvaluationContext, predictions: EnsemblePredictions) -> CombiningGain:
    rows = predictions.rows
    y = context.y[rows]
    diversity = compute_diversity(context, predictions)
    error_rates = np.minimum(diversity.errors, 1)  # rounding can exceed 1
    mean_error_rate = min(1.0, float(diversity.errors.mean()))
    correlation = diversity.mean("correlation")
    votes = combine_predictions(predictions.by_estimator, "hard", is_classification=True)
    return CombiningGain(
        metric="error rate",
        members=diversity.errors,
        correlation=correlation,
        if_independent=majority_vote_error(error_rates),
        if_correlated=majority_vote_error(mean_error_rate, len(error_rates), _clip_correlation(correlation)),
        equal_vote=context.compute_mean(votes.argmax(axis=1) != y, rows)[0],
        ensemble=context.compute_mean(predictions.combined.argmax(axis=1) != y, rows)[0],
        n_rows=len(rows),
    )


def _compute_averaging_gain(context: EvaluationContext, predictions: EnsemblePredictions) -> CombiningGain:
    rows = predictions.rows
    y = context.y[rows]
    weights = context.get_weights(rows)
    errors = predictions.by_estimator.mean(axis=2) - y
    n_estimators = len(errors)
    # The moments are not centered, so that bias counts as error.
    second_moments = errors * weights @ errors.T / weights.sum()
    squared_errors = np.diag(second_moments)
    with np.errstate(invalid="ignore"):
        correlations = second_moments / np.sqrt(np.outer(squared_errors, squared_errors))
    n_pairs = n_estimators * (n_estimators - 1)
    correlation = float((correlations.sum() - n_estimators) / n_pairs) if n_pairs else np.nan
    return CombiningGain(
        metric="squared error",
        members=squared_errors,
        correlation=correlation,
        if_independent=variance_of_average(squared_errors),
        if_correlated=variance_of_average(
            squared_errors.mean(), n_estimators, _clip_correlation(correlation)
        ),
        equal_vote=context.compute_mean(np.square(errors.mean(axis=0)), rows)[0],
        ensemble=context.compute_mean(np.square(predictions.combined.mean(axis=1) - y), rows)[0],
        n_rows=len(rows),
    )


def _clip_correlation(correlation: float) -> float:
    """Map a measured correlation, which may be negative or NaN, to the formulas' range of [0, 1]."""
    return float(np.clip(np.nan_to_num(correlation), 0, 1))
