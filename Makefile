PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: study test lint docs

study: .venv/.base
	$(BIN)/python -m brstudy +study=delta_sensitivity $(ARGS)

# The tests start hundreds of processes, which PYTHONDONTWRITEBYTECODE would have parse the source.
# In their own order, the files that compile ABR and BR do not both start at once.
test: .venv/.dev
	$(BIN)/python -m compileall -q brstudy
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/deptry brstudy
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/python docs/make_reference.py

.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# PyPI's torch brings gigabytes of CUDA, so a CPU build goes first: one at hand, or PyTorch's own.
.venv/.dev: .venv/.base
	-$(PIP) --no-deps --no-index torch 2>/dev/null || $(PIP) --no-deps --index-url $(TORCH_INDEX) torch
	$(PIP) --editable '.[dev]'
	touch $@
