"""A classifier's positive class, and the probability from which it is predicted."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from bagboost.metrics import compute_mean_and_standard_error

_MIN_SAVING_IN_STANDARD_ERRORS = 2.5  # the best of many thresholds saves some cost by chance


@dataclass(frozen=True)
class DecisionThreshold:
    """Selects `positive` if its probability reaches `threshold`, and otherwise the most probable other."""

    positive: int  # an index into `classes_`
    threshold: float | None = None  # None gives every row its most probable class
    fn: float | None = None  # the cost of a false negative
    fp: float | None = None  # the cost of a false positive

    def predict_codes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's class code, given probabilities as [row, class]."""
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        scores = probabilities.copy()
        scores[:, self.positive] = np.where(scores[:, self.positive] >= self.threshold, np.inf, -np.inf)
        return scores.argmax(axis=1)

    def compute_costs(self, is_positive: np.ndarray, is_predicted_positive: np.ndarray) -> np.ndarray:
        """Return each row's misclassification cost."""
        error_costs = np.where(is_positive, self.fn or 1.0, self.fp or 1.0)
        return np.where(is_positive != is_predicted_positive, error_costs, 0.0)


def has_implicit_positive_class(classes: np.ndarray) -> bool:
    """Whether convention identifies the positive class. For labels such as "bad" and "good" it does not."""
    return classes.tolist() in ([0, 1], [-1, 1])


def parse_cost(cost: object) -> tuple[float, float]:
    """Return the costs of a false negative and of a false positive."""
    if not (
        isinstance(cost, Mapping)
        and set(cost) == {"fn", "fp"}
        and all(isinstance(value, Real) and 0 < float(value) < np.inf for value in cost.values())
    ):
        raise ValueError(
            "cost must give a number above 0 for 'fn' (a false negative) and for 'fp' (a false positive), "
            f"as in {{'fn': 5, 'fp': 1}}; got {cost!r}."
        )
    return float(cost["fn"]), float(cost["fp"])


def find_min_cost_threshold(
    decision: DecisionThreshold, probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the threshold for the costs of `decision`, given out-of-sample probabilities.

    For calibrated probabilities the optimum is fp / (fp + fn). The empirical optimum is noisy, so it is used
    only if its saving is significant, as when class weights have shifted the probabilities.
    """
    assert decision.fn and decision.fp
    scores = probabilities[:, decision.positive]
    is_positive = codes == decision.positive
    weights = np.ones(len(codes)) if weights is None else weights / weights.max()

    theoretical = decision.fp / (decision.fp + decision.fn)
    empirical = _find_empirical_threshold(scores, weights * np.where(is_positive, decision.fn, -decision.fp))
    theoretical_costs = decision.compute_costs(is_positive, scores >= theoretical)
    savings = theoretical_costs - decision.compute_costs(is_positive, scores >= empirical)
    mean_saving, standard_error = compute_mean_and_standard_error(savings, weights)
    # A few rows can show no variance by chance. Near the optimum, a row's saving has a variance of fn * fp.
    min_standard_error = (
        np.sqrt(decision.fn * decision.fp) * np.linalg.norm(weights[savings != 0]) / weights.sum()
    )
    if mean_saving > _MIN_SAVING_IN_STANDARD_ERRORS * max(standard_error, min_standard_error):
        return empirical
    return theoretical


def _find_empirical_threshold(scores: np.ndarray, cost_changes: np.ndarray) -> float:
    """Return the threshold of least cost. A row adds its `cost_changes` when it is predicted negative."""
    distinct_scores, score_indices = np.unique(scores, return_inverse=True)
    midpoints = distinct_scores[:-1] / 2 + distinct_scores[1:] / 2
    thresholds = np.array([0.0, *midpoints, np.nextafter(1, 2)])
    relative_costs = np.cumsum([0, *np.bincount(score_indices, cost_changes)])
    return float(thresholds[np.argmin(relative_costs)])
