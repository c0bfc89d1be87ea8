"""Fit the four small networks of `focus` on the tuning splits, and write them to its weights.toml.

Arguments are further logs to tune on. One whose messages have no `topic` counts as one topic for each dialogue.
"""

import json
import random
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.visits import chain_visits
from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.schema.dialogue import Case, Probe, ProbeLabels
from memtrial.schema.settings import Settings, cache_folder
from memtrial.strategies import Services
from memtrial.strategies.builtin.fusion.focus import Focus
from memtrial.strategies.builtin.fusion.ledger import values
from memtrial.strategies.builtin.fusion.needs import value_signs
from memtrial.strategies.builtin.fusion.network import Network, networks
from memtrial.strategies.builtin.fusion.scene import Scene
from memtrial.strategies.builtin.fusion.topics import Context, TopicTracker
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.text.embedders import default_embedder, load_embedder
from memtrial.strategies.text.language import language_of
from memtrial.strategies.text.tokenizers import load_tokenizer
from memtrial.strategies.text.words import fold, holds

WEIGHTS = Path(__file__).parents[1] / "strategies/builtin/fusion/weights.toml"
SOURCES = {
    ("sgd-train", 1): 4000,
    ("sgd-train", 4): 600,
    ("sgd-train", 1, False): 2000,
    ("crosswoz-tune", 1): 1500,
    ("structflow-tune", 1): 600,
    ("support", 1): 500,
    ("support", 1, False): 150,
    ("support-zh", 1): 200,
}
"""The arguments of `cases`, and how many probes those cases count as."""
LOG_PROBES = 400
HIDDEN = {"on arrival": 8, "in hindsight": 8, "on topic": 10, "needed": 16}
RIDGE = {"on arrival": 5.0, "in hindsight": 5.0, "on topic": 14.0, "needed": 8.0}
"""Chosen by the loss on a third of the tuning dialogues, held out by their mix of services."""
TIGHT_SHARE = 0.15
SAMPLED_VALUES = 12
"""Of a probe's values that are not needed, about so many stand for all."""
Rows = tuple[dict, np.ndarray, np.ndarray]
"""Signs, the truth, and what each row counts for."""


@cache
def cases(corpus: str, visits: int = 1, tools: bool = True) -> list[tuple[Case, Services]]:
    has_topics = corpus.endswith(".jsonl") and '"topic"' in Path(corpus).read_text(encoding="utf-8")
    found = list(open_corpus(Settings(corpus=corpus, topic="topic" if has_topics else None)).cases)
    if visits > 1:
        found = list(chain_visits(random.Random(0).sample(found, min(len(found), 160)), visits))
    if not tools:
        found = [without_tools(case) for case in found[::2]]
    language = language_of(turn.text for case in found[:5] for turn in case.dialogue.turns if turn.role == "user")
    embedder = CachedEmbedder(default_embedder(language), load_embedder, cache_folder())
    count_tokens = cache(load_tokenizer("o200k_base"))
    return [(case, Services(count_tokens, embedder)) for case in found]


def without_tools(case: Case) -> Case:
    """The dialogue as a log that has only what was said."""
    old = case.dialogue
    kept = [position for position, turn in enumerate(old.turns) if turn.role != "tool" and not turn.tool_calls]
    probes = [p for p in old.probes if p.current[0].role == "user"]
    probes = [replace(probe, at=bisect_left(kept, probe.at), current=probe.current[:1]) for probe in probes]

    def moved(labels: ProbeLabels) -> ProbeLabels:
        facts = [replace(fact, turns=tuple(kept.index(at) for at in fact.turns if at in kept)) for fact in labels.facts]
        return replace(labels, facts=tuple(fact for fact in facts if fact.turns))

    dialogue = replace(old, turns=tuple(old.turns[position] for position in kept), probes=tuple(probes))
    labels = {probe.id: moved(case.labels[probe.id]) for probe in probes}
    return replace(case, dialogue=dialogue, labels=labels, turn_topics=tuple(case.turn_topics[at] for at in kept))


def shifts(case: Case, services: Services, *, hindsight: bool) -> Iterator[Rows]:
    """Whether each exchange opened a topic."""
    tracker, topics = TopicTracker(services), {}
    for turn, own in zip(case.dialogue.turns, case.turn_topics, strict=False):
        topics[turn.id] = set(own)
        tracker.observe(turn)
    for number, exchange in enumerate(tracker.exchanges):
        if len(exchange.said) > 1 and (context := Context(tracker.exchanges[:number])):
            signs = context.signs_in_hindsight(exchange) if hindsight else context.signs_on_arrival(exchange.first)
            shifted = not topics[exchange.turns[-1].id] <= topics[tracker.exchanges[number - 1].turns[-1].id]
            yield {name: np.array([value]) for name, value in signs.items()}, np.array([shifted]), np.ones(1)


class Noting(Focus):
    def recall(self, query):
        self.query = query
        return ()


def scenes(case: Case, services: Services) -> Iterator[tuple[Probe, Scene, Noting]]:
    memory = Noting(services)
    core = ConversationCore(memory, services)
    for probe in case.dialogue.probes:
        for turn in case.dialogue.turns[len(core.history.turns) : probe.at]:
            core.observe(turn)
        core.context(probe.current)
        if scene := memory.scene(memory.query):
            yield probe, scene, memory


def on_topic(case: Case, services: Services) -> Iterator[Rows]:
    """Where no topics are known, an exchange that a chat links to counts in full, and any other half."""
    positions = {turn.id: position for position, turn in enumerate(case.dialogue.turns)}
    for probe, scene, _ in scenes(case, services):
        labels, ends = case.labels[probe.id], [positions[exchange.turns[-1].id] for exchange in scene.topics.exchanges]
        if labels.topics:
            truth = [not set(labels.topics).isdisjoint(case.turn_topics[end]) for end in ends]
        elif any(turn.tool_calls for turn in case.dialogue.turns):
            truth = [1.0] * len(ends)
        else:
            truth = [1.0 if any(end in fact.turns for fact in labels.facts) else 0.5 for end in ends]
        yield scene.topics.signs, np.array(truth, float), np.full(len(ends), min(1, 12 / len(ends)))


def needed(case: Case, services: Services) -> Iterator[Rows]:
    """The share of a probe's facts that each value stands for, of those that the rules alone would lose."""
    draw = np.random.default_rng(len(case.dialogue.turns))
    for probe, scene, memory in scenes(case, services):
        choice, facts = memory.choice(scene), case.labels[probe.id].facts
        # Under a tight budget, only the core is sure to be sent.
        sent, marked = choice.core if draw.random() < TIGHT_SHARE else choice.by_rule, choice.marked
        if not (missing := scene.missing(sent)).any():
            continue
        truth, texts = np.zeros(len(missing)), defaultdict(str)
        for passage in compress(scene.passages, sent):
            texts[passage.turn.id] += f"\n{fold(passage.text or passage.turn.content * bool(passage.values))}"
        for fact in facts:
            if any(holds(texts[case.dialogue.turns[at].id], words) for at in fact.turns for words in fact.words):
                continue
            spellings = [np.isin(scene.values, own) & missing for own in {tuple(values(w)) for w in fact.words}]
            spellings = [own for own in spellings if own.any()]
            for own in spellings:
                truth[own] += 1 / (len(facts) * own.sum() * len(spellings) ** 0.5)
        truth, rate = np.minimum(truth[missing], 1), min(1, SAMPLED_VALUES / missing.sum())
        kept = (truth > 0) | (draw.random(len(truth)) < rate)
        signs = {name: own[kept] for name, own in value_signs(scene, sent, marked).items()}
        yield signs, truth[kept], np.where(truth[kept] > 0, 1, 1 / rate)


def gathered(rows_of: Callable[[Case, Services], Iterator[Rows]], sources: dict[tuple, int]) -> Rows:
    found = []
    for source, probes in sources.items():
        share = probes / sum(len(case.dialogue.probes) for case, _ in cases(*source))
        found += [(signs, truth, share * counts) for own in cases(*source) for signs, truth, counts in rows_of(*own)]
    signs, truth, counts = zip(*found, strict=True)
    return {name: np.concatenate([own[name] for own in signs]) for name in signs[0]}, *map(
        np.concatenate, (truth, counts)
    )


def fitted(rows: Rows, hidden: int, ridge: float) -> Network:
    """On standardised signs, which the weights then take in. The first sign is the constant."""
    table, truth, counts = (
        torch.tensor(np.array(own), dtype=torch.float32) for own in (list(rows[0].values()), *rows[1:])
    )
    centre, spread = table.mean(dim=1), table.std(dim=1).clamp(min=0.05)
    centre[0], spread[0] = 0, 1
    table, draw = ((table.T - centre) / spread).contiguous(), torch.Generator().manual_seed(0)
    weights = (0.1 * torch.randn(len(centre), hidden + 1, generator=draw)).requires_grad_()
    output = (0.1 * torch.randn(hidden, generator=draw)).requires_grad_()
    search = torch.optim.LBFGS([weights, output], max_iter=300, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        search.zero_grad()
        sums = table @ weights
        odds = sums[:, 0] + torch.tanh(sums[:, 1:]) @ output
        error = torch.nn.functional.binary_cross_entropy_with_logits(odds, truth, counts, reduction="sum")
        total = error + ridge * (4 * weights[1:].square().sum() + output.square().sum() / 2)
        total.backward()
        return total

    search.step(loss)
    plain = weights.detach() / spread[:, None]
    plain[0] -= centre @ plain
    return Network(tuple(rows[0]), plain.double().numpy().round(3), output.detach().double().numpy().round(3))


def write(fits: dict[str, Network]) -> None:
    lines = ["# Written by scripts/fit_weights.py. network.py says how to read it."]
    for name, network in fits.items():
        lines += ["", f'["{name}"]', f"hidden = {network.hidden.tolist()}", "", f'["{name}".signs]']
        lines += [
            f"{json.dumps(sign)} = {row}" for sign, row in zip(network.signs, network.weights.tolist(), strict=True)
        ]
    WEIGHTS.write_text("\n".join(lines) + "\n", encoding="utf-8")


def main(logs: list[str]) -> None:
    """Each network learns from the chances that those before it give. A shift depends on earlier ones: hence twice."""
    sources, fits = SOURCES | {(log, 1): LOG_PROBES for log in logs}, networks()
    fits |= dict.fromkeys(HIDDEN, Network(("always",), np.array([[-1.5]]), np.zeros(0)))
    learning = {
        "on arrival": partial(shifts, hindsight=False),
        "in hindsight": partial(shifts, hindsight=True),
        "on topic": on_topic,
        "needed": needed,
    }
    for name in ("in hindsight", "in hindsight", "on arrival", "on topic", "needed"):
        fits[name] = fitted(gathered(learning[name], sources), HIDDEN[name], RIDGE[name])
    write(fits)


if __name__ == "__main__":
    main(sys.argv[1:])
