PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
UV := $(BIN)/uv --quiet --system-certs

# The tests start many interpreters, and without cached bytecode each would compile the application again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run test quick lint bench wheels-check image-check

help:
	@echo "make run          serve, with the digits demo the first time (PORT=8000)"
	@echo "make test         lint, types and tests (ARGS go to pytest)"
	@echo "make quick        the tests that need only SQLite and are short, in about two minutes"
	@echo "make lint         lint and types only"
	@echo "make bench        load test; needs wrk (ARGS go to the benchmark)"
	@echo "make wheels-check check that every pin has a wheel for each supported Python"
	@echo "make image-check  build and run the image; needs root, buildah and debootstrap"

run: $(VENV)/installed
	@exec $(BIN)/python scripts/run.py "$(PORT)"

# Many of the slow tests wait for a timeout or another process, so more workers than cores pay off.
test: lint $(VENV)/lowest/installed $(VENV)/generator/installed $(VENV)/model-servers/installed
	$(BIN)/python -m pytest -n 4 --dist worksteal $(ARGS)

quick: $(VENV)/installed-test
	$(BIN)/python -m pytest -n 3 --dist worksteal -m quick $(ARGS)

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

wheels-check: $(VENV)/installed-test
	$(BIN)/python scripts/check_wheels.py

image-check:
	scripts/image-check.sh

# pip is the last thing that `venv` creates, so a half-made environment is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Coverset needs Python 3.11 or newer. Name one: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml client/pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable . --editable client
	@touch $@

$(VENV)/installed-%: pyproject.toml client/pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]' --editable client
	@touch $@ $(VENV)/installed

# Three more environments, which tests run programs from. This one has the lower bounds of pyproject.toml, and
# the newest of what those need in turn. A Python that is newer than a bound gets the first release with a wheel.
$(VENV)/lowest/installed: pyproject.toml | $(VENV)/installed-test
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D) --resolution lowest-direct --only-binary :all: --compile-bytecode \
		--requirement pyproject.toml --editable .
	@touch $@

$(VENV)/generator/installed $(VENV)/model-servers/installed: pyproject.toml | $(VENV)/installed-test
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D) --group $(notdir $(@D))
	@touch $@
