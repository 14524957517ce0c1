"""Functions from raw scores to predictions. Models and model files refer to them by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from bagboost.engine.boosting.objective_kernels import compute_sigmoid, compute_softmax

ScoreFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Link:
    """A named function from raw scores to predictions (in GLM terms, the inverse link).

    Attributes
    ----------
    name : str
        Key in `LINKS`.
    apply : callable
        Maps raw scores [row, output] to predictions [row, class or output]. It may return its argument.
    returns_probabilities : bool
        Whether the predictions are class probabilities.
    log_score : callable or None
        If not None, `apply` is the softmax of this elementwise function of the raw scores.
    """

    name: str
    apply: ScoreFunction
    returns_probabilities: bool = False
    log_score: ScoreFunction | None = None


def _apply_identity(scores: np.ndarray) -> np.ndarray:
    return scores


def _sort_outputs(scores: np.ndarray) -> np.ndarray:
    return np.sort(scores, axis=1)


def _apply_logistic(scores: np.ndarray) -> np.ndarray:
    # The kernel does not check bounds, so several scores per row must raise here.
    log_odds = scores.astype(np.float64).reshape(len(scores))
    probabilities = np.empty(2 * len(log_odds))
    compute_sigmoid(log_odds, probabilities)
    return probabilities.reshape(-1, 2)


def _apply_softmax(scores: np.ndarray) -> np.ndarray:
    probabilities = scores.astype(np.float64, "C")
    compute_softmax(probabilities.ravel(), scores.shape[1])
    return probabilities


def _apply_softmax_to(log_score: ScoreFunction, scores: np.ndarray) -> np.ndarray:
    return _apply_softmax(log_score(scores))


def _compute_cubed_vote_log_scores(vote_fractions: np.ndarray) -> np.ndarray:
    n_classes = vote_fractions.shape[1]
    return 3 * np.log1p(n_classes * vote_fractions)


def _make_softmax_link(name: str, log_score: ScoreFunction) -> Link:
    return Link(name, partial(_apply_softmax_to, log_score), returns_probabilities=True, log_score=log_score)


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Link("identity", _apply_identity),
        Link("exp", np.exp),
        Link("sorted", _sort_outputs),  # prevents quantile crossing
        Link("logistic", _apply_logistic, returns_probabilities=True),
        Link("softmax", _apply_softmax, returns_probabilities=True),
        _make_softmax_link("one_vs_rest", log_expit),  # multiclass BrownBoost
        _make_softmax_link("cubed_shares", _compute_cubed_vote_log_scores),  # multiclass AdaBoost
    )
}


class ScaledLink(NamedTuple):
    """Maps the weighted sums of an ensemble's estimators to `link(init_score + factor * margins)`."""

    name: str  # a key of `LINKS`
    init_score: np.ndarray | float = 0.0
    factor: np.ndarray | float = 1.0

    def to_margins(self, sums: np.ndarray) -> np.ndarray:
        """Return `sums` [row, output], with the votes for two classes reduced to their difference."""
        if self.name == "logistic" and sums.shape[1] == 2:
            return np.diff(sums, axis=1)
        return sums

    def apply(self, sums: np.ndarray) -> np.ndarray:
        """Return the probabilities or predicted values for `sums` [row, output]."""
        return LINKS[self.name].apply(self.init_score + self.factor * self.to_margins(sums))


def make_vote_link(n_classes: int, estimator_weights: np.ndarray, scale: float) -> ScaledLink:
    """Return the link from AdaBoost's weighted votes to probabilities."""
    if n_classes == 2:
        return ScaledLink("logistic", factor=scale)
    # More classes need deeper trees, whose weights are so large that a softmax of the votes saturates.
    # The vote fractions themselves are underconfident, and can be 0.
    return ScaledLink("cubed_shares", factor=scale / estimator_weights.sum())
