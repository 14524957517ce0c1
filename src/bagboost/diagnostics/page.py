"""The report on a model: a self-contained HTML page, rendered from the template page.html."""

import base64
import io
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path

import numpy as np

from bagboost import __version__
from bagboost.data.alignment import check_row_alignment
from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.column_access import is_tabular, list_column_keys
from bagboost.diagnostics.ensemble_analysis.base_predictions import (
    compute_ensemble_predictions,
    count_base_estimators,
)
from bagboost.diagnostics.ensemble_analysis.combining_gain import compute_combining_gain
from bagboost.diagnostics.ensemble_analysis.pairwise_diversity import compute_diversity
from bagboost.diagnostics.estimator_access import (
    get_decision_threshold,
    get_final_step,
    has_staged_predictions,
    is_fitted,
    suppress_warnings,
)
from bagboost.diagnostics.evaluation.calibration_curve import compute_calibration, supports_calibration
from bagboost.diagnostics.evaluation.fairness_metrics import compute_fairness
from bagboost.diagnostics.evaluation.leakage import compute_univariate_scores
from bagboost.diagnostics.evaluation.learning_curves import compute_learning_curve, compute_size_curve
from bagboost.diagnostics.evaluation.scores import compute_scores
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.fit_diagnosis.diagnose import Diagnosis, compute_diagnosis
from bagboost.diagnostics.fit_diagnosis.trials import Trial
from bagboost.diagnostics.formatting import format_value
from bagboost.diagnostics.inspection.partial_dependence import compute_partial_dependence
from bagboost.diagnostics.inspection.permutation_importance import Importance, compute_permutation_importance
from bagboost.diagnostics.result import Result
from bagboost.io.atomic_write import atomic_write, check_output_path
from bagboost.typing import ArrayLike, ColumnKey, EstimatorLike, FilePath, Label, TableLike

# Limits on the cost of permutation importance.
_MAX_PERMUTED_COLUMNS = 100
_PERMUTATION_BUDGET = 60  # columns * repeats
_MAX_REPEATS = 3
_MIN_PERMUTED_ROWS = 500
_MAX_PERMUTED_ROWS = 2000

_MAX_DEPENDENCE_PLOTS = 4
_FIGURE_SIZE = (4.4, 3.0)  # inches
_RC_PARAMS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bagboost",
    "font.size": 10.5,
    "axes.edgecolor": "#9aa1ab",
}

_ProtectedByName = Mapping[str, ColumnKey | ArrayLike]


@dataclass(frozen=True, repr=False)
class Report:
    """An HTML report on a model, as returned by `report`. A notebook displays the page.

    Attributes
    ----------
    html : str
        The page. It contains no scripts and loads no other file.
    diagnosis : Diagnosis
        The diagnosis at the top of the page.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import DecisionTreeRegressor, report
    >>> X, y = make_friedman1(200, n_features=5, random_state=0)
    >>> page = report(DecisionTreeRegressor(max_depth=1).fit(X, y), X, y)
    >>> page.diagnosis.verdict
    'underfit'
    """

    html: str
    diagnosis: Diagnosis

    def save(self, path: FilePath) -> None:
        """Write the page to a file, atomically.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced.
        """
        with atomic_write(Path(path)) as file:
            file.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return f"<Report: {self.diagnosis.verdict}>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:40em;border:0"></iframe>'
        )


def report(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    path: FilePath | None = None,
    *,
    protected: ColumnKey | Sequence[ColumnKey] | ArrayLike | _ProtectedByName | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool | None = None,
) -> Report:
    """Build a self-contained HTML page about a model and its training table.

    The page has the sections that apply to the model: the verdict of `diagnose`, held-out scores, size and
    learning curves, the diversity of base estimators, permutation importance, partial dependence,
    calibration, fairness, and how each column was read. If a model cannot recognize its training rows, X
    and y are assumed to be its training rows.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    path : str or path-like, default=None
        A file to write the page to.
    protected : str, int, list, array-like of shape (n_rows,) or dict, default=None
        The groups to compare for fairness: a column of X, a list of columns, a value for each row, or a dict
        from a name to a value for each row.
    positive : label, default=None
        The positive class. By default the model's `positive_class_`, or the second of two classes.
    sample_weight : array-like of shape (n_rows,), default=None
        Row weights, as passed to `fit`. Rows of weight 0 are ignored.
    groups : array-like of shape (n_rows,), default=None
        Group labels, as passed to `fit`. The rows of a group are held out together.
    time : array-like of shape (n_rows,), default=None
        Timestamps, as passed to `fit`. Held-out rows are newer than the rows that predict them.
    unseen_rows : bool, default=None
        True if the rows are new to the model, which then predicts them itself. False if they are training
        rows, which get out-of-fold predictions. None infers this from the model's training fingerprint.

    Returns
    -------
    report : Report
        The page and its diagnosis.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import DecisionTreeRegressor, report
    >>> X, y = make_friedman1(200, n_features=5, random_state=0)
    >>> report(DecisionTreeRegressor(max_depth=1).fit(X, y), X, y)
    <Report: underfit>
    """
    if path is not None:
        check_output_path(Path(path))
    check_row_alignment(X=X, y=y, protected=protected)
    context = EvaluationContext.from_arguments(
        model,
        X,
        y,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        unseen_rows=unseen_rows,
        assume_unseen=False,
    )
    context.find_positive_code(positive)  # rejects an unknown class before any copy is fitted
    protected_by_name = _normalize_protected_attributes(protected, context.n_input_rows)
    diagnosis = compute_diagnosis(context, quick=False)
    page = build_report(context, diagnosis, getattr(y, "name", None), protected_by_name, positive)
    if path is not None:
        page.save(path)
    return page


def _normalize_protected_attributes(
    protected: ColumnKey | Sequence[ColumnKey] | ArrayLike | _ProtectedByName | None, n_rows: int
) -> _ProtectedByName:
    """Return the `protected` argument of `fairness` for each subsection of the page, by title."""
    if protected is None:
        return {}
    if isinstance(protected, Mapping):
        return protected
    if isinstance(protected, str | int):
        return {str(protected): protected}
    if isinstance(protected, list | tuple) and len(protected) != n_rows:
        return {str(column): column for column in protected}
    return {getattr(protected, "name", None) or "group": protected}


def build_report(
    context: EvaluationContext,
    diagnosis: Diagnosis,
    target: Hashable | None,
    protected: _ProtectedByName,
    positive: Label | None = None,
    excluded_columns: Mapping[str, str] | None = None,
    format_trial: Callable[[Trial], str] | None = None,
) -> Report:
    """Compute the remaining diagnostics and render the page.

    `target` is the name of y. `excluded_columns` maps each column that is not in X to the command's flag that
    excluded it. `format_trial` is passed to `Diagnosis.advice`.
    """
    positive_code = context.find_positive_code(positive)
    decision = get_decision_threshold(context.model)
    if decision is not None and (decision.threshold is None or decision.positive != positive_code):
        decision = None
    variables = {
        "version": __version__,
        "model": type(context.model).__name__,
        "target": target,
        "n_rows": len(context.y),
        "is_unseen": context.is_unseen,
        "n_classes": context.n_classes,
        "positive": None if positive_code is None else str(context.get_class_label(positive_code)),
        "decision": decision,
        "diagnosis": diagnosis,
        "advice": diagnosis.advice(format_trial),
        "scores": compute_scores(context, positive),
        "confusion_matrix": _compute_confusion_matrix(context) if context.is_classification else None,
        "fairness": {name: compute_fairness(context, values, positive) for name, values in protected.items()},
        "calibration": compute_calibration(context, positive) if supports_calibration(context) else None,
        "learning_curve": None if context.is_unseen else compute_learning_curve(context),
        "excluded_columns": excluded_columns or {},
        **_compute_ensemble_variables(context),
        **_compute_column_variables(context, positive_code),
    }
    return Report(_render_template(variables), diagnosis)


def _compute_confusion_matrix(context: EvaluationContext) -> dict[str, list[int]]:
    """Return the number of held-out rows for each predicted class, by the name of the true class."""
    counts = np.zeros((context.n_classes, context.n_classes), np.int64)
    np.add.at(counts, (context.y[context.evaluated_rows], context.predicted_codes), 1)
    return {str(context.get_class_label(code)): row for code, row in enumerate(counts.tolist())}


def _compute_ensemble_variables(context: EvaluationContext) -> dict[str, object]:
    """Return the template variables about boosting iterations and base estimators."""
    estimator = get_final_step(context.get_first_predictor().estimator.estimator)
    is_ensemble = count_base_estimators(estimator) > 1
    has_iterations = has_staged_predictions(estimator) and getattr(estimator, "n_estimators_", 1) > 0
    variables: dict[str, object] = {
        "size_curve": compute_size_curve(context) if is_ensemble or has_iterations else None,
        "gain": None,
        "diversity": None,
        "n_rejected": len(getattr(context.model, "rejected_", ())),
    }
    if is_ensemble:
        predictions = compute_ensemble_predictions(context)
        variables["gain"] = compute_combining_gain(context, predictions)
        if context.is_classification:
            variables["diversity"] = compute_diversity(context, predictions)
    return variables


def _compute_column_variables(context: EvaluationContext, positive_code: int | None) -> dict[str, object]:
    """Return the template variables about the schema, permutation importance and partial dependence."""
    X = context.dataset.X
    if not is_tabular(X):
        return {"columns": [], "importance": None, "dependences": []}
    schema = getattr(context.model, "schema_", None)
    if schema is None:
        dropped_columns = set()  # an external model may use a column that the inferred schema drops
        with suppress_warnings():
            schema, _ = Schema.infer(X)
    else:
        dropped_columns = {column.name for column in schema.columns if column.set_aside}
    importance = _compute_importance(
        context, [key for key in list_column_keys(X) if key not in dropped_columns]
    )
    # The partial dependence on a column of documents would quote them.
    document_columns = {
        column.name for column in schema.columns if column.kind == "text" and not column.n_categories
    }
    significant_columns = [
        key
        for key, low in zip(importance.columns, importance.low, strict=True)
        if low > 0 and key not in document_columns
    ]
    estimator = context.fitted_model if is_fitted(context.model) else context.get_first_fold_copy().estimator
    dependences = [
        compute_partial_dependence(
            estimator, context.dataset.classes, positive_code, X, column, n_values=12, max_rows=300
        )
        for column in significant_columns[:_MAX_DEPENDENCE_PLOTS]
    ]
    return {"columns": schema.columns, "importance": importance, "dependences": dependences}


def _compute_importance(context: EvaluationContext, columns: list[Hashable]) -> Importance:
    """Compute the permutation importance of `columns`, or of those with the best univariate scores."""
    if len(columns) > _MAX_PERMUTED_COLUMNS:
        univariate_scores = compute_univariate_scores(context)
        columns = sorted(columns, key=lambda column: -univariate_scores.get(column, 0))[
            :_MAX_PERMUTED_COLUMNS
        ]
    n_repeats = int(np.clip(_PERMUTATION_BUDGET // max(1, len(columns)), 1, _MAX_REPEATS))
    # Use the fewest copies that hold out the minimum number of rows, and all their rows up to the maximum.
    n_held_out_rows = sum(len(predictor.rows) for predictor in context.get_predictors(_MIN_PERMUTED_ROWS))
    max_rows = int(np.clip(n_held_out_rows, _MIN_PERMUTED_ROWS, _MAX_PERMUTED_ROWS))
    return compute_permutation_importance(context, columns, n_repeats, max_rows)


def _render_template(variables: Mapping[str, object]) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "render_chart": _render_chart,
        "format_value": format_value,
        "format_percent": _format_percent,
        "format_count": "{:,}".format,
    }
    environment.globals["zip"] = zip
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(source).render(variables)


def _render_chart(result: Result) -> str:
    """Return the plot as an SVG data URL. In an <img> it runs no script, and its ids cannot collide."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    # The browser renders the text, so warnings about glyphs that Matplotlib's font lacks are irrelevant.
    with rc_context(_RC_PARAMS), suppress_warnings():  # type: ignore[arg-type]
        figure = Figure(_FIGURE_SIZE, layout="constrained")
        result.plot(figure.subplots())
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _format_percent(fraction: float) -> str:
    return "-" if np.isnan(fraction) else f"{fraction:.1%}"
