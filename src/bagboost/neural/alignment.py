"""Permuting the hidden units of one perceptron to match another's (Ainsworth et al. 2023)."""

from typing import NamedTuple, NoReturn

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, fx, nn

from bagboost.estimators.base.param_validation import check_parameters, make_integer_range
from bagboost.neural.networks import as_network_list, check_same_shapes, copy_network
from bagboost.typing import RandomState

_MIN_RELATIVE_GAIN = 1e-12
# The layers and functions that treat all units alike, in lower case and without underscores.
_ELEMENTWISE_OPERATIONS = frozenset(
    "alphadropout celu dropout elu gelu hardshrink hardsigmoid hardswish hardtanh identity leakyrelu "  # noqa: SIM905
    "logsigmoid mish relu relu6 rrelu selu sigmoid silu sin softplus softshrink softsign tanh tanhshrink "
    "threshold add mul sub truediv neg".split()
)
_LAYERS_WITH_UNIT_VECTORS = (nn.BatchNorm1d, nn.LayerNorm, nn.RMSNorm, nn.PReLU)


class _Perceptron(NamedTuple):
    linear_layers: list[nn.Linear]
    unit_vectors: list[list[Tensor]]  # per hidden layer: the bias and other vectors with one value per unit

    def get_unit_matrices(self, layer: int) -> tuple[Tensor, Tensor]:
        """Return views of the incoming and outgoing weights of a hidden layer, with one row per unit."""
        return self.linear_layers[layer].weight, self.linear_layers[layer + 1].weight.T


@torch.no_grad()
def align(
    model: nn.Module, reference: nn.Module, *, max_iter: int = 100, random_state: RandomState = 0
) -> nn.Module:
    """Permute the hidden units of a multilayer perceptron to match those of another.

    The outputs do not change. Separately trained networks can then be averaged, as in
    `uniform_soup([reference, align(model, reference)])`.

    Parameters
    ----------
    model : torch.nn.Module
        A chain of `nn.Linear` layers, with activations, dropout or normalization between them.
    reference : torch.nn.Module
        A network of the same architecture.
    max_iter : int, default=100
        Maximum number of passes over the hidden layers, which are matched one at a time.
    random_state : int, Generator or None, default=0
        Seed of the order of the layers.

    Returns
    -------
    torch.nn.Module
        A permuted copy of `model`.

    References
    ----------
    S. Ainsworth, J. Hayase and S. Srinivasa, "Git Re-Basin: merging models modulo permutation symmetries",
    2023.

    Examples
    --------
    >>> model, reference = (nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1)) for _ in range(2))
    >>> X = torch.randn(5, 2)
    >>> torch.allclose(align(model, reference)(X), model(X), atol=1e-5)
    True
    """
    parameters = {"max_iter": max_iter, "random_state": random_state}
    check_parameters("align", parameters, {"max_iter": make_integer_range(1)})
    check_same_shapes(as_network_list([model, reference], "networks"))
    aligned = copy_network(model)
    perceptron = _trace_perceptron(aligned)
    reference_perceptron = _trace_perceptron(copy_network(reference))
    rng = np.random.default_rng(random_state)
    n_hidden_layers = len(perceptron.unit_vectors)
    # The best permutation of a layer changes only when that of an adjacent layer does.
    has_converged = np.zeros(n_hidden_layers, bool)
    for _ in range(max_iter):
        for layer in rng.permutation(n_hidden_layers).tolist():
            if not has_converged[layer] and _permute_layer(perceptron, reference_perceptron, layer):
                has_converged[max(0, layer - 1) : layer + 2] = False
            has_converged[layer] = True
    return aligned


def _permute_layer(perceptron: _Perceptron, reference: _Perceptron, layer: int) -> bool:
    """Apply the best permutation to one hidden layer, and return whether it changed the layer."""
    similarity = (_stack_unit_weights(reference, layer) @ _stack_unit_weights(perceptron, layer).T).numpy()
    if not np.isfinite(similarity).all():
        raise ValueError(
            f"The weights of hidden layer {layer} contain NaN or infinity and cannot be aligned."
        )
    units, best_matches = linear_sum_assignment(similarity, maximize=True)
    gain = similarity[units, best_matches].sum() - similarity.trace()
    if gain <= _MIN_RELATIVE_GAIN * np.abs(similarity).max():
        return False
    permutation = torch.from_numpy(best_matches)
    for tensor in (*perceptron.get_unit_matrices(layer), *perceptron.unit_vectors[layer]):
        tensor.copy_(tensor[permutation.to(tensor.device)])
    return True


def _stack_unit_weights(perceptron: _Perceptron, layer: int) -> Tensor:
    """Return one row per hidden unit, with every parameter that belongs to the unit."""
    vectors = [
        vector[:, None] for vector in perceptron.unit_vectors[layer] if isinstance(vector, nn.Parameter)
    ]
    return torch.cat([block.cpu().double() for block in (*perceptron.get_unit_matrices(layer), *vectors)], 1)


def _trace_perceptron(model: nn.Module) -> _Perceptron:
    """Return the layers in execution order. Raise a ValueError if permuting units could change the output."""
    _check_parameter_owners(model)
    try:
        nodes = list(fx.Tracer().trace(model).nodes)
    except (fx.proxy.TraceError, RuntimeError, TypeError) as error:
        _reject_model(model, f"its forward pass cannot be traced ({error})")
    layers = {node: model.get_submodule(node.target) for node in nodes if node.op == "call_module"}
    linear_nodes = [node for node, layer in layers.items() if type(layer) is nn.Linear]
    if len(linear_nodes) < 2:
        _reject_model(model, "it has no hidden layer")
    _check_single_use(model, nodes, layers)

    unit_vectors: list[list[Tensor]] = []
    node = linear_nodes[0]
    while node is not linear_nodes[-1]:
        tensors = [*layers[node].parameters(), *layers[node].buffers()] if node in layers else []
        operation = _get_operation_name(node, layers)
        if node in linear_nodes:
            n_units = layers[node].out_features
            unit_vectors.append([])
            tensors = tensors[1:]  # all but the weight matrix
        elif (
            type(layers.get(node)) not in _LAYERS_WITH_UNIT_VECTORS
            and operation not in _ELEMENTWISE_OPERATIONS
        ):
            _reject_model(model, f"'{node.name}' ({operation}) may mix the hidden units")
        elif any(tensor.numel() > 1 and tensor.shape != (n_units,) for tensor in tensors):
            _reject_model(model, f"'{node.target}' does not hold one value for each hidden unit")
        unit_vectors[-1] += [tensor for tensor in tensors if tensor.shape == (n_units,)]
        successors = list(node.users)
        if len(successors) != 1 or len(successors[0].all_input_nodes) != 1:
            _reject_model(model, f"it branches or has a skip connection after '{node.name}'")
        node = successors[0]
    if len(unit_vectors) != len(linear_nodes) - 1:
        _reject_model(model, "its linear layers do not form one chain")
    return _Perceptron([layers[node] for node in linear_nodes], unit_vectors)


def _check_parameter_owners(model: nn.Module) -> None:
    for name, layer in model.named_modules():
        parameter_names = {parameter_name for parameter_name, _ in layer.named_parameters(recurse=False)}
        is_supported = type(layer) in (nn.Linear, *_LAYERS_WITH_UNIT_VECTORS)
        if parameter_names and not (is_supported and parameter_names <= {"weight", "bias"}):
            label = name or min(parameter_names)
            _reject_model(model, f"'{label}' is a {type(layer).__name__} with its own weights")
    if len(list(model.parameters())) != len(list(model.named_parameters(remove_duplicate=False))):
        _reject_model(model, "it has tied weights")


def _check_single_use(model: nn.Module, nodes: list[fx.Node], layers: dict[fx.Node, nn.Module]) -> None:
    stateful_targets = [
        node.target
        for node, layer in layers.items()
        if any(tensor.numel() > 1 for tensor in layer.state_dict().values())
    ]
    for node in nodes:
        is_read_directly = node.op == "get_attr" and node.target.rpartition(".")[0] in stateful_targets
        if is_read_directly or (node in layers and stateful_targets.count(node.target) > 1):
            _reject_model(model, f"'{node.target}' is used more than once")


def _get_operation_name(node: fx.Node, layers: dict[fx.Node, nn.Module]) -> str:
    operation = type(layers[node]) if node in layers else node.target
    return getattr(operation, "__name__", str(operation)).lower().replace("_", "")


def _reject_model(model: nn.Module, reason: str) -> NoReturn:
    raise ValueError(
        f"Only multilayer perceptrons can be aligned, and this {type(model).__name__} is not one: {reason}. "
        "Use an Ensemble or a Curve, which accept any network."
    )
