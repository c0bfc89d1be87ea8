PYTHON ?= python3
CORPUS ?= support
ARGS ?=
SPEED ?=

BIN := .venv/bin
INSTALLER ?= $(BIN)/python -m pip install
PIP := $(INSTALLER) --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
# A folder's time changes when a file is added to it, and the editable install links file by file.
# The "/." tells the folder bench from the target bench.
SOURCE_FOLDERS := $(shell find bench/. strategies/. datasets/. -type d -not -name __pycache__)

.PHONY: install peers bench gate baseline microbench notebooks test lint results docs clean

install: .venv/linked

# Other memories and the rivals of compact, to measure beside our own.
peers: install
	$(PIP) --no-deps --requirement requirements-peers.txt

GATED := $(addprefix --strategy ,buffer window decay summary metadata vector fusion)
FOR_AGENTS := --price claude-sonnet-4-5 --strategy compact --strategy mask
# An agent's prompts are long, and the embedded reader takes many seconds over each.
ON_REAL_AGENTS := $(if $(filter swe swe-train entire entire-train tau2,$(CORPUS)),$(GATED) $(FOR_AGENTS) --timed 3)

RUN := results/runs/$(notdir $(CORPUS))
# The default corpus is chat, so an agent's bill is shown beside it.
AGENT_RUN := $(if $(filter support,$(CORPUS)),results/runs/coding)

bench: install
ifneq ($(AGENT_RUN),)
	$(BIN)/memtrial run --corpus coding --out $(AGENT_RUN) --reader none --timed 0 --strategy buffer $(FOR_AGENTS) >/dev/null
endif
	$(BIN)/memtrial run --corpus $(CORPUS) --out $(RUN) $(ON_REAL_AGENTS) $(ARGS)
ifeq ($(filter --dry-run --help --out --out=%,$(ARGS)),)
	@$(BIN)/python scripts/finish_bench.py $(RUN) $(AGENT_RUN)
endif

# The tokenizer is named, so that a machine with no vocabulary counts as the baselines do.
GATE_RUN := $(BIN)/memtrial run --fresh --tokenizer estimate --timed 10 --out results/runs/gate $(GATED)
AGENT_GATE_RUN := $(BIN)/memtrial run --fresh --corpus coding --budget 2000 --reader none --timed 0 \
	--tokenizer estimate --out results/runs/gate-coding $(GATED) --strategy compact

gate: install
	$(GATE_RUN)
	$(BIN)/memtrial gate results/runs/gate --baseline results/baseline.json $(ARGS)
	$(AGENT_GATE_RUN)
	$(BIN)/memtrial gate results/runs/gate-coding --baseline results/baseline-coding.json $(ARGS)

baseline: install
	$(GATE_RUN)
	cp results/runs/gate/summary.json results/baseline.json
	$(AGENT_GATE_RUN)
	cp results/runs/gate-coding/summary.json results/baseline-coding.json

microbench: install
	$(BIN)/pytest benchmarks --benchmark-columns=median,iqr,rounds --benchmark-sort=name $(ARGS)
	$(BIN)/python benchmarks/speed.py $(SPEED)

notebooks: install .venv/jupyter
	$(BIN)/jupyter nbconvert --execute --to html --output-dir results/runs/notebooks notebooks/*.ipynb

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Measures what the docs publish. It needs the real corpora and an otherwise idle machine.
results: install
	$(BIN)/python scripts/publish.py $(ARGS)
	$(BIN)/python scripts/update_docs.py

docs: install
	$(BIN)/python scripts/update_docs.py

clean:
	rm -rf .venv build *.egg-info

# On Linux, plain torch brings several GB of CUDA. Take the CPU build from pip's own sources if they have it.
.venv/torch: constraints.txt
	$(PYTHON) -m venv .venv
ifeq ($(shell uname -s),Linux)
	$(PIP) --no-deps '$(TORCH)+cpu' 2>/dev/null || $(PIP) --no-deps '$(TORCH)+cpu' --index-url $(TORCH_CPU_INDEX)
endif
	touch $@

.venv/installed: .venv/torch pyproject.toml
	$(PIP) --editable '.[dev,peers,postgres,mongodb,redis,dask]' --config-settings editable_mode=strict
	touch $@

.venv/jupyter: .venv/installed
	$(PIP) --editable '.[notebooks]' --config-settings editable_mode=strict
	touch $@

.venv/linked: .venv/installed $(SOURCE_FOLDERS)
	$(PIP) --no-deps --editable . --config-settings editable_mode=strict
	touch $@
