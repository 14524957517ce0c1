"""The decomposition of an ensemble's expected loss into bias, variance and diversity."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.special import log_softmax

from bagboost.data.containers.adapters import take_rows
from bagboost.diagnostics.ensemble_analysis.base_predictions import (
    count_base_estimators,
    predict_by_estimator,
)
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.formatting import draw_bars
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import SEED, sample_row_mask, subsample_rows
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.aggregation.voting_rules import to_hard_votes
from bagboost.typing import ArrayLike, EstimatorLike, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LossName = Literal["squared_error", "log_loss", "error_rate"]

_MIN_PROBABILITY = 1e-9
_MAX_ROWS = 1000
_TERM_NAMES = ("bias", "variance", "diversity", "expected loss")

# Predictions are [trial, estimator, row, class or output]. Each trial has its own training set.
_TRIAL_AXIS = 0
_ESTIMATOR_AXIS = 1


@dataclass(frozen=True, repr=False)
class Decomposition(Result):
    """The terms of `expected_loss = bias + variance - diversity`, from `bias_variance` or `decompose`.

    Base estimators are combined by their mean for squared error, by their normalized geometric mean for log
    loss, and by plurality vote for the error rate. For the error rate, `variance` and `diversity` are effects
    on the loss and may be negative.

    Attributes
    ----------
    loss : {"squared_error", "log_loss", "error_rate"}
        The decomposed loss.
    expected_loss : float
        The ensemble's loss, averaged over training sets.
    bias : float
        The mean bias of the base estimators, which includes the noise of the targets.
    variance : float
        The mean variance of the base estimators over training sets.
    diversity : float
        The mean deviation of the base estimators from their ensemble.

    Examples
    --------
    >>> from bagboost.diagnostics import decompose
    >>> terms = decompose([[[1.0], [3.0]], [[3.0], [5.0]]], [2.0])
    >>> terms.expected_loss == terms.bias + terms.variance - terms.diversity
    True
    """

    loss: str
    expected_loss: float
    bias: float
    variance: float
    diversity: float

    @property
    def summary(self) -> str:
        """The identity between the terms, as text."""
        loss_name = self.loss.replace("_", " ")
        return f"The expected {loss_name} is bias (with noise) plus variance less diversity."

    def _build_columns(self) -> Columns:
        values = [self.bias, self.variance, self.diversity, self.expected_loss]
        return {"term": list(_TERM_NAMES), "value": values}

    def _draw(self, ax: "Axes") -> None:
        signed_values = [self.bias, self.variance, -self.diversity, self.expected_loss]
        draw_bars(ax, _TERM_NAMES, signed_values, self.loss.replace("_", " "))


class _PointwiseTerms(NamedTuple):
    """The terms before they are summed over classes and averaged, in the field order of `Decomposition`."""

    expected_loss: np.ndarray
    bias: np.ndarray
    variance: np.ndarray
    diversity: np.ndarray


def _decompose_squared_error(predictions: np.ndarray, targets: np.ndarray) -> _PointwiseTerms:
    centroids = predictions.mean(_TRIAL_AXIS, keepdims=True)
    ensembles = predictions.mean(_ESTIMATOR_AXIS, keepdims=True)
    return _PointwiseTerms(
        expected_loss=np.square(ensembles - targets),
        bias=np.square(centroids - targets),
        variance=np.square(predictions - centroids),
        diversity=np.square(predictions - ensembles),
    )


def _decompose_log_loss(probabilities: np.ndarray, is_true_class: np.ndarray) -> _PointwiseTerms:
    log_probabilities = log_softmax(np.log(np.maximum(probabilities, _MIN_PROBABILITY)), axis=-1)
    log_centroids = log_softmax(log_probabilities.mean(_TRIAL_AXIS, keepdims=True), axis=-1)
    log_ensembles = log_softmax(log_probabilities.mean(_ESTIMATOR_AXIS, keepdims=True), axis=-1)
    return _PointwiseTerms(
        expected_loss=-(is_true_class * log_ensembles),
        bias=-(is_true_class * log_centroids),
        # Both are Kullback-Leibler divergences.
        variance=np.exp(log_centroids) * (log_centroids - log_probabilities),
        diversity=np.exp(log_ensembles) * (log_ensembles - log_probabilities),
    )


def _decompose_error_rate(probabilities: np.ndarray, is_true_class: np.ndarray) -> _PointwiseTerms:
    votes = to_hard_votes(probabilities)
    centroids = to_hard_votes(votes.mean(_TRIAL_AXIS, keepdims=True))
    ensembles = to_hard_votes(votes.mean(_ESTIMATOR_AXIS, keepdims=True))
    is_wrong_class = ~is_true_class
    return _PointwiseTerms(
        expected_loss=ensembles * is_wrong_class,
        bias=centroids * is_wrong_class,
        variance=(votes - centroids) * is_wrong_class,
        diversity=(votes - ensembles) * is_wrong_class,
    )


_DECOMPOSITIONS = {
    "squared_error": _decompose_squared_error,
    "log_loss": _decompose_log_loss,
    "error_rate": _decompose_error_rate,
}


def _check_loss(loss: str, is_classification: bool) -> None:
    if loss not in _DECOMPOSITIONS:
        raise ValueError(f"loss must be one of {', '.join(_DECOMPOSITIONS)}; got {loss!r}.")
    if not is_classification and loss != "squared_error":
        raise ValueError(f"loss={loss!r} requires class probabilities; use 'squared_error' for regression.")


def decompose(
    predictions: npt.ArrayLike,
    y: ArrayLike,
    loss: LossName = "squared_error",
    weights: np.ndarray | None = None,
) -> Decomposition:
    """Decompose the expected loss of ensembles that were fitted on several training sets.

    Parameters
    ----------
    predictions : array-like of shape (n_trials, n_estimators, n_rows) or (..., n_rows, n_classes)
        The values or class probabilities that each base estimator predicts, for each training set.
    y : array-like of shape (n_rows,)
        Target values, or class codes from 0 to `n_classes - 1`.
    loss : {"squared_error", "log_loss", "error_rate"}, default="squared_error"
        The loss to decompose. The last two require class probabilities.
    weights : array-like of shape (n_rows,), default=None
        Row weights.

    Returns
    -------
    terms : Decomposition
        The expected loss, bias, variance and diversity.

    References
    ----------
    D. Wood, T. Mu, A. M. Webb, H. W. J. Reeve, M. Luján and G. Brown, "A unified theory of diversity in
    ensemble learning", Journal of Machine Learning Research 24, 2023.

    Examples
    --------
    >>> from bagboost.diagnostics import decompose
    >>> terms = decompose([[[1.0], [3.0]], [[3.0], [5.0]]], [2.0])
    >>> terms.expected_loss, terms.bias, terms.variance, terms.diversity
    (2.0, 2.0, 1.0, 1.0)
    """
    values = np.asarray(predictions, np.float64)
    targets = np.asarray(y)
    if values.ndim not in (3, 4) or values.size == 0:
        raise ValueError(
            "predictions must be non-empty with shape (n_trials, n_estimators, n_rows), followed by "
            f"n_classes for probabilities; got {values.shape}."
        )
    if targets.shape != (values.shape[2],):
        raise ValueError(f"predictions has {values.shape[2]} rows, but y has shape {targets.shape}.")
    is_classification = values.ndim == 4
    _check_loss(loss, is_classification)
    if is_classification:
        terms = _DECOMPOSITIONS[loss](values, targets[:, None] == np.arange(values.shape[3]))
    else:
        terms = _DECOMPOSITIONS[loss](values[..., None], targets[:, None])
    row_terms = [term.sum(axis=-1).mean(axis=(_TRIAL_AXIS, _ESTIMATOR_AXIS)) for term in terms]
    return Decomposition(loss, *(float(np.average(term, weights=weights)) for term in row_terms))


def bias_variance(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    loss: LossName = "squared_error",
    n_trials: int = 10,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
) -> Decomposition:
    """Estimate a model's bias, variance and diversity from copies that are fitted on random subsamples.

    One fifth of the rows is held out, and each copy is fitted on a random half of the rest. Halves vary
    about as much as independent samples and, unlike bootstrap samples, repeat no row. A model without base
    estimators has a diversity of 0.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    loss : {"squared_error", "log_loss", "error_rate"}, default="squared_error"
        The loss to decompose. A regressor supports only "squared_error"; a classifier's is that of its
        probabilities.
    n_trials : int, default=10
        Number of copies to fit, at least 2.
    sample_weight : array-like of shape (n_rows,), default=None
        Row weights, as passed to `fit`. Rows of weight 0 are ignored.
    groups : array-like of shape (n_rows,), default=None
        Group labels, as passed to `fit`. The rows of a group are held out together.
    time : array-like of shape (n_rows,), default=None
        Timestamps, as passed to `fit`. Held-out rows are newer than the rows that predict them.

    Returns
    -------
    terms : Decomposition
        The result of `decompose` on up to about 1,000 held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> terms = diagnostics.bias_variance(model, X, y, n_trials=3)
    >>> 0 < terms.diversity < terms.bias + terms.variance
    True
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=False
    )
    if n_trials < 2:
        raise ValueError(f"n_trials must be at least 2; got {n_trials!r}.")
    _check_loss(loss, context.is_classification)
    fold = context.select_folds()[0]
    train_rows = np.flatnonzero(fold.train)
    rows = subsample_rows(np.flatnonzero(fold.validation), _MAX_ROWS)
    masks = [
        sample_row_mask(train_rows, 0.5, derive_seed(SEED, trial), len(context.y), context.dataset.groups)
        for trial in range(n_trials)
    ]
    table = take_rows(context.dataset.X, rows)
    predictions_by_trial = []
    for copy in context.fit_copies(model, masks, reseed=True):
        if count_base_estimators(copy.estimator) > 0:
            predictions_by_trial.append(predict_by_estimator(copy, table))
        else:
            predictions_by_trial.append(context.predict(copy, rows)[None])
    n_estimators = min(map(len, predictions_by_trial))  # a copy may have rejected some base estimators
    predictions = np.array([trial[:n_estimators] for trial in predictions_by_trial])
    if not context.is_classification:
        predictions = predictions.mean(axis=3)
    return decompose(predictions, context.y[rows], loss, context.get_weights(rows))
