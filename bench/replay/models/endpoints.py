"""Models behind an OpenAI-compatible URL, and any LangChain `provider:model`."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from functools import partial
from threading import Lock
from typing import Any

from cachetools import LRUCache

from memtrial.replay.models import openai_wire as wire
from memtrial.replay.models.faults import status_of
from memtrial.replay.models.reader import Request
from memtrial.replay.models.remote import RETRIES, RemoteReader, Stream, describe, run_until_stalled, until_stalled
from memtrial.replay.models.spending import Account
from memtrial.schema.settings import ModelSpec
from memtrial.strategies import Turn
from memtrial.strategies.engine.breakpoints import Breakpoints, exchanges_at
from memtrial.strategies.engine.changes import common_length
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.embedders import Vectors, unit_length

_STUB = re.compile(r"\[(result|message)( \S+)? of \d+ tokens")
_CONVERSATIONS = 256
_REFUSED_PARAMETER = re.compile(r"max_completion_tokens|unsupported (parameter|value).{0,5}temperature", re.I)


class RequestBreakpoints:
    def __init__(self) -> None:
        self._threads: LRUCache[str | None, tuple[Breakpoints, Sequence[object]]] = LRUCache(_CONVERSATIONS)
        self._lock = Lock()

    def place(self, request: Request) -> list[int]:
        prompt = list(request.messages)
        if prompt and prompt[0].role == "system":
            del prompt[0]
        shortened = max((length for length, turn in enumerate(prompt, 1) if _STUB.match(turn.text)), default=0)
        with self._lock:
            breakpoints, last = self._threads.get(request.conversation) or (Breakpoints(), ())
            self._threads[request.conversation] = breakpoints, prompt
            return exchanges_at(prompt, breakpoints.place(prompt, common_length(last, prompt), shortened))


def _openai_client(spec: ModelSpec, timeout: float, retries: int) -> Any:
    from openai import OpenAI

    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not key and not spec.base_url and "OPENAI_BASE_URL" not in os.environ:
        raise MemtrialError(f"{spec}: set OPENAI_API_KEY, or give the --base-url of a server that needs no key")
    return OpenAI(api_key=key or "none", base_url=spec.base_url, timeout=timeout, max_retries=retries)


class OpenAIReader(RemoteReader):
    def __init__(self, spec: ModelSpec, account: Account, timeout: float) -> None:
        super().__init__(f"openai:{spec.model}", account)
        self._spec = spec
        self._timeout = timeout
        # Retries are ours, so that they can be counted and kept out of the timings.
        self._client = _openai_client(spec, timeout, 0)
        # Reasoning models refuse `max_tokens` and a temperature; other servers may know only those.
        self._older_parameters = self._client.base_url.host != "api.openai.com"

    def stream(self, request: Request, into: Stream) -> None:
        older = self._older_parameters
        try:
            self._stream(request, into)
        except Exception as error:
            # An Azure deployment or a proxy has any name, so only its refusal tells. The start-up check meets it.
            if not (older and status_of(error) == 400 and _REFUSED_PARAMETER.search(str(error))):
                raise
            self._older_parameters = False
            self._stream(request, into)

    def _stream(self, request: Request, into: Stream) -> None:
        # In `extra_body` the messages skip the client's type walk, which would add milliseconds to each TTFT.
        body: dict[str, Any] = {"messages": wire.wire_messages(request.messages, self._spec, request.tools)}
        if schemas := wire.tool_schemas(request.tools):
            body["tools"] = schemas
        if self._older_parameters:
            body |= {"max_tokens": request.max_tokens, "temperature": 0}
        else:
            body["max_completion_tokens"] = request.max_tokens
        with self._client.chat.completions.with_streaming_response.create(
            model=self._spec.model, messages=[], stream=True, stream_options={"include_usage": True}, extra_body=body
        ) as response:
            pieces = until_stalled(response.iter_bytes(), into, self._timeout)
            for event in wire.events(pieces):
                wire.take(event, into)
            # Reading to the very end keeps the connection, so that no TTFT includes a handshake. llama-server
            # offers keep-alive but hangs up after a stream, and the next request would race with that.
            if response.headers.get("server") != "llama.cpp":
                for _ in pieces:
                    pass


class LangChainReader(RemoteReader):
    def __init__(self, spec: ModelSpec, account: Account, timeout: float, *, caches: bool = False) -> None:
        super().__init__(f"{spec.provider}:{spec.model}", account)
        self._breakpoints = RequestBreakpoints() if caches else None
        self._spec = spec
        self._timeout = timeout
        self._by_length: dict[int, Any] = {}

    def _model(self, max_tokens: int) -> Any:
        from langchain.chat_models import init_chat_model

        if max_tokens not in self._by_length:
            options: dict[str, Any] = {"base_url": self._spec.base_url} if self._spec.base_url else {}
            if self._spec.provider == "ollama":
                # ChatOllama ignores the usual names without a word.
                options |= {"num_predict": max_tokens, "client_kwargs": {"timeout": self._timeout}}
            else:
                options |= {"max_tokens": max_tokens, "timeout": self._timeout, "max_retries": 0}
            self._by_length[max_tokens] = init_chat_model(self.about["model"], **options)
        return self._by_length[max_tokens]

    def stream(self, request: Request, into: Stream) -> None:
        from memtrial.strategies.adapters.anthropic_cache import with_breakpoints
        from memtrial.strategies.messages.langchain import to_message

        model, spec = self._model(request.max_tokens), self._spec
        if self._breakpoints and request.conversation:
            model = with_breakpoints(model, partial(self._breakpoints.place, request), "5m")
        if schemas := wire.tool_schemas(request.tools):
            model = model.bind_tools(schemas)
        if spec.provider in ("deepseek", "openai") and wire.needs_reasoning(spec, request.messages, request.tools):
            # LangChain's own conversion drops the field.
            model = model.bind(extra_body={"messages": wire.wire_messages(request.messages, spec, request.tools)})
        messages = [to_message(turn) for turn in wire.with_accepted_ids(request.messages, spec)]
        into.may_be_cut = spec.provider == "ollama"
        # Loading the provider's package is no part of the wait.
        into.advanced_at = time.perf_counter()
        chunks = until_stalled(model.stream(messages), into, self._timeout)
        run_until_stalled(partial(_take_chunks, chunks, into), into, self._timeout)


def _take_chunks(chunks: Iterable[Any], into: Stream) -> None:
    total = None
    for chunk in chunks:
        reasoning = any(block["type"] == "reasoning" and block.get("reasoning") for block in chunk.content_blocks)
        into.add(chunk.text, reasoning=reasoning, tool_call=bool(chunk.tool_call_chunks))
        for call in chunk.tool_call_chunks:
            into.add_call(call.get("index"), call.get("id"), call.get("name"), call.get("args"))
        total = chunk if total is None else total + chunk
        if usage := total.usage_metadata:
            cached = usage.get("input_token_details", {}).get("cache_read")
            into.count(usage["input_tokens"], usage["output_tokens"], cached)
        # Providers name the end differently: finish_reason, stop_reason, stopReason, done_reason.
        into.finish(_reported(chunk, "reason"))
    if total is not None:
        into.finish(_reported(total, "status"))


def _reported(chunk: Any, suffix: str) -> str:
    values = (value for key, value in chunk.response_metadata.items() if value and key.lower().endswith(suffix))
    return " ".join(dict.fromkeys(map(str, values)))


class RemoteEmbedder:
    def __init__(self, spec: ModelSpec, account: Account, timeout: float) -> None:
        self._spec = spec
        self._account = account
        self._timeout = timeout
        self._client: Any = None

    def embed(self, texts: Sequence[str]) -> Vectors:
        return unit_length(self._paid(list(texts), query=False))

    def embed_query(self, text: str) -> Vectors:
        return unit_length(self._paid([text], query=True)[0])

    def _paid(self, texts: list[str], *, query: bool) -> list[list[float]]:
        with self._account.paying(Request([Turn("", "user", text) for text in texts], max_tokens=0)):
            try:
                return self._vectors(texts, query)
            except MemtrialError:
                raise
            except Exception as error:
                raise MemtrialError(f"the embedder {self._spec} failed ({describe(error)})") from None

    def _vectors(self, texts: list[str], query: bool) -> list[list[float]]:
        if self._spec.provider == "openai":
            self._client = self._client or _openai_client(self._spec, self._timeout, RETRIES)
            reply = self._client.embeddings.create(model=self._spec.model, input=texts, encoding_format="float")
            return [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        from langchain.embeddings import init_embeddings

        where: dict[str, Any] = {"base_url": self._spec.base_url} if self._spec.base_url else {}
        self._client = self._client or init_embeddings(f"{self._spec.provider}:{self._spec.model}", **where)
        return [self._client.embed_query(texts[0])] if query else list(self._client.embed_documents(texts))
