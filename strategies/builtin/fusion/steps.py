"""`fusion:evict`: a prompt that only grows, so that a cache can reuse it, until the budget is full."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from memtrial.strategies import Excerpt, Note, Query, Selection, Services, Stub, Turn, Whole
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.text.pieces import pieces_in

DEFAULT_TOKENS = 1000


class Steps:
    """Appends turns until the budget is full, then recalls afresh for the last question and keeps a share of it."""

    def __init__(self, services: Services, evict: float, recall: Callable[[Query], Iterable[Selection]]) -> None:
        self._limit = services.budget or DEFAULT_TOKENS
        self._kept_tokens = int(self._limit * (1 - evict))
        self._recall = recall
        self._history = History(services.count_tokens, dates=services.dates)
        self._asked = Query("")
        self._tokens = 0
        self.selections: list[Selection] = []
        """Oldest first."""

    def observe(self, turn: Turn) -> None:
        # A loop may never reach a reply, so it is cut between its steps.
        if turn.tool_calls and self._tokens > self._limit and self._history.turns[-1].role == "tool":
            self._evict(replace(self._asked, step=turn.content))
        self._history.append(turn)
        self._tokens += self._history.tokens[-1]
        self.selections.append(Whole(turn.id))
        if turn.role == "user":
            self._asked = Query(turn.text, turn.time)
        elif self._tokens > self._limit and not turn.tool_calls and turn.role != "tool":
            self._evict(self._asked)

    def forget(self, turn_ids: Collection[str]) -> None:
        survivors = [turn for turn in self._history.turns if turn.id not in turn_ids]
        self._history = History(self._history.count_tokens, dates=self._history.dates)
        for turn in survivors:
            self._history.append(turn)
        self.selections = [s for s in self.selections if not isinstance(s, Note) and s.turn_id not in turn_ids]
        self._tokens = pack(self._history, self.selections, None).tokens

    def _evict(self, query: Query) -> None:
        known = filter(self._is_known, self._recall(query))
        context = pack(
            self._history, known, self._kept_tokens, follows=Turn("", "assistant" if query.step else "user", "")
        )
        self._tokens = context.tokens
        self.selections = [
            Note(note.text, [self._history.turns[position].id for position in note.sources]) for note in context.notes
        ]
        for position in context.turns:
            turn, excerpt = self._history.turns[position], context.excerpts.get(position)
            if excerpt is None:
                self.selections.append(Whole(turn.id))
            elif excerpt.stub:
                self.selections.append(Stub(turn.id))
            else:
                self.selections.append(Excerpt(turn.id, pieces_in(turn.text, excerpt.text)))

    def _is_known(self, selection: Selection) -> bool:
        return isinstance(selection, Note) or selection.turn_id in self._history.positions
