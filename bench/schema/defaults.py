"""Defaults that the command line shows. This file imports nothing, so that `--help` stays quick."""

CORPUS = "support"
READER = "HuggingFaceTB/SmolLM2-135M-Instruct"
STRATEGIES = ("buffer", "window", "decay", "summary", "metadata", "vector", "fusion")
CONTROLS = ("none", "random", "bm25", "oracle")
TIMED_PROBES = 16
LONG_CORPUS, LONG_VISITS = "sgd-long", 8
SWEEP_BUDGETS = (250, 500, 1000, 2000)
MIN_RECALL = 0.98
MAX_REPAIRS = 0.03


def is_control(spec: str) -> bool:
    """Controls are measured for comparison and never shipped. `CONTROLS` lists those that a run has by default."""
    return spec.partition(":")[0].strip() in (*CONTROLS, "mask", "memtrial.strategies.builtin.controls")
