"""What is known at one model call: the recent turns' passages in one table, and how each stands to the message."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memtrial.strategies.builtin.fusion.acts import Utterance
from memtrial.strategies.builtin.fusion.ledger import KINDS, Kind, Unit, values
from memtrial.strategies.builtin.fusion.network import Array, Signs, networks
from memtrial.strategies.builtin.fusion.relevance import exchange_signs, message_signs, together
from memtrial.strategies.builtin.fusion.topics import Context, Exchange

Mask = NDArray[np.bool_]


class Topics:
    """The exchanges, oldest first. In a loop, the message at hand is the last one's own."""

    def __init__(self, exchanges: Sequence[Exchange], asked: Utterance, *, in_a_loop: bool) -> None:
        self.exchanges = exchanges
        self.asked = asked
        self.in_a_loop = in_a_loop
        self.linked = together(exchanges)
        opens = 0.0 if in_a_loop else Context(exchanges).opens_a_topic(asked)
        self.of_the_message = message_signs(exchanges, asked, opens, in_a_loop=in_a_loop)
        self.signs: Signs = {name: np.full(len(exchanges), float(own)) for name, own in self.of_the_message.items()}
        self.signs |= exchange_signs(exchanges, asked, opens, self.linked)

    def on_topic(self) -> Array:
        return networks()["on topic"].chances(self.signs)


class Scene:
    """A row for each passage, oldest first. `given` is the end of the prompt, which is sent in any case."""

    def __init__(self, topics: Topics, units: Sequence[tuple[int, Unit]], given: str) -> None:
        self.topics = topics
        self.units = [unit for _, unit in units]
        self.turns = {turn.id: turn for unit in self.units for turn in unit.turns}
        self.passages = [passage for unit in self.units for passage in unit.passages]
        sizes = [len(unit.passages) for unit in self.units]
        self.starts = np.cumsum([0, *sizes])
        self.unit = np.repeat(np.arange(len(units)), sizes)
        self.exchange = np.array([exchange for exchange, _ in units])[self.unit]
        self.on_topic = topics.on_topic()[self.exchange]
        kind, self.tokens, parent, self.asks, self.size = np.concatenate([unit.table for unit in self.units]).T
        self._kind = kind.astype(int)
        self.parent = np.where(parent < 0, len(parent), parent + self.starts[self.unit]).astype(int)
        """A passage without one points past the last row."""
        row, value, self.shape = np.concatenate([unit.mentions for unit in self.units]).T
        self.row = row + np.repeat(self.starts[:-1], [len(unit.mentions) for unit in self.units])
        """For each mention of a value, as `value` and `shape` are."""
        self.values, self.value = np.unique(value, return_inverse=True)
        self.is_named = np.bincount(self.value, self.shape, len(self.values)) > 0
        """For each value: whether it is a name, a number or a code."""
        self.given = np.isin(self.values, list(values(given)))
        self.cues: Mask = self.given & (self.per_value(topics.signs["unbroken"][self.exchange] > 0.5) == 0)
        """The message's words that the running topic lacks, and that may therefore point to an earlier one."""

    def is_kind(self, *kinds: Kind) -> Mask:
        return np.asarray(np.array([kind in kinds for kind in KINDS])[self._kind])

    def per_value(self, of_passages: Array | Mask) -> Array:
        """The sum over the passages that state it."""
        return np.bincount(self.value, of_passages[self.row], len(self.values)).astype(float)

    def per_passage(self, of_values: Array | Mask) -> Array:
        """The sum over the values that it states."""
        return np.bincount(self.row, of_values[self.value], len(self.passages)).astype(float)

    def missing(self, sent: Mask) -> Mask:
        """The values that neither these passages nor the end of the prompt state."""
        return np.asarray((self.per_value(sent) == 0) & ~self.given)

    def with_parents(self, rows: Sequence[int]) -> list[int]:
        found = []
        for row in rows:
            while row < len(self.passages):
                found.append(row)
                row = int(self.parent[row])
        return list(dict.fromkeys(found))
