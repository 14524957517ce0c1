from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.optim.swa_utils import AveragedModel, update_bn

from bagboost.neural import (
    Ensemble,
    Trainer,
    WeightAverage,
    greedy_soup,
    loss_barrier,
    mean_loss,
    refresh_batch_norm,
    uniform_soup,
)


def add_noise(model, scale=0.01):
    for parameter in model.parameters():
        parameter.data += scale * torch.randn_like(parameter)
    return model


def test_running_mean_equals_mean_of_checkpoints(make_mlp, digits):
    model = make_mlp(64, 8, 10, norm=nn.BatchNorm1d)
    checkpoints = []
    average = WeightAverage(model)
    reference = AveragedModel(model)
    for X, _ in digits.batches[:5]:
        add_noise(model)(X)
        average.update()
        reference.update_parameters(model)
        checkpoints.append(deepcopy(model))
    with pytest.raises(ValueError, match="Pass the training data"):
        average.network()
    with pytest.raises(ValueError, match="Pass the training data"):
        uniform_soup(checkpoints)
    update_bn(digits.batches, reference)
    resumed = WeightAverage(model)
    resumed.load_state_dict(average.state_dict())
    for averaged in (resumed.network(digits.batches), uniform_soup(checkpoints, digits.batches)):
        torch.testing.assert_close(
            parameters_to_vector(averaged.parameters()),
            torch.stack([parameters_to_vector(checkpoint.parameters()) for checkpoint in checkpoints]).mean(
                0
            ),
        )
        torch.testing.assert_close(averaged.state_dict(), reference.module.state_dict())


def test_half_precision_is_accumulated_in_float32():
    model = nn.Linear(1, 1).bfloat16()
    average = WeightAverage(model)
    checkpoints = []
    for step in range(400):
        nn.init.constant_(model.bias, 1 + step // 200 / 4)
        average.update()
        checkpoints.append(deepcopy(model))
    for averaged in (average.network(), uniform_soup(checkpoints)):
        assert averaged.bias.dtype == torch.bfloat16
        assert averaged.bias.item() == 1.125


@given(st.lists(st.floats(0.01, 9), min_size=1, max_size=5))
def test_averaging_linear_weights_equals_averaging_logits(weights):
    models = [nn.Linear(3, 2) for _ in weights]
    X = torch.randn(4, 3)
    expected = sum(weight * model(X) for weight, model in zip(weights, models, strict=True)) / sum(weights)
    torch.testing.assert_close(uniform_soup(models, weights=weights)(X), expected)


def test_soup_preserves_integer_buffers_frozen_statistics_and_tied_weights():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
    model[2].weight = model[0].weight
    model.register_buffer("indices", torch.tensor([2**40 + 1, 3]))
    model(torch.randn(9, 2))
    soup = uniform_soup([add_noise(deepcopy(model)) for _ in range(3)])
    assert soup.indices.tolist() == [2**40 + 1, 3]
    assert soup[2].weight is soup[0].weight
    assert torch.equal(soup[1].running_var, model[1].running_var)
    assert uniform_soup([nn.Linear(2, 2, device="meta"), nn.Linear(2, 2)]).weight.is_meta


def test_greedy_soup_is_no_worse_than_best_model(trained_networks, digits):
    fine_tuned = [
        Trainer(digits.loader, learning_rate=0.01, random_state=seed).network(trained_networks[0], 1)
        for seed in range(4)
    ]
    models = [add_noise(deepcopy(trained_networks[0]), float("nan")), *fine_tuned, trained_networks[1]]
    soup = greedy_soup(models, digits.test)
    assert (
        soup.loss
        == mean_loss(soup.network, digits.test)
        <= min(mean_loss(model, digits.test) for model in models[1:])
    )
    assert 0 not in soup.ingredients
    assert soup.ingredients == [5] or 5 not in soup.ingredients
    torch.testing.assert_close(
        soup.network.state_dict(), uniform_soup([models[index] for index in soup.ingredients]).state_dict()
    )


def test_greedy_soup_selects_models_that_reduce_loss():
    models = [nn.Linear(1, 1, bias=False) for _ in range(3)]
    for model, slope in zip(models, (5.0, -1.5, 1.0), strict=True):
        nn.init.constant_(model.weight, slope)
    soup = greedy_soup(models, (torch.ones(1, 1), torch.zeros(1)), outputs="values")
    assert (soup.ingredients, soup.network.weight.item(), soup.loss) == ([2, 1], -0.25, 0.0625)


def test_ensembles_are_scored_by_their_output_type():
    ensembles = [Ensemble([nn.Linear(2, 1)], outputs="values") for _ in range(2)]
    X = torch.randn(8, 2)
    y = torch.randn(8, 1)
    errors = [nn.functional.mse_loss(ensemble(X), y).item() for ensemble in ensembles]
    assert greedy_soup(ensembles, (X, y)).loss <= min(errors) + 1e-6
    assert loss_barrier(*ensembles, (X, y)).losses[[0, -1]].tolist() == pytest.approx(errors)


def test_unrelated_networks_warn_or_raise(trained_networks, make_mlp):
    with pytest.warns(UserWarning, match="networks 0 and 1 are unrelated"):
        uniform_soup(trained_networks)
    with pytest.raises(ValueError, match=r"'0.weight' is \(64, 64\) in network 0 and \(8, 64\) in network 1"):
        uniform_soup([trained_networks[0], make_mlp(64, 8, 10)])


def test_batch_norm_refresh_disables_dropout_and_restores_state_on_error():
    model = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(2))
    X = torch.randn(50, 2)
    refresh_batch_norm(model, X)
    with pytest.raises(ValueError, match="no batches"):
        refresh_batch_norm(model, [])
    torch.testing.assert_close(model[1].running_var, X.var(0))
    assert model[1].momentum == 0.1
    assert all(layer.training for layer in model.modules())
