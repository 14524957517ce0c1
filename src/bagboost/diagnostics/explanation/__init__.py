"""Shapley values and reason codes."""

from bagboost.diagnostics.explanation.result import Explanation as Explanation
