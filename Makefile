# Every target sets up what it needs in .venv. Only Python 3.11 or later must be installed.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
DEMO_DIR ?= .demo
# The dashboard's browser tests run where Chromium is installed.
SELECT ?= $(if $(shell command -v chromium),,-m 'not browser')

BIN := .venv/bin
LOCKED := --constraint constraints.txt
# Shows pip's output only if it fails.
install = @echo "Installing $(1) into .venv"; \
	$(BIN)/python -m pip install $(1) $(2) >.venv/install.log 2>&1 \
	|| { cat .venv/install.log >&2; exit 1; }

.PHONY: demo dashboard test lint bench chaos lock

demo: .venv/product
	$(BIN)/runmeter demo --dir "$(DEMO_DIR)"
	@echo "or, for short: make dashboard"

dashboard: .venv/product
	@test -d "$(DEMO_DIR)" || $(BIN)/runmeter demo --dir "$(DEMO_DIR)"
	$(BIN)/runmeter dev --dir "$(DEMO_DIR)" -- $(BIN)/runmeter serve

test: .venv/tools
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest $(SELECT) $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/tools
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/tools
	$(BIN)/python -m tests.chaos $(ARGS)

# Keeps the versions that still fit; `make lock ARGS=--upgrade` takes the newest.
lock: .venv/created
	$(call install,uv)
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --quiet --output-file constraints.txt $(ARGS)

.venv/created:
	@test -n "$(PYTHON)" || { echo "runmeter needs Python 3.11 or later." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(call install,'pip>=25.1')
	@touch $@

.venv/product: .venv/created pyproject.toml constraints.txt
	$(call install,--editable '.[all]',$(LOCKED))
	@touch $@

.venv/tools: .venv/product
	$(call install,--group dev,$(LOCKED))
	@touch $@
