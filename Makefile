# Every target creates the environment that it needs.
#   PYTHON=python3      the interpreter to build it from
#   EXTRAS=all-gpu,dev  faiss-gpu in place of faiss-cpu
#   PINNED=1            the versions that CI tests
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
EXTRAS ?= all,dev
BIN := $(VENV)/bin
READY := $(VENV)/.ready
AS_ROOT = $(if $(filter 0,$(shell id -u)),--allow-root)# as in a container

.PHONY: demo test lab lint install

demo: $(READY)
	$(BIN)/facegraph reproduce --profile demo --out out/demo

test: $(READY)
	$(BIN)/python -m pytest

lab: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" JUPYTER_PREFER_ENV_PATH=1 $(BIN)/jupyter lab $(AS_ROOT) \
		--ServerApp.root_dir=. --LabApp.default_url=/lab/tree/notebooks/0_index.ipynb

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

install: $(READY)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "facegraph needs Python 3.14: install it, or name it with PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(READY): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check $(if $(PINNED),-c env/pinned.txt) -e ".[$(EXTRAS)]"
	@touch $@
