"""The cost and the score of a federated fit, compared with the pooled fit and one-shot fusion.

python -m benchmarks.features.federated [--parties N] TABLE.parquet ...
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.base import clone

import bagboost
from bagboost import federated
from benchmarks.datasets import get_task_suffix, load_table
from benchmarks.markdown import print_table

N_TREES = 50
MODELS = {
    "GradientBoosting": {"max_depth": 6, "learning_rate": 0.2, "projections": False},
    "RandomForest": {"max_depth": 8},
}


class MeteredParty:
    """A party in this process, that records the sizes of its responses and requests."""

    def __init__(self, party: federated.Party) -> None:
        self.party = party
        self.sent = []
        self.received = []
        self.n_setup_requests = None

    def __call__(self, request: bytes) -> bytes:
        if self.n_setup_requests is None and b'"build_histograms"' in request:
            self.n_setup_requests = len(self.sent)
        response = self.party(request)
        self.sent.append(len(response))
        self.received.append(len(request))
        return response


def iterate_results(paths: list[Path], n_parties: int) -> Iterator[tuple]:
    for path in paths:
        X, y, has_classes = load_table(path)
        permutation = np.random.default_rng(0).permutation(len(y))
        test, train = np.split(permutation, [len(y) // 5])
        party_rows = np.array_split(train, n_parties)
        shared_schema = {
            "columns": {
                name: X[name].cat.categories if X[name].dtype == "category" else "number" for name in X
            },
            "classes": np.unique(y) if has_classes else None,
        }
        for name, parameters in MODELS.items():
            estimator_class = getattr(bagboost, name + get_task_suffix(has_classes))
            model = estimator_class(n_estimators=N_TREES, random_state=0, **parameters)
            pooled = clone(model).fit(X.iloc[train], y[train])
            fused = federated.fuse([clone(model).fit(X.iloc[rows], y[rows]) for rows in party_rows])
            meters = [
                MeteredParty(federated.Party(X.iloc[rows], y[rows], **shared_schema)) for rows in party_rows
            ]
            start = time.perf_counter()
            joint = federated.fit(clone(model), meters)
            seconds = time.perf_counter() - start
            meter = meters[0]
            n_setup = meter.n_setup_requests
            yield (
                f"{path.stem}, {len(train):,} x {X.shape[1]}",
                name,
                f"{sum(meter.sent[:n_setup]) / 1e3:,.0f}",
                f"{sum(meter.sent[n_setup:]) / N_TREES / 1e3:,.0f}",
                f"{sum(meter.received[n_setup:]) / N_TREES / 1e3:,.0f}",
                f"{len(meter.sent[n_setup:]) / N_TREES:.0f}",
                f"{seconds:.1f}",
                *(f"{fitted.score(X.iloc[test], y[test]):.4f}" for fitted in (joint, pooled, fused)),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--parties", type=int, default=3)
    arguments = parser.parse_args()
    costs = ["kB sent first", "kB sent a tree", "kB received a tree", "Requests a tree", "Seconds"]
    print_table(
        ["Table", "Model", *costs, "Federated", "Pooled", "Fused"],
        iterate_results(arguments.tables, arguments.parties),
    )
