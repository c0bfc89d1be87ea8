"""Which of a scene's passages are sent: some by rule, and others for the values that they state."""

from bisect import bisect
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from memtrial.strategies.builtin.fusion.ledger import PLACEHOLDER_TOKENS
from memtrial.strategies.builtin.fusion.needs import marks, needs, worth_sending
from memtrial.strategies.builtin.fusion.records import cut_to
from memtrial.strategies.builtin.fusion.scene import Mask, Scene
from memtrial.strategies.engine.selection import Excerpt, Stub, Whole

_ON_TOPIC = 0.5
_MAYBE_ON_TOPIC = 0.3
_TALK_EXCHANGES = 12
_TOKEN_PRICE = 1e-5
_STRAY_PRICE = 0.2
_ALTERNATIVES_AHEAD = 3
_ASKS_FOR_MORE = 0.25
_ASKS_TO_COMPARE = 0.35
_CORRECTS = 0.3
_WORDS_OF_A_RETURN = 2
_ASIDES = 3
_LONG_TALK = 120
_CLEARLY_LIKER = 0.15
"""By how much an earlier exchange must be more like the request than the last is, to be what it refers to."""


class Choice:
    """`whole` are the turns that are sent in any case, and `off` the parts of `focus` that are turned off."""

    def __init__(self, scene: Scene, whole: Collection[str], off: Collection[str] = ()) -> None:
        self._scene, self._off = scene, off
        self._distance = len(scene.topics.exchanges) - 1 - scene.exchange
        self.marked = marks(scene)
        self._said = scene.is_kind("message", "user", "assistant")
        self.core: Mask = np.array([unit.turns[0].id in whole for unit in scene.units])[scene.unit]
        """What comes first under any budget."""
        self.core |= self._said & (self._distance == 0)
        self.core[scene.with_parents(self._records_in_play())] = True
        self.by_rule: Mask = self.core | self._talk()

    def selections(self, prices: float, budget: int | None) -> Iterator[Whole | Excerpt | Stub]:
        """Best first. `prices` scales what a passage must bring to be sent for its values."""
        scene, whole_results = self._scene, "records" in self._off
        rows = self._with_its_values(self.by_rule, prices)
        if budget is not None and self._size(self._truthful(rows)) > budget:
            # The topic's talk doesn't all fit, so the values that it states go before it.
            rows = scene.with_parents([*self._with_its_values(self.core, prices), *rows])
            yield from _selections(scene, self._fitting(rows, budget), whole_results=whole_results)
            # Packing takes whatever fits, and so would part messages from their replies.
            rest = [row for row in rows if not self._said[row] or scene.topics.in_a_loop]
            yield from _selections(scene, rest, whole_results=whole_results)
        else:
            yield from _selections(scene, self._truthful(rows), whole_results=whole_results)

    def _fitting(self, rows: list[int], budget: int) -> list[int]:
        """As many of the first as fit. One that would take half of the budget doesn't hold up the others."""
        scene = self._scene
        rows = [row for row in rows if scene.tokens[scene.with_parents([row])].sum() < budget / 2]

        def size_through(last: int) -> float:
            return self._size(self._truthful(rows[: last + 1]))

        return self._truthful(rows[: bisect(range(len(rows)), float(budget), key=size_through)])

    def _size(self, rows: list[int]) -> float:
        """About what they take of a budget. A unit that follows its neighbour needs no placeholder."""
        neighbours = np.count_nonzero(np.diff(np.unique(self._scene.unit[rows])) == 1)
        return float(self._scene.tokens[rows].sum() - PLACEHOLDER_TOKENS * (neighbours + 1))

    def _with_its_values(self, sent: Mask, prices: float) -> list[int]:
        scene = self._scene
        valued = worth_sending(
            scene, sent, needs(scene, sent, self.marked), _TOKEN_PRICE * prices, _STRAY_PRICE * prices
        )
        if "carry-over" in self._off:
            valued = [row for row in valued if scene.on_topic[row] > _ON_TOPIC]
        return scene.with_parents([*np.flatnonzero(sent)[::-1].tolist(), *self._corrections(sent, valued), *valued])

    def _truthful(self, rows: list[int]) -> list[int]:
        """A reply must not seem to answer another message than it did, so there it brings the start of its own."""
        scene, added = self._scene, []
        asking = set(scene.unit[rows][scene.asks[rows] > 0].tolist())
        for before, after in pairwise(sorted(set(scene.unit[rows].tolist()))):
            between = [unit for unit in range(before + 1, after) if scene.units[unit].turns[0].role == "user"]
            roles = scene.units[before].turns[0].role, scene.units[after].turns[0].role
            if between and roles == ("user", "assistant"):
                added.append(between[-1])
            elif between and roles == ("assistant", "user") and before in asking:
                added.append(between[0])
        firsts = [scene.starts[unit] + min(1, len(scene.units[unit].passages) - 1) for unit in added]
        return scene.with_parents([*rows, *firsts])

    def _talk(self) -> Mask:
        """What was said on the topic at hand, and a long answer that the request names."""
        scene, topics = self._scene, self._scene.topics
        on_topic = ((scene.on_topic > _ON_TOPIC) | ("topics" in self._off)) & (self._distance < _TALK_EXCHANGES)
        alike = np.array([exchange.likeness_to(topics.asked) for exchange in topics.exchanges[::-1][:_TALK_EXCHANGES]])
        named = self._said & (self._distance == alike.argmax())
        said = on_topic | (named & (alike.max() - alike[0] > _CLEARLY_LIKER and scene.tokens @ named > _LONG_TALK))
        return np.asarray(np.where(self._said, said, on_topic & ("repeats" in self._off)))

    def _listing_in_play(self) -> Mask:
        """The records of the topic's newest step that lists any."""
        scene = self._scene
        records = scene.is_kind("record") & (scene.on_topic > _MAYBE_ON_TOPIC) & (self._distance < _TALK_EXCHANGES)
        return np.asarray(records & (scene.unit == scene.unit[records].max(initial=-1)))

    def _records_in_play(self) -> list[int]:
        acts = self._scene.topics.asked.acts
        ahead = _ALTERNATIVES_AHEAD if acts["alternative"] > _ASKS_FOR_MORE else 1
        wanted = (self.marked["in play"] > 0) | (self.marked["next"] >= 1 / ahead)
        return np.flatnonzero(self._listing_in_play() & (wanted | (acts["comparison"] > _ASKS_TO_COMPARE))).tolist()

    def _corrections(self, sent: Mask, valued: list[int]) -> list[int]:
        """What the user went on to correct in a value's topic.

        A correction may also come as an aside, in any words. So a statement that the message returns to brings the
        user's newest statements of a name or a number.
        """
        scene = self._scene
        rows = np.array([*np.flatnonzero(sent), *valued], int)
        corrections = np.flatnonzero((self.marked["correction"] > _CORRECTS) & ~sent)
        linked = scene.topics.linked[np.ix_(scene.exchange[corrections], scene.exchange[rows])] > 0.5
        found: list[int] = corrections[(linked & (corrections[:, None] > rows)).any(axis=1)][::-1].tolist()
        states = scene.is_kind("user") & (scene.asks == 0) & (scene.per_passage(scene.is_named) > 0)
        returned_to = np.flatnonzero(states & (scene.per_passage(scene.cues) >= _WORDS_OF_A_RETURN))
        later = np.flatnonzero(
            states & ~sent & (np.arange(len(sent)) > (returned_to[-1] if returned_to.size else len(sent)))
        )
        return [*found, *later[::-1][:_ASIDES].tolist()]


def _selections(scene: Scene, rows: list[int], *, whole_results: bool) -> Iterator[Whole | Excerpt | Stub]:
    by_turn: dict[str, list[int]] = {}
    for row in rows:
        by_turn.setdefault(scene.passages[row].turn.id, []).append(row)
    for turn_id, own in by_turn.items():
        unit, turn = scene.units[scene.unit[own[0]]], scene.passages[own[0]].turn
        parts = tuple(text for row in own if (text := scene.passages[row].text))
        if turn.tool_calls:
            yield from (Stub(result.id, ()) for result in unit.turns[1:] if result.id not in by_turn)
        if len(own) == sum(passage.turn is turn for passage in unit.passages) or (
            whole_results and turn.role == "tool"
        ):
            yield Whole(turn_id)
        else:
            yield cut_to(turn, parts) if turn.role == "tool" else Excerpt(turn_id, parts)
