"""How to make one of the audit's changes in an agent or SDK, from `datasets/agent_settings.toml`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from string import Template

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from memtrial.schema.audit import Change, ChangeKind


class _Way(Struct, frozen=True, forbid_unknown_fields=True):
    kind: ChangeKind
    how: str = ""
    none: str = ""
    source: str = ""
    tool: str = "*"
    least: int = 0
    times: int = 1
    plus: int = 0


class _Stack(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    ways: list[_Way]
    models: str = ""


class Advice(Struct, frozen=True):
    where: str
    """The agent's or SDK's name."""
    text: str
    possible: bool
    source: str = ""


@cache
def _stacks() -> dict[str, _Stack]:
    text = files("memtrial").joinpath("datasets/agent_settings.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, _Stack])


def stack_of(agents: Sequence[str], model: str) -> str:
    """The first of the agents that wrote the log or, for an application's own log, the model's SDK."""
    sdks = [name for name, stack in _stacks().items() if stack.models and re.search(stack.models, model.lower())]
    return next(name for name in (*agents, *sdks, "own") if name in _stacks())


def advice(stack: str, change: Change) -> Advice:
    if change.kind == "same_opening_cache_on":
        first, then = (advice(stack, replace(change, kind=kind)) for kind in ("same_opening", "cache_on"))
        return replace(then, text=f"{first.text} Then: {then.text}")
    value, own = change.value or 0, _stacks()[stack]
    for tried in [own, _stacks()["own"]] if own.models else [own]:
        for way in tried.ways:
            if way.kind == change.kind and value >= way.least and fnmatchcase(change.tool or "", way.tool):
                how = Template(way.how).substitute(value=value * way.times + way.plus)
                return Advice(tried.title, how or way.none, bool(how), way.source)
    if change.kind == "compact":
        return Advice(own.title, "It needs a change to the agent's own code.", possible=False)
    if change.kind == "smaller_opening":
        return Advice(own.title, "Shorten your instruction files, and turn off unused tools.", possible=True)
    return Advice(own.title, "memtrial knows of no setting for this.", possible=False)
