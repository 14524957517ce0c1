"""LightGBM, XGBoost and CatBoost for `applied.py`, with the preparation that each usually gets in practice.

That is calendar columns, TF-IDF features, native categories, the table's objective, early stopping on a split
that respects time and groups, and a refit on all training rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

TWEEDIE_POWERS = {"poisson": 1.0, "tweedie": 1.5}

_MAX_ITERATIONS = 1500
_EARLY_STOPPING_ROUNDS = 50
_LEARNING_RATE = 0.05
_VALIDATION_FRACTION = 0.2
_MAX_TFIDF_FEATURES = 1500
_MIN_ROWS_PER_CATEGORY = 3  # on average, for a text column to be a category too
_CALENDAR_COMPONENTS = ("year", "month", "day", "weekday", "dayofyear")


class Split(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None


class FittedCompetitor(NamedTuple):
    predict: Callable[[pd.DataFrame], np.ndarray]
    best_iteration_count: int


def get_feature_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, ~table.columns.str.startswith("_")].drop(columns="target")


def fit_lightgbm(
    objective: str, train: Split, validation: Split | None, n_iterations: int
) -> FittedCompetitor:
    import lightgbm

    params = {
        "objective": {"rmse": "regression", "log_loss": "binary"}.get(objective, objective),
        "learning_rate": _LEARNING_RATE,
        "early_stopping_round": _EARLY_STOPPING_ROUNDS if validation else 0,
        "num_threads": 1,
        "verbose": -1,
    }
    train_set, *validation_sets = (
        lightgbm.Dataset(split.X, split.y, weight=split.weights) for split in (train, validation) if split
    )
    model = lightgbm.train(params, train_set, n_iterations, validation_sets)
    return FittedCompetitor(lambda X: np.asarray(model.predict(X)), model.best_iteration)


def fit_xgboost(
    objective: str, train: Split, validation: Split | None, n_iterations: int
) -> FittedCompetitor:
    import xgboost

    objective_names = {
        "rmse": "reg:squarederror",
        "log_loss": "binary:logistic",
        "poisson": "count:poisson",
        "tweedie": "reg:tweedie",
    }
    train_set, *validation_sets = (
        xgboost.DMatrix(split.X, split.y, weight=split.weights, enable_categorical=True)
        for split in (train, validation)
        if split
    )
    model = xgboost.train(
        {"objective": objective_names[objective], "eta": _LEARNING_RATE, "subsample": 0.8, "nthread": 1},
        train_set,
        n_iterations,
        evals=[(validation_set, "validation") for validation_set in validation_sets],
        early_stopping_rounds=_EARLY_STOPPING_ROUNDS if validation else None,
        verbose_eval=False,
    )
    return FittedCompetitor(
        lambda X: model.predict(xgboost.DMatrix(X, enable_categorical=True)),
        model.best_iteration + 1 if validation else n_iterations,
    )


def fit_catboost(
    objective: str, train: Split, validation: Split | None, n_iterations: int
) -> FittedCompetitor:
    import catboost

    loss_names = {
        "rmse": "RMSE",
        "log_loss": "Logloss",
        "poisson": "Poisson",
        "tweedie": f"Tweedie:variance_power={TWEEDIE_POWERS['tweedie']}",
    }
    categorical_columns = list(train.X.select_dtypes("category"))
    string_dtypes = dict.fromkeys(categorical_columns, object)
    # With a log link, CatBoost's initial prediction is 1.
    target_scale = train.y.mean() if objective in TWEEDIE_POWERS else 1
    train_pool, *validation_pools = (
        catboost.Pool(
            split.X.astype(string_dtypes), split.y / target_scale, categorical_columns, weight=split.weights
        )
        for split in (train, validation)
        if split
    )
    params = {
        "loss_function": loss_names[objective],
        "iterations": n_iterations,
        "learning_rate": 2 * _LEARNING_RATE,
        "thread_count": 1,
        "verbose": 0,
        "allow_writing_files": False,
    }
    model = catboost.CatBoost(params).fit(
        train_pool,
        eval_set=validation_pools or None,
        early_stopping_rounds=_EARLY_STOPPING_ROUNDS if validation else None,
    )

    def predict(X: pd.DataFrame) -> np.ndarray:
        scores = model.predict(X.astype(string_dtypes), "RawFormulaVal")
        if objective in TWEEDIE_POWERS:
            return target_scale * np.exp(scores)
        return expit(scores) if objective == "log_loss" else scores

    return FittedCompetitor(predict, model.tree_count_)


COMPETITORS = {"lightgbm": fit_lightgbm, "xgboost": fit_xgboost, "catboost": fit_catboost}


def predict_with_competitor(
    library: str, objective: str, text_columns: list[str], train: pd.DataFrame, test: pd.DataFrame
) -> np.ndarray:
    """Choose the number of iterations by early stopping, refit on all of `train`, and predict `test`."""
    X = _build_features(pd.concat([train, test], ignore_index=True), text_columns, len(train))

    def make_split(rows: pd.DataFrame) -> Split:
        return Split(X.loc[rows.index], rows["target"], rows.get("_weight"))

    fit = COMPETITORS[library]
    is_validation = _select_validation_rows(train)
    stopped = fit(
        objective, make_split(train[~is_validation]), make_split(train[is_validation]), _MAX_ITERATIONS
    )
    return fit(objective, make_split(train), None, stopped.best_iteration_count).predict(X[len(train) :])


def _build_features(table: pd.DataFrame, text_columns: list[str], n_train_rows: int) -> pd.DataFrame:
    """Return numeric and categorical columns. The vocabularies come from the first `n_train_rows` rows."""
    X = get_feature_columns(table)
    for name in X.select_dtypes("datetime"):
        dates = X.pop(name).dt
        for component in _CALENDAR_COMPONENTS:
            X[f"{name}_{component}"] = getattr(dates, component)
    for name in text_columns:
        documents = X.pop(name).fillna("")
        vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=3, max_features=_MAX_TFIDF_FEATURES)
        term_weights = vectorizer.fit(documents[:n_train_rows]).transform(documents).astype(np.float32)
        X = X.join(pd.DataFrame(term_weights.toarray()).add_prefix(f"{name}_"))
        if documents.nunique() * _MIN_ROWS_PER_CATEGORY < len(documents):
            X[name] = documents
    for name in X.select_dtypes(exclude="number"):
        X[name] = X[name].fillna("missing").astype("category")
    return X


def _select_validation_rows(train: pd.DataFrame) -> np.ndarray:
    """Return a mask of the newest rows, or else of random groups or rows."""
    if "_time" in train:
        times = train["_time"]
        cutoff = times.quantile(1 - _VALIDATION_FRACTION, interpolation="lower")
        return ((times > cutoff) | (times == times.max())).to_numpy()
    group_codes = pd.factorize(train["_group"])[0] if "_group" in train else np.arange(len(train))
    return np.random.default_rng(0).random(group_codes.max() + 1)[group_codes] < _VALIDATION_FRACTION
