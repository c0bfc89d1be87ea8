"""The summarisation of LangChain's deepagents, on the run's chat model."""

import uuid
from functools import cache
from types import new_class
from typing import Any

from memtrial.replay.peers.current import Keep, Reads, Reply, Trigger, summary_limits
from memtrial.replay.peers.peer import MAKE_PEERS, optional, summariser
from memtrial.strategies import Services
from memtrial.strategies.errors import MemtrialError

_SESSION = f"session_{uuid.uuid5(uuid.NAMESPACE_OID, 'memtrial').hex}"


def summarization(
    services: Services, reply: Reply = None, trigger: Trigger = None, keep: Keep = None, reads: Reads = 4000
) -> Any:
    """deepagents' `SummarizationMiddleware`. It files what it evicts in the agent's state, which earns no recall."""
    middleware = optional("deepagents.middleware.summarization", MAKE_PEERS).SummarizationMiddleware(
        summariser(services, reply),
        backend=optional("deepagents.backends", MAKE_PEERS).StateBackend(),
        **summary_limits(services, trigger, keep, reads),
    )
    if not hasattr(middleware, "_get_session_id"):
        raise MemtrialError(f"this release of deepagents has no _get_session_id to replace: {MAKE_PEERS}")
    # Its prompts quote the file's name, which is random: no two runs would agree, and no reply could be reused.
    middleware._get_session_id = lambda _: _SESSION
    middleware.state_schema = _with_files(middleware.state_schema)
    return middleware


@cache
def _with_files(state: Any) -> Any:
    """A deep agent gets the state's `files` from another middleware, whose tools and prompt are no part of a memory."""
    files = optional("deepagents.middleware.filesystem", MAKE_PEERS).FilesystemState
    return new_class("DeepState", (state, files))
