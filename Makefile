# Each target does its own set-up, in .venv.

PYTHON ?= python3
BIN := .venv/bin

# The extra for this machine's NVIDIA driver, if it has one. Override it with CUDA=cuda12, which
# cards older than compute capability 7.5 need.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\([0-9]*\)\..*/\1/p')
CUDA ?= $(if $(DRIVER),$(if $(filter 10 11 12,$(DRIVER)),cuda12,cuda13))
# The tests compile the CUDA kernels even without a card. NVRTC has no wheels for macOS.
TEST_CUDA := $(or $(CUDA),$(if $(filter Linux,$(shell uname)),cuda13))
# The extra that brings a C++ compiler, if this machine has none.
COMPILER := $(shell command -v c++ || command -v g++ || command -v clang++)
TOOLCHAIN := $(if $(COMPILER),,.venv/has-toolchain)

.PHONY: demo test lint

demo: .venv/has-$(or $(CUDA),base) $(TOOLCHAIN)
	$(BIN)/warpmath factor '2^256+1'

test: $(addprefix .venv/has-,test cluster pyscf toolchain benchmarks) .venv/has-$(or $(TEST_CUDA),base)
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.$(if $(filter base,$*),,[$*])'
	touch $@

.NOTPARALLEL:
