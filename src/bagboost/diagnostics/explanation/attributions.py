"""A model's output as a base value plus one value per column, and its conversion between output scales."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import numpy.typing as npt
from scipy.special import exprel, log_softmax

from bagboost.objectives import LINKS

Method = Literal["exact", "rescaled", "sampled", "approximated"]  # in order of decreasing accuracy

_MIN_SECANT_WIDTH = 1e-10
_MIN_ALIGNED_FRACTION = 1e-9  # of the residual
_MIN_DIVISOR = 1e-300


def select_least_accurate(*methods: Method) -> Method:
    """Return the method that describes a result computed by all of `methods`."""
    return max(methods, key=get_args(Method).index)


@dataclass(frozen=True, eq=False)
class Attributions:
    """An additive decomposition of a model's output before the link function `link`."""

    values: np.ndarray  # [row, column, output]
    base: np.ndarray  # [row, output]
    link: str = "identity"
    method: Method = "exact"

    @property
    def total(self) -> np.ndarray:
        """The decomposed output, as [row, output]."""
        return self.base + self.values.sum(axis=1)

    def to_class_scores(self) -> "Attributions":
        """Return log-odds as one softmax score for each of the two classes, and other scales unchanged."""
        if self.link != "logistic":
            return self
        return Attributions(self.values * [0, 1], self.base * [0, 1], "softmax", self.method)

    def to_raw_scores(self) -> "Attributions":
        """Interpret the outputs as softmax scores. Those of two classes become the log-odds."""
        if self.base.shape[1] != 2:
            return replace(self, link="softmax")
        return Attributions(np.diff(self.values), np.diff(self.base), "logistic", self.method)

    def apply_elementwise(self, function: Callable[[np.ndarray], np.ndarray], link: str) -> "Attributions":
        """Return the attributions of `function(output)`, scaled by its secant slope from base to total."""
        start = self.base
        end = self.total
        end = np.where(abs(end - start) > _MIN_SECANT_WIDTH, end, start + _MIN_SECANT_WIDTH)
        slopes = (function(end) - function(start)) / (end - start)
        method = select_least_accurate(self.method, "rescaled")
        return Attributions(self.values * slopes[:, None], function(start), link, method)

    def apply_link(self) -> "Attributions":
        """Return the attributions of the probabilities or predictions, scaled by the link's secant slope."""
        if self.link == "identity":
            return self
        link = LINKS[self.link]
        if link.log_score is None:
            scores = self.to_class_scores()
        else:
            scores = self.apply_elementwise(link.log_score, "softmax")
        values = scores.values
        log_start = scores.base
        log_end = scores.total
        if link.returns_probabilities:
            log_start = log_softmax(log_start, axis=1)
            log_end = log_softmax(log_end, axis=1)
        # The secant slope of exp, in a form that stays accurate when the two points are close.
        slopes = (np.exp(np.maximum(log_start, log_end)) * exprel(-abs(log_end - log_start)))[:, None]
        if link.returns_probabilities:  # a column's effects on the probabilities must sum to zero
            values = values - (values * slopes).sum(axis=2, keepdims=True) / slopes.sum(axis=2, keepdims=True)
        method = select_least_accurate(self.method, "rescaled")
        return Attributions(values * slopes, np.exp(log_start), "identity", method)

    def adjust_to_output(self, output: np.ndarray) -> "Attributions":
        """Return attributions that sum to `output[row, output]`.

        The residual is divided among the values that have its sign, in proportion to their size. If there
        are none, all values shrink instead.
        """
        residual = (output - self.total)[:, None]
        weights = np.maximum(self.values * np.sign(residual), 0)
        has_aligned_values = weights.sum(axis=1, keepdims=True) > _MIN_ALIGNED_FRACTION * abs(residual)
        weights = np.where(has_aligned_values, weights, abs(self.values))
        fractions = weights / np.maximum(weights.sum(axis=1, keepdims=True), _MIN_DIVISOR)
        # If every value of a row is zero, only the base can absorb the residual.
        base = np.where(weights.any(axis=1), self.base, output)
        return Attributions(self.values + residual * fractions, base, "identity", "approximated")


def compute_weighted_sum(
    terms: Iterable[Attributions], weights: np.ndarray, intercepts: npt.ArrayLike = 0.0
) -> Attributions:
    """Return the attributions of `intercepts` plus the weighted sum of `terms`.

    `weights` is [term], or [term, term output, sum output] for a linear map of each term.
    """
    multiply = np.multiply if weights.ndim == 1 else np.matmul
    values = np.zeros(())
    base = np.asarray(intercepts)
    method: Method = "exact"
    for term, weight in zip(terms, weights, strict=True):
        values = values + multiply(term.values, weight)
        base = base + multiply(term.base, weight)
        method = select_least_accurate(method, term.method)
    return Attributions(values, base, "identity", method)
