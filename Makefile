PYTHON ?= python3
BIN := .venv/bin
TORCH ?= torch==2.13.0

.PHONY: demo test test-fast lint docs

demo: .venv/installed
	$(BIN)/bagboost fit examples/bank_marketing.csv --target subscribed -o bank.bagboost
	$(BIN)/bagboost predict bank.bagboost examples/new_rows.csv -o predictions.csv

test: .venv/installed-test
	$(BIN)/bagboost warmup
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

test-fast: .venv/installed-test-fast
	$(BIN)/bagboost warmup
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/llm --ignore tests/neural \
		-m "not (slow or requires_torch or requires_download)"

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

# PyTorch comes first, at an exact version: pip then prefers that version's CPU build if any source it is set up
# with has one, to several gigabytes of CUDA. Failing that, the extras take whichever release there is.
.venv/torch: | $(BIN)/python
	-$(BIN)/python -m pip install --quiet "$(TORCH)"
	touch $@

.venv/installed-test .venv/installed-benchmarks: | .venv/torch

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
