"""Names and lines: what an action spells exactly as an earlier turn did."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence, Set
from functools import cached_property

from memtrial.corpora.value_facts import is_common
from memtrial.schema.dialogue import Dialogue, Fact
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.arguments import plain_text, strings
from memtrial.strategies.text.entities import names

_SHORTEST_LINE = 20
_CODE_ARGUMENT = re.compile(r"command|cmd|script|patch|diff|(file_?)?path|file_?name|(old|new)_?str(ing)?", re.I)
_WORD = re.compile(r"\w+")


def works_on_code(turns: Sequence[Turn]) -> bool:
    """Whether a third or more of the calls carry a command, a path or several lines."""
    calls = [call for turn in turns for call in turn.tool_calls]
    return bool(calls) and 3 * sum(map(_carries_code, calls)) >= len(calls)


def _carries_code(call: ToolCall) -> bool:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict) and any(map(_CODE_ARGUMENT.fullmatch, arguments)):
        return True
    return any("\n" in text for text in strings(call.arguments))


class CodeFinder:
    """Indexes a dialogue once, so that a look-up doesn't read every earlier turn."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._turns = dialogue.turns
        self._given = "\n".join([dialogue.system, dialogue.tools, *strings(dialogue.tools)])
        self._line_sources: dict[str, list[int]] = {}

    def names(self, text: str, at: int, sent: Set[int]) -> list[Fact]:
        """The text's names that a turn before `at` holds, and no turn in `sent` does."""
        facts = []
        for name in names(text):
            if is_common(name) or name in self._given_names:
                continue
            if earlier := _only_earlier(self._by_name.get(name, []), at, sent):
                facts.append(Fact(earlier, (name,), "name"))
        return facts

    def lines(self, text: str, at: int, sent: Set[int]) -> list[Fact]:
        facts = []
        for line in dict.fromkeys(map(str.strip, text.split("\n"))):
            # A long path by itself is a name already, and a ruler of dashes says nothing.
            if len(line) < _SHORTEST_LINE or names(line) == [line] or not _WORD.search(line) or line in self._given:
                continue
            if earlier := _only_earlier(self._holding(line), at, sent):
                facts.append(Fact(earlier, (line,), "line"))
        return facts

    def _holding(self, line: str) -> list[int]:
        if line not in self._line_sources:
            # A word at either end may be part of a longer one in the source; those between are whole there too.
            inner = [word[0] for word in _WORD.finditer(line) if word.start() > 0 and word.end() < len(line)]
            lists: list[Sequence[int]] = [self._by_word.get(word, []) for word in inner]
            candidates = min(lists, key=len) if lists else range(len(self._turns))
            self._line_sources[line] = [position for position in candidates if line in self._texts[position]]
        return self._line_sources[line]

    @cached_property
    def _texts(self) -> list[str]:
        return list(map(plain_text, self._turns))

    @cached_property
    def _given_names(self) -> set[str]:
        return set(names(self._given))

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _positions([set(names(text)) for text in self._texts])

    @cached_property
    def _by_word(self) -> dict[str, list[int]]:
        return _positions([set(_WORD.findall(text)) for text in self._texts])


def _positions(held: Sequence[Set[str]]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, words in enumerate(held):
        for word in words:
            positions[word].append(position)
    return positions


def _only_earlier(sources: list[int], at: int, sent: Set[int]) -> tuple[int, ...]:
    return tuple(sources[: bisect_left(sources, at)]) if sent.isdisjoint(sources) else ()
