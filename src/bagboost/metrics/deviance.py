"""The mean deviances of the Poisson, gamma and Tweedie distributions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from bagboost.data.task import Task
from bagboost.engine.parallel.collective import partition_op, sum_results
from bagboost.metrics.base import Metric
from bagboost.metrics.distributed import EvaluatedRows, PartitionedPredictions
from bagboost.metrics.registry import register_metric

POISSON_POWER = 1.0
GAMMA_POWER = 2.0
DEFAULT_TWEEDIE_POWER = 1.5

_DISTRIBUTION_NAMES = {POISSON_POWER: "Poisson", GAMMA_POWER: "gamma"}
_MIN_RELATIVE_PREDICTION = 1e-12  # of the target; it keeps the deviance of a prediction of 0 or less finite
_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class TweedieDeviance(Metric):
    """Deviance for a variance proportional to `mean ** power`, averaged over the rows and the targets."""

    power: float  # from 1 (Poisson) to 2 (gamma)

    tasks = (Task.REGRESSION,)
    mean_power = 1

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.label.lower().replace(" ", "_")

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{_DISTRIBUTION_NAMES.get(self.power, 'Tweedie')} deviance"

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        if (y <= 0).any() if self.power == GAMMA_POWER else (y < 0).any():
            domain = "above 0" if self.power == GAMMA_POWER else "of 0 or more"
            raise ValueError(f"The {self.label} needs targets {domain}; got {y.min():g}.")
        return _compute_deviances(y.reshape(len(y), -1).T, predictions.reshape(len(y), -1).T, self.power)

    def compute_partitioned_loss(self, rows: PartitionedPredictions, constant: np.ndarray | None) -> float:
        deviances = rows.collective.map(compute_evaluated_deviances, rows.handle, constant, self.power)
        return float(rows.compute_means(deviances)[0])


@partition_op
def compute_evaluated_deviances(rows: EvaluatedRows, constant: np.ndarray | None, power: float) -> np.ndarray:
    return _compute_deviances(rows.y, rows.predictions if constant is None else constant, power)


def _compute_deviances(y: np.ndarray, predictions: np.ndarray, power: float) -> np.ndarray:
    """Return each row's mean deviance over the targets, for arrays of shape [target, row]."""
    means = np.maximum(predictions, np.maximum(y * _MIN_RELATIVE_PREDICTION, _TINY))
    ratios = y / means
    if power == POISSON_POWER:
        unit_deviances = xlogy(ratios, ratios) - ratios + 1
    elif power == GAMMA_POWER:
        unit_deviances = ratios - 1 - np.log(np.maximum(ratios, _TINY))
    else:
        unit_deviances = (ratios ** (2 - power) / (2 - power) - ratios) / (1 - power) + 1 / (2 - power)
    return sum_results(2 * means ** (2 - power) * unit_deviances) / len(y)


def get_deviance(loss: object, tweedie_power: float = DEFAULT_TWEEDIE_POWER) -> TweedieDeviance | None:
    """Return the deviance that the value of a `loss` parameter minimizes, if there is one."""
    powers = {"poisson": POISSON_POWER, "gamma": GAMMA_POWER, "tweedie": float(tweedie_power)}
    return TweedieDeviance(powers[loss]) if isinstance(loss, str) and loss in powers else None


for _power in (POISSON_POWER, GAMMA_POWER, DEFAULT_TWEEDIE_POWER):
    register_metric(TweedieDeviance(_power))
