"""The parser of XGBoost's boosters and estimators, which reads its JSON model format."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy.special import softmax

from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.importers.parsed_model import (
    CLASSIFICATION_LINKS,
    CategoriesByColumn,
    ExternalModel,
    InputColumns,
    LinkName,
    ParsedModel,
    PredictionInterface,
    get_declared_categories,
)
from bagboost.persistence.importers.tree_builder import TreeEnsembleBuilder, widen_float32_thresholds
from bagboost.typing import TableLike

_JsonObject: TypeAlias = dict[str, Any]

_LINKS_BY_OBJECTIVE: dict[str, LinkName] = {
    "reg:squarederror": "identity",
    "reg:squaredlogerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:absoluteerror": "identity",
    "reg:quantileerror": "identity",
    "rank:pairwise": "identity",
    "rank:ndcg": "identity",
    "rank:map": "identity",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "survival:cox": "exp",
    "survival:aft": "exp",
    "binary:logistic": "logistic",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
}
_FIRST_VERSION_WITH_SORTED_QUANTILES = [3, 4]
# By the value of XGBoost's enumeration CatIndexType.
_CATEGORY_DTYPES = {9: "i1", 10: "u1", 11: "i2", 12: "u2", 13: "i4", 14: "u4", 15: "i8", 16: "u8"}


def parse_xgboost_model(model: ExternalModel, X: TableLike | None) -> ParsedModel:
    """Parse an `xgboost.Booster` or an XGBoost estimator, up to the iteration at which `predict` stops."""
    is_estimator = hasattr(model, "get_booster")
    booster = _get_estimator_booster(model) if is_estimator else model
    document = json.loads(booster.save_raw("json"))
    learner = document["learner"]
    gradient_booster = learner["gradient_booster"]
    if gradient_booster["name"] == "gblinear":
        raise UnsupportedModelError("its booster is gblinear, which has no trees")
    tree_model = gradient_booster.get("gbtree", gradient_booster)["model"]  # dart wraps a gbtree

    objective = learner["objective"]["name"]
    link = _get_link(objective, document["version"])
    model_parameters = learner["learner_model_param"]
    n_outputs = max(int(model_parameters["num_class"]), int(model_parameters["num_target"]))
    if link == "logistic" and n_outputs > 1:
        raise UnsupportedModelError(f"it is a multi-label classifier, with {n_outputs} labels")

    categories = _parse_categories(learner, tree_model, X)
    columns = InputColumns(int(model_parameters["num_feature"]), learner["feature_names"] or None, categories)
    builder = TreeEnsembleBuilder(columns.count, n_outputs)
    trees = tree_model["trees"]
    dart_weights = gradient_booster.get("weight_drop") or tree_model.get("weight_drop") or [1.0] * len(trees)
    for tree, output, weight in zip(trees, tree_model["tree_info"], dart_weights, strict=True):
        _add_tree(builder, tree, categories, output, weight)
    return ParsedModel(
        columns=columns,
        trees=builder.build(),
        init_score=_parse_init_score(model_parameters["base_score"], link, n_outputs),
        link=link,
        is_classifier=link in CLASSIFICATION_LINKS,
        interface=PredictionInterface(
            predict_booster=None if is_estimator else partial(_predict_booster, booster, objective),
            score_dtype=np.float32,
            category_dtype_columns=list(categories),
            # XGBoost encodes non-ASCII categories differently for pandas and for Polars.
            requires_polars=isinstance(X, pl.DataFrame) and not str(categories).isascii(),
            accepts_unseen_categories=False,
        ),
        accepts_sparse=False,
    )


def _get_estimator_booster(estimator: ExternalModel) -> ExternalModel:
    """Return the iterations with which `estimator` predicts. Unlike a Booster, it stops at the best one."""
    booster = estimator.get_booster()
    if estimator.missing is not None and not np.isnan(estimator.missing):
        raise UnsupportedModelError(f"it reads {estimator.missing} as missing; fit it with missing=np.nan")
    if callable(estimator.objective):
        raise UnsupportedModelError("its objective is a function")
    if booster.attr("best_iteration") is None:
        return booster
    return booster[: booster.best_iteration + 1]


def _get_link(objective: str, version: list[int]) -> LinkName:
    if objective not in _LINKS_BY_OBJECTIVE:
        raise UnsupportedModelError(f"its objective {objective!r} is not supported")
    if objective == "reg:quantileerror" and version >= _FIRST_VERSION_WITH_SORTED_QUANTILES:
        return "sorted"
    return _LINKS_BY_OBJECTIVE[objective]


def _parse_init_score(base_score: str, link: LinkName, n_outputs: int) -> np.ndarray:
    """Return the initial raw score. Except for a softmax, XGBoost stores its value after the link."""
    base_values = np.resize(np.array(json.loads(base_score), np.float32), n_outputs)
    if link == "logistic":  # in float32, as in XGBoost: near 1, the rounding is significant
        with np.errstate(divide="ignore"):  # the base score is 0 if training had one class
            return (-np.log(1 / base_values - 1)).astype(np.float64)
    if link == "exp":
        return np.log(base_values.astype(np.float64))
    return base_values.astype(np.float64)


def _predict_booster(booster: ExternalModel, objective: str, X: TableLike) -> np.ndarray:
    if objective == "multi:softmax":  # its predictions are labels
        return softmax(booster.inplace_predict(X, predict_type="margin"), axis=1)
    return booster.inplace_predict(X)


def _parse_categories(
    learner: _JsonObject, tree_model: _JsonObject, X: TableLike | None
) -> CategoriesByColumn:
    encodings = tree_model.get("cats", {}).get("enc")
    categories: dict[int, Sequence[object]] = {}
    for column, feature_type in enumerate(learner["feature_types"]):
        if feature_type != "c":
            continue
        column_name = learner["feature_names"][column] if learner["feature_names"] else column
        if not encodings or not encodings[column]["values"]:
            raise UnsupportedModelError(
                f"it does not record the categories of column {column_name!r}; XGBoost 3.1 and later do, "
                "for a frame"
            )
        encoding = encodings[column]
        if "offsets" in encoding:
            categories[column] = _parse_text_categories(encoding, column, column_name, X)
        else:  # NumPy scalars, because predict requires the integer dtype of the training frame
            categories[column] = list(np.array(encoding["values"]).astype(_CATEGORY_DTYPES[encoding["type"]]))
    return categories


def _parse_text_categories(
    encoding: _JsonObject, column: int, column_name: str | int, X: TableLike | None
) -> Sequence[object]:
    text = bytes(np.array(encoding["values"]).astype(np.uint8))
    offsets = encoding["offsets"]
    if text.isascii():
        return [text[start:stop].decode() for start, stop in pairwise(offsets)]
    # XGBoost may count characters instead of bytes, which shifts the offsets and truncates the text.
    categories = get_declared_categories(X).get(column, [])
    if len(categories) != len(offsets) - 1 or not "".join(map(str, categories)).encode().startswith(text):
        raise UnsupportedModelError(
            f"the categories of column {column_name!r} are not ASCII, which XGBoost stores incorrectly; "
            "pass some rows of the training frame as X"
        )
    return categories


def _add_tree(
    builder: TreeEnsembleBuilder,
    tree: _JsonObject,
    categories: CategoriesByColumn,
    output: int,
    weight: float,
) -> None:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise UnsupportedModelError("its multi_strategy is multi_output_tree")
    columns = np.array(tree["split_indices"])
    missing_goes_left = np.array(tree["default_left"], bool)
    split_conditions = np.array(tree["split_conditions"], np.float32)  # a split's threshold or a leaf's value

    categorical_splits = {}
    segments = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    for node_index, offset, size in segments:
        codes = np.arange(len(categories.get(columns[node_index], ())))
        goes_right = np.isin(codes, tree["categories"][offset : offset + size])
        categorical_splits[node_index] = np.append(not missing_goes_left[node_index], goes_right)

    # XGBoost rounds X to float32, and sends a value left if it is strictly below the threshold.
    inclusive_thresholds = np.nextafter(split_conditions, np.float32(-np.inf))
    builder.add_tree(
        children=np.column_stack([tree["left_children"], tree["right_children"]]),
        columns=columns,
        thresholds=widen_float32_thresholds(inclusive_thresholds),
        missing_goes_left=missing_goes_left,
        covers=np.array(tree["sum_hessian"]),
        values=split_conditions.astype(np.float64) * weight,
        output=output,
        categorical_splits=categorical_splits,
    )
