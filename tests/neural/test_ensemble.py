import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, gmean
from sklearn.metrics import log_loss
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bagboost.neural import Ensemble, ensemble, mean_loss


def make_constant_network(*values):
    layer = nn.Linear(1, len(values))
    layer.load_state_dict({"weight": torch.zeros(len(values), 1), "bias": torch.tensor(values)})
    return layer


def compute_member_probabilities(members, X):
    return np.array([member.eval()(X).softmax(1).detach().numpy() for member in members])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 4, batch_first=True)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(5, 2)
        self.head = nn.Linear(2, 3)

    def forward(self, tokens, numbers):
        return SimpleNamespace(logits=self.head(self.tokens(tokens) + numbers))


@given(st.lists(st.floats(0.01, 9), min_size=1, max_size=5), st.booleans(), st.integers(1, 9))
def test_prediction_is_the_weighted_mean_of_softmaxes(make_mlp, weights, vectorize, batch_size):
    members = [make_mlp(3, 4, 3, norm=nn.BatchNorm1d) for _ in weights]
    X = torch.randn(9, 3)
    for member in members:
        member(torch.randn(5, 3))
    model = Ensemble(members, weights, vectorize=vectorize)
    probabilities = model.predict_proba(DataLoader(TensorDataset(X), batch_size=batch_size))
    assert all(layer.training for layer in model.modules())
    expected = np.average(compute_member_probabilities(members, X), axis=0, weights=weights)
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(model(X).exp().detach(), expected, atol=1e-6)


def test_combination_rules_match_reference(trained_networks, digits, monkeypatch):
    X = digits.test[0]
    monkeypatch.setattr(ensemble, "_BLOCK_SIZE", 5000)
    model = Ensemble(trained_networks)
    members = compute_member_probabilities(trained_networks, X)
    product = gmean(members.astype(float).clip(1e-15)) ** 3
    np.testing.assert_allclose(
        model.predict_proba(X, "product"), product / product.sum(1)[:, None], atol=1e-5
    )
    np.testing.assert_allclose(
        model.predict_proba(list(X.split(99)), "hard"), np.eye(10)[members.argmax(2)].mean(0)
    )
    values = Ensemble(
        [make_constant_network(1.0), make_constant_network(2.0), make_constant_network(9.0)], outputs="values"
    )
    assert [values.predict(torch.ones(1, 1), rule).tolist() for rule in (None, "median")] == [[4], [2]]


def test_deep_ensemble_has_lower_loss_than_members(trained_networks, digits):
    X, y = digits.test
    loss = log_loss(y, Ensemble(trained_networks).predict_proba(X))
    assert loss < np.mean(
        [log_loss(y, probabilities) for probabilities in compute_member_probabilities(trained_networks, X)]
    )
    assert mean_loss(Ensemble(trained_networks), [(X[:7], y[:7]), (X[7:], y[7:])]) == pytest.approx(
        loss, rel=1e-4
    )


def test_class_uncertainty_matches_entropy_decomposition(trained_networks, digits):
    X, y = digits.test
    model = Ensemble(trained_networks)
    members = compute_member_probabilities(trained_networks, X)
    uncertainty = model.uncertainty(X)
    np.testing.assert_allclose(uncertainty.total, entropy(members.mean(0), axis=1), atol=1e-5)
    divergences = [entropy(probabilities, members.mean(0), axis=1) for probabilities in members]
    np.testing.assert_allclose(uncertainty.epistemic, np.mean(divergences, axis=0), atol=1e-5)
    is_misclassified = model.predict(X) != y.numpy()
    assert uncertainty.total[is_misclassified].mean() > 2 * uncertainty.total[~is_misclassified].mean()


def test_regression_uncertainty_follows_law_of_total_variance():
    model = Ensemble(
        [make_constant_network(0.0, 1.0), make_constant_network(4.0, 5.0)], [3, 1], outputs="mean_variance"
    )
    x = torch.ones(1, 1)
    np.testing.assert_allclose(np.ravel(model.uncertainty(x)), [5, 2, 3])
    assert model.predict(x).tolist() == [1]
    assert model(x).tolist() == [[1, 5]]


def test_binary_outputs_are_averaged_as_probabilities():
    x = torch.ones(1, 1)
    logits = [make_constant_network(np.log(9.0).item()), make_constant_network(0.0)]
    model = Ensemble(logits, outputs="binary_logit")
    np.testing.assert_allclose(model.predict_proba(x), [[0.3, 0.7]], rtol=1e-6)
    assert model(x).sigmoid().item() == pytest.approx(0.7)
    sigmoid_model = Ensemble(
        [nn.Sequential(member, nn.Sigmoid()) for member in logits], outputs="probabilities"
    )
    np.testing.assert_allclose(sigmoid_model.predict_proba(x), [[0.3, 0.7]], rtol=1e-6)


def test_segmentation_outputs_keep_spatial_dimensions():
    members = [nn.Conv2d(1, 3, 1) for _ in range(2)]
    X = torch.randn(4, 1, 5, 6)
    model = Ensemble(members, vectorize=True)
    np.testing.assert_allclose(
        model.predict_proba(X), compute_member_probabilities(members, X).mean(0), atol=1e-6
    )
    assert model.uncertainty(X).total.shape == (4, 5, 6)
    assert model.diversity((X, members[0](X).argmax(1))).errors[0] == 0


def test_all_batch_formats_give_same_prediction():
    model = Ensemble([TwoInputs(), TwoInputs()], vectorize=True)
    tokens = torch.tensor([0, 4])
    numbers = torch.randn(2, 2)
    y = torch.tensor([1, 2])
    expected = np.mean(
        [member(tokens, numbers).logits.softmax(1).detach() for member in model.members], axis=0
    )
    keyword_batch = {"tokens": tokens.numpy(), "numbers": numbers.double().numpy()}
    for batch in [
        (tokens, numbers, y),
        ((tokens, numbers),),
        ((tokens, numbers), y),
        keyword_batch | {"labels": y},
        (keyword_batch, y),
    ]:
        np.testing.assert_allclose(model.predict_proba([batch]), expected, atol=1e-6)


def test_unvectorizable_members_run_sequentially():
    members = [Recurrent() for _ in range(9)]
    X = torch.randn(12, 4, 2)
    np.testing.assert_allclose(
        Ensemble(members).predict_proba(list(X.split(4))),
        compute_member_probabilities(members, X).mean(0),
        atol=1e-6,
    )


@pytest.mark.parametrize("change", ["activation", "slope", "hook"])
def test_members_that_differ_in_more_than_weights_are_not_stacked(change):
    members = [nn.Sequential(nn.Linear(2, 3), nn.LeakyReLU(0.1)) for _ in range(9)]
    if change == "hook":
        members[5].register_forward_hook(lambda _, inputs, output: -output)
    else:
        members[5][1] = nn.Tanh() if change == "activation" else nn.LeakyReLU(0.9)
    X = torch.randn(20, 2)
    np.testing.assert_allclose(
        Ensemble(members).predict_proba(list(X.split(4))),
        compute_member_probabilities(members, X).mean(0),
        atol=1e-6,
    )
    with pytest.raises(ValueError, match="differ only in the values of their weights"):
        Ensemble(members, vectorize=True).predict(X)


def test_vectorized_members_run_in_one_call_with_current_weights(monkeypatch):
    calls = []
    forward = nn.Linear.forward
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: calls.append(1) or forward(self, x))
    model = Ensemble([make_constant_network(1.0) for _ in range(4)], outputs="values", vectorize=True)
    assert model.predict(torch.ones(1, 1)).tolist() == [1]
    model.members[3].bias.data += 4
    assert model.predict(torch.ones(1, 1)).tolist() == [2]
    assert len(calls) == 2
    large_ensemble = Ensemble([make_constant_network(float(value)) for value in range(9)], outputs="values")
    assert large_ensemble.predict([torch.ones(1, 1)] * 3).tolist() == pytest.approx([4] * 3)
    assert len(calls) == 2 + 9 + 1 + 1


@pytest.mark.parametrize("vectorize", [True, False])
def test_ensemble_supports_module_operations(make_mlp, vectorize):
    model, other = (
        Ensemble([make_mlp(2, 3, 2) for _ in range(2)], weights, vectorize=vectorize).eval()
        for weights in ([1, 3], None)
    )
    X = torch.randn(4, 2)
    other.load_state_dict(model.state_dict())
    assert (other.predict_proba(X) == model.predict_proba(X)).all()
    model(X)[:, 0].sum().backward()
    assert all(member[2].bias.grad.any() for member in model.members)
    for dtype in (torch.float64, torch.bfloat16):
        np.testing.assert_allclose(model.to(dtype).predict_proba(X), other.predict_proba(X), atol=0.01)
    assert model.to("meta")(X).is_meta


def test_selection_drops_untrained_member_and_diversity_matches_reference(trained_networks, digits, make_mlp):
    X, y = digits.test
    untrained = make_mlp()
    model = Ensemble([*trained_networks, untrained])
    selected = model.select(digits.test, n_steps=10)
    assert untrained not in selected.members
    assert (
        mean_loss(selected, digits.test)
        <= min(mean_loss(member, digits.test) for member in trained_networks) + 1e-6
    )
    is_correct = compute_member_probabilities(trained_networks, X).argmax(2) == y.numpy()
    assert model.diversity(digits.test).disagreement[0, 1] == pytest.approx(
        np.mean(is_correct[0] != is_correct[1])
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: Ensemble([]), "at least one"),
        (lambda X: Ensemble(nn.Sequential(nn.Linear(1, 2))), "list of networks"),
        (
            lambda X: Ensemble([make_constant_network(1.0)], [1, 2]),
            "'weights' must list a number for each of the 1",
        ),
        (lambda X: Ensemble([make_constant_network(1.0)], outputs="logit"), "'outputs'"),
        (lambda X: Ensemble([make_constant_network(1.0)]).predict(X), "has one output"),
        (lambda X: Ensemble([make_constant_network(0.25, 0.75)]).predict(X), "already sum to 1"),
        (
            lambda X: Ensemble([make_constant_network(3.0, 1.0)], outputs="probabilities").predict(X),
            "are they logits",
        ),
        (
            lambda X: Ensemble(
                [make_constant_network(1.0, 2.0), make_constant_network(1.0, 2.0, 3.0)]
            ).predict(X),
            "Member 1 returns an output",
        ),
        (
            lambda X: Ensemble([make_constant_network(1.0, 2.0)]).predict([X, X * np.nan]),
            "NaN or infinity for row 9",
        ),
        (lambda X: Ensemble([make_constant_network(1.0, 2.0)]).predict(X, "mean"), "'rule'"),
        (lambda X: Ensemble([make_constant_network(1.0, 2.0)]).predict(iter([])), "no batches"),
        (lambda X: Ensemble([make_constant_network(1.0, 2.0)]).predict(TensorDataset(X)), "DataLoader"),
        (lambda X: Ensemble([make_constant_network(1.0, 2.0)]).select(X), "Targets are needed"),
        (
            lambda X: Ensemble([make_constant_network(1.0, 2.0)]).select((X, X + 5)),
            "class indices from 0 to 1",
        ),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(torch.ones(9, 1))


def test_pytorch_is_optional():
    script = (
        "import sys, bagboost; "
        "assert not {'torch', 'transformers', 'safetensors', 'igraph', 'gymnasium'} & set(sys.modules);"
        "sys.modules['torch'] = None; bagboost.neural"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (
        "needs torch, which is not installed. Install bagboost with its extra [neural]; in a clone: "
        'pip install ".[neural]"' in result.stderr
    )
