"""Loss as a function of the ensemble size, and of the number of training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bagboost.data.containers.adapters import take_rows
from bagboost.diagnostics.ensemble_analysis.base_predictions import align_classes, predict_by_estimator
from bagboost.diagnostics.estimator_access import (
    get_final_step,
    has_staged_predictions,
    suppress_warnings,
    transform_for_final_step,
)
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.formatting import PRIMARY_COLOR, SECONDARY_COLOR
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import SEED, sample_row_mask, subsample_rows
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.typing import ArrayLike, EstimatorLike, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_FRACTIONS = (0.125, 0.25, 0.5, 1)
_MAX_EVALUATED_ROWS = 2000
_MIN_TRAINING_ROWS = 20
_MIN_POINTS_WITHOUT_MARKERS = 20
_WEIGHT_EPSILON = 1e-300  # keeps the mean defined while all estimators so far have weight 0


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Result):
    """Held-out and training loss at each size, as returned by `size_curve` and `learning_curve`.

    Attributes
    ----------
    unit : {"rounds", "members", "training rows"}
        What `sizes` counts.
    metric : str
        The name of the loss.
    sizes : ndarray of shape (n_sizes,)
        The sizes, in increasing order.
    held_out : ndarray of shape (n_sizes,)
        The loss on held-out rows.
    training : ndarray of shape (n_sizes,) or None
        The loss on training rows; None if the rows were new to the model.
    n_rows : int
        The number of held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> diagnostics.size_curve(model, X[200:], y[200:]).to_frame().columns
    ['members', 'held_out']
    """

    unit: str
    metric: str
    sizes: np.ndarray
    held_out: np.ndarray
    training: np.ndarray | None
    n_rows: int

    @property
    def best(self) -> int:
        """The size with the lowest held-out loss."""
        return int(self.sizes[self.held_out.argmin()])

    @property
    def summary(self) -> str:
        """The best size, as text."""
        return (
            f"The {self.metric} on {self.n_rows:,} held-out rows is least at {self.best:,} of "
            f"{self.sizes[-1]:,} {self.unit}."
        )

    def _build_columns(self) -> Columns:
        columns: Columns = {self.unit.replace(" ", "_"): self.sizes, "held_out": self.held_out}
        if self.training is not None:
            columns["training"] = self.training
        return columns

    def _draw(self, ax: "Axes") -> None:
        marker = "o" if len(self.sizes) < _MIN_POINTS_WITHOUT_MARKERS else ""
        for losses, line_style, color, label in (
            (self.held_out, "-", PRIMARY_COLOR, "held-out rows"),
            (self.training, "--", SECONDARY_COLOR, "training rows"),
        ):
            if losses is not None:
                ax.plot(self.sizes, losses, marker + line_style, color=color, label=label, markersize=4)
        ax.locator_params("x", integer=True, nbins=6)
        ax.set(xlabel=self.unit, ylabel=self.metric)
        ax.legend(frameon=False)


def size_curve(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Curve:
    """Compute the loss after each boosting iteration, or of the mean of the first k base estimators.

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
    curve : Curve
        The loss at each ensemble size, on up to about 2,000 rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> curve = diagnostics.size_curve(model, X[200:], y[200:])
    >>> curve.sizes.tolist(), curve.best > 1
    ([1, 2, 3, 4, 5], True)
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    return compute_size_curve(context)


def compute_size_curve(context: EvaluationContext) -> Curve:
    """Compute the result of `size_curve` with the context's first predictor."""
    ensemble, held_out_rows = context.get_first_predictor()
    held_out_rows = subsample_rows(held_out_rows, _MAX_EVALUATED_ROWS)

    def compute_staged_losses(rows: np.ndarray) -> np.ndarray:
        with suppress_warnings():
            stages = _predict_stages(ensemble, take_rows(context.dataset.X, rows))
            return np.array([context.compute_mean_loss(predictions, rows) for predictions in stages])

    held_out_losses = compute_staged_losses(held_out_rows)
    if len(held_out_losses) == 0:
        raise ValueError("size_curve requires at least one boosting iteration, but the model kept no rounds.")
    training_losses = None
    if not context.is_unseen:
        train_rows = np.flatnonzero(context.select_folds()[0].train)
        training_losses = compute_staged_losses(subsample_rows(train_rows, _MAX_EVALUATED_ROWS))
    unit = "rounds" if has_staged_predictions(ensemble.estimator) else "members"
    sizes = np.arange(1, len(held_out_losses) + 1)
    return Curve(unit, context.metric.label, sizes, held_out_losses, training_losses, len(held_out_rows))


def _predict_stages(ensemble: FittedEstimator, X: TableLike) -> Iterator[np.ndarray]:
    """Yield the predictions at each ensemble size, as [row, class or output]."""
    estimator = get_final_step(ensemble.estimator)
    if not has_staged_predictions(estimator):
        predictions = predict_by_estimator(ensemble, X)
        weights = np.asarray(getattr(estimator, "member_weights_", np.ones(len(predictions))))
        weights = (weights + _WEIGHT_EPSILON)[:, None, None]
        yield from np.cumsum(predictions * weights, axis=0) / np.cumsum(weights, axis=0)
        return
    X = transform_for_final_step(ensemble.estimator, X)
    if ensemble.classes is None:
        for values in estimator.staged_predict(X):
            yield values.reshape(len(values), -1)
    else:
        for probabilities in estimator.staged_predict_proba(X):
            yield align_classes(ensemble, probabilities)


def learning_curve(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    shares: Sequence[float] = (0.125, 0.25, 0.5, 1),
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
) -> Curve:
    """Compute the loss of copies of a model that are fitted on increasing numbers of rows.

    One fifth of the rows is held out for all copies. Their training sets are nested samples of the rest.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    shares : sequence of float, default=(0.125, 0.25, 0.5, 1)
        Fractions in (0, 1] of the remaining four fifths to fit on. Samples of under 20 rows are skipped.
    sample_weight : array-like of shape (n_rows,), default=None
        Row weights, as passed to `fit`. Rows of weight 0 are ignored.
    groups : array-like of shape (n_rows,), default=None
        Group labels, as passed to `fit`. The rows of a group are held out together.
    time : array-like of shape (n_rows,), default=None
        Timestamps, as passed to `fit`. Held-out rows are newer than the rows that predict them.

    Returns
    -------
    curve : Curve
        The loss at each number of training rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, diagnostics
    >>> X, y = make_friedman1(400, n_features=6, random_state=0)
    >>> model = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    >>> diagnostics.learning_curve(model, X, y, shares=(0.25, 1)).sizes.tolist()
    [80, 320]
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=False
    )
    return compute_learning_curve(context, shares)


def compute_learning_curve(
    context: EvaluationContext, fractions: Sequence[float] = _DEFAULT_FRACTIONS
) -> Curve:
    """Compute the result of `learning_curve` on the context's first fold."""
    if len(fractions) == 0 or not all(0 < fraction <= 1 for fraction in fractions):
        raise ValueError(f"shares must be a non-empty sequence of numbers in (0, 1]; got {fractions!r}.")
    fold = context.select_folds()[0]
    train_rows = np.flatnonzero(fold.train)
    held_out_rows = np.flatnonzero(fold.validation)
    masks = [
        sample_row_mask(train_rows, fraction, SEED, len(context.y), context.dataset.groups)
        for fraction in sorted(set(fractions))
        if fraction < 1
    ]
    masks = [mask for mask in masks if mask.sum() >= _MIN_TRAINING_ROWS]
    copies = list(context.fit_copies(context.model, masks))
    if max(fractions) == 1 or not copies:
        copies.append(context.get_first_fold_copy().estimator)
        masks.append(fold.train)

    held_out_losses = []
    training_losses = []
    for copy, mask in zip(copies, masks, strict=True):
        held_out_losses.append(context.compute_mean_loss(context.predict(copy, held_out_rows), held_out_rows))
        rows = subsample_rows(np.flatnonzero(mask), _MAX_EVALUATED_ROWS)
        training_losses.append(context.compute_mean_loss(context.predict(copy, rows), rows))
    return Curve(
        unit="training rows",
        metric=context.metric.label,
        sizes=np.array([np.count_nonzero(mask) for mask in masks]),
        held_out=np.array(held_out_losses),
        training=np.array(training_losses),
        n_rows=len(held_out_rows),
    )
