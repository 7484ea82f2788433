PYTHON ?= python3
DEVICE ?= tensorrt
GPU_EXTRA ?= $(if $(filter tensorrt,$(DEVICE)),tensorrt,gpu)
BIN := .venv/bin

.PHONY: demo programs test test-jetson quality head-settings soak gpu bench-console bench-fleet bench-faults bench-record

demo: .venv/owcl
	$(BIN)/owcl demo

programs:
	tests/install-programs

# The tests start Python hundreds of times, so a third worker uses the idle time.
test: export PYTHONDONTWRITEBYTECODE =
test: programs .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -m 'not (long or soak or gpu)' --numprocesses 3 --dist loadfile

test-jetson: programs .venv/installed
	tests/like-a-jetson --numprocesses 2 --dist loadfile

quality: programs .venv/installed
	$(BIN)/pytest -s -m long

head-settings: .venv/installed
	$(BIN)/python -m tests.fit_shipped
	$(BIN)/python -m tests.fit_boxes

soak: .venv/installed
	$(BIN)/pytest -s -m soak

gpu: .venv/installed
	$(BIN)/pip install --editable '.[calibration,dev,$(GPU_EXTRA)]'
	$(BIN)/python -m tests.gpu $(DEVICE)

bench-console: .venv/installed
	$(BIN)/python -m tests.console.benchmark

bench-record: .venv/installed
	$(BIN)/python -m tests.learner.benchmark

bench-fleet: .venv/installed
	$(BIN)/python -m tests.fleet.benchmark

bench-faults: .venv/installed
	$(BIN)/python -m tests.faults.benchmark
	$(BIN)/python -m tests.sources.benchmark

# Only what a robot needs.
.venv/owcl: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[calibration,dev]'
	touch $@ .venv/owcl
