"""Diagnostics of a model on held-out rows: scores, calibration, fairness, importance and diversity."""

from bagboost.diagnostics.ensemble_analysis.bias_variance import Decomposition, bias_variance, decompose
from bagboost.diagnostics.ensemble_analysis.combining_gain import CombiningGain, combining_gain
from bagboost.diagnostics.ensemble_analysis.formulas import (
    least_variance_weights,
    majority_vote_error,
    variance_of_average,
)
from bagboost.diagnostics.ensemble_analysis.pairwise_diversity import Diversity, diversity, pairwise_diversity
from bagboost.diagnostics.evaluation.calibration_curve import Calibration, calibration
from bagboost.diagnostics.evaluation.fairness_metrics import Fairness, GroupErrors, fairness
from bagboost.diagnostics.evaluation.learning_curves import Curve, learning_curve, size_curve
from bagboost.diagnostics.evaluation.scores import Scores, scores
from bagboost.diagnostics.fit_diagnosis.diagnose import Diagnosis, diagnose
from bagboost.diagnostics.inspection.partial_dependence import PartialDependence, partial_dependence
from bagboost.diagnostics.inspection.permutation_importance import Importance, permutation_importance

__all__ = [
    "Calibration",
    "CombiningGain",
    "Curve",
    "Decomposition",
    "Diagnosis",
    "Diversity",
    "Fairness",
    "GroupErrors",
    "Importance",
    "PartialDependence",
    "Scores",
    "bias_variance",
    "calibration",
    "combining_gain",
    "decompose",
    "diagnose",
    "diversity",
    "fairness",
    "learning_curve",
    "least_variance_weights",
    "majority_vote_error",
    "pairwise_diversity",
    "partial_dependence",
    "permutation_importance",
    "scores",
    "size_curve",
    "variance_of_average",
]
