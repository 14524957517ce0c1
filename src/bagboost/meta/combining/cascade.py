"""Cascading classifiers (Alpaydin and Kaynak 1998)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bagboost.meta.aggregation.aggregators import CascadeAggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.combining.trainer import CombinerTrainer, select_values
from bagboost.meta.model_selection.out_of_fold import Candidate, CrossValidator
from bagboost.training.splitters import Fold

_MIN_DEFERRED_ROWS = 50  # with fewer in any fold, a stage is trained on all rows
_CONFIDENCE_Z_SCORE = 1.645  # one-sided, 95%
_ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class CascadeTrainer(CombinerTrainer):
    """Fits the stages, and selects their thresholds unless these are given."""

    thresholds: Mapping[str, float] | None  # of every stage but the last
    tolerance: float  # the accuracy that selected thresholds may lose against the last stage
    trains_on_deferred_rows: bool  # requires `thresholds`

    @property
    def _is_aggregator_fixed(self) -> bool:
        return self.thresholds is not None

    def _cross_validate(self, cross_validator: CrossValidator, candidates: Sequence[Candidate]) -> None:
        for stage in candidates[:-1]:
            if not hasattr(stage.estimator, "predict_proba"):
                raise ValueError(
                    f"Stage {stage.name!r} has no predict_proba to compare with a threshold. Wrap it in "
                    "scikit-learn's CalibratedClassifierCV, or make it the last stage."
                )
        if self.trains_on_deferred_rows:
            self._cross_validate_on_deferred_rows(cross_validator, candidates)
            return
        if self.thresholds is None:
            # An ensemble's stored predictions come from a subset of it, and would understate its accuracy.
            cross_validator = replace(cross_validator, reuses_stored_predictions=False)
        cross_validator.compute_oof_predictions(candidates, refit=True)

    def _cross_validate_on_deferred_rows(
        self, cross_validator: CrossValidator, stages: Sequence[Candidate]
    ) -> None:
        """Train each stage on the rows that no earlier stage answered, or that the previous one got wrong."""
        y = cross_validator.dataset.y
        thresholds = select_values(self.thresholds, [stage.name for stage in stages[:-1]])
        is_deferred = np.ones(len(y), bool)
        is_misclassified = np.zeros(len(y), bool)
        for stage, threshold in zip(stages, [*thresholds, 0], strict=True):
            train_mask = is_deferred | is_misclassified
            _restrict_training_rows(cross_validator, train_mask).compute_oof_predictions([stage], refit=True)
            probabilities = stage.get_oof_predictions()
            is_confident = probabilities.max(axis=1) >= threshold
            is_deferred = is_deferred & ~is_confident
            is_misclassified = train_mask & is_confident & (probabilities.argmax(axis=1) != y)

    def fit_aggregator(self, oof_data: OutOfFoldData) -> CascadeAggregator:
        row_fractions = oof_data.observation_counts / oof_data.n_rows
        if self.thresholds is None:
            thresholds = _select_thresholds(oof_data.predictions, oof_data.y, row_fractions, self.tolerance)
        else:
            thresholds = select_values(self.thresholds, oof_data.names[:-1])
        stage_indices = CascadeAggregator(np.empty(0), thresholds).find_answering_stages(oof_data.predictions)
        return CascadeAggregator(np.bincount(stage_indices, row_fractions, len(oof_data.names)), thresholds)


def _restrict_training_rows(cross_validator: CrossValidator, train_mask: np.ndarray) -> CrossValidator:
    """Return a cross-validator that trains only on `train_mask`, unless a fold would be too small or pure."""
    y = cross_validator.dataset.y
    folds = [Fold(fold.train & train_mask, fold.validation) for fold in cross_validator.folds]
    are_trainable = all(
        fold.train.sum() >= _MIN_DEFERRED_ROWS and np.ptp(y[fold.train]) > 0 for fold in folds
    )
    if train_mask.all() or not are_trainable:
        return cross_validator
    return replace(cross_validator, folds=folds, refit_mask=train_mask)


def _select_thresholds(
    predictions: np.ndarray, y: np.ndarray, row_fractions: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return, from the last stage backwards, the lowest thresholds that lose at most `tolerance` of accuracy.

    Each stage gets an equal part of `tolerance`. The test uses an upper confidence bound of the loss, because
    the lowest threshold whose point estimate passes is likely to pass by chance.
    """
    n_thresholds = len(predictions) - 1
    is_correct = (predictions.argmax(axis=2) == y).astype(np.float64)
    thresholds = np.full(n_thresholds, np.inf)
    deferred_losses = np.zeros(len(y))  # each row's loss of accuracy if the current stage defers it
    for stage in reversed(range(n_thresholds)):
        confidences = predictions[stage].max(axis=1)
        answered_losses = (is_correct[-1] - is_correct[stage]) * row_fractions
        # Element i of the cumulative sums assumes that the stage answers its i + 1 most confident rows.
        order = np.argsort(-confidences, kind="stable")
        losses = deferred_losses.sum() + np.cumsum((answered_losses - deferred_losses)[order])
        variance_changes = np.square(answered_losses) - np.square(deferred_losses)
        variances = np.square(deferred_losses).sum() + np.cumsum(variance_changes[order])
        upper_bounds = losses + _CONFIDENCE_Z_SCORE * np.sqrt(np.maximum(variances, 0))
        max_loss = tolerance * (n_thresholds - stage) / n_thresholds
        is_last_of_tie = np.diff(confidences[order], append=-1) < 0
        is_feasible = is_last_of_tie & (upper_bounds <= max_loss + _ROUNDING_TOLERANCE)
        if is_feasible.any():
            thresholds[stage] = confidences[order][is_feasible][-1]
        deferred_losses = np.where(confidences >= thresholds[stage], answered_losses, deferred_losses)
    return thresholds
