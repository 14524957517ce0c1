"""Token ensembles, self-consistency and merges on small real models.

python -m benchmarks.features.llm DIRECTORY [--cases tokens speed votes tune merges]

`tune` writes two fine-tunes of distilgpt2 to DIRECTORY, and `merges` reads them. The texts ship with
Python: its language reference as prose, and its standard library as code.
"""

import argparse
import inspect
import shutil
import textwrap
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from threading import Event

import numpy as np
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from bagboost.llm import TokenEnsemble, final_answer, merge_linear, merge_slerp, merge_ties, self_consistency
from benchmarks.markdown import print_table
from benchmarks.timing import time_interleaved

BASE_MODEL = "distilbert/distilgpt2"
LARGER_MODEL = "openai-community/gpt2"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRAINING_TEXTS = {"prose": topics["specialnames"], "code": inspect.getsource(argparse)[8000:]}
TEST_TEXTS = {"prose": topics["execmodel"][:2000], "code": inspect.getsource(textwrap)[5000:6200]}


def compute_perplexities(ensemble: TokenEnsemble) -> list[float]:
    return [ensemble.perplexity(text, window=128) for text in TEST_TEXTS.values()]


def measure_perplexity(_: Path) -> None:
    mixture = TokenEnsemble([LARGER_MODEL, BASE_MODEL])
    pairs = [(model, mixture.tokenizer) for model in mixture.models]
    ensembles = {"gpt2": TokenEnsemble(pairs[:1]), "distilgpt2": TokenEnsemble(pairs[1:]), "Mixture": mixture}
    ensembles["Logits"] = TokenEnsemble(pairs, rule="logits")
    print_table(
        ["Model", *TEST_TEXTS],
        ([name, *compute_perplexities(ensemble)] for name, ensemble in ensembles.items()),
    )


def measure_speed(_: Path, n_tokens: int = 20) -> None:
    mixture = TokenEnsemble([LARGER_MODEL, BASE_MODEL])
    prompt = "The history of the city begins"
    encoded = mixture.tokenizer(prompt, return_tensors="pt")
    runs = {
        name: partial(model.generate, **encoded, max_new_tokens=n_tokens, do_sample=False)
        for name, model in zip((LARGER_MODEL, BASE_MODEL), mixture.models, strict=True)
    }
    timings = time_interleaved(runs | {"Ensemble": partial(mixture.generate, prompt, n_tokens)})
    print_table(
        ["Model", "ms a token"], ([name, 1000 * seconds / n_tokens] for name, (seconds, _) in timings.items())
    )


def measure_votes(_: Path, n_questions: int = 30, n_samples: int = 9) -> None:
    model = TokenEnsemble([CHAT_MODEL], dtype=torch.float32)
    accuracies = []
    rng = np.random.default_rng(0)
    for a, b in rng.integers(10, 100, (n_questions, 2)).tolist():
        prompt = f"Q: What is 21 + 35?\nA: 56\nQ: What is {a} + {b}?\nA:"
        generate = partial(model.generate, prompt, 5, stop="\n")
        vote = self_consistency(
            partial(generate, n_samples=n_samples, temperature=0.7, random_state=rng), n_samples
        )
        expected = str(a + b)
        accuracies.append(
            [
                vote.counts.get(expected, 0) / n_samples,
                final_answer(generate()) == expected,
                vote.answer == expected,
            ]
        )
    print_table(["One sample", "Greedy", f"Vote of {n_samples}"], [np.mean(accuracies, axis=0).tolist()])


def create_fine_tunes(directory: Path, n_steps: int = 16) -> None:
    for name, text in TRAINING_TEXTS.items():
        model = AutoModelForCausalLM.from_pretrained(BASE_MODEL)
        tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        for batch in tokenizer(text, return_tensors="pt")["input_ids"].split(96, dim=1)[:n_steps]:
            optimizer.zero_grad()
            model(batch, labels=batch).loss.backward()
            optimizer.step()
        model.save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)


def measure_cost(merge: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds, and the peak growth of resident memory in megabytes."""
    process = psutil.Process()
    done = Event()

    def track_memory() -> int:
        sizes = [process.memory_info().rss]
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)
        return max(sizes) - sizes[0]

    with ThreadPoolExecutor(1) as pool:
        growth = pool.submit(track_memory)
        start = time.perf_counter()
        try:
            merge()
        finally:
            done.set()
        return time.perf_counter() - start, growth.result() / 1e6


def measure_merges(directory: Path) -> None:
    tuned = [directory / name for name in TRAINING_TEXTS]
    output = directory / "merged"
    methods = {
        "Linear": merge_linear,
        "Sum of changes": partial(merge_linear, base=BASE_MODEL, scale=2),
        "SLERP": merge_slerp,
        "TIES": partial(merge_ties, base=BASE_MODEL),
    }

    def iterate_results() -> Iterator[list[object]]:
        for source in (BASE_MODEL, *tuned):
            yield [Path(source).name, *compute_perplexities(TokenEnsemble([source])), "", ""]
        for name, merge in methods.items():
            cost = measure_cost(partial(merge, tuned, output, max_shard_size=50_000_000))
            yield [name, *compute_perplexities(TokenEnsemble([output])), *cost]
            shutil.rmtree(output)

    print_table(["Model", *TEST_TEXTS, "Seconds", "Memory, MB"], iterate_results())


def main() -> None:
    cases = {
        "tokens": measure_perplexity,
        "speed": measure_speed,
        "votes": measure_votes,
        "tune": create_fine_tunes,
        "merges": measure_merges,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    for name in arguments.cases:
        cases[name](arguments.directory)


if __name__ == "__main__":
    main()
