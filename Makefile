PYTHON ?= python3
BIN := .venv/bin
NEWEST_VERSION := 3.15
NEWEST := .venv-$(NEWEST_VERSION)

.PHONY: demo test lint test-newest-python test-editors

# The examples hold one mistake each, so the check exits with 1.
demo: .venv/product
	$(BIN)/tapecheck check examples; test $$? = 1

test: .venv/tools
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Syntax depends on the Python that runs tapecheck. These tests need no torch.
test-newest-python: $(NEWEST)/tools
	$(NEWEST)/bin/python -m pytest -q tests/source/test_new_syntax.py \
		tests/source/test_syntax_errors.py tests/source/test_parsing.py

test-editors: .venv/tools
	tests/editors/run

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: .venv/product
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(NEWEST)/tools: pyproject.toml
	rm -rf $(NEWEST)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(NEWEST) --channel conda-forge \
		python=$(NEWEST_VERSION) pip
	$(NEWEST)/bin/python -m pip install --quiet --editable . hypothesis pytest pytest-asyncio
	touch $@
