"""What `fit` prints about the table, the fitted model and its score."""

from dataclasses import asdict

from sklearn.base import is_classifier

from bagboost.cli.output import Reporter, format_table
from bagboost.cli.support.training_data import TrainingData
from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.evaluation.metrics import compute_main_score
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.metrics import HeldOutScore
from bagboost.typing import EstimatorLike


def print_target(data: TrainingData, n_rows: int | None, is_task_inferred: bool, reporter: Reporter) -> None:
    """Report the target, the task, and the row count unless it is unknown."""
    text = f"Target {data.y.name!r}: {data.task}"
    if n_rows is not None:
        text = f"{n_rows:,} rows. {text}"
    if data.task == "classification":
        text += f", {data.y.n_unique():,} classes"
    if is_task_inferred and data.y.dtype.is_numeric():  # only a numeric target is valid for both tasks
        text += "; --task overrides"
    reporter.print_result(f"{text}.\n", n_rows=n_rows, target=data.y.name, task=data.task)


def print_columns(data: TrainingData, schema: Schema, reporter: Reporter) -> None:
    """Report the type of each column, and the reason if it is not used."""
    columns = schema.columns
    excluded_columns = data.roles.excluded_columns
    rows = [
        [
            str(column.name),
            f"{column.kind} ({column.n_categories:,})" if column.n_categories else column.kind,
            f"set aside: {column.set_aside}" if column.set_aside else "",
        ]
        for column in columns
    ]
    rows += [[name, "", f"not a feature ({flag})"] for name, flag in excluded_columns.items()]
    reporter.print_result(
        format_table(rows),
        columns=[column._asdict() for column in columns],
        not_features=list(excluded_columns),
    )


def print_fitted_model(model: EstimatorLike, method: str, seconds: float, reporter: Reporter) -> None:
    reporter.print_result(
        f"\nFitted {type(model).__name__} in {seconds:.1f} s.",
        method=method,
        seconds=seconds,
        parameters=model.get_params(deep=False),
        classes=model.classes_ if is_classifier(model) else None,
    )


def print_base_estimators(model: EstimatorLike, reporter: Reporter) -> None:
    """Report rejected and skipped base estimators and the leaderboard, for the methods that have them."""
    n_rejected = len(getattr(model, "rejected_", ()))
    if n_rejected:
        reporter.print_result(f"Rejected {n_rejected} base estimator(s) that did not beat the baseline.")
    if leaderboard := getattr(model, "leaderboard_", None):
        entries = [entry._asdict() for entry in (leaderboard.ensemble, *leaderboard.members)]
        reporter.print_result(f"\n{leaderboard}", leaderboard=entries)
    if skip_reasons := getattr(model, "skipped_", None):
        lines = [f"Skipped {name}: {reason}." for name, reason in skip_reasons.items()]
        reporter.print_result("\n".join(lines), skipped=skip_reasons)
    reporter.add_fields(n_rejected=n_rejected)


def print_held_out_score(
    model: EstimatorLike, evaluation: EvaluationContext | None, reporter: Reporter
) -> None:
    score = _get_held_out_score(model, evaluation)
    if score is None:
        reporter.print_result(
            "This method computes no held-out score; run evaluate on new rows.", held_out=None
        )
        return
    baseline = "the class frequencies" if is_classifier(model) else "a constant"
    reporter.print_result(
        f"Held-out {score.metric} on {score.n_rows:,} rows: {score.value:.4g} "
        f"(always predicting {baseline}: {score.baseline:.4g}; lower is better).",
        held_out=asdict(score),
    )
    if (time_drift := getattr(model, "time_drift_", None)) is not None:
        reporter.print_result(f"{time_drift} To forecast, pass --time.", time_drift=asdict(time_drift))


def _get_held_out_score(model: EstimatorLike, evaluation: EvaluationContext | None) -> HeldOutScore | None:
    """Return the score stored by `fit` if it is valid for `evaluation`; otherwise compute it."""
    stored_score = getattr(model, "held_out_score_", None)
    if evaluation is None or (stored_score is not None and evaluation.stored_predictions is not None):
        return stored_score
    rows = evaluation.evaluated_rows
    return compute_main_score(
        model, evaluation.y[rows], evaluation.predictions[rows], evaluation.get_weights(rows)
    )
