PYTHON ?= python3
BIN := .venv/bin
# Each test and agent starts a new Python, which would otherwise compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench pin

demo: .venv/ready
	$(BIN)/roadwatch demo $(ARGS)

test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready
	$(BIN)/python -m benchmarks.peer $(ARGS)

# Moves constraints.txt to the newest versions that pyproject.toml allows. Needs uv.
pin:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade --no-header --no-annotate \
		--quiet --output-file constraints.txt

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
