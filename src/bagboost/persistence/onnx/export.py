"""Export of a fitted estimator to ONNX."""

from pathlib import Path
from typing import TYPE_CHECKING

from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.model_access import check_builtin_estimator
from bagboost.estimators.base.model_checks import reject_multi_label
from bagboost.estimators.base.snapshots import isolate_model
from bagboost.exceptions import UnsupportedModelError
from bagboost.io.atomic_write import atomic_write, check_output_path
from bagboost.typing import FilePath

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: BaseEnsemble, path: FilePath | None = None) -> "ModelProto":
    """Convert a fitted tree ensemble, or a vote or selection of them, to an ONNX model of the raw columns.

    Requires the `onnx` extra. Running the result requires ONNX Runtime 1.23 or later, or another runtime
    with opset 21 and version 5 of `ai.onnx.ml`.

    Parameters
    ----------
    model : estimator
        A fitted bagboost estimator that is a sum of trees, or a voting ensemble, ensemble selection or
        bucket of such estimators.
    path : str or path-like, default=None
        File to write the model to. Nothing is written if the export fails.

    Returns
    -------
    onnx_model : onnx.ModelProto
        It has one input vector for each column that the trees read: float64 for numbers, string for text
        categories, and int64 for dates (microseconds since 1970) and for integers too large for float64.
        A model fitted on a numeric array has the single float64 matrix input `X`. The outputs are
        `prediction` and, for a classifier, `probabilities` in the order of the metadata entry `classes`.

    Raises
    ------
    UnsupportedModelError
        If the model, or one of its base estimators, is not a sum of trees.
    ValueError
        If the ONNX model would exceed 2 GB, or ONNX cannot distinguish two column names or categories.

    Examples
    --------
    >>> from bagboost import DecisionTreeClassifier, to_onnx
    >>> model = DecisionTreeClassifier().fit({"size": [1, 2, 3], "kind": list("aba")}, list("xyx"))
    >>> [output.name for output in to_onnx(model).graph.output]
    ['prediction', 'probabilities']
    """
    from bagboost.persistence.onnx.estimators import convert_estimator  # imports the optional onnx package

    model = isolate_model(model)
    reject_multi_label(model, "The export to ONNX")
    if path is not None:
        path = Path(path).expanduser()
        check_output_path(path)
    try:
        onnx_model = convert_estimator(check_builtin_estimator(model))
    except UnsupportedModelError as error:
        message = f"Cannot export this model to ONNX: {error}."
        schema = getattr(model, "schema_", None)
        if schema is None or not schema.text_encoders:  # a distilled model would also read the text
            message += " Export a booster that approximates it (bagboost.distill)."
        raise UnsupportedModelError(message) from None
    if path is not None:
        with atomic_write(path) as file:
            file.write(onnx_model.SerializeToString())
    return onnx_model
