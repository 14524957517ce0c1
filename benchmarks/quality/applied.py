"""Loss on panels, high-cardinality ids, exposures and text, as a ratio to the best competitor's.

    python -m benchmarks.quality.applied DATA SCORES.csv [MODEL...] [--tables NAME...]

DATA has a Parquet file per table, and manifest.csv with its `name`, `kind`, `objective` and `text_columns`.
The column `_is_test` fixes the split; the optional `_weight`, `_group` and `_time` are passed to `fit`.
Scores are appended to SCORES.csv, and those that it already has are not measured again. A MODEL is
`lightgbm`, `xgboost`, `catboost` or `bagboost.NAME`. Every fit has one thread.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_tweedie_deviance, root_mean_squared_error
from threadpoolctl import threadpool_limits

import bagboost
from bagboost.warmup import warm_up_kernels
from benchmarks.datasets import get_task_suffix
from benchmarks.markdown import print_table
from benchmarks.quality.applied_competitors import (
    COMPETITORS,
    TWEEDIE_POWERS,
    get_feature_columns,
    predict_with_competitor,
)

KEY_COLUMNS = ["dataset", "model"]
RESULT_COLUMNS = ["loss", "cpu_seconds"]
FIT_ARGUMENTS = {"_weight": "sample_weight", "_group": "groups", "_time": "time"}
LOSS_FUNCTIONS = {"rmse": root_mean_squared_error, "log_loss": log_loss} | {
    objective: partial(mean_tweedie_deviance, power=power) for objective, power in TWEEDIE_POWERS.items()
}


def read_manifest(directory: Path, tables: list[str] | None) -> pd.DataFrame:
    """Return the requested tables that have a supported objective, indexed by name."""
    manifest = pd.read_csv(directory / "manifest.csv", index_col="name", keep_default_na=False)
    manifest = manifest.loc[tables or slice(None)]
    return manifest[manifest["objective"].isin(list(LOSS_FUNCTIONS))]


def predict_with_bagboost(stem: str, objective: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Fit the raw table with default parameters, except for the objective."""
    has_classes = objective == "log_loss"
    params = {"loss": objective} if objective in TWEEDIE_POWERS else {}
    model = getattr(bagboost, stem + get_task_suffix(has_classes))(n_jobs=1, random_state=0, **params)
    fit_arguments = {name: train[column] for column, name in FIT_ARGUMENTS.items() if column in train}
    model.fit(get_feature_columns(train), train["target"], **fit_arguments)
    X_test = get_feature_columns(test)
    return model.predict_proba(X_test)[:, 1] if has_classes else model.predict(X_test)


def measure_scores(
    directory: Path, manifest: pd.DataFrame, scores_path: Path, model_names: list[str]
) -> None:
    if not scores_path.exists():
        pd.DataFrame(columns=KEY_COLUMNS + RESULT_COLUMNS).to_csv(scores_path, index=False)
    finished_keys = set(pd.read_csv(scores_path)[KEY_COLUMNS].itertuples(index=False, name=None))
    for name, objective, text_columns in manifest[["objective", "text_columns"]].itertuples():
        table = pd.read_parquet(directory / f"{name}.parquet")
        train = table[~table["_is_test"]].reset_index(drop=True)
        test = table[table["_is_test"]].reset_index(drop=True)
        for model_name in model_names:
            # CatBoost needs over seven minutes for a table with text.
            if (name, model_name) in finished_keys or (model_name == "catboost" and text_columns):
                continue
            start = time.process_time()
            if model_name in COMPETITORS:
                predictions = predict_with_competitor(
                    model_name, objective, text_columns.split(), train, test
                )
            else:
                predictions = predict_with_bagboost(
                    model_name.removeprefix("bagboost."), objective, train, test
                )
            seconds = time.process_time() - start
            weights = test.get("_weight") if objective in TWEEDIE_POWERS else None
            loss = LOSS_FUNCTIONS[objective](test["target"], predictions, sample_weight=weights)
            row = (name, model_name, loss, seconds)
            pd.DataFrame([row]).to_csv(scores_path, mode="a", header=False, index=False)


def print_ratios(manifest: pd.DataFrame, scores_path: Path) -> None:
    scores = pd.read_csv(scores_path).set_index(KEY_COLUMNS)
    losses = scores["loss"].unstack().reindex(manifest.index)
    seconds = scores["cpu_seconds"].unstack().reindex(manifest.index)
    loss_ratios = losses.div(losses.reindex(columns=list(COMPETITORS)).min(axis=1), axis=0)
    time_ratios = seconds.div(seconds.get("catboost", np.nan), axis=0)
    rows = manifest[["kind"]].join(loss_ratios.round(3)).itertuples()
    print_table(["Table", "Kind", *loss_ratios.columns], rows)
    summary = {
        "Loss, geometric mean": np.exp(np.log(loss_ratios).mean()),
        "Worst": loss_ratios.max(),
        "Time over CatBoost's": np.exp(np.log(time_ratios).mean()),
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
    manifest = read_manifest(arguments.data, arguments.tables)
    with threadpool_limits(1):
        measure_scores(arguments.data, manifest, arguments.scores, arguments.models)
    print_ratios(manifest, arguments.scores)


if __name__ == "__main__":
    main()
