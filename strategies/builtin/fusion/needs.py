"""For each value that is not sent yet, the chance that the answer needs it; and the passages worth sending for them."""

import math

import numpy as np

from memtrial.strategies.builtin.fusion.ledger import KINDS, SHAPES
from memtrial.strategies.builtin.fusion.network import Array, Signs, networks
from memtrial.strategies.builtin.fusion.records import in_play
from memtrial.strategies.builtin.fusion.scene import Mask, Scene
from memtrial.strategies.text.entities import entities

_OF_EXCHANGES = ("most alike", "topic most alike", "shares words", "first", "topic shares an identifier")
_FOLLOWED_STEPS = 8
"""Of so many of the newest steps, it is worked out which records are in play."""
_READ_AFTER_A_STEP = 24
_SMALLEST_PROMPT = 30
_LEAST_NEED = 0.1
_ASKED_FOR = 0.2


def marks(scene: Scene) -> Signs:
    """Signs of passages that depend on what came after them."""
    names = ("in play", "next", "spoken of", "latest of its tool", "standing", "correction")
    found = dict(zip(names, np.zeros((len(names), len(scene.passages))), strict=True))
    later, tools, steps = [scene.topics.asked.text], set[str](), 0
    for unit, start in zip(reversed(scene.units), scene.starts[-2::-1], strict=True):
        turn, rows = unit.turns[0], slice(start, start + len(unit.passages))
        if not turn.tool_calls:
            later.append(turn.text)
            if turn.role == "user" and (said := scene.topics.exchanges[scene.exchange[start]].said.get(turn.id)):
                found["standing"][rows], found["correction"][rows] = said.acts["standing"], said.acts["correction"]
            continue
        found["latest of its tool"][rows] = tools.isdisjoint(call.name for call in turn.tool_calls)
        tools.update(call.name for call in turn.tool_calls)
        for result, records in unit.records if (steps := steps + 1) <= _FOLLOWED_STEPS else ():
            playing, spoken = in_play(result, later[: -_READ_AFTER_A_STEP - 1 : -1], unit.mentioned)
            fresh = [row for record, row in records.items() if record not in spoken]
            found["in play"][[start + records[record] for record in playing if record in records]] = 1
            found["spoken of"][[start + records[record] for record in spoken if record in records]] = 1
            found["next"][[start + row for row in fresh]] = 1 / np.arange(1, len(fresh) + 1)
    return found


def value_signs(scene: Scene, sent: Mask, marked: Signs) -> Signs:
    """A row for each of `scene.missing(sent)`. Of the passages that state a value, the best speaks for it."""
    topics, missing, is_call = scene.topics, scene.missing(sent), scene.is_kind("call")
    held = {kind: scene.per_value(scene.is_kind(kind)) for kind in KINDS[1:]}
    rarity = 1 / np.maximum(scene.per_value(np.ones(len(sent))), 1)
    spoken = (held["user"] + held["assistant"] + held["call"] > 0) | scene.given
    calls_since: Array = np.cumsum(is_call[::-1])[::-1] - is_call
    topics_since = topics.signs["topics since"][scene.exchange]
    of_passages = {
        "on topic": scene.on_topic,
        "recent": -topics.signs["distance"][scene.exchange],
        "recent topic": -topics_since,
        "this visit": 1 - topics.signs["earlier visit"][scene.exchange],
        **{name: topics.signs[name][scene.exchange] for name in _OF_EXCHANGES},
        "recent call": -np.log1p(calls_since),
        "stated": 1 - scene.asks,
        "stands alone": -scene.size,
        "beside the message's": np.log1p(scene.per_passage(scene.given * rarity)),
        "beside what is sent": np.log1p(scene.per_passage(~missing * rarity)),
        "in data spoken of": np.log1p(scene.per_passage(spoken * rarity)) * scene.is_kind("record", "result"),
        "first call's topic": topics_since * is_call,
        **marked,
    }
    mentions = np.flatnonzero(missing[scene.value])
    mentions = mentions[np.argsort(scene.value[mentions], kind="stable")]
    firsts = np.flatnonzero(np.diff(scene.value[mentions], prepend=-1))
    best = np.maximum.reduceat(np.array(list(of_passages.values()))[:, scene.row[mentions]], firsts, axis=1)
    shape, last = np.maximum.reduceat(scene.shape[mentions], firsts), topics.exchanges[-1]
    of_the_call = {
        **topics.of_the_message,
        **{act: topics.asked.acts[act] for act in ("alternative", "comparison")},
        "was asked": bool(last.said) and last.last.asks,
        "was closed": last.last.acts["closing"] if last.said else 0,
        "just opened": last.shift,
        "just called": bool(last.tools),
        "topic has called": topics.signs["current topic has called"][0],
        "topic's age": math.log1p(topics.signs["unbroken"].sum()),
        "names": math.log1p(min(len(entities(topics.asked.text)), 6)),
        "length": math.log1p(min(len(topics.asked.terms), 20)),
        "others missing": math.log(len(firsts)),
    }
    return {
        **{name: np.full(len(firsts), float(own)) for name, own in of_the_call.items()},
        **dict(zip(of_passages, best, strict=True)),
        **{f"in {kind}": np.log1p(np.minimum(times[missing], 10)) for kind, times in held.items()},
        **{name: 1.0 * (shape == number) for number, name in enumerate(SHAPES) if number},
    }


def needs(scene: Scene, sent: Mask, marked: Signs) -> Array:
    """For each value, the share of what the answer needs that is expected to be lost without it."""
    need, missing = np.zeros(len(scene.values)), scene.missing(sent)
    if missing.any():
        need[missing] = networks()["needed"].chances(value_signs(scene, sent, marked))
    return np.asarray(np.maximum(need, np.maximum(_least_needs(scene, marked), _asked_for(scene, sent)) * missing))


def _asked_for(scene: Scene, sent: Mask) -> Array:
    """The identifiers that stand beside the message's cues, or that answered a question with one."""
    cues = scene.per_passage(scene.cues / np.maximum(scene.per_value(np.ones(len(sent))), 1))
    questions = np.bincount(scene.exchange, cues * scene.is_kind("user") * scene.asks)
    cues = cues * scene.is_kind("record", "result") + questions[scene.exchange] * scene.is_kind("assistant")
    is_identifier = np.bincount(scene.value, scene.shape == SHAPES.index("identifier"), len(scene.values)) > 0
    wanted = is_identifier & scene.missing(sent)
    shares = scene.per_value(cues / np.maximum(scene.per_passage(wanted), 1))
    return np.asarray(_ASKED_FOR * wanted * np.minimum(shares, 1))


def _least_needs(scene: Scene, marked: Signs) -> Array:
    """Needs that hold for any service, however unlike those that the network has seen.

    A topic goes on using the arguments of its calls, and the names and numbers that were said in it. And one that has
    made no call yet may be about what was last chosen from a list.
    """
    is_said, playing = scene.is_kind("user", "assistant"), marked["in play"] > 0
    arguments = scene.per_value(scene.is_kind("call") * marked["latest of its tool"] * scene.on_topic)
    named = scene.is_named * scene.per_value(is_said & (scene.on_topic > 0.5))
    newest = playing & (scene.unit == scene.unit[playing].max(initial=-1))
    chosen = (scene.per_value(newest) > 0) & (scene.per_value(is_said) > 0)
    is_open = 1 - scene.topics.signs["current topic has called"][0]
    return np.asarray(_LEAST_NEED * np.minimum(arguments + named + is_open * chosen / max(chosen.sum(), 1), 1))


def worth_sending(scene: Scene, sent: Mask, need: Array, price: float, stray: float) -> list[int]:
    """A greedy cover of the values, best first. A passage must bring more than it costs.

    Each token costs `price`. A passage of another topic also costs `stray` times the share of the prompt that it takes.
    """
    parent, off_topic = np.append(scene.parent, len(sent)), np.append(1 - scene.on_topic, 0)
    tokens, total = np.append(scene.tokens * ~sent, 0), float(scene.tokens @ sent) + _SMALLEST_PROMPT
    chosen, need = list[int](), need.copy()
    while True:
        gain, cost = (
            own + own[parent] + own[parent[parent]] for own in (np.append(scene.per_passage(need), 0), tokens)
        )
        useless = off_topic * np.maximum(1 - 2 * gain, 0)
        worth = gain / (cost * (price + stray * useless / (total + cost)) + 1e-9)
        if worth[row := int(worth.argmax())] < 1:
            return chosen
        chosen.append(row)
        total += cost[row]
        is_sent = np.zeros(len(tokens), bool)
        is_sent[[row, parent[row], parent[parent[row]]]] = True
        tokens[is_sent] = 0
        need[scene.value[is_sent[scene.row]]] = 0
