"""The parser of scikit-learn's histogram gradient boosting, whose trees are in private attributes."""

import numpy as np
from sklearn.base import is_classifier

from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.importers.parsed_model import (
    ExternalModel,
    LinkName,
    ParsedModel,
    PredictionInterface,
)
from bagboost.persistence.importers.sklearn_categories import SklearnColumns
from bagboost.persistence.importers.tree_builder import TreeEnsembleBuilder, unpack_bitset


def parse_histogram_boosting(model: ExternalModel) -> ParsedModel:
    """Parse a `HistGradientBoostingClassifier` or a `HistGradientBoostingRegressor`."""
    if not isinstance(model.loss, str):
        raise UnsupportedModelError(f"its loss is an object of type {type(model.loss).__name__}, not a name")
    init_score = np.ravel(model._baseline_prediction).astype(np.float64)
    encoder = None if model.is_categorical_ is None else model._preprocessor.named_transformers_["encoder"]
    columns = SklearnColumns(model, encoder)

    # The feature indices of the trees list the categorical columns first.
    categorical_columns = columns.input_columns.categories
    numeric_columns = [column for column in range(model.n_features_in_) if column not in categorical_columns]
    column_by_feature = np.array([*categorical_columns, *numeric_columns])
    builder = TreeEnsembleBuilder(model.n_features_in_, len(init_score))
    for iteration_predictors in model._predictors:
        for output, predictor in enumerate(iteration_predictors):
            _add_tree(builder, predictor, output, columns, column_by_feature)
    return ParsedModel(
        columns=columns.input_columns,
        trees=builder.build(),
        init_score=init_score,
        link=_get_link(model, len(init_score)),
        is_classifier=is_classifier(model),
        interface=PredictionInterface(accepts_object_dtype=encoder is not None),
    )


def _get_link(model: ExternalModel, n_outputs: int) -> LinkName:
    if is_classifier(model):
        return "logistic" if n_outputs == 1 else "softmax"
    return "exp" if model.loss in ("poisson", "gamma") else "identity"


def _add_tree(
    builder: TreeEnsembleBuilder,
    predictor: ExternalModel,
    output: int,
    columns: SklearnColumns,
    column_by_feature: np.ndarray,
) -> None:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"] != 0
    split_columns = column_by_feature[nodes["feature_idx"]]
    missing_goes_left = nodes["missing_go_to_left"] != 0
    categorical_splits = {}
    for node_index in np.flatnonzero(~is_leaf & (nodes["is_categorical"] != 0)).tolist():
        column = int(split_columns[node_index])
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node_index]]
        code_goes_left = unpack_bitset(bitset, columns.count_codes(column))
        categorical_splits[node_index] = columns.convert_split(
            column, code_goes_left, missing_goes_left[node_index]
        )
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64)
    builder.add_tree(
        children=np.where(is_leaf[:, None], -1, children),
        columns=split_columns,
        thresholds=nodes["num_threshold"],
        missing_goes_left=missing_goes_left,
        covers=nodes["count"],
        values=nodes["value"],
        output=output,
        categorical_splits=categorical_splits,
    )
