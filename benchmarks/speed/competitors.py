"""bagboost at its defaults, and other libraries with the same tree parameters, configured for speed."""

from collections.abc import Callable
from functools import partial
from typing import Self

import catboost
import lightgbm
import numpy as np
import pandas as pd
import sklearnex.ensemble
import xgboost
import ydf
from scipy import sparse
from sklearn import ensemble

import bagboost
from bagboost.typing import EstimatorLike, TableLike
from benchmarks.datasets import get_task_suffix
from benchmarks.speed.cases import Case, TrainTestData, TreeParams
from benchmarks.speed.measurement import BAGBOOST

Factories = dict[str, Callable[[], EstimatorLike]]

_MAX_SKLEARN_CATEGORIES = 255


class YdfEstimator:
    """A YDF learner with scikit-learn's interface."""

    def __init__(self, learner_class: type, has_classes: bool, n_jobs: int, **params: object) -> None:
        task = ydf.Task.CLASSIFICATION if has_classes else ydf.Task.REGRESSION
        self.learner = learner_class("y", task, num_threads=n_jobs, min_examples=1, **params)
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: np.ndarray) -> Self:
        self.model = self.learner.train(_to_ydf_columns(X) | {"y": y}, verbose=0)
        return self

    def predict(self, X: TableLike) -> np.ndarray:
        return self.model.predict(_to_ydf_columns(X), num_threads=self.n_jobs)

    def predict_proba(self, X: TableLike) -> np.ndarray:
        probabilities = self.predict(X)
        return (
            probabilities if probabilities.ndim == 2 else np.column_stack([1 - probabilities, probabilities])
        )


def _to_ydf_columns(X: TableLike) -> dict[str, np.ndarray]:
    return {"x": X} if isinstance(X, np.ndarray) else {name: X[name].to_numpy() for name in X.columns}


def make_factories(case: Case, dataset: TrainTestData, n_jobs: int) -> Factories:
    """Return a factory per library: first bagboost, then the competitor that is the reference for memory."""
    suffix = get_task_suffix(dataset.has_classes)
    if case.method == "GradientBoosting":
        return _make_booster_factories(case.params, suffix, dataset.X, n_jobs)
    return _make_forest_factories(case.method + suffix, case.params.n_estimators, dataset, n_jobs)


def _make_booster_factories(params: TreeParams, suffix: str, X: TableLike, n_jobs: int) -> Factories:
    n_estimators, max_depth, max_leaves, learning_rate = params
    common_params = {"n_estimators": n_estimators, "learning_rate": learning_rate, "random_state": 0}
    categorical_columns = list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []
    make_lightgbm = partial(
        getattr(lightgbm, f"LGBM{suffix}"),
        **common_params,
        max_depth=max_depth or -1,
        num_leaves=max_leaves or 2**max_depth,
        n_jobs=n_jobs,
        verbose=-1,
    )
    make_xgboost = partial(
        getattr(xgboost, f"XGB{suffix}"),
        **common_params,
        **({"max_leaves": max_leaves, "grow_policy": "lossguide"} if max_leaves else {}),
        max_depth=max_depth or 0,
        n_jobs=n_jobs,
        enable_categorical=True,
    )
    factories = {
        BAGBOOST: partial(
            getattr(bagboost, f"GradientBoosting{suffix}"), **params._asdict(), n_jobs=n_jobs, random_state=0
        ),
        "LightGBM": make_lightgbm,
        "LightGBM 63 bins": partial(make_lightgbm, max_bin=63),
        "LightGBM quantized": partial(make_lightgbm, use_quantized_grad=True),
        "LightGBM quantized, 63 bins": partial(make_lightgbm, use_quantized_grad=True, max_bin=63),
        "LightGBM GOSS": partial(make_lightgbm, data_sample_strategy="goss"),
        "XGBoost": make_xgboost,
        "XGBoost 63 bins": partial(make_xgboost, max_bin=63),
        "CatBoost": partial(
            getattr(catboost, f"CatBoost{suffix}"),
            **common_params,
            **({"max_leaves": max_leaves, "grow_policy": "Lossguide"} if max_leaves else {}),
            depth=max_depth or 16,
            thread_count=n_jobs,
            cat_features=categorical_columns,
            boosting_type="Plain",
            leaf_estimation_iterations=1,
            max_ctr_complexity=1,
            verbose=0,
            allow_writing_files=False,
        ),
    }
    max_cardinality = max((len(X[name].cat.categories) for name in categorical_columns), default=0)
    if not sparse.issparse(X) and max_cardinality <= _MAX_SKLEARN_CATEGORIES:
        factories["scikit-learn"] = partial(
            getattr(ensemble, f"HistGradientBoosting{suffix}"),
            max_iter=n_estimators,
            max_depth=max_depth,
            max_leaf_nodes=max_leaves,
            learning_rate=learning_rate,
            early_stopping=False,
        )
    return factories


def _make_forest_factories(class_name: str, n_trees: int, dataset: TrainTestData, n_jobs: int) -> Factories:
    n_columns = dataset.X.shape[1]
    is_extra_trees = class_name.startswith("ExtraTrees")
    max_features = int(n_columns**0.5)
    if not dataset.has_classes:
        max_features = n_columns if is_extra_trees else n_columns // 2
    params = {"n_estimators": n_trees, "max_features": max_features, "n_jobs": n_jobs, "random_state": 0}
    modules = {BAGBOOST: bagboost, "scikit-learn": ensemble, "intelex": sklearnex.ensemble}
    factories = {name: partial(getattr(module, class_name), **params) for name, module in modules.items()}
    if is_extra_trees:
        return factories
    make_ydf = partial(
        YdfEstimator,
        ydf.RandomForestLearner,
        dataset.has_classes,
        n_jobs,
        num_trees=n_trees,
        max_depth=-1,
        num_candidate_attributes=max_features,
        compute_oob_performances=False,
        winner_take_all=False,
    )
    return factories | {"YDF": make_ydf, "YDF binned": partial(make_ydf, discretize_numerical_columns=True)}


def make_ydf_booster(params: TreeParams, has_classes: bool, n_jobs: int) -> YdfEstimator:
    return YdfEstimator(
        ydf.GradientBoostedTreesLearner,
        has_classes,
        n_jobs,
        num_trees=params.n_estimators,
        max_depth=params.max_depth + 1,  # YDF counts the leaves as a level
        shrinkage=params.learning_rate,
        validation_ratio=0.0,
        early_stopping="NONE",
        discretize_numerical_columns=False,
    )


def get_predict_method(model: EstimatorLike, dataset: TrainTestData) -> Callable[[TableLike], np.ndarray]:
    return model.predict_proba if dataset.has_classes else model.predict
