"""A reply that a log writes in pieces is one message, as it was one model call."""

from collections.abc import Iterable
from dataclasses import replace

from memtrial.logs.limits import MESSAGE_CHARACTERS, BadRecord
from memtrial.logs.messages import Message


def joined(messages: Iterable[Message]) -> list[Message]:
    whole: list[Message] = []
    places: dict[str, int] = {}
    standing = None
    for message in messages:
        if message.standing:
            if message.text == standing:
                continue
            standing = message.text
        if message.role == "user":
            places.clear()
        elif message.role == "assistant":
            follows = whole and whole[-1].role == "assistant"
            if message.reply in places:
                whole[places[message.reply]] = _one(whole[places[message.reply]], message)
                continue
            if follows and (message.joins == "previous" or whole[-1].joins == "next"):
                whole[-1] = _one(whole[-1], message)
                continue
            if message.reply:
                places[message.reply] = len(whole)
        whole.append(message)
    return whole


def _one(first: Message, piece: Message) -> Message:
    # A stream may write the reply so far again with each piece.
    is_repeated = piece.reply and piece.text.startswith(first.text)
    text = piece.text if is_repeated else "\n".join(filter(None, (first.text, piece.text)))
    if len(text) > MESSAGE_CHARACTERS:
        raise BadRecord(f"a message has {len(text):,} characters; the limit is {MESSAGE_CHARACTERS:,}")
    new_calls = [call for call in piece.calls if not (piece.reply and call.id and call in first.calls)]
    return replace(
        first,
        text=text,
        calls=first.calls + new_calls,
        attachments=first.attachments + piece.attachments,
        opaque=first.opaque + piece.opaque,
        # A stream's last count is the whole reply's.
        usage=(piece.usage or first.usage) if piece.reply else (first.usage or piece.usage),
        time=first.time or piece.time,
        joins=piece.joins,
    )
