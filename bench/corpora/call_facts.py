"""A model call's facts: what its one message went on to use, and only memory could have given it."""

import re

from memtrial.corpora.code_facts import CodeFinder, works_on_code
from memtrial.corpora.common_words import is_common, proper_words
from memtrial.corpora.derived import LONGEST_VALUE, ValueFinder, json_values
from memtrial.schema.dialogue import Dialogue, Fact, Probe, ProbeLabels
from memtrial.strategies import Turn
from memtrial.strategies.engine.core import Loop
from memtrial.strategies.messages.actions import action_text
from memtrial.strategies.messages.arguments import strings
from memtrial.strategies.text.words import fold

_BASH_BLOCK = re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL)


class CallLabeller:
    """Takes a dialogue's calls in order."""

    def __init__(self, dialogue: Dialogue, *, in_text: bool) -> None:
        self._turns = dialogue.turns
        self._values = ValueFinder(dialogue)
        self._code = CodeFinder(dialogue)
        self._on_code = works_on_code(self._turns)
        self._in_text = in_text
        self._loop = Loop()
        self._observed = 0

    def labels(self, probe: Probe, topics: tuple[str, ...]) -> ProbeLabels:
        for turn in self._turns[self._observed : probe.at]:
            self._loop.observe(turn)
        self._observed = probe.at
        position = probe.at + len(probe.current)
        reply = self._turns[position]
        sent = {*self._loop.pinned(probe.current), *range(probe.at, position)}
        arguments = [text for call in reply.tool_calls for text in strings(call.arguments)]
        if self._on_code:
            action = (self._in_text and _bash_commands(reply)) or "\n".join(arguments)
            facts = self._code.names(action if reply.tool_calls else reply.text, probe.at, sent)
        else:
            facts = [
                fact for fact in self._values.call_facts(probe.at, position, sent) if self._is_telling(fact, position)
            ]
            action = "\n".join(text for text in arguments if len(text) > LONGEST_VALUE)
            known = {words for fact in facts for words in fact.words}
            facts += [fact for fact in self._code.names(action, probe.at, sent) if fold(fact.words[0]) not in known]
        facts += self._code.lines(action, probe.at, sent)
        return ProbeLabels(tuple(facts), topics, "tool call" if reply.tool_calls else "reply")

    def _is_telling(self, fact: Fact, position: int) -> bool:
        word = fact.words[0]
        if is_common(word):
            return False
        if not (word.isascii() and word.isalpha()):
            return True
        # One plain word is a value if it is a field's, or is written as a proper name somewhere.
        turns = (self._turns[number] for number in (position, *fact.turns))
        return any(word in json_values(turn) or word in proper_words(turn.text) for turn in turns)


def _bash_commands(reply: Turn) -> str:
    """Of all its blocks, though only the last is the call."""
    return "\n".join(_BASH_BLOCK.findall(action_text(reply))) if reply.tool_calls else ""
