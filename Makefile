PYTHON ?= python3
BIN := .venv/bin
NEWEST_VERSION := 3.15
NEWEST := .venv-$(NEWEST_VERSION)
OLD_TORCH := .venv-torch-1.13

.PHONY: demo package test lint test-newest-python test-old-torch test-editors

# The examples hold one mistake each, so the check exits with 1.
demo: .venv/product
	$(BIN)/tapecheck check examples; test $$? = 1

# The wheel, and the VS Code extension that bundles it, in dist/.
package:
	rm -rf dist
	npm --prefix client-vscode ci --ignore-scripts --no-audit --no-fund
	PYTHON=$$($(PYTHON) -c 'import sys; print(sys.executable)') npm --prefix client-vscode run package
	cp client-vscode/tapecheck.vsix dist/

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

# `make test` skips what needs another release of torch. This one has all the known quirks.
test-old-torch: .venv/tools $(OLD_TORCH)/tools
	TAPECHECK_TORCH_ENVIRONMENTS=$(CURDIR)/$(OLD_TORCH) $(BIN)/pytest -q tests/platforms \
		-k '1.13 or lightning_1'

test-editors: .venv/tools package
	tests/editors/run

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q server  # as pip does for all but an editable install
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

# On Python 3.11, Lightning 1 fails to import that torch.
$(OLD_TORCH)/tools:
	rm -rf $(OLD_TORCH)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(OLD_TORCH) --channel conda-forge \
		'pytorch=1.13.*=cpu*' 'numpy<2' python=3.10 pip
	$(OLD_TORCH)/bin/python -m pip install --quiet pytorch-lightning==1.9.5 'torchmetrics<1' \
		'torch<2' 'numpy<2' 'setuptools<70'
	touch $@
