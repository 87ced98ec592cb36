PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

DEMO := --rounds 10 --graph-sparsity 0.8 --weight-sparsity 0.98 --seeds 0,1

demo: .venv/installed
	$(BIN)/glt search demo $(DEMO) --pruner random --weight-pruner random --out runs/demo/random >/dev/null
	$(BIN)/glt search demo $(DEMO) --out runs/demo/guided
	$(BIN)/glt plot runs/demo --out runs/demo.png
	$(BIN)/glt compress demo --out runs/demo-small

# A core for each worker, so that they do not wait for each other's threads.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# On the packages that $(PYTHON) already has, since a GPU's machine may have no network.
gpu:
	$(PYTHON) -c 'import torch; assert torch.cuda.is_available(), "torch sees no CUDA GPU"'
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --upgrade --target build/gpu .
	PYTHONPATH=build/gpu $(PYTHON) -P -m pytest -p no:cacheprovider tests/engines/test_devices.py
	PYTHONPATH=build/gpu $(PYTHON) experiments/gpu_speed.py

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev,dask,parquet,excel,onnx,experiments]'
	touch $@
