PYTHON ?= python3
VENV ?= .venv
# On a machine with no GPU, TORCH="torch --index-url https://download.pytorch.org/whl/cpu" saves several GB.
TORCH ?= torch
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# Workers are reused from notebook to notebook, so Triton's interpreter must be on before any of them imports it.
NOTEBOOKS := OMP_NUM_THREADS=1 TRITON_INTERPRET=1 $(BIN)/nbdev_test --n_workers 2 --do_print

.PHONY: demo test test-all lint export run docs lab gpu-check

demo: $(VENV)/installed
	$(BIN)/python -m fip_nb.demo

test: lint
	$(BIN)/python tools/export.py --check
	$(NOTEBOOKS) --path nbs --skip_folder_re '^([_.]|tutorials)'
	$(BIN)/pytest -q -m "not slow"

test-all: test
	$(NOTEBOOKS) --path nbs/tutorials
	$(BIN)/pytest -q -m slow

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check nbs tests tools setup.py
	$(BIN)/mypy

# Notebooks -> the package and the README.
export: $(VENV)/installed-dev
	$(BIN)/ruff format --quiet nbs
	$(BIN)/python tools/export.py

# Execute notebooks and save their outputs, which are what the site shows: make run NB=nbs/index.ipynb
run: $(VENV)/installed-dev
	$(BIN)/jupyter execute --inplace --NotebookClient.record_timing=False $(NB)
	$(MAKE) export

# These are the steps of nbdev_docs, less the one that would rewrite the README.
docs: $(VENV)/installed-dev
	@command -v quarto >/dev/null || { echo "Quarto is not on the PATH. Get it from https://quarto.org/docs/get-started/," \
		"or install conda-forge's 'quarto' and run 'make docs' in that environment."; exit 1; }
	rm -rf _proc _docs
	TRITON_INTERPRET=1 $(BIN)/nbdev_proc_nbs --n_workers 2
	cd _proc && quarto render --no-cache
	mv _proc/_docs _docs
	@echo "Open _docs/index.html"

lab: $(VENV)/installed-dev
	$(BIN)/jupyter lab --notebook-dir=nbs nbs/tutorials/01_quickstart.ipynb

# Uses $(PYTHON) as it is, which needs the package's requirements, Triton and pytest, but no Jupyter or nbdev.
gpu-check:
	$(PYTHON) -m pytest -q -m "not slow" tests/test_attention.py tests/test_kernel.py tests/test_cuda.py
	$(PYTHON) -m fip_nb.benchmarks.kernel --out nbs/benchmarks/results

$(VENV)/installed: settings.ini setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]" $(PINS)
	touch $@
