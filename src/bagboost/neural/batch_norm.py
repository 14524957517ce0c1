"""Recomputing batch normalization statistics for averaged weights."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Self

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.swa_utils import update_bn

from bagboost.neural.batches import Batch, Batches, iterate_batches
from bagboost.neural.networks import use_evaluation_mode


def get_running_statistics(model: nn.Module) -> list[torch.Tensor]:
    layers = [layer for layer in _list_batch_norm_layers(model) if layer.track_running_stats]
    return [statistic for layer in layers for statistic in (layer.running_mean, layer.running_var)]


def refresh_batch_norm(model: nn.Module, loader: Batches) -> None:
    """Recompute the running statistics of batch normalization in place, with dropout disabled.

    If the pass fails, the statistics are restored.

    Parameters
    ----------
    model : torch.nn.Module
        The network.
    loader : DataLoader, list of batches, or one batch
        The training data, which is read once.

    Examples
    --------
    >>> layer = nn.BatchNorm1d(1)
    >>> refresh_batch_norm(layer, torch.tensor([[1.0], [3.0]]))
    >>> layer.running_mean.item()
    2.0
    """
    layers = _list_batch_norm_layers(model)
    backups = [(layer.momentum, deepcopy(layer.state_dict())) for layer in layers]
    try:
        with use_evaluation_mode(model):
            update_bn(([batch] for batch in iterate_batches(loader)), _BatchNormAdapter(model, layers))
    except BaseException:
        for layer, (momentum, state) in zip(layers, backups, strict=True):
            layer.momentum = momentum
            layer.training = model.training
            layer.load_state_dict(state)
        raise


def has_differing_statistics(models: Sequence[nn.Module]) -> bool:
    """Whether an average of `models` needs new statistics. Equal ones were frozen on purpose, and stay."""
    first_statistics, *other_statistics = map(get_running_statistics, models)
    pairs = (
        pair for statistics in other_statistics for pair in zip(first_statistics, statistics, strict=True)
    )
    return any(not torch.equal(first, other.to(first)) for first, other in pairs)


def refresh_averaged_network(model: nn.Module, loader: Batches | None) -> None:
    """Call `refresh_batch_norm` on a network that needs it, or ask the user for `loader`."""
    if loader is None:
        raise ValueError(
            "The network has batch normalization, whose statistics are invalid for averaged weights. "
            "Pass the training data as `loader` to recompute them."
        )
    refresh_batch_norm(model, loader)


def _list_batch_norm_layers(model: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]


class _BatchNormAdapter(nn.Module):
    """Lets `update_bn` read any kind of batch, and puts only the batch-norm layers in training mode."""

    def __init__(self, model: nn.Module, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.model = model
        self.training = False
        self._layers = list(layers)

    def train(self, mode: bool = True) -> Self:
        for layer in self._layers:
            layer.training = mode
        return self

    def forward(self, batch: Batch) -> None:
        args, kwargs, _ = batch.move_to_model(self.model)
        self.model(*args, **kwargs)
