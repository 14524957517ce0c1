"""Loading causal language models that can generate together, and finding their common limits."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from transformers import AutoModelForCausalLM, AutoTokenizer

from bagboost.llm.vocabulary import check_same_vocabulary
from bagboost.typing import FilePath

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

ModelSource: TypeAlias = "FilePath | tuple[PreTrainedModel, PreTrainedTokenizerBase]"

_TOKENIZER_OPTIONS = {"cache_dir", "local_files_only", "revision", "token", "trust_remote_code"}


def load_models(
    sources: Sequence[ModelSource], options: Mapping[str, object]
) -> tuple[list["PreTrainedModel"], "PreTrainedTokenizerBase"]:
    """Return the models, and the tokenizer of the first."""
    # Vocabularies are compared first, so that a mismatch is found before any weights are loaded.
    tokenizers = [_load_tokenizer(source, index, options) for index, source in enumerate(sources)]
    names = [
        f"model {index}" if isinstance(source, tuple | list) else str(source)
        for index, source in enumerate(sources)
    ]
    check_same_vocabulary([tokenizer.get_vocab() for tokenizer in tokenizers], names)
    models = [_load_model(source, name, options) for source, name in zip(sources, names, strict=True)]
    return models, tokenizers[0]


def count_shared_logits(models: Sequence["PreTrainedModel"], tokenizer: "PreTrainedTokenizerBase") -> int:
    """Return the number of logits that are tokens. Output layers are often padded beyond the vocabulary."""
    vocabulary = tokenizer.get_vocab()
    output_sizes = [model.config.get_text_config().vocab_size for model in models]
    n_logits = min(max(vocabulary.values()) + 1, *output_sizes)
    if n_logits < min(tokenizer.vocab_size, max(output_sizes)) or 2 * n_logits < max(output_sizes):
        raise ValueError(
            f"The tokenizer has {len(vocabulary):,} tokens, but the models have {output_sizes}; "
            "pass each model with its own tokenizer."
        )
    return n_logits


def get_context_length(models: Sequence["PreTrainedModel"]) -> float:
    """Return the shortest context length, or infinity if no model has a limit."""
    limits = [getattr(model.config.get_text_config(), "max_position_embeddings", None) for model in models]
    return min((limit for limit in limits if limit and limit > 0), default=math.inf)


def _load_tokenizer(
    source: ModelSource, index: int, options: Mapping[str, object]
) -> "PreTrainedTokenizerBase":
    if isinstance(source, str | os.PathLike):
        tokenizer_options = {name: options[name] for name in _TOKENIZER_OPTIONS & options.keys()}
        return AutoTokenizer.from_pretrained(source, **tokenizer_options)
    if isinstance(source, tuple | list) and len(source) == 2 and hasattr(source[1], "get_vocab"):
        return source[1]
    raise TypeError(
        f"models[{index}] is a {type(source).__name__}. Pass a name, a directory or (model, tokenizer): "
        "each model's tokenizer is needed to check that the vocabularies agree."
    )


def _load_model(source: ModelSource, name: str, options: Mapping[str, object]) -> "PreTrainedModel":
    if isinstance(source, tuple | list):
        model = source[0]
    else:
        model = AutoModelForCausalLM.from_pretrained(source, **options)
    if not hasattr(model, "generate") or model.config.is_encoder_decoder:
        raise ValueError(f"{name} is a {type(model).__name__}, not a causal language model such as GPT-2.")
    return model
