"""Fit the weights of `hybrid` and `focus` on the tuning splits, and write them into their modules.

Arguments are further logs to tune on. Those whose messages have a `topic` also teach changes of topic.
"""

import json
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from memtrial.corpora.corpus import open_corpus
from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.schema.dialogue import Case
from memtrial.schema.settings import Settings, cache_folder
from memtrial.strategies import Services
from memtrial.strategies.builtin.fusion import topics as shifts
from memtrial.strategies.builtin.fusion.focus import Focus
from memtrial.strategies.builtin.fusion.hybrid import WEIGHTS, Hybrid
from memtrial.strategies.builtin.fusion.signals import TRAITS
from memtrial.strategies.builtin.fusion.topics import TopicTracker, signs_in_hindsight, signs_on_arrival
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.text.embedders import default_embedder, load_embedder
from memtrial.strategies.text.language import language_of
from memtrial.strategies.text.tokenizers import load_tokenizer

RIDGE = 1.0
SYNTHETIC_WEIGHT = 0.3


@cache
def cases(corpus: str) -> list[tuple[Case, Services]]:
    has_topics = corpus.endswith(".jsonl") and '"topic"' in Path(corpus).read_text(encoding="utf-8")
    found = list(open_corpus(Settings(corpus=corpus, topic="topic" if has_topics else None)).cases)
    language = language_of(turn.text for case in found[:5] for turn in case.dialogue.turns if turn.role == "user")
    embedder = CachedEmbedder(default_embedder(language), load_embedder, cache_folder())
    return [(case, Services(load_tokenizer("o200k_base"), embedder)) for case in found]


def fitted(names: list[str], loss_and_slope) -> dict[str, float]:
    def penalised(weights):
        loss, slope = loss_and_slope(weights)
        return loss + RIDGE * weights @ weights / 2, slope + RIDGE * weights

    best = minimize(penalised, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, best.round(2).tolist(), strict=True))


def questions(corpus: str) -> Iterator[tuple[np.ndarray, list[list[int]]]]:
    """Each question's signals for every turn, and for each of its facts the rows that hold it."""
    for case, services in cases(corpus):
        memory, turns, seen = Hybrid(services), case.dialogue.turns, 0
        for probe in case.dialogue.probes:
            for turn in turns[seen : probe.at]:
                memory.observe(turn)
            seen, labels = probe.at, case.labels[probe.id]
            rows = {turn.id: row for row, turn in enumerate(memory.index.turns)}
            facts = [[rows[turns[p].id] for p in fact.turns if turns[p].id in rows] for fact in labels.facts]
            if labels.status == "scored" and labels.kind != "same visit" and (facts := list(filter(None, facts))):
                signals = dict(memory.index.signals(memory.search(probe.query)))
                signals |= dict(zip(TRAITS, memory.index.traits.values.T, strict=True))
                yield np.array([signals.get(name, np.zeros(len(rows))) for name in WEIGHTS], dtype=float).T, facts


def search_weights() -> dict[str, float]:
    """A conditional logit: which of a history's turns are the question's evidence."""
    sources = [("locomo-tune", 1.0), ("support", SYNTHETIC_WEIGHT / 2), ("support-zh", SYNTHETIC_WEIGHT / 2)]
    asked = [(*question, share) for corpus, share in sources for question in questions(corpus)]

    def loss_and_slope(weights):
        loss, slope = 0.0, np.zeros(len(weights))
        for table, facts, share in asked:
            chances = np.exp(log_softmax(table @ weights))
            slope += share * chances @ table
            for rows in facts:
                loss -= share / len(facts) * np.log(found := chances[rows].sum())
                slope -= share / len(facts) * chances[rows] @ table[rows] / found
        return loss, slope

    return fitted(list(WEIGHTS), loss_and_slope)


def logistic(signs: list[dict], truth: list[float], shares: list[float]) -> dict[str, float]:
    table, wanted, weight = (
        np.array([list(row.values()) for row in signs], float),
        np.array(truth, float),
        np.array(shares),
    )

    def loss_and_slope(weights):
        odds = table @ weights
        return (np.logaddexp(0, odds) - wanted * odds) @ weight, ((expit(odds) - wanted) * weight) @ table

    return fitted(list(signs[0]), loss_and_slope)


def exchanges(corpus: str, *, tools: bool) -> Iterator[tuple[dict, dict, bool]]:
    for case, services in cases(corpus):
        memory, topics = TopicTracker(services), {}
        for turn, own in zip(case.dialogue.turns, case.turn_topics, strict=False):
            topics[turn.id] = set(own)
            if tools or (turn.role != "tool" and not turn.tool_calls):
                memory.observe(turn)
            if turn.role == "assistant" and turn.text and len(memory.exchanges) > 1:
                *earlier, exchange = memory.exchanges
                if exchange.turns[0].visit == earlier[-1].turns[0].visit:
                    before = {topic for turn in earlier[-1].turns for topic in topics[turn.id]}
                    arrival = signs_on_arrival(earlier, exchange.utterances[0])
                    yield arrival, signs_in_hindsight(earlier, exchange), not topics[exchange.turns[0].id] <= before


def shift_weights(logs: list[str]) -> list[dict[str, float]]:
    """SGD counts with and without its tool traffic, as many logs have none."""
    sources = [("sgd-train", True, 0.5), ("sgd-train", False, 0.5), ("crosswoz-tune", True, 2.0)]
    sources += [
        ("support", True, SYNTHETIC_WEIGHT),
        ("support-zh", True, SYNTHETIC_WEIGHT),
        *((log, True, 1) for log in logs),
    ]
    rows = [(*row, share) for corpus, tools, share in sources for row in exchanges(corpus, tools=tools)]
    arrival, hindsight, shifted, shares = map(list, zip(*rows, strict=True))
    return [logistic(arrival, shifted, shares), logistic(hindsight, shifted, shares)]


class Noting(Focus):
    def recall(self, query):
        self.found = self.candidates(query)[1] if self.tracker.exchanges else []
        return ()


def needs(corpus: str) -> Iterator[tuple[str, dict, float]]:
    """Each candidate, and the share of the probe's facts of which it is the last to hold."""
    for case, services in cases(corpus):
        memory, turns = Noting(services), case.dialogue.turns
        core = ConversationCore(memory, services)
        for probe in case.dialogue.probes:
            for turn in turns[len(core.history.turns) : probe.at]:
                core.observe(turn)
            core.context(probe.current)
            last_holders = [turns[max(fact.turns)].id for fact in case.labels[probe.id].facts]
            for candidate in memory.found:
                held = sum(last_holders.count(selection.turn_id) for selection in candidate.selections)
                yield candidate.kind, candidate.signs, held / (len(last_holders) or 1)


def need_weights(logs: list[str]) -> dict[str, dict[str, float]]:
    """Each source counts as much as so many probes."""
    sources = {"sgd-train": 4000, "crosswoz-tune": 2000, "structflow-tune": 1000, "support": 300, "support-zh": 200}
    rows = []
    for corpus, probes in (sources | dict.fromkeys(logs, 300)).items():
        share = probes / sum(len(case.dialogue.probes) for case, _ in cases(corpus))
        rows += [(*row, share) for row in needs(corpus)]
    return {
        kind: logistic(*map(list, zip(*(row[1:] for row in rows if row[0] == kind), strict=True)))
        for kind in ("user", "assistant", "step")
    }


def table(weights: dict, indent: str = "") -> str:
    if all(isinstance(value, dict) for value in weights.values()):
        return "{\n" + "".join(f'    "{name}": {table(inner, "    ")},\n' for name, inner in weights.items()) + "}"
    items = " ".join(f"{json.dumps(name)}: {value},".replace(" ", "~") for name, value in weights.items())
    lines = textwrap.fill(
        items, 119, initial_indent=f"{indent}    ", subsequent_indent=f"{indent}    ", break_on_hyphens=False
    )
    return f"{{\n{lines.replace('~', ' ')}\n{indent}}}"


def write(module: str, name: str, weights: dict) -> None:
    path = Path(__file__).parents[1] / "strategies" / module
    source = path.read_text(encoding="utf-8")
    pattern = re.compile(rf"^({name}\b[^=]*= ).*?(  # fmt: skip)", re.MULTILINE | re.DOTALL)
    path.write_text(pattern.sub(lambda match: match[1] + table(weights) + match[2], source), encoding="utf-8")


def main(logs: list[str]) -> None:
    # The needs are fitted on the chances that the new topic model gives.
    shifts.ON_ARRIVAL = shifts.IN_HINDSIGHT = {}
    shifts.ON_ARRIVAL, shifts.IN_HINDSIGHT = shift_weights(logs)
    write("builtin/fusion/topics.py", "ON_ARRIVAL", shifts.ON_ARRIVAL)
    write("builtin/fusion/topics.py", "IN_HINDSIGHT", shifts.IN_HINDSIGHT)
    write("builtin/fusion/need_weights.py", "WEIGHTS", need_weights(logs))
    write("builtin/fusion/hybrid.py", "WEIGHTS", search_weights())


if __name__ == "__main__":
    main(sys.argv[1:])
