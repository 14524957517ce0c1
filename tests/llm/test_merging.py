import json
import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.torch import load_file, save_file
from scipy.spatial import geometric_slerp
from transformers import AutoModelForCausalLM, AutoTokenizer

from bagboost.llm import (
    TokenEnsemble,
    checkpoint,
    checkpoint_writer,
    merge_linear,
    merge_slerp,
    merge_ties,
    tensor_merges,
)


def compute_reference_ties(deltas, weights, density):
    trimmed_deltas = np.zeros_like(deltas)
    for row, delta in zip(trimmed_deltas, deltas, strict=True):
        largest = np.argsort(-np.abs(delta), kind="stable")[: max(1, round(density * len(delta)))]
        row[largest] = delta[largest]
    merged = []
    for values in trimmed_deltas.T:
        has_elected_sign = values > 0 if values @ weights >= 0 else values < 0
        merged.append(
            np.average(values[has_elected_sign], weights=weights[has_elected_sign])
            if weights[has_elected_sign].any()
            else 0
        )
    return np.array(merged)


def load_model(directory):
    model, report = AutoModelForCausalLM.from_pretrained(directory, output_loading_info=True)
    assert not any(report.values())
    return model


@pytest.fixture
def make_checkpoints(make_tiny_model, make_byte_tokenizer, tmp_path):
    """A factory that saves a base model and two perturbed copies, and returns the models and directories."""

    def save_models(architecture="gpt2", dtype=torch.float32, **overrides):
        models = [make_tiny_model(architecture, **overrides).to(dtype) for _ in range(3)]
        directories = [tmp_path / name for name in ("base", "a", "b")]
        for index, (model, directory) in enumerate(zip(models, directories, strict=True)):
            torch.manual_seed(index)
            for parameter in model.parameters():
                parameter.data += 0.03 * torch.randn_like(parameter)
            model.save_pretrained(directory, max_shard_size=[10**9, 8000, 20_000][index])
        make_byte_tokenizer().save_pretrained(directories[0])
        return models, directories

    return save_models


def test_slerp_of_orthonormal_vectors():
    np.testing.assert_allclose(
        tensor_merges.interpolate_spherically(*np.eye(2), 0.5), np.ones(2) / np.sqrt(2)
    )


@given(st.floats(0, 1), st.integers(0, 99))
def test_slerp_agrees_with_scipy(t, seed):
    pair = np.random.default_rng(seed).normal(size=(2, 70_000))
    pair /= np.linalg.norm(pair, axis=1, keepdims=True)
    np.testing.assert_allclose(
        tensor_merges.interpolate_spherically(*pair.copy(), t), geometric_slerp(*pair, t), atol=1e-12
    )


@pytest.mark.parametrize("b", [[2, 0.01], [-3, 0], [0, 0]])
def test_slerp_is_linear_for_collinear_vectors(b):
    a = np.array([1.0, 0])
    b = np.array(b, float)
    np.testing.assert_allclose(
        tensor_merges.interpolate_spherically(a.copy(), b.copy(), 0.25), 0.75 * a + 0.25 * b
    )


def test_ties_worked_example():
    deltas = np.array([[1, -2, 0.1, 0], [3, 1, 0, -0.2], [-0.5, 0, 4, 0.3]])
    np.testing.assert_allclose(tensor_merges.merge_ties_deltas(deltas, [1 / 3] * 3, 0.5), [2, -2, 4, 0])


@given(
    arrays(float, (3, 11), elements=st.integers(-3, 3)),
    arrays(float, 3, elements=st.sampled_from([0, 0.25, 0.5])),
    st.floats(0.01, 1),
)
def test_ties_matches_naive_reference(deltas, weights, density):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensor_merges, "_BLOCK_SIZE", 4)
        np.testing.assert_allclose(
            tensor_merges.merge_ties_deltas(deltas.copy(), weights, density),
            compute_reference_ties(deltas, weights, density),
        )


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "mixtral"])
def test_linear_merges_load(make_checkpoints, tmp_path, architecture):
    models, (base, *fine_tuned) = make_checkpoints(architecture)
    mean = load_model(merge_linear(fine_tuned, tmp_path / "mean", [1, 3], max_shard_size=10_000))
    summed = load_model(merge_linear(fine_tuned, tmp_path / "new" / "sum", base=base, scale=2))
    for base_tensor, a, b, merged_mean, merged_sum in zip(
        *(model.parameters() for model in (*models, mean, summed)), strict=True
    ):
        torch.testing.assert_close(merged_mean, (a + 3 * b) / 4)
        torch.testing.assert_close(merged_sum, a + b - base_tensor)
    assert (mean.lm_head.weight is mean.get_input_embeddings().weight) == (architecture == "gpt2")
    assert len(AutoTokenizer.from_pretrained(tmp_path / "new" / "sum")) == 257


def test_ties_and_slerp_merges_load(make_checkpoints, tmp_path):
    models, (base, *fine_tuned) = make_checkpoints("llama")
    ties = load_model(merge_ties(fine_tuned, tmp_path / "ties", base=base, scale=0.5))
    arc = load_model(merge_slerp(fine_tuned, tmp_path / "slerp", t=0.3))
    for tensors in zip(*(model.parameters() for model in (*models, ties, arc)), strict=True):
        base_tensor, a, b, merged_ties, merged_arc = (tensor.detach().numpy().ravel() for tensor in tensors)
        np.testing.assert_allclose(
            merged_ties,
            base_tensor
            + compute_reference_ties(np.array([a - base_tensor, b - base_tensor]), np.ones(2), 0.2) / 2,
            atol=1e-6,
        )
        np.testing.assert_allclose(merged_arc, tensor_merges.interpolate_spherically(a.copy(), b.copy(), 0.3))


def test_half_precision_is_accumulated_in_float32(make_checkpoints, tmp_path):
    models, directories = make_checkpoints(dtype=torch.bfloat16)
    narrow = load_model(merge_linear(directories * 4, tmp_path / "narrow", [1] * 8 + [2] * 4))
    wide = load_model(
        merge_linear(directories * 4, tmp_path / "wide", [1] * 8 + [2] * 4, dtype=torch.float32)
    )
    assert (narrow.dtype, wide.dtype) == (torch.bfloat16, torch.float32)
    for base_tensor, a, b, x, y in zip(
        *(model.parameters() for model in (*models, narrow, wide)), strict=True
    ):
        torch.testing.assert_close(y, (5 * base_tensor.float() + 5 * a.float() + 6 * b.float()) / 16)
        assert torch.equal(x, y.bfloat16())


def test_a_shard_is_written_before_the_next_is_read(make_checkpoints, tmp_path, monkeypatch):
    _, directories = make_checkpoints("llama")
    pending_bytes = [0]
    pending_bytes_history = []
    read = checkpoint.Checkpoint.read_tensor

    def read_and_count(self, name):
        tensor = read(self, name)
        pending_bytes[0] += tensor.nbytes * (self.directory == directories[0])
        pending_bytes_history.append(pending_bytes[0])
        return tensor

    def save_and_count(tensors, *args):
        pending_bytes[0] -= sum(tensor.nbytes for tensor in tensors.values())
        save_file(tensors, *args)

    monkeypatch.setattr(checkpoint.Checkpoint, "read_tensor", read_and_count)
    monkeypatch.setattr(checkpoint_writer, "save_file", save_and_count)
    merge_linear(directories, tmp_path / "out", max_shard_size=4000)
    index = json.loads((tmp_path / "out" / "model.safetensors.index.json").read_text())
    assert max(pending_bytes_history) < 4000 + 257 * 16 * 4 + 2000 < index["metadata"]["total_size"] / 2


def test_tensor_name_prefixes_and_tied_weights_are_normalized(make_checkpoints, tmp_path):
    models, (base, a, _) = make_checkpoints()
    tensors = {
        name.removeprefix("transformer."): tensor
        for name, tensor in load_file(base / "model.safetensors").items()
    }
    tensors |= {"lm_head.weight": tensors["wte.weight"].clone(), "h.0.attn.bias": torch.ones(1, 1, 4, 4)}
    save_file(tensors, base / "model.safetensors")
    for name, order in (("one", [base, a]), ("other", [a, base])):
        merged = load_model(merge_linear(order, tmp_path / name))
        torch.testing.assert_close(
            merged.lm_head.weight, (models[0].lm_head.weight + models[1].lm_head.weight) / 2
        )
    tensors["lm_head.weight"] += 1
    save_file(tensors, base / "model.safetensors")
    with pytest.raises(ValueError, match="but they differ"):
        merge_linear([a, base], tmp_path / "untied")


def test_incompatible_models_are_rejected(make_checkpoints, make_tiny_model, make_byte_tokenizer, tmp_path):
    _, (base, a, _) = make_checkpoints()
    for model, message in [
        (make_tiny_model("llama"), "'model_type' is gpt2"),
        (make_tiny_model(num_attention_heads=4), "'num_attention_heads' is 2"),
        (make_tiny_model(num_hidden_layers=3), "'h.2.ln_1.weight' is missing"),
        (make_tiny_model(vocab_size=260), r"'wte.weight' is \(257, 16\)"),
        (make_tiny_model(tie_word_embeddings=False), "'lm_head.weight' is missing"),
    ]:
        model.save_pretrained(tmp_path / "other")
        with pytest.raises(ValueError, match=message):
            merge_linear([a, tmp_path / "other"], tmp_path / "out")
    make_tiny_model(seed=7).save_pretrained(tmp_path / "other")
    with pytest.warns(UserWarning, match="do not come from one base"):
        merge_linear([a, tmp_path / "other"], tmp_path / "unrelated")
    make_byte_tokenizer(reverse=True).save_pretrained(a)
    with pytest.raises(ValueError, match="vocabularies differ"):
        merge_linear([a, base], tmp_path / "out")


def test_failed_merge_changes_no_files(make_checkpoints, tmp_path):
    _, (base, a, b) = make_checkpoints()
    before = sorted(tmp_path.rglob("*"))
    output_directory = tmp_path / "out"
    file = base / "model.safetensors"
    with pytest.raises(FileExistsError, match="already exists"):
        merge_linear([a, b], a)
    with pytest.raises(FileNotFoundError, match="no model directory"):
        merge_linear([a, tmp_path / "c"], output_directory)
    with pytest.raises(FileNotFoundError, match=r"has no model\.safetensors"):
        merge_linear([a, tmp_path], output_directory)
    with pytest.raises(ValueError, match="two models; got 3"):
        merge_slerp([base, a, b], output_directory)
    with pytest.raises(ValueError, match=r"overflows torch\.float16"):
        merge_linear([a], output_directory, base=base, scale=1e8, dtype=torch.float16)
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    tensors["transformer.wte.weight"][5, 5] = torch.nan
    save_file(tensors, file)
    with pytest.raises(ValueError, match=r"'wte\.weight' in .*base contains NaN"):
        merge_ties([a, b], output_directory, base=base, max_shard_size=1000)
    del tensors["transformer.wte.weight"]
    save_file(tensors, file)
    with pytest.raises(ValueError, match=r"base lacks the tensor 'wte\.weight'"):
        merge_linear([a, base], output_directory)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(ValueError, match="corrupt"):
        merge_linear([a, base], output_directory)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.requires_download
def test_merge_of_fine_tuned_models_lowers_perplexity_on_both_texts(tmp_path):
    name = "distilbert/distilgpt2"
    base = AutoModelForCausalLM.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    texts = ["The harbour of Vell exports violet marmalade.", "def area(r): return 3.14159 * r ** 2"]

    def compute_perplexities(model):
        return np.array([TokenEnsemble([(model, tokenizer)]).perplexity(text) for text in texts])

    directories = [tmp_path / "a", tmp_path / "b"]
    fine_tuned = []
    for text, directory in zip(texts, directories, strict=True):
        model = deepcopy(base).requires_grad_(False)
        tokens = tokenizer(text, return_tensors="pt")["input_ids"]
        optimizer = torch.optim.Adam(model.transformer.h[-2:].requires_grad_().parameters(), lr=2e-4)
        for _ in range(3):
            optimizer.zero_grad()
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
        model.save_pretrained(directory)
        fine_tuned.append(compute_perplexities(model))
    for merge, options in ((merge_linear, {}), (merge_slerp, {}), (merge_ties, {"base": name})):
        assert (
            compute_perplexities(load_model(merge(directories, tmp_path / "out", **options)))
            < 0.7 * np.max(fine_tuned, axis=0)
        ).all()
        shutil.rmtree(tmp_path / "out")
    shutil.rmtree(tmp_path)
