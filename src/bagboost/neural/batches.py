"""Reading a user's batches, and moving them to a network's device and precision."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset

# A DataLoader, a list of batches, or one batch: an array, (inputs..., targets), or a mapping.
Batches: TypeAlias = Iterable[object]

Value = TypeVar("Value")


class Batch(NamedTuple):
    """The arguments of one forward pass, and its targets."""

    args: tuple[object, ...]
    kwargs: dict[str, object]
    target: object = None

    def move_to_model(self, model: nn.Module) -> "Batch":
        """Return the batch with its inputs on the device and in the precision of `model`."""
        reference = get_reference_weight(model)
        return Batch(_move_inputs(self.args, reference), _move_inputs(self.kwargs, reference), self.target)

    def run_model(self, model: nn.Module) -> Tensor:
        args, kwargs, _ = self.move_to_model(model)
        return get_output_tensor(model(*args, **kwargs))


def iterate_batches(data: Batches, *, needs_targets: bool = False) -> Iterator[Batch]:
    """Yield the batches of a loader or a list. An array, a tuple or a mapping is a single batch."""
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        raise TypeError(f"Expected batches, but got a {type(data).__name__}; wrap it in a DataLoader.")
    batch = None
    for item in [data] if is_single_batch(data) else data:
        batch = _parse_batch(item)
        if needs_targets and batch.target is None:
            raise ValueError(
                "Targets are needed: a batch must be (inputs, targets) or have the key 'labels'."
            )
        yield batch
    if batch is None:
        raise ValueError("The data has no batches. A generator can be read only once; pass a DataLoader.")


def is_single_batch(data: Batches) -> bool:
    return isinstance(data, tuple | Mapping) or hasattr(data, "__array__")


def get_reference_weight(model: nn.Module) -> Tensor | None:
    """Return the first floating-point tensor of `model`; inputs are given its device and dtype."""
    tensors = chain(model.parameters(), model.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)


def get_output_tensor(output: object) -> Tensor:
    tensor = getattr(output, "logits", output)
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"A network must return a tensor, or an object with `logits`; got a {type(output).__name__}. "
            "Wrap it in a module that selects the tensor."
        )
    return tensor


def as_tensor(values: object) -> Tensor:
    return values if isinstance(values, Tensor) else torch.tensor(np.ascontiguousarray(values))


def _parse_batch(item: object) -> Batch:
    if isinstance(item, Mapping):
        return Batch(
            (), {name: value for name, value in item.items() if name != "labels"}, item.get("labels")
        )
    if not isinstance(item, tuple | list):
        return Batch((item,), {})
    has_target = len(item) > 1
    inputs = item[:-1] if has_target else item
    target = item[-1] if has_target else None
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        return Batch((), dict(inputs[0]), target)
    if len(inputs) == 1 and type(inputs[0]) in (tuple, list):
        inputs = inputs[0]
    return Batch(tuple(inputs), {}, target)


def _move_inputs(value: Value, reference: Tensor | None) -> Value:
    """Convert the arrays in a nested structure to tensors like `reference`."""
    moved: object = value
    if hasattr(value, "__array__"):
        tensor = as_tensor(value)
        if reference is not None:
            tensor = tensor.to(
                reference.device, reference.dtype if tensor.is_floating_point() else tensor.dtype
            )
        moved = tensor
    elif isinstance(value, Mapping):
        moved = {name: _move_inputs(item, reference) for name, item in value.items()}
    elif isinstance(value, tuple | list) and type(value) in (tuple, list):
        moved = type(value)(_move_inputs(item, reference) for item in value)
    elif reference is not None and hasattr(value, "to"):
        moved = value.to(reference.device)
    return cast(Value, moved)
