"""The table from the values of the `loss` parameter to objectives."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from bagboost.data.task import Task
from bagboost.objectives.base import Objective, ObjectiveParams
from bagboost.objectives.custom import CustomObjective, GradientFunction

ObjectiveType = TypeVar("ObjectiveType", bound=Objective)

_OBJECTIVES: dict[str, type[Objective]] = {}


def register_objective(objective_class: type[ObjectiveType]) -> type[ObjectiveType]:
    """Class decorator that makes an objective available under its `name`."""
    name = objective_class.name
    if _OBJECTIVES.setdefault(name, objective_class) is not objective_class:
        raise ValueError(f"An objective named {name!r} is already registered; choose another name.")
    return objective_class


def list_objective_names(task: Task, *, line_search: bool = False) -> list[str]:
    """Return the sorted names of the objectives for `task`; with `line_search`, only those that have one."""
    return sorted(
        name
        for name, objective_class in _OBJECTIVES.items()
        if task in objective_class.tasks and (objective_class.has_line_search or not line_search)
    )


def get_objective_classes() -> dict[str, type[Objective]]:
    """Return the registered classes by class name. Only these can be sent to a federated party."""
    return {objective_class.__name__: objective_class for objective_class in _OBJECTIVES.values()}


def get_objective(
    loss: str | GradientFunction,
    task: Task,
    *,
    n_classes: int = 0,
    n_targets: int = 1,
    quantile: float | Sequence[float] | np.ndarray | None = None,
    tweedie_power: float = 1.5,
) -> Objective:
    """Return the objective that an estimator's parameters select.

    Parameters
    ----------
    loss : str or callable
        A registered name, or a function from `(y, raw_scores)` to `(gradient, hessian)`.
    task : Task
        Type of the targets.
    n_classes : int, default=0
        Number of classes; 0 for numeric targets.
    n_targets : int, default=1
        Number of numeric target columns.
    quantile : float, sequence of float or None, default=None
        The estimator's `quantile` parameter.
    tweedie_power : float, default=1.5
        The estimator's `tweedie_power` parameter.

    Examples
    --------
    >>> get_objective("poisson", Task.REGRESSION).link.name
    'exp'
    """
    if not callable(loss) and loss not in list_objective_names(task):
        raise ValueError(f"loss must be one of {list_objective_names(task)}, or a function; got {loss!r}.")
    if quantile is not None and (callable(loss) or not _OBJECTIVES[loss].accepts_quantile):
        names = [name for name in list_objective_names(task) if _OBJECTIVES[name].accepts_quantile]
        raise ValueError(
            f"quantile applies only to {' or '.join(f'loss={name!r}' for name in names)}; got loss={loss!r}. "
            "Change loss, or set quantile=None."
        )
    params = ObjectiveParams(n_classes, n_targets, quantile, tweedie_power)
    if not callable(loss):
        return _OBJECTIVES[loss].from_params(params)
    # A function replaces only the derivatives of the task's default objective.
    default = _OBJECTIVES["log_loss" if task.has_class_codes else "squared_error"].from_params(params)
    return CustomObjective(default.n_outputs, loss, default.link.name)
