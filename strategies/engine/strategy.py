"""The strategy interface."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice
from typing import Protocol, runtime_checkable

from memtrial.strategies.engine.selection import Selection
from memtrial.strategies.messages.turn import Turn


class Tuned:
    """In a parameter's `Annotated`: the values to try beside its default."""

    def __init__(self, *values: object) -> None:
        self.values = values


@dataclass(frozen=True, slots=True)
class Query:
    """What a model call is about, for a memory to recall by."""

    text: str
    """The user's message that the model is working on."""
    time: datetime | None = None
    step: str = ""
    """At a later call of a tool loop, the start of the newest calls and results. They are sent in any case."""
    newest: tuple[Turn, ...] = field(default=(), compare=False)
    """The end of the prompt, which has not been observed yet."""

    @property
    def search_text(self) -> str:
        """What to search by. In a loop, the newest step says more than the task does."""
        return f"{self.step}\n{self.text[: len(self.step)]}" if self.step else self.text


@runtime_checkable
class Memory(Protocol):
    """What a strategy implements. One instance serves one dialogue."""

    def observe(self, turn: Turn) -> None:
        """Take in the dialogue's next turn."""

    def recall(self, query: Query) -> Iterable[Selection]:
        """What the model should see for this query, best first. May be lazy; must not change later recalls."""


@runtime_checkable
class Forgetful(Protocol):
    """A memory that can drop turns in place. Pruning rebuilds any other from the turns that remain."""

    def forget(self, turn_ids: Collection[str]) -> None: ...


class Strategy(ABC):
    """An optional base that gives a memory its async forms."""

    @abstractmethod
    def observe(self, turn: Turn) -> None:
        """Take in the dialogue's next turn."""

    @abstractmethod
    def recall(self, query: Query) -> Iterable[Selection]:
        """What the model should see for this query, best first. May be lazy; must not change later recalls."""

    async def aobserve(self, turn: Turn) -> None:
        """`observe`, by default in a thread."""
        await asyncio.to_thread(self.observe, turn)

    async def arecall(self, query: Query) -> Iterable[Selection]:
        """`recall`, by default in a thread as far as its first selection."""
        return await asyncio.to_thread(_started, self, query)


def offers_fetch(memory: Memory) -> bool:
    """Whether its stubs give ids, which are of use only if the model also gets the fetch tool."""
    return bool(getattr(memory, "offers_fetch", False))


async def recall_async(memory: Memory, query: Query) -> Iterable[Selection]:
    """Recall from any memory without blocking the event loop."""
    if isinstance(memory, Strategy):
        return await memory.arecall(query)
    return await asyncio.to_thread(_started, memory, query)


def _started(memory: Memory, query: Query) -> Iterable[Selection]:
    # A lazy recall does its embedding and searching before the first selection.
    selections = iter(memory.recall(query))
    return chain(list(islice(selections, 1)), selections)
