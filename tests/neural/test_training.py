import io
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, IterableDataset

from bagboost.neural import Ensemble, GeometricSchedule, SnapshotSchedule, Trainer, mean_loss


def make_step_counter(schedule_class, *args, **kwargs):
    """Return a network whose bias counts the steps, and a schedule over it."""
    model = nn.Linear(1, 1)
    nn.init.zeros_(model.bias)
    return model, schedule_class(model, torch.optim.SGD(model.parameters(), lr=0.1), *args, **kwargs)


def run_schedule(model, schedule, n_steps):
    rates = []
    for _ in range(n_steps):
        rates.append(schedule.optimizer.param_groups[0]["lr"])
        model.bias.data += 1
        schedule.optimizer.step()
        schedule.step()
    return rates, [int(snapshot.bias.item()) for snapshot in schedule.snapshots]


def test_snapshot_schedule_follows_cosine_cycles():
    rates, snapshot_steps = run_schedule(*make_step_counter(SnapshotSchedule, 12, 3), 12)
    np.testing.assert_allclose(rates[:5], [0.1, 0.085355, 0.05, 0.014645, 0.1], atol=1e-6)
    assert snapshot_steps == [4, 8, 12]


@given(st.integers(1, 7), st.integers(0, 20))
def test_snapshots_are_taken_at_cycle_ends(n_estimators, extra_steps):
    n_steps = 2 * n_estimators + extra_steps
    rates, snapshot_steps = run_schedule(
        *make_step_counter(SnapshotSchedule, n_steps, n_estimators), n_steps + 1
    )
    assert len(snapshot_steps) == n_estimators
    assert snapshot_steps[-1] == n_steps
    assert np.ptp(np.diff([0, *snapshot_steps])) <= 1
    assert all(rates[step - 1] < rates[step - 2] and rates[step] == 0.1 for step in snapshot_steps)


def test_geometric_schedule_follows_triangular_cycles():
    rates, snapshot_steps = run_schedule(*make_step_counter(GeometricSchedule, 4, floor=0.2), 10)
    np.testing.assert_allclose(rates[:6], [0.06, 0.02, 0.06, 0.1, 0.06, 0.02])
    assert snapshot_steps == [2, 6, 10]


def test_resumed_schedule_keeps_snapshots():
    model, schedule = make_step_counter(SnapshotSchedule, 12, 3)
    run_schedule(model, schedule, 6)
    file = io.BytesIO()
    torch.save([component.state_dict() for component in (model, schedule.optimizer, schedule)], file)
    resumed_model, resumed = make_step_counter(SnapshotSchedule, 12, 3)
    for component, state in zip(
        (resumed_model, resumed.optimizer, resumed), torch.load(io.BytesIO(file.getvalue())), strict=True
    ):
        component.load_state_dict(state)
    assert run_schedule(resumed_model, resumed, 6) == run_schedule(model, schedule, 6)
    assert [member.bias.item() for member in resumed.ensemble(last=2).members] == [8, 12]


@pytest.mark.parametrize("method", ["snapshot_ensemble", "geometric_ensemble"])
def test_snapshot_ensemble_has_lower_loss_than_members(trainer, trained_networks, digits, method):
    initial_weights = parameters_to_vector(trained_networks[0].parameters()).clone()
    model = getattr(trainer, method)(trained_networks[0], epochs=7, n_estimators=4)
    assert len({parameters_to_vector(member.parameters()).sum().item() for member in model.members}) == 4
    assert mean_loss(model, digits.test) < np.mean(
        [mean_loss(member, digits.test) for member in model.members]
    )
    assert torch.equal(initial_weights, parameters_to_vector(trained_networks[0].parameters()))


def test_weight_average_learns_with_batch_norm(trainer, make_mlp, digits):
    model = trainer.weight_average(partial(make_mlp, 64, 32, 10, norm=nn.BatchNorm1d), epochs=8)
    assert (Ensemble([model]).predict(digits.test) == digits.test[1].numpy()).mean() > 0.9
    torch.testing.assert_close(model[1].running_mean, model[0](digits.train[0]).mean(0))


def test_seed_is_reproducible_without_changing_global_generator(digits, make_mlp):
    state = torch.get_rng_state()
    first, repeated, other = (
        Trainer(digits.loader, random_state=seed).deep_ensemble(make_mlp, 1, 2) for seed in (1, 1, 2)
    )
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(parameters_to_vector(first.parameters()), parameters_to_vector(repeated.parameters()))
    assert not torch.equal(parameters_to_vector(first.parameters()), parameters_to_vector(other.parameters()))
    assert not torch.equal(*(parameters_to_vector(member.parameters()) for member in first.members))


def test_regression_recovers_slope_and_noise_variance():
    class MeanAndVariance(nn.Linear):
        def forward(self, x):
            mean, log_variance = super().forward(x).unbind(1)
            return torch.stack([mean, log_variance.exp()], 1)

    X = np.random.default_rng(0).normal(size=(2000, 2))
    batch = (X[:, :1], 3 * X[:, 0] + X[:, 1] / 2)
    options = {"learning_rate": 0.1, "optimizer": torch.optim.Adam, "random_state": 0}
    line = Trainer(batch, outputs="values", **options).network(nn.Linear(1, 1), 200)
    assert line.weight.item() == pytest.approx(np.polyfit(X[:, 0], batch[1], 1)[0], abs=0.01)
    model = Trainer(batch, outputs="mean_variance", **options).deep_ensemble(
        lambda: MeanAndVariance(1, 2), 300, 2
    )
    assert model.uncertainty(batch).aleatoric.mean() == pytest.approx(0.25, abs=0.03)


def test_custom_loss_trains_on_loader_without_length(digits):
    class Stream(IterableDataset):
        def __iter__(self):
            return zip(*digits.test, strict=True)

    calls = []

    def compute_loss(output, y):
        calls.append(len(y))
        return nn.functional.multi_margin_loss(output, y)

    Trainer(DataLoader(Stream(), batch_size=500), loss=compute_loss).network(
        nn.Linear(64, 10).double(), epochs=2
    )
    assert calls == [500, 97, 500, 97]


def test_default_losses_agree_with_pytorch():
    X = torch.randn(6, 2)
    y = torch.tensor([0, 1, 1, 0, 1, 1])
    model = nn.Linear(2, 1)
    expected = nn.BCEWithLogitsLoss()(model(X)[:, 0], y.float()).item()
    for target in (y, y.float(), y[:, None], y.bool()):
        assert mean_loss(model, (X, target), outputs="binary_logit") == pytest.approx(expected)
    model = nn.Linear(2, 3)
    soft_labels = torch.rand(6, 3).softmax(1)
    for target in (y, soft_labels):
        assert mean_loss(model, (X, target)) == pytest.approx(nn.CrossEntropyLoss()(model(X), target).item())


def test_ensemble_loss_follows_output_type():
    X = torch.randn(6, 2)
    y = torch.rand(6, 3).softmax(1)
    model = nn.Linear(2, 3)
    expected = nn.MSELoss()(model(X), y).item()
    assert mean_loss(Ensemble([model], outputs="values"), (X, y)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda batch: Trainer(iter([batch])), "cannot be a generator"),
        (lambda batch: Trainer([]).network(nn.Linear(64, 10), 1), "no batches"),
        (lambda batch: Trainer(batch).network(nn.Linear(64, 10), 0), "'epochs'"),
        (lambda batch: Trainer(batch).deep_ensemble(nn.Linear(64, 10), 1), "different initial weights"),
        (lambda batch: Trainer(batch).snapshot_ensemble(nn.Linear(64, 10), 3), "'n_steps'.* 5 or more"),
        (lambda batch: Trainer(batch).geometric_ensemble(nn.Linear(64, 10), 3), "too few batches"),
        (
            lambda batch: Trainer((batch[0] / 0, batch[1])).network(nn.Linear(64, 10), 1),
            "NaN or infinity by step 1",
        ),
        (lambda batch: Trainer((batch[0], batch[1] / 2)).network(nn.Linear(64, 10), 1), "outputs='values'"),
        (
            lambda batch: Trainer(batch, outputs="values").network(nn.Linear(64, 10), 1),
            r"targets are \(597,\)",
        ),
        (lambda batch: Trainer((batch[0], batch[0][:, :3])).network(nn.Linear(64, 3), 1), "sum to 1"),
        (lambda batch: Trainer((batch[0], batch[1] / 2)).network(nn.Linear(64, 2), 1), "sum to 1"),
        (lambda batch: make_step_counter(SnapshotSchedule, 10)[1].ensemble(), "no snapshot after 0 steps"),
    ],
)
def test_invalid_input_is_rejected(digits, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(digits.test)
