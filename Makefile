# Each target sets up its own virtual environment; only Python is needed.
PYTHON ?= python3
PLUGINS := $(wildcard plugins/*)

.PHONY: demo test wheel hunt sklearn lint clean

demo: .venv-demo/ready
	.venv-demo/bin/metricspace demo

# Compiling first, on all cores, spares each test process from compiling the same functions.
test: .venv/ready
	.venv/bin/metricspace compile --this-processor
	.venv/bin/pytest -n auto --dist loadfile $(PYTEST_ARGS)

# Wheels for this version of Python, with machine code for every path and every level of x86-64.
WHEEL := METRICSPACE_PRECOMPILE=all .venv/bin/pip wheel --quiet --no-deps --no-build-isolation
wheel: .venv/ready
	$(WHEEL) --wheel-dir dist .
	$(WHEEL) --wheel-dir dist/plugins $(PLUGINS:%=./%)

# The property tests on many more seeds, with every array access in compiled code checked.
ROUNDS ?= 20
hunt: .venv/ready
	NUMBA_BOUNDSCHECK=1 METRICSPACE_ROUNDS="$$(seq $(ROUNDS))" .venv/bin/pytest -n auto tests/algorithms

# scikit-learn's own tests, with our estimators in place of theirs.
sklearn: .venv/ready
	.venv/bin/python scripts/sklearn_tests.py

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/ready: pyproject.toml $(PLUGINS:%=%/pyproject.toml)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[dev]" $(PLUGINS:%=--editable %)
	touch $@

clean:
	rm -rf .venv .venv-demo
