"""Values as facts: what the assistant went on to use that only earlier turns could have given it."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import cached_property, lru_cache
from itertools import accumulate, islice

from memtrial.corpora.rare_words import RareWords, has_caseless_letter
from memtrial.schema.dialogue import Dialogue, Fact
from memtrial.strategies import Turn
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.words import fold, holds

_COMMON = """
a about actually after again all also alternatively although always an and another answer any are as at based be because
been before both but by can could did discussion do does done each either even finally first following for from given
good great had has have he hello her here hi his how however i if important in instead is it its just last let lets
like looking looks many may maybe me more most much must my need never new next no none not note nothing now of ok
okay on once one only or other otherwise our overall perhaps please second see she should since so some sorry step
still such sure than thank thanks that the their them then there therefore these they third this those thought thus to
too two unfortunately until up us use using very wait was we well were what when where whether which while who why will
with without would yes yet you your
and/or /dev/null __init__ __main__ __name__ python3 utf-8
"""
_COMMON_WORDS = frozenset(_COMMON.split())
# A capital after a label, a bullet, a quote or a table's bar is as automatic as one after a full stop.
_OPENER = re.compile(r"""[:;|#>•"“(\[]|(?<!\S)[-–—]|(?<=\d)\)""")
# Such values turn up by chance, so finding one in an earlier turn proves nothing.
_TOO_COMMON = re.compile(r"\d{1,2}|true|false|none|null|yes|no|.|")
LONGEST_VALUE = 100
_RECENT_VALUES = 2000
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MENTION = re.compile(
    rf"""(?<![a-z0-9:])(?:
      \d{{4}}-(?P<month1>\d\d)-(?P<day1>\d\d)
    | (?P<month2>{_MONTH})\ (?:the\ )?(?P<day2>\d\d?)(?:st|nd|rd|th)?
    | (?P<day3>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<month3>{_MONTH})
    | (?P<month4>\d\d?)月(?P<day4>\d\d?)[日号]
    | (?P<before>(?:morning|afternoon|evening|night)\ |上午|早上|下午|晚上)?
      (?P<hour>\d\d?)(?:[:点](?P<minute>\d\d)|(?P<whole>点))?
      (?P<after>\ ?[ap]\.?m|(?:\ o.clock)?\ in\ the\ (?:morning|afternoon|evening|night))?
    )(?![a-z0-9])""",
    re.VERBOSE,
)
_UNIT = (
    "(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:-[a-z]+)?)"
)
_SPELT_NUMBER = re.compile(rf"\b{_UNIT} (?:hundred|thousand|million)\b")
_AFTER_NOON = re.compile(r"p\.?m|afternoon|evening|night|下午|晚上")


def is_common(phrase: str) -> bool:
    return _COMMON_WORDS.issuperset(phrase.split())


@lru_cache(maxsize=1024)
def _proper_words(text: str) -> frozenset[str]:
    """The words, folded, that have a capital where their place doesn't call for one."""
    return frozenset(word for entity in entities(_OPENER.sub("\n", text)) for word in entity.split())


class ValueFinder:
    def __init__(self, dialogue: Dialogue, rare: RareWords | None = None) -> None:
        self._turns = dialogue.turns
        self._given = fold(f"{dialogue.system}\n{dialogue.tools}")
        self._texts = [fold(turn.content) for turn in self._turns]
        # One string, so that a search through a long dialogue runs at C speed.
        self._joined = "\0".join(self._texts)
        self._starts = [0, *accumulate(len(text) + 1 for text in self._texts)]
        self._field_values: dict[str, None] = {}
        self._indexed = 0
        # Where tools' fields hold the names, rare words add mostly filler.
        fields = (value for turn in self._turns for value in _json_values(turn))
        self._rare = rare if rare and not any(map(has_caseless_letter, fields)) else None

    def facts(self, at: int, replies: Iterable[int], sent: Set[int]) -> tuple[Fact, ...]:
        """What these replies used that a turn before `at` holds, and no turn in `sent` does."""
        self._index(at)
        found: dict[str, tuple[Fact, int]] = {}
        for position in replies:
            for value in self._used(position):
                sources = self._sources(value, position)
                earlier = [source for source in sources if source[0] < at]
                if earlier and sent.isdisjoint(source for source, _ in sources):
                    found.setdefault(self._mentions[position].get(value, value), (_fact(earlier), position))
        return tuple(fact for fact, position in found.values() if self._is_telling(fact, position))

    def _is_telling(self, fact: Fact, position: int) -> bool:
        word = fact.words[0]
        if is_common(word):
            return False
        if not (word.isascii() and word.isalpha()):
            return True
        # One plain word is a value if it is a field's, or is written as a proper name somewhere.
        turns = (self._turns[number] for number in (position, *fact.turns))
        return any(word in _json_values(turn) or word in _proper_words(turn.text) for turn in turns)

    def _index(self, at: int) -> None:
        if at < self._indexed:
            self._field_values, self._indexed = {}, 0
        for turn in self._turns[self._indexed : at]:
            self._field_values.update(dict.fromkeys(_json_values(turn)))
        self._indexed = at

    @cached_property
    def _mentions(self) -> list[dict[str, str]]:
        return [_dates_and_times(text) for text in self._texts]

    @cached_property
    def _by_key(self) -> dict[str, list[tuple[int, str]]]:
        by_key = defaultdict(list)
        for position, mentions in enumerate(self._mentions):
            for words, key in mentions.items():
                by_key[key].append((position, words))
        return by_key

    def _used(self, position: int) -> list[str]:
        turn, spoken = self._turns[position], fold(self._turns[position].text)
        recent = islice(reversed(self._field_values), _RECENT_VALUES) if spoken else ()
        echoed = [value for value in recent if value in spoken and holds(spoken, value)]
        found = {*_json_values(turn), *echoed, *entities(turn.text), *self._mentions[position]}
        found.update(_SPELT_NUMBER.findall(spoken))
        if self._rare:
            runs = self._rare.repeated(spoken, lambda run: self._first_speaker(run, position))
            # A field's or a name's own bounds are surer than a run's.
            found |= {run for run in runs if not any(len(value) > 1 and holds(run, value) for value in found)}
        found = {value for value in found if not _TOO_COMMON.fullmatch(value) and len(value) <= LONGEST_VALUE}
        # "Diego" and "8th" are parts of "San Diego" and "March 8th", not facts of their own.
        every = "\0".join(found)
        whole = (v for v in found if every.count(v) == 1 or not any(v != other and holds(other, v) for other in found))
        return sorted(value for value in whole if value not in self._given or not holds(self._given, value))

    def _first_speaker(self, words: str, before: int) -> str | None:
        return next((self._turns[position].role for position in self._holders(words, before)), None)

    def _sources(self, value: str, before: int) -> list[tuple[int, str]]:
        if key := self._mentions[before].get(value):
            return [found for found in self._by_key[key] if found[0] < before]
        return [(position, value) for position in self._holders(value, before)]

    def _holders(self, value: str, before: int) -> Iterator[int]:
        start = 0
        while (start := self._joined.find(value, start, self._starts[before])) >= 0:
            position = bisect_right(self._starts, start) - 1
            if holds(self._texts[position], value):
                yield position
            start = self._starts[position + 1]


def _fact(sources: list[tuple[int, str]]) -> Fact:
    return Fact(tuple(sorted({position for position, _ in sources})), tuple(sorted({words for _, words in sources})))


def _json_values(turn: Turn) -> Iterator[str]:
    """The leaves of a turn's call arguments or tool result."""
    for text in [turn.text] if turn.role == "tool" else [call.arguments for call in turn.tool_calls]:
        try:
            pending = [json.loads(text, parse_float=str, parse_int=str)]
        except (ValueError, RecursionError):
            continue
        while pending:
            value = pending.pop()
            if isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, str) and len(value) <= LONGEST_VALUE:
                yield fold(value).strip()


def _dates_and_times(folded_text: str) -> dict[str, str]:
    """The words of each mention, and their key."""
    return {match[0]: key for match in _MENTION.finditer(folded_text) if (key := _key(match))}


def _key(match: re.Match[str]) -> str | None:
    if match.lastgroup == "hour" and not match["before"]:
        return None
    for form in "1234":
        if month := match[f"month{form}"]:
            number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
            return f"{number:02}-{int(match[f'day{form}']):02}"
    half = (match["before"] or "") + (match["after"] or "")
    hour = int(match["hour"])
    if half and hour <= 12:
        hour = hour % 12 + 12 * bool(_AFTER_NOON.search(half))
    return f"{hour:02}:{match['minute'] or '00'}"
