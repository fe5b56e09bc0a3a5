# These targets need only make and any Python 3. uv supplies the Python in .python-version.
# Except for `make install`, everything is installed under .venv and .tools.
UV := $(or $(shell command -v uv),.tools/bin/uv)
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
OUT ?= results
# For `make bench`: a directory with cases/, public/ and reference/ adds the real-data benchmarks.
DATA ?=
SOURCES := $(shell find api models custom_steps analysis -name '*.py' -o -name '*.pyi')

.PHONY: compare install test test-compiles test-lowest lint wheel bench setup

# The data of seed 0 have a second mode, which takes the NUTS reference minutes to weigh.
compare: setup
	$(BIN)/gpoutlier compare-samplers --seed 6 --out $(OUT)/samplers

# Install the gpoutlier command for the current user, in its own environment. Setuptools would
# package the modules that an earlier version left in build/lib.
install: $(UV)
	rm -rf build/lib
	$(UV) tool install --python $(PYTHON_VERSION) --compile-bytecode --reinstall-package gpoutlier .

test: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not compiles"

test-compiles: setup
	$(BIN)/pytest -n auto --maxprocesses 4 -m compiles

# Run the built wheel with the lowest version of each dependency that pyproject.toml allows.
test-lowest: $(UV)
	UV=$(abspath $(UV)) RESOLUTION=lowest-direct bash .ci/check-wheel

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p gpoutlier

wheel: $(UV)
	UV=$(abspath $(UV)) bash .ci/check-wheel

bench: setup
	$(UV) pip install -q -p .venv -c constraints.txt celerite2
	$(BIN)/python benchmarks/run_all.py --out $(OUT)/benchmarks $(DATA)

setup: .venv/installed

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv -q --clear --python $(PYTHON_VERSION) .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt $(SOURCES) | $(UV)
	$(UV) pip install -q -p .venv --compile-bytecode -c constraints.txt -e '.[dev]'
	touch $@

# Inside the checkout, pyenv's python3 fails unless the version in .python-version is installed.
.tools/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install -q --disable-pip-version-check uv
