"""What `fit` and `report` print about a model's decision threshold, fairness and diagnosis."""

import shlex
from collections.abc import Mapping

import polars as pl

from bagboost.cli.output import Reporter
from bagboost.diagnostics.evaluation.fairness_metrics import Fairness, compute_fairness
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.fit_diagnosis.diagnose import Diagnosis
from bagboost.diagnostics.fit_diagnosis.trials import COLUMN_TYPE_PARAMETERS, Trial


def format_trial_flags(trial: Trial) -> str:
    """Return the flags of `bagboost fit` that reproduce `trial`."""
    flags = []
    if trial.direction == "other":
        flags.append("--method gradient-boosting")
    for name, value in trial.params.items():
        if name not in COLUMN_TYPE_PARAMETERS:
            flags.append(f"--set {shlex.quote(f'{name}={value!r}')}")
    return " ".join(flags)


def print_decision_threshold(evaluation: EvaluationContext, reporter: Reporter) -> None:
    """Report the model's threshold, if it has one, and its cost beside that of the most probable class."""
    decision = getattr(evaluation.model, "decision_", None)
    if decision is None:
        return
    positive_label = evaluation.get_class_label(decision.positive)
    reporter.add_fields(positive=positive_label, threshold=decision.threshold)
    if not decision.fn:
        return
    rows = evaluation.evaluated_rows
    is_positive = evaluation.y[rows] == decision.positive
    argmax_codes = evaluation.predictions[rows].argmax(axis=1)
    cost, _ = evaluation.compute_mean(
        decision.compute_costs(is_positive, evaluation.predicted_codes == decision.positive), rows
    )
    argmax_cost, _ = evaluation.compute_mean(
        decision.compute_costs(is_positive, argmax_codes == decision.positive), rows
    )
    reporter.print_result(
        f"Predicts {positive_label!r} from a probability of {decision.threshold:.3g}. Held-out cost per row: "
        f"{cost:.4g} (predicting the most probable class: {argmax_cost:.4g}).",
        cost_per_row=cost,
    )


def print_fairness(
    evaluation: EvaluationContext, protected_columns: Mapping[str, pl.Series], reporter: Reporter
) -> None:
    """Report the metrics by group for each protected column."""
    fields_by_column = {}
    for name, column in protected_columns.items():
        result = compute_fairness(evaluation, column)
        reporter.print_result(f"\nBy {name!r}: {result}")
        fields: dict[str, object] = {"groups": result.to_frame().to_dicts()}
        if isinstance(result, Fairness):
            fields["demographic_parity"] = result.demographic_parity._asdict()
            fields["equalised_odds"] = result.equalised_odds._asdict()
        fields_by_column[name] = fields
    reporter.add_fields(fairness=fields_by_column)


def print_diagnosis(diagnosis: Diagnosis, reporter: Reporter) -> None:
    """Report the verdict with its evidence, remedy and warnings."""
    lines = [
        f"\nVerdict: {diagnosis.verdict}. {diagnosis.meaning}",
        diagnosis.evidence,
        diagnosis.advice(format_trial_flags),
        *diagnosis.warnings,
        *diagnosis.notes,
    ]
    reporter.print_result(
        "\n  ".join(lines),
        verdict=diagnosis.verdict,
        remedy=None if diagnosis.remedy is None else _get_trial_fields(diagnosis.remedy),
        leaks=[leak._asdict() for leak in diagnosis.leaks],
    )


def _get_trial_fields(trial: Trial) -> dict[str, object]:
    return {
        "direction": trial.direction,
        "description": trial.description,
        "params": trial.params,
        "loss": trial.loss,
        "gain": trial.gain,
        "gain_error": trial.gain_error,
    }
