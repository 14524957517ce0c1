"""A training loop for each ensemble method, for users who do not have their own."""

import math
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain, count, islice
from typing import NoReturn, TypeAlias

import torch
from torch import nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from bagboost.estimators.base.param_validation import FRACTION, NONE, check_parameters, make_integer_range
from bagboost.neural.averaging import WeightAverage
from bagboost.neural.batches import Batches, is_single_batch, iterate_batches
from bagboost.neural.curves import Curve
from bagboost.neural.ensemble import Ensemble
from bagboost.neural.networks import get_named_tensors
from bagboost.neural.outputs import (
    LossFunction,
    OutputName,
    check_output_kind,
    compute_batch_loss,
    get_output_kind,
)
from bagboost.neural.schedules import GeometricSchedule, SnapshotSchedule, compute_cosine_factor
from bagboost.neural.seeding import SeedScope
from bagboost.random_state import draw_external_seed
from bagboost.typing import RandomState

NetworkOrFactory: TypeAlias = nn.Module | Callable[[], nn.Module]

_CONSTRAINTS = {"epochs": make_integer_range(1), "floor": FRACTION, "fraction": FRACTION}
_MIN_AVERAGED_CHECKPOINTS = 10
_DIVERGENCE_CHECK_INTERVAL = 100  # reading a loss synchronizes the device, and NaN weights stay NaN


@dataclass
class Trainer:
    """Trains networks and ensembles of networks.

    Parameters
    ----------
    loader : DataLoader, list of batches, or one batch
        The training inputs and targets.
    learning_rate : float, default=0.001
        Peak learning rate.
    optimizer : callable, default=AdamW
        `optimizer(parameters, lr=...)` creates the optimizer of each network.
    outputs : {"logits", "binary_logit", "probabilities", "values", "mean_variance"}, default="logits"
        What the networks return.
    loss : callable or None, default=None
        `loss(output, targets)` returns the mean over a batch. None is the default loss of `outputs`.
    device : str, torch.device or None, default=None
        Device that the networks are moved to. Batches follow their network.
    random_state : int, Generator or None, default=None
        Seed of new networks, dropout and the loader's shuffling. PyTorch's global state is restored.

    Examples
    --------
    >>> X = torch.randn(64, 4)
    >>> trainer = Trainer((X, (X[:, 0] > 0).long()), learning_rate=0.1, random_state=0)
    >>> len(trainer.deep_ensemble(lambda: nn.Linear(4, 2), epochs=5, n_estimators=3))
    3
    """

    loader: Batches
    _: KW_ONLY
    learning_rate: float = 1e-3
    optimizer: Callable[..., Optimizer] = AdamW
    outputs: OutputName = "logits"
    loss: LossFunction | None = None
    device: str | torch.device | None = None
    random_state: RandomState = None

    def __post_init__(self) -> None:
        _check_arguments(learning_rate=self.learning_rate, random_state=self.random_state)
        get_output_kind(self.outputs)
        if isinstance(self.loader, Iterator):
            raise TypeError("loader is read once per epoch, so it cannot be a generator; pass a DataLoader.")
        if not callable(self.optimizer):
            raise TypeError("'optimizer' must create a new optimizer per network, as torch.optim.SGD does.")

    def network(self, model: NetworkOrFactory, epochs: int) -> nn.Module:
        """Train one network with cosine annealing.

        Parameters
        ----------
        model : torch.nn.Module or callable
            A network, which is copied, or a function that creates one.
        epochs : int
            Number of passes over the data.

        Returns
        -------
        torch.nn.Module
            The trained network, in evaluation mode.
        """
        n_steps = self._count_steps(epochs)
        with self._enter_seed_scope() as seeds:
            return self._train_with_annealing(self._create_network(model, seeds), n_steps)

    def deep_ensemble(
        self, make_model: Callable[[], nn.Module], epochs: int, n_estimators: int = 5
    ) -> Ensemble:
        """Train networks independently, with different initial weights and batch orders.

        Parameters
        ----------
        make_model : callable
            A function that creates a network.
        epochs : int
            Number of passes over the data, per network.
        n_estimators : int, default=5
            Number of networks.

        Returns
        -------
        Ensemble
            The networks, in evaluation mode.
        """
        _check_arguments(n_estimators=n_estimators)
        if isinstance(make_model, nn.Module):
            raise TypeError("Members need different initial weights: pass a function that creates a network.")
        n_steps = self._count_steps(epochs)
        with self._enter_seed_scope() as seeds:
            networks = [
                self._train_with_annealing(self._create_network(make_model, seeds), n_steps)
                for _ in range(n_estimators)
            ]
        return Ensemble(networks, outputs=self.outputs).eval()

    def snapshot_ensemble(
        self, model: NetworkOrFactory, epochs: int, n_estimators: int = 5, last: int | None = None
    ) -> Ensemble:
        """Train one network in cosine cycles, and combine its snapshots.

        Parameters
        ----------
        model : torch.nn.Module or callable
            A network, which is copied, or a function that creates one.
        epochs : int
            Total number of passes over the data.
        n_estimators : int, default=5
            Number of cycles.
        last : int or None, default=None
            Number of most recent snapshots to keep. None keeps all.

        Returns
        -------
        Ensemble
            The snapshots, in evaluation mode.
        """
        _check_arguments(n_estimators=n_estimators)
        check_parameters("Trainer", {"last": last}, {"last": make_integer_range(1, n_estimators) | NONE})
        n_steps = self._count_steps(epochs)
        with self._enter_seed_scope() as seeds:
            network = self._create_network(model, seeds)
            schedule = SnapshotSchedule(network, self._create_optimizer(network), n_steps, n_estimators)
            self._run_steps(network, schedule, n_steps)
        return schedule.ensemble(last, outputs=self.outputs)

    def geometric_ensemble(self, trained: nn.Module, epochs: int, n_estimators: int = 5) -> Ensemble:
        """Collect networks near a trained one by fast geometric ensembling.

        Parameters
        ----------
        trained : torch.nn.Module
            A trained network, which is copied.
        epochs : int
            Maximum number of further passes over the data.
        n_estimators : int, default=5
            Number of cycles.

        Returns
        -------
        Ensemble
            The snapshots, in evaluation mode.
        """
        _check_arguments(n_estimators=n_estimators)
        n_half_cycles = 2 * n_estimators - 1  # no snapshot would follow the last rise
        half_cycle_steps = self._count_steps(epochs) // n_half_cycles
        if half_cycle_steps == 0:
            raise ValueError(
                f"{epochs} epochs have too few batches for {n_estimators} cycles; raise 'epochs'."
            )
        with self._enter_seed_scope() as seeds:
            network = self._create_network(trained, seeds)
            schedule = GeometricSchedule(network, self._create_optimizer(network), 2 * half_cycle_steps)
            self._run_steps(network, schedule, half_cycle_steps * n_half_cycles)
        return schedule.ensemble(outputs=self.outputs)

    def weight_average(
        self, model: NetworkOrFactory, epochs: int, fraction: float = 0.25, floor: float = 0.5
    ) -> nn.Module:
        """Train one network, and average its weights over the end of training.

        Parameters
        ----------
        model : torch.nn.Module or callable
            A network, which is copied, or a function that creates one.
        epochs : int
            Number of passes over the data.
        fraction : float, default=0.25
            Fraction of the steps, at the end, whose weights are averaged.
        floor : float, default=0.5
            Ratio of the learning rate during averaging to the initial one.

        Returns
        -------
        torch.nn.Module
            The network with the mean weights, in evaluation mode.
        """
        _check_arguments(fraction=fraction, floor=floor)
        n_steps = self._count_steps(epochs)
        n_averaging_steps = math.ceil(n_steps * fraction)
        n_annealing_steps = n_steps - n_averaging_steps
        interval = max(1, min(n_steps // epochs, n_averaging_steps // _MIN_AVERAGED_CHECKPOINTS))
        checkpoint_steps = range(n_steps, n_annealing_steps, -interval)
        with self._enter_seed_scope() as seeds:
            network = self._create_network(model, seeds)
            average = WeightAverage(network)

            def update_average(step: int) -> None:
                if step in checkpoint_steps:
                    average.update()

            compute_factor = partial(compute_cosine_factor, n_annealing_steps, floor)
            schedule = LambdaLR(self._create_optimizer(network), compute_factor)
            self._run_steps(network, schedule, n_steps, update_average)
            return average.network(self.loader)

    def curve(self, start: nn.Module, end: nn.Module, epochs: int) -> Curve:
        """Train a low-loss curve between two trained networks.

        Parameters
        ----------
        start : torch.nn.Module
            The first network.
        end : torch.nn.Module
            A network of the same architecture.
        epochs : int
            Number of passes over the data.

        Returns
        -------
        Curve
            The trained curve, in evaluation mode.
        """
        n_steps = self._count_steps(epochs)
        with self._enter_seed_scope() as seeds:
            return self._train_with_annealing(self._create_network(Curve(start, end), seeds), n_steps)

    def _count_steps(self, epochs: int) -> int:
        _check_arguments(epochs=epochs)
        loader = self.loader
        is_streamed = not isinstance(getattr(loader, "dataset", loader), Sized)
        if isinstance(loader, Sized) and not is_streamed and not is_single_batch(loader) and len(loader):
            return epochs * len(loader)
        return epochs * sum(1 for _ in iterate_batches(loader))

    @contextmanager
    def _enter_seed_scope(self) -> Iterator[SeedScope]:
        with SeedScope(None if self.random_state is None else draw_external_seed(self.random_state)) as seeds:
            seeds.seed_devices([torch.device("cpu")])
            if torch.cuda.is_initialized():
                seeds.seed_devices([torch.device("cuda", torch.cuda.current_device())])
            yield seeds

    def _create_network(self, model: NetworkOrFactory, seeds: SeedScope) -> nn.Module:
        """Return a new network on `self.device`, and seed the generators of the devices that it uses."""
        cpu_state = torch.get_rng_state()
        is_factory = callable(model) and not isinstance(model, nn.Module)
        network = model() if is_factory else model
        if not isinstance(network, nn.Module):
            raise TypeError(
                f"Expected a torch.nn.Module or a function that creates one; got a {type(network).__name__}."
            )
        if is_factory and seeds.seed_devices(_list_devices(network)):
            # The factory used a device whose generator was unseeded, so its weights are not reproducible.
            torch.set_rng_state(cpu_state)
            return self._create_network(model, seeds)
        network = deepcopy(network).to(self.device)
        seeds.seed_devices(_list_devices(network))
        return network

    def _create_optimizer(self, network: nn.Module) -> Optimizer:
        trainable_parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        return self.optimizer(trainable_parameters, lr=self.learning_rate)

    def _train_with_annealing(self, network: nn.Module, n_steps: int) -> nn.Module:
        schedule = LambdaLR(self._create_optimizer(network), partial(compute_cosine_factor, n_steps, 0.0))
        self._run_steps(network, schedule, n_steps)
        return network.eval()

    def _run_steps(
        self,
        network: nn.Module,
        schedule: LRScheduler,
        n_steps: int,
        after_step: Callable[[int], None] = lambda _: None,
    ) -> None:
        network.train().zero_grad()
        batches = chain.from_iterable(iterate_batches(self.loader, needs_targets=True) for _ in count())
        for step, batch in enumerate(islice(batches, n_steps), 1):
            output = batch.run_model(network)
            if step == 1 and self.loss is None:
                check_output_kind(output.detach()[None], self.outputs)
            loss = compute_batch_loss(output, batch, self.outputs, self.loss)
            if step % _DIVERGENCE_CHECK_INTERVAL == 1 and not loss.isfinite():
                _raise_divergence(step)
            loss.backward()
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
            after_step(step)
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            _raise_divergence(n_steps)


def _check_arguments(**arguments: object) -> None:
    check_parameters("Trainer", arguments, _CONSTRAINTS)


def _list_devices(network: nn.Module) -> list[torch.device]:
    return [tensor.device for tensor in get_named_tensors(network).values()]


def _raise_divergence(step: int) -> NoReturn:
    raise ValueError(
        f"Training reached NaN or infinity by step {step}. Check the data for missing values, "
        "or lower 'learning_rate'."
    )
