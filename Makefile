PYTHON ?= python3
CORPUS ?=
ARGS ?=
SPEED ?=

BIN := .venv/bin
INSTALLER ?= $(BIN)/python scripts/uv_install.py
INSTALL := $(INSTALLER) --quiet --constraint constraints.txt
EDITABLE := $(INSTALL) --config-settings editable_mode=strict --editable
FETCH := $(BIN)/python -m pip download --quiet --no-deps --dest .venv/wheels
TORCH := $(shell grep '^torch==' constraints.txt)
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
# A folder's time changes when a file is added to it, and the editable install links file by file.
# The "/." tells the folder bench from the target bench.
SOURCE_FOLDERS := $(shell find bench/. strategies/. datasets/. -type d -not -name __pycache__)

# Nothing is compiled at install, so each module must be compiled once, at its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install peers bench gate baseline microbench notebooks test lint results docs clean

# With the development tools, the peers and the servers' clients. `bench` and `gate` do without them.
install: .venv/linked .venv/installed

# Other memories and the rivals of compact, to measure beside our own.
peers: install
	$(INSTALL) --no-deps --requirement requirements-peers.txt

GATED := $(addprefix --strategy ,buffer window decay summary metadata vector fusion)
FOR_AGENTS := --price claude-sonnet-4-5 --strategy compact --strategy mask
# An agent's prompts are long, and the embedded reader takes many seconds over each.
ON_REAL_AGENTS := $(if $(filter swe swe-train entire entire-train tau2,$(CORPUS)),$(GATED) $(FOR_AGENTS) --timed 3)

RUN := results/runs/$(notdir $(CORPUS))

bench: .venv/linked
ifeq ($(CORPUS),)
	@$(BIN)/python scripts/first_run.py $(ARGS)
else
	$(BIN)/memtrial run --corpus $(CORPUS) --out $(RUN) $(ON_REAL_AGENTS) $(ARGS)
ifeq ($(filter --dry-run --help --out --out=%,$(ARGS)),)
	@$(BIN)/memtrial report $(RUN)
endif
endif

# The tokenizer is named, so that a machine with no vocabulary counts as the baselines do.
# Short histories are timed, since the embedded reader takes many seconds over a long one.
GATE_RUN := $(BIN)/memtrial run --fresh --tokenizer estimate --limit 20 --timed 10 --timed-at 400 \
	--out results/runs/gate $(GATED)
AGENT_GATE_RUN := $(BIN)/memtrial run --fresh --corpus coding --budget 2000 --reader none --timed 0 \
	--tokenizer estimate --out results/runs/gate-coding $(GATED) --strategy compact

CHAT_GATE_RUN := $(BIN)/memtrial run --fresh --corpus assistant --limit 40 --budget 400 --reader none --timed 0 \
	--tokenizer estimate --out results/runs/gate-assistant $(GATED)

gate: .venv/linked
	$(GATE_RUN)
	$(BIN)/memtrial gate results/runs/gate --baseline results/baseline.json $(ARGS)
	$(AGENT_GATE_RUN)
	$(BIN)/memtrial gate results/runs/gate-coding --baseline results/baseline-coding.json $(ARGS)
	$(CHAT_GATE_RUN)
	$(BIN)/memtrial gate results/runs/gate-assistant --baseline results/baseline-assistant.json $(ARGS)

baseline: .venv/linked
	$(GATE_RUN)
	cp results/runs/gate/summary.json results/baseline.json
	$(AGENT_GATE_RUN)
	cp results/runs/gate-coding/summary.json results/baseline-coding.json
	$(CHAT_GATE_RUN)
	cp results/runs/gate-assistant/summary.json results/baseline-assistant.json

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

# Measures what the docs publish. It resumes, and needs what scripts/results.py lists.
results: peers
	$(BIN)/python scripts/results.py $(ARGS)
	$(BIN)/python scripts/update_docs.py

docs: install
	$(BIN)/python scripts/update_docs.py

clean:
	rm -rf .venv build *.egg-info

# On Linux, plain torch brings several GB of CUDA. Take the CPU build from pip's own sources if they have it.
.venv/torch: constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
ifeq ($(shell uname -s),Linux)
	$(FETCH) '$(TORCH)+cpu' 2>/dev/null || $(FETCH) '$(TORCH)+cpu' --index-url $(TORCH_CPU_INDEX)
	$(INSTALL) --no-deps .venv/wheels/$(subst ==,-,$(TORCH))+cpu-*.whl
	rm -r .venv/wheels
endif
	touch $@

.venv/linked: .venv/torch pyproject.toml $(SOURCE_FOLDERS)
	$(EDITABLE) .
	touch $@

.venv/installed: .venv/torch pyproject.toml | .venv/linked
	$(EDITABLE) '.[dev,peers,postgres,mongodb,redis,dask]'
	touch $@

.venv/jupyter: .venv/installed
	$(EDITABLE) '.[notebooks]'
	touch $@
