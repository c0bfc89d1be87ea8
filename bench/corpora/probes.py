"""The probes of a dialogue that has none of its own: one for each user turn, and one for each model call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from memtrial.corpora.call_facts import CallLabeller
from memtrial.corpora.derived import with_derived_facts
from memtrial.schema.dialogue import Case, Dialogue, Mark, Probe, ProbeLabels, Usage
from memtrial.strategies.engine.core import Per, current_start

Topics = Sequence[tuple[str, ...]]


def derived_case(
    dialogue: Dialogue,
    per: Per | None,
    topics: Topics = (),
    usage: Mapping[int, Usage] | None = None,
    marks: tuple[Mark, ...] = (),
) -> Case:
    """`topics` and `usage` are by position; a call's usage is at its reply's."""
    topics = topics or [()] * len(dialogue.turns)
    if per == "turn":
        return with_derived_facts(replace(_with_turn_probes(dialogue, topics), marks=marks))
    probes = _call_probes(dialogue, usage or {})
    labeller = CallLabeller(dialogue, in_text="actions in text" in marks)
    labels = {probe.id: labeller.labels(probe, topics[probe.at]) for probe in probes}
    marks = tuple(dict.fromkeys((*marks, "derived facts")))
    return Case(replace(dialogue, probes=probes), labels, tuple(topics) if any(topics) else (), marks, per_call=True)


def recorded_usage(dialogue: Dialogue) -> dict[int, Usage]:
    """By the position of the reply."""
    return {probe.at + len(probe.current): probe.usage for probe in dialogue.probes if probe.usage}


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
