"""`bagboost predict`: write one output row for each input row, in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from bagboost.cli.arguments import STANDARD_STREAM
from bagboost.cli.output import Reporter
from bagboost.cli.support.model_input import InputBatch, read_input_batches, select_present_columns
from bagboost.cli.support.saved_model import SavedModel
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.io.atomic_write import check_output_path
from bagboost.io.formats.raw_table import RawTable
from bagboost.io.options import ReadOptions
from bagboost.io.sources import open_raw_table
from bagboost.io.write_table import get_writer, write_table
from bagboost.typing import EstimatorLike


def run_predict(
    model_path: Path,
    source: str,
    read_options: ReadOptions,
    reporter: Reporter,
    *,
    output_path: Path,
    id_columns: Sequence[str],
    coverage: float | None,
    n_reasons: int | None,
    trusted_types: Sequence[str],
) -> None:
    """Write the predictions for the table at `source` to `output_path`."""
    writes_to_stdout = str(output_path) == STANDARD_STREAM
    if writes_to_stdout and reporter.as_json:
        raise ValueError("--json and the predictions cannot share standard output; pass -o FILE.")
    if not writes_to_stdout:
        # Standard input may be redirected from the output file.
        input_path = Path("/dev/stdin" if source == STANDARD_STREAM else source).expanduser()
        check_output_path(output_path, [model_path, input_path])
        get_writer(output_path)  # rejects an unknown suffix before the model is loaded
    saved = SavedModel.load(model_path, trusted_types)
    read_options = replace(read_options, empty_rows="keep")  # output row i corresponds to input row i
    n_rows = 0

    def generate_output_frames(raw_table: RawTable) -> Iterator[pl.DataFrame]:
        nonlocal n_rows
        copied_columns = list(dict.fromkeys(id_columns)) or select_present_columns(
            saved.id_columns, raw_table, "the output omits that --id"
        )
        for batch in read_input_batches(saved, raw_table, read_options, id_columns=copied_columns):
            n_rows += len(batch.row_numbers)
            yield _predict_batch(saved, batch, coverage, n_reasons)

    with open_raw_table(source, read_options) as raw_table:
        write_table(generate_output_frames(raw_table), output_path)
    if not writes_to_stdout:
        reporter.print_result(
            f"Wrote {n_rows:,} predictions to {output_path}.", n_rows=n_rows, output=output_path
        )


def _predict_batch(
    saved: SavedModel, batch: InputBatch, coverage: float | None, n_reasons: int | None
) -> pl.DataFrame:
    """Return the --id columns, the predictions, and the columns of --coverage and --reasons."""
    predictions, probabilities = saved.predict(batch.X)
    if predictions.ndim == 2:
        columns = _build_multi_output_columns(saved.model, predictions)
    else:
        columns = _build_prediction_columns(saved.model, predictions, probabilities)
    if coverage is not None:
        columns += _build_coverage_columns(saved.model, batch.X, coverage)
    if n_reasons is not None:
        from bagboost.diagnostics.explanation.explain import explain

        columns += explain(cast(BaseEnsemble, saved.model), batch.X).reasons(n_reasons).get_columns()
    for column in columns:
        if column.name in batch.id_frame.columns:
            raise ValueError(f"The --id column {column.name!r} has the name of an output column; rename it.")
    return pl.DataFrame([*batch.id_frame.get_columns(), *columns])


def _build_prediction_columns(
    model: EstimatorLike, predictions: np.ndarray, probabilities: np.ndarray | None
) -> list[pl.Series]:
    if predictions.dtype == object:
        predictions = predictions.astype(str)
    columns = [pl.Series("prediction", predictions)]
    if probabilities is not None:
        for label, values in zip(model.classes_, probabilities.T, strict=True):
            suffix = str(label).lower() if isinstance(label, bool | np.bool_) else label
            columns.append(pl.Series(f"probability_{suffix}", values))
    return columns


def _build_multi_output_columns(model: EstimatorLike, predictions: np.ndarray) -> list[pl.Series]:
    """Return one column per output, named by its quantile if they are distinct, otherwise numbered."""
    from bagboost.diagnostics.evaluation.metrics import get_quantiles

    n_outputs = predictions.shape[1]
    suffixes = get_quantiles(model)
    if suffixes is None or len(set(suffixes)) != n_outputs:
        suffixes = np.arange(1, n_outputs + 1)
    return [
        pl.Series(f"prediction_{suffix}", values)
        for suffix, values in zip(suffixes, predictions.T, strict=True)
    ]


def _build_coverage_columns(model: EstimatorLike, X: pl.DataFrame, coverage: float) -> list[pl.Series]:
    """Return each row's prediction set, or the bounds of its prediction interval."""
    if not hasattr(model, "held_out_outcomes_"):
        raise ValueError(
            "--coverage requires a model with held-out predictions; call its calibrate method, or refit it "
            "with bagboost fit."
        )
    if is_classifier(model):
        class_masks, inverse = np.unique(model.predict_set(X, coverage), axis=0, return_inverse=True)
        formatted_sets = [" | ".join(map(str, model.classes_[mask])) for mask in class_masks]
        return [pl.Series("plausible", formatted_sets).gather(inverse)]
    bounds = model.predict_interval(X, coverage)
    if bounds.ndim > 2:
        raise ValueError("--coverage requires a model with a single target.")
    return [pl.Series("low", bounds[:, 0]), pl.Series("high", bounds[:, 1])]
