import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

from bagboost.neural import Curve, loss_barrier, mean_loss


def test_untrained_curve_is_linear_interpolation(trained_networks, digits):
    a, b = (parameters_to_vector(network.parameters()) for network in trained_networks[:2])
    curve = Curve(*trained_networks[:2])
    X = digits.test[0]
    for t in (0.2, 0.5, 0.9):
        torch.testing.assert_close(parameters_to_vector(curve.at(t).parameters()), (1 - t) * a + t * b)
        torch.testing.assert_close(curve(X, t=t), curve.at(t)(X))


def test_control_point_gradient_follows_chain_rule(trained_networks, digits):
    curve = Curve(*trained_networks[:2])
    (X, y) = digits.test
    point = curve.at(0.3)
    for output in (curve(X, t=0.3), point(X)):
        nn.functional.cross_entropy(output, y).backward()
    control_gradient = parameters_to_vector(
        parameter.grad for parameter in curve.parameters() if parameter.requires_grad
    )
    torch.testing.assert_close(
        control_gradient,
        2 * 0.3 * 0.7 * parameters_to_vector(parameter.grad for parameter in point.parameters()),
    )


def test_training_lowers_barrier_with_fixed_endpoints(trained_networks, trainer, digits):
    a, b = trained_networks[:2]
    curve = trainer.curve(a, b, epochs=15)
    assert curve.barrier(digits.train).height < loss_barrier(a, b, digits.train).height / 10
    for t, endpoint in ((0, a), (1, b)):
        assert torch.equal(
            parameters_to_vector(curve.at(t).parameters()), parameters_to_vector(endpoint.parameters())
        )
    middle = (
        parameters_to_vector(a.parameters())
        + 2 * parameters_to_vector(curve.control)
        + parameters_to_vector(b.parameters())
    ) / 4
    torch.testing.assert_close(parameters_to_vector(curve.at(0.5).parameters()), middle)
    assert (
        mean_loss(curve.ensemble(), digits.test) < (mean_loss(a, digits.test) + mean_loss(b, digits.test)) / 2
    )


def test_barrier_is_relative_to_interpolated_endpoint_losses():
    def make_product_network(u, v):
        model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
        model.load_state_dict({"0.weight": torch.tensor([[u]]), "1.weight": torch.tensor([[v]])})
        return model

    # The outputs are 1, 0 and 1.5 at t = 0, ½ and 1, for a target of 1.
    batch = (torch.ones(1, 1), torch.ones(1))
    barrier = loss_barrier(
        make_product_network(1.0, 1.0), make_product_network(-1.0, -1.5), batch, n_points=3, outputs="values"
    )
    assert (barrier.losses.tolist(), barrier.height) == ([0, 1, 0.25], 0.875)


def test_batch_norm_statistics_are_recomputed_at_each_point(trainer, make_mlp, digits):
    endpoints = trainer.deep_ensemble(lambda: make_mlp(64, 8, 10, norm=nn.BatchNorm1d), 1, 2).members
    curve = trainer.curve(*endpoints, epochs=1)
    for t, endpoint in enumerate(endpoints):
        torch.testing.assert_close(curve.at(t).state_dict(), endpoint.state_dict(), rtol=0, atol=0)
    point = curve.at(0.3, digits.batches)
    torch.testing.assert_close(point[1].running_mean, point[0](digits.train[0]).mean(0))
    with pytest.raises(ValueError, match="Pass the training data"):
        curve.barrier(digits.test)
    with pytest.raises(ValueError, match=r"curve.at\(t, loader\)"):
        curve(digits.test[0])


def test_curve_moves_all_parameters_to_device(trained_networks):
    curve = Curve(*trained_networks[:2]).to("meta", torch.float64)
    assert curve(torch.ones(2, 64, device="meta", dtype=torch.float64)).is_meta
    assert curve.at(0.5)[0].weight.is_meta
    with pytest.raises(ValueError, match="'t'"):
        curve.at(1.5)
