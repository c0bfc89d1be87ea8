"""`metadata`, which tags turns by rules or by a chat model."""

import json
import math
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from memtrial.strategies import Query, Services, Strategy, Turn, Whole
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.turn import NAME_TAG, application_tags
from memtrial.strategies.text.cues import IMPORTANT, INTENTS, intents, subject_terms
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.model_text import without_reasoning
from memtrial.strategies.text.words import fold, holds

_PROMPT = """Tag this message of a conversation. Reply with one JSON object alone, with these keys:
"priority": "high" if it will matter much later, else "low"
"intent": one of {intents}, other
"entities": a list of the names, identifiers and dates in it

Message: {text}"""
_QUOTED = 4000  # characters
_REPLY_TOKENS = 96
_HIGH_PRIORITIES = frozenset({"high", "urgent", "critical", "高", "紧急"})
_IN_PLAY = 4  # turns
_RARE_SHARE = 0.03
"""A word in so few of the turns names a thing, though it has no capital."""


class ModelTagger:
    def __init__(self, services: Services) -> None:
        services.require_chat()
        self._services = services

    def tags(self, text: str) -> dict[str, str]:
        """Empty if the call fails or its reply is no JSON object, which leaves the turn to the rules."""
        try:
            reply = self._services.complete(
                _PROMPT.format(intents=", ".join(INTENTS), text=text[:_QUOTED]), _REPLY_TOKENS
            )
            reply = without_reasoning(reply)
            return application_tags(json.JSONDecoder().raw_decode(reply, reply.index("{"))[0])
        except MemtrialError:
            raise
        except Exception:
            self._services.charge(llm_failures=1)
            return {}


class Metadata(Strategy):
    """Turns of high priority or an important intent, and those that share the query's intent or entities.

    A turn's `priority`, `intent` and `entities` tags are used where it has them; the rest comes from a tagger.
    Its rules are for English and Chinese. Rare words count as entities. A question with none uses the latest turns'.
    """

    def __init__(
        self,
        services: Services,
        tagger: Annotated[
            Literal["rules", "model"],
            Field(description="For turns without tags: `rules` (no LLM), or the chat `model`"),
        ] = "rules",
        turns: Annotated[int | None, Field(gt=0, description="At most this many turns (all that match)")] = None,
        important: Annotated[str, Field(description="The important intents, joined by +")] = "+".join(IMPORTANT),
    ) -> None:
        self._tagger = ModelTagger(services) if tagger == "model" else None
        self._limit = turns or sys.maxsize
        self._important = {fold(intent).strip() for intent in important.split("+")}
        self._turns: list[Whole] = []
        self._high: list[int] = []
        self._by_intent: defaultdict[str, list[int]] = defaultdict(list)
        self._by_entity: defaultdict[str, list[int]] = defaultdict(list)
        self._by_term: defaultdict[str, list[int]] = defaultdict(list)
        self._in_play: deque[frozenset[str]] = deque(maxlen=_IN_PLAY)
        self._tagged_values: set[str] = set()

    def observe(self, turn: Turn) -> None:
        if self._tagger and turn.tags.keys() <= {NAME_TAG} and turn.text:
            turn = replace(turn, tags={**turn.tags, **self._tagger.tags(turn.text)})
        position = len(self._turns)
        self._turns.append(Whole(turn.id))
        if fold(turn.tags.get("priority", "")).strip() in _HIGH_PRIORITIES:
            self._high.append(position)
        # A tool's field names ("price", "address") are nobody's intent.
        guessed = intents(turn.text) & {"error"} if turn.role == "tool" else intents(turn.text)
        for intent in self._tag_values(turn, "intent") or guessed:
            self._by_intent[intent].append(position)
        tagged = self._tag_values(turn, "entities")
        self._in_play.append(tagged or entities(turn.content))
        for entity in self._in_play[-1]:
            self._by_entity[entity].append(position)
        for term in () if tagged or turn.role == "tool" else subject_terms(turn.text):
            self._by_term[term].append(position)

    def recall(self, query: Query) -> Iterator[Whole]:
        folded = fold(query.search_text)
        named = {value for value in self._tagged_values if holds(folded, value)}
        # A follow-up such as "book it for 3" is about whatever was named last.
        about = (entities(query.search_text) | named) & self._by_entity.keys() or frozenset().union(*self._in_play)
        rare = len(self._turns) * _RARE_SHARE
        matches = [
            self._high,
            *(self._by_intent.get(intent, []) for intent in sorted(self._important)),
            *(self._by_intent.get(intent, []) for intent in sorted(intents(query.search_text) | named)),
            *(self._by_entity[entity] for entity in sorted(about)),
            *(
                found
                for term in sorted(subject_terms(query.search_text))
                if len(found := self._by_term.get(term, [])) <= rare
            ),
        ]
        scores: defaultdict[int, float] = defaultdict(float)
        for positions in filter(None, matches):
            rarity = math.log(1 + len(self._turns) / len(positions))
            for position in positions:
                scores[position] += rarity
        ranked = sorted(scores, key=lambda position: (scores[position], position), reverse=True)
        return (self._turns[position] for position in ranked[: self._limit])

    def _tag_values(self, turn: Turn, tag: str) -> frozenset[str]:
        values = frozenset(value.strip() for value in fold(turn.tags.get(tag, "")).split(",")) - {""}
        self._tagged_values |= values
        return values
