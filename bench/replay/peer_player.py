"""A peer going through one dialogue."""

import warnings
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from langchain_core.messages import AnyMessage, SystemMessage, ToolMessage
from langgraph.pregel import Pregel

from memtrial.replay.peers.agent import AgentPeer
from memtrial.replay.peers.attribution import Attributor, preamble_tokens
from memtrial.replay.peers.middleware import ConversationPeer, MiddlewarePeer
from memtrial.replay.peers.peer import QUOTED, MessageReader, Peer
from memtrial.replay.shipped import is_subclassed
from memtrial.replay.validity import PromptChecker
from memtrial.schema.dialogue import Dialogue, Probe, current_positions
from memtrial.schema.records import Record
from memtrial.strategies import Services, Turn
from memtrial.strategies.adapters.threads import ThreadConversation
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.engine.core import Loop
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.thread_memory import EMBEDDINGS_METER
from memtrial.strategies.messages.langchain import to_message


class PeerPlayer:
    def __init__(self, made: Any, services: Services, dialogue: Dialogue) -> None:
        self.services = services
        self._peer = _as_peer(made, services, dialogue.system)
        self._dialogue = dialogue
        self._system = dialogue.system
        self._history = History(services.count_tokens)
        self._messages: list[AnyMessage] = []
        self._read = MessageReader()
        self._attributor = Attributor(self._history)
        self._loop = Loop()
        self._checker = PromptChecker()
        self._asked_at = -1

    def observe_until(self, position: int) -> None:
        for turn in self._dialogue.turns[len(self._messages) : position]:
            if turn.role == "user" and self._peer.stateful and self._asked_at != len(self._messages):
                self._send([turn])
            self._history.append(turn)
            self._loop.observe(turn)
            self._checker.observe(turn)
            self._messages.append(_message(turn))

    def prompt(self, probe: Probe) -> list[Turn]:
        self._system = self._dialogue.system_at(probe)
        return self._send(list(probe.current))

    def record(self, probe: Probe) -> Record:
        self.observe_until(probe.at)
        observe_usage = self.services.take_usage()
        sent, tools = self.prompt(probe), self._dialogue.tools
        if isinstance(self._peer, AgentPeer):
            self._system, tools = sent[0].text if self._peer.has_system_prompt else "", self._peer.schemas
        found = self._attributor.attribute(sent, self._system, probe.current, self._loop.pinned(probe.current))
        found.note_newest_step(probe.current, current_positions(self._dialogue, probe))
        over_budget = self.services.budget is not None and found.memory_tokens > self.services.budget
        # A peer may have made a turn's message anew, under another id.
        identified = [self._history.turns[message] if isinstance(message, int) else message for message in found.sent]
        faults = self._checker.faults(
            identified, probe.current, found.positions, has_question=found.has_question, over_budget=over_budget
        )
        system, schemas = (preamble_tokens(text, self.services.count_tokens) for text in (self._system, tools))
        usage = self.services.take_usage()
        if isinstance(self._peer, AgentPeer):
            usage |= {"system_tokens": system, "schema_tokens": schemas}
        return Record(found.context, observe_usage, usage, faults, found.sent, found.fixed_tokens + schemas)

    def _send(self, current: list[Turn]) -> list[Turn]:
        self._asked_at = len(self._messages)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            system = [SystemMessage(self._system, id="system")] if self._system else []
            metered = copy_context()
            metered.run(EMBEDDINGS_METER.set, self.services.charge)
            sent = metered.run(self._peer.send, system, self._messages, [_message(turn) for turn in current])
        # Ids that a peer makes up are random, and would make two runs' records differ.
        known = {turn.id for turn in current}
        turns = map(self._read, sent)
        return [
            turn if turn.id in self._history.positions or turn.id in known else replace(turn, id="") for turn in turns
        ]


def _as_peer(made: Any, services: Services, system: str) -> Peer:
    if isinstance(made, Conversation):
        # One for each dialogue, which puts no cache marks into LangChain's messages.
        return ConversationPeer(made if is_subclassed(made) else ThreadConversation(made._config), services)
    if isinstance(made, Pregel):
        return AgentPeer(made, services)
    return made if isinstance(made, Peer) else MiddlewarePeer(made, services, system)


def _message(turn: Turn) -> AnyMessage:
    message = to_message(turn)
    if turn.speaker:
        message.additional_kwargs[QUOTED] = True
    if turn.failed and isinstance(message, ToolMessage):
        message.status = "error"
    return message
