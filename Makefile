PYTHON ?= python3
BIN := .venv/bin
PACKAGES := benchmark cli flows manifests pipeline trace_model
OWN_UV := .uv/bin/uv
UV := $(or $(shell command -v uv),$(OWN_UV))
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt --editable
# Without cached bytecode, every command would compile PyTorch and Prefect again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint constraints viewer

install: .venv/has-everything

demo: .venv/has-core
	$(BIN)/dynacam demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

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

# Pin every package, on every platform, at its latest release.
constraints: | $(UV)
	$(UV) pip compile pyproject.toml --quiet --all-extras --universal --upgrade --no-annotate \
		--custom-compile-command "make constraints" --output-file constraints.txt

# Bundle three.js for the review page.
viewer:
	cd tools/viewer && npm install --no-package-lock --engine-strict && npm run bundle

# Run outside the checkout, where pyenv would insist on the version in .python-version.
$(OWN_UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

# uv finds or downloads the Python that .python-version names.
.venv/has-python: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	touch $@

.venv/has-core: .venv/has-python pyproject.toml constraints.txt | $(UV)
	$(INSTALL) .
	touch $@

.venv/has-everything: .venv/has-python pyproject.toml constraints.txt | $(UV)
	$(INSTALL) '.[dev]' --compile-bytecode
	touch $@ .venv/has-core
