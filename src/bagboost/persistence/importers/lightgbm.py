"""The parser of LightGBM's boosters and estimators, which reads its text model format."""

from collections.abc import Mapping

import numpy as np

from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.importers.lightgbm_categories import parse_category_codes, parse_frame_categories
from bagboost.persistence.importers.parsed_model import (
    CLASSIFICATION_LINKS,
    ExternalModel,
    InputColumns,
    LinkName,
    ParsedModel,
    PredictionInterface,
)
from bagboost.persistence.importers.tree_builder import TreeEnsembleBuilder, unpack_bitset
from bagboost.typing import TableLike

_LINKS_BY_OBJECTIVE: dict[str, LinkName] = {
    "regression": "identity",
    "regression_l1": "identity",
    "huber": "identity",
    "fair": "identity",
    "quantile": "identity",
    "mape": "identity",
    "lambdarank": "identity",
    "rank_xendcg": "identity",
    "poisson": "exp",
    "gamma": "exp",
    "tweedie": "exp",
    "binary": "logistic",
    "multiclass": "softmax",
}
_PRED_EARLY_STOP_OBJECTIVES = ("binary", "multiclass", "lambdarank", "rank_xendcg")

# The bits of a split's `decision_type`. With neither of the last two, a missing value is read as 0.
_IS_CATEGORICAL = 1
_DEFAULT_LEFT = 2
_ZERO_IS_MISSING = 4
_NAN_IS_MISSING = 8

_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads values of at most this magnitude as 0


def parse_lightgbm_model(model: ExternalModel, X: TableLike | None) -> ParsedModel:
    """Parse a `lightgbm.Booster` or a LightGBM estimator, up to the iteration at which `predict` stops."""
    is_estimator = hasattr(model, "fit")
    booster = model.booster_ if is_estimator else model
    body, _, footer = booster.model_to_string().partition("\nend of trees\n")
    header_text, *tree_texts = body.split("\nTree=")
    header = _parse_fields(header_text)

    objective, link, leaf_scale = _parse_objective(header.get("objective", "custom"))
    if is_estimator and objective in _PRED_EARLY_STOP_OBJECTIVES:
        _check_prediction_parameters(model.get_params())
    n_outputs = int(header["num_tree_per_iteration"])
    if "average_output" in header_text.split("\n"):  # a random forest
        leaf_scale *= n_outputs / len(tree_texts)

    feature_infos = header["feature_infos"].split(" ")
    category_codes = parse_category_codes(feature_infos)
    frame_categories = parse_frame_categories(feature_infos, category_codes, footer, X)
    columns = _describe_columns(header["feature_names"].split(" "), category_codes, frame_categories)
    # LightGBM's code for each item of `columns.categories`.
    codes_by_column = {column: np.array(codes) for column, codes in category_codes.items()}
    codes_by_column |= {column: np.arange(len(categories)) for column, categories in frame_categories.items()}

    builder = TreeEnsembleBuilder(columns.count, n_outputs)
    for tree_index, tree_text in enumerate(tree_texts):
        _add_tree(builder, _parse_fields(tree_text), codes_by_column, tree_index % n_outputs, leaf_scale)
    return ParsedModel(
        columns=columns,
        trees=builder.build(),
        init_score=np.zeros(n_outputs),  # LightGBM adds it to the leaves of the first trees
        link=link,
        is_classifier=link in CLASSIFICATION_LINKS,
        interface=PredictionInterface(
            predict_booster=None if is_estimator else booster.predict,
            category_dtype_columns=list(frame_categories),
        ),
    )


def _parse_fields(text: str) -> dict[str, str]:
    """Return the `name=value` lines of `text`."""
    return dict(line.split("=", 1) for line in text.split("\n") if "=" in line)


def _parse_array(fields: Mapping[str, str], name: str, dtype: type = np.float64) -> np.ndarray:
    return np.array(fields.get(name, "").split(), dtype)


def _parse_objective(description: str) -> tuple[str, LinkName, float]:
    """Return the objective's name, its link, and the factor by which it multiplies the raw score."""
    objective, *options = description.split()
    if objective not in _LINKS_BY_OBJECTIVE or "sqrt" in options:
        raise UnsupportedModelError(f"its objective {description!r} is not supported")
    link = _LINKS_BY_OBJECTIVE[objective]
    score_scale = float(options[0].removeprefix("sigmoid:")) if link == "logistic" else 1.0
    return objective, link, score_scale


def _check_prediction_parameters(parameters: Mapping[str, object]) -> None:
    # Generated rows may not reach pred_early_stop_margin, so verification alone could miss this.
    if str(parameters.get("pred_early_stop")).lower() in ("true", "+"):
        raise UnsupportedModelError(
            "with pred_early_stop=True it skips trees for some rows; call set_params(pred_early_stop=False) "
            "to import the sum of all trees"
        )


def _describe_columns(
    names: list[str], category_codes: dict[int, list[int]], frame_categories: dict[int, list[object]]
) -> InputColumns:
    default_names = [f"Column_{column}" for column in range(len(names))]
    return InputColumns(
        count=len(names),
        names=None if names == default_names else names,
        categories={**category_codes, **frame_categories},
        ordered=[column for column in frame_categories if column not in category_codes],
        truncated=[column for column in category_codes if column not in frame_categories],
    )


def _add_tree(
    builder: TreeEnsembleBuilder,
    tree: Mapping[str, str],
    codes_by_column: Mapping[int, np.ndarray],
    output: int,
    leaf_scale: float,
) -> None:
    if tree.get("is_linear") == "1":
        raise UnsupportedModelError("it was fitted with linear_tree")
    decision_types = _parse_array(tree, "decision_type", int)
    if (decision_types & (_IS_CATEGORICAL | _ZERO_IS_MISSING) == _ZERO_IS_MISSING).any():
        raise UnsupportedModelError("it was fitted with zero_as_missing")
    columns = _parse_array(tree, "split_feature", int)
    thresholds = _parse_array(tree, "threshold")
    categorical_splits = {
        node_index: np.append(True, ~np.isin(codes_by_column[columns[node_index]], left_codes))
        for node_index, left_codes in _parse_left_codes(tree, decision_types, thresholds).items()
    }
    missing_goes_left = np.where(
        decision_types & _NAN_IS_MISSING, decision_types & _DEFAULT_LEFT, thresholds >= 0
    )
    # A value equal to this threshold is read as 0, so it goes right.
    thresholds = np.where(thresholds == -_ZERO_THRESHOLD, np.nextafter(thresholds, -1), thresholds)

    # LightGBM refers to leaf i as ~i. Here the leaves are nodes that follow the splits.
    leaf_values = _parse_array(tree, "leaf_value") * leaf_scale
    n_splits = len(decision_types)
    n_leaves = len(leaf_values)
    children = np.column_stack([_parse_array(tree, side, int) for side in ("left_child", "right_child")])
    children = np.where(children < 0, n_splits + ~children, children)
    row_counts = np.append(_parse_array(tree, "internal_count"), _parse_array(tree, "leaf_count"))
    builder.add_tree(
        children=np.vstack([children, np.full((n_leaves, 2), -1)]),
        columns=np.pad(columns, (0, n_leaves)),
        thresholds=np.pad(thresholds, (0, n_leaves)),
        missing_goes_left=np.pad(missing_goes_left, (0, n_leaves)),
        covers=row_counts if n_splits else np.ones(1),
        values=np.pad(leaf_values, (n_splits, 0)),
        output=output,
        categorical_splits=categorical_splits,
    )


def _parse_left_codes(
    tree: Mapping[str, str], decision_types: np.ndarray, thresholds: np.ndarray
) -> dict[int, np.ndarray]:
    """Return the codes that each categorical split sends left. Its threshold is the index of its bitset."""
    bitset_offsets = _parse_array(tree, "cat_boundaries", int)
    words = _parse_array(tree, "cat_threshold", np.uint32)
    left_codes = {}
    for node_index in np.flatnonzero(decision_types & _IS_CATEGORICAL).tolist():
        bitset_index = int(thresholds[node_index])
        bitset = words[bitset_offsets[bitset_index] : bitset_offsets[bitset_index + 1]]
        left_codes[node_index] = np.flatnonzero(unpack_bitset(bitset))
    return left_codes
