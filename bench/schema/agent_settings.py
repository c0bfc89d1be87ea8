"""The settings of agents and SDKs, and what each does, from `datasets/agent_settings.toml`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from string import Template
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from memtrial.schema.audit import Change, ChangeKind

SUMMARY_TOKENS = 3000


class Way(Struct, frozen=True, forbid_unknown_fields=True):
    """One setting. The file's header explains the fields."""

    kind: ChangeKind
    how: str = ""
    none: str = ""
    affects: str = ""
    checked: str = ""
    source: str = ""
    offered: bool = True
    least: int = 0
    times: int = 1
    plus: int = 0
    threads: Literal["all", "main", "sub-agents"] = "all"
    tools: tuple[str, ...] = ()
    tools_title: str = ""
    unit: Literal["tokens", "characters", "bytes"] = "tokens"
    head: float = 1
    preview: int | None = None
    spares_failures: bool = False
    leaves: int = SUMMARY_TOKENS
    recent_tokens: int = 0
    recent_share: float = 0
    user_tokens: int = 0

    def covers(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)


class _Stack(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    ways: list[Way]
    models: str = ""


class Advice(Struct, frozen=True):
    where: str
    """The agent's or SDK's name."""
    text: str
    possible: bool
    source: str = ""
    checked: str = ""


@cache
def _stacks() -> dict[str, _Stack]:
    text = files("memtrial").joinpath("datasets/agent_settings.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, _Stack])


def stack_of(agents: Sequence[str], model: str) -> str:
    """The first of the agents that wrote the log or, for an application's own log, the model's SDK."""
    sdks = [name for name, stack in _stacks().items() if stack.models and re.search(stack.models, model.lower())]
    return next(name for name in (*agents, *sdks, "own") if name in _stacks())


def way_of(stack: str, kind: ChangeKind, value: int = 0, tool: str = "", *, sub_agents: bool = False) -> Way:
    """With neither `how` nor `none` if no setting is known."""
    own = _stacks()[stack]
    ways = (*own.ways, *(_stacks()["own"].ways if own.models else ()))
    fitting = (
        way
        for way in ways
        if way.kind == kind
        and value >= way.least
        and (not way.tools or way.covers(tool))
        and (way.threads == "sub-agents") == sub_agents
    )
    return next(fitting, Way(kind))


def advice(stack: str, change: Change) -> Advice:
    if change.kind == "same_opening_cache_on":
        first, then = (advice(stack, replace(change, kind=kind)) for kind in ("same_opening", "cache_on"))
        return replace(then, text=f"{first.text} Then: {then.text}")
    value, own = change.value or 0, _stacks()[stack]
    way = way_of(stack, change.kind, value, change.tool or "", sub_agents=change.sub_agents)
    if way.how or way.none:
        how = Template(way.how).substitute(value=value * way.times + way.plus)
        where = own if way in own.ways else _stacks()["own"]
        text = f"{how} {way.affects}".strip() if how else way.none
        return Advice(where.title, text, bool(how), way.source, way.checked)
    if change.kind == "compact":
        return Advice(own.title, "It needs a change to the agent's own code.", possible=False)
    if change.kind == "smaller_opening":
        return Advice(own.title, "Shorten your instruction files, and turn off unused tools.", possible=True)
    return Advice(own.title, "memtrial knows of no setting for this.", possible=False)
