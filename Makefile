PYTHON ?= python3
VENV ?= .venv
# The directory of public data sets (docs/contributing.md). Only test-slow, models and samplers require it.
DATA ?= $(or $(RELIOMICS_DATA),../shared/data)
# The number of pytest workers.
TEST_WORKERS ?= 2

BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
LOWEST_VENV := $(abspath $(VENV))-lowest
LOWEST_UV_INSTALL := $(LOWEST_VENV)/bin/uv pip install --python $(LOWEST_VENV)/bin/python
export PATH := $(BIN):$(PATH)
export RELIOMICS_DATA := $(abspath $(DATA))

# $(call run_tests,BIN_DIRECTORY) compiles the kernels first, so that the pytest workers do not each compile them.
define run_tests
$(1)/python -c "from reliomics.features import compile_kernels; compile_kernels()"
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(1)/pytest --numprocesses $(TEST_WORKERS) --dist loadfile $(TESTS)
endef

.PHONY: install demo test test-slow test-lowest lint docs models samplers

install: $(VENV)/.installed

demo: install
	$(BIN)/reliomics demo

test: $(VENV)/.tools
	$(call run_tests,$(BIN))

test-slow: $(VENV)/.tools
	$(BIN)/pytest -m slow

# Runs TESTS (default: all) in a separate environment, with each dependency at its lower bound in pyproject.toml.
# PYTHON must be 3.11, since those releases have no wheels for later versions. The frozen constraints keep the test
# tools from upgrading a dependency. Old releases emit deprecation warnings, so warnings are not errors here.
test-lowest: export PATH := $(LOWEST_VENV)/bin:$(PATH)
test-lowest: export NUMBA_CACHE_DIR := $(LOWEST_VENV)/numba-cache
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python -m pip install --quiet uv
	$(LOWEST_UV_INSTALL) --resolution lowest-direct --editable .
	$(LOWEST_VENV)/bin/python -m pip freeze --exclude-editable > $(LOWEST_VENV)/constraints.txt
	$(LOWEST_UV_INSTALL) --constraint $(LOWEST_VENV)/constraints.txt hypothesis lifelines pytest pytest-xdist
	$(call run_tests,$(LOWEST_VENV)/bin) -W default

docs: $(VENV)/.tools
	$(BIN)/mkdocs build --strict
	$(BIN)/pytest --quiet tests/test_docs.py  # also checks the links of README.md and the model cards
	@echo "The manual is in build/site/index.html"

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

models: install
	$(MAKE) -C models DATA=$(RELIOMICS_DATA)

samplers: install
	$(MAKE) -C models/samplers DATA=$(RELIOMICS_DATA)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	@echo "Installing Reliomics into $(VENV). The first time takes a few minutes."
	$(PIP) --editable .
	$(BIN)/python -m compileall -q reliomics app operators
	touch $@

# pyradiomics, the tests' reference, builds only on Python 3.11, with a C compiler, and against an installed NumPy.
$(VENV)/.tools: $(VENV)/.installed
	$(PIP) --editable '.[dev,deep]' --upgrade setuptools wheel
	$(PIP) --no-build-isolation --editable '.[pyradiomics]'
	touch $@
