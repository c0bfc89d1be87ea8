"""One strategy going through one dialogue. Only the oracle's player is given labels."""

import sys
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from memtrial.replay.peers import OUTSIDE_PEERS, PEERS
from memtrial.replay.peers.peer import Peer
from memtrial.replay.shipped import Recount, RunConfig, config_of, shipped_config
from memtrial.replay.validity import PromptChecker
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, current_positions
from memtrial.schema.records import Record
from memtrial.strategies import OutsideMemory, Query, Services, Turn, Whole
from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.core import current_start
from memtrial.strategies.engine.history import Fragment, History
from memtrial.strategies.engine.order import END
from memtrial.strategies.engine.outside import close_memory
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.plan import Plan
from memtrial.strategies.engine.planner import Planner
from memtrial.strategies.engine.prompt import assemble, with_transcripts_quoted
from memtrial.strategies.engine.registry import Blueprint, load_factory, load_object, parse_spec, resolve
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD, turn_tokens
from memtrial.strategies.errors import MemtrialError, first_line

ORACLE = "oracle"


class Oracle:
    def __init__(self, history: History, facts: Sequence[Fact]) -> None:
        self.history = history
        self.facts = facts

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
    def observe_until(self, position: int) -> None: ...

    def prompt(self, probe: Probe) -> list[Turn]: ...

    def record(self, probe: Probe) -> Record: ...


class Player:
    """Asks a `Planner` for each call's plan, as a `Conversation` does."""

    def __init__(self, config: Config, run: Services, dialogue: Dialogue) -> None:
        self.close: Callable[[], object] = lambda: None
        self._config, self._run, self._dialogue = config, run, dialogue
        self._is_shipped = not isinstance(config, RunConfig)
        place = run.long_term() if self._is_shipped and config.uses_long_term else None
        self._planner = Planner(config, place, replay=True)
        self._planner.memory.cache_minutes = run.cache_minutes
        counts_alike = config.count_tokens is run.count_tokens and config.dates == run.dates
        self._recount = None if counts_alike else Recount(dialogue, run)
        self._signed, self._thinking = signed_thinking(dialogue), dict[int, str]()
        self._has_speakers = any(turn.speaker for turn in dialogue.turns)
        self._turns: list[Turn] = []
        self._checker = PromptChecker()
        self._excerpts: dict[int, Fragment] = {}

    def observe_until(self, position: int) -> None:
        for turn in self._dialogue.turns[len(self._turns) : position]:
            if len(self._turns) in self._signed:
                self._thinking[len(self._turns)] = turn.thinking
            self._turns.append(turn)
            self._checker.observe(turn)
        if self._config.per == "call":
            self._planner.memory.observe(self._turns)

    def plan(self, probe: Probe) -> Plan:
        turns, at = self._turns, len(self._turns)
        current = current_positions(self._dialogue, probe)
        self._thinking.update((p, self._dialogue.turns[p].thinking) for p in current if p in self._signed)
        turns += probe.current
        try:
            end = at if self._config.per == "call" else min(at, current_start(turns, "turn"))
            plan = self._planner.plan(turns, end, self._thinking, self._run.cache_minutes)
        finally:
            del turns[at:]
        if end == at:
            return plan
        # The running loop is sent whole, outside the budget.
        bridges = {end if after == END else after: gap for after, gap in plan.context.bridges.items()}
        return replace(
            plan, context=replace(plan.context, pinned=[*plan.context.pinned, *range(end, at)], bridges=bridges)
        )

    def prompt(self, probe: Probe) -> list[Turn]:
        system, current = self._dialogue.system_at(probe), probe.as_sent(dates=self._run.dates)
        return assemble(system, self._turns, self.plan(probe).context, current, dates=self._config.dates)

    def record(self, probe: Probe) -> Record:
        self.observe_until(probe.at)
        observe_usage, plan = self._take_usage(), self.plan(probe)
        context = self._recount(plan.context) if self._recount else plan.context
        # Successive records share their excerpts while those stay the same.
        self._excerpts = self._excerpts if context.excerpts == self._excerpts else context.excerpts
        if context.excerpts:
            context = replace(context, excerpts=self._excerpts)
        cache = self._config.cache
        return Record(
            context,
            observe_usage,
            self._take_usage(),
            self._faults(probe, plan.context),
            fixed_tokens=self._fixed_with_dates(probe, context) if self._config.dates or self._run.dates else None,
            thinking_from=plan.thinking_from,
            # A SPEC is billed as it should be shipped: with breakpoints.
            breakpoints=plan.breakpoints if cache or not self._is_shipped else (),
            cache_minutes=cache and (60 if cache == "1h" else 5),
        )

    def _faults(self, probe: Probe, context: Context) -> tuple[str, ...]:
        layout, budget = self._planner.prompts.layout, self._config.memory_budget
        # Placeholders between turns that are always sent go even where the budget has no room for them.
        over_budget = budget is not None and context.tokens > budget and bool(context.turns or context.notes)
        sent, shared = layout.turns, layout.shared
        if self._has_speakers:
            sent, shared = [*with_transcripts_quoted(sent[: -len(probe.current)]), *probe.current], 0
        positions = layout.positions[shared:]
        return self._checker.faults(
            sent, probe.current, positions, has_question=True, over_budget=over_budget, shared=shared
        )

    def _fixed_with_dates(self, probe: Probe, context: Context) -> int:
        """What the prompt has beyond its memory tokens. A budget counts every date, and a prompt shows each once."""
        run, dialogue = self._run, self._dialogue
        history = self._planner.prompts.last[: -len(probe.current)]
        opening = sum(
            run.count_tokens(text) + MESSAGE_OVERHEAD for text in (dialogue.system_at(probe), dialogue.tools) if text
        )
        sent = (*history, *probe.as_sent(dates=run.dates))
        return opening + sum(turn_tokens(turn, run.count_tokens) for turn in sent) - context.tokens

    def _take_usage(self) -> dict[str, int]:
        usage, self._planner.memory.usage = self._planner.memory.usage, Counter()
        return dict(usage)


class _OraclePlayer(Player):
    def __init__(self, run: Services, case: Case) -> None:
        self._facts: list[Fact] = []
        super().__init__(RunConfig.of(run, lambda history: Oracle(history, self._facts)), run, case.dialogue)
        self._labels = case.labels

    def plan(self, probe: Probe) -> Plan:
        self._facts[:] = self._labels[probe.id].facts if probe.id in self._labels else ()
        return super().plan(probe)


def signed_thinking(dialogue: Dialogue) -> set[int]:
    """The positions of the replies that have some. A log may show it only by Claude's count of reasoning tokens."""
    counted = (p for p in dialogue.probes if p.usage and p.usage.reasoning_tokens and "claude" in p.model.lower())
    written = {position for position, turn in enumerate(dialogue.turns) if turn.thinking}
    return written | {probe.at + len(probe.current) for probe in counted}


def start_player(spec: str, blueprint: Blueprint, services: Services, case: Case) -> AnyPlayer:
    if any(probe.usage and probe.usage.hour_write_tokens for probe in case.dialogue.probes):
        services.cache_minutes = 60
    if spec == ORACLE:
        return _OraclePlayer(services, case)
    memory = blueprint.build(services)
    if config := shipped_config(memory, case):
        return Player(config, services, case.dialogue)
    if is_peer(memory):
        from memtrial.replay.peer_player import PeerPlayer

        return PeerPlayer(memory, services, case.dialogue)
    unused = [memory]
    config = RunConfig.of(services, lambda _: unused.pop() if unused else blueprint.build(services))
    player = Player(config, services, case.dialogue)
    if isinstance(memory, OutsideMemory):
        # It runs once: when it is called, or else when a pass drops the player.
        player.close = weakref.finalize(player, close_memory, memory)
    return player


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
    if isinstance(player, Player):
        player.close()
