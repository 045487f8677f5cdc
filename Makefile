PYTHON ?= python3
HOST = 127.0.0.1
PORT = 8000
PYTEST_ARGS ?= -n auto

BIN := .venv/bin
READY := .venv/.ready
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
GPU_RESULTS := $(wildcard examples/results/*.jsonl)

.PHONY: demo test lint setup

# The demo uploads to this installation, whatever server the shell names. Status 1 means that a
# case failed, which the board shows; anything higher stops the demo.
LOCAL := ZOO_SERVER= ZOO_TOKEN= ZOO_PUBLIC_URL=http://127.0.0.1:$(PORT) $(BIN)/python manage.py
demo: $(READY)
	@$(LOCAL) run_benchmarks --kernel nms || [ $$? -eq 1 ]
	@$(if $(GPU_RESULTS),$(LOCAL) import_results $(GPU_RESULTS))
	@$(BIN)/python manage.py serve --host $(HOST) --port $(PORT)

test: lint
	$(BIN)/pytest $(PYTEST_ARGS)

# mypy loads Django's settings, which must not touch the user's data folder.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	ZOO_DATA_DIR=.mypy_cache/data $(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: $(READY)

$(READY): pyproject.toml $(wildcard requirements/*.txt)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Kernel Zoo needs Python 3.11 or newer: make PYTHON=python3.12 ..." >&2; exit 2; }
	@echo "Installing into .venv; this takes a minute or two, once."
	$(PYTHON) -m venv .venv
	$(PIP) install --no-deps -r requirements/dev.txt -r "$$($(PYTHON) scripts/pick_cupy.py)"
	$(PIP) install --no-deps --no-build-isolation --editable .
	@touch $@
