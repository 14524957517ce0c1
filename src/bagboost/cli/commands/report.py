"""`bagboost report`: write the HTML report of a saved model."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from sklearn.base import is_classifier

from bagboost.cli.output import Reporter
from bagboost.cli.support.column_roles import ColumnRoles
from bagboost.cli.support.column_validation import encode_target, read_fit_arguments
from bagboost.cli.support.decision_options import find_positive_class
from bagboost.cli.support.diagnostics_summary import format_trial_flags, print_diagnosis
from bagboost.cli.support.model_input import (
    get_target_type,
    has_column,
    read_input_batches,
    select_present_columns,
)
from bagboost.cli.support.saved_model import SavedModel
from bagboost.data.parsing.column_parser import ExpectedType
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.fit_diagnosis.diagnose import compute_diagnosis
from bagboost.diagnostics.page import build_report
from bagboost.io.atomic_write import check_output_path
from bagboost.io.options import ReadOptions
from bagboost.io.sources import open_raw_table
from bagboost.typing import Label


def run_report(
    model_path: Path,
    source: str,
    read_options: ReadOptions,
    roles: ColumnRoles,
    reporter: Reporter,
    *,
    report_path: Path,
    positive: str | None,
    unseen_rows: bool | None,
    trusted_types: Sequence[str],
) -> None:
    """Write the report from the table at `source`. Empty `roles` default to those of the fit."""
    check_report_path(report_path, [model_path, Path(source)])
    saved = SavedModel.load(model_path, trusted_types)
    target = saved.resolve_target(roles.target)
    positive_label: Label | None = positive
    if positive and is_classifier(saved.model):
        positive_label = find_positive_class(positive, saved.model.classes_)
    evaluation, protected_columns, n_rows = _evaluate_on_file(
        saved, source, read_options, roles, target, unseen_rows
    )
    diagnosis = compute_diagnosis(evaluation, quick=False)
    report = build_report(
        evaluation, diagnosis, target, protected_columns, positive_label, None, format_trial_flags
    )
    report.save(report_path)
    description = "rows assumed to be new to the model" if evaluation.is_unseen else "training rows"
    reporter.print_result(
        f"Wrote {report_path} from {n_rows:,} {description}.",
        report=report_path,
        n_rows=n_rows,
        unseen_rows=evaluation.is_unseen,
    )
    print_diagnosis(diagnosis, reporter)


def check_report_path(path: Path, used_paths: list[Path]) -> None:
    """Raise unless `path` is a writable HTML file name that differs from the command's `used_paths`."""
    check_output_path(path, used_paths)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"A report is an HTML file; pass a name such as {path.stem.strip('-') or 'report'}.html."
        )
    if path.resolve() in [used_path.resolve() for used_path in used_paths]:
        raise ValueError(f"The report and the model cannot both be written to {path}.")


def _evaluate_on_file(
    saved: SavedModel,
    source: str,
    read_options: ReadOptions,
    roles: ColumnRoles,
    target: str,
    unseen_rows: bool | None,
) -> tuple[EvaluationContext, dict[str, pl.Series], int]:
    """Read the full table. Return the model's evaluation on it, its protected columns and its row count."""
    model = saved.model
    with open_raw_table(source, read_options) as raw_table:
        # A file of new rows may lack the weight, group and time columns of the fit.
        argument_columns = {
            argument: name
            for argument, name in saved.fit_argument_columns.items()
            if has_column(name, raw_table)
        }
        argument_columns |= roles.fit_argument_columns
        protected_names = roles.protected or select_present_columns(
            saved.protected_columns, raw_table, "the report omits its fairness metrics"
        )
        extra_columns: dict[str, ExpectedType | None] = dict.fromkeys(
            [*argument_columns.values(), *protected_names]
        )
        extra_columns[target] = get_target_type(model)
        batches = list(read_input_batches(saved, raw_table, read_options, extra_columns))
    X = pl.concat([batch.X for batch in batches], how="vertical_relaxed")
    frame = pl.concat([batch.frame for batch in batches], how="vertical_relaxed")
    row_numbers = pl.concat([batch.row_numbers for batch in batches])
    y = encode_target(model, frame[target], row_numbers)
    if is_classifier(model):
        y = model.classes_[y]
    fit_arguments = read_fit_arguments(frame, row_numbers, argument_columns)
    evaluation = EvaluationContext.from_arguments(
        model, X, y, **fit_arguments, unseen_rows=unseen_rows, assume_unseen=False
    )
    return evaluation, {name: frame[name] for name in protected_names}, len(y)
