PYTHON ?= python3
VENV ?= .venv
# On a machine with no GPU, TORCH="torch --index-url https://download.pytorch.org/whl/cpu" saves several GB.
TORCH ?= torch
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# The kernels are tested on the oldest Triton that they support and on the newest.
TRITONS ?= 3.6.0 3.9.0
# The minimums in settings.ini. torch is apart, because it may need an index of its own.
OLDEST := $(filter-out torch==%,$(shell sed -n '/^requirements/{s/.* = //;s/>=/==/g;p;}' settings.ini))
OLDEST_TORCH ?= torch==2.6
OLDEST_TESTS ?= --ignore tests/test_package.py
CHECK := $(BIN)/python tools/check.py

.PHONY: demo test test-all test-tritons test-wheel test-oldest lint export run docs lab gpu-check

demo: $(VENV)/installed
	$(BIN)/python -m fip_nb.demo

test: $(VENV)/installed-dev
	$(CHECK)

test-all: test
	$(CHECK) scripts tutorials slow

# Each version goes into a folder of its own, which comes before the environment's Triton on the path.
test-tritons: $(VENV)/installed-dev
	for version in $(TRITONS); do \
		folder=$(abspath $(VENV))/triton-$$version; \
		test -d $$folder || $(BIN)/pip install --quiet --no-deps --target $$folder triton==$$version || exit 1; \
		PYTHONPATH=$$folder $(CHECK) kernel || exit 1; \
	done

# The wheel as a user has it: with no extra, and with polars but no pyarrow.
test-wheel: $(VENV)/installed-dev
	$(PYTHON) -m venv --clear $(VENV)/wheel
	$(BIN)/python -m build --outdir $(VENV)/wheel/dist >/dev/null
	$(VENV)/wheel/bin/pip install --quiet $(TORCH)
	$(VENV)/wheel/bin/pip install --quiet $(VENV)/wheel/dist/*.whl polars
	$(VENV)/wheel/bin/python -I tests/on_bare_wheel.py

# The oldest libraries exist for Python 3.11 and 3.12 only.
test-oldest:
	test -x $(VENV)/oldest/bin/python || $(PYTHON) -m venv $(VENV)/oldest
	$(VENV)/oldest/bin/pip install --quiet $(OLDEST_TORCH)
	$(VENV)/oldest/bin/pip install --quiet $(OLDEST) polars==1.0.0 pyarrow==17.0.0 pytest
	$(VENV)/oldest/bin/python -m pytest -q -m "not slow" $(OLDEST_TESTS)

lint: $(VENV)/installed-dev
	$(CHECK) lint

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

# Uses $(PYTHON) as it is, which needs the package's requirements and pytest, but no Jupyter or nbdev.
gpu-check:
	$(PYTHON) tools/check.py gpu

$(VENV)/installed: settings.ini setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]" $(PINS)
	touch $@
