"""Cyclic learning rate schedules that copy the network at each minimum."""

import math
from typing import Any, Unpack

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from bagboost.estimators.base.param_validation import check_parameters, make_integer_range, make_real_range
from bagboost.neural.ensemble import Ensemble, EnsembleOptions
from bagboost.neural.networks import copy_network


def compute_cosine_factor(n_steps: int, floor: float, step: int) -> float:
    """Return the learning rate factor, which falls from 1 to `floor` in `n_steps` and then stays constant."""
    if step >= n_steps:
        return floor
    return floor + (1 - floor) * (math.cos(math.pi * step / n_steps) + 1) / 2


class _BaseSnapshotSchedule(LRScheduler):
    def __init__(self, model: nn.Module, optimizer: Optimizer) -> None:
        self._model = model
        self.snapshots: list[nn.Module] = []
        super().__init__(optimizer)

    def _compute_factor(self, step: int) -> float:
        """Return the learning rate factor of `step`, which counts from 0."""
        raise NotImplementedError

    def _is_snapshot_step(self, step: int) -> bool:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        """Return the learning rate of each parameter group at the current step."""
        return [base_rate * self._compute_factor(self.last_epoch) for base_rate in self.base_lrs]

    def step(self) -> None:
        """Advance the schedule. Call it after every `optimizer.step()`."""
        if self.last_epoch >= 0 and self._is_snapshot_step(self.last_epoch):
            self.snapshots.append(copy_network(self._model))
        super().step()

    def ensemble(self, last: int | None = None, **options: Unpack[EnsembleOptions]) -> Ensemble:
        """Build an ensemble of the snapshots.

        Parameters
        ----------
        last : int or None, default=None
            Number of most recent snapshots to use. None uses all.
        **options
            Keyword arguments of `Ensemble`.

        Returns
        -------
        Ensemble
            The ensemble, in evaluation mode.
        """
        if not self.snapshots:
            raise ValueError(
                f"There is no snapshot after {self.last_epoch} steps. Call step() after every batch."
            )
        if last is None:
            last = len(self.snapshots)
        check_parameters("ensemble", {"last": last}, {"last": make_integer_range(1, len(self.snapshots))})
        return Ensemble(self.snapshots[-last:], **options).eval()

    def state_dict(self) -> dict[str, Any]:
        """Return the state, including the weights of the snapshots, so that a resumed run loses none."""
        state = {name: value for name, value in super().state_dict().items() if name != "_model"}
        return state | {"snapshots": [snapshot.state_dict() for snapshot in self.snapshots]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the schedule and its snapshots.

        Parameters
        ----------
        state_dict : dict
            A result of `state_dict`.
        """
        snapshots = [copy_network(self._model) for _ in state_dict["snapshots"]]
        for snapshot, weights in zip(snapshots, state_dict["snapshots"], strict=True):
            snapshot.load_state_dict(weights)
        super().load_state_dict(state_dict | {"snapshots": snapshots})


class SnapshotSchedule(_BaseSnapshotSchedule):
    """Cosine annealing with restarts, which copies the network at the end of every cycle.

    Parameters
    ----------
    model : torch.nn.Module
        The network that is being trained.
    optimizer : torch.optim.Optimizer
        Its optimizer. Every cycle starts at the optimizer's learning rate.
    n_steps : int
        Total number of optimizer steps. Cycle lengths differ by at most one step.
    n_estimators : int, default=5
        Number of cycles.

    Attributes
    ----------
    snapshots : list of torch.nn.Module
        The copies so far.

    References
    ----------
    G. Huang et al., "Snapshot ensembles: train 1, get M for free", 2017.

    Examples
    --------
    >>> import torch
    >>> model = nn.Linear(2, 2)
    >>> optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    >>> schedule = SnapshotSchedule(model, optimizer, n_steps=6, n_estimators=3)
    >>> for _ in range(6):
    ...     optimizer.step()
    ...     schedule.step()
    >>> len(schedule.ensemble())
    3
    """

    def __init__(self, model: nn.Module, optimizer: Optimizer, n_steps: int, n_estimators: int = 5) -> None:
        check_parameters("SnapshotSchedule", {"n_estimators": n_estimators}, {})
        check_parameters(
            "SnapshotSchedule", {"n_steps": n_steps}, {"n_steps": make_integer_range(n_estimators)}
        )
        self.n_steps = int(n_steps)
        self.n_estimators = int(n_estimators)
        super().__init__(model, optimizer)

    def _get_cycle_steps(self, step: int) -> range:
        cycle = step * self.n_estimators // self.n_steps
        start, stop = (math.ceil(index * self.n_steps / self.n_estimators) for index in (cycle, cycle + 1))
        return range(start, stop)

    def _compute_factor(self, step: int) -> float:
        cycle_steps = self._get_cycle_steps(step)
        return compute_cosine_factor(len(cycle_steps), 0.0, step - cycle_steps.start)

    def _is_snapshot_step(self, step: int) -> bool:
        return step == self._get_cycle_steps(step)[-1]


class GeometricSchedule(_BaseSnapshotSchedule):
    """Fast geometric ensembling: triangular cycles around a trained network, with a copy at every minimum.

    Parameters
    ----------
    model : torch.nn.Module
        A network that is already trained.
    optimizer : torch.optim.Optimizer
        Its optimizer, whose learning rate is the peak of a cycle.
    cycle_steps : int
        Number of optimizer steps per cycle. The paper uses two to four epochs.
    floor : float, default=0.01
        Ratio of the minimum learning rate to the peak.

    Attributes
    ----------
    snapshots : list of torch.nn.Module
        The copies so far.

    References
    ----------
    T. Garipov et al., "Loss surfaces, mode connectivity, and fast ensembling of DNNs", 2018.

    Examples
    --------
    >>> import torch
    >>> model = nn.Linear(2, 2)
    >>> optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    >>> schedule = GeometricSchedule(model, optimizer, cycle_steps=4)
    >>> for _ in range(6):
    ...     optimizer.step()
    ...     schedule.step()
    >>> len(schedule.snapshots)
    2
    """

    def __init__(self, model: nn.Module, optimizer: Optimizer, cycle_steps: int, floor: float = 0.01) -> None:
        constraints = {"cycle_steps": make_integer_range(2), "floor": make_real_range(0, 1, open_above=True)}
        check_parameters("GeometricSchedule", {"cycle_steps": cycle_steps, "floor": floor}, constraints)
        self.cycle_steps = int(cycle_steps)
        self.floor = float(floor)
        super().__init__(model, optimizer)

    def _count_steps_past_minimum(self, step: int) -> int:
        return step % self.cycle_steps + 1 - self.cycle_steps // 2

    def _compute_factor(self, step: int) -> float:
        offset = self._count_steps_past_minimum(step)
        n_falling_steps = self.cycle_steps // 2
        n_rising_steps = self.cycle_steps - n_falling_steps
        height = -offset / n_falling_steps if offset < 0 else offset / n_rising_steps
        return self.floor + (1 - self.floor) * height

    def _is_snapshot_step(self, step: int) -> bool:
        return self._count_steps_past_minimum(step) == 0
