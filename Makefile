# Every target sets up what it needs in $(VENV). `make help` lists them.
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
PIP = $(BIN)/python -m pip --disable-pip-version-check
WORKERS = -n auto --maxprocesses 4 --dist worksteal
TESTED = $(VENV)/.installed $(addprefix $(VENV)/.extra-,dev serve sweep tables)
SCRATCH = build/sanitize
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: help demo test test-slow lint sanitize bench gpu-check gpu-test gpu-bench gpu-calls recipes
.NOTPARALLEL:
.PRECIOUS: $(VENV)/.extra-%

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1:\2/p' Makefile | awk -F: '{ printf "%-16s%s\n", $$1, $$2 }'

demo: $(VENV)/.installed ## Train a character model, and print a sample
	$(BIN)/python configs/make_data.py
	$(BIN)/lodtrain train configs/quickstart.yaml --output build/demo --overwrite
	$(BIN)/lodtrain generate build/demo --prompt "The function " --temperature 0.6 --seed 1

test: $(TESTED) ## Run all tests but the slow ones
	$(BIN)/python -m pytest -q $(WORKERS) -m "not slow" $(ARGS)

test-slow: $(TESTED) ## Run the slow tests
	$(BIN)/python -m pytest -q $(WORKERS) -m slow $(ARGS)

lint: $(TESTED) $(VENV)/.extra-onnx $(VENV)/.extra-pretrained ## Check style, types and the order of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Python itself is not instrumented, so the runtime is preloaded, and what Python never frees is no leak.
sanitize: $(VENV)/.installed $(VENV)/.extra-dev ## Test the kernels under GCC's AddressSanitizer and UBSan
	rm -rf $(SCRATCH) && mkdir -p $(SCRATCH)
	tar -c --exclude='*.so' lodtrain tests pyproject.toml setup.py README.md | tar -x -C $(SCRATCH)
	cd $(SCRATCH) && CC=gcc LODTRAIN_CFLAGS="-O1 -g $(SANITIZERS)" $(BIN)/python setup.py -q build_ext --inplace
	cd $(SCRATCH) && PYTHONPATH="$$PWD" ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
		$(BIN)/python -m pytest -q --capture=sys tests/backends tests/ops $(ARGS)

bench: $(VENV)/.installed $(addprefix $(VENV)/.extra-,bench serve sweep) ## Compare speeds. DATA= is the data sets' folder; try ARGS=--help
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

# No virtual environment: a GPU machine may have no network, and its own Python has the right CuPy and PyTorch.
gpu-check: gpu-test gpu-bench ## Both of the next two

gpu-test: ## Test on a real GPU. Needs CuPy, pytest, pytest-xdist and hypothesis
	REAL_GPU=1 $(PYTHON) -m pytest -q -n 8 tests/cuda

gpu-bench: ## Time a real GPU beside cuDNN. Needs CuPy and PyTorch; DATA= is optional
	$(PYTHON) -m benchmarks.gpu $(if $(DATA),--data "$(DATA)")

gpu-calls: $(VENV)/.installed $(VENV)/.extra-dev ## Count a step's calls to a GPU. Needs none
	@$(BIN)/python -m tests.cuda.calls

recipes: $(VENV)/.installed ## Train the recipes, or RECIPE= alone. DATA= is a local copy of the data sets
	$(BIN)/python recipes/run.py $(RECIPE) $(if $(DATA),--data "$(DATA)") $(ARGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# A failed compilation does not fail the install, so the old kernels must go first.
$(VENV)/.installed: pyproject.toml setup.py $(wildcard lodtrain/backends/csrc/*.c lodtrain/backends/csrc/kernels/*) | $(VENV)/pyvenv.cfg
	rm -f lodtrain/backends/_*.so
	$(PIP) install -q -e .
	@touch $@

# An extra's requirements alone: installing '.[extra]' would compile the kernels again.
$(VENV)/.extra-%: pyproject.toml | $(VENV)/.installed
	$(BIN)/python -c 'import sys, tomllib; \
		print(*tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]["$*"], sep="\n")' < $< > $@.txt
	$(PIP) install -q -r $@.txt
	@mv $@.txt $@
