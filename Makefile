PYTHON ?= python3
BIN := .venv/bin
PACKAGES := benchmark cli flows manifests pipeline trace_model

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	touch $@

demo: install
	$(BIN)/dynacam demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# Type checkers do not follow setuptools' package-dir table, so they get a tree of links.
lint: install
	mkdir -p build/typed/dynacam
	touch build/typed/dynacam/__init__.py
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typed/dynacam/$$package; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p dynacam
	MYPYPATH=tools $(BIN)/mypy tools/*.py
	PYTHONPATH=build/typed $(BIN)/lint-imports --no-cache
