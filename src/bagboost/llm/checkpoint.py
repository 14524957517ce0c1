"""A saved model whose tensors are read one at a time, under names that are comparable between checkpoints."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open

from bagboost.llm.vocabulary import check_same_vocabulary
from bagboost.typing import FilePath

WEIGHTS_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
TOKENIZER_FILES = (
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*tokens*.json",
    "*.model",
    "*.tiktoken",
    "chat_template.*",
)
CONFIG_FILES = ("config.json", "generation_config.json", "*processor_config.json")
# Models can differ in these settings and still have equal tensor shapes.
_COMPARED_SETTINGS = ("model_type", "num_attention_heads", "id2label")


class Checkpoint:
    """A model directory or hub name.

    A model may be saved with or without the prefix of its base model, and a tied tensor under any of its
    names. The methods take canonical names, which `stored_names` maps to the names in the files.
    """

    def __init__(self, source: FilePath) -> None:
        self.name = str(source)
        self.directory = _resolve_directory(source)
        self._tensor_paths = self._list_tensor_paths()
        self.config = transformers.AutoConfig.from_pretrained(self.directory, trust_remote_code=False)
        if getattr(self.config, "quantization_config", None):
            raise ValueError(f"{self.name} is quantized; merge the full-precision models, then quantize.")
        empty_model = _build_empty_model(self.config, self.name)
        prefix = f"{empty_model.base_model_prefix}."
        names_by_tensor_id: dict[int, str] = {}
        canonical_names: dict[str, str] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}  # of the tensors that the architecture needs
        for full_name, tensor in empty_model.state_dict(keep_vars=True).items():
            name = full_name.removeprefix(prefix)
            canonical_names[name] = names_by_tensor_id.setdefault(id(tensor), name)
            self.shapes[canonical_names[name]] = tuple(tensor.shape)
        self.stored_names: dict[str, list[str]] = {}
        for stored_name in self._tensor_paths:
            name = stored_name.removeprefix(prefix)
            self.stored_names.setdefault(canonical_names.get(name, name), []).append(stored_name)

    def read_tensor(self, name: str) -> torch.Tensor:
        first, *tied_copies = map(self._read_stored_tensor, self.stored_names[name])
        if not all(torch.equal(first, tied_copy) for tied_copy in tied_copies):
            raise ValueError(
                f"The config of {self.name} ties {' and '.join(self.stored_names[name])}, but they differ; "
                "set tie_word_embeddings to false in every model's config.json."
            )
        return first

    def get_shape_and_dtype(self, name: str) -> tuple[tuple[int, ...], torch.dtype]:
        stored_name = self.stored_names[name][0]
        with safe_open(self._tensor_paths[stored_name], "pt") as file:
            memory_mapped = file.get_tensor(stored_name)
            return tuple(memory_mapped.shape), memory_mapped.dtype

    def has_tokenizer(self) -> bool:
        return any(any(self.directory.glob(pattern)) for pattern in ("tokenizer.json", "vocab.*", "*.model"))

    def _read_stored_tensor(self, stored_name: str) -> torch.Tensor:
        # The pages of a memory-mapped file would count toward this process's memory.
        with safe_open(self._tensor_paths[stored_name], "pt", backend="pread") as file:
            return file.get_tensor(stored_name)

    def _list_tensor_paths(self) -> dict[str, Path]:
        if (self.directory / WEIGHTS_FILE).is_file():
            file_names = [WEIGHTS_FILE]
        elif (self.directory / INDEX_FILE).is_file():
            weight_map = json.loads((self.directory / INDEX_FILE).read_bytes())["weight_map"]
            file_names = sorted(set(weight_map.values()))
        else:
            raise FileNotFoundError(
                f"{self.name} has no {WEIGHTS_FILE}. Save the full model with save_pretrained; "
                "an adapter must first be merged into its base model."
            )
        paths: dict[str, Path] = {}
        for file_name in file_names:
            try:
                with safe_open(self.directory / file_name, "pt", backend="pread") as file:
                    paths |= dict.fromkeys(file.offset_keys(), self.directory / file_name)
            except SafetensorError as error:
                raise ValueError(
                    f"{file_name} in {self.name} is corrupt ({error}); save or download it again."
                ) from error
        return paths


def list_shared_tensors(checkpoints: Sequence[Checkpoint]) -> list[str]:
    """Return the names to merge, after checking that the models have one architecture and one vocabulary."""
    first = checkpoints[0]
    for other in checkpoints[1:]:
        _check_same_architecture(first, other)
    for name in first.shapes:
        incomplete = [checkpoint.name for checkpoint in checkpoints if name not in checkpoint.stored_names]
        if 0 < len(incomplete) < len(checkpoints):
            raise ValueError(
                f"{incomplete[0]} lacks the tensor '{name}'; load it and save it again with save_pretrained."
            )
    with_tokenizers = [checkpoint for checkpoint in checkpoints if checkpoint.has_tokenizer()]
    if len(with_tokenizers) > 1:
        vocabularies = [
            transformers.AutoTokenizer.from_pretrained(
                checkpoint.directory, trust_remote_code=False
            ).get_vocab()
            for checkpoint in with_tokenizers
        ]
        check_same_vocabulary(vocabularies, [checkpoint.name for checkpoint in with_tokenizers])
    # Any other tensor that only some files hold is unused, such as the attention masks in old GPT-2 files.
    return [
        name
        for name in first.stored_names
        if all(name in checkpoint.stored_names for checkpoint in checkpoints)
    ]


def _check_same_architecture(first: Checkpoint, other: Checkpoint) -> None:
    settings = [
        (name, getattr(first.config, name, None), getattr(other.config, name, None))
        for name in _COMPARED_SETTINGS
    ]
    shapes = [
        (name, first.shapes.get(name, "missing"), other.shapes.get(name, "missing"))
        for name in first.shapes | other.shapes
    ]
    for name, first_value, other_value in settings + shapes:
        if first_value != other_value:
            raise ValueError(
                f"Merging needs one architecture, but '{name}' is {first_value} in {first.name} and "
                f"{other_value} in {other.name}. TokenEnsemble combines different architectures."
            )


def _resolve_directory(source: FilePath) -> Path:
    """Return the local directory of a model, and download it first if `source` is a hub name."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"Pass a directory or hub name, not a {type(source).__name__}; call save_pretrained first."
        )
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if (
        not isinstance(source, str)
        or path.exists()
        or source.startswith((".", "/", "~"))
        or source.count("/") > 1
    ):
        raise FileNotFoundError(f"There is no model directory {source}.")
    patterns = ["model*.safetensors", INDEX_FILE, *CONFIG_FILES, *TOKENIZER_FILES]
    return Path(snapshot_download(source, allow_patterns=patterns, ignore_patterns="*/*"))


def _build_empty_model(config: transformers.PretrainedConfig, name: str) -> transformers.PreTrainedModel:
    """Return the model on the meta device, where tensors have shapes but no storage."""
    architecture = getattr(transformers, (config.architectures or ["AutoModel"])[0], None)
    if architecture is None:
        raise ValueError(f"{name} is a {config.architectures[0]}, which transformers does not define.")
    with torch.device("meta"):
        return getattr(architecture, "from_config", architecture)(config)
