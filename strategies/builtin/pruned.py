import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field

from memtrial.strategies import Note, Query, Selection, Services, Strategy, Turn
from memtrial.strategies.engine.registry import ChildMemory, Part
from memtrial.strategies.text.cues import importance, intents
from memtrial.strategies.text.words import terms

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhd])", value)):
        raise ValueError("write a duration as 90s, 30m, 12h or 7d")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


class Pruned(Strategy):
    """Any memory, rid of expired turns and, past a maximum, of the least relevant.

    Relevance is an important intent, then the words shared with the last three user turns, then recency.
    """

    def __init__(
        self,
        services: Services,
        memory: Annotated[Part, Field(description="The strategy to prune")] = "vector",
        items: Annotated[int, Field(gt=0, description="The most turns to hold")] = 100,
        ttl: Annotated[
            timedelta | None, BeforeValidator(_duration), Field(description="Lifetime on the dialogue's clock: 30m, 7d")
        ] = None,
    ) -> None:
        self._memory = ChildMemory(memory, services)
        self.offers_fetch = self._memory.offers_fetch
        self._items = items
        self._ttl = ttl
        self._groups: list[list[Turn]] = []  # A tool call and its results stay or go together.
        self._asked: deque[tuple[str, ...]] = deque(maxlen=3)

    def observe(self, turn: Turn) -> None:
        if turn.role == "tool" and self._groups:
            self._groups[-1].append(turn)
        else:
            self._groups.append([turn])
        if turn.role == "user":
            self._asked.append(terms(turn.text))
        self._memory.observe(turn)
        if doomed := self._expired(turn.time):
            self._drop(doomed)
        if doomed := self._surplus():
            self._drop(doomed)

    def recall(self, query: Query) -> Iterator[Selection]:
        expired = self._expired(query.time)
        return (
            found for found in self._memory.recall(query) if isinstance(found, Note) or found.turn_id not in expired
        )

    def _expired(self, now: datetime | None) -> set[str]:
        if self._ttl is None or now is None:
            return set()
        old = (group for group in self._groups if group[-1].time is not None and now - group[-1].time > self._ttl)
        return {turn.id for group in old for turn in group}

    def _surplus(self) -> set[str]:
        excess = sum(map(len, self._groups)) - self._items
        if excess <= 0:
            return set()
        asked = {term for question in self._asked for term in question}

        def relevance(group: list[Turn]) -> tuple[bool, float]:
            words = {term for turn in group for term in terms(turn.content)}
            return bool(importance(intents(group[0].text))), len(words & asked) / (len(words) or 1)

        doomed: set[str] = set()
        # The newest group stays: its results may be still to come.
        for group in sorted(self._groups[:-1], key=relevance):
            if len(doomed) >= excess:
                break
            doomed.update(turn.id for turn in group)
        return doomed

    def _drop(self, turn_ids: set[str]) -> None:
        self._groups = [group for group in self._groups if group[0].id not in turn_ids]
        self._memory.forget(turn_ids)
