"""How often `diagnose` names a fault that was injected into a model of a real table.

    python -m benchmarks.quality.verdicts DIRECTORY [--half test] [--tables NAME ...]

The tables alternate by name between two halves. The rule was worked out on "development" alone.
A fault counts as injected if, on test rows that `diagnose` never sees, it costs at least a tenth of the skill
of the same learner without it. Every case but random labels also needs a table with some skill to lose.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble, neighbors, tree
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bagboost
from bagboost.typing import EstimatorLike
from benchmarks.datasets import get_task_suffix, load_table
from benchmarks.markdown import print_table

MAX_ROWS = 2000
MAX_TEST_ROWS = 4000
MAX_CLASSES = 6
MIN_SKILL = 0.05
MIN_HARM = 0.1
EXPECTED_VERDICTS = {
    "too shallow": "underfit",
    "too few rounds": "underfit",
    "memorised noise": "overfit",
    "well tuned": "balanced",
    "random labels": "no signal",
}


class Case(NamedTuple):
    table: str
    fault: str
    learner: str
    model: EstimatorLike
    X: np.ndarray
    y: np.ndarray
    is_injected: bool


def make_estimators(suffix: str) -> dict[str, EstimatorLike]:
    """Return the estimators, each with reasonable parameters."""

    def make_estimator(module: ModuleType, stem: str, **params: object) -> EstimatorLike:
        return getattr(module, stem + suffix)(random_state=0, **params)

    nearest = getattr(neighbors, "KNeighbors" + suffix)(15)
    boosting_params = {"learning_rate": 0.05, "n_estimators": 120, "subsample": 0.8}
    return {
        "BagBoost": make_estimator(bagboost, "BagBoost", n_bags=5),
        "boosting": make_estimator(bagboost, "GradientBoosting"),
        "forest": make_estimator(bagboost, "RandomForest"),
        "tree": make_estimator(bagboost, "DecisionTree", min_samples_leaf=20),
        "sklearn forest": make_estimator(ensemble, "RandomForest", n_estimators=60, max_features=0.3),
        "sklearn tree": make_estimator(tree, "DecisionTree", min_samples_leaf=20),
        "sklearn neighbours": make_pipeline(StandardScaler(), nearest),
        "LightGBM": make_estimator(lightgbm, "LGBM", num_leaves=12, verbose=-1, **boosting_params),
        "XGBoost": make_estimator(xgboost, "XGB", max_depth=4, **boosting_params),
    }


def list_faults(suffix: str) -> dict[str, list[tuple[str, dict[str, object]]]]:
    """Return, for each fault, the estimators that it is injected into and the parameters that cause it."""
    overfitting_params = {"learning_rate": 0.7, "n_estimators": 60, "max_depth": 8}
    return {
        "too shallow": [
            ("tree", {"max_depth": 1}),
            ("forest", {"max_depth": 1}),
            ("sklearn tree", {"max_leaf_nodes": 2}),
            ("sklearn forest", {"max_depth": 2}),
            ("forest", {"min_samples_leaf": 300}),
        ],
        "too few rounds": [
            ("boosting", {"n_estimators": 3}),
            ("LightGBM", {"n_estimators": 8}),
            ("BagBoost", {"n_estimators": 5}),
            ("XGBoost", {"n_estimators": 30, "learning_rate": 0.01}),
        ],
        "memorised noise": [
            ("boosting", overfitting_params | {"min_samples_leaf": 1}),
            ("sklearn tree", {"min_samples_leaf": 1}),
            ("XGBoost", overfitting_params),
            ("sklearn neighbours", {f"kneighbors{suffix.lower()}__n_neighbors": 1}),
            ("LightGBM", overfitting_params | {"num_leaves": 63, "min_child_samples": 2}),
            ("tree", {"min_samples_leaf": 1}),
        ],
        "well tuned": [
            (name, {}) for name in ("BagBoost", "forest", "LightGBM", "boosting", "sklearn forest", "XGBoost")
        ],
        "random labels": [
            (name, {}) for name in ("forest", "sklearn tree", "BagBoost", "LightGBM", "boosting")
        ],
    }


def compute_skill(model: EstimatorLike, X: np.ndarray, y: np.ndarray) -> float:
    """Return the fraction of the baseline's squared error that the model removes."""
    has_classes = hasattr(model, "classes_")
    truth = y[:, None] == model.classes_ if has_classes else y
    errors = (model.predict_proba(X) if has_classes else model.predict(X)) - truth
    return float(1 - np.square(errors).sum() / np.square(truth - truth.mean(axis=0)).sum())


def iterate_table_cases(path: Path, table_index: int) -> Iterator[Case]:
    frame, y, has_classes = load_table(path)
    X = frame.apply(lambda column: column.cat.codes if column.dtype == "category" else column).astype(float)
    X = X.fillna(X.median()).to_numpy()
    rng = np.random.default_rng(table_index)
    if has_classes:  # the most frequent classes, to keep the run short
        is_frequent = np.isin(y, np.argsort(-np.bincount(y))[:MAX_CLASSES])
        X = X[is_frequent]
        y = np.unique(y[is_frequent], return_inverse=True)[1]
    permutation = rng.permutation(len(y))[: MAX_ROWS + MAX_TEST_ROWS]
    n_train = min(MAX_ROWS, len(y) * 2 // 3)
    X = X[permutation]
    y = y[permutation]
    shuffled = rng.permutation(y)
    targets = {
        "random labels": shuffled,
        "memorised noise": np.where(rng.random(len(y)) < 0.2, shuffled, y),
    }
    suffix = get_task_suffix(has_classes)
    for fault, choices in list_faults(suffix).items():
        count = 2 if fault in ("memorised noise", "well tuned") else 1
        target = targets.get(fault, y)
        for repeat in range(count):
            name, params = choices[(table_index // 2 * count + repeat) % len(choices)]
            reference = make_estimators(suffix)[name].fit(X[:n_train], target[:n_train])
            model = (
                clone(reference).set_params(**params).fit(X[:n_train], target[:n_train])
                if params
                else reference
            )
            reference_skill, model_skill = (
                compute_skill(fitted, X[n_train:], target[n_train:]) for fitted in (reference, model)
            )
            is_harmed = not params or model_skill <= (1 - MIN_HARM) * reference_skill
            is_injected = fault == "random labels" or (reference_skill >= MIN_SKILL and is_harmed)
            yield Case(path.stem, fault, name, model, X[:n_train], target[:n_train], is_injected)


def iterate_suite_cases(directory: Path, half: str, names: list[str] | None) -> Iterator[Case]:
    for table_index, path in enumerate(sorted(directory.glob("*.parquet"))):
        if table_index % 2 == ("development", "test").index(half) and (not names or path.stem in names):
            yield from iterate_table_cases(path, table_index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--half", choices=["development", "test"], default="test")
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts: dict[str, Counter[str]] = {
        fault: Counter() for fault in [*EXPECTED_VERDICTS, "all", "not planted"]
    }

    def iterate_results() -> Iterator[list[object]]:
        for case in iterate_suite_cases(arguments.directory, arguments.half, arguments.tables):
            full, quick = (
                bagboost.diagnose(case.model, case.X, case.y, quick=is_quick) for is_quick in (False, True)
            )
            for row in (case.fault, "all") if case.is_injected else ("not planted",):
                expected = EXPECTED_VERDICTS[case.fault]
                counts[row].update(
                    cases=1, full=int(full.verdict == expected), quick=int(quick.verdict == expected)
                )
            yield [*case[:3], case.is_injected, full.verdict, quick.verdict, len(full.leaks)]

    print_table(
        ["Table", "Case", "Learner", "Planted", "Verdict", "Quick verdict", "Leaks"], iterate_results()
    )
    totals = ([fault, count["cases"], count["full"], count["quick"]] for fault, count in counts.items())
    print_table(["Case", "Cases", "Right", "Right when quick"], totals)


if __name__ == "__main__":
    main()
