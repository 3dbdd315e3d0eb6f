PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
TORCH ?= torch==2.15.0
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lint docs gpu interpret scatter

demo: $(VENV)/.library
	$(BIN)/hypervd demo

test: $(VENV)/.dev
	$(PYTEST)

interpret: $(VENV)/.dev
	TRITON_INTERPRET=1 $(PYTEST) --interpret-all

scatter:
	$(MAKE) VENV=$(VENV)-scatter $(VENV)-scatter/.scatter test

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy lorentzgnn examples/hypervd
	$(BIN)/mypy examples/*.py
	$(BIN)/mypy benchmarks

docs: $(VENV)/.dev
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build

# The suite runs on every device that it finds. GRAPHS and XD name data folders, and are optional.
gpu: $(VENV)/.dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'this torch sees no GPU'"
	$(BIN)/pytest
	$(BIN)/python benchmarks/launches.py --device cuda
	$(BIN)/python benchmarks/speed.py --device cuda --threads 1 $(if $(GRAPHS),--data "$(GRAPHS)") \
		--out results/speed-cuda-$$(date +%Y%m%d-%H%M%S)
	$(if $(XD),$(BIN)/python benchmarks/hypervd_speed.py "$(XD)" --device cuda)

$(VENV)/.library: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile "$(TORCH)"
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.library
	$(BIN)/pip install --quiet --no-compile --editable ".[dev,video]"
	touch $@

$(VENV)/.scatter: $(VENV)/.dev
	$(BIN)/pip install --quiet --upgrade setuptools wheel
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[scatter]"
	touch $@
