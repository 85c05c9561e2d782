PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PACKAGES := analysis api cli collector schema web

.PHONY: demo test lint bench

demo: $(VENV)/installed
	$(BIN)/biotrial demo demo

test: $(VENV)/installed
	$(BIN)/pytest -n auto

lint: $(VENV)/installed .links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.links $(BIN)/lint-imports

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ONLY)

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# mypy cannot follow an editable install's import hook, so it reads the folders through links.
.links:
	mkdir -p .links/biotrial
	for package in $(PACKAGES); do ln -s ../../$$package .links/biotrial/$$package; done
