"""Short dialogues chained into one returning customer, to show how each strategy grows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice

from memtrial.schema.dialogue import Case, Dialogue, Probe, ProbeLabels
from memtrial.strategies import Turn

_GAP = timedelta(days=1)


def chain_visits(cases: Iterable[Case], visits: int) -> Iterator[Case]:
    remaining = iter(cases)
    while group := list(islice(remaining, visits)):
        yield _chained(group)


def _chained(group: Sequence[Case]) -> Case:
    turns: list[Turn] = []
    topics: list[tuple[str, ...]] = []
    probes: list[Probe] = []
    labels: dict[str, ProbeLabels] = {}
    for number, case in enumerate(group, 1):
        visit = _Visit(case, f"visit{number}", turns)
        turns += map(visit.turn, case.dialogue.turns)
        topics += map(visit.topics, case.turn_topics or [()] * len(case.dialogue.turns))
        for probe in case.dialogue.probes:
            own, name = case.labels[probe.id], f"{probe.id}~{number}" if probe.id in labels else probe.id
            probes.append(Probe(name, probe.at + visit.offset, tuple(map(visit.turn, probe.current)), probe.usage))
            facts = tuple(fact.shifted(visit.offset) for fact in own.facts)
            labels[name] = replace(own, facts=facts, topics=visit.topics(own.topics))
    totals = [case.dialogue.recorded_input_tokens for case in group]
    recorded = None if None in totals else sum(filter(None, totals))
    first = group[0].dialogue
    dialogue = Dialogue(
        f"{first.id}+{len(group) - 1}", tuple(turns), tuple(probes), first.system, first.tools, recorded
    )
    marks = tuple(sorted({mark for case in group for mark in case.marks}))
    per_call = any(case.per_call for case in group)
    return Case(dialogue, labels, tuple(topics) if any(topics) else (), marks, per_call=per_call)


class _Visit:
    """Keeps one dialogue's ids apart from the others', and its times after theirs."""

    def __init__(self, case: Case, name: str, earlier: Sequence[Turn]) -> None:
        self.offset = len(earlier)
        self._name = name
        self._own_visits = {turn.visit for turn in case.dialogue.turns}
        start = next((turn.time for turn in case.dialogue.turns if turn.time), None)
        end = earlier[-1].time if earlier else None
        self._shift = end + _GAP - start if start and end and start <= end else timedelta()

    def turn(self, turn: Turn) -> Turn:
        ids, needs = (tuple(map(self._own, names)) for names in (turn.rules.ids, turn.rules.needs))
        return replace(
            turn,
            rules=replace(turn.rules, ids=ids, needs=needs) if ids or needs else turn.rules,
            id=self._own(turn.id),
            time=turn.time and turn.time + self._shift,
            visit=self._own(turn.visit) if turn.visit else self._name,
            tool_calls=tuple(replace(call, id=self._own(call.id)) for call in turn.tool_calls),
            tool_call_id=turn.tool_call_id and self._own(turn.tool_call_id),
        )

    def topics(self, topics: tuple[str, ...]) -> tuple[str, ...]:
        """A service is the same topic in every visit; a topic that is a visit is not."""
        return tuple(self._own(topic) if topic in self._own_visits else topic for topic in topics)

    def _own(self, name: str) -> str:
        return f"{self._name}_{name}"
