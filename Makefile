PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo

.PHONY: install demo test lint docs reports gpu gpu-rehearsal

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# Trains and compares three attention rules, then sets the shipped model beside tuned baselines.
demo: install
	$(BIN)/pfnbench reproduce examples/attention.yaml out=$(DEMO)/attention
	$(BIN)/pfnbench evaluate suite=bundled suite.max_rows=1000 'methods=[kernel,xgboost,lightgbm,linear]' \
		'budgets=[0,3]' folds=2 out=$(DEMO)/tables

# Compresses the scores in results/, and rewrites the generated tables and figures of the README and the docs.
docs: install
	$(BIN)/python -m docs.generator

# Writes report.html, tables/ and figures/ into every folder of results/, with no training and no data.
reports: install
	set -e; for folder in results/*/; do $(BIN)/pfnbench report $$folder --logger csv; done

# The whole job for someone with a GPU: the CUDA tests, every model's throughput, then the full two-stream PFN.
MINUTES ?= 30
gpu: install
	$(BIN)/python -m pfnbench.studies.gpu_job --minutes $(MINUTES) $(if $(INIT),--init '$(INIT)') --out $(or $(OUT),runs/gpu)

# The same steps on the CPU, with tiny tables.
gpu-rehearsal: install
	rm -rf runs/gpu-rehearsal
	$(BIN)/python -m pfnbench.studies.gpu_job --rehearse --out runs/gpu-rehearsal

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
