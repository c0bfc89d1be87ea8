"""The chance that a recent turn holds something that the answer needs, and that no later turn holds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from memtrial.strategies.builtin.fusion.records import records_in_play
from memtrial.strategies.builtin.fusion.topics import Exchange, Utterance
from memtrial.strategies.engine.selection import Excerpt, Whole
from memtrial.strategies.engine.services import Services
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.cues import subject_terms
from memtrial.strategies.text.entities import entities

_RECORDS_AHEAD = 1
_ALTERNATIVES_AHEAD = 3
_ASKS_FOR_MORE = 0.25
_ASKS_TO_COMPARE = 0.35


@dataclass(frozen=True, slots=True)
class Candidate:
    """What a user or the assistant said, or a call with its results cut to the records in play."""

    kind: str
    distance: int
    """In exchanges. 0 for the last."""
    selections: list[Whole | Excerpt]
    least: list[Whole | Excerpt]
    """What to send if there is no room for that: a result's records that have been spoken of."""
    tokens: int
    same_topic: float
    signs: dict[str, float]


class _Later:
    """What follows the turn at hand, as the turns are gone through from the newest."""

    def __init__(self, asked: Utterance) -> None:
        self.texts = [asked.text]
        self.terms = set(asked.terms)
        self.entities = set(entities(asked.text))
        self.tools: list[str] = []

    def add(self, text: str) -> None:
        self.terms |= subject_terms(text)
        self.entities |= entities(text)


def candidates(
    exchanges: Sequence[Exchange], asked: Utterance, opens_a_topic: float, services: Services, *, whole_results: bool
) -> Iterator[Candidate]:
    """Newest first."""
    likeness = [max((float(said.vector @ asked.vector) for said in e.utterances), default=0) for e in exchanges]
    replies = [services.turn_tokens(t) for e in exchanges for t in e.turns if t.role == "assistant" and t.text]
    verbosity = math.log(min(sum(replies) / (len(replies) or 1), 150) + 10) - 4
    has_tools, later, shifts_since = any(e.tools for e in exchanges), _Later(asked), 0.0
    unbroken = 1.0
    for distance, exchange in enumerate(reversed(exchanges)):
        same_topic = unbroken * (1 - opens_a_topic)
        common = {
            "always": 1,
            "last": distance == 0,
            "last but one": distance == 1,
            "distance": math.log1p(distance),
            "first": distance == len(exchanges) - 1,
            "opened a topic": exchange.shift,
            "same topic": same_topic,
            "new topic": opens_a_topic,
            "topics since": min(shifts_since, 3),
            "exchange alike": likeness[-1 - distance],
            "most alike": likeness[-1 - distance] - max(likeness),
            "more alike than the last": likeness[-1 - distance] - likeness[-1],
            "has tools": has_tools,
            "verbosity": verbosity,
            "verbose and likest": verbosity * (likeness[-1 - distance] - max(likeness)),
            **{act: asked.acts[act] for act in ("whole", "recollection", "follow-up", "closing")},
        }
        for unit in reversed(_units(exchange.turns)):
            own: dict[str, float]
            selections: list[Whole | Excerpt]
            if unit[0].tool_calls:
                ahead = _records_ahead(asked, same_topic)
                selections = _step(unit, later, None if whole_results else ahead)
                least = selections if whole_results or ahead == 0 else _step(unit, later, 0)
                kind, own = "step", {"same tool since": any(call.name in later.tools for call in unit[0].tool_calls)}
            elif said := exchange.said.get(unit[0].id):
                least = selections = [Whole(unit[0].id)]
                kind, own = (
                    unit[0].role,
                    {"asks": said.asks, "alike": float(said.vector @ asked.vector), "closes": said.acts["closing"]},
                )
            else:
                continue
            shown = {s.turn_id: " ".join(s.parts) for s in selections if isinstance(s, Excerpt)}
            text = "\n".join(shown.get(turn.id, turn.content) for turn in unit)
            tokens = sum(
                services.count_tokens(shown[t.id]) + 8 if t.id in shown else services.turn_tokens(t) for t in unit
            )
            signs = {**common, **own, **_content_signs(text, tokens, asked, later, same_topic)}
            yield Candidate(kind, distance, selections, least, tokens, same_topic, signs)
            later.add(text)
            later.texts.append(unit[0].text)
            later.tools += [call.name for call in unit[0].tool_calls]
        unbroken *= 1 - exchange.shift
        shifts_since += exchange.shift


def _units(turns: Sequence[Turn]) -> list[list[Turn]]:
    units: list[list[Turn]] = []
    for are_results, run in groupby(turns, key=lambda turn: turn.role == "tool"):
        if not are_results:
            units += [[turn] for turn in run]
        elif units and units[-1][0].tool_calls:
            units[-1] += run
    return units


def _records_ahead(asked: Utterance, same_topic: float) -> int | None:
    """How many records that nobody has spoken of may be wanted next. None for all."""
    if same_topic < 0.3:
        return 0
    if asked.acts["comparison"] > _ASKS_TO_COMPARE:
        return None
    return _ALTERNATIVES_AHEAD if asked.acts["alternative"] > _ASKS_FOR_MORE else _RECORDS_AHEAD


def _step(unit: Sequence[Turn], later: _Later, ahead: int | None) -> list[Whole | Excerpt]:
    since = [text for text in reversed(later.texts) if text]
    results = [Whole(turn.id) if ahead is None else records_in_play(turn, since, ahead) for turn in unit[1:]]
    return [*results, Whole(unit[0].id)]


def _content_signs(text: str, tokens: int, asked: Utterance, later: _Later, same_topic: float) -> dict[str, float]:
    terms, named = subject_terms(text), entities(text)
    new_terms, new_names = (
        math.log1p(min(len(terms - later.terms), 12)),
        math.log1p(min(len(named - later.entities), 6)),
    )
    return {
        "tokens": math.log(min(tokens, 400)) - 3,
        "shares words": len(terms & asked.terms) / (len(asked.terms) + 2),
        "new terms": new_terms,
        "new share": len(terms - later.terms) / (len(terms) + 1),
        "new names": new_names,
        "any new name": bool(new_names),
        "new names, same topic": new_names * same_topic,
        "names": math.log1p(min(len(named), 6)),
        "calls since": math.log1p(len(later.tools)),
        "call since, same topic": bool(later.tools) * same_topic,
    }
