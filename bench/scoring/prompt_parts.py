"""What the gate needs to say which part of the prompts has changed."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from memtrial.schema.records import Record


class PromptParts:
    """Sums over one strategy's calls. `preamble` is the manifest's."""

    def __init__(self, preamble: Mapping[str, float]) -> None:
        self._preamble = preamble
        self._tokens = Counter[str]()
        self._calls = 0
        self._outline = hashlib.sha256()

    def add(self, records: Sequence[Record]) -> None:
        self._calls += len(records)
        for record in records:
            self._tokens.update(
                {part: record.recall_usage[part] for part in self._preamble.keys() & record.recall_usage}
            )
            # Only the ends of the history are read, so that the time grows in step with a dialogue's length.
            context = record.context
            ends = (context.turns[0], context.turns[-1]) if context.turns else ()
            self._outline.update(repr((context.tokens, ends, [note.text for note in context.notes])).encode())

    def figures(self) -> dict[str, Any]:
        own = {part: tokens / self._calls for part, tokens in self._tokens.items()}
        return {**self._preamble, **own, "history_digest": self._outline.hexdigest()[:16]}
