import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bagboost.llm import TokenEnsemble
from bagboost.llm.decoding import TokenSampler, combine_logits
from bagboost.meta.aggregation.voting_rules import combine_predictions

RULES = ["mixture", "logits"]


def generate_with_transformers(model, tokenizer, prompt, n_tokens, **options):
    tokens = tokenizer(prompt, return_tensors="pt")
    generated = model.generate(**tokens, max_new_tokens=n_tokens, do_sample=False, pad_token_id=0, **options)
    return tokenizer.decode(generated[0, tokens["input_ids"].shape[1] :], skip_special_tokens=True)


@torch.no_grad()
def generate_without_cache(ensemble, prompt, n_tokens):
    tokens = ensemble.tokenizer(prompt)["input_ids"]
    n_prompt = len(tokens)
    while len(tokens) < n_prompt + n_tokens and tokens[-1] != ensemble.tokenizer.eos_token_id:
        logits = [
            model(torch.tensor([tokens])).logits[0, -1, : len(ensemble.tokenizer)]
            for model in ensemble.models
        ]
        terms = [model_logits.softmax(0) for model_logits in logits] if ensemble.rule == "mixture" else logits
        tokens.append(int(np.average(terms, axis=0, weights=ensemble.weights).argmax()))
    return ensemble.tokenizer.decode(tokens[n_prompt:], skip_special_tokens=True)


@pytest.fixture(scope="module")
def gpt2_ensemble():
    return TokenEnsemble(["openai-community/gpt2", "distilbert/distilgpt2"])


@pytest.fixture(scope="module")
def tiny_ensemble(make_tiny_model, make_byte_tokenizer):
    return TokenEnsemble(
        [(make_tiny_model("gpt2"), make_byte_tokenizer()), (make_tiny_model("llama"), make_byte_tokenizer())]
    )


@pytest.mark.parametrize(("rule", "expected"), [("mixture", 0.7), ("logits", 0.75)])
def test_combination_matches_closed_form(rule, expected):
    logits = [torch.tensor([0.9, 0.1]).log() + 3, torch.tensor([0.5, 0.5]).log()]
    assert combine_logits(logits, [0.5, 0.5], rule).exp()[0].item() == pytest.approx(expected)


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=4))
def test_combination_matches_voting_rules(weights):
    logits = torch.randn(len(weights), 2, 5, generator=torch.Generator().manual_seed(0))
    normalized_weights = (np.array(weights) / sum(weights)).tolist()
    members = logits.softmax(2).numpy()
    mixture, product = (combine_logits(list(logits), normalized_weights, rule) for rule in RULES)
    np.testing.assert_allclose(
        mixture.exp(), combine_predictions(members, "soft", weights, is_classification=True), atol=1e-6
    )
    sharpened = (product * len(weights)).softmax(1)
    np.testing.assert_allclose(
        sharpened, combine_predictions(members, "product", weights, is_classification=True), atol=1e-5
    )


def test_masked_logits_follow_combination_rule():
    logits = [torch.tensor([0, -math.inf]), torch.zeros(2, dtype=torch.bfloat16)]
    probabilities = [
        combine_logits(logits, normalized_weights, rule).exp()
        for normalized_weights in ([0, 1], [0.5, 0.5])
        for rule in RULES
    ]
    np.testing.assert_allclose(probabilities, [[0.5, 0.5], [0.5, 0.5], [0.75, 0.25], [1, 0]], atol=1e-7)
    with pytest.raises(ValueError, match="exclude every token"):
        TokenSampler().choose_tokens(
            torch.zeros(1, 1), combine_logits([logits[0], logits[0].flip(0)], [0.5, 0.5], "logits")
        )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.requires_download
def test_duplicated_model_decodes_like_single_model(gpt2_ensemble, rule):
    pair = (gpt2_ensemble.models[1], gpt2_ensemble.tokenizer)
    prompt = "The history of the city begins"
    assert TokenEnsemble([pair, pair], [1, 2], rule=rule).generate(prompt, 10) == generate_with_transformers(
        *pair, prompt, 10
    )


@pytest.mark.requires_download
def test_pretrained_ensemble_matches_reference_decoding_and_perplexity(gpt2_ensemble):
    prompts = ["The capital of France is", "One"]
    assert gpt2_ensemble.generate(prompts, 5) == [
        generate_without_cache(gpt2_ensemble, prompt, 5) for prompt in prompts
    ]
    text = "Many small models, asked together, are often wiser than any one of them."
    perplexities = []
    for model in gpt2_ensemble.models:
        tokens = torch.tensor([gpt2_ensemble.tokenizer(text)["input_ids"]])
        perplexities.append(TokenEnsemble([(model, gpt2_ensemble.tokenizer)]).perplexity(text))
        assert perplexities[-1] == pytest.approx(model(tokens, labels=tokens).loss.exp().item(), rel=1e-3)
    assert gpt2_ensemble.perplexity(text) < math.sqrt(perplexities[0] * perplexities[1])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("architecture", ["llama", "mistral", "mamba"])
def test_cached_batched_decoding_matches_reference(make_tiny_model, make_byte_tokenizer, architecture, rule):
    models = [make_tiny_model("gpt2", vocab_size=264).train(), make_tiny_model(architecture)]
    ensemble = TokenEnsemble([(model, make_byte_tokenizer()) for model in models], [1, 2], rule=rule)
    prompts = ["a", "a longer prompt", "third"]
    texts = ensemble.generate(prompts, 12)
    assert texts == [generate_without_cache(ensemble, prompt, 12) for prompt in prompts]
    for stop in set(texts[1][:6]) - {"\N{REPLACEMENT CHARACTER}"}:
        assert ensemble.generate(prompts, 12, stop=stop) == [text.split(stop)[0] for text in texts]
    assert ensemble.generate(prompts, 12, n_samples=2, temperature=1, top_k=1) == [
        [text] * 2 for text in texts
    ]


def test_each_model_reads_each_token_once(tiny_ensemble):
    shapes = []
    hook = (
        tiny_ensemble.models[1]
        .get_input_embeddings()
        .register_forward_hook(lambda _, x, __: shapes.append(x[0].shape))
    )
    tiny_ensemble.generate("prompt", 3, n_samples=4, temperature=1, random_state=0)
    hook.remove()
    assert shapes == [(1, 6), (4, 1), (4, 1)]


def test_end_tokens_and_the_repetition_penalty(make_tiny_model, make_byte_tokenizer):
    pair = (make_tiny_model("llama"), make_byte_tokenizer())
    ensemble = TokenEnsemble([pair])
    assert ensemble.generate("abc", 30, repetition_penalty=1e6) != ensemble.generate("abc", 30)
    generated = pair[0].generate(**pair[1]("abc", return_tensors="pt"), max_new_tokens=6)[0, 3:].tolist()
    pair[0].generation_config.eos_token_id = [0, generated[4]]
    assert ensemble.generate("abc", 30) == pair[1].decode(generated[: generated.index(generated[4])])


def test_temperature_and_top_p_follow_the_combination():
    log_probabilities = combine_logits(
        [torch.tensor([0.9, 0.1, 0]).log(), torch.tensor([0.3, 0.5, 0.2]).log()], [0.5, 0.5], "mixture"
    )
    for top_p, expected in ((1, np.array([36, 9, 1]) / 46), (0.9, [0.8, 0.2, 0])):
        sampled_tokens = TokenSampler(0.5, top_p=top_p, random_state=0).choose_tokens(
            torch.zeros(40_000, 1), log_probabilities.repeat(40_000, 1)
        )
        np.testing.assert_allclose(sampled_tokens.bincount(minlength=3) / 40_000, expected, atol=0.006)


def test_samples_follow_the_next_token_probabilities(tiny_ensemble):
    samples = tiny_ensemble.generate("ab", 1, n_samples=4000, temperature=1, random_state=0)
    assert samples == tiny_ensemble.generate("ab", 1, n_samples=4000, temperature=1, random_state=0)
    assert samples != tiny_ensemble.generate("ab", 1, n_samples=4000, temperature=1, random_state=1)
    expected = Counter()
    for token, probability in enumerate(tiny_ensemble.next_token_probabilities("ab")):
        expected[tiny_ensemble.tokenizer.decode([token], skip_special_tokens=True)] += probability
    assert (
        max(abs(samples.count(text) / 4000 - probability) for text, probability in expected.items()) < 0.025
    )


@pytest.mark.parametrize("seed", range(6))
def test_streamed_chunks_concatenate_to_generated_text(tiny_ensemble, seed):
    options = {"temperature": 1, "random_state": seed}
    text = tiny_ensemble.generate("naïve", 40, **options)
    for stop in ([], [text[20:23] or "x"]):
        assert "".join(tiny_ensemble.stream("naïve", 40, stop=stop, **options)) == tiny_ensemble.generate(
            "naïve", 40, stop=stop, **options
        )


def test_chat_messages_use_template_of_saved_model(make_tiny_model, make_byte_tokenizer, tmp_path):
    tokenizer = make_byte_tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}[{{ m.content }}]{% endfor %}{{ '>' if add_generation_prompt }}"
    )
    for component in (make_tiny_model("llama"), tokenizer):
        component.save_pretrained(tmp_path)
    ensemble = TokenEnsemble([tmp_path], dtype=torch.float64)
    chat = [{"role": "user", "content": "hi"}]
    assert ensemble.models[0].dtype == torch.float64
    assert ensemble.generate([chat, "[hi]>"], 8) == [ensemble.generate(chat, 8)] * 2


def test_perplexity_counts_every_token_of_a_long_text_once(tiny_ensemble):
    text = "abcdefghij"
    steps = [
        tiny_ensemble.next_token_probabilities(a)[tiny_ensemble.tokenizer(b)["input_ids"][0]]
        for a, b in itertools.pairwise(text)
    ]
    assert tiny_ensemble.perplexity(text, window=2) == pytest.approx(np.exp(-np.log(steps).mean()), rel=1e-4)


def test_mismatched_vocabularies_are_rejected(make_tiny_model, make_byte_tokenizer):
    with pytest.raises(ValueError, match=r"differ in 256 tokens: '!' is 1 in model 0 and 256 in model 1"):
        TokenEnsemble(
            [
                (make_tiny_model(), make_byte_tokenizer()),
                (make_tiny_model(), make_byte_tokenizer(reverse=True)),
            ]
        )
    for size in (100, 1000):
        with pytest.raises(ValueError, match="pass each model with its own tokenizer"):
            TokenEnsemble(
                [
                    (make_tiny_model(), make_byte_tokenizer()),
                    (make_tiny_model(vocab_size=size), make_byte_tokenizer()),
                ]
            )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tiny_ensemble: TokenEnsemble(tiny_ensemble.models), r"or \(model, tokenizer\)"),
        (
            lambda tiny_ensemble: TokenEnsemble(
                [(tiny_ensemble.models[0].transformer, tiny_ensemble.tokenizer)]
            ),
            "not a causal language model",
        ),
        (lambda tiny_ensemble: tiny_ensemble.generate("a" * 60, 10), "limit of 64 tokens"),
        (lambda tiny_ensemble: tiny_ensemble.generate("a", n_samples=3), "all samples would be equal"),
        (lambda tiny_ensemble: tiny_ensemble.generate("a", temperature=-1), "'temperature'"),
        (lambda tiny_ensemble: tiny_ensemble.generate("a", stop=""), "non-empty text"),
        (lambda tiny_ensemble: tiny_ensemble.generate(""), "prompt is empty"),
        (lambda tiny_ensemble: tiny_ensemble.generate(None), "must be a text"),
        (lambda tiny_ensemble: tiny_ensemble.perplexity(["a", ""]), "two tokens or more"),
    ],
)
def test_invalid_input_is_rejected(tiny_ensemble, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(tiny_ensemble)
