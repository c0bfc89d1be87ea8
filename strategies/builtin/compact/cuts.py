"""The cuts that a thread allows, and the call from which each is due. What no tool can bring back has none.

Never cut: the user's messages, replies without calls, the newest step and a call's arguments; skills, instruction files
such as AGENTS.md, documents that the user named, a user's answer to a tool and a sub-agent's conclusion; a result of up
to 150 tokens, or one that says it is shown only once; and the result of a call that looks nothing up. A call looks
something up if it has a path, command, query or URL, or if its tool is named for reading and gives no prose. One that
acts (`create_…`, `send_…`, a POST, an INSERT) does not.

- A file that was read keeps, after a few calls, the parts that the user or agent mentioned. It is a stub once it is
  edited, read again or long unused, and is restored if a result says that it is unchanged.
- A few JSON records stay for a long time, because a stub can't hold their values.
- Any other result is a stub after a few calls, with any error, exit code or short JSON field such as `status`.
- Long prose beside a call keeps its first and last sentences.
- A whole step goes once a later call supersedes it.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from memtrial.strategies import Services, Stub, ToolCall, Turn
from memtrial.strategies.builtin.compact import outcomes, remains, shapes
from memtrial.strategies.builtin.compact.open_cuts import Cut, OpenCuts
from memtrial.strategies.builtin.compact.sizes import LEFT_OUT, Form, Forms
from memtrial.strategies.engine.history import stub_fragment
from memtrial.strategies.engine.stubs import SHORT_TEXT
from memtrial.strategies.messages.arguments import strings
from memtrial.strategies.messages.turn import NO_RULES
from memtrial.strategies.text.entities import names

_SHORT_RESULT = 150
"""Tokens. Shortening a smaller result saves too little to be worth the risk."""
_FEW_RECORDS = 2000
"""Tokens. No list of names can stand in for the prices and dates of records, so a few of them stay for long."""
_PROSE_NAMES, _RESULT_NAMES, _TOKENS_A_NAME = 10, 15, 100
_MOST_IN_QUESTION, _LIKELY_IN_QUESTION = 0.6, 0.4
"""Shares of a listing."""
_USERS_INTEREST = 1.5
"""In a word that the user said, where the agent's is 1."""
_CHARACTERS_A_TOKEN = 3.5


@dataclass
class Cuts:
    services: Services
    steps: int
    files: int
    working: int
    kept_tools: Collection[str]
    fetchable: bool
    open: OpenCuts
    irreplaceable: set[int] = field(default_factory=set)
    plan: int | None = None
    """The position of the newest to-do list."""
    _listings: dict[tuple[str, str], tuple[Cut, int]] = field(default_factory=dict)
    """By the call that gave it, a listing's last cut and its tokens."""
    _names_sent: set[str] = field(default_factory=set)
    _users_names: set[str] = field(default_factory=set)
    _agents_words: set[str] = field(default_factory=set)

    def add(self, step: Sequence[Turn], start: int, sizes: Sequence[int], now: int) -> None:
        """A call with its results, or any other turn alone, whose first position is `start`."""
        head, calls = step[0], step[0].tool_calls
        written = "\n".join(text for call in calls for text in strings(call.arguments))
        is_long_prose = bool(calls) and len(head.text) > SHORT_TEXT
        self._names_sent.update(names(written), () if is_long_prose else names(head.text))
        if head.role == "user":
            self._users_names |= {name.rpartition("/")[2] for name in names(head.text)}
            self._users_names |= remains.identifiers(head.text)
        else:
            spoken, settled = _words_of(head)
            self._agents_words |= spoken
            self._agents_words -= settled
        self._follow_files(calls, now)
        if any(map(shapes.is_plan, calls)):
            self.plan = start
        if len(calls) == 1 and len(step) == 2:
            self._add_replaceable(step, start, written)
        if is_long_prose and (form := self._stubbed(head, sizes[start], remains.conclusion(head.text), _PROSE_NAMES)):
            self.open.add(Cut(start, {start: form}, now))
        for position, (call, result) in enumerate(shapes.paired(step), start + 1):
            self._add_result(position, call, result, sizes[position], now)
        for cut, _ in self._pointed_at(step):
            self.open.replace(replace(cut, due=now + self.files))

    def forms_of(self, cut: Cut, newest: Turn) -> Forms:
        if cut.listing is None or (stub := cut.forms[cut.position].stub) is None:
            return cut.forms
        spoken = _words_of(newest)[0]

        def interest(word: str) -> float:
            return _USERS_INTEREST * (word in self._users_names) + (word in self._agents_words or word in spoken)

        room = min(_MOST_IN_QUESTION * len(cut.listing.text), _CHARACTERS_A_TOKEN * self.working)
        stub = replace(stub, passages=(*remains.in_question(cut.listing.text, interest, room), *stub.passages))
        tokens = self.services.turn_tokens(cut.listing)
        fragment = stub_fragment(cut.listing, tokens, stub, self.services.count_tokens)
        return {cut.position: Form(fragment.tokens, stub) if fragment else Form(tokens)}

    def restored_by(self, newest: Sequence[Turn]) -> Forms:
        return {cut.position: Form(tokens) for cut, tokens in self._pointed_at(newest)}

    def _pointed_at(self, step: Sequence[Turn]) -> Iterator[tuple[Cut, int]]:
        """A notice in answer to a call that once got a file's text says that this text still holds."""
        for call, result in shapes.paired(step):
            if shapes.points_back(result) and (earlier := self._listings.get((call.name, call.arguments))):
                yield earlier

    def _follow_files(self, calls: Sequence[ToolCall], now: int) -> None:
        """A listing stays while calls are about its file, and is soon out of date once one has written to it."""
        in_use, edited = shapes.files_of(*calls), shapes.files_of(*filter(shapes.writes, calls))
        for cut in self.open.about(in_use):
            if cut.due and cut.files & edited:
                cut.due = now + (0 if cut.listing else self.steps)
            elif cut.due and cut.files & in_use and not cut.listing:
                cut.due = now + self.files

    def _add_replaceable(self, step: Sequence[Turn], start: int, written: str) -> None:
        """A file that is written again, or a list that is saved again, makes the earlier call dead weight."""
        if len(written) <= 2 * SHORT_TEXT or outcomes.has_failed(step[1]):
            return
        call = step[0].tool_calls[0]
        target, lines = shapes.target_of(call), shapes.lines_of(written)
        self.open.supersede(lines, target)
        is_free = all(turn.rules == NO_RULES for turn in step)
        is_list = shapes.is_plan(call) and call.name not in self.kept_tools
        if is_free and (is_list or not self._must_stay(call, step[1])):
            self.open.add(Cut(start, {start: LEFT_OUT, start + 1: LEFT_OUT}, math.inf, lines=lines, target=target))

    def _must_stay(self, call: ToolCall, result: Turn) -> bool:
        return call.name in self.kept_tools or not shapes.can_be_had_again(call, result, self._users_names)

    def _add_result(self, position: int, call: ToolCall, result: Turn, tokens: int, now: int) -> None:
        if (must_stay := self._must_stay(call, result)) or tokens <= _SHORT_RESULT:
            self._names_sent.update(names(result.text))
            self.irreplaceable.update([position] * (must_stay and not shapes.is_plan(call)))
            return
        lines = shapes.lines_of(result.text)
        self.open.supersede(lines)
        files = shapes.files_of(call) if shapes.is_listing(result.text) else frozenset()
        stays_long = files or (tokens <= _FEW_RECORDS and shapes.holds_records(result.text))
        due, most = now + (self.files if stays_long else self.steps), max(_RESULT_NAMES, tokens // _TOKENS_A_NAME)
        if (form := self._stubbed(result, tokens, outcomes.outcome(result), most)) is None:
            return
        if files:
            likely = form._replace(tokens=form.tokens + int(_LIKELY_IN_QUESTION * tokens))
            self.open.add(Cut(position, {position: likely}, now + self.steps, files, listing=result))
        self.open.add(cut := Cut(position, {position: form}, due, files, lines))
        if shapes.files_of(call):
            self._listings[call.name, call.arguments] = cut, tokens

    def _stubbed(self, turn: Turn, tokens: int, passages: list[str], most: int) -> Form | None:
        self._names_sent.update(names("\n".join(passages)))
        stub = Stub(turn.id, remains.index_of(turn.text, self._names_sent, most), tuple(passages), self.fetchable)
        self._names_sent.update(stub.names or ())
        fragment = stub_fragment(turn, tokens, stub, self.services.count_tokens)
        return Form(fragment.tokens, stub) if fragment else None


def _words_of(reply: Turn) -> tuple[set[str], set[str]]:
    """The identifiers that it speaks of or searches for, and those that it has dealt with by writing them to a file."""
    spoken, settled = remains.identifiers(f"{reply.text}\n{reply.thinking}"), set[str]()
    for call in reply.tool_calls:
        words = settled if shapes.writes(call) and shapes.files_of(call) else spoken
        words |= remains.identifiers("\n".join(strings(call.arguments)))
    return spoken, settled
