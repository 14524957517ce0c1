"""One network from many: weight averaging (Izmailov et al. 2018) and model soups (Wortsman et al. 2022)."""

import math
import warnings
from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

from bagboost.exceptions import find_stack_level
from bagboost.meta.aggregation.weights import normalize_estimator_weights
from bagboost.neural.batch_norm import has_differing_statistics, refresh_averaged_network
from bagboost.neural.batches import Batches
from bagboost.neural.networks import (
    as_network_list,
    average_tensors,
    check_same_shapes,
    copy_network,
    get_named_tensors,
    promote_to_float32,
)
from bagboost.neural.outputs import LossFunction, OutputName, mean_loss
from bagboost.typing import ArrayLike

_MIN_RELATED_COSINE = 0.1


class WeightAverage(nn.Module):
    """The running mean of a network's weights during training (stochastic weight averaging).

    Parameters
    ----------
    model : torch.nn.Module
        The network that is being trained. The mean is kept in at least float32.

    References
    ----------
    P. Izmailov et al., "Averaging weights leads to wider optima and better generalization", 2018.

    Examples
    --------
    >>> network = nn.Linear(2, 1)
    >>> average = WeightAverage(network)
    >>> for value in (1.0, 3.0):
    ...     _ = nn.init.constant_(network.bias, value)
    ...     average.update()
    >>> average.network().bias.item()
    2.0
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._source = [model]  # a list hides it from state_dict()
        half_precision_dtypes = (torch.float16, torch.bfloat16)
        self._is_half_precision = any(weight.dtype in half_precision_dtypes for weight in model.parameters())
        self.averaged = AveragedModel(self._get_float32_source())
        self.register_buffer("statistics_moved", torch.tensor(False))

    def update(self) -> None:
        """Add the current weights to the mean. Call it once per epoch or cycle, late in training."""
        if self.averaged.n_averaged and has_differing_statistics([self.averaged.module, self._source[0]]):
            self.statistics_moved.fill_(True)
        self.averaged.update_parameters(self._get_float32_source())

    def network(self, loader: Batches | None = None) -> nn.Module:
        """Build a network with the mean weights.

        Parameters
        ----------
        loader : DataLoader, list of batches or None, default=None
            The training data. Required with batch normalization, whose statistics are recomputed.

        Returns
        -------
        torch.nn.Module
            A new network in evaluation mode.
        """
        if not self.averaged.n_averaged:
            raise ValueError("Nothing has been averaged yet; call update() during training.")
        model = copy_network(self._source[0])
        model.load_state_dict(self.averaged.module.state_dict())
        if self.statistics_moved:
            refresh_averaged_network(model, loader)
        return model

    def _get_float32_source(self) -> nn.Module:
        return copy_network(self._source[0]).float() if self._is_half_precision else self._source[0]


class Soup(NamedTuple):
    """The result of `greedy_soup`.

    Attributes
    ----------
    network : torch.nn.Module
        The network with the mean weights of the selected networks.
    ingredients : list of int
        Indices of the selected networks, best first.
    loss : float
        Loss of `network` on the validation data.

    Examples
    --------
    >>> validation = (torch.randn(8, 2), torch.randn(8))
    >>> greedy_soup([nn.Linear(2, 1)], validation, outputs="values").ingredients
    [0]
    """

    network: nn.Module
    ingredients: list[int]
    loss: float


def uniform_soup(
    models: Iterable[nn.Module], loader: Batches | None = None, weights: "ArrayLike | None" = None
) -> nn.Module:
    """Average the weights of networks that were trained from one starting point.

    It warns if their weights are unrelated. Integer buffers are copied from the first network.

    Parameters
    ----------
    models : iterable of torch.nn.Module
        Networks of one architecture.
    loader : DataLoader, list of batches or None, default=None
        The training data. Required with batch normalization, whose statistics are recomputed.
    weights : array-like of shape (n_models,) or None, default=None
        Weight of each network in the mean. None weights them equally.

    Returns
    -------
    torch.nn.Module
        A new network in evaluation mode.

    References
    ----------
    M. Wortsman et al., "Model soups: averaging weights of multiple fine-tuned models improves accuracy
    without increasing inference time", 2022.

    Examples
    --------
    >>> first, second = nn.Linear(2, 1), nn.Linear(2, 1)
    >>> torch.allclose(uniform_soup([first, second]).bias, (first.bias + second.bias) / 2)
    True
    """
    models = as_network_list(models, "models")
    check_same_shapes(models)
    normalized_weights = normalize_estimator_weights(weights, len(models)).tolist()
    for index, model in enumerate(models[1:], 1):
        if _are_unrelated(models[0], model):
            warnings.warn(
                f"The weights of networks 0 and {index} are unrelated, as after separate initializations, "
                "so their mean will predict poorly. Use an Ensemble, or align() them first.",
                stacklevel=find_stack_level(),
            )
            break
    return _average_networks(models, normalized_weights, loader)


def greedy_soup(
    models: Iterable[nn.Module],
    held_out: Batches,
    loader: Batches | None = None,
    *,
    outputs: OutputName | None = None,
    loss: LossFunction | None = None,
) -> Soup:
    """Average networks greedily, best first, skipping any that would raise the validation loss.

    Parameters
    ----------
    models : iterable of torch.nn.Module
        Networks of one architecture, trained from one starting point.
    held_out : DataLoader, list of batches, or one batch
        Validation inputs and targets.
    loader : DataLoader, list of batches or None, default=None
        The training data. Required with batch normalization, whose statistics are recomputed.
    outputs : str or None, default=None
        What the networks return; see `mean_loss`.
    loss : callable or None, default=None
        The validation loss; see `mean_loss`.

    Returns
    -------
    Soup
        The averaged network, which is never worse on `held_out` than the best of `models`.

    Examples
    --------
    >>> models = [nn.Linear(2, 1) for _ in range(3)]
    >>> validation = (torch.randn(8, 2), torch.randn(8))
    >>> soup = greedy_soup(models, validation, outputs="values")
    >>> soup.loss <= mean_loss(models[0], validation, outputs="values")
    True
    """
    models = as_network_list(models, "models")
    check_same_shapes(models)
    losses = [mean_loss(model, held_out, outputs=outputs, loss=loss) for model in models]
    ranking = sorted(
        (index for index in range(len(models)) if math.isfinite(losses[index])), key=losses.__getitem__
    )
    if not ranking:
        raise ValueError("No network has a finite loss on held_out; check it for missing values.")
    best = Soup(copy_network(models[ranking[0]]), ranking[:1], losses[ranking[0]])
    for candidate_index in ranking[1:]:
        indices = [*best.ingredients, candidate_index]
        weights = [1 / len(indices)] * len(indices)
        network = _average_networks([models[index] for index in indices], weights, loader)
        validation_loss = mean_loss(network, held_out, outputs=outputs, loss=loss)
        if validation_loss <= best.loss:
            best = Soup(network, indices, validation_loss)
    return best


@torch.no_grad()
def _average_networks(
    models: Sequence[nn.Module], weights: Sequence[float], loader: Batches | None
) -> nn.Module:
    averaged = copy_network(models[0])
    source_tensors = [get_named_tensors(model) for model in models]
    for name, tensor in get_named_tensors(averaged).items():
        tensor.copy_(average_tensors([tensors[name] for tensors in source_tensors], weights))
    if has_differing_statistics(models):
        refresh_averaged_network(averaged, loader)
    return averaged


@torch.no_grad()
def _are_unrelated(first: nn.Module, second: nn.Module) -> bool:
    """Compare the median cosine of the weight matrices. A network of one matrix has no units to permute."""
    pairs = [pair for pair in zip(first.parameters(), second.parameters(), strict=True) if pair[0].ndim > 1]
    if len(pairs) < 2 or pairs[0][0].is_meta:
        return False
    cosines = []
    for matrix, other_matrix in pairs:
        vectors = (promote_to_float32(tensor).ravel() for tensor in (matrix, other_matrix.to(matrix)))
        cosines.append(torch.cosine_similarity(*vectors, 0).item())
    return median_low(cosines) < _MIN_RELATED_COSINE
