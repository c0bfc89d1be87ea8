"""`fusion`, which joins a short-term memory (`focus`) and a long-term one (`hybrid`)."""

import asyncio
import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Excerpt, Note, Query, Selection, Services, Strategy, Stub, Tuned, Turn, Whole
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import ChildMemory, Part
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.pieces import pieces_in

DEFAULT_TOKENS = 1000


class Fusion(Strategy):
    """A short-term and a long-term memory, taking turns in proportion to their weights: the "after"."""

    def __init__(
        self,
        services: Services,
        short: Annotated[Part, Field(description="The short-term memory")] = "focus",
        long: Annotated[Part, Field(description="The long-term memory")] = "hybrid",
        short_weight: Annotated[float, Field(ge=0, description="Its share of the selections; 0 turns it off")] = 0.6,
        long_weight: Annotated[float, Field(ge=0, description="Its share of the selections; 0 turns it off")] = 0.4,
        turns: Annotated[int | None, Field(gt=0, description="At most this many selections (all)")] = None,
        evict: Annotated[
            float,
            Tuned(0.5),
            Field(
                ge=0,
                lt=1,
                description="For prompt caches: only append; when the budget (or 1,000) is full, free this share",
            ),
        ] = 0.0,
    ) -> None:
        chosen = [(part, weight) for part, weight in ((short, short_weight), (long, long_weight)) if weight]
        if not chosen:
            raise MemtrialError("fusion needs short_weight or long_weight above 0")
        self._parts = [ChildMemory(part, services) for part, _ in chosen]
        self.offers_fetch = any(part.offers_fetch for part in self._parts)
        self._weights = [weight for _, weight in chosen]
        self._limit = turns
        self._steps = Steps(services, evict, self._recall_afresh) if evict else None

    def observe(self, turn: Turn) -> None:
        for part in self._parts:
            part.observe(turn)
        if self._steps:
            self._steps.observe(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        for part in self._parts:
            part.forget(turn_ids)
        if self._steps:
            self._steps.forget(turn_ids)

    def recall(self, query: Query) -> Iterator[Selection]:
        return reversed(self._steps.selections) if self._steps else self._recall_afresh(query)

    def _recall_afresh(self, query: Query) -> Iterator[Selection]:
        return self._merge([part.recall(query) for part in self._parts])

    async def arecall(self, query: Query) -> Iterator[Selection]:
        if self._steps:
            return self.recall(query)
        return self._merge(await asyncio.gather(*(part.arecall(query) for part in self._parts)))

    def _merge(self, recalls: Sequence[Iterable[Selection]]) -> Iterator[Selection]:
        given: set[Selection] = set()

        def queued(recall: Iterable[Selection], weight: float) -> Iterator[tuple[float, Selection]]:
            return zip((rank / weight for rank in count(1)), recall, strict=False)

        def unseen(selections: Iterable[tuple[float, Selection]]) -> Iterator[Selection]:
            for _, selection in selections:
                if selection not in given:
                    given.add(selection)
                    yield selection

        merged = heapq.merge(*map(queued, recalls, self._weights), key=lambda entry: entry[0])
        return islice(unseen(merged), self._limit)


class Steps:
    """Appends turns until the budget is full, then recalls afresh for the last question and keeps a share of it."""

    def __init__(self, services: Services, evict: float, recall: Callable[[Query], Iterable[Selection]]) -> None:
        self._limit = services.budget or DEFAULT_TOKENS
        self._kept_tokens = int(self._limit * (1 - evict))
        self._recall = recall
        self._history = History(services.count_tokens, dates=services.dates)
        self._asked = Query("")
        self._tokens = 0
        self.selections: list[Selection] = []
        """Oldest first."""

    def observe(self, turn: Turn) -> None:
        # A loop may never reach a reply, so it is cut between its steps.
        if turn.tool_calls and self._tokens > self._limit and self._history.turns[-1].role == "tool":
            self._evict(replace(self._asked, step=turn.content))
        self._history.append(turn)
        self._tokens += self._history.tokens[-1]
        self.selections.append(Whole(turn.id))
        if turn.role == "user":
            self._asked = Query(turn.text, turn.time)
        elif self._tokens > self._limit and not turn.tool_calls and turn.role != "tool":
            self._evict(self._asked)

    def forget(self, turn_ids: Collection[str]) -> None:
        survivors = [turn for turn in self._history.turns if turn.id not in turn_ids]
        self._history = History(self._history.count_tokens, dates=self._history.dates)
        for turn in survivors:
            self._history.append(turn)
        self.selections = [s for s in self.selections if not isinstance(s, Note) and s.turn_id not in turn_ids]
        self._tokens = pack(self._history, self.selections, None).tokens

    def _evict(self, query: Query) -> None:
        known = filter(self._is_known, self._recall(query))
        context = pack(
            self._history, known, self._kept_tokens, follows=Turn("", "assistant" if query.step else "user", "")
        )
        self._tokens = context.tokens
        self.selections = [
            Note(note.text, [self._history.turns[position].id for position in note.sources]) for note in context.notes
        ]
        for position in context.turns:
            turn, excerpt = self._history.turns[position], context.excerpts.get(position)
            if excerpt is None:
                self.selections.append(Whole(turn.id))
            elif excerpt.stub:
                self.selections.append(Stub(turn.id))
            else:
                self.selections.append(Excerpt(turn.id, pieces_in(turn.text, excerpt.text)))

    def _is_known(self, selection: Selection) -> bool:
        return isinstance(selection, Note) or selection.turn_id in self._history.positions
