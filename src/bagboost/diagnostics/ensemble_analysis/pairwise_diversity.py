"""Pairwise measures of how similar the errors of classifiers are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

from bagboost.diagnostics.ensemble_analysis.base_predictions import (
    EnsemblePredictions,
    compute_ensemble_predictions,
)
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.result import Columns, Result
from bagboost.typing import ArrayLike, EstimatorLike, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEASURES = ("error_overlap", "q_statistic", "disagreement", "double_fault", "kappa", "correlation")


@dataclass(frozen=True, eq=False, repr=False)
class Diversity(Result):
    """Diversity measures for each pair of classifiers, as returned by `diversity` and `pairwise_diversity`.

    The measures compare whether predictions are correct, not the predicted labels. Only `disagreement`
    increases with diversity. Each is NaN on the diagonal and where its formula gives 0/0.

    Attributes
    ----------
    error_overlap : ndarray of shape (n_estimators, n_estimators)
        The Jaccard index of the two sets of misclassified rows.
    q_statistic : ndarray of shape (n_estimators, n_estimators)
        Yule's Q.
    disagreement : ndarray of shape (n_estimators, n_estimators)
        The fraction of rows on which exactly one of the two is correct.
    double_fault : ndarray of shape (n_estimators, n_estimators)
        The fraction of rows on which both are wrong.
    kappa : ndarray of shape (n_estimators, n_estimators)
        Cohen's kappa.
    correlation : ndarray of shape (n_estimators, n_estimators)
        The Pearson correlation.
    errors : ndarray of shape (n_estimators,)
        Each classifier's error rate.
    n_rows : int
        The number of rows.

    Examples
    --------
    >>> from bagboost.diagnostics import pairwise_diversity
    >>> result = pairwise_diversity([[True, True, True, False], [True, True, False, False]])
    >>> result.errors.tolist(), result.mean("disagreement")
    ([0.25, 0.5], 0.25)
    """

    error_overlap: np.ndarray
    q_statistic: np.ndarray
    disagreement: np.ndarray
    double_fault: np.ndarray
    kappa: np.ndarray
    correlation: np.ndarray
    errors: np.ndarray
    n_rows: int

    def mean(self, measure: str) -> float:
        """Average a measure over the pairs for which it is defined.

        Parameters
        ----------
        measure : {"error_overlap", "q_statistic", "disagreement", "double_fault", "kappa", "correlation"}
            The measure to average.

        Returns
        -------
        mean : float
            NaN if the measure is defined for no pair.
        """
        if measure not in MEASURES:
            raise ValueError(f"measure must be one of {', '.join(MEASURES)}; got {measure!r}.")
        values = self._get_defined_values(measure)
        return float(values.mean()) if len(values) else np.nan

    @property
    def summary(self) -> str:
        """The numbers of classifiers and rows, as text."""
        return f"Diversity over the pairs of {len(self.errors):,} members, on {self.n_rows:,} rows."

    def _get_defined_values(self, measure: str) -> np.ndarray:
        values = getattr(self, measure)[np.triu_indices(len(self.errors), 1)]
        return values[~np.isnan(values)]

    def _build_columns(self) -> Columns:
        values_by_measure = [self._get_defined_values(measure) for measure in MEASURES]
        return {
            "measure": list(MEASURES),
            "mean": [self.mean(measure) for measure in MEASURES],
            "least": [float(values.min()) if len(values) else np.nan for values in values_by_measure],
            "most": [float(values.max()) if len(values) else np.nan for values in values_by_measure],
        }

    def _draw(self, ax: "Axes") -> None:
        image = ax.imshow(self.error_overlap, vmin=0, vmax=1, cmap="Blues")
        ax.figure.colorbar(image, ax=ax, label="share of mistakes in common")
        ax.locator_params(integer=True)
        ax.set(xlabel="member", ylabel="member")


def diversity(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Diversity:
    """Compute the `pairwise_diversity` of a classifier's base estimators on held-out rows.

    The model is one of this library's ensembles, or a scikit-learn forest, bagging, voting or AdaBoost
    classifier, possibly at the end of a pipeline. For a regressor, use `combining_gain`.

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
    result : Diversity
        Six measures for each pair of base estimators.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from bagboost import RandomForestClassifier, diagnostics
    >>> X, y = make_classification(400, n_features=5, random_state=0)
    >>> model = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    >>> diagnostics.diversity(model, X[200:], y[200:]).kappa.shape
    (5, 5)
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    if not context.is_classification:
        raise ValueError("diversity requires a classifier; for a regressor use combining_gain.")
    return compute_diversity(context, compute_ensemble_predictions(context))


def compute_diversity(context: EvaluationContext, predictions: EnsemblePredictions) -> Diversity:
    """Compute the result of `diversity` from held-out predictions."""
    is_correct = predictions.by_estimator.argmax(axis=2) == context.y[predictions.rows]
    return pairwise_diversity(is_correct, context.get_weights(predictions.rows))


def pairwise_diversity(is_right: npt.ArrayLike, sample_weight: np.ndarray | None = None) -> Diversity:
    """Compute diversity measures for each pair of classifiers from their correct and wrong predictions.

    Parameters
    ----------
    is_right : array-like of bool of shape (n_estimators, n_rows)
        Whether each classifier predicts each row correctly.
    sample_weight : ndarray of shape (n_rows,), default=None
        Row weights.

    Returns
    -------
    result : Diversity
        Six measures for each pair.

    References
    ----------
    L. I. Kuncheva and C. J. Whitaker, "Measures of diversity in classifier ensembles and their relationship
    with the ensemble accuracy", Machine Learning 51, 2003.

    Examples
    --------
    >>> from bagboost.diagnostics import pairwise_diversity
    >>> pairwise_diversity([[True, True, False], [True, False, False]]).mean("error_overlap")
    0.5
    """
    is_correct = np.asarray(is_right)
    if is_correct.ndim != 2 or is_correct.size == 0:
        raise ValueError(
            f"is_right must be non-empty with shape (n_estimators, n_rows); got {is_correct.shape}."
        )
    if not np.isin(is_correct, (0, 1)).all():
        raise ValueError("is_right must hold only True and False, such as the result of predictions == y.")
    n_rows = is_correct.shape[1]
    correct = is_correct.astype(np.float64)
    wrong = 1 - correct
    weights = np.ones(n_rows) if sample_weight is None else sample_weight / sample_weight.max()

    # The contingency table in the paper's notation: n10 is the fraction of rows on which only the first
    # classifier is correct. No cell is derived from the others by subtraction, so that zeros are exact.
    n11 = (correct * weights) @ correct.T / weights.sum()
    n10 = (correct * weights) @ wrong.T / weights.sum()
    n01 = n10.T
    n00 = (wrong * weights) @ wrong.T / weights.sum()
    determinant = n11 * n00 - n10 * n01
    with np.errstate(invalid="ignore"):
        measures = {
            "error_overlap": n00 / (n10 + n01 + n00),
            "q_statistic": determinant / (n11 * n00 + n10 * n01),
            "disagreement": n10 + n01,
            "double_fault": n00.copy(),
            "kappa": 2 * determinant / ((n11 + n10) * (n10 + n00) + (n11 + n01) * (n01 + n00)),
            "correlation": determinant / np.sqrt((n11 + n10) * (n01 + n00) * (n11 + n01) * (n10 + n00)),
        }
    for matrix in measures.values():
        np.fill_diagonal(matrix, np.nan)
    return Diversity(**measures, errors=np.diag(n00), n_rows=n_rows)
