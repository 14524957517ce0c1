"""Held-out scores with bootstrap confidence intervals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bagboost.diagnostics.evaluation.metrics import ScoresByMetric, compute_all_scores
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.formatting import draw_bars
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import SEED, subsample_rows
from bagboost.typing import ArrayLike, EstimatorLike, Label, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_RESAMPLES = 200
_MAX_RESAMPLED_ROWS = 5000
_MIN_RESAMPLED_UNITS = 200


class Score(NamedTuple):
    """One metric's held-out value with its 95% interval."""

    metric: str
    value: float
    low: float
    high: float
    guessing: float  # the score of the constant baseline; NaN where it is undefined


@dataclass(frozen=True, repr=False)
class Scores(Result):
    """Held-out scores with 95% intervals, as returned by `scores`. `result[metric]` gets one by name.

    Attributes
    ----------
    scores : list of Score
        Named tuples of the `metric`, its `value`, the interval's `low` and `high`, and `guessing`, which is
        the score of the best constant prediction.
    n_rows : int
        The number of held-out rows.
    positive : label or None
        The class that recall and precision refer to.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from bagboost import RandomForestClassifier, diagnostics
    >>> X, y = make_classification(400, n_features=5, random_state=0)
    >>> model = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    >>> score = diagnostics.scores(model, X[200:], y[200:])["accuracy"]
    >>> score.guessing < score.low < score.value < score.high
    True
    """

    scores: list[Score]
    n_rows: int
    positive: Label | None = None

    def __getitem__(self, metric: str) -> Score:
        return {score.metric: score for score in self.scores}[metric]

    @property
    def summary(self) -> str:
        """The number of rows and the positive class, as text."""
        text = f"Scores on {self.n_rows:,} held-out rows, with 95% intervals."
        if self.positive is not None:
            text += f" Recall and precision are of {self.positive!r}."
        return text

    def _build_columns(self) -> Columns:
        return {name: [score[index] for score in self.scores] for index, name in enumerate(Score._fields)}

    def _draw(self, ax: "Axes") -> None:
        names, values, low, high, _ = zip(*self.scores, strict=True)
        draw_bars(ax, names, values, "held-out score", (low, high))


def scores(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    positive: Label | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Scores:
    """Compute held-out scores, their 95% bootstrap intervals, and the scores of a constant baseline.

    A classifier gets those that apply of log loss, accuracy, AUC, recall, precision and cost per row. A
    regressor gets RMSE, MAE and R2, or the pinball loss. With `groups`, the bootstrap resamples groups.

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
    result : Scores
        The scores, indexed by metric name.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> [score.metric for score in diagnostics.scores(model, X[200:], y[200:]).scores]
    ['RMSE', 'MAE', 'R2']
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    return compute_scores(context, positive)


def compute_scores(context: EvaluationContext, positive: Label | None = None) -> Scores:
    """Compute the result of `scores` from the context's held-out predictions."""
    rows = context.evaluated_rows
    positive_code = context.find_positive_code(positive)
    estimates = _score_subset(context, positive_code, np.arange(len(rows)), context.get_weights(rows))
    deviations, scale = _bootstrap_deviations(context, positive_code)
    results = []
    for name, (value, baseline) in estimates.items():
        low, high = value + np.quantile(deviations.get(name, [np.nan]), [0.025, 0.975]) * scale
        results.append(Score(name, float(value), float(low), float(high), float(baseline)))
    return Scores(
        results, len(rows), None if positive_code is None else context.get_class_label(positive_code)
    )


def _bootstrap_deviations(
    context: EvaluationContext, positive_code: int | None
) -> tuple[dict[str, list[float]], float]:
    """Return each metric's bootstrap deviations from its estimate, and the factor by which to scale them.

    The resampled units are groups or rows. A large table is subsampled first; the factor corrects for the
    larger variance of the subsample.
    """
    rows = context.evaluated_rows
    groups = context.get_groups(rows)
    unit_codes = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = unit_codes.max() + 1
    max_units = max(_MIN_RESAMPLED_UNITS, _MAX_RESAMPLED_ROWS * n_units // len(rows))
    sampled_units = subsample_rows(np.arange(n_units), max_units)
    n_sampled_units = len(sampled_units)
    subset = np.flatnonzero(np.isin(unit_codes, sampled_units))
    subset_units = np.searchsorted(sampled_units, unit_codes[subset])
    weights = context.get_weights(rows)[subset]

    estimates = _score_subset(context, positive_code, subset, weights)
    rng = np.random.default_rng(SEED)
    deviations: dict[str, list[float]] = {}
    for _ in range(_N_RESAMPLES):
        counts = np.bincount(rng.integers(n_sampled_units, size=n_sampled_units), minlength=n_sampled_units)
        resampled_scores = _score_subset(context, positive_code, subset, weights * counts[subset_units])
        for name in resampled_scores.keys() & estimates.keys():
            deviations.setdefault(name, []).append(resampled_scores[name][0] - estimates[name][0])
    return deviations, np.sqrt(n_sampled_units / n_units)


def _score_subset(
    context: EvaluationContext, positive_code: int | None, subset: np.ndarray, weights: np.ndarray
) -> ScoresByMetric:
    """Return the scores of the evaluated rows at the indices `subset`."""
    model = context.model
    rows = context.evaluated_rows[subset]
    y = context.y[rows]
    predictions = context.predictions[rows]
    if not context.is_classification:
        return compute_all_scores(model, y, predictions, weights)
    probabilities = predictions if hasattr(model, "predict_proba") else None
    return compute_all_scores(
        model, y, context.predicted_codes[subset], weights, probabilities, positive_code
    )
