"""Running several networks on one batch: in one vectorized call if they are alike, and else sequentially."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from bagboost.neural.batches import Batch, get_output_tensor, get_reference_weight
from bagboost.neural.networks import get_named_tensors

# On a CPU, vectorization saves only the overhead of calling each layer, which matters for many small calls.
_MIN_CPU_NETWORKS = 8
_MAX_CPU_MULTIPLICATIONS = 2_000_000  # per network and batch
_MODULE_REGISTRIES = frozenset({"_parameters", "_buffers", "_modules"})
_SCALAR_TYPES = (bool, int, float, str, type(None), torch.dtype, torch.device)


class EnsembleRunner:
    """Use it for one pass over the data: the stacked weights are a copy, which does not follow updates."""

    def __init__(self, networks: Sequence[nn.Module], vectorize: bool | Literal["auto"]) -> None:
        self._networks = networks
        self._requires_vectorization = vectorize is True
        self._is_undecided = vectorize == "auto"
        self._first_batch_size = 0
        self._stacked_weights = _stack_weights(networks) if self._requires_vectorization else None
        if self._requires_vectorization and self._stacked_weights is None:
            raise ValueError("vectorize=True needs members that differ only in the values of their weights.")

    def compute_outputs(self, batch: Batch) -> Tensor:
        """Return [network, row, ...], on the device of the first network."""
        # On a single batch, stacking costs more than it saves, so "auto" waits for the second.
        if self._is_undecided and self._first_batch_size:
            self._is_undecided = False
            if _should_vectorize(self._networks, self._first_batch_size):
                self._stacked_weights = _stack_weights(self._networks)
        if self._stacked_weights is not None:
            try:
                return _run_vectorized(self._networks[0], self._stacked_weights, batch)
            except (RuntimeError, ValueError):
                # Recurrent layers and data-dependent branches cannot be vectorized. Other errors recur below.
                if self._requires_vectorization:
                    raise
                self._stacked_weights = None
        outputs = _run_sequentially(self._networks, batch)
        self._first_batch_size = self._first_batch_size or len(outputs[0])
        return torch.stack([output.to(outputs[0].device) for output in outputs])


def _run_vectorized(template: nn.Module, stacked_weights: dict[str, Tensor], batch: Batch) -> Tensor:
    args, kwargs, _ = batch.move_to_model(template)
    run_all = vmap(lambda weights: get_output_tensor(functional_call(template, weights, args, kwargs)))
    return run_all(stacked_weights)


def _run_sequentially(networks: Sequence[nn.Module], batch: Batch) -> list[Tensor]:
    outputs: list[Tensor] = []
    moved_batches: dict[tuple[torch.device, torch.dtype] | None, Batch] = {}
    for index, network in enumerate(networks):
        weight = get_reference_weight(network)
        placement = None if weight is None else (weight.device, weight.dtype)
        if placement not in moved_batches:
            moved_batches[placement] = batch.move_to_model(network)
        args, kwargs, _ = moved_batches[placement]
        outputs.append(get_output_tensor(network(*args, **kwargs)))
        if outputs[-1].shape != outputs[0].shape:
            raise ValueError(
                f"Member {index} returns an output of shape {tuple(outputs[-1].shape)}, "
                f"but member 0 returns {tuple(outputs[0].shape)}."
            )
    return outputs


def _should_vectorize(networks: Sequence[nn.Module], batch_size: int) -> bool:
    reference = get_reference_weight(networks[0])
    if reference is None or len(networks) == 1:
        return False
    if reference.device.type != "cpu":
        return True
    weights = list(networks[0].parameters())
    is_small = batch_size * sum(map(Tensor.numel, weights)) <= _MAX_CPU_MULTIPLICATIONS
    return is_small and len(networks) >= _MIN_CPU_NETWORKS and all(weight.ndim <= 2 for weight in weights)


def _stack_weights(networks: Sequence[nn.Module]) -> dict[str, Tensor] | None:
    """Return None unless the first network's code, run with another's weights, equals that network."""
    first_architecture, *other_architectures = map(_describe_architecture, networks)
    if any(architecture != first_architecture for architecture in other_architectures):
        return None
    all_tensors = [get_named_tensors(network) for network in networks]
    return {name: torch.stack([tensors[name] for tensors in all_tensors]) for name in all_tensors[0]}


def _describe_architecture(network: nn.Module) -> list[object]:
    """Return a comparable description of everything in `network` except the values of its tensors."""
    description: list[object] = []
    for name, layer in network.named_modules(remove_duplicate=False):
        settings = {key: value for key, value in vars(layer).items() if key not in _MODULE_REGISTRIES}
        description.append((name, type(layer), _describe_setting(settings)))
    for name, tensor in get_named_tensors(network).items():
        description.append((name, tensor.shape, tensor.dtype, tensor.device))
    return description


def _describe_setting(value: object) -> object:
    """Scalars and containers compare by value; other objects, such as unregistered tensors, by identity."""
    if isinstance(value, _SCALAR_TYPES):
        return value
    if isinstance(value, dict):
        return {key: _describe_setting(item) for key, item in value.items()} if value else ()
    if isinstance(value, tuple | list | set):
        return [_describe_setting(item) for item in value]
    return (id(value),)
