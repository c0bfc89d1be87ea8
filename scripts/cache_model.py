"""How far the whole history's input bill is from the record, with and without its anchor. Arguments: LABEL=CORPUS."""

import json
import sys
import tempfile
from pathlib import Path

import memtrial


def errors(corpus: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        found = memtrial.run(corpus, ["buffer"], reader="none", timed=0, tokenizer="o200k_base", out=folder).figures
    recorded = found.recorded
    return {
        "calls": recorded.calls,
        "anchored": found.rows[0].usd_input_cached / recorded.usd_input_cached - 1,
        "alone": recorded.cache_model_error,
    }


if __name__ == "__main__":
    logs = {label: errors(corpus) for label, corpus in (argument.split("=", 1) for argument in sys.argv[1:])}
    Path("results/cache-model.json").write_text(json.dumps({"schema": 1, "logs": logs}, indent=1) + "\n")
