"""Merging fine-tuned versions of one base model into one model, a tensor at a time."""

import json
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypedDict, Unpack

import numpy as np
import torch

from bagboost.estimators.base.param_validation import (
    FRACTION,
    NONE,
    ParameterConstraint,
    check_parameters,
    make_integer_range,
    make_real_range,
)
from bagboost.exceptions import find_stack_level
from bagboost.llm.checkpoint import CONFIG_FILES, TOKENIZER_FILES, Checkpoint, list_shared_tensors
from bagboost.llm.checkpoint_writer import check_output_directory, create_directory_atomically, write_tensors
from bagboost.llm.tensor_merges import (
    compute_cosine,
    compute_weighted_sum,
    interpolate_spherically,
    merge_ties_deltas,
)
from bagboost.meta.aggregation.weights import normalize_estimator_weights
from bagboost.typing import ArrayLike, FilePath

# It receives one flat tensor per model, read lazily. If there is a base model, its tensor comes first.
MergeFunction: TypeAlias = Callable[[Iterator[np.ndarray]], np.ndarray]

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_CONSTRAINTS = {
    "density": FRACTION,
    "dtype": ParameterConstraint(lambda value: value in _DTYPES, ", ".join(map(str, _DTYPES))) | NONE,
    "max_shard_size": make_integer_range(1),
    "scale": ParameterConstraint(make_real_range(-np.inf).accepts, "a number"),
    "t": make_real_range(0, 1),
}
_MIN_RELATED_COSINE = 0.1


class OutputOptions(TypedDict, total=False):
    dtype: torch.dtype | None
    max_shard_size: int


def merge_linear(
    models: Sequence[FilePath],
    output: FilePath,
    weights: "ArrayLike | None" = None,
    *,
    base: FilePath | None = None,
    scale: float = 1.0,
    **options: Unpack[OutputOptions],
) -> Path:
    """Merge models by the weighted mean of their weights, or by task arithmetic.

    Parameters
    ----------
    models : list of str or path-like
        Directories or hub names of models with one architecture, saved as safetensors.
    output : str or path-like
        A new or empty directory. It appears only when it is complete.
    weights : array-like of shape (n_models,) or None, default=None
        Weight of each model. None weights them equally.
    base : str, path-like or None, default=None
        If given, the result is `base` plus `scale` times the mean difference from it.
    scale : float, default=1.0
        `len(models)` sums the differences, and a negative value subtracts them. Requires `base`.
    **options
        `dtype` of the result, by default that of each tensor in the first model, and `max_shard_size` in
        bytes (default 1,000,000,000), which bounds memory.

    Returns
    -------
    pathlib.Path
        The output directory, which `from_pretrained` loads.

    References
    ----------
    G. Ilharco et al., "Editing models with task arithmetic", 2023.

    Examples
    --------
    A tiny model stands in for two fine-tuned ones:

    >>> from transformers import GPT2Config, GPT2Model
    >>> config = GPT2Config(n_embd=8, n_layer=1, n_head=1)
    >>> GPT2Model(config).save_pretrained("linear/model")
    >>> merge_linear(["linear/model", "linear/model"], "linear/merged", weights=[2, 1]).name
    'merged'
    """
    check_parameters("merge_linear", {"scale": scale}, _CONSTRAINTS)
    normalized_weights = normalize_estimator_weights(weights, _count_models(models)).tolist()
    merge: MergeFunction = partial(compute_weighted_sum, factors=normalized_weights)
    if base is not None:
        merge = partial(_merge_deltas, merge, scale)
    elif scale != 1:
        raise ValueError("'scale' multiplies the difference from a base model; pass that model as 'base'.")
    return _merge_checkpoints(models, base, output, merge, **options)


def merge_slerp(
    models: Sequence[FilePath], output: FilePath, t: float = 0.5, **options: Unpack[OutputOptions]
) -> Path:
    """Merge two models by spherical linear interpolation of each tensor.

    Parameters
    ----------
    models : list of str or path-like
        Directories or hub names of two models with one architecture.
    output : str or path-like
        A new or empty directory.
    t : float, default=0.5
        Position on the arc, from 0 for the first model to 1 for the second.
    **options
        `dtype` and `max_shard_size`; see `merge_linear`.

    Returns
    -------
    pathlib.Path
        The output directory.

    Examples
    --------
    A tiny model stands in for two fine-tuned ones:

    >>> from transformers import GPT2Config, GPT2Model
    >>> config = GPT2Config(n_embd=8, n_layer=1, n_head=1)
    >>> GPT2Model(config).save_pretrained("slerp/model")
    >>> merge_slerp(["slerp/model", "slerp/model"], "slerp/merged", t=0.3).name
    'merged'
    """
    check_parameters("merge_slerp", {"t": t}, _CONSTRAINTS)
    if _count_models(models) != 2:
        raise ValueError(f"SLERP merges two models; got {len(models)}. Use merge_linear or merge_ties.")

    def interpolate_pair(tensors: Iterator[np.ndarray]) -> np.ndarray:
        start, end = tensors
        return interpolate_spherically(start, end, t)

    return _merge_checkpoints(models, None, output, interpolate_pair, **options)


def merge_ties(
    models: Sequence[FilePath],
    output: FilePath,
    weights: "ArrayLike | None" = None,
    *,
    base: FilePath,
    density: float = 0.2,
    scale: float = 1.0,
    **options: Unpack[OutputOptions],
) -> Path:
    """Merge fine-tuned models by TIES: trim their differences from the base, elect signs, and average.

    Parameters
    ----------
    models : list of str or path-like
        Directories or hub names of fine-tuned versions of `base`.
    output : str or path-like
        A new or empty directory.
    weights : array-like of shape (n_models,) or None, default=None
        Weight of each model. None weights them equally.
    base : str or path-like
        The model that they were fine-tuned from.
    density : float, default=0.2
        Fraction of each tensor's differences that is retained, by magnitude.
    scale : float, default=1.0
        Factor of the merged difference.
    **options
        `dtype` and `max_shard_size`; see `merge_linear`.

    Returns
    -------
    pathlib.Path
        The output directory.

    References
    ----------
    P. Yadav et al., "TIES-Merging: resolving interference when merging models", 2023.

    Examples
    --------
    A tiny model stands in for two fine-tuned ones:

    >>> from transformers import GPT2Config, GPT2Model
    >>> config = GPT2Config(n_embd=8, n_layer=1, n_head=1)
    >>> GPT2Model(config).save_pretrained("ties/model")
    >>> merge_ties(["ties/model", "ties/model"], "ties/merged", base="ties/model").name
    'merged'
    """
    check_parameters("merge_ties", {"density": density, "scale": scale}, _CONSTRAINTS)
    if base is None:
        raise ValueError("TIES merges the differences from a base model; pass that model as 'base'.")
    normalized_weights = normalize_estimator_weights(weights, _count_models(models)).tolist()
    merge = partial(merge_ties_deltas, weights=normalized_weights, density=density)
    return _merge_checkpoints(models, base, output, partial(_merge_deltas, merge, scale), **options)


def _count_models(models: Sequence[FilePath]) -> int:
    if not isinstance(models, list | tuple) or not models:
        raise TypeError(f"'models' must be a list of directories or hub names; got {models!r}.")
    return len(models)


def _merge_deltas(merge: MergeFunction, scale: float, tensors: Iterator[np.ndarray]) -> np.ndarray:
    """Return the first tensor plus `scale` times the merged differences of the others from it."""
    base = next(tensors)
    merged_delta = merge(np.subtract(tensor, base, out=tensor) for tensor in tensors)
    return compute_weighted_sum([merged_delta, base], [scale, 1])


def _merge_checkpoints(
    models: Sequence[FilePath],
    base: FilePath | None,
    output: FilePath,
    merge: MergeFunction,
    *,
    dtype: torch.dtype | None = None,
    max_shard_size: int = 1_000_000_000,
) -> Path:
    check_parameters("a merge", {"dtype": dtype, "max_shard_size": max_shard_size}, _CONSTRAINTS)
    output = Path(output).expanduser()
    check_output_directory(output)
    tuned_checkpoints = [Checkpoint(source) for source in models]
    base_checkpoints = [] if base is None else [Checkpoint(base)]
    checkpoints = tuned_checkpoints + base_checkpoints
    template = checkpoints[0]
    names = list_shared_tensors(checkpoints)
    _warn_if_unrelated(checkpoints, names)
    inputs = base_checkpoints + tuned_checkpoints
    tensors = (
        (template.stored_names[name][0], _merge_tensor(name, template, inputs, merge, dtype))
        for name in names
    )
    with create_directory_atomically(output) as directory:
        _copy_config_files(checkpoints, directory, dtype)
        write_tensors(directory, tensors, max_shard_size)
    return output


def _merge_tensor(
    name: str,
    template: Checkpoint,
    inputs: Sequence[Checkpoint],
    merge: MergeFunction,
    dtype: torch.dtype | None,
) -> torch.Tensor:
    shape, stored_dtype = template.get_shape_and_dtype(name)
    if not stored_dtype.is_floating_point:
        return template.read_tensor(name)

    def read_flat_tensor(checkpoint: Checkpoint) -> np.ndarray:
        tensor = checkpoint.read_tensor(name)
        if tensor.shape != shape:
            raise ValueError(
                f"'{name}' is {shape} in {template.name} but {tuple(tensor.shape)} in {checkpoint.name}."
            )
        if not _is_finite(tensor):
            raise ValueError(f"'{name}' in {checkpoint.name} contains NaN or infinity; omit that model.")
        return tensor.to(torch.promote_types(stored_dtype, torch.float32)).numpy().ravel()

    merged = torch.from_numpy(merge(map(read_flat_tensor, inputs))).reshape(shape).to(dtype or stored_dtype)
    if not _is_finite(merged):
        raise ValueError(
            f"The merged '{name}' overflows {merged.dtype}; pass dtype=torch.float32 or lower 'scale'."
        )
    return merged


def _is_finite(tensor: torch.Tensor) -> bool:
    return not tensor.numel() or all(extreme.isfinite() for extreme in tensor.aminmax())


def _warn_if_unrelated(checkpoints: Sequence[Checkpoint], names: Sequence[str]) -> None:
    """Fine-tuning barely rotates a weight matrix, while separately trained ones are nearly orthogonal."""
    first = checkpoints[0]
    matrix_names = [name for name in names if len(first.shapes.get(name, ())) == 2]
    if not matrix_names:
        return
    median_name = sorted(matrix_names, key=lambda name: np.prod(first.shapes[name]))[len(matrix_names) // 2]
    first_matrix, *other_matrices = (
        checkpoint.read_tensor(median_name).float().numpy().ravel() for checkpoint in checkpoints
    )
    for checkpoint, matrix in zip(checkpoints[1:], other_matrices, strict=True):
        if first_matrix.shape == matrix.shape and compute_cosine(first_matrix, matrix) < _MIN_RELATED_COSINE:
            warnings.warn(
                f"{first.name} and {checkpoint.name} do not come from one base ('{median_name}' is "
                "unrelated), so their merge will predict poorly. Use TokenEnsemble.",
                stacklevel=find_stack_level(),
            )
            return


def _copy_config_files(checkpoints: Sequence[Checkpoint], directory: Path, dtype: torch.dtype | None) -> None:
    """Copy the configuration of the first model, and the first tokenizer that any model has."""
    first = checkpoints[0]
    tokenizer_source = next((checkpoint for checkpoint in checkpoints if checkpoint.has_tokenizer()), first)
    for source, patterns in ((first, CONFIG_FILES), (tokenizer_source, TOKENIZER_FILES)):
        paths = {path for pattern in patterns for path in source.directory.glob(pattern) if path.is_file()}
        for path in paths:
            shutil.copyfile(path, directory / path.name)
    if dtype is not None:
        config_path = directory / "config.json"
        config = json.loads(config_path.read_bytes())
        config["dtype"] = str(dtype).removeprefix("torch.")
        config.pop("torch_dtype", None)
        config_path.write_text(json.dumps(config, indent=2))
