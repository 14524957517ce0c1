"""Token ensembles whose models are on a GPU, or on different devices."""

import pytest
import torch

from bagboost.llm import TokenEnsemble

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_gpu_ensemble_matches_cpu_ensemble(make_tiny_model, make_byte_tokenizer, devices):
    def build_ensemble(devices):
        models = [
            make_tiny_model(architecture).to(device)
            for architecture, device in zip(["gpt2", "llama"], devices, strict=True)
        ]
        return TokenEnsemble([(model, make_byte_tokenizer()) for model in models])

    expected = build_ensemble(["cpu", "cpu"])
    actual = build_ensemble(devices)
    prompts = ["The first prompt", "Another"]
    assert actual.generate(prompts, max_new_tokens=8) == expected.generate(prompts, max_new_tokens=8)
    assert actual.perplexity(prompts) == pytest.approx(expected.perplexity(prompts), rel=1e-3)
    samples = [actual.generate(prompts, max_new_tokens=8, temperature=1.0, random_state=0) for _ in range(2)]
    assert samples[0] == samples[1]
