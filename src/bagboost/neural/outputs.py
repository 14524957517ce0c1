"""The kinds of network output: how each is converted to a prediction, and its default loss."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from bagboost.estimators.base.param_validation import check_parameters, make_string_options
from bagboost.neural.batches import Batch, Batches, as_tensor, iterate_batches
from bagboost.neural.networks import promote_to_float32, use_evaluation_mode

LossFunction: TypeAlias = Callable[[Tensor, Tensor], Tensor]
OutputName: TypeAlias = Literal["logits", "binary_logit", "probabilities", "values", "mean_variance"]

_MIN_ROWS_TO_DETECT_SOFTMAX = 8  # fewer rows of logits could sum to 1 by chance
_PROBABILITY_SUM_TOLERANCE = 0.05


class OutputKind(NamedTuple):
    has_classes: bool
    convert: Callable[[Tensor], Tensor]  # to log probabilities or values, [row, class or output, ...]
    compute_loss: LossFunction  # of the converted output and the targets


def _to_columns(output: Tensor) -> Tensor:
    return output[:, None] if output.ndim == 1 else output


def _require_columns(output: Tensor, n_columns: int, name: str) -> Tensor:
    columns = _to_columns(output)
    if columns.shape[1] != n_columns:
        raise ValueError(
            f"outputs={name!r} needs {n_columns} column(s); the output is {tuple(output.shape)}."
        )
    return columns


def _convert_logits(output: Tensor) -> Tensor:
    if _to_columns(output).shape[1] == 1:
        raise ValueError(
            "The network has one output, so it cannot hold a logit for each class. Pass "
            "outputs='binary_logit', 'probabilities' or 'values'."
        )
    return output.log_softmax(1)


def _convert_binary_logit(output: Tensor) -> Tensor:
    logit = _require_columns(output, 1, "binary_logit")
    return functional.logsigmoid(torch.cat([-logit, logit], 1))


def _convert_probabilities(output: Tensor) -> Tensor:
    probabilities = _to_columns(output)
    if probabilities.shape[1] == 1:
        probabilities = torch.cat([1 - probabilities, probabilities], 1)
    return probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()


def _convert_mean_variance(output: Tensor) -> Tensor:
    return _require_columns(output, 2, "mean_variance")


def _compute_log_loss(log_probabilities: Tensor, target: Tensor) -> Tensor:
    n_classes = log_probabilities.shape[1]
    if target.numel() * n_classes != log_probabilities.numel():
        return _compute_soft_log_loss(log_probabilities, target.to(log_probabilities.dtype))
    target = target.reshape(log_probabilities[:, 0].shape)
    if not target.is_floating_point():
        return functional.nll_loss(log_probabilities, target.long())
    if n_classes != 2:
        raise ValueError("The targets are floats. Pass class indices as integers, or outputs='values'.")
    probabilities = torch.stack([1 - target, target], 1).to(log_probabilities.dtype)
    return _compute_soft_log_loss(log_probabilities, probabilities)


def _compute_soft_log_loss(log_probabilities: Tensor, target: Tensor) -> Tensor:
    """PyTorch accepts any numbers as probabilities, so regression targets would train without an error."""
    loss = functional.cross_entropy(log_probabilities, target)
    if ((target.amin(1) < 0) | ((target.sum(1) - 1).abs() > _PROBABILITY_SUM_TOLERANCE)).any():
        raise ValueError(
            "The targets are neither class indices from 0 nor probabilities that sum to 1. For regression "
            "pass outputs='values'; for multi-label targets pass a custom 'loss'."
        )
    return loss


def _reshape_target(target: Tensor, values: Tensor) -> Tensor:
    """Return `target` in the shape of `values`; [n] against [n, 1] would broadcast to [n, n]."""
    if target.squeeze().shape != values.squeeze().shape:
        raise ValueError(f"The targets are {tuple(target.shape)}, but the output is {tuple(values.shape)}.")
    return target.reshape(values.shape).to(values.dtype)


def _compute_squared_error(values: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(values, _reshape_target(target, values))


def _compute_gaussian_loss(moments: Tensor, target: Tensor) -> Tensor:
    means = moments[:, :1]
    variances = moments[:, 1:]
    return functional.gaussian_nll_loss(means, _reshape_target(target, means), variances, full=True)


_OUTPUT_KINDS = {
    "logits": OutputKind(True, _convert_logits, _compute_log_loss),
    "binary_logit": OutputKind(True, _convert_binary_logit, _compute_log_loss),
    "probabilities": OutputKind(True, _convert_probabilities, _compute_log_loss),
    "values": OutputKind(False, _to_columns, _compute_squared_error),
    "mean_variance": OutputKind(False, _convert_mean_variance, _compute_gaussian_loss),
}


def get_output_kind(outputs: str) -> OutputKind:
    check_parameters("a network", {"outputs": outputs}, {"outputs": make_string_options(*_OUTPUT_KINDS)})
    return _OUTPUT_KINDS[outputs]


def check_output_kind(stacked_outputs: Tensor, outputs: str) -> None:
    """Reject `stacked_outputs[network, row, ...]` that are evidently of another kind than `outputs`."""
    if outputs == "probabilities" and ((stacked_outputs < 0) | (stacked_outputs > 1)).any():
        raise ValueError(
            "outputs='probabilities', but the network returns values outside 0 to 1; are they logits?"
        )
    has_several_columns = stacked_outputs.ndim > 2 and stacked_outputs.shape[2] > 1
    if (
        outputs == "logits"
        and has_several_columns
        and stacked_outputs.shape[1] >= _MIN_ROWS_TO_DETECT_SOFTMAX
    ):
        tolerance = 4 * max(torch.finfo(stacked_outputs.dtype).eps, 1e-6)
        is_distribution = ((stacked_outputs.sum(2) - 1).abs() < tolerance) & (stacked_outputs.amin(2) >= 0)
        if is_distribution.flatten(1).all(1).any():
            raise ValueError("The network's outputs already sum to 1; pass outputs='probabilities'.")


def compute_batch_loss(output: Tensor, batch: Batch, outputs: str, loss: LossFunction | None) -> Tensor:
    promoted_output = promote_to_float32(output)
    target = as_tensor(batch.target)
    if target.is_floating_point():
        # Convert first: Apple's MPS devices cannot hold float64, which is NumPy's default.
        target = target.to(promoted_output.dtype)
    target = target.to(output.device)
    if loss is not None:
        return loss(output, target.to(output.dtype) if target.is_floating_point() else target)
    kind = get_output_kind(outputs)
    return kind.compute_loss(kind.convert(promoted_output), target)


def mean_loss(
    model: nn.Module, data: Batches, *, outputs: OutputName | None = None, loss: LossFunction | None = None
) -> float:
    """Compute the mean loss per row of a network or an `Ensemble`, in evaluation mode.

    Parameters
    ----------
    model : torch.nn.Module
        The network.
    data : DataLoader, list of batches, or one batch
        Inputs and targets.
    outputs : str or None, default=None
        What the network returns; see `Ensemble`. None is an ensemble's own setting, and otherwise "logits".
    loss : callable or None, default=None
        `loss(output, targets)` returns the mean over a batch. None is the log loss, the squared error or the
        Gaussian negative log-likelihood, according to `outputs`.

    Returns
    -------
    float
        The loss.

    Examples
    --------
    >>> mean_loss(nn.Identity(), (torch.tensor([1.0, 2.0]), torch.tensor([1.0, 4.0])), outputs="values")
    2.0
    """
    declared_outputs = getattr(model, "outputs", None)
    output_name: str = declared_outputs if isinstance(declared_outputs, str) else "logits"
    if outputs is not None:
        output_name = outputs
    total_loss = 0.0
    n_rows = 0
    with use_evaluation_mode(model):
        for batch in iterate_batches(data, needs_targets=True):
            output = batch.run_model(model)
            if loss is None and n_rows == 0:
                check_output_kind(output[None], output_name)
            total_loss += float(compute_batch_loss(output, batch, output_name, loss)) * len(output)
            n_rows += len(output)
    return total_loss / n_rows
