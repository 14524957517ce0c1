"""`bagboost evaluate`: score a saved model beside a constant baseline."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier

from bagboost.cli.output import Reporter, format_table
from bagboost.cli.support.column_validation import (
    check_nonzero_weights,
    encode_target,
    match_class_labels,
    read_weights,
)
from bagboost.cli.support.model_input import InputBatch, get_target_type, read_input_batches
from bagboost.cli.support.saved_model import SavedModel
from bagboost.data.fingerprint.matching import RowMatch, hash_table_rows, match_row_hashes
from bagboost.data.parsing.column_parser import ExpectedType
from bagboost.diagnostics.evaluation.metrics import (
    ScoresByMetric,
    compute_all_scores,
    get_main_metric,
    get_quantiles,
)
from bagboost.exceptions import TableWarning, find_stack_level
from bagboost.io.options import ReadOptions
from bagboost.io.sources import open_raw_table
from bagboost.typing import EstimatorLike


class _PredictedRows(NamedTuple):
    """What is retained of each input row. For a classifier, `y` and `predictions` are class indices."""

    y: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray | None
    weights: np.ndarray
    row_hashes: np.ndarray


def run_evaluate(
    model_path: Path,
    source: str,
    read_options: ReadOptions,
    reporter: Reporter,
    *,
    target: str | None,
    weight: str | None,
    trusted_types: Sequence[str],
) -> None:
    """Print the model's scores on the table at `source`. `target` and `weight` are column names."""
    saved = SavedModel.load(model_path, trusted_types)
    target = saved.resolve_target(target)
    extra_columns = {target: get_target_type(saved.model)}
    if weight:
        extra_columns[weight] = ExpectedType("number")
    with open_raw_table(source, read_options) as raw_table:
        batches = read_input_batches(saved, raw_table, read_options, extra_columns)
        rows = _concatenate_batches([_predict_batch(saved, batch, target, weight) for batch in batches])
    check_nonzero_weights(rows.weights, weight)
    _warn_about_training_rows(saved.model, rows)
    _print_scores(saved.model, rows, target, reporter)


def _predict_batch(saved: SavedModel, batch: InputBatch, target: str, weight: str | None) -> _PredictedRows:
    model = saved.model
    y = encode_target(model, batch.frame[target], batch.row_numbers)
    predictions, probabilities = saved.predict(batch.X)
    if is_classifier(model):
        predictions = match_class_labels(predictions, model.classes_)
    elif predictions.size != len(y) and get_quantiles(model) is None:
        raise ValueError("The model predicts several targets; evaluate supports only one.")
    weights = read_weights(batch.frame[weight], batch.row_numbers) if weight else np.ones(len(y))
    return _PredictedRows(y, predictions, probabilities, weights, hash_table_rows(model, batch.X, y, weights))


def _concatenate_batches(batches: list[_PredictedRows]) -> _PredictedRows:
    probabilities = [batch.probabilities for batch in batches if batch.probabilities is not None]
    return _PredictedRows(
        y=np.concatenate([batch.y for batch in batches]),
        predictions=np.concatenate([batch.predictions for batch in batches]),
        probabilities=np.concatenate(probabilities) if probabilities else None,
        weights=np.concatenate([batch.weights for batch in batches]),
        row_hashes=np.concatenate([batch.row_hashes for batch in batches]),
    )


def _warn_about_training_rows(model: EstimatorLike, rows: _PredictedRows) -> None:
    match = match_row_hashes(model, rows.row_hashes, rows.y)
    if match.is_seen:
        relation = "overlap" if match is RowMatch.OVERLAP else "look like"
        message = (
            f"These {relation} the rows that the model was fitted on, so the scores are optimistic. Pass "
            "new rows, or run report, which uses held-out predictions."
        )
        warnings.warn(message, TableWarning, stacklevel=find_stack_level())


def _print_scores(model: EstimatorLike, rows: _PredictedRows, target: str, reporter: Reporter) -> None:
    positive_index = model.decision_.positive if hasattr(model, "decision_") else None
    scores = compute_all_scores(
        model, rows.y, rows.predictions, rows.weights, rows.probabilities, positive_index
    )
    baselines = {name: value for name, (value, _) in _score_baseline(model, rows, positive_index).items()}
    table = [["", "model", "guessing"]]
    score_fields = []
    for name, (value, _) in scores.items():
        baseline = baselines.get(name, np.nan)
        table.append([name, f"{value:.4g}", "-" if np.isnan(baseline) else f"{baseline:.4g}"])
        score_fields.append({"metric": name, "value": value, "baseline": baseline})
    n_rows = len(rows.y)
    heading = f"{n_rows:,} {'row' if n_rows == 1 else 'rows'}. Target {target!r}."
    if positive_index is not None:
        heading += f" Recall and precision are of {model.positive_class_!r}."
    reporter.print_result(
        f"{heading}\n\n{format_table(table)}", n_rows=n_rows, target=target, scores=score_fields
    )


def _score_baseline(model: EstimatorLike, rows: _PredictedRows, positive_index: int | None) -> ScoresByMetric:
    """Score the best constant prediction for the training targets, if the model stores them.

    The best constant for the evaluated rows would leak their targets.
    """
    calibration_data = getattr(model, "held_out_outcomes_", None)
    if calibration_data is None:
        return {}
    n_classes = len(model.classes_) if is_classifier(model) else 0
    metric = get_main_metric(model)
    constant = metric.compute_baseline(calibration_data.y.ravel(), n_classes, calibration_data.weights)
    predictions = np.tile(constant, (len(rows.y), 1))
    if not n_classes:
        return compute_all_scores(model, rows.y, predictions, rows.weights)
    codes = (
        predictions.argmax(axis=1) if positive_index is None else model.decision_.predict_codes(predictions)
    )
    return compute_all_scores(model, rows.y, codes, rows.weights, predictions, positive_index)
