"""A builder for ONNX graphs."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias
from uuid import NAMESPACE_OID, uuid5

import numpy as np
import numpy.typing as npt

from bagboost import __version__
from bagboost.exceptions import UnsupportedModelError
from bagboost.optional_dependencies import require_extra

with require_extra("onnx", "Export to ONNX"):
    from google.protobuf.message import EncodeError
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, checker, helper, numpy_helper

Tensor: TypeAlias = str
"""A tensor in the graph, identified by its name."""

Operand: TypeAlias = Tensor | npt.ArrayLike
"""A tensor, or a constant with the dtype that NumPy gives it."""

_ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# Version 5 of the ML domain is the first whose trees have float64 outputs and categorical splits.
_OPSET_VERSIONS = {"": 21, _ML_DOMAIN: 5}
_IR_VERSION = 10
_NAME_PREFIX = uuid5(NAMESPACE_OID, "bagboost").hex[:6]  # avoids collisions with the user's column names
_TOO_LARGE_MESSAGE = (
    "Cannot export this model to ONNX: it exceeds the format's limit of 2 GB. Lower n_estimators or "
    "max_depth, or shrink the model with bagboost.prune or bagboost.distill."
)


class GraphBuilder:
    """Collects the nodes, constants, inputs and outputs of one graph."""

    def __init__(self) -> None:
        self.input_columns: dict[str, Hashable] = {}  # the column name behind each input name
        self.empty_category_inputs: set[str] = set()  # where "" is a category, and so cannot mean missing
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, ValueInfoProto] = {}
        self._outputs: list[ValueInfoProto] = []
        self._byte_count = 0
        self._unused_names = (f"{_NAME_PREFIX}_{index}" for index in count())

    def add_input(self, name: str, dtype: npt.DTypeLike, *row_shape: int) -> Tensor:
        """Declare an input with any number of rows. Declaring the same input again has no effect."""
        value_info = _make_value_info(name, dtype, row_shape)
        if self._inputs.setdefault(name, value_info) != value_info:
            raise UnsupportedModelError(f"its base estimators read the column {name!r} as different types")
        return name

    def sort_inputs(self, names: list[str]) -> None:
        """Put the inputs in the order of `names`, followed by any others."""
        ranks = {name: rank for rank, name in enumerate(names)}
        self._inputs = dict(sorted(self._inputs.items(), key=lambda item: ranks.get(item[0], len(ranks))))

    def add_output(self, name: str, tensor: Tensor, dtype: npt.DTypeLike, *row_shape: int) -> None:
        """Declare `tensor` as an output. Underscores are appended to a `name` that an input has."""
        while name in self._inputs:
            name += "_"
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_make_value_info(name, dtype, row_shape))

    def add_node(self, operator: str, *operands: Operand, **attributes: object) -> Tensor:
        """Add a node with one output, and return that."""
        return self.add_multi_output_node(1, operator, *operands, **attributes)[0]

    def add_multi_output_node(
        self, n_outputs: int, operator: str, *operands: Operand, **attributes: object
    ) -> list[Tensor]:
        """Add a node and return its outputs. Attributes that are None are omitted."""
        inputs = [
            operand if isinstance(operand, str) else self._add_constant(operand) for operand in operands
        ]
        outputs = [next(self._unused_names) for _ in range(n_outputs)]
        domain = _ML_DOMAIN if operator in _ML_OPERATORS else ""
        with _translate_encode_error():
            node = helper.make_node(operator, inputs, outputs, domain=domain)
            for name, value in sorted(attributes.items()):
                if isinstance(value, np.ndarray):
                    node.attribute.append(helper.make_attribute(name, numpy_helper.from_array(value)))
                elif value is not None:
                    node.attribute.append(helper.make_attribute(name, value))
            self._add_byte_count(node.ByteSize())
        self._nodes.append(node)
        return outputs

    def cast(self, tensor: Tensor, dtype: npt.DTypeLike) -> Tensor:
        """Convert `tensor` to `dtype`."""
        return self.add_node("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def to_column(self, vector: Tensor) -> Tensor:
        """Reshape [row] to [row, 1]."""
        return self.add_node("Unsqueeze", vector, [1])

    def build_model(self, name: str, metadata: dict[str, str]) -> ModelProto:
        """Return the finished graph as a model."""
        graph = helper.make_graph(
            self._nodes, name, list(self._inputs.values()), self._outputs, self._constants
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSET_VERSIONS.items()],
            ir_version=_IR_VERSION,
            producer_name="bagboost",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        with _translate_encode_error():
            _check_size(model.ByteSize())
        return model

    def _add_constant(self, value: npt.ArrayLike) -> Tensor:
        with _translate_encode_error():
            constant = numpy_helper.from_array(np.asarray(value), next(self._unused_names))
            self._add_byte_count(constant.ByteSize())
        self._constants.append(constant)
        return constant.name

    def _add_byte_count(self, byte_count: int) -> None:
        """Raise as soon as the graph is too large, before the rest of it is built."""
        self._byte_count += byte_count
        _check_size(self._byte_count)


def _check_size(byte_count: int) -> None:
    if byte_count > checker.MAXIMUM_PROTOBUF:
        raise ValueError(_TOO_LARGE_MESSAGE)


@contextmanager
def _translate_encode_error() -> Iterator[None]:
    """protobuf cannot even measure a message that is too large, and its error does not say why."""
    try:
        yield
    except EncodeError as error:
        raise ValueError(_TOO_LARGE_MESSAGE) from error


def _make_value_info(name: str, dtype: npt.DTypeLike, row_shape: tuple[int, ...]) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, ["rows", *row_shape])
