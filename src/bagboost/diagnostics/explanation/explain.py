"""Shapley values of a model's predictions. docs/explanations.md defines the game."""

import numpy as np

from bagboost.data.containers.adapters import as_table
from bagboost.diagnostics.explanation.attributions import Attributions
from bagboost.diagnostics.explanation.model_dispatch import compute_attributions
from bagboost.diagnostics.explanation.result import Explanation
from bagboost.diagnostics.formatting import format_value
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.model_access import check_builtin_estimator
from bagboost.estimators.base.model_checks import reject_multi_label
from bagboost.estimators.base.snapshots import isolate_model
from bagboost.exceptions import UnsupportedModelError
from bagboost.typing import TableLike

_UNITS_BY_LINK = {
    "logistic": "log-odds",
    "softmax": "raw score",
    "one_vs_rest": "log-odds",
    "cubed_shares": "share of the vote",
    "exp": "log of the prediction",
}


def explain(model: BaseEnsemble, X: TableLike) -> Explanation:
    """Divide a model's output for each row among the columns of the table, as Shapley values.

    A sum of trees gets the exact values of path-dependent TreeSHAP, which needs no background data. For
    other models, `Explanation.method` names the approximation. All features that are derived from one
    column, such as the calendar parts of a date, count as one player. A binary classifier is explained as
    the output for `model.positive_class_`.

    Parameters
    ----------
    model : estimator
        A fitted bagboost estimator. `from_model` converts the tree ensembles of other libraries.
    X : table of shape (n_rows, n_columns)
        Rows to explain, with the training columns.

    Returns
    -------
    explanation : Explanation
        The values, their base, and reason codes.

    Raises
    ------
    UnsupportedModelError
        If the model has a base estimator or a reducer from another library, or several columns of classes.

    References
    ----------
    Wettenstein, Mitchell and Yu (2026), "Quadrature-TreeSHAP", arXiv 2605.04497.

    Examples
    --------
    >>> from bagboost import DecisionTreeRegressor, explain
    >>> model = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 8, 10])
    >>> explain(model, [[1, 0]]).values.round(9).tolist()
    [[4.0, -1.0]]
    """
    model = isolate_model(model)
    reject_multi_label(model, "explain")
    X = as_table(X)
    try:
        attributions = compute_attributions(check_builtin_estimator(model), X)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(
            f"Cannot explain this model: {error}. Explain a booster that approximates it (bagboost.distill), "
            "or use diagnostics.permutation_importance."
        ) from None

    values = attributions.values
    base = attributions.base
    identity_unit = "probability" if isinstance(model, ClassificationMixin) else "prediction"
    unit = _UNITS_BY_LINK.get(attributions.link, identity_unit)
    if isinstance(model, ClassificationMixin) and len(model.classes_) == 2:
        positive_index = model.classes_.tolist().index(model.positive_class_)
        values, base = _select_positive_class(attributions, positive_index)
        unit = f"{unit} of {format_value(model.positive_class_)}"
    elif base.shape[1] == 1:
        values = values[..., 0]
        base = base[:, 0]
    columns = [column.name for column in model.schema_.columns]
    return Explanation(values, base, base + values.sum(axis=1), columns, unit, attributions, model, X)


def _select_positive_class(attributions: Attributions, positive_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and the base for one of two classes, without the output axis."""
    if attributions.base.shape[1] == 1:  # the log-odds of the second class
        coefficients = np.array([1.0 if positive_index == 1 else -1.0])
    else:
        coefficients = np.eye(2)[positive_index]
    return attributions.values @ coefficients, attributions.base @ coefficients
