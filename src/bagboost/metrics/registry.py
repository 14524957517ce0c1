"""The table from the values of a `metric` parameter to metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bagboost.data.task import Task
from bagboost.metrics.base import Metric

MetricType = TypeVar("MetricType", bound=Metric)

_METRICS: dict[str, Metric] = {}


def register_metric(metric: MetricType) -> MetricType:
    """Make `metric` available under its `name`, and return it."""
    if _METRICS.setdefault(metric.name, metric) is not metric:
        raise ValueError(f"A metric named {metric.name!r} is already registered; choose another name.")
    return metric


def list_metric_names(task: Task) -> list[str]:
    """Return the names of the registered metrics that apply to `task`, in registration order."""
    return [name for name, metric in _METRICS.items() if task in metric.tasks]


def get_default_metric(task: Task) -> Metric:
    """Return the log loss for class codes and the RMSE for numeric targets."""
    return _METRICS["log_loss" if task.has_class_codes else "rmse"]


def get_metric(metric: str | Callable[..., float] | None, classes: np.ndarray | None) -> Metric:
    """Return the metric that the value of a `metric` parameter selects.

    Parameters
    ----------
    metric : str, callable or None
        A registered name, a loss function as `CustomMetric` describes, or None for the default metric.
    classes : ndarray or None
        Label of each class code; None for regression.
    """
    task = Task.from_class_count(0 if classes is None else len(classes))
    if metric is None:
        return get_default_metric(task)
    if callable(metric):
        return CustomMetric(metric, classes)
    names = list_metric_names(task)
    if not isinstance(metric, str) or metric not in names:
        raise ValueError(
            f"For {'classification' if task.has_class_codes else 'regression'}, metric must be one of "
            f"{', '.join(map(repr, names))}, or a function of (y, predictions) that returns a loss; "
            f"got {metric!r}."
        )
    return _METRICS[metric]


@dataclass(frozen=True, eq=False)
class CustomMetric(Metric):
    """A user's loss function with the signature of scikit-learn's metrics.

    `function` receives class labels and probabilities, or target values and predictions. It also receives
    `sample_weight` if the rows are weighted.
    """

    function: Callable[..., float]
    classes: np.ndarray | None

    name = "custom"
    tasks = tuple(Task)
    __eq__ = object.__eq__  # `classes` is an array, so instances compare by identity
    __hash__ = object.__hash__

    @property
    def label(self) -> str:  # type: ignore[override]
        return getattr(self.function, "__name__", "custom loss")

    def compute_score(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        keywords = {} if weights is None else {"sample_weight": weights}
        if self.classes is None:
            return float(self.function(y, predictions[:, 0], **keywords))
        return float(self.function(self.classes[y], predictions, **keywords))
