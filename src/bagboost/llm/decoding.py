"""One decoding step: each model's logits from its cache, their combination, and the choice of a token."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    LogitsProcessorList,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from bagboost.estimators.base.param_validation import (
    FRACTION,
    NONE,
    check_parameters,
    make_integer_range,
    make_real_range,
)
from bagboost.random_state import draw_external_seed
from bagboost.typing import RandomState

if TYPE_CHECKING:
    from transformers import Cache, PreTrainedModel

_SAMPLING_CONSTRAINTS = {
    "repetition_penalty": make_real_range(0, open_below=True),
    "temperature": make_real_range(0),
    "top_k": make_integer_range(1) | NONE,
    "top_p": FRACTION,
}


def combine_logits(all_logits: Sequence[Tensor], weights: Sequence[float], rule: str) -> Tensor:
    """Return float32 log probabilities, on the first model's device, from each model's logits [..., token].

    These are the voting rules "soft" and "product", computed in log space and on the device.
    """
    device = all_logits[0].device
    # A model of weight 0 is skipped, because 0 times a masked logit is NaN.
    weighted = [
        (logits.to(device).float(), weight)
        for logits, weight in zip(all_logits, weights, strict=True)
        if weight
    ]
    if rule == "logits":
        return torch.stack([logits * weight for logits, weight in weighted]).sum(0).log_softmax(-1)
    log_weights = torch.tensor([weight for _, weight in weighted]).log().tolist()
    terms = [
        logits.log_softmax(-1).add_(log_weight)
        for (logits, _), log_weight in zip(weighted, log_weights, strict=True)
    ]
    total = terms.pop()
    for term in terms:
        total = torch.logaddexp(total, term)
    return total


class _CachedModel:
    """A model with the key-value cache of the tokens that it has processed."""

    def __init__(self, model: "PreTrainedModel") -> None:
        self._model = model
        self._cache: Cache = None
        self._forward_parameters = inspect.signature(model.forward).parameters

    def compute_logits(self, new_tokens: Tensor, attention_mask: Tensor) -> Tensor:
        """Return the logits after `new_tokens`. `attention_mask` also covers the cached tokens."""
        device = self._model.device
        position_ids = (attention_mask.cumsum(1) - 1).clamp_min(0)[:, -new_tokens.shape[1] :]
        optional_arguments = {"position_ids": position_ids.to(device), "logits_to_keep": 1}
        output = self._model(
            input_ids=new_tokens.to(device),
            attention_mask=attention_mask.to(device),
            cache=self._cache,
            use_cache=True,
            **{name: value for name, value in optional_arguments.items() if name in self._forward_parameters},
        )
        self._cache = getattr(output, "cache", None)
        if self._cache is None:
            raise ValueError(
                f"{type(self._model).__name__} returns no cache, so it cannot generate in an ensemble."
            )
        return output.logits[:, -1]

    def select_rows(self, rows: Tensor) -> None:
        self._cache.reorder_cache(rows.to(self._model.device))


class SequenceBatch:
    """Sequences that several models extend together. `tokens` is [sequence, position], padded on the left."""

    def __init__(self, models: Sequence["PreTrainedModel"], prompts: Sequence[Tensor]) -> None:
        self._models = [_CachedModel(model) for model in models]
        self._n_cached_tokens = 0
        prompt_masks = [torch.ones_like(prompt) for prompt in prompts]
        self._attention_mask = pad_sequence(prompt_masks, batch_first=True, padding_side="left")
        # The padding repeats a prompt's first token, so that the repetition penalty affects no other token.
        length = self._attention_mask.shape[1]
        self.tokens = torch.stack(
            [torch.cat([prompt[:1].repeat(length - len(prompt)), prompt]) for prompt in prompts]
        )

    @torch.no_grad()
    def compute_logits(self) -> list[Tensor]:
        """Process the new tokens, and return each model's logits for the next one."""
        new_tokens = self.tokens[:, self._n_cached_tokens :]
        self._n_cached_tokens = self.tokens.shape[1]
        return [model.compute_logits(new_tokens, self._attention_mask) for model in self._models]

    def append_tokens(self, tokens: Tensor) -> None:
        self.tokens = torch.cat([self.tokens, tokens[:, None]], 1)
        self._attention_mask = torch.cat(
            [self._attention_mask, torch.ones_like(self._attention_mask[:, :1])], 1
        )

    def select_rows(self, rows: list[int]) -> None:
        """Keep the sequences at `rows`, which may repeat."""
        self.tokens = self.tokens[rows]
        self._attention_mask = self._attention_mask[rows]
        for model in self._models:
            model.select_rows(torch.tensor(rows))


class TokenSampler:
    """Chooses tokens from the combined distribution. A temperature of 0 is greedy decoding."""

    def __init__(
        self,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        repetition_penalty: float = 1.0,
        random_state: RandomState = None,
    ) -> None:
        parameters = {
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "repetition_penalty": repetition_penalty,
            "random_state": random_state,
        }
        check_parameters("generate", parameters, _SAMPLING_CONSTRAINTS)
        self._is_greedy = temperature == 0
        self._seed = None if random_state is None else draw_external_seed(random_state)
        self._generator: torch.Generator | None = None
        self._processors = LogitsProcessorList()
        if repetition_penalty != 1:
            self._processors.append(RepetitionPenaltyLogitsProcessor(float(repetition_penalty)))
        if self._is_greedy:
            return
        self._processors.append(TemperatureLogitsWarper(float(temperature)))
        if top_k:
            self._processors.append(TopKLogitsWarper(int(top_k)))
        if top_p < 1:
            self._processors.append(TopPLogitsWarper(float(top_p)))

    def choose_tokens(self, history: Tensor, log_probabilities: Tensor) -> Tensor:
        """Return the next token of each sequence, on the CPU."""
        if log_probabilities.isnan().any():
            raise ValueError(
                "There is no next token: a model returned NaN, or the models exclude every token."
            )
        scores = self._processors(history.to(log_probabilities.device), log_probabilities)
        if self._is_greedy:
            return scores.argmax(-1).cpu()
        if self._generator is None and self._seed is not None:
            self._generator = torch.Generator(scores.device).manual_seed(self._seed)
        # Inverting the cumulative distribution takes one draw per row; torch.multinomial takes one per token.
        cumulative = scores.softmax(-1).cumsum(-1)
        draws = 1 - torch.rand(len(cumulative), 1, generator=self._generator, device=cumulative.device)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0].cpu()
