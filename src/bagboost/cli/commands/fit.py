"""`bagboost fit`: train a model, save it, and report its held-out score and diagnosis."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import polars as pl

from bagboost.cli.arguments import STANDARD_STREAM, TaskName
from bagboost.cli.commands.report import check_report_path
from bagboost.cli.output import Reporter
from bagboost.cli.support import diagnostics_summary, fit_summary
from bagboost.cli.support.column_roles import ColumnRoles
from bagboost.cli.support.decision_options import DecisionOptions
from bagboost.cli.support.estimator_factory import (
    build_estimator,
    check_method,
    parse_assignments,
    replace_parameter_value,
)
from bagboost.cli.support.execution_plan import ExecutionPlan, Storage
from bagboost.cli.support.saved_model import SavedModel
from bagboost.cli.support.training_data import TrainingData, read_training_data
from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.evaluation.identifier_leakage import check_identifier_column
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.fit_diagnosis.diagnose import compute_diagnosis
from bagboost.diagnostics.page import build_report
from bagboost.io.atomic_write import check_output_path
from bagboost.io.options import ReadOptions
from bagboost.io.out_of_core import Spool
from bagboost.typing import EstimatorLike

if TYPE_CHECKING:
    import dask.dataframe as dd

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl", ".gz"}
_CHECKPOINT_METHODS = ("bagboost", "gradient-boosting")
_MAX_SMALL_TABLE_ROWS = 2000  # up to this size, the score of a single fold is too noisy


@dataclass(frozen=True)
class FitOptions:
    """The flags of `bagboost fit`, apart from the column roles and read options."""

    method: str
    task: TaskName | None
    assignments: Sequence[str]  # the NAME=VALUE arguments of --set
    positive: str | None
    cost: str | None
    model_path: Path | None
    report_path: Path | None
    plan: ExecutionPlan


def run_fit(
    source: str, read_options: ReadOptions, roles: ColumnRoles, options: FitOptions, reporter: Reporter
) -> None:
    """Fit a model on the table at `source`. Invalid flags are rejected before training starts."""
    check_method(options.method)
    params = parse_assignments(options.assignments)
    _check_output_paths(Path(source), options)
    storage = options.plan.select_storage(source)
    _check_storage(storage, roles, options)

    with Spool() if storage is Storage.DISK else nullcontext() as spool:
        dask_frame = None
        if storage is Storage.WORKERS:
            from bagboost.cli.support.parquet_directory import open_parquet_directory

            data, dask_frame = open_parquet_directory(
                source, read_options, roles, options.task, options.plan.scheduler
            )
        else:
            data = read_training_data(source, read_options, roles, options.task, spool)
        decision_options = DecisionOptions.from_flags(options.positive, options.cost, data)
        if data.categorical_features:
            params.setdefault("categorical_features", data.categorical_features)
        if data.text_features:
            params.setdefault("text_features", data.text_features)
        defaults = {"random_state": 0, "verbose": not reporter.as_json}
        model = build_estimator(options.method, data.task, params, defaults)
        _fit_model(model, data, dask_frame, options, reporter)

        # Cross-validation copies rows, so it requires the table in memory.
        is_in_memory = storage is Storage.MEMORY
        evaluation = None
        if is_in_memory or hasattr(model, "held_out_predictions_"):
            evaluation = _evaluate_and_calibrate(model, data, decision_options)
        if evaluation is not None:
            _check_id_columns(data, evaluation)
        decision_options.apply_to(model)
        _save_model(model, data, options, reporter)
        _report_results(model, data, evaluation, is_in_memory, options.report_path, reporter)


def _check_output_paths(source: Path, options: FitOptions) -> None:
    model_path = options.model_path
    used_paths = [source]
    if model_path:
        check_output_path(model_path, used_paths)
        if model_path.suffix.lower() in _TABLE_SUFFIXES or str(model_path) == STANDARD_STREAM:
            stem = model_path.stem.strip("-") or "model"
            raise ValueError(f"fit writes a model, not a table; pass a name such as -o {stem}.bagboost.")
        used_paths.append(model_path)
    if options.report_path:
        check_report_path(options.report_path, used_paths)
        used_paths.append(options.report_path)
    if checkpoint := options.plan.checkpoint:
        if options.method not in _CHECKPOINT_METHODS:
            raise ValueError(
                f"--checkpoint requires --method {' or '.join(_CHECKPOINT_METHODS)}; got {options.method!r}."
            )
        if checkpoint.resolve() in [path.resolve() for path in used_paths]:
            raise ValueError(f"--checkpoint {checkpoint} is also an input or output; choose another path.")
        check_output_path(checkpoint)


def _check_storage(storage: Storage, roles: ColumnRoles, options: FitOptions) -> None:
    """Reject the flags that cannot be honored when the table is not in memory."""
    if storage is Storage.MEMORY:
        return
    remedy = "Remove the flag, or pass a single file and --no-stream."
    if options.report_path:
        raise ValueError(f"--report requires the table in memory. {remedy}")
    stores_oof_predictions = storage is Storage.DISK and options.method == "bagboost"
    if (options.cost or roles.protected) and not stores_oof_predictions:
        flag = "--cost" if options.cost else "--protected"
        raise ValueError(f"{flag} requires the table in memory, or a file and --method bagboost. {remedy}")


def _fit_model(
    model: EstimatorLike,
    data: TrainingData,
    dask_frame: "dd.DataFrame | None",
    options: FitOptions,
    reporter: Reporter,
) -> None:
    """Fit `model` on `dask_frame` if there is one, otherwise on `data`, and print the table's summary."""
    is_task_inferred = options.task is None
    if dask_frame is None:
        schema = _infer_schema(model, data)
        fit_summary.print_target(data, data.X.height, is_task_inferred, reporter)
        fit_summary.print_columns(data, schema, reporter)
        start_time = perf_counter()
        options.plan.fit_model(model, data.X, data.y, data.fit_arguments)
        seconds = perf_counter() - start_time
    else:
        start_time = perf_counter()
        options.plan.fit_model(model, dask_frame, data.roles.target, data.roles.fit_argument_columns)
        seconds = perf_counter() - start_time
        # The workers infer the schema, so it is known only after the fit.
        fit_summary.print_target(data, None, is_task_inferred, reporter)
        fit_summary.print_columns(data, model.schema_, reporter)
    replace_parameter_value(model, "verbose", True, False)
    fit_summary.print_fitted_model(model, options.method, seconds, reporter)


def _infer_schema(model: EstimatorLike, data: TrainingData) -> Schema:
    """Return the schema that `model` will infer, so that it can be printed before a long fit."""
    X = data.X if data.weights.all() else data.X.filter(data.weights > 0)
    params = model.get_params(deep=False)
    schema, _ = Schema.infer(
        X, params.get("categorical_features", "auto"), params.get("text_features", "auto")
    )
    return schema


def _evaluate_and_calibrate(
    model: EstimatorLike, data: TrainingData, decision_options: DecisionOptions
) -> EvaluationContext | None:
    """Return the model's evaluation on held-out rows; None if the table cannot be split.

    A model without out-of-fold predictions is cross-validated. The results become its calibration data,
    from which it derives thresholds and intervals.
    """
    evaluation = EvaluationContext.from_arguments(
        model,
        data.X,
        data.y,
        sample_weight=data.fit_arguments.get("sample_weight"),
        groups=data.fit_arguments.get("groups"),
        time=data.fit_arguments.get("time"),
        unseen_rows=False,
    )
    if len(evaluation.y) > _MAX_SMALL_TABLE_ROWS and not decision_options.cost and not data.protected_columns:
        evaluation.min_held_out_rows = 1  # a single fold
    evaluation.use_quick_folds()
    if not evaluation.folds:
        return None
    if evaluation.stored_predictions is None:
        rows = evaluation.evaluated_rows
        weights = None if evaluation.weights is None else evaluation.weights[rows]
        X = evaluation.dataset.X[rows]
        model.set_calibration_data(X, evaluation.predictions[rows], evaluation.y[rows], weights)
    return evaluation


def _check_id_columns(data: TrainingData, evaluation: EvaluationContext) -> None:
    """Warn about each --id column that should be --groups."""
    if data.roles.groups or data.roles.time:
        return
    for name, column in data.id_columns.items():
        codes = column.cast(pl.String).rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
        check_identifier_column(evaluation, name, codes)


def _save_model(model: EstimatorLike, data: TrainingData, options: FitOptions, reporter: Reporter) -> None:
    """Write the model file, if one is requested, and then delete the checkpoint."""
    if options.model_path is None:
        reporter.print_result("Not saved; pass -o FILE to keep the model.", model=None)
        return
    SavedModel.from_fit(model, data).save(options.model_path)
    if options.plan.checkpoint:
        options.plan.checkpoint.unlink(missing_ok=True)
    reporter.print_result(f"Saved {options.model_path}.", model=options.model_path)


def _report_results(
    model: EstimatorLike,
    data: TrainingData,
    evaluation: EvaluationContext | None,
    is_in_memory: bool,
    report_path: Path | None,
    reporter: Reporter,
) -> None:
    """Print the score, threshold, fairness metrics and diagnosis, and write the HTML report."""
    fit_summary.print_base_estimators(model, reporter)
    if evaluation is None and is_in_memory:
        reporter.print_result("There are too few rows for a held-out score.", held_out=None, verdict=None)
        if report_path:
            raise ValueError(f"{report_path} was not written: a report requires held-out rows.")
        return
    fit_summary.print_held_out_score(model, evaluation, reporter)
    if evaluation is not None:
        diagnostics_summary.print_decision_threshold(evaluation, reporter)
        diagnostics_summary.print_fairness(evaluation, data.protected_columns, reporter)
    if evaluation is None or not is_in_memory:
        reporter.print_result("A verdict requires the table in memory; run report on new rows.", verdict=None)
        return
    diagnosis = compute_diagnosis(evaluation, quick=True)
    if report_path:
        build_report(
            evaluation,
            diagnosis,
            data.y.name,
            data.protected_columns,
            None,
            data.roles.excluded_columns,
            diagnostics_summary.format_trial_flags,
        ).save(report_path)
        reporter.print_result(f"\nWrote {report_path}.", report=report_path)
    diagnostics_summary.print_diagnosis(diagnosis, reporter)
