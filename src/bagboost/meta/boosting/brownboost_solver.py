"""One iteration of BrownBoost (Freund 2001): the weight of an estimator, and the time that it consumes.

All quantities are in units of the square root of the total time c. A row's position x is its margin plus the
remaining time. An estimator of weight alpha that consumes the time t moves it to v = x + alpha u - t, where u
is 1 if the estimator is right and -1 if not. The iteration ends when the estimator's edge, sum(u exp(-v²)),
is 0, while the potential sum(erf(v)) is unchanged.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import erf

_TOLERANCE = 1e-7
_MAX_NEWTON_STEPS = 8
_NEWTON_TOLERANCE = 1e-4  # relative to alpha
_MAX_NEWTON_ALPHA = 2
_INITIAL_BRACKET = 1 / 32
_MAX_BRACKET = 16


class BrownBoostSolver:
    """Solves the two equations for one estimator. All arguments have one value per row."""

    def __init__(self, positions: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> None:
        self._positions = positions
        self._signs = signs
        self._weights = weights
        self._potential = (weights * erf(positions)).sum()

    def solve(self, remaining_time: float) -> tuple[float, float]:
        """Return alpha and the consumed time, which is at most `remaining_time`."""
        alpha, time = self._solve_by_newton() or self._solve_by_bisection(remaining_time)
        if time < remaining_time:
            return alpha, time
        compute_change = self._compute_potential_change
        if compute_change(alpha, remaining_time) > 0 > compute_change(0, remaining_time):
            alpha = brentq(compute_change, 0, alpha, (remaining_time,))
        return alpha, remaining_time

    def _move_positions(self, alpha: float, time: float) -> np.ndarray:
        return self._positions + alpha * self._signs - time

    def _compute_potential_change(self, alpha: float, time: float) -> float:
        return float((self._weights * erf(self._move_positions(alpha, time))).sum() - self._potential)

    def _compute_density(self, positions: np.ndarray) -> np.ndarray:
        return self._weights * np.exp(-np.square(positions))

    def _solve_by_newton(self) -> tuple[float, float] | None:
        """Return None where Newton's method does not converge to a positive alpha and time."""
        alpha = 0.0
        time = 0.0
        for _ in range(_MAX_NEWTON_STEPS):
            positions = self._move_positions(alpha, time)
            density = self._compute_density(positions)
            signed_density = density * self._signs
            mass = density.sum()
            edge = signed_density.sum()
            moment = 2 * (density * positions).sum()
            signed_moment = 2 * (signed_density * positions).sum()
            residual = self._compute_potential_change(alpha, time) * math.sqrt(math.pi) / 2 if alpha else 0.0
            determinant = moment * mass - signed_moment * edge
            if not determinant > 0:
                return None
            alpha_step = (edge * mass + signed_moment * residual) / determinant
            time_step = (residual + edge * alpha_step) / mass
            alpha += alpha_step
            time += time_step
            if not 0 < alpha < _MAX_NEWTON_ALPHA:
                return None
            if abs(alpha_step) < _NEWTON_TOLERANCE * alpha and abs(time_step) < _NEWTON_TOLERANCE * alpha:
                return (alpha, time) if time > 0 else None
        return None

    def _solve_by_bisection(self, remaining_time: float) -> tuple[float, float]:
        low = 0.0
        high = _INITIAL_BRACKET
        while self._compute_edge(high) > 0:
            time = self._find_time(high)
            if time >= remaining_time or high > _MAX_BRACKET:
                return high, time
            low = high
            high = 2 * high
        alpha = brentq(self._compute_edge, low, high, xtol=_TOLERANCE) if self._compute_edge(low) > 0 else low
        return alpha, max(0.0, self._find_time(alpha))

    def _find_time(self, alpha: float) -> float:
        """Return the time that keeps the potential unchanged."""
        bound = alpha + _TOLERANCE  # no row moves further than alpha
        compute_change = self._compute_potential_change
        if not compute_change(alpha, -bound) > 0 > compute_change(alpha, bound):
            return 0.0
        return brentq(lambda time: compute_change(alpha, time), -bound, bound, xtol=_TOLERANCE**2)

    def _compute_edge(self, alpha: float) -> float:
        positions = self._move_positions(alpha, self._find_time(alpha))
        return float((self._compute_density(positions) * self._signs).sum())
