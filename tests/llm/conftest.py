import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
_ATTENTION = {"num_attention_heads": 2, "max_position_embeddings": 64}
_GROUPED = _ATTENTION | {"intermediate_size": 24, "num_key_value_heads": 1}
_ARCHITECTURE_CONFIGS = {
    "gpt2": _ATTENTION,
    "llama": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": 4},
    "mixtral": _GROUPED | {"num_local_experts": 2, "num_experts_per_tok": 1},
    "mamba": {},
}


@pytest.fixture(scope="session")
def make_byte_tokenizer():
    """A factory of tokenizers with an end token (id 0) and one token per byte."""

    def build_tokenizer(reverse=False):
        tokens = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet(), reverse=reverse)]
        tokenizer = Tokenizer(models.BPE({token: token_id for token_id, token in enumerate(tokens)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")

    return build_tokenizer


@pytest.fixture(scope="session")
def make_tiny_model():
    """A factory of small models with real architectures and random weights."""

    def build_model(architecture="gpt2", seed=0, **overrides):
        torch.manual_seed(seed)
        tokens = {"vocab_size": 257, "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
        config = AutoConfig.for_model(
            architecture, **_SIZES | _ARCHITECTURE_CONFIGS[architecture] | tokens | overrides
        )
        return AutoModelForCausalLM.from_config(config).eval()

    return build_model
