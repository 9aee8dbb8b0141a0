PYTHON ?= python3
PYTHONS ?= python3.11 python3.14
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint synth perf installs simulators

demo: .venv/.core
	$(BIN)/sagnac demo --overwrite

test: simulators .venv/.extras
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

synth: .venv/.extras
	$(BIN)/python -m sagnac.hdl.synthesis

perf: .venv/.baselines
	$(BIN)/python -m tests.perf.commands
	$(BIN)/python -m tests.perf

installs:
	.ci/check-installs $(PYTHONS)

simulators:
	@bash .ci/install-simulators

.venv/.core: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.extras: .venv/.core
	$(INSTALL) --editable ".[vendor,synth,dev]"
	touch $@

# PyTorch is a baseline and a kind of plug-in, never a dependency.
.venv/.baselines: .venv/.extras
	$(INSTALL) torch
	touch $@
