"""What a user has said that holds for the rest of a conversation: instructions, constraints, facts of their own."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from memtrial.strategies.builtin.fusion.acts import Utterance, acts_of
from memtrial.strategies.engine.selection import Excerpt, Whole
from memtrial.strategies.engine.services import Services
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.cues import asks
from memtrial.strategies.text.embedders import Vectors
from memtrial.strategies.text.pieces import pieces

_SURE = 0.42
_POSSIBLE = 0.3
_BEARS_ON = 0.2
"""The similarity to a request from which a possible instruction is sent with it."""
_MOST = 8
_SENTENCES_AT_EACH_END = 4
_SHORT_TURN = 200


class _Statement(NamedTuple):
    selection: Whole | Excerpt
    vector: Vectors
    score: float


class Standing:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._unread: list[tuple[Turn, Utterance]] = []
        self._statements: list[_Statement] = []

    def observe(self, turn: Turn, said: Utterance) -> None:
        self._unread.append((turn, said))

    def forget(self, turn_ids: Collection[str]) -> None:
        self._unread = [(turn, said) for turn, said in self._unread if turn.id not in turn_ids]
        self._statements = [kept for kept in self._statements if kept.selection.turn_id not in turn_ids]

    def bearing_on(self, asked: Utterance, *, has_room: bool) -> Iterator[Whole | Excerpt]:
        """The sure ones, whatever is asked, and the possible ones that are near the request or have room."""
        self._read()
        ranked = []
        for number, kept in enumerate(self._statements):
            similarity = float(kept.vector @ asked.vector)
            if kept.score >= _SURE or similarity >= _BEARS_ON or has_room:
                ranked.append((kept.score + similarity, number))
        return (self._statements[number].selection for _, number in sorted(ranked, reverse=True)[:_MOST])

    def _read(self) -> None:
        """Sentence by sentence, as an instruction is often an aside. A backlog is embedded in one request."""
        sentences = {turn.id: _ends(pieces(turn.text)) for turn, _ in self._unread}
        texts = [text for own in sentences.values() if len(own) > 1 for text in own]
        vectors = dict(zip(texts, self._services.embed(texts), strict=True)) if texts else {}
        for turn, said in self._unread:
            own = sentences[turn.id]
            for sentence in own:
                vector = vectors[sentence] if len(own) > 1 else said.vector
                acts = acts_of(vector, self._services)
                score = acts["standing"]
                if score >= _SURE or (_POSSIBLE <= score == max(acts.values()) and not asks(sentence)):
                    # "Remember this. My code is 7." has its content in the next sentence.
                    parts = tuple(own[own.index(sentence) :][:2])
                    selection = Whole(turn.id) if len(turn.text) <= _SHORT_TURN else Excerpt(turn.id, parts)
                    self._statements.append(_Statement(selection, vector, score))
        self._unread = []


def _ends(sentences: list[str]) -> list[str]:
    """The middle of a long message is mostly pasted material."""
    return list(dict.fromkeys([*sentences[:_SENTENCES_AT_EACH_END], *sentences[-_SENTENCES_AT_EACH_END:]]))
