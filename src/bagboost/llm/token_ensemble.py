"""Language models that choose every token together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypedDict, Unpack, cast

import numpy as np
import torch
from torch import Tensor

from bagboost.estimators.base.param_validation import (
    NONE,
    check_parameters,
    make_integer_range,
    make_string_options,
)
from bagboost.llm.decoding import SequenceBatch, TokenSampler, combine_logits
from bagboost.llm.loading import ModelSource, count_shared_logits, get_context_length, load_models
from bagboost.meta.aggregation.weights import normalize_estimator_weights
from bagboost.typing import ArrayLike, RandomState

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Prompt: TypeAlias = str | Sequence[Mapping[str, object]]  # a text, or chat messages

_CONSTRAINTS = {
    "rule": make_string_options("mixture", "logits"),
    "max_new_tokens": make_integer_range(1),
    "n_samples": make_integer_range(1) | NONE,
    "window": make_integer_range(2),
}


class SamplingOptions(TypedDict, total=False):
    temperature: float
    top_k: int | None
    top_p: float
    repetition_penalty: float
    random_state: RandomState


class _Continuation(NamedTuple):
    sequence_index: int
    text: str
    is_finished: bool


class TokenEnsemble:
    """Causal language models with one vocabulary, whose next-token distributions are combined at every step.

    Parameters
    ----------
    models : list
        Hub names, directories or (model, tokenizer) pairs. Architectures and devices may differ. The first
        tokenizer encodes the prompts. The models are put in evaluation mode.
    weights : array-like of shape (n_models,) or None, default=None
        Weight of each model. None weights them equally.
    rule : {"mixture", "logits"}, default="mixture"
        "mixture" averages probabilities, so any model can propose a token. "logits" averages logits, so any
        model can veto one.
    **load_options
        Keyword arguments of `from_pretrained`, such as `dtype`.

    Attributes
    ----------
    tokenizer : transformers.PreTrainedTokenizerBase
        The tokenizer of the first model.
    max_length : float
        The shortest context length of the models; infinity if none has a limit.

    Examples
    --------
    >>> ensemble = TokenEnsemble(["openai-community/gpt2", "distilbert/distilgpt2"], weights=[2, 1])
    >>> ensemble.generate("The capital of Italy is", max_new_tokens=1)
    ' Rome'
    """

    def __init__(
        self,
        models: Sequence[ModelSource],
        weights: "ArrayLike | None" = None,
        *,
        rule: Literal["mixture", "logits"] = "mixture",
        **load_options: object,
    ) -> None:
        check_parameters("TokenEnsemble", {"rule": rule}, _CONSTRAINTS)
        if not isinstance(models, list | tuple) or not models:
            raise TypeError(
                f"'models' must be a list of names, directories or (model, tokenizer) pairs; got {models!r}."
            )
        self.rule = rule
        self.weights = normalize_estimator_weights(weights, len(models))
        self.models, self.tokenizer = load_models(models, load_options)
        self.max_length = get_context_length(self.models)
        self._n_logits = count_shared_logits(self.models, self.tokenizer)

    def generate(
        self,
        prompt: Prompt | Sequence[Prompt],
        max_new_tokens: int = 50,
        *,
        n_samples: int | None = None,
        stop: str | Sequence[str] = (),
        **sampling: Unpack[SamplingOptions],
    ) -> str | list[str] | list[list[str]]:
        """Generate a continuation.

        Parameters
        ----------
        prompt : str, list of chat messages, or list of prompts
            A list of prompts runs as one batch.
        max_new_tokens : int, default=50
            Maximum length of a continuation. It also ends at the end token of any model.
        n_samples : int or None, default=None
            If given, every prompt gets a list of this many continuations.
        stop : str or sequence of str, default=()
            A continuation ends before the first of these texts.
        **sampling
            `temperature` (default 0, greedy decoding), `top_k`, `top_p`, `repetition_penalty` and
            `random_state`. They apply after the models are combined.

        Returns
        -------
        str or list
            The continuation, with one level of lists for several prompts and one for `n_samples`.
        """
        check_parameters("generate", {"n_samples": n_samples}, _CONSTRAINTS)
        is_batch = isinstance(prompt, list | tuple) and not _is_chat(prompt)
        prompts = cast(list[Prompt], list(prompt) if is_batch else [prompt])
        samples_per_prompt = n_samples or 1
        if samples_per_prompt > 1 and not sampling.get("temperature"):
            raise ValueError("At temperature 0 all samples would be equal; pass a temperature such as 0.7.")
        texts = [""] * (len(prompts) * samples_per_prompt)
        sampler = TokenSampler(**sampling)
        for continuation in self._decode_prompts(prompts, max_new_tokens, samples_per_prompt, stop, sampler):
            texts[continuation.sequence_index] = continuation.text
        if n_samples is None:
            return texts if is_batch else texts[0]
        samples = [texts[start : start + n_samples] for start in range(0, len(texts), n_samples)]
        return samples if is_batch else samples[0]

    def stream(
        self,
        prompt: Prompt,
        max_new_tokens: int = 50,
        *,
        stop: str | Sequence[str] = (),
        **sampling: Unpack[SamplingOptions],
    ) -> Iterator[str]:
        """Generate a continuation incrementally.

        Parameters
        ----------
        prompt : str or list of chat messages
            One prompt.
        max_new_tokens : int, default=50
            Maximum length of the continuation.
        stop : str or sequence of str, default=()
            The continuation ends before the first of these texts.
        **sampling
            The sampling options of `generate`.

        Yields
        ------
        str
            Consecutive pieces of the text that `generate` returns.
        """
        n_yielded = 0
        max_stop_prefix = max(map(len, _to_list(stop)), default=1) - 1
        sampler = TokenSampler(**sampling)
        for _, text, is_finished in self._decode_prompts([prompt], max_new_tokens, 1, stop, sampler, True):
            n_final = len(text)
            if not is_finished:  # the end may be an incomplete character, or the start of a text in `stop`
                n_final = len(text.rstrip("\N{REPLACEMENT CHARACTER}")) - max_stop_prefix
            if n_final > n_yielded:
                yield text[n_yielded:n_final]
                n_yielded = n_final

    def next_token_probabilities(self, prompt: Prompt) -> np.ndarray:
        """Compute the combined distribution of the next token.

        Parameters
        ----------
        prompt : str or list of chat messages
            One prompt.

        Returns
        -------
        ndarray of shape (n_tokens,)
            Probability of each token ID.
        """
        batch = SequenceBatch(self._get_active_models(), [self._encode_prompt(prompt, 1)])
        return self._combine_logits(batch.compute_logits())[0].exp().cpu().numpy()

    @torch.no_grad()
    def perplexity(self, texts: str | Sequence[str], window: int = 512) -> float:
        """Compute the perplexity over all tokens except the first of each text.

        Parameters
        ----------
        texts : str or sequence of str
            The texts.
        window : int, default=512
            A longer text is scored in separate windows of this many tokens.

        Returns
        -------
        float
            The perplexity.
        """
        check_parameters("perplexity", {"window": window}, _CONSTRAINTS)
        window = int(min(window, self.max_length))
        total_loss = 0.0
        n_tokens = 0
        for text in _to_list(texts):
            tokens = torch.tensor([self.tokenizer(text, verbose=False)["input_ids"]])
            for start in range(0, tokens.shape[1] - 1, window - 1):
                window_tokens = tokens[:, start : start + window]
                logits = [
                    model(input_ids=window_tokens[:, :-1].to(model.device), use_cache=False).logits
                    for model in self._get_active_models()
                ]
                log_probabilities = self._combine_logits(logits)
                targets = window_tokens[:, 1:, None].to(log_probabilities.device)
                total_loss -= log_probabilities.gather(2, targets).sum().item()
                n_tokens += targets.numel()
        if n_tokens == 0:
            raise ValueError("perplexity needs a text of two tokens or more.")
        return float(np.exp(total_loss / n_tokens))

    def _decode_prompts(
        self,
        prompts: list[Prompt],
        max_new_tokens: int,
        n_samples: int,
        stop: str | Sequence[str],
        sampler: TokenSampler,
        is_streaming: bool = False,
    ) -> Iterator[_Continuation]:
        """Yield each continuation when it finishes or, if `is_streaming`, after every step."""
        check_parameters("generate", {"max_new_tokens": max_new_tokens}, _CONSTRAINTS)
        stop_texts = _to_list(stop)
        if not all(isinstance(text, str) and text for text in stop_texts):
            raise ValueError(f"'stop' must be a non-empty text or a list of them; got {stop!r}.")
        if not prompts:
            return
        end_tokens = self._get_end_tokens()
        prompt_tokens = [self._encode_prompt(prompt, max_new_tokens) for prompt in prompts]
        batch = SequenceBatch(self._get_active_models(), prompt_tokens)
        log_probabilities = self._combine_logits(batch.compute_logits())
        sequence_indices = list(range(len(prompts) * n_samples))
        if n_samples > 1:  # a prompt is processed once, and its cache is copied for each sample
            prompt_indices = [index // n_samples for index in sequence_indices]
            batch.select_rows(prompt_indices)
            log_probabilities = log_probabilities[prompt_indices]
        for step in range(1, max_new_tokens + 1):
            batch.append_tokens(sampler.choose_tokens(batch.tokens, log_probabilities))
            unfinished_rows = []
            for row, new_tokens in enumerate(batch.tokens[:, -step:].tolist()):
                index = sequence_indices[row]
                has_end_token = new_tokens[-1] in end_tokens
                is_finished = has_end_token or step == max_new_tokens
                if is_finished or stop_texts or is_streaming:
                    text_tokens = new_tokens[:-1] if has_end_token else new_tokens
                    text = self._decode_continuation(prompt_tokens[index // n_samples].tolist(), text_tokens)
                    stop_offset = min(
                        (text.index(ending) for ending in stop_texts if ending in text), default=None
                    )
                    is_finished = is_finished or stop_offset is not None
                    if is_finished or is_streaming:
                        yield _Continuation(index, text[:stop_offset], is_finished)
                if not is_finished:
                    unfinished_rows.append(row)
            if not unfinished_rows:
                return
            if len(unfinished_rows) < len(sequence_indices):
                sequence_indices = [sequence_indices[row] for row in unfinished_rows]
                batch.select_rows(unfinished_rows)
            log_probabilities = self._combine_logits(batch.compute_logits())

    def _combine_logits(self, all_logits: list[Tensor]) -> Tensor:
        weights = self.weights[self.weights > 0].tolist()
        return combine_logits([logits[..., : self._n_logits] for logits in all_logits], weights, self.rule)

    def _get_active_models(self) -> list["PreTrainedModel"]:
        return [model.eval() for model, weight in zip(self.models, self.weights, strict=True) if weight]

    def _get_end_tokens(self) -> set[int]:
        settings = [model.generation_config.eos_token_id for model in self._get_active_models()]
        settings.append(self.tokenizer.eos_token_id)
        return {token for setting in settings if setting is not None for token in np.ravel(setting).tolist()}

    def _encode_prompt(self, prompt: Prompt, max_new_tokens: int) -> Tensor:
        if isinstance(prompt, str):
            tokens = self.tokenizer(prompt, verbose=False)["input_ids"] or [self.tokenizer.bos_token_id]
        elif _is_chat(prompt):
            tokens = self.tokenizer.apply_chat_template(
                list(prompt), add_generation_prompt=True, return_dict=False
            )
        else:
            raise TypeError(f"A prompt must be a text or a list of chat messages; got {prompt!r}.")
        if tokens == [None]:
            raise ValueError("The prompt is empty, and the tokenizer has no start token; pass some text.")
        if len(tokens) + max_new_tokens - 1 > self.max_length:
            raise ValueError(
                f"A prompt of {len(tokens):,} tokens and max_new_tokens={max_new_tokens:,} exceed the "
                f"models' limit of {self.max_length:,} tokens; shorten either."
            )
        return torch.tensor(tokens)

    def _decode_continuation(self, prompt_tokens: list[int], new_tokens: list[int]) -> str:
        """Decode after the prompt, because the new tokens alone may lose a leading space."""
        prompt_text, full_text = (
            self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for tokens in (prompt_tokens, prompt_tokens + new_tokens)
        )
        return full_text.removeprefix(prompt_text)


def _is_chat(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def _to_list(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
