PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint test-oldest

demo: $(VENV)/.has-run
	mkdir -p build
	$(BIN)/textmaxent train demo -o build/demo.tmx
	$(BIN)/textmaxent evaluate build/demo.tmx demo
	$(BIN)/textmaxent predict build/demo.tmx --text "I was charged twice for my last order"

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Checks the lower bounds in pyproject.toml. It needs uv. TESTS can name some of the tests.
OLDEST_EXTRAS ?= test
test-oldest:
	uv venv --quiet --clear --python $(PYTHON) build/oldest
	uv pip install --quiet --python build/oldest --resolution lowest-direct --editable ".[$(OLDEST_EXTRAS)]"
	build/oldest/bin/python -m pytest --numprocesses 2 --dist worksteal $(TESTS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
