PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test wheels windows

demo: .venv-lite/ready
	.venv-lite/bin/openset demo

docs: .venv/ready
	$(BIN)/mkdocs build

# Three workers suit even two cores, since many tests wait for a browser, a server or a cluster.
test: .venv/ready node_modules/ready docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci
	node_modules/.bin/tsc
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

wheels: .venv/ready
	$(BIN)/python tests/wheels.py

# Wine's Python gets pipes, since it cannot start with some kinds of standard streams.
windows: SHELL := bash
windows: .venv/ready .windows/ready
	$(BIN)/python tests/prepared.py .windows/backbone >/dev/null
	set -o pipefail; : | OPENSET_TEST_PREPARED=.windows/backbone \
		.ci/wine python -m pytest -p under_wine -q -n 2 --dist loadfile $(TESTS) 2>&1 | cat

.windows/ready: .ci/windows-setup lite/pyproject.toml constraints.txt
	PYTHON=$(PYTHON) .ci/windows-setup
	touch $@

node_modules/ready: package.json
	npm install --no-audit --no-fund --no-package-lock
	touch $@

.venv-lite/ready: lite/pyproject.toml constraints.txt $(shell find src -type f ! -name '*.pyc')
	$(PYTHON) -m venv .venv-lite
	.venv-lite/bin/python -m pip install -q --no-compile -c constraints.txt ./lite
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e '.[dev]'
	touch $@
