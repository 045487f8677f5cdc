PYTHON ?= python3
HOST = 127.0.0.1
PORT = 8000
PYTEST_ARGS ?= -n auto
GPU_CHECK_DIR ?= gpu-check

BIN := .venv/bin
READY := .venv/.ready
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
GPU_RESULTS := $(wildcard examples/results/*.jsonl)

.PHONY: demo test quick lint setup gpu-check

# The demo uploads to this installation, whatever server the shell names. Status 1 means that a
# case failed, which the board shows; anything higher stops the demo. --branch main fills the board
# from any checkout.
LOCAL := ZOO_SERVER= ZOO_TOKEN= ZOO_PUBLIC_URL=http://127.0.0.1:$(PORT) $(BIN)/python manage.py
demo: $(READY)
	@$(LOCAL) run_benchmarks --kernel nms --branch main || [ $$? -eq 1 ]
	@$(if $(GPU_RESULTS),$(LOCAL) import_results $(GPU_RESULTS))
	@$(BIN)/python manage.py serve --host $(HOST) --port $(PORT)

test: lint
	$(BIN)/pytest $(PYTEST_ARGS)

# The tests that start no process, less those that run a compiler or a fuzzer inside their own.
SLOW := browser system gpu runner/toolchain/test_nvrtc.py leaderboard/api/test_fuzzing.py
quick: $(READY)
	$(BIN)/pytest --quick $(addprefix --ignore=tests/,$(SLOW)) $(PYTEST_ARGS)

# mypy loads Django's settings, which must not touch the user's data folder.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	ZOO_DATA_DIR=.mypy_cache/data $(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Each part is meant to end within ten minutes, and saves as it goes. All run, even if one fails.
GPU_PARTS := $(addprefix gpu-check-,answers runner speed steadiness)
ANSWERS := $(patsubst %,tests/gpu/test_%.py,conformance implementations nms)
BENCHMARK = -m benchmarks.gpu --write "$$out" --report
gpu-check-answers: PART = -m pytest -m gpu -v -rs $(ANSWERS)
gpu-check-runner: PART = -m pytest -m gpu -v -rs $(addprefix --ignore=,$(ANSWERS))
gpu-check-speed: PART = $(BENCHMARK) "$$out/targets.txt" --skip steadiness $(GPU_ARGS)
gpu-check-steadiness: PART = $(BENCHMARK) "$$out/steadiness.txt" --only steadiness $(GPU_ARGS)

# With --only in GPU_ARGS, the part speed runs all that it names.
gpu-check: gpu-found
	@$(MAKE) --no-print-directory --keep-going --jobs=1 --old-file=gpu-found \
		$(filter-out $(if $(findstring --only,$(GPU_ARGS)),%-steadiness),$(GPU_PARTS))

# A GPU host often has its own CuPy and PyTorch, and no network. Otherwise .venv is set up and used.
GPU_PYTHON = $(shell $(PYTHON) -c 'import cupy, pytest' 2>/dev/null && echo $(PYTHON) || echo $(BIN)/python)
.PHONY: gpu-found $(GPU_PARTS)
gpu-found:
	@python='$(GPU_PYTHON)'; [ "$$python" = '$(PYTHON)' ] || make --no-print-directory setup || exit; \
	"$$python" -m runner --list --kernel nms --device cuda >/dev/null

$(GPU_PARTS): SHELL = bash
$(GPU_PARTS): gpu-check-%: gpu-found
	@set -o pipefail; out='$(GPU_CHECK_DIR)'; mkdir -p "$$out" || exit; \
	'$(GPU_PYTHON)' -u $(PART) 2>&1 | tee "$$out/$*.log"; status=$$?; \
	echo "$@ took $$SECONDS s. Its results are in $$out." | tee -a "$$out/$*.log"; exit $$status

setup: $(READY)

$(READY): pyproject.toml $(wildcard requirements/*.txt)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Kernel Zoo needs Python 3.11 or newer: make PYTHON=python3.12 ..." >&2; exit 2; }
	@echo "Installing into .venv; this takes a minute or two, once."
	$(PYTHON) -m venv .venv
	@# The wheels for CUDA 12 and 13 hold the same files, and the choice between them can change.
	@$(PIP) uninstall --yes cupy-cuda12x cupy-cuda13x 2>/dev/null
	$(PIP) install --no-deps -r requirements/dev.txt -r "$$($(PYTHON) scripts/pick_cupy.py)"
	$(PIP) install --no-deps --no-build-isolation --editable .
	@touch $@
