"""One strategy going through one dialogue. Only the oracle's player is given labels."""

import sys
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from memtrial.replay.peers import OUTSIDE_PEERS, PEERS
from memtrial.replay.peers.peer import Peer
from memtrial.replay.shipped import config_of, core_of
from memtrial.replay.validity import PromptChecker
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe
from memtrial.schema.records import Record
from memtrial.strategies import OutsideMemory, Query, Services, Turn, Whole
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.outside import close_memory
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.engine.registry import Blueprint, load_factory, load_object, parse_spec, resolve
from memtrial.strategies.errors import MemtrialError, first_line

ORACLE = "oracle"


class Oracle:
    def __init__(self, history: History) -> None:
        self.history = history
        self.facts: Sequence[Fact] = ()

    def observe(self, turn: Turn) -> None:
        """The conversation fills the history."""

    def recall(self, query: Query) -> list[Whole]:
        """A greedy cover, by facts gained for each token. A call and its results count as one."""

        def group_of(position: int) -> list[int]:
            return self.history.tool_groups.get(position, [position])

        def worth(position: int) -> tuple[float, int]:
            gained = sum(not turns.isdisjoint(group_of(position)) for turns in missing)
            return gained / sum(self.history.tokens[member] for member in group_of(position)), position

        missing = [frozenset(fact.turns) for fact in self.facts]
        chosen = []
        while missing:
            best = max(frozenset.union(*missing), key=worth)
            chosen += [Whole(self.history.turns[position].id) for position in (best, *group_of(best))]
            missing = [turns for turns in missing if turns.isdisjoint(group_of(best))]
        return chosen


class StrategyFailure(Exception):
    """A strategy raised or broke the contract. It ends that strategy's part of the run, not the others'."""


@contextmanager
def blamed_on(probe: Probe) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, MemtrialError) else first_line(error) + _place_in_a_plugin(error)
        raise StrategyFailure(f"at probe {probe.id}: {cause}") from error


def _place_in_a_plugin(error: BaseException) -> str:
    """The last line reached in the first module that is neither memtrial's nor Python's own."""
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_foreign(frame)]
    if not frames:
        return ""
    frame, line = next(found for found in reversed(frames) if found[0].f_globals is frames[0][0].f_globals)
    return f" ({Path(frame.f_code.co_filename).name}, line {line}, in {frame.f_code.co_name})"


def _is_foreign(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package != "memtrial" and package not in sys.stdlib_module_names


def blueprint_of(spec: str) -> Blueprint:
    name = parse_spec(spec)[0]
    if spec == ORACLE:
        return resolve("none")
    if peer := PEERS.get(name) or OUTSIDE_PEERS.get(name):
        return resolve(spec, load_factory(peer))
    target = load_object(name)
    if is_peer(target) and not isinstance(target, type):
        # One instance serves every dialogue, as it serves every thread of an agent.
        def instance() -> Any:
            return target

        instance.__module__ = name.partition(":")[0]
        return resolve(spec, instance)
    return resolve(spec)


def _is_middleware(made: object) -> bool:
    # Asking for the method, not the class, saves importing LangChain's agents for every run.
    return hasattr(made, "wrap_model_call")


def is_peer(made: object) -> bool:
    is_graph = hasattr(made, "get_subgraphs")
    return isinstance(made, Peer) or is_graph or _is_middleware(made) or config_of(made) is not None


class AnyPlayer(Protocol):
    services: Services

    def observe_until(self, position: int) -> None: ...

    def prompt(self, probe: Probe) -> list[Turn]: ...

    def record(self, probe: Probe) -> Record: ...


class Player:
    def __init__(self, core: ConversationCore, dialogue: Dialogue) -> None:
        self.services = core.services
        self._core = core
        self._turns = core.history.turns
        self._dialogue = dialogue
        self._checker = PromptChecker()

    def observe_until(self, position: int) -> None:
        for turn in self._dialogue.turns[len(self._turns) : position]:
            self._core.observe(turn)
            self._checker.observe(turn)

    def context(self, probe: Probe) -> Context:
        return self._core.context(probe.current)

    def prompt(self, probe: Probe) -> list[Turn]:
        system, dates = self._dialogue.system_at(probe), self.services.dates
        return assemble(system, self._turns, self.context(probe), probe.as_sent(dates=dates), dates=dates)

    def record(self, probe: Probe) -> Record:
        self.observe_until(probe.at)
        observe_usage = self.services.take_usage()
        context = self.context(probe)
        sent, budget = assemble("", self._turns, context, probe.current, whole=True), self.services.budget
        # Placeholders between turns that are always sent go even where the budget has no room for them.
        over_budget = budget is not None and context.tokens > budget and bool(context.turns or context.notes)
        faults = self._checker.faults(sent, probe.current, context.turns, has_question=True, over_budget=over_budget)
        return Record(context, observe_usage, self.services.take_usage(), faults)


class _OraclePlayer(Player):
    def __init__(self, services: Services, case: Case) -> None:
        self._oracle = Oracle(History(services.count_tokens, dates=services.dates))
        super().__init__(ConversationCore(self._oracle, services, self._oracle.history), case.dialogue)
        self._labels = case.labels

    def context(self, probe: Probe) -> Context:
        self._oracle.facts = self._labels[probe.id].facts if probe.id in self._labels else ()
        return super().context(probe)


class _OutsidePlayer(Player):
    def __init__(self, memory: OutsideMemory, services: Services, dialogue: Dialogue) -> None:
        super().__init__(ConversationCore(memory, services), dialogue)
        self.close = weakref.finalize(self, close_memory, memory)
        """Runs once: when it is called, or else when a pass drops the player."""


def start_player(spec: str, blueprint: Blueprint, services: Services, case: Case) -> AnyPlayer:
    if any(probe.usage and probe.usage.hour_write_tokens for probe in case.dialogue.probes):
        services.cache_minutes = 60
    memory = blueprint.build(services)
    if core := core_of(memory, services, case):
        return Player(core, case.dialogue)
    if is_peer(memory):
        from memtrial.replay.peer_player import PeerPlayer

        return PeerPlayer(memory, services, case.dialogue)
    if isinstance(memory, OutsideMemory):
        return _OutsidePlayer(memory, services, case.dialogue)
    if spec == ORACLE:
        return _OraclePlayer(services, case)
    return Player(ConversationCore(memory, services), case.dialogue)


def replay(start: Callable[[], AnyPlayer], case: Case) -> list[Record]:
    records, player = [], None
    try:
        for probe in case.dialogue.probes:
            with blamed_on(probe):
                player = player or start()
                records.append(player.record(probe))
    except BaseException:
        # The first failure is the one to report.
        with suppress(Exception):
            _close(player)
        raise
    if player:
        with blamed_on(probe):
            _close(player)
    return records


def _close(player: AnyPlayer | None) -> None:
    if isinstance(player, _OutsidePlayer):
        player.close()
