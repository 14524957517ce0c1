"""Copying, comparing and averaging whole networks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain

import torch
from torch import Tensor, nn


def as_network_list(models: Iterable[nn.Module], parameter_name: str) -> list[nn.Module]:
    """Return `models` as a list, after checking that it holds at least one module and nothing else."""
    if isinstance(models, nn.Module) and not isinstance(models, nn.ModuleList):
        raise TypeError(f"'{parameter_name}' must be a list of networks; got one {type(models).__name__}.")
    models = list(models)
    if not models:
        raise ValueError(f"'{parameter_name}' is empty; pass at least one network.")
    for index, model in enumerate(models):
        if not isinstance(model, nn.Module):
            raise TypeError(f"{parameter_name}[{index}] is a {type(model).__name__}, not a torch.nn.Module.")
    return models


def copy_network(model: nn.Module) -> nn.Module:
    """Return an independent copy in evaluation mode, without gradients."""
    copied = deepcopy(model).eval()
    copied.zero_grad()
    return copied


@contextmanager
def use_evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Disable training mode and gradients. On exit, every layer returns to its previous mode."""
    training_modules = [module for module in model.modules() if module.training]
    if training_modules:
        model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training_modules:
            module.training = True


def get_named_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Return the parameters and buffers by name. A tied tensor is listed once."""
    return dict(chain(model.named_parameters(), model.named_buffers()))


def check_same_shapes(models: Sequence[nn.Module]) -> None:
    first_shapes, *other_shapes = map(_get_shapes, models)
    for index, shapes in enumerate(other_shapes, 1):
        for name in first_shapes | shapes:
            if first_shapes.get(name) != shapes.get(name):
                raise ValueError(
                    f"The networks must have one architecture, but '{name}' is "
                    f"{first_shapes.get(name, 'missing')} in network 0 and {shapes.get(name, 'missing')} in "
                    f"network {index}. Use an Ensemble."
                )


def _get_shapes(model: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in get_named_tensors(model).items()}


def promote_to_float32(tensor: Tensor) -> Tensor:
    """Return `tensor` in at least float32: half-precision sums lose the differences between networks."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def average_tensors(tensors: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """Return the mean for `weights` that sum to 1, in the first tensor's dtype and on its device.

    Integer tensors, such as counters and indices, are copied from the first.
    """
    first = tensors[0]
    if not (first.is_floating_point() or first.is_complex()):
        return first.clone()
    terms = [
        weight * promote_to_float32(tensor).to(first.device)
        for tensor, weight in zip(tensors, weights, strict=True)
        if weight
    ]
    return sum(terms[1:], terms[0]).to(first.dtype)
