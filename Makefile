PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint compiled docs

demo: .venv/installed
	$(BIN)/triage run

test: lint compiled
	$(BIN)/pytest -n 2 --dist loadfile

quick: lint compiled
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start hundreds of processes. Where Python may not write bytecode, each would compile the package again.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q triage

docs: .venv/installed-docs
	$(BIN)/python docs/references.py
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed .venv/installed-docs
