"""The runs whose tables the docs publish, each with the small sample that CI repeats."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

RESULTS = Path(__file__).parents[1] / "results"
PORT = 8091
TYPICAL_HISTORY = {1: 900, 2: 1600, 4: 3000, 8: 5000}
"""Tokens, by visits. At eight it is under the mean, so that the reader's window holds it."""
BOARDS = {"locomo-test": 1000, "longmemeval": 2000, "beam": 2000, "assistant": 340}
"""Each corpus's budget. That of `assistant` is half of its median history."""
OTHER_CHATS = ("assistant", "crosswoz-test", "structflow")
AUDIT = "audit --corpus entire"

_TUNED = json.loads((RESULTS / "rivals-tuning.json").read_bytes())
_UNTIMED = "--reader none --timed 0"
_CLAUDE = "--price claude-sonnet-4-5"
_OURS = ["buffer", "window", "fusion"]


class Run(NamedTuple):
    corpus: str
    strategies: list[str]
    options: str = ""
    timing: str = _UNTIMED
    sampled: int = 2
    """The dialogues of its sample."""

    @property
    def command(self) -> str:
        return self._with(self.timing)

    @property
    def sample(self) -> str:
        return self._with(f"{_UNTIMED} --limit {self.sampled}")

    def _with(self, more: str) -> str:
        specs = (f"--strategy {shlex.quote(spec)}" for spec in self.strategies)
        return " ".join(
            filter(None, ["run --corpus", self.corpus, "--tokenizer o200k_base", self.options, more, *specs])
        )


def _timed(tokens: int) -> str:
    return f"--timed 6 --timed-pair --timed-at {tokens}"


def _board(corpus: str, budget: int) -> Run:
    rivals = _TUNED["chat"]["assistant" if corpus == "assistant" else "long"]
    strategies = [*_OURS, "fusion:long=(hybrid:without=keywords)", "vector", "bm25", *rivals]
    return Run(corpus, strategies, f"--budget {budget} {_CLAUDE}", sampled=6 if corpus == "assistant" else 1)


RUNS = {
    **{
        f"visits-{visits}": Run("sgd-long", _OURS, f"--visits {visits}", _timed(tokens), 16 // visits)
        for visits, tokens in TYPICAL_HISTORY.items()
    },
    "warm": Run(
        "sgd-long",
        ["buffer", "fusion"],
        timing=f"--limit 8 {_timed(5000)} --mode conversational --reply-tokens 2 --reader openai:smollm2-135m "
        f"--base-url http://127.0.0.1:{PORT}/v1",
    ),
    "support": Run("support", _OURS, timing=_timed(3000)),
    **{corpus: Run(corpus, _OURS, sampled=10) for corpus in OTHER_CHATS},
    **{f"board-{corpus}": _board(corpus, budget) for corpus, budget in BOARDS.items()},
    "entire": Run("entire", ["buffer", "compact", *(rival["best"] for rival in _TUNED["rivals"].values())], sampled=1),
    "swe": Run("swe", ["buffer", "compact", "window", "mask", _TUNED["rivals"]["mask"]["best"]], _CLAUDE),
    "tau2": Run("tau2", [*_OURS, "compact"], _CLAUDE, sampled=6),
}
