"""The parser of scikit-learn's decision trees, forests and gradient boosting."""

import warnings

import numpy as np
import sklearn
from sklearn import dummy, ensemble
from sklearn.base import is_classifier
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from bagboost.engine.model.nodes import SUBSET_BITS
from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.importers.parsed_model import (
    CategoriesByColumn,
    ExternalModel,
    LinkName,
    ParsedModel,
    PredictionInterface,
)
from bagboost.persistence.importers.sklearn_categories import SklearnColumns
from bagboost.persistence.importers.sklearn_histogram import parse_histogram_boosting
from bagboost.persistence.importers.tree_builder import (
    TreeEnsembleBuilder,
    unpack_bitset,
    widen_float32_thresholds,
)
from bagboost.typing import TableLike

_DECISION_TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_GRADIENT_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM_BOOSTING = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)

# Values of the node field `split_kind`, which scikit-learn 1.10 introduced.
_BITSET_SPLIT = 1
_HASH_SPLIT = 2

_MAX_LOOKUP_ENTRIES = 50_000_000  # categories, summed over the categorical splits


def parse_sklearn_model(model: ExternalModel, X: TableLike | None) -> ParsedModel:
    """Parse a tree model of scikit-learn. `X` is unused, since these models store their columns."""
    if not isinstance(model, _DECISION_TREES + _FORESTS + _GRADIENT_BOOSTING + _HISTOGRAM_BOOSTING):
        raise UnsupportedModelError(
            "the supported scikit-learn models are decision trees, random forests, extra trees and gradient "
            "boosting"
        )
    check_is_fitted(model)
    try:
        if isinstance(model, _HISTOGRAM_BOOSTING):
            return parse_histogram_boosting(model)
        if isinstance(model, _GRADIENT_BOOSTING):
            return _parse_gradient_boosting(model)
        return _parse_forest(model)
    except UnsupportedModelError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # a private attribute has changed
        raise UnsupportedModelError(
            f"scikit-learn {sklearn.__version__} stores its trees in an unsupported layout ({error})"
        ) from error


def _accepts_missing(model: ExternalModel) -> bool:
    # Trees with monotonic constraints can reject NaN although their tags allow it.
    return get_tags(model).input_tags.allow_nan and getattr(model, "monotonic_cst", None) is None


def _parse_forest(model: ExternalModel) -> ParsedModel:
    """Parse a forest, or a decision tree as a forest of one tree."""
    if is_classifier(model) and model.n_outputs_ > 1:
        raise UnsupportedModelError(f"it is a classifier with n_outputs_={model.n_outputs_}")
    n_outputs = len(model.classes_) if is_classifier(model) else model.n_outputs_
    estimators = [model] if isinstance(model, _DECISION_TREES) else model.estimators_
    trees = [estimator.tree_ for estimator in estimators]
    columns = SklearnColumns(model, _get_encoder(model))
    categories = columns.input_columns.categories
    if categories:
        _check_lookup_size(categories, np.concatenate([tree.feature for tree in trees]))

    builder = TreeEnsembleBuilder(model.n_features_in_, n_outputs)
    for tree in trees:
        values = tree.value.reshape(-1, n_outputs) / len(trees)
        categorical_splits = _parse_categorical_splits(tree, columns) if categories else None
        _add_tree(builder, tree, values, categorical_splits=categorical_splits)
    return ParsedModel(
        columns=columns.input_columns,
        trees=builder.build(),
        init_score=np.zeros(n_outputs),
        link="identity",
        is_classifier=is_classifier(model),
        interface=PredictionInterface(
            accepts_missing=_accepts_missing(model), accepts_object_dtype=bool(categories)
        ),
    )


def _get_encoder(model: ExternalModel) -> OrdinalEncoder | None:
    if getattr(model, "is_categorical_", None) is None:
        return None
    if model._categorical_encoder is None:
        raise UnsupportedModelError("its categories are stored in its forest; pass the forest instead")
    return model._categorical_encoder


def _check_lookup_size(categories: CategoriesByColumn, split_columns: np.ndarray) -> None:
    """Reject a model whose hash splits, stored as one entry per category, would exhaust memory."""
    n_entries = sum(
        len(column_categories) * np.count_nonzero(split_columns == column)
        for column, column_categories in categories.items()
        if len(column_categories) > SUBSET_BITS
    )
    if n_entries > _MAX_LOOKUP_ENTRIES:
        raise UnsupportedModelError(
            f"its categorical splits list {n_entries:,} categories in total, and the limit is "
            f"{_MAX_LOOKUP_ENTRIES:,}; fit it with fewer categories, trees or leaves"
        )


def _parse_categorical_splits(tree: ExternalModel, columns: SklearnColumns) -> dict[int, np.ndarray]:
    nodes = tree.__getstate__()["nodes"]
    categorical_splits = {}
    for node_index in np.flatnonzero(np.isin(nodes["split_kind"], (_BITSET_SPLIT, _HASH_SPLIT))).tolist():
        node = nodes[node_index]
        column = int(node["feature"])
        n_codes = columns.count_codes(column)
        if node["split_kind"] == _BITSET_SPLIT:
            code_goes_left = unpack_bitset(node["left_cat_bitset"], n_codes)
        else:
            code_goes_left = _compute_hash_split(node["left_cat_bitset"][0], n_codes)
        missing_goes_left = bool(node["missing_go_to_left"])
        categorical_splits[node_index] = columns.convert_split(column, code_goes_left, missing_goes_left)
    return categorical_splits


def _compute_hash_split(seed: np.uint32, n_codes: int) -> np.ndarray:
    """Return the mask of codes that a random split sends left, by `mix_uint32` in sklearn/tree/_utils.pxd."""
    hashes = np.arange(n_codes, dtype=np.uint32) ^ seed
    hashes ^= hashes >> 16
    hashes *= np.uint32(0x7FEB352D)
    hashes ^= hashes >> 15
    hashes *= np.uint32(0x846CA68B)
    hashes ^= hashes >> 16
    return hashes & 1 == 1


def _parse_gradient_boosting(model: ExternalModel) -> ParsedModel:
    has_dummy_init = isinstance(model.init_, str | dummy.DummyClassifier | dummy.DummyRegressor)
    if not has_dummy_init or getattr(model.init_, "strategy", "") in ("stratified", "uniform"):
        raise UnsupportedModelError(f"its init, {type(model.init_).__name__}, does not predict a constant")
    score_scale = 2 if model.loss == "exponential" else 1  # that loss's scores are half the log-odds
    init_score = score_scale * _compute_init_score(model)
    link: LinkName = "identity"
    if is_classifier(model):
        link = "logistic" if len(init_score) == 1 else "softmax"

    builder = TreeEnsembleBuilder(model.n_features_in_, len(init_score))
    for (_, output), estimator in np.ndenumerate(model.estimators_):
        values = score_scale * model.learning_rate * estimator.tree_.value.reshape(-1)
        _add_tree(builder, estimator.tree_, values, output=output)
    return ParsedModel(
        columns=SklearnColumns(model).input_columns,
        trees=builder.build(),
        init_score=init_score,
        link=link,
        is_classifier=is_classifier(model),
        interface=PredictionInterface(accepts_missing=_accepts_missing(model)),
    )


def _compute_init_score(model: ExternalModel) -> np.ndarray:
    """Return the raw score of an arbitrary row minus the contribution of the trees."""
    row = np.zeros((1, model.n_features_in_))
    predict_raw = model.decision_function if is_classifier(model) else model.predict
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the row has no column names
        raw_score = predict_raw(row).reshape(-1)
    leaf_values = [[estimator.predict(row)[0] for estimator in iteration] for iteration in model.estimators_]
    return raw_score - model.learning_rate * np.sum(leaf_values, axis=0)


def _add_tree(
    builder: TreeEnsembleBuilder,
    tree: ExternalModel,
    values: np.ndarray,
    output: int | None = None,
    categorical_splits: dict[int, np.ndarray] | None = None,
) -> None:
    # scikit-learn rounds X to float32, and sends a value left if it is at most a float64 threshold.
    nearest = tree.threshold.astype(np.float32)
    rounded_down = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    builder.add_tree(
        children=np.column_stack([tree.children_left, tree.children_right]),
        columns=tree.feature,
        thresholds=widen_float32_thresholds(rounded_down),
        missing_goes_left=tree.missing_go_to_left,
        covers=tree.weighted_n_node_samples,
        values=values,
        output=output,
        categorical_splits=categorical_splits,
    )
