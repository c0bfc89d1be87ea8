"""`store`, `profile` and `warmup`, which remember a user across threads."""

import json
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from memtrial.strategies import Excerpt, Note, Query, Selection, Services, Strategy, Turn
from memtrial.strategies.builtin.long_term.memories import Archive, StoredMemories, StoredMemory
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.facts import facts
from memtrial.strategies.text.model_text import without_reasoning
from memtrial.strategies.text.words import fold, terms

_PROMPT = """List the lasting facts and preferences that the writer of this message states about themselves. Reply \
with one JSON object alone, from a short subject to the fact, or with {{}} if there are none. To correct a fact, reuse \
its subject.

Known subjects: {subjects}

Message: {text}"""
_QUOTED = 4000  # characters
_SUBJECTS_SHOWN = 50


class StoreRecall(Strategy):
    """The user's turns from every visit that are nearest the query, read from the store for each query."""

    def __init__(
        self, services: Services, turns: Annotated[int | None, Field(gt=0, description="How many turns (5)")] = None
    ) -> None:
        self._archive = Archive(services)
        self._limit = services.count_limit(turns, 5)

    def observe(self, turn: Turn) -> None:
        self._archive.add(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._archive.forget(turn_ids)

    def recall(self, query: Query) -> Iterator[Selection]:
        return islice(self._archive.nearest(query.search_text), self._limit)


class Profile(Strategy):
    """What the user has said of themselves in any visit. A later statement on a subject replaces the earlier one."""

    def __init__(
        self,
        services: Services,
        extractor: Annotated[
            Literal["rules", "model"],
            Field(description="`rules` (no LLM), or the chat `model`, once for each user turn"),
        ] = "rules",
        facts: Annotated[int | None, Field(gt=0, description="How many facts (20)")] = None,
    ) -> None:
        self._by_model = extractor == "model" and bool(services.require_chat())
        self._services = services
        self._stored = StoredMemories(services, "facts")
        self._limit = services.count_limit(facts, 20)

    def observe(self, turn: Turn) -> None:
        if turn.role == "user" or turn.speaker:
            self._stored.keep(turn, self._describe)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._stored.forget(turn_ids)

    def recall(self, query: Query) -> Iterator[Selection]:
        """Those that share words with the query come first, then the newest."""
        asked = set(terms(query.text))
        newest_first = [
            (kept, kept.value["facts"][subject]) for (_, subject), kept in reversed(self._current().items())
        ]
        for kept, said in islice(
            sorted(newest_first, key=lambda f: -len(asked & {*terms(" ".join(f[1]))})), self._limit
        ):
            if kept.turn_id and kept.value["verbatim"]:
                yield Excerpt(kept.turn_id, tuple(said))
            else:
                yield Note(self._stored.quote(kept, " ".join(said)))

    def _current(self) -> dict[tuple[str, str], StoredMemory]:
        current: dict[tuple[str, str], StoredMemory] = {}
        for kept in self._stored.read():
            for subject in kept.value["facts"]:
                current.pop((kept.value["who"], subject), None)
                current[kept.value["who"], subject] = kept
        return current

    def _describe(self, turn: Turn) -> dict[str, Any]:
        written = self._ask_the_model(turn) if self._by_model else None
        found = facts(turn.text) if written is None else written
        return {"facts": found, "verbatim": written is None} if found else {}

    def _ask_the_model(self, turn: Turn) -> dict[str, list[str]] | None:
        """None if the call fails or its reply is no JSON object, which leaves the turn to the rules."""
        known = ", ".join([subject for _, subject in self._current()][-_SUBJECTS_SHOWN:]) or "none"
        try:
            reply = self._services.complete(_PROMPT.format(subjects=known, text=turn.text[:_QUOTED]), 128)
            reply = without_reasoning(reply)
            found = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]
            return {fold(subject).strip(): [f"{subject}: {fact}"] for subject, fact in found.items() if fact}
        except MemtrialError:
            raise
        except Exception:
            self._services.charge(llm_failures=1)
            return None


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
