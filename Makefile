# Each target makes the virtual environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BASE := .venv/$(BIN)
DEV := .venv-dev/$(BIN)

.PHONY: demo test lint bench

demo: .venv/installed
	$(BASE)/skillsearch index --root fixtures/skills
	$(BASE)/skillsearch search --root fixtures/skills -k 2 "how should I review a pull request?"
	$(BASE)/skillsearch search --root fixtures/skills -k 2 "慢查询怎么排查"
	$(BASE)/skillsearch search --root fixtures/skills -k 2 "blind people cannot buy from our shop"

test: .venv-dev/installed
	$(DEV)/python -m pytest

lint: .venv-dev/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

bench: .venv-dev/installed
	$(DEV)/python -m benchmarks.compare
	$(DEV)/python -m benchmarks.features

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BASE)/python -m pip install --quiet --editable .
	touch $@

.venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	$(DEV)/python -m pip install --quiet --upgrade pip
	$(DEV)/python -m pip install --quiet --editable ".[dev]"
	touch $@
