import itertools
from types import SimpleNamespace

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bagboost.neural import Trainer


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def make_mlp():
    def build_network(*widths, norm=None):
        widths = widths or (64, 64, 64, 10)
        layers = []
        for n_inputs, n_outputs in itertools.pairwise(widths[:-1]):
            layers += [nn.Linear(n_inputs, n_outputs), *([norm(n_outputs)] if norm else []), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(*widths[-2:]))

    return build_network


@pytest.fixture(scope="session")
def digits():
    X, y = load_digits(return_X_y=True)
    X = torch.tensor(X / 16, dtype=torch.float32)
    y = torch.tensor(y)
    return SimpleNamespace(
        loader=DataLoader(TensorDataset(X[:1200], y[:1200]), batch_size=100, shuffle=True),
        batches=list(zip(X[:1200].split(100), y[:1200].split(100), strict=True)),
        train=(X[:1200], y[:1200]),
        test=(X[1200:], y[1200:]),
    )


@pytest.fixture(scope="session")
def trainer(digits):
    return Trainer(digits.batches, learning_rate=0.01, random_state=0)


@pytest.fixture(scope="session")
def trained_networks(trainer, make_mlp):
    """Three networks, from different initial weights."""
    return list(trainer.deep_ensemble(make_mlp, epochs=12, n_estimators=3).members)
