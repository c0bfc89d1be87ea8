"""Cutting a tool's list of records down to those that matter."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import fsum

from memtrial.strategies.engine.selection import Excerpt, Whole
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.cues import subject_terms
from memtrial.strategies.text.pieces import pieces, record_values
from memtrial.strategies.text.words import terms

_MATCHES = 3


@remembered
def records(text: str) -> dict[str, dict[frozenset[str], float]]:
    """Each record that the text lists, with the terms of each value and how rare that value is. Empty for prose."""
    values = {record: {frozenset(terms(value)) for value in own} for record, own in record_values(text).items()}
    holders = Counter(value for own in values.values() for value in own)
    shared = len(values) if len(values) > 1 else 0
    return {
        record: {value: 1 / holders[value] for value in own if value and holders[value] != shared}
        for record, own in values.items()
    }


class _Index:
    """A result's values, each under its rarest term, so that matching a text doesn't visit every record."""

    def __init__(self, result: str) -> None:
        listed = records(result)
        self.records = list(listed)
        self._holders: dict[frozenset[str], list[int]] = {}
        for position, values in enumerate(listed.values()):
            for value in values:
                self._holders.setdefault(value, []).append(position)
        counts = Counter(term for value in self._holders for term in value)
        self._by_term: dict[str, list[frozenset[str]]] = {}
        for value in self._holders:
            self._by_term.setdefault(min(value, key=counts.__getitem__), []).append(value)

    def mentioned(self, text: str) -> tuple[str, ...]:
        said = frozenset(terms(text))
        rarities: dict[int, list[float]] = {}
        for value in (value for term in said for value in self._by_term.get(term, ()) if value <= said):
            for position in self._holders[value]:
                rarities.setdefault(position, []).append(1 / len(self._holders[value]))
        scores = {position: fsum(own) for position, own in rarities.items()}
        enough = max(max(scores.values(), default=0) * 0.7, 0.5)
        best = sorted(position for position, score in scores.items() if score >= enough)
        return tuple(self.records[position] for position in best[:_MATCHES])


_index = remembered(_Index)


def mentioned(result: str, text: str) -> tuple[str, ...]:
    """The records that the text speaks of: those with the most of their telling values in it."""
    return _index(result).mentioned(text)


def in_play(
    result: str, since: Sequence[str], known: dict[tuple[str, str], tuple[str, ...]]
) -> tuple[tuple[str, ...], set[str]]:
    """The records that were last spoken of, or else the first, and all that were. `known` keeps what is worked out."""
    for text in since:
        if (result, text) not in known:
            known[result, text] = mentioned(result, text)
    mentions = [found for text in since if (found := known[result, text])]
    playing = mentions[-1] if mentions else tuple(_index(result).records[:1])
    return playing, set(playing).union(*mentions)


def matching_records(result: Turn, question: str) -> Whole | Excerpt:
    """For a result that a search found: the records whose values share the most terms with the question."""
    listed, asked = records(result.text), subject_terms(question)
    if len(listed) <= _MATCHES:
        return Whole(result.id)
    ranked = sorted(listed, key=lambda record: -len(asked & frozenset[str]().union(*listed[record])))
    return cut_to(result, ranked[:_MATCHES])


def cut_to(result: Turn, chosen: Iterable[str]) -> Excerpt:
    """Only records are left out: the prose or the fields around them may say anything."""
    listed = records(result.text)
    return Excerpt(result.id, (*chosen, *(piece for piece in pieces(result.text) if piece not in listed)))
