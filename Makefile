PYTHON ?= python3
BIN := .venv/bin
CONDA ?= micromamba
VERSION_label-studio ?= 1.23.2
VERSION_fiftyone ?= 1.22.1

.PHONY: demo quick test lint interop

demo: .venv/.app
	$(BIN)/dlprio demo $(ARGS)

# Tests start many interpreters, which should not each compile the package. The files run in the
# order that tests/conftest.py gives them, the long ones first.
quick: MARKS := not browser and not ray and not slow
quick test: .venv/.dev
	$(BIN)/python -m compileall -q dlprio_core
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m '$(MARKS)' -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

interop: .venv/.dev .interop/label-studio/.ready .interop/fiftyone/.ready .interop/mongodb/bin/mongod
	$(BIN)/python -m pytest interop $(ARGS)

.interop/%/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install '$*==$(VERSION_$*)'
	touch $@

.interop/mongodb/bin/mongod:
	$(CONDA) create --yes --prefix $(CURDIR)/.interop/mongodb --override-channels --channel conda-forge mongodb

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "dlprio needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.app: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@ .venv/.app
