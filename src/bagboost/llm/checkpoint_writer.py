"""Writing a model directory atomically, one shard at a time."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import torch
from safetensors.torch import save_file

from bagboost.llm.checkpoint import INDEX_FILE, WEIGHTS_FILE


def check_output_directory(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"The output {path} already exists; choose another name, or remove it first.")


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, and rename it to `path` if the block succeeds."""
    path = path.resolve()
    temporary_directory = path.with_name(f".{uuid4().hex}.partial")
    temporary_directory.mkdir(parents=True)
    try:
        yield temporary_directory
        if path.exists():
            path.rmdir()
        temporary_directory.rename(path)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def write_tensors(directory: Path, tensors: Iterable[tuple[str, torch.Tensor]], max_shard_size: int) -> None:
    """Write the layout of `save_pretrained`. A tensor above `max_shard_size` bytes is a shard by itself."""
    shard_contents: list[list[str]] = []
    pending: dict[str, torch.Tensor] = {}
    pending_size = 0
    total_size = 0

    def write_shard() -> None:
        nonlocal pending_size
        save_file(pending, directory / str(len(shard_contents)), {"format": "pt"})
        shard_contents.append(list(pending))
        pending.clear()
        pending_size = 0

    for name, tensor in tensors:
        if pending and pending_size + tensor.nbytes > max_shard_size:
            write_shard()
        pending[name] = tensor
        pending_size += tensor.nbytes
        total_size += tensor.nbytes
        del tensor  # so that writing the shard frees it before the next one is computed
        if pending_size >= max_shard_size:
            write_shard()
    if pending:
        write_shard()
    _name_shards(directory, shard_contents, total_size)


def _name_shards(directory: Path, shard_contents: list[list[str]], total_size: int) -> None:
    """Rename the shards, whose names include their count, and write the index if there are several."""
    n_shards = len(shard_contents)
    weight_map: dict[str, str] = {}
    for index, tensor_names in enumerate(shard_contents):
        file_name = WEIGHTS_FILE if n_shards == 1 else f"model-{index + 1:05d}-of-{n_shards:05d}.safetensors"
        (directory / str(index)).rename(directory / file_name)
        weight_map |= dict.fromkeys(tensor_names, file_name)
    if n_shards > 1:
        shard_index = {"metadata": {"total_size": total_size}, "weight_map": weight_map}
        (directory / INDEX_FILE).write_text(json.dumps(shard_index, indent=2))
