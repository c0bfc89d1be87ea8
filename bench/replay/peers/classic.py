"""langchain-classic's memories. As in a chain, they are given each question and its reply, and no tool traffic."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import Field

from memtrial.replay.peers.current import Reply
from memtrial.replay.peers.peer import (
    Messages,
    MeteredChatModel,
    MeteredEmbeddings,
    Peer,
    allowance,
    optional,
    split_at_the_question,
    summariser,
)
from memtrial.strategies import Services


class _Classic(Peer):
    stateful = True

    def __init__(self, memory: Any) -> None:
        self._memory = memory
        self._saved = 0

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        history, current = split_at_the_question(history, current)
        new, self._saved = history[self._saved :], len(history)
        starts = [n for n, message in enumerate(new) if n == 0 or message.type == "human"]
        for start, end in pairwise([*starts, len(new)]):
            asked, answered = (
                [m.text for m in new[start:end] if m.type == kind and m.text] for kind in ("human", "ai")
            )
            self._memory.save_context({"input": "\n".join(asked)}, {"output": "\n".join(answered)})
        recalled = self._memory.load_memory_variables({"input": current[0].text})["history"]
        if isinstance(recalled, str):
            recalled = [HumanMessage(recalled)] if recalled else []
        return [*system, *recalled, *current]


def _memory(name: str, **arguments: Any) -> _Classic:
    module = optional("langchain_classic.memory")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are deprecated, and measured because people still run them.
        return _Classic(getattr(module, name)(**arguments))


def window(k: Annotated[int, Field(gt=0, description="How many exchanges; it knows no budget")] = 5) -> Peer:
    """`ConversationBufferWindowMemory`."""
    return _memory("ConversationBufferWindowMemory", k=k, return_messages=True)


def token_buffer(services: Services) -> Peer:
    """`ConversationTokenBufferMemory`, limited to the budget."""
    counter = MeteredChatModel(services=services)
    return _memory(
        "ConversationTokenBufferMemory", llm=counter, max_token_limit=allowance(services), return_messages=True
    )


def summary_buffer(services: Services, reply: Reply = None) -> Peer:
    """`ConversationSummaryBufferMemory`, with room left in the budget for its summary."""
    model = summariser(services, reply)
    room = max(1, allowance(services) - model.reply_tokens)
    return _memory("ConversationSummaryBufferMemory", llm=model, max_token_limit=room, return_messages=True)


def vector(
    services: Services, k: Annotated[int, Field(gt=0, description="How many exchanges; it knows no budget")] = 4
) -> Peer:
    """`VectorStoreRetrieverMemory` on langchain-community's FAISS."""
    import faiss

    index = faiss.IndexFlatL2(len(services.embed_query("dimensions")))
    services.take_usage()  # Asking for the size is the harness's doing.
    documents = optional("langchain_community.docstore.in_memory").InMemoryDocstore()
    store = optional("langchain_community.vectorstores.faiss").FAISS(MeteredEmbeddings(services), index, documents, {})
    return _memory("VectorStoreRetrieverMemory", retriever=store.as_retriever(search_kwargs={"k": k}))
