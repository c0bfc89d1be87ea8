from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn
from memtrial.strategies.long_term.archive import Archive


class Warmup(Strategy):
    """The earlier visits' turns that relate to how this visit opens. They are then held, with no further read."""

    def __init__(
        self,
        services: Services,
        turns: Annotated[int | None, Field(gt=0, description="How many turns (10)")] = None,
        opening: Annotated[int, Field(gt=0, description="The user turns that make up a visit's opening")] = 3,
        gap: Annotated[float, Field(gt=0, le=1e6, description="Minutes of silence that start a new visit")] = 30,
    ) -> None:
        self._archive = Archive(services)
        self._limit = services.count_limit(turns, 10)
        self._opening_turns = opening
        self._gap = timedelta(minutes=gap)
        self._last: tuple[str | None, datetime | None] = (None, None)
        self._visit: set[str] = set()
        self._opening: list[str] = []
        self._held: dict[tuple[str, bool], list[Selection]] = {}

    def observe(self, turn: Turn) -> None:
        if turn.visit != self._last[0] or self._after_a_gap(turn.time):
            self._visit, self._opening, self._held = set(), [], {}
        self._last = turn.visit, turn.time
        self._visit.add(turn.id)
        if turn.role == "user" and len(self._opening) < self._opening_turns:
            self._opening.append(turn.text)
        self._archive.add(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._archive.forget(turn_ids)
        self._held = {}

    def recall(self, query: Query) -> list[Selection]:
        anew = self._after_a_gap(query.time)
        text = query.text if anew else "\n".join([*self._opening, query.text][: self._opening_turns])
        if (text, anew) not in self._held:
            related = self._archive.nearest(text, lambda kept: anew or kept.turn_id not in self._visit)
            self._held = {(text, anew): list(islice(related, self._limit))}
        return self._held[text, anew]

    def _after_a_gap(self, time: datetime | None) -> bool:
        return time is not None and self._last[1] is not None and time - self._last[1] > self._gap
