"""Fitting any scikit-learn-style estimator for an ensemble, and aligning its predictions."""

import inspect
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils.metadata_routing import get_routing_for_object

from bagboost.data.containers.adapters import count_rows, take_columns, take_rows
from bagboost.data.containers.table_view import TableView
from bagboost.data.dataset import Dataset, Metadata
from bagboost.meta.base_learners.class_parameters import encode_class_parameters
from bagboost.meta.base_learners.cloning import clone_with_seed, is_catboost, list_nested_estimators
from bagboost.meta.base_learners.column_parameters import restate_column_parameters
from bagboost.meta.model_selection.estimator_checks import is_builtin
from bagboost.parallel.fit_scope import get_fit_scope
from bagboost.typing import EstimatorLike, TableLike

# liblinear and libsvm draw from one generator per process, so concurrent fits would not be reproducible.
_GLOBAL_GENERATOR_LOCK = threading.RLock()


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """A fitted base estimator, with the mapping of its columns and classes to the ensemble's."""

    name: str
    estimator: EstimatorLike
    n_classes: int = 0  # of the ensemble; 0 for regression
    classes: np.ndarray | None = None  # the ensemble's class code for each of the estimator's `classes_`
    columns: np.ndarray | None = None  # the indices of the columns that it reads; None for all

    @classmethod
    def from_prefit(cls, name: str, estimator: EstimatorLike, labels: np.ndarray | None) -> Self:
        """Wrap an estimator that was fitted on class labels. `labels` is None for regression."""
        if labels is None:
            return cls(name, estimator)
        codes_by_label = {label: code for code, label in enumerate(labels.tolist())}
        estimator_labels = np.asarray(estimator.classes_).tolist()
        if unknown_labels := [label for label in estimator_labels if label not in codes_by_label]:
            raise ValueError(f"Member {name!r} was fitted on classes that y lacks: {unknown_labels[:5]}.")
        class_codes = np.array([codes_by_label[label] for label in estimator_labels], np.int32)
        return cls(name, estimator, len(labels), class_codes)

    def predict(self, X: TableLike, hard: bool = False) -> np.ndarray:
        """Return values as [row, output], or probabilities as [row, class] for all the ensemble's classes.

        With `hard`, or if the estimator has no `predict_proba`, the predicted class has probability 1.
        """
        if self.columns is not None:
            X = take_columns(X, self.columns)
        with annotate_errors(self.name, self.estimator, "predict"):
            predictions = self._predict_values(X) if self.classes is None else self._predict_proba(X, hard)
            if not np.isfinite(predictions).all():
                raise ValueError("It predicted NaN or infinity.")
            return predictions

    def _predict_values(self, X: TableLike) -> np.ndarray:
        values = np.asarray(self.estimator.predict(X), np.float64)
        return values[:, None] if values.ndim == 1 else values

    def _predict_proba(self, X: TableLike, hard: bool) -> np.ndarray:
        probabilities = np.zeros((count_rows(X), self.n_classes))
        if hard or not hasattr(self.estimator, "predict_proba"):
            predicted = np.asarray(self.estimator.predict(X)).reshape(-1, 1)
            probabilities[:, self.classes] = predicted == np.asarray(self.estimator.classes_)
        else:
            probabilities[:, self.classes] = self.estimator.predict_proba(X)
        return probabilities


@contextmanager
def annotate_errors(name: str, estimator: object, action: str) -> Iterator[None]:
    """Add the estimator's name and the failed `action` to any exception, which keeps its type."""
    try:
        yield
    except Exception as error:
        prefix = f"Member {name!r} ({type(estimator).__name__}) failed to {action}"
        if len(error.args) == 1 and str(error) == error.args[0]:
            error.args = (f"{prefix}: {error}",)
        else:
            error.add_note(f"{prefix}.")
        raise


def get_fit_keyword(estimator: EstimatorLike, argument: str) -> str | None:
    """Return the keyword by which `fit` takes "sample_weight", "groups" or "time", or None."""
    if argument in inspect.signature(estimator.fit).parameters:
        return argument
    if get_config()["enable_metadata_routing"]:
        return argument if get_routing_for_object(estimator).consumes("fit", [argument]) else None
    if isinstance(estimator, Pipeline):
        step_name, last_step = estimator.steps[-1]
        keyword = get_fit_keyword(last_step, argument) if hasattr(last_step, "fit") else None
        return None if keyword is None else f"{step_name}__{keyword}"
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        if argument == "groups":
            return argument if get_routing_for_object(estimator.cv).consumes("split", [argument]) else None
        return get_fit_keyword(estimator.estimator, argument)
    if isinstance(estimator, TransformedTargetRegressor):
        return argument if estimator.regressor is None else get_fit_keyword(estimator.regressor, argument)
    return None


def supports_sample_weight(estimator: EstimatorLike) -> bool:
    """Return whether `estimator.fit` accepts sample weights."""
    return get_fit_keyword(estimator, "sample_weight") is not None


def fit_base_estimator(
    name: str,
    estimator: EstimatorLike,
    dataset: Dataset,
    seed: int,
    *,
    rows: np.ndarray | None = None,
    columns: np.ndarray | None = None,
    keep_seeds: bool = False,
) -> FittedEstimator:
    """Fit a seeded copy of `estimator` on the `rows` and `columns` of a local `dataset`.

    `rows` is a mask, or indices that may repeat. The copy sees the classes of its rows as 0, 1, ..., which
    every library accepts. If the rows have one class, a constant classifier replaces it.
    """
    X = dataset.X if columns is None else take_columns(dataset.X, columns)
    metadata = dataset.metadata
    if rows is not None:
        X = take_rows(X, rows)
        metadata = metadata.take_rows(dataset.collective, rows)
    if dataset.has_inferred_groups and not is_builtin(estimator):
        metadata = replace(metadata, groups=None)  # the caller did not set it up to receive groups
    y = metadata.y
    class_codes = None
    with annotate_errors(name, estimator, "fit"):
        if columns is not None:
            table = TableView(dataset.X)
            estimator = restate_column_parameters(estimator, table.column_names, columns, table.n_columns)
        cloned = clone_with_seed(estimator, seed, keep_seeds)
        if metadata.weights is not None and not supports_sample_weight(cloned):
            raise ValueError(
                "Its fit takes no sample_weight, or does not request it under metadata routing. Use an "
                "estimator that does, or fit without sample_weight and class_weight."
            )
        if dataset.classes is not None:
            class_codes, y = np.unique(y, return_inverse=True)
            encode_class_parameters(cloned, dataset.classes, class_codes)
            if len(class_codes) == 1:
                cloned = DummyClassifier()
        nested_estimators = list_nested_estimators(cloned)
        with _limit_estimator_threads(nested_estimators), _lock_global_generator(nested_estimators):
            cloned.fit(X, y, **_build_fit_keywords(cloned, metadata))
    return FittedEstimator(name, cloned, dataset.n_classes, class_codes, columns)


def _build_fit_keywords(estimator: EstimatorLike, metadata: Metadata) -> dict[str, np.ndarray]:
    """Return those of the weights, groups and times that `estimator.fit` accepts, by keyword."""
    arguments = {"sample_weight": metadata.weights, "groups": metadata.groups, "time": metadata.time}
    return {
        keyword: values
        for argument, values in arguments.items()
        if values is not None and (keyword := get_fit_keyword(estimator, argument))
    }


def _lock_global_generator(estimators: list[EstimatorLike]) -> AbstractContextManager[object]:
    return _GLOBAL_GENERATOR_LOCK if any(map(_uses_global_generator, estimators)) else nullcontext()


def _uses_global_generator(estimator: EstimatorLike) -> bool:
    return (
        isinstance(estimator, LinearSVC | LinearSVR)
        or getattr(estimator, "solver", None) == "liblinear"
        or getattr(estimator, "probability", None) is True
    )


@contextmanager
def _limit_estimator_threads(estimators: list[EstimatorLike]) -> Iterator[None]:
    """Limit the estimators that would use every CPU to the current job's threads."""
    max_threads = get_fit_scope().max_threads
    original_n_jobs = []
    for estimator in estimators if max_threads else ():
        n_jobs = getattr(estimator, "n_jobs", 1)
        # In scikit-learn n_jobs=None means one thread; in other libraries it means all.
        is_sklearn = type(estimator).__module__.partition(".")[0] == "sklearn"
        if is_catboost(estimator) and "thread_count" not in estimator.get_params():
            estimator.set_params(thread_count=max_threads)
        elif n_jobs == -1 or (n_jobs is None and not is_sklearn):
            original_n_jobs.append((estimator, n_jobs))
            estimator.n_jobs = max_threads  # type: ignore[attr-defined]
    yield
    for estimator, n_jobs in original_n_jobs:
        estimator.n_jobs = n_jobs  # type: ignore[attr-defined]
