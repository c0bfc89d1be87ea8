"""Reading a `records.sqlite` from before version 3.

There, a case that was measured per call also holds `per_turn`, a probe for each user turn. Its sizes and records cover
both sets, so those of the turns that no call answered are left out here.
"""

from collections import Counter
from dataclasses import replace

import msgspec

from memtrial.schema.dialogue import Case
from memtrial.schema.records import Record, Sizes


class _Probe(msgspec.Struct):
    id: str
    at: int


class _Probes(msgspec.Struct):
    probes: list[_Probe]


class OldCase(msgspec.Struct):
    """What is needed of the stored case to tell its records apart."""

    dialogue: _Probes
    per_turn: _Probes | None = None

    def upgraded_case(self, case: Case) -> Case:
        return replace(case, per_call=self.per_turn is not None)

    def upgraded_sizes(self, sizes: Sizes) -> Sizes:
        return replace(sizes, fixed=[fixed for fixed, kept in zip(sizes.fixed, self._kept(), strict=True) if kept])

    def upgraded_records(self, records: list[Record]) -> list[Record]:
        upgraded, observed = [], Counter[str]()
        for record, kept in zip(records, self._kept(), strict=True):
            # What the strategy spent on observing is owed even if the probe that recorded it is left out.
            observed.update(record.observe_usage)
            if kept:
                upgraded.append(replace(record, observe_usage=dict(observed)))
                observed.clear()
        return upgraded

    def _kept(self) -> list[bool]:
        """For each stored record, whether its probe is the dialogue's own."""
        own = {probe.id for probe in self.dialogue.probes}
        unanswered = [probe for probe in self.per_turn.probes if probe.id not in own] if self.per_turn else []
        return [probe.id in own for probe in sorted([*self.dialogue.probes, *unanswered], key=lambda p: p.at)]
