"""Training and prediction on an accelerator, and leaving accelerators alone when training on the CPU."""

import numpy as np
import pytest
import torch
from torch import nn

from bagboost.neural import Ensemble, Trainer, mean_loss

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def make_dropout_network(device=None):
    return nn.Sequential(
        nn.Linear(64, 32, device=device),
        nn.BatchNorm1d(32, device=device),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(32, 10, device=device),
    )


def flatten_weights(network):
    return torch.cat([weight.detach().cpu().ravel() for weight in network.parameters()])


def test_cpu_training_does_not_touch_gpu_generators(digits, monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    for name in ("get_rng_state", "set_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, name=name: calls.append(name))
    Trainer(digits.batches, random_state=0).deep_ensemble(make_dropout_network, epochs=1, n_estimators=2)
    assert calls == []


def test_float64_targets_are_converted_before_transfer_to_device():
    class Float32DeviceTensor(torch.Tensor):
        """Rejects a transfer in float64, as an MPS device does."""

        def to(self, target):
            if isinstance(target, torch.device) and self.dtype == torch.float64:
                raise TypeError("float64 is not supported")
            return super().to(target)

    network = nn.Linear(1, 1, bias=False)
    nn.init.ones_(network.weight)
    targets = torch.tensor([1.0, 4.0], dtype=torch.float64).as_subclass(Float32DeviceTensor)
    assert mean_loss(network, (np.array([[1.0], [2.0]]), targets), outputs="values") == 2.0


@requires_cuda
@pytest.mark.parametrize(("trainer_device", "factory_device"), [("cuda", None), (None, "cuda")])
def test_gpu_training_is_reproducible(digits, trainer_device, factory_device):
    trainer = Trainer(digits.batches, device=trainer_device, random_state=0)
    weights = []
    for global_seed in (1, 2):
        torch.manual_seed(global_seed)
        weights.append(flatten_weights(trainer.network(lambda: make_dropout_network(factory_device), 2)))
    assert torch.equal(*weights)


@requires_cuda
def test_gpu_training_restores_generator_state(digits):
    state = torch.cuda.get_rng_state()
    Trainer(digits.batches, device="cuda", random_state=0).network(make_dropout_network, 1)
    assert torch.equal(torch.cuda.get_rng_state(), state)


@requires_cuda
@pytest.mark.parametrize("method", ["deep_ensemble", "snapshot_ensemble", "weight_average"])
def test_gpu_training_learns(digits, method):
    trainer = Trainer(digits.batches, learning_rate=0.01, device="cuda", random_state=0)
    model = getattr(trainer, method)(make_dropout_network, epochs=20)
    assert next(model.parameters()).is_cuda
    assert mean_loss(model, digits.test) < 0.4


@requires_cuda
def test_gpu_ensemble_matches_cpu_ensemble(digits):
    trainer = Trainer(digits.batches, learning_rate=0.01, device="cuda", random_state=0)
    members = list(trainer.deep_ensemble(make_dropout_network, epochs=2, n_estimators=3).members)
    gpu_probabilities = Ensemble(members).predict_proba(digits.test[0])
    members[1].cpu()
    mixed_probabilities = Ensemble(members).predict_proba(digits.test[0])
    cpu_probabilities = Ensemble([member.cpu() for member in members]).predict_proba(digits.test[0])
    np.testing.assert_allclose(gpu_probabilities, cpu_probabilities, atol=1e-5)
    np.testing.assert_allclose(mixed_probabilities, cpu_probabilities, atol=1e-5)
