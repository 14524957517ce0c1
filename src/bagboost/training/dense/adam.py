"""The AdamW optimizer (Loshchilov and Hutter 2019), with an exponential moving average of the weights."""

import numpy as np

from bagboost.engine.jit.decorators import F32, kernel

_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.05
_BETA_1 = 0.9
_BETA_2 = 0.99
_EPSILON = 1e-8
# The average moves toward the weights by 8 / (step + 8) at first, and by 0.003 in the long run.
_AVERAGING_WARMUP_STEPS = 8
_MIN_AVERAGING_RATE = 0.003
# Moments below these are set to 0 before they become subnormal numbers.
_MIN_FIRST_MOMENT = 1e-20
_MIN_SECOND_MOMENT = 1e-30


class AdamW:
    """Updates a flat float32 array of weights in place.

    Attributes
    ----------
    averaged_weights : ndarray
        Moving average of the weights. It has less noise than they do, so no learning-rate schedule is needed.
    """

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = weights
        self._first_moments = np.zeros_like(weights)
        self._second_moments = np.zeros_like(weights)
        self._n_steps = 0
        self.averaged_weights = weights.copy()

    def update_weights(self, gradient: np.ndarray) -> None:
        """Take one step against `gradient`."""
        self._n_steps += 1
        apply_adam_step(
            self._n_steps,
            gradient,
            self._first_moments,
            self._second_moments,
            self._weights,
            self.averaged_weights,
        )

    def flush_small_moments(self) -> None:
        """Zero the moments of dead units, which would decay into subnormal numbers and slow every step."""
        self._first_moments[np.abs(self._first_moments) < _MIN_FIRST_MOMENT] = 0
        self._second_moments[self._second_moments < _MIN_SECOND_MOMENT] = 0


@kernel
def apply_adam_step(
    step: int, gradient: F32, first_moments: F32, second_moments: F32, weights: F32, averaged_weights: F32
) -> None:
    """Overwrite the last four arrays, all flat and of one length, in one pass. `step` counts from 1."""
    step_size = np.float32(_LEARNING_RATE * (1 - _BETA_2**step) ** 0.5 / (1 - _BETA_1**step))
    decay_factor = np.float32(1 - _LEARNING_RATE * _WEIGHT_DECAY)
    warmup_rate = _AVERAGING_WARMUP_STEPS / (step + _AVERAGING_WARMUP_STEPS)
    averaging_rate = np.float32(max(_MIN_AVERAGING_RATE, warmup_rate))
    first_rate = np.float32(1 - _BETA_1)
    second_rate = np.float32(1 - _BETA_2)
    for i in range(len(weights)):
        first_moments[i] += first_rate * (gradient[i] - first_moments[i])
        second_moments[i] += second_rate * (gradient[i] * gradient[i] - second_moments[i])
        denominator = np.sqrt(second_moments[i]) + np.float32(_EPSILON)
        weights[i] = weights[i] * decay_factor - step_size * first_moments[i] / denominator
        averaged_weights[i] += averaging_rate * (weights[i] - averaged_weights[i])
