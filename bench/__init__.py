"""Which conversation-memory strategy to ship, what it saves and what it forgets."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtrial.api.audit import audit
    from memtrial.api.gate import assert_no_regression
    from memtrial.api.results import Run, by_kind, by_length, load, plot_by_length
    from memtrial.api.runs import run, sweep, tune
    from memtrial.api.tables import Table
    from memtrial.report.figure import Plot
    from memtrial.strategies.adapters.classic import ChainMemory as ChainMemory
    from memtrial.strategies.adapters.middleware import MemoryMiddleware
    from memtrial.strategies.adapters.openai_agents import OpenAIAgentsFilter
    from memtrial.strategies.adapters.pydantic_ai import PydanticAIMemory as PydanticAIMemory
    from memtrial.strategies.engine.conversation import Conversation
    from memtrial.strategies.engine.reporting import CallReport
    from memtrial.strategies.errors import MemtrialError
    from memtrial.strategies.stores.opening import open_store

# ChainMemory and PydanticAIMemory are public too, but need their frameworks, which `import *` must not.
__all__ = [
    "CallReport",
    "Conversation",
    "MemoryMiddleware",
    "MemtrialError",
    "OpenAIAgentsFilter",
    "Plot",
    "Run",
    "Table",
    "assert_no_regression",
    "audit",
    "by_kind",
    "by_length",
    "load",
    "open_store",
    "plot_by_length",
    "run",
    "sweep",
    "tune",
]

# Loaded on first use, so that importing a strategy doesn't import the harness.
_HOMES = {
    "CallReport": "memtrial.strategies.engine.reporting",
    "ChainMemory": "memtrial.strategies.adapters.classic",
    "Conversation": "memtrial.strategies.engine.conversation",
    "MemoryMiddleware": "memtrial.strategies.adapters.middleware",
    "MemtrialError": "memtrial.strategies.errors",
    "OpenAIAgentsFilter": "memtrial.strategies.adapters.openai_agents",
    "Plot": "memtrial.report.figure",
    "PydanticAIMemory": "memtrial.strategies.adapters.pydantic_ai",
    "Run": "memtrial.api.results",
    "Table": "memtrial.api.tables",
    "audit": "memtrial.api.audit",
    "by_kind": "memtrial.api.results",
    "by_length": "memtrial.api.results",
    "load": "memtrial.api.results",
    "open_store": "memtrial.strategies.stores.opening",
    "plot_by_length": "memtrial.api.results",
    "run": "memtrial.api.runs",
    "sweep": "memtrial.api.runs",
    "tune": "memtrial.api.runs",
    "assert_no_regression": "memtrial.api.gate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'memtrial' has no attribute {name!r}")
    if find_spec(".".join(_HOMES[name].split(".")[:2])) is None:
        raise ImportError(f"memtrial.{name} is not in the light install: run `pip install .` in a clone of memtrial")
    return getattr(import_module(_HOMES[name]), name)
