"""`bagboost export`: convert a saved model to ONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from bagboost.cli.output import Reporter
from bagboost.cli.support.saved_model import SavedModel
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.io.atomic_write import check_output_path
from bagboost.persistence.onnx.export import to_onnx


def run_export(
    model_path: Path, reporter: Reporter, *, output_path: Path, trusted_types: Sequence[str]
) -> None:
    """Write the ONNX file, and report the names of its inputs and outputs."""
    check_output_path(output_path, [model_path])
    model = cast(BaseEnsemble, SavedModel.load(model_path, trusted_types).model)
    graph = to_onnx(model, output_path).graph
    input_names = [value.name for value in graph.input]
    output_names = [value.name for value in graph.output]
    reporter.print_result(
        f"Wrote {output_path}, which takes {len(input_names):,} input(s) and returns "
        f"{' and '.join(output_names)}.",
        output=output_path,
        inputs=input_names,
        outputs=output_names,
    )
