PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint clean

$(VENV)/.train: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) "$$(grep '^torch==' constraints.txt)"
	$(PIP) -c constraints.txt -e ".[train]"
	touch $@

$(VENV)/.dev: $(VENV)/.train
	$(PIP) -c constraints.txt -e ".[dev]"
	touch $@

demo: $(VENV)/.train
	$(BIN)/elnas data indian-pines demo/data --overwrite
	$(BIN)/elnas run demo/data/scene.npy demo/data/labels.npy -o demo --overwrite \
		--class-names demo/data/classes.csv --protocol random --train 3% --val 3% --radius 4

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint docker/*.Dockerfile

clean:
	rm -rf $(VENV) demo build dist
