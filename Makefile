PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark hdfs hdfs-stop horovod build

demo: build
	$(BIN)/python -m light.train

test: horovod
	$(BIN)/python -m pytest

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: horovod
	$(BIN)/python -m benchmarks

hdfs:
	@$(PYTHON) -m testbed.hdfs start .hdfs

hdfs-stop:
	@$(PYTHON) -m testbed.hdfs stop .hdfs

horovod: build
	$(BIN)/python -m light.horovod

build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

# The build requirements go into .venv itself, so that `build` can recompile just what changed.
.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' > .venv/build.txt
	$(BIN)/pip install --quiet --requirement .venv/build.txt
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[dev]'
	touch $@
