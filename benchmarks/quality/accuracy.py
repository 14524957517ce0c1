"""Loss and single-thread fit time without tuning, as ratios to CatBoost's defaults.

    python -m benchmarks.quality.accuracy DATA SCORES.csv [MODEL...] [--tables NAME...]

Each table gets a shuffled three-fold split with seed 0, stratified for classes; only the first fold where
it has over 10,000 rows. The loss is log loss or RMSE. Scores are appended to SCORES.csv, and those that it
already has are not measured again. A MODEL is `catboost`, or `bagboost.NAME` with any `:name=value`.
"""

import argparse
import ast
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bagboost
from bagboost.warmup import warm_up_kernels
from benchmarks.datasets import compute_loss, get_task_suffix, load_suite, make_folds
from benchmarks.markdown import print_table

KEY_COLUMNS = ["dataset", "fold", "model"]
RESULT_COLUMNS = ["loss", "cpu_seconds"]


def fit_named_model(
    model_name: str, X: pd.DataFrame, y: np.ndarray, has_classes: bool, n_jobs: int = 1
) -> Callable[[pd.DataFrame], np.ndarray]:
    """Fit a model, and return its function for probabilities or values."""
    suffix = get_task_suffix(has_classes)
    method = "predict_proba" if has_classes else "predict"
    if model_name == "catboost":
        import catboost

        categorical_columns = list(X.select_dtypes("category"))

        def to_strings(rows: pd.DataFrame) -> pd.DataFrame:
            return rows.assign(
                **{name: rows[name].astype(object).fillna("missing") for name in categorical_columns}
            )

        model = getattr(catboost, f"CatBoost{suffix}")(
            thread_count=n_jobs, verbose=0, allow_writing_files=False
        )
        model.fit(to_strings(X), y, cat_features=categorical_columns)
        return lambda rows: getattr(model, method)(to_strings(rows))
    stem, *assignments = model_name.removeprefix("bagboost.").split(":")
    params = {"n_jobs": n_jobs, "random_state": 0}
    for assignment in assignments:
        name, value = assignment.split("=")
        params[name] = ast.literal_eval(value)
    return getattr(getattr(bagboost, stem + suffix)(**params).fit(X, y), method)


def measure_scores(
    directory: Path, scores_path: Path, model_names: list[str], tables: list[str] | None
) -> None:
    if not scores_path.exists():
        pd.DataFrame(columns=KEY_COLUMNS + RESULT_COLUMNS).to_csv(scores_path, index=False)
    finished_keys = set(pd.read_csv(scores_path)[KEY_COLUMNS].itertuples(index=False, name=None))
    for name, X, y, has_classes in load_suite(directory):
        if tables and name not in tables:
            continue
        for fold, (train, test) in enumerate(make_folds(y, has_classes)):
            for model_name in model_names:
                if (name, fold, model_name) in finished_keys:
                    continue
                start = time.process_time()
                predict = fit_named_model(model_name, X.iloc[train], y[train], has_classes)
                seconds = time.process_time() - start
                row = (
                    name,
                    fold,
                    model_name,
                    compute_loss(y[test], predict(X.iloc[test]), has_classes),
                    seconds,
                )
                pd.DataFrame([row]).to_csv(scores_path, mode="a", header=False, index=False)


def print_ratios(scores_path: Path, model_names: list[str], tables: list[str] | None) -> None:
    means = pd.read_csv(scores_path).groupby(["dataset", "model"]).mean()

    def compute_ratios(column: str) -> pd.DataFrame:
        values = means[column].unstack().loc[tables or slice(None)]
        return values.div(values["catboost"], axis=0)[model_names or slice(None)]

    losses = compute_ratios("loss")
    print_table(["Table", *losses.columns], losses.round(3).itertuples())
    summary = {
        "Loss, geometric mean": np.exp(np.log(losses).mean()),
        "Median": losses.median(),
        "Worst": losses.max(),
        "Wins": (losses < 1).sum(),
        "Time": np.exp(np.log(compute_ratios("cpu_seconds")).mean()),
    }
    print_table(["Model", *summary], pd.DataFrame(summary).round(3).itertuples())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("scores", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up_kernels()
    with threadpool_limits(1):
        measure_scores(arguments.data, arguments.scores, arguments.models, arguments.tables)
    print_ratios(arguments.scores, arguments.models, arguments.tables)


if __name__ == "__main__":
    main()
