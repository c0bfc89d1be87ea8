"""One strategy going through one dialogue. Only the oracle's player is given labels."""

from collections.abc import Iterator
from contextlib import contextmanager

from memtrial.corpora.dialogue import Case, Dialogue, Probe, ProbeLabels
from memtrial.folder.records import Record
from memtrial.replay.oracle import oracle_selections
from memtrial.strategies import Memory, Services, Turn
from memtrial.strategies.core.errors import MemtrialError, first_line
from memtrial.strategies.core.history import History
from memtrial.strategies.core.packing import Context, pack
from memtrial.strategies.core.prompt import assemble
from memtrial.strategies.core.registry import Blueprint, resolve

ORACLE = "oracle"


class StrategyFailure(Exception):
    """A strategy raised or broke the contract. It ends that strategy's part of the run, not the others'."""


@contextmanager
def blamed_on(probe: Probe) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, MemtrialError) else first_line(error)
        raise StrategyFailure(f"at probe {probe.id}: {cause}") from error


def blueprint_of(spec: str) -> Blueprint:
    return resolve("none" if spec == ORACLE else spec)


class Player:
    def __init__(self, memory: Memory, services: Services, dialogue: Dialogue) -> None:
        self.services = services
        self._memory = memory
        self._dialogue = dialogue
        self._history = History(services.count_tokens)

    def observe_until(self, position: int) -> None:
        for turn in self._dialogue.turns[len(self._history.turns) : position]:
            self._history.append(turn)
            self._memory.observe(turn)

    def context(self, probe: Probe) -> Context:
        return pack(self._history, self._memory.recall(probe.query), self.services.budget)

    def prompt(self, probe: Probe) -> list[Turn]:
        return assemble(self._dialogue.system, self._history.turns, self.context(probe), probe.current)

    def record(self, probe: Probe) -> Record:
        self.observe_until(probe.at)
        observe_usage = self.services.take_usage()
        return Record(self.context(probe), observe_usage, self.services.take_usage())


class _OraclePlayer(Player):
    def __init__(self, memory: Memory, services: Services, dialogue: Dialogue, labels: dict[str, ProbeLabels]) -> None:
        super().__init__(memory, services, dialogue)
        self._labels = labels

    def context(self, probe: Probe) -> Context:
        selections = oracle_selections(self._history, self._labels[probe.id].facts)
        return pack(self._history, selections, self.services.budget)


def start_player(spec: str, blueprint: Blueprint, services: Services, case: Case) -> Player:
    memory = blueprint.build(services)
    if spec == ORACLE:
        return _OraclePlayer(memory, services, case.dialogue, case.labels)
    return Player(memory, services, case.dialogue)
