"""The probes and facts of a dialogue that has none of its own: one probe for each model call, or each user turn."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from memtrial.corpora.code_facts import CodeFinder, works_on_code
from memtrial.corpora.rare_words import RareWords
from memtrial.corpora.value_facts import LONGEST_VALUE, ValueFinder
from memtrial.schema.dialogue import Case, Dialogue, Mark, Probe, ProbeLabels, Usage
from memtrial.strategies import Turn
from memtrial.strategies.engine.core import Loop, Per, current_start
from memtrial.strategies.messages.actions import action_text
from memtrial.strategies.messages.arguments import strings
from memtrial.strategies.text.words import fold

Topics = Sequence[tuple[str, ...]]
_BASH_BLOCK = re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL)


def derived_case(
    dialogue: Dialogue,
    per: Per | None,
    topics: Topics = (),
    usage: Mapping[int, Usage] | None = None,
    marks: tuple[Mark, ...] = (),
) -> Case:
    """`topics` and `usage` are by position; a call's usage is at its reply's."""
    return with_labels(probed_case(dialogue, per, topics, usage or {}, marks))


def probed_case(
    dialogue: Dialogue,
    per: Per | None,
    topics: Topics,
    usage: Mapping[int, Usage],
    marks: tuple[Mark, ...],
    calls: Set[int] | None = None,
) -> Case:
    """Calls get no labels yet, as those take far longer than reading. `calls` has the only replies to be measured."""
    topics = topics or [()] * len(dialogue.turns)
    if per == "turn":
        return with_derived_facts(replace(_with_turn_probes(dialogue, topics), marks=marks))
    probes = tuple(p for p in _call_probes(dialogue, usage) if calls is None or p.at + len(p.current) in calls)
    marks = tuple(dict.fromkeys((*marks, "derived facts")))
    return Case(replace(dialogue, probes=probes), {}, tuple(topics) if any(topics) else (), marks, per_call=True)


def with_labels(case: Case, rare: RareWords | None = None) -> Case:
    """Derives those of a case that has none."""
    if case.labels or not case.dialogue.probes:
        return case
    labeller = CallLabeller(case.dialogue, in_text="actions in text" in case.marks, rare=rare)
    topics = case.turn_topics
    labels = {probe.id: labeller.labels(probe, topics[probe.at] if topics else ()) for probe in case.dialogue.probes}
    return replace(case, labels=labels)


def with_derived_facts(case: Case, rare: RareWords | None = None) -> Case:
    """A probe's facts become those of all replies to its user turn. Its topics stay."""
    turns, values, labels = case.dialogue.turns, ValueFinder(case.dialogue, rare), {}
    for probe in case.dialogue.probes:
        end = next((n for n in range(probe.at + 1, len(turns)) if turns[n].role == "user"), len(turns))
        replies = [n for n in range(probe.at + 1, end) if turns[n].role == "assistant"]
        facts = values.facts(probe.at, replies, set(range(probe.at, end)).difference(replies)) if probe.at else ()
        kind = "tool call" if any(turns[n].tool_calls for n in replies) else "reply"
        labels[probe.id] = ProbeLabels(facts, case.labels[probe.id].topics, kind)
    return replace(case, labels=labels, marks=tuple(dict.fromkeys((*case.marks, "derived facts"))))


def recorded_usage(dialogue: Dialogue) -> dict[int, Usage]:
    """By the position of the reply."""
    return {probe.at + len(probe.current): probe.usage for probe in dialogue.probes if probe.usage is not None}


def _with_turn_probes(dialogue: Dialogue, topics: Topics) -> Case:
    asked = [(at, turn) for at, turn in enumerate(dialogue.turns) if turn.role == "user"]
    probes = tuple(Probe(f"{dialogue.id}/{turn.id}", at, (turn,)) for at, turn in asked)
    labels = {probe.id: ProbeLabels(topics=topics[probe.at]) for probe in probes}
    return Case(
        replace(dialogue, probes=probes, recorded_input_tokens=None), labels, tuple(topics) if any(topics) else ()
    )


def _call_probes(dialogue: Dialogue, usage: Mapping[int, Usage]) -> tuple[Probe, ...]:
    turns = dialogue.turns
    probes: list[Probe] = []
    for position, reply in enumerate(turns):
        if reply.role != "assistant" or position == 0:
            continue
        at = current_start(turns, "call", position)
        name = f"{dialogue.id}/{turns[at].id}"
        if probes and probes[-1].at == at:
            name = f"{name}+{reply.id}"
        probes.append(Probe(name, at, turns[at:position], usage.get(position)))
    return tuple(probes)


class CallLabeller:
    """Takes a dialogue's calls in order."""

    def __init__(self, dialogue: Dialogue, *, in_text: bool, rare: RareWords | None = None) -> None:
        self._turns = dialogue.turns
        self._values = ValueFinder(dialogue, rare)
        self._code = CodeFinder(dialogue)
        self._on_code = works_on_code(self._turns)
        self._in_text = in_text
        self._loop = Loop()
        # In a coding agent's transcript, whatever a user said is part of the task.
        self._asked = [n for n, turn in enumerate(self._turns) if turn.role == "user"] if dialogue.agent else []
        self._observed = 0

    def labels(self, probe: Probe, topics: tuple[str, ...], cut: Set[int] = frozenset()) -> ProbeLabels:
        """`cut` has the turns of the newest step that a peer shortened. They state facts, as older turns do."""
        for turn in self._turns[self._observed : probe.at]:
            self._loop.observe(turn)
        self._observed = probe.at
        position = probe.at + len(probe.current)
        reply = self._turns[position]
        sent = {
            *self._loop.pinned(probe.current),
            *range(probe.at, position),
            *(n for n in self._asked if n < probe.at),
        }.difference(cut)
        before = position if cut else probe.at
        arguments = [text for call in reply.tool_calls for text in strings(call.arguments)]
        if self._on_code:
            action = (self._in_text and _bash_commands(reply)) or "\n".join(arguments)
            facts = self._code.names(action if reply.tool_calls else reply.text, before, sent)
        else:
            facts = list(self._values.facts(before, [position], sent))
            action = "\n".join(text for text in arguments if len(text) > LONGEST_VALUE)
            known = {words for fact in facts for words in fact.words}
            facts += [fact for fact in self._code.names(action, before, sent) if fold(fact.words[0]) not in known]
        facts += self._code.lines(action, before, sent)
        return ProbeLabels(tuple(facts), topics, "tool call" if reply.tool_calls else "reply")


def _bash_commands(reply: Turn) -> str:
    """Of all its blocks, though only the last is the call."""
    return "\n".join(_BASH_BLOCK.findall(action_text(reply))) if reply.tool_calls else ""
