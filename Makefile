PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo

.PHONY: install demo test lint docs reports

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/pfnbench train -m model.attention=va,dva trainer.max_steps=400 trainer.validations=4 out=$(DEMO)/models
	$(BIN)/pfnbench evaluate suite=gp 'methods=[$(DEMO)/models,exact_gp,mean]' out=$(DEMO)/gp > /dev/null
	$(BIN)/pfnbench report $(DEMO)/gp --group-by attention
	$(BIN)/pfnbench evaluate suite=bundled 'methods=[kernel,xgboost,lightgbm,random_forest,linear]' \
		'budgets=[0,5]' folds=2 out=$(DEMO)/tables

# Compresses the scores in results/, and rewrites the generated tables and figures of the README and the docs.
docs: install
	$(BIN)/python -m docs.generator

# Writes report.html, tables/ and figures/ into every folder of results/, with no training and no data.
reports: install
	set -e; for folder in results/*/; do $(BIN)/pfnbench report $$folder --logger csv; done

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
