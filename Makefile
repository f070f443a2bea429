PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of Pythons, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bisect test quick test-windows test-arm lint bench

bisect: .venv/.installed
	$(if $(and $(GOOD),$(BAD)),,$(error Name both ends: make bisect GOOD=v1.13.1 BAD=v1.14.0))
	@$(BIN)/ort-bisect run "$$GOOD" "$$BAD" $(if $(WORKLOAD),-w "$$WORKLOAD") $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=worksteal $(ARGS)

quick: .venv/.dev
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m "not wheels and not heavy" $(ARGS)

# These two set their system up in .systems_cache on their first run, and name any package that it needs.
test-windows: .venv/.installed
	$(BIN)/python tests/systems/emulate.py windows -X utf8 -m pytest -m "not heavy" $(ARGS)

test-arm: .venv/.installed
	$(BIN)/python tests/systems/emulate.py arm -m pytest tests/systems/test_searches.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform=win32 --cache-dir=.mypy_cache/win32
	$(BIN)/mypy --platform=darwin --cache-dir=.mypy_cache/darwin
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/accuracy.py $(ARGS)

.PHONY: gpu-search search-compute builds-needed cluster-rounds

gpu-search: .venv/.installed
	$(BIN)/python benchmarks/gpu_search.py "$$FOLDER" $(ARGS)

search-compute: .venv/.installed
	$(BIN)/python benchmarks/search_compute.py "$$FOLDER" "$$REPO" "$$GOOD" "$$BAD" $(ARGS)

builds-needed cluster-rounds: .venv/.installed
	$(BIN)/python benchmarks/$(subst -,_,$@).py "$$REPO" "$$GOOD" "$$BAD" $(ARGS)

.venv/.installed: pyproject.toml
	@echo "Setting up .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --editable . >&2
	@touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev,cluster]'
	@touch $@

.venv/.bench: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	@touch $@
