"""The error of the default model's explanations, against a known truth and shap's model-agnostic values.

    python -m benchmarks.quality.explanation_quality TABLE.parquet ...

The tables need few columns, all numbers: shap scores every coalition against 60 background rows.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shap

import bagboost
from benchmarks.datasets import load_table
from benchmarks.markdown import print_table

MAX_ROWS = 3000
N_EXPLAINED = 50
N_BACKGROUND = 60
SLOPES = np.array([3, -2, 2, 1, -1, 0.5, 0.5, 0])


def measure_agreement(values: np.ndarray, reference: np.ndarray) -> list[str]:
    """Return the relative squared error, and the fraction of large values that have the right sign."""
    is_large = abs(reference) > abs(reference).mean() / 2
    relative_error = np.square(values - reference).sum() / np.square(reference).sum()
    return [f"{relative_error:.1%}", f"{(values * reference > 0)[is_large].mean():.1%}"]


def compare_explanations(
    name: str, X: np.ndarray, y: np.ndarray, has_classes: bool, truth: np.ndarray | None = None
) -> list[str]:
    cells = [name]
    for projections in ("auto", False):
        estimator_class = bagboost.BagBoostClassifier if has_classes else bagboost.BagBoostRegressor
        model = estimator_class(projections=projections, random_state=0).fit(X, y)
        reference = truth
        if reference is None:
            output = model.decision_function if has_classes else model.predict
            explainer = shap.ExactExplainer(output, shap.maskers.Independent(X[-N_BACKGROUND:]))
            reference = explainer(X[:N_EXPLAINED], silent=True).values
        cells += measure_agreement(bagboost.explain(model, X[:N_EXPLAINED]).values, reference[:N_EXPLAINED])
    return cells


def iterate_results(tables: list[Path]) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(MAX_ROWS, len(SLOPES)))
    yield compare_explanations(
        "a linear truth", X, X @ SLOPES + rng.normal(0, 0.5, len(X)), False, X * SLOPES
    )
    for path in tables:
        frame, y, has_classes = load_table(path)
        sample = rng.permutation(len(y))[:MAX_ROWS]
        yield compare_explanations(path.stem, frame.to_numpy(float)[sample], y[sample], has_classes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="*")
    header = ["Table", "Gap", "Same sign", "Gap without projections", "Same sign without"]
    print_table(header, iterate_results(parser.parse_args().tables))
