"""Positions in a history, held as runs, so that "everything so far" takes no more room than one of them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import overload


class Positions(Sequence[int]):
    __slots__ = ("_offsets", "runs")

    def __init__(self, parts: Iterable[int | range] = ()) -> None:
        self.runs: list[range] = []
        for run in filter(None, (part if isinstance(part, range) else range(part, part + 1) for part in parts)):
            if self.runs and self.runs[-1].stop == run.start:
                run = range(self.runs.pop().start, run.stop)
            self.runs.append(run)
        self._offsets = [0, *accumulate(map(len, self.runs))]

    @classmethod
    def of(cls, positions: Sequence[int]) -> "Positions":
        return (
            positions if isinstance(positions, cls) else cls([positions] if isinstance(positions, range) else positions)
        )

    def __len__(self) -> int:
        return self._offsets[-1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.runs)

    def __contains__(self, position: object) -> bool:
        return any(position in run for run in self.runs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self.runs == Positions.of(other).runs

    def __hash__(self) -> int:
        return hash(tuple(self.runs))

    def __repr__(self) -> str:
        return f"Positions({self.runs})"

    @overload
    def __getitem__(self, index: int) -> int: ...

    @overload
    def __getitem__(self, index: slice) -> "Positions": ...

    def __getitem__(self, index: int | slice) -> "int | Positions":
        wanted = range(len(self))[index]
        first = bisect_right(self._offsets, wanted if isinstance(wanted, int) else wanted.start) - 1
        if isinstance(wanted, int):
            return self.runs[first][wanted - self._offsets[first]]
        reached = zip(self.runs[first : bisect_right(self._offsets, wanted.stop)], self._offsets[first:], strict=False)
        return Positions(run[max(0, wanted.start - offset) : wanted.stop - offset] for run, offset in reached)

    def shared_with(self, other: "Positions") -> int:
        """How many leading positions are the same in both."""
        for offset, own, theirs in zip(self._offsets, self.runs, other.runs, strict=False):
            if own != theirs:
                return offset + (own.start == theirs.start) * min(len(own), len(theirs))
        return min(len(self), len(other))
