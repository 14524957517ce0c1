import warnings
from copy import deepcopy
from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parameters_to_vector

from bagboost.neural import align, loss_barrier, uniform_soup


def perturb_state(model):
    """Move every parameter and buffer off its default, so that one which is not permuted is detected."""
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += torch.rand_like(tensor)
    return model.eval()


def permute_units(model, order):
    """Return a copy with the units of its only hidden layer in `order`."""
    model = deepcopy(model)
    for tensor in model[:-1].state_dict().values():
        if tensor.ndim:
            tensor.copy_(tensor[order])
    model[-1].weight.data = model[-1].weight.data[:, order]
    return model


def compute_distance(reference, network):
    return (
        (parameters_to_vector(reference.parameters()) - parameters_to_vector(network.parameters()))
        .norm()
        .item()
    )


class CustomNetwork(nn.Module):
    """A custom forward pass, with the layers declared in reverse order."""

    def __init__(self, hidden=lambda self, activations: torch.tanh(self.middle(activations)) * 2):
        super().__init__()
        self.last = nn.Linear(4, 2)
        self.middle = nn.Linear(4, 4, bias=False)
        self.first = nn.Linear(4, 4)
        self.hidden = hidden

    def forward(self, x):
        return self.last(self.hidden(self, self.first(x.view(x.size(0), -1)).relu())).log_softmax(1)


@given(
    st.lists(st.integers(1, 6), min_size=3, max_size=6),
    st.sampled_from([None, nn.BatchNorm1d, nn.LayerNorm, nn.RMSNorm, nn.PReLU]),
    st.integers(0, 99),
)
def test_alignment_preserves_outputs_and_never_increases_distance(make_mlp, widths, norm, seed):
    torch.manual_seed(seed)
    reference, network = (perturb_state(make_mlp(*widths, norm=norm).double()) for _ in range(2))
    X = torch.randn(5, widths[0]).double()
    distances = [compute_distance(reference, network)]
    for max_iter in (1, 2, 9):
        aligned = align(network, reference, max_iter=max_iter)
        torch.testing.assert_close(aligned(X), network(X))
        distances.append(compute_distance(reference, aligned))
        assert distances[-1] <= distances[-2] + 1e-12


@pytest.mark.parametrize("norm", [None, nn.BatchNorm1d, nn.LayerNorm])
def test_permuted_copy_is_recovered_exactly(make_mlp, norm):
    reference = perturb_state(make_mlp(5, 40, 3, norm=norm))
    torch.testing.assert_close(
        align(permute_units(reference, torch.randperm(40)), reference).state_dict(),
        reference.state_dict(),
        rtol=0,
        atol=0,
    )


def test_single_hidden_layer_gets_optimal_permutation(make_mlp):
    reference, network = (perturb_state(make_mlp(2, 5, 2, norm=nn.LayerNorm)) for _ in range(2))
    best = min(
        compute_distance(reference, permute_units(network, list(order))) for order in permutations(range(5))
    )
    assert compute_distance(reference, align(network, reference)) == pytest.approx(best)


def test_alignment_lowers_the_barrier_between_trained_networks(trained_networks, digits):
    reference, network = trained_networks[:2]
    assert (
        loss_barrier(reference, align(network, reference), digits.test).height
        < loss_barrier(reference, network, digits.test).height / 3
    )
    with warnings.catch_warnings(action="error"):
        uniform_soup([reference, align(network, reference)])


def test_custom_forward_pass_is_aligned():
    reference = CustomNetwork()
    network = CustomNetwork()
    X = torch.randn(3, 2, 2)
    torch.testing.assert_close(align(network, reference)(X), network(X))
    assert compute_distance(reference, align(network, reference)) < compute_distance(reference, network)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(2, 2)), "'0' is a Conv2d"),
        (nn.TransformerEncoderLayer(4, 2, 4), "'self_attn' is a MultiheadAttention"),
        (nn.Sequential(nn.Linear(2, 2)), "no hidden layer"),
        (nn.Sequential(nn.Linear(2, 4), nn.GLU(), nn.Linear(2, 2)), r"\(glu\) may mix"),
        (
            CustomNetwork(lambda self, activations: activations + self.middle(activations)),
            "skip connection after 'relu'",
        ),
        (CustomNetwork(lambda self, activations: self.middle(activations.flip(1))), r"\(flip\) may mix"),
        (CustomNetwork(lambda self, activations: self.middle(activations * torch.arange(4))), "branches"),
        (
            CustomNetwork(lambda self, activations: self.middle(self.middle(activations))),
            "'middle' is used more than once",
        ),
        (
            CustomNetwork(
                lambda self, activations: activations if activations.sum() > 0 else self.middle(activations)
            ),
            "cannot be traced",
        ),
    ],
)
def test_unsupported_architecture_is_rejected_by_layer_name(model, message):
    with pytest.raises(ValueError, match=f"Only multilayer perceptrons.*{message}"):
        align(model, model)
