"""Ensembles of networks against one network at the same training budget, on Fashion-MNIST.

python -m benchmarks.features.neural DIRECTORY [--cases training tuning curves speed] [--seeds 0 1 2]

DIRECTORY holds the data set's four `*-ubyte.gz` files.
"""

import argparse
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import log_loss
from torch import Tensor, nn

from bagboost.neural import Ensemble, Trainer, align, greedy_soup, loss_barrier, uniform_soup
from benchmarks.datasets import load_fashion_mnist
from benchmarks.markdown import print_table
from benchmarks.timing import time_interleaved

EPOCHS = 20
BATCH_SIZE = 250
Pair = tuple[Tensor, Tensor]


@dataclass
class ShuffledBatches:
    """Batches by indexing; a DataLoader's row-by-row collation would take longer than the training."""

    X: Tensor
    y: Tensor

    def __len__(self) -> int:
        return math.ceil(len(self.y) / BATCH_SIZE)

    def __iter__(self) -> Iterator[Pair]:
        return ((self.X[rows], self.y[rows]) for rows in torch.randperm(len(self.y)).split(BATCH_SIZE))


def load_split(directory: Path, split: str) -> Pair:
    images, labels = load_fashion_mnist(directory, split)
    return torch.tensor(images) / 127.5 - 1, torch.tensor(labels)


def make_perceptron(n_in: int = 784, width: int = 128) -> nn.Module:
    return nn.Sequential(
        nn.Linear(n_in, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )


def compute_scores(model: nn.Module, test: Pair) -> list[float]:
    probabilities = (model if isinstance(model, Ensemble) else Ensemble([model])).predict_proba(test)
    return [100 * np.mean(probabilities.argmax(1) == test[1].numpy()), log_loss(test[1], probabilities)]


def evaluate_training(trainer: Trainer, _: Pair, test: Pair) -> Iterator[tuple[str, list[float]]]:
    """Every method trains for EPOCHS in total."""
    yield "One network", compute_scores(trainer.network(make_perceptron, EPOCHS), test)
    yield (
        "Deep ensemble, 4 of 5 epochs",
        compute_scores(trainer.deep_ensemble(make_perceptron, EPOCHS // 4, 4), test),
    )
    yield (
        "Snapshot ensemble, 4 cycles",
        compute_scores(trainer.snapshot_ensemble(make_perceptron, EPOCHS, 4), test),
    )
    yield (
        "Weight average of the last quarter",
        compute_scores(trainer.weight_average(make_perceptron, EPOCHS), test),
    )


def evaluate_tuning(trainer: Trainer, validation: Pair, test: Pair) -> Iterator[tuple[str, list[float]]]:
    """The methods that start from a trained network, again with EPOCHS in total."""
    start = trainer.network(make_perceptron, EPOCHS - 8)
    yield (
        "Geometric ensemble, 4 in the last 8 epochs",
        compute_scores(trainer.geometric_ensemble(start, 8, 4), test),
    )
    tuned = [
        replace(
            trainer, learning_rate=rate * trainer.learning_rate, random_state=4 * trainer.random_state + k
        ).network(start, 2)
        for k, rate in enumerate((0.25, 0.5, 0.75, 1.0))
    ]
    yield "Uniform soup, 4 fine-tunes of 2 epochs", compute_scores(uniform_soup(tuned), test)
    yield "Greedy soup of the same", compute_scores(greedy_soup(tuned, validation).network, test)


def evaluate_curves(trainer: Trainer, _: Pair, test: Pair) -> Iterator[tuple[str, list[float]]]:
    """The midpoint and the barrier of three paths between two networks that were trained separately."""
    a, b = trainer.deep_ensemble(make_perceptron, 5, 2).members
    yield "One end", [*compute_scores(a, test), 0.0]
    for name, end in (("Straight line", b), ("Straight line after alignment", align(b, a))):
        with warnings.catch_warnings(action="ignore"):
            yield name, [*compute_scores(uniform_soup([a, end]), test), loss_barrier(a, end, test).height]
    curve = trainer.curve(a, b, 5)
    yield "Trained curve", [*compute_scores(curve.at(0.5), test), curve.barrier(test).height]


def summarize_seeds(
    run: Callable[[int], Iterator[tuple[str, list[float]]]], seeds: Sequence[int]
) -> list[list[str]]:
    """Return the mean and the range of each result."""
    results = defaultdict(list)
    for seed in seeds:
        for name, metrics in run(seed):
            results[name].append(metrics)
    return [
        [
            name,
            *(
                f"{values.mean():.4g} ({values.min():.4g} to {values.max():.4g})"
                for values in np.transpose(metrics)
            ),
        ]
        for name, metrics in results.items()
    ]


@torch.no_grad()
def predict_in_loop(networks: list[nn.Module], batches: Sequence[Tensor]) -> Tensor:
    return torch.cat([torch.stack([network(X).softmax(1) for network in networks]).mean(0) for X in batches])


def measure_speed() -> Iterator[list[object]]:
    shapes = [(4, 64, 32), (32, 64, 32), (32, 64, 128), (8, 784, 128)]
    for (n_networks, n_in, width), n_rows in product(shapes, (32, 1024)):
        networks = [make_perceptron(n_in, width).eval() for _ in range(n_networks)]
        batches = torch.randn(4096, n_in).split(n_rows)
        functions = {
            str(vectorize): partial(Ensemble(networks, vectorize=vectorize).predict_proba, list(batches))
            for vectorize in (False, True, "auto")
        }
        timings = time_interleaved({"loop": partial(predict_in_loop, networks, batches), **functions})
        yield [
            n_networks,
            f"{n_in}-{width}-{width}-10",
            n_rows,
            *(round(1000 * timing.seconds) for timing in timings.values()),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    cases = ["training", "tuning", "curves", "speed"]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    X, y = load_split(arguments.directory, "train")
    test = load_split(arguments.directory, "t10k")
    loader = ShuffledBatches(X[:55_000], y[:55_000])
    validation = (X[55_000:], y[55_000:])
    make_trainer = partial(
        Trainer, loader, learning_rate=0.003, optimizer=partial(torch.optim.AdamW, fused=True)
    )
    for name, evaluate, extra_columns in (
        ("training", evaluate_training, []),
        ("tuning", evaluate_tuning, []),
        ("curves", evaluate_curves, ["Barrier"]),
    ):
        if name in arguments.cases:
            rows = summarize_seeds(
                lambda seed, evaluate=evaluate: evaluate(make_trainer(random_state=seed), validation, test),
                arguments.seeds,
            )
            print_table(["Method", "Accuracy, %", "Log loss", *extra_columns], rows)
    if "speed" in arguments.cases:
        print_table(
            ["Members", "Layers", "Batch", "Plain loop, ms", "Sequential", "Vectorized", "auto"],
            measure_speed(),
        )


if __name__ == "__main__":
    main()
