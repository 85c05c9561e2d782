PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
OLDEST := .venv-oldest
OLDEST_BIN := $(OLDEST)/$(notdir $(BIN))
PACKAGES := analysis api cli collector schema web

.PHONY: demo test test-oldest lint bench

demo: $(VENV)/installed
	$(BIN)/biotrial demo demo

test: $(VENV)/installed
	$(BIN)/pytest -n auto

# TESTS replaces pytest's arguments, as in `make test-oldest TESTS=tests/web`.
test-oldest: $(OLDEST)/installed
	$(OLDEST_BIN)/pytest $(or $(TESTS),-n auto)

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

# Each dependency is at its lower bound in pyproject.toml. The test tools are the newest that fit.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST_BIN)/python -m pip install --quiet uv
	$(OLDEST_BIN)/uv pip compile --quiet --python $(OLDEST) --resolution lowest-direct --upgrade \
		pyproject.toml --output-file $(OLDEST)/versions.txt
	$(OLDEST_BIN)/uv pip install --quiet --python $(OLDEST) --constraint $(OLDEST)/versions.txt \
		--editable ".[dev]"
	touch $@

# mypy cannot follow an editable install's import hook, so it reads the folders through links.
.links:
	mkdir -p .links/biotrial
	for package in $(PACKAGES); do ln -s ../../$$package .links/biotrial/$$package; done
