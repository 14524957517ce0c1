"""A low-loss path between two trained networks (Garipov et al. 2018), and the loss barrier along a path."""

from typing import NamedTuple, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from bagboost.estimators.base.param_validation import check_parameters, make_integer_range, make_real_range
from bagboost.neural.batch_norm import get_running_statistics, refresh_averaged_network
from bagboost.neural.batches import Batches
from bagboost.neural.ensemble import Ensemble, EnsembleOptions
from bagboost.neural.networks import (
    as_network_list,
    average_tensors,
    check_same_shapes,
    copy_network,
    get_named_tensors,
)
from bagboost.neural.outputs import LossFunction, OutputName, mean_loss

_CONSTRAINTS = {
    "t": make_real_range(0, 1),
    "n_points": make_integer_range(3),
    "n_estimators": make_integer_range(2),
}


class Barrier(NamedTuple):
    """The loss along a path between two networks.

    Attributes
    ----------
    height : float
        Largest excess of `losses` over the straight line between the losses of the two ends.
    t : ndarray of shape (n_points,)
        Positions on the path, from 0 to 1.
    losses : ndarray of shape (n_points,)
        Loss at each position.

    Examples
    --------
    >>> data = (torch.randn(8, 2), torch.randn(8))
    >>> loss_barrier(nn.Linear(2, 1), nn.Linear(2, 1), data, n_points=3, outputs="values").t.tolist()
    [0.0, 0.5, 1.0]
    """

    height: float
    t: np.ndarray
    losses: np.ndarray


class BarrierOptions(TypedDict, total=False):
    n_points: int
    outputs: OutputName | None
    loss: LossFunction | None


class Curve(nn.Module):
    """A quadratic Bézier curve in weight space, (1-t)² A + 2t(1-t) C + t² B, between two networks.

    It starts as the straight line. Train it like any network: every forward pass draws a new t, and only the
    control point C, which does not lie on the curve, has gradients.

    Parameters
    ----------
    start : torch.nn.Module
        The network A, which is copied and frozen.
    end : torch.nn.Module
        The network B, of the same architecture.

    References
    ----------
    T. Garipov et al., "Loss surfaces, mode connectivity, and fast ensembling of DNNs", 2018.

    Examples
    --------
    >>> start, end = nn.Linear(2, 1), nn.Linear(2, 1)
    >>> torch.equal(Curve(start, end).at(1).weight, end.weight)
    True
    """

    def __init__(self, start: nn.Module, end: nn.Module) -> None:
        super().__init__()
        check_same_shapes(as_network_list([start, end], "ends"))
        self.start = copy_network(start).requires_grad_(False)
        self.end = copy_network(end).requires_grad_(False)
        self._has_batch_norm = bool(get_running_statistics(start))
        self._parameter_names = [name for name, _ in start.named_parameters()]
        start_tensors = get_named_tensors(self.start)
        end_tensors = get_named_tensors(self.end)
        self.control = nn.ParameterList(
            average_tensors([start_tensors[name], end_tensors[name]], [0.5, 0.5])
            for name in self._parameter_names
        )
        self.train()

    def forward(self, *args: object, t: float | None = None, **kwargs: object) -> Tensor:
        """Run the network at one position of the curve.

        Parameters
        ----------
        *args : object
            Positional inputs of the network.
        t : float or None, default=None
            The position. None is uniformly random in training mode, and 0.5 otherwise.
        **kwargs : object
            Keyword inputs of the network.

        Returns
        -------
        torch.Tensor
            The network's output.
        """
        if self._has_batch_norm and not self.training:
            raise ValueError("Batch normalization needs statistics for each t; evaluate curve.at(t, loader).")
        if t is None:
            t = torch.rand((), device="cpu").item() if self.training else 0.5
        return functional_call(self.start, self._interpolate_tensors(t), args, kwargs)

    def at(self, t: float, loader: Batches | None = None) -> nn.Module:
        """Build the network at one position of the curve.

        Parameters
        ----------
        t : float
            The position, from 0 to 1.
        loader : DataLoader, list of batches or None, default=None
            The training data. Required with batch normalization, whose statistics are recomputed.

        Returns
        -------
        torch.nn.Module
            An independent network in evaluation mode.
        """
        model = copy_network(self.start).requires_grad_()
        with torch.no_grad():
            interpolated = self._interpolate_tensors(t)
            for name, tensor in get_named_tensors(model).items():
                tensor.copy_(interpolated[name])
        if self._has_batch_norm and 0 < t < 1:
            refresh_averaged_network(model, loader)
        return model

    def ensemble(
        self, n_estimators: int = 5, loader: Batches | None = None, **options: Unpack[EnsembleOptions]
    ) -> Ensemble:
        """Build an ensemble of networks at evenly spaced positions, including both ends.

        Parameters
        ----------
        n_estimators : int, default=5
            Number of networks.
        loader : DataLoader, list of batches or None, default=None
            The training data; see `at`.
        **options
            Keyword arguments of `Ensemble`.

        Returns
        -------
        Ensemble
            The ensemble, in evaluation mode.
        """
        check_parameters("ensemble", {"n_estimators": n_estimators}, _CONSTRAINTS)
        networks = [self.at(t, loader) for t in np.linspace(0, 1, n_estimators).tolist()]
        return Ensemble(networks, **options).eval()

    def barrier(
        self,
        data: Batches,
        loader: Batches | None = None,
        *,
        n_points: int = 11,
        outputs: OutputName | None = None,
        loss: LossFunction | None = None,
    ) -> Barrier:
        """Measure the loss at evenly spaced positions.

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            Inputs and targets to evaluate on.
        loader : DataLoader, list of batches or None, default=None
            The training data; see `at`.
        n_points : int, default=11
            Number of positions, including both ends.
        outputs : str or None, default=None
            What the networks return; see `mean_loss`.
        loss : callable or None, default=None
            The loss; see `mean_loss`.

        Returns
        -------
        Barrier
            The losses and the height of the barrier.
        """
        check_parameters("barrier", {"n_points": n_points}, _CONSTRAINTS)
        grid = np.linspace(0, 1, n_points)
        losses = np.array(
            [mean_loss(self.at(t, loader), data, outputs=outputs, loss=loss) for t in grid.tolist()]
        )
        return Barrier(float(np.max(losses - (1 - grid) * losses[0] - grid * losses[-1])), grid, losses)

    def _interpolate_tensors(self, t: float) -> dict[str, Tensor]:
        """Return new tensors, so that a forward pass cannot modify the buffers of the ends."""
        check_parameters("Curve", {"t": t}, _CONSTRAINTS)
        start = get_named_tensors(self.start)
        end = get_named_tensors(self.end)
        control = dict(zip(self._parameter_names, self.control, strict=True))
        if t == 1:  # integer buffers come from the first tensor, which must then be the end's
            start, end = end, start
            t = 0
        bezier_weights = [(1 - t) ** 2, 2 * t * (1 - t), t**2]
        tensors = {}
        for name in start:
            if name in control:
                tensors[name] = average_tensors([start[name], control[name], end[name]], bezier_weights)
            else:
                tensors[name] = average_tensors([start[name], end[name]], [1 - t, t])
        return tensors


def loss_barrier(
    start: nn.Module,
    end: nn.Module,
    data: Batches,
    loader: Batches | None = None,
    **options: Unpack[BarrierOptions],
) -> Barrier:
    """Measure the loss along the straight line between two networks.

    Parameters
    ----------
    start : torch.nn.Module
        The first network.
    end : torch.nn.Module
        A network of the same architecture.
    data : DataLoader, list of batches, or one batch
        Inputs and targets to evaluate on.
    loader : DataLoader, list of batches or None, default=None
        The training data. Required with batch normalization, whose statistics are recomputed.
    **options
        Keyword arguments of `Curve.barrier`.

    Returns
    -------
    Barrier
        The losses and the height of the barrier.

    Examples
    --------
    >>> data = (torch.randn(8, 2), torch.randn(8))
    >>> loss_barrier(nn.Linear(2, 1), nn.Linear(2, 1), data, outputs="values").height < 1e-6  # a convex loss
    True
    """
    return Curve(start, end).barrier(data, loader, **options)
