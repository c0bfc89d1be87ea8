"""The text of a stub."""

from collections.abc import Sequence

from memtrial.strategies.engine.selection import Stub
from memtrial.strategies.errors import SelectionError
from memtrial.strategies.messages.arguments import plain_text
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.entities import names
from memtrial.strategies.text.pieces import GAP

SHORT_TEXT = 200
"""What the assistant says beside a call stays whole up to this many characters."""
_OPENING = 100
_DEFAULT_NAMES = 6
_SEARCHED_FOR_NAMES = 20_000


def stub_text(turn: Turn, tokens: int, stub: Stub) -> str:
    """For the turn, which has so many tokens. Its calls are not in it: they stay as the model wrote them."""
    if stub.names or stub.passages:
        source = plain_text(turn)
        if not all(isinstance(text, str) and text in source for text in (*(stub.names or ()), *stub.passages)):
            raise SelectionError(f"a stub of turn {turn.id!r} has a name or a passage that the turn does not hold")
    spans, reference = _spans(turn.text, stub.passages), f" {turn.id}" if stub.fetchable else ""
    if turn.tool_calls:
        if len(turn.text) <= SHORT_TEXT:
            return turn.text
        text = _with_gaps(turn.text, spans or [(0, len(turn.text[:_OPENING].rsplit(" ", 1)[0]))])
        notes = [f"message{reference} is shortened"] if stub.fetchable else []
        notes += [f"it mentions {', '.join(stub.names)}"] if stub.names else []
        return f"{text} [{'; '.join(notes)}]" if notes else text
    named = names(turn.text[:_SEARCHED_FOR_NAMES])[:_DEFAULT_NAMES] if stub.names is None else stub.names
    mention = f"; it mentions {', '.join(named)}" if named else ""
    kind = "result" if turn.role == "tool" else "message"
    if spans:
        return f"[{kind}{reference} of {tokens} tokens, shortened{mention}]\n{_with_gaps(turn.text, spans)}"
    return f"[{kind}{reference} of {tokens} tokens left out{mention}]"


def _spans(text: str, passages: Sequence[str]) -> list[tuple[int, int]]:
    spans, cursor = [], 0
    for passage in passages:
        if (start := text.find(passage, cursor)) < 0:
            start = text.find(passage)
        if start >= 0:
            cursor = start + len(passage)
            spans.append((start, cursor))
    return sorted(spans)


def _with_gaps(text: str, spans: Sequence[tuple[int, int]]) -> str:
    kept, cursor = [], 0
    for start, end in spans:
        if end > cursor:
            kept += [_gap(text[cursor:start]), text[max(start, cursor) : end]]
            cursor = end
    return ("".join(kept) + _gap(text[cursor:])).strip("\n").rstrip()


def _gap(skipped: str) -> str:
    if not skipped.strip():
        return skipped
    return f"\n{GAP}\n" if "\n" in skipped else f" {GAP} "
