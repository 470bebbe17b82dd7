PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: .venv/installed-demo
	@$(BIN)/secondguess audit examples/stockroom --tasks examples/stockroom.csv \
		--variants examples/stockroom/variants --out runs/demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11+. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

.venv/installed-demo: pyproject.toml constraints.txt
	@echo "The demo downloads, once: PyTorch and other packages into .venv (about 1.5 GB on disk, or 6 GB where"
	@echo "PyTorch comes with CUDA), and the model SmolLM2-1.7B-Instruct (3.4 GB) into the Hugging Face cache."
	@$(MAKE) --no-print-directory .venv/created
	$(PIP) -c constraints.txt -e '.[local]'
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/created
	$(PIP) -c constraints.txt -e '.[local,math]' --group dev
	@touch $@
