"""The formats that are read, and what is done alike to the messages of each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages import (
    anthropic,
    bedrock,
    gemini,
    langchain,
    openai_chat,
    openai_responses,
    pydantic_ai,
)
from memtrial.strategies.messages.message import Codec, Message
from memtrial.strategies.messages.openai_responses import Items
from memtrial.strategies.messages.turn import FOR_THE_MEMORY, Turn

CODECS: tuple[Codec, ...] = (openai_responses, langchain, pydantic_ai, gemini, bedrock, anthropic, openai_chat)
"""In the order in which they are tried."""


def find_codec(message: object) -> Codec | None:
    return next((codec for codec in CODECS if codec.recognises(message)), None)


def codec_of(message: object) -> Codec:
    if codec := find_codec(message):
        return codec
    what = (
        f"a dict with the keys {', '.join(map(str, message)):.100}"
        if isinstance(message, Mapping)
        else f"a {type(message).__name__}"
    )
    raise MemtrialError(f"{what} is no message of OpenAI, Anthropic, Bedrock, Gemini, LangChain or Pydantic AI")


def decode(message: object) -> Message:
    """One of a list that `openai_responses.gather` has been over."""
    return codec_of(message).decode(message)


def turns_of(message: object) -> list[Turn]:
    return decode(message).turns()


def to_turn(message: object, turn_id: str) -> Turn:
    """Of a message that holds no result beside its words."""
    return replace(turns_of(message)[-1], id=turn_id)


def sendable(message: Any) -> Any:
    """The message itself, or a copy without the keys that are only for the memory, which providers refuse."""
    if type(message) is Items:
        items = Items(map(sendable, message))
        return message if items == message else items
    if not isinstance(message, Mapping) or FOR_THE_MEMORY.isdisjoint(message) or pydantic_ai.recognises(message):
        return message
    return {key: value for key, value in message.items() if key not in FOR_THE_MEMORY}
