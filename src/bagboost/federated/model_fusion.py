"""One-shot fusion: each party fits its own model and sends it once (Guha, Talwalkar and Smith 2019)."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Literal, NoReturn, TypeAlias, TypeVar

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from bagboost.data.alignment import check_row_alignment, convert_series_to_dict
from bagboost.data.containers.adapters import as_table
from bagboost.data.schema.column_encoders import CategoricalEncoder, ColumnEncoder
from bagboost.data.schema.column_filter import CONSTANT, RETAINED
from bagboost.data.schema.lazy_inputs import make_single_row_table
from bagboost.data.schema.schema import Schema
from bagboost.data.targets import (
    encode_classes,
    encode_known_classes,
    encode_numeric_targets,
    find_class_indices,
    format_classes,
)
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.param_validation import check_parameters, make_string_options
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.federated.fused_model import FusedModel
from bagboost.federated.probability_pooling import MIN_MODELS_FOR_MEDIAN
from bagboost.meta.aggregation.greedy_selection import compute_greedy_weights
from bagboost.meta.aggregation.weights import normalize_estimator_weights
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.metrics import get_metric
from bagboost.models.booster import AveragedBooster, Booster
from bagboost.models.forest import ForestModel
from bagboost.typing import ArrayLike, EstimatorLike, Row, TableLike

Estimator = TypeVar("Estimator", bound=BaseEnsemble)
FusionMethod: TypeAlias = Literal["mean", "median", "selection"]

_METHOD_CONSTRAINT = make_string_options("mean", "median", "selection")
_N_SELECTION_STEPS = 25
# What an estimator needs to predict. Its other attributes may contain training targets.
_SHAREABLE_ATTRIBUTES = (
    "model_",
    "schema_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "target_shape_",
    "decision_",
)


class BaseFusedEstimator(BaseEnsemble):
    """Base class of the estimators that `fuse` returns."""

    model_: FusedModel

    def __init__(self, *, method: FusionMethod = "mean") -> None:
        self.method = method

    def fit(self, *args: object, **kwargs: object) -> NoReturn:
        """Raise `TypeError`: a fused estimator is created by `fuse`, and cannot be fitted.

        Parameters
        ----------
        *args : object
            Ignored.
        **kwargs : object
            Ignored.
        """
        raise TypeError(
            f"{type(self).__name__} cannot be fitted; fit the parties' models and call fuse again."
        )

    @property
    def named_estimators_(self) -> dict[str, EstimatorLike]:
        """The fused estimators, by party."""
        return {fitted.name: fitted.estimator for fitted in self.model_.estimators}

    @property
    def member_weights_(self) -> np.ndarray:
        """The weights of `named_estimators_`."""
        return self.model_.weights

    def count_threads(self, n_rows: int | None = None) -> int:
        """Return 1: each fused estimator follows its own `n_jobs`.

        Parameters
        ----------
        n_rows : int, default=None
            Ignored.

        Returns
        -------
        n_threads : int
            Always 1.
        """
        return 1

    def _prepare_features(self, X: TableLike) -> TableLike:
        return as_table(X)

    def _prepare_row(self, row: Row) -> TableLike:
        if "schema_" in vars(self):  # absent if all estimators are from other libraries
            return as_table(make_single_row_table(row, self.schema_))
        return as_table([dict(row) if hasattr(row, "keys") else list(row)])


class FusedClassifier(ClassificationMixin, BaseFusedEstimator):
    """A combination of independently fitted classifiers, as `fuse` returns it.

    A classifier does not vote against a class that it never saw: its probabilities are treated as conditional
    on its own classes. The median grants this only to a class that three classifiers have, so that a corrupt
    one cannot introduce a class.

    Parameters
    ----------
    method : {"mean", "median", "selection"}, default="mean"
        The method that `fuse` used. Changing it has no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The union of the classifiers' classes.
    named_estimators_ : dict
        The classifiers of positive weight, by party.
    member_weights_ : ndarray of shape (n_estimators,)
        Their weights, which sum to 1.
    schema_ : Schema
        The union of the columns and categories of bagboost's classifiers. Absent if there are none.

    References
    ----------
    Vongkulbhisal, Vinayavekhin and Visentini-Scarzanella (2019). Unifying heterogeneous classifiers with
    distillation.

    Examples
    --------
    >>> from bagboost import DecisionTreeClassifier
    >>> from bagboost.federated import fuse
    >>> north = DecisionTreeClassifier().fit([[0], [1]], ["a", "b"])
    >>> south = DecisionTreeClassifier().fit([[1], [2]], ["b", "c"])
    >>> fuse({"north": north, "south": south}).classes_.tolist()
    ['a', 'b', 'c']
    """


class FusedRegressor(RegressionMixin, BaseFusedEstimator):
    """A combination of independently fitted regressors, as `fuse` returns it.

    Parameters
    ----------
    method : {"mean", "median", "selection"}, default="mean"
        The method that `fuse` used. Changing it has no effect.

    Attributes
    ----------
    named_estimators_ : dict
        The regressors of positive weight, by party.
    member_weights_ : ndarray of shape (n_estimators,)
        Their weights, which sum to 1.
    schema_ : Schema
        The union of the columns and categories of bagboost's regressors. Absent if there are none.

    Examples
    --------
    >>> from bagboost import DecisionTreeRegressor
    >>> from bagboost.federated import fuse
    >>> models = [DecisionTreeRegressor().fit([[0], [1]], [0.0, value]) for value in (1.0, 2.0, 1000.0)]
    >>> fuse(models, "median").predict([[1]]).tolist()
    [2.0]
    """


def fuse(
    models: Mapping[str, EstimatorLike] | Sequence[EstimatorLike],
    method: FusionMethod = "mean",
    *,
    weights: Mapping[str, float] | ArrayLike | None = None,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    metric: str | Callable[..., float] | None = None,
) -> FusedClassifier | FusedRegressor:
    """Combine independently fitted models into one that predicts, saves and loads.

    Parameters
    ----------
    models : list or dict of estimators
        Fitted classifiers, or fitted regressors, of any library, optionally by party. They may differ in
        categories and classes.
    method : {"mean", "median", "selection"}, default="mean"
        "mean" is the weighted mean. "median" needs three or more models; a corrupt minority cannot move it
        beyond the other models' values, and a minority that raises or predicts NaN is omitted with a warning.
        "selection" chooses weights greedily on `X` and `y`.
    weights : array-like of shape (n_models,) or dict, default=None
        Only for "mean": a weight per model, such as its party's row count. Models of weight 0 are dropped.
    X : table of shape (n_rows, n_columns), default=None
        Required for "selection", and only for it: rows on which no model was fitted.
    y : array-like of shape (n_rows,), default=None
        The labels or targets of `X`.
    metric : str or callable, default=None
        The metric that "selection" optimizes. None means log loss for classifiers and RMSE for regressors.

    Returns
    -------
    fused : FusedClassifier or FusedRegressor
        A fitted estimator, which cannot be refitted.

    References
    ----------
    Guha, Talwalkar and Smith (2019). One-shot federated learning.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from bagboost import RandomForestClassifier
    >>> from bagboost.federated import fuse
    >>> X, y = load_iris(return_X_y=True)
    >>> models = [RandomForestClassifier(random_state=0).fit(X[y != k], y[y != k]) for k in range(3)]
    >>> fuse(models).predict(X[::50]).tolist()
    [0, 1, 2]
    """
    check_parameters("fuse", {"method": method}, {"method": _METHOD_CONSTRAINT})
    named_models = _name_models(models)
    _check_method_arguments(method, len(named_models), weights, X, y)
    check_row_alignment(X=X, y=y)
    ordered_weights = _order_weights(weights, named_models)
    model_weights = normalize_estimator_weights(ordered_weights, len(named_models))
    fused = _create_fused_estimator(named_models, method, model_weights)
    if X is not None and y is not None:
        classes = fused.classes_ if isinstance(fused, FusedClassifier) else None
        model_weights = _select_weights(fused.model_, classes, X, y, metric)
    selected = np.flatnonzero(model_weights)
    estimators = [fused.model_.estimators[index] for index in selected]
    fused.model_ = replace(fused.model_, estimators=estimators, weights=model_weights[selected])
    return fused


def shareable(model: Estimator) -> Estimator:
    """Return a copy of a tree model without its records of single training rows.

    A fitted model may keep every training target, for thresholds, intervals and quantiles. Send this copy
    instead. It still shows its categories and split thresholds, and the leaves of a fully grown forest are
    single targets, so raise `min_samples_leaf`.

    Parameters
    ----------
    model : estimator
        A fitted `BagBoost*`, `GradientBoosting*`, `RandomForest*`, `ExtraTrees*` or `DecisionTree*` model.

    Returns
    -------
    model : estimator
        A copy with the same predictions, and without scores or calibration data.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from bagboost import RandomForestClassifier
    >>> from bagboost.federated import shareable
    >>> model = RandomForestClassifier(20, oob_score=True, random_state=0).fit(*load_iris(return_X_y=True))
    >>> hasattr(model, "held_out_predictions_"), hasattr(shareable(model), "held_out_predictions_")
    (True, False)
    """
    check_is_fitted(model)
    tree_model = getattr(model, "model_", None)  # other libraries have none
    if not (
        isinstance(model, BaseEnsemble) and isinstance(tree_model, Booster | AveragedBooster | ForestModel)
    ):
        raise TypeError(
            f"{type(model).__name__} may contain training rows. shareable takes bagboost's BagBoost, "
            "GradientBoosting, RandomForest, ExtraTrees and DecisionTree models."
        )
    stripped = copy(model)
    for name in vars(model).keys() - {*_SHAREABLE_ATTRIBUTES, *model.get_params(deep=False)}:
        delattr(stripped, name)
    if isinstance(tree_model, ForestModel):
        stripped.model_ = tree_model.drop_leaf_samples()
    elif isinstance(tree_model, AveragedBooster):  # each booster's init_score describes its fold's targets
        stripped.model_ = AveragedBooster([tree_model.merged])
    return stripped


def _name_models(models: Mapping[str, EstimatorLike] | Sequence[EstimatorLike]) -> dict[str, EstimatorLike]:
    if hasattr(models, "fit") or not len(models):
        raise ValueError("models must be a list of fitted models, or a dict of them by party.")
    if isinstance(models, Mapping):
        return dict(models)
    return {f"party {index}": model for index, model in enumerate(models)}


def _check_method_arguments(
    method: FusionMethod, n_models: int, weights: object, X: object, y: object
) -> None:
    if weights is not None and method != "mean":
        raise ValueError(f"weights apply only to method='mean'; got method={method!r}. Omit weights.")
    if method == "selection" and (X is None or y is None):
        raise ValueError("method='selection' needs both X and y: rows on which no model was fitted.")
    if method != "selection" and (X is not None or y is not None):
        raise ValueError(f"X and y apply only to method='selection'; got method={method!r}.")
    if method == "median" and n_models < MIN_MODELS_FOR_MEDIAN:
        raise ValueError(
            f"method='median' needs {MIN_MODELS_FOR_MEDIAN} models to outvote one; got {n_models}."
        )


def _order_weights(
    weights: Mapping[str, float] | ArrayLike | None, named_models: Mapping[str, EstimatorLike]
) -> ArrayLike | None:
    """Put weights that are keyed by party in the order of the models."""
    if hasattr(weights, "keys") and not named_models.keys().isdisjoint(weights.keys()):  # type: ignore[union-attr]
        weights = convert_series_to_dict(weights, "weights")
    if not isinstance(weights, Mapping):
        return weights
    if weights.keys() != named_models.keys():
        raise ValueError(f"weights must name the models, {list(named_models)}; got {list(weights)}.")
    return [weights[name] for name in named_models]


def _create_fused_estimator(
    named_models: Mapping[str, EstimatorLike], method: FusionMethod, weights: np.ndarray
) -> FusedClassifier | FusedRegressor:
    for name, model in named_models.items():
        if not hasattr(model, "fit"):
            raise TypeError(f"{name!r} is a {type(model).__name__}, not a model; bagboost.load reads a file.")
        check_is_fitted(model, msg=f"The model of {name!r} is not fitted; each party fits its own.")
    models = list(named_models.values())
    fused: FusedClassifier | FusedRegressor
    if all(map(is_classifier, models)):
        fused = FusedClassifier(method=method)
        fused.classes_ = _merge_classes(named_models)
        n_outputs = len(fused.classes_)
        estimators = [
            FittedEstimator(
                str(name), model, n_outputs, find_class_indices(list(model.classes_), fused.classes_)
            )
            for name, model in named_models.items()
        ]
    elif all(map(is_regressor, models)):
        fused = FusedRegressor(method=method)
        shapes = [getattr(model, "target_shape_", ()) for model in models]
        fused.target_shape_ = max(shapes, key=shapes.count)  # the most common, as a minority may be corrupt
        n_outputs = math.prod(fused.target_shape_)
        estimators = [FittedEstimator(str(name), model) for name, model in named_models.items()]
    else:
        raise ValueError("The models must be all classifiers or all regressors.")
    fused.model_ = FusedModel(estimators, weights, method == "median", n_outputs)
    # A fused estimator of other libraries' models has no schema.
    schemas = [
        model.schema_ for model in models if isinstance(model, BaseEnsemble) and "schema_" in vars(model)
    ]
    if schemas:
        fused.set_schema(_merge_schemas(schemas))
    return fused


def _merge_classes(named_models: Mapping[str, EstimatorLike]) -> np.ndarray:
    classes = {name: np.asarray(model.classes_) for name, model in named_models.items()}
    text_names = [name for name, labels in classes.items() if isinstance(labels[0], str)]
    other_names = [name for name in classes if name not in text_names]
    if text_names and other_names:
        raise ValueError(
            f"{text_names[0]!r} has the classes {format_classes(classes[text_names[0]])}, but "
            f"{other_names[0]!r} has {format_classes(classes[other_names[0]])}. All parties must use the "
            "same labels."
        )
    all_labels = np.concatenate(list(classes.values()))
    return encode_classes(all_labels, len(all_labels))[0]


def _merge_schemas(schemas: list[Schema]) -> Schema:
    """Return the columns and categories that any model uses. File readers load what it lists."""
    has_names = all(schema.column_names for schema in schemas)
    encoders: dict[object, ColumnEncoder] = {}  # by column name, or by index if any schema has no names
    used_columns = set()
    for schema in schemas:
        columns = schema.column_names if schema.column_names and has_names else range(schema.n_columns)
        for column, encoder_index, status in zip(
            columns, schema.encoder_indices, schema.column_status, strict=True
        ):
            encoder = schema.encoders[encoder_index]
            encoders[column] = (
                _merge_encoders(encoders[column], encoder) if column in used_columns else encoder
            )
            if status == RETAINED:
                used_columns.add(column)
    names = list(encoders) if has_names else None
    statuses = [RETAINED if column in used_columns else CONSTANT for column in encoders]
    return Schema(names, list(encoders.values()), list(range(len(encoders))), statuses)


def _merge_encoders(first: ColumnEncoder, second: ColumnEncoder) -> ColumnEncoder:
    if isinstance(first, CategoricalEncoder) and isinstance(second, CategoricalEncoder):
        return replace(first, categories=tuple(dict.fromkeys(first.categories + second.categories)))
    return first


def _select_weights(
    model: FusedModel,
    classes: np.ndarray | None,
    X: TableLike,
    y: ArrayLike,
    metric: str | Callable[..., float] | None,
) -> np.ndarray:
    predictions, _ = model.collect_predictions(as_table(X))
    n_rows = predictions.shape[1]
    if classes is not None:
        targets = encode_known_classes(y, classes, n_rows, "y")
    elif model.n_outputs == 1:
        targets = encode_numeric_targets(y, n_rows).reshape(n_rows)
    else:
        raise ValueError(
            f"method='selection' needs models of one target; got {model.n_outputs}. Use 'mean' or 'median'."
        )
    return compute_greedy_weights(predictions, targets, None, get_metric(metric, classes), _N_SELECTION_STEPS)
