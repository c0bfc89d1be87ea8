"""Recall and answers by kind of question."""

import math
from collections import defaultdict

from memtrial.schema.summary import KindRow
from memtrial.scoring import statistics


class ByKind:
    def __init__(self) -> None:
        self._values: defaultdict[tuple[str, str, str], list[tuple[float, str]]] = defaultdict(list)

    def add(self, name: str, kind: str, dialogue: str, **figures: float | None) -> None:
        for figure, value in figures.items():
            if value is not None and not math.isnan(value):
                self._values[name, kind, figure].append((value, dialogue))

    def rows(self) -> list[KindRow]:
        rows = []
        for key, own in self._values.items():
            values, dialogues = zip(*own, strict=True)
            if estimate := statistics.mean(statistics.Clustered.of(values, dialogues)):
                rows.append(KindRow(*key, len(own), estimate.value, estimate.clipped(0, 1).interval))
        return rows
