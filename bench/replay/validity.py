"""What is wrong with a prompt. The same check runs on our strategies and on peers, and shares no code with packing."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from memtrial.strategies import Turn

_OPENING = Turn("", "system", "")


class PromptChecker:
    """For the successive prompts of one dialogue."""

    def __init__(self) -> None:
        self._last_observed = _OPENING
        self._broken_by_history: set[str] = set()
        self._quotes_people = False
        self._sound = 0
        """The length of the last prompt, if it had no fault."""
        self._last_asked = ""
        self._answers: dict[str, tuple[str, str]] = {}
        """By a turn's id, those of the turn before it and of the last user's message before it."""

    def observe(self, turn: Turn) -> None:
        if turn.role != "system":
            self._answers[turn.id] = self._last_observed.id, self._last_asked
            self._last_asked = turn.id if turn.role == "user" else self._last_asked
            self._broken_by_history |= _broken_rules([self._last_observed, turn])
            self._last_observed = turn
            self._quotes_people |= bool(turn.speaker)

    def faults(
        self,
        sent: Sequence[Turn],
        current: Sequence[Turn],
        positions: list[int],
        *,
        has_question: bool,
        over_budget: bool,
        shared: int = 0,
    ) -> tuple[str, ...]:
        """`shared` is how many leading messages are those of the prompt before."""
        # Most prompts only add to the one before, and checking each in full would take quadratic time.
        known = self._sound if shared >= self._sound else 0
        new = sent[known:]
        # Quoted lines and the question after them are two users' messages in the whole history too.
        excused = self._broken_by_history | _broken_rules([self._last_observed, *current])
        excused |= {"alternation"} if self._quotes_people else set()
        found = {
            "orphaned_tool_messages": _has_orphan(new),
            "question_missing": not has_question,
            "order_broken": positions != sorted(positions),
            "misplaced_replies": self._has_misplaced_reply(sent[max(0, known - 1) :], current[0]),
            "budget_exceeded": over_budget,
            "provider_rules": bool(_broken_rules([sent[known - 1] if known else _OPENING, *new]) - excused),
        }
        faults = tuple(fault for fault, present in found.items() if present)
        self._sound = 0 if faults or not sent or sent[-1].role == "system" else len(sent)
        return faults

    def _has_misplaced_reply(self, messages: Sequence[Turn], current: Turn) -> bool:
        """Whether a reply directly follows a turn that it did not answer. Any made-up message marks the gap."""
        for before, reply in pairwise(message for message in messages if message.role != "system"):
            if reply.role == "assistant" and before.id in self._answers:
                newest = self._last_observed.id, self._last_asked
                answered = newest if reply.id == current.id else self._answers.get(reply.id)
                if answered and before.id not in answered and not reply.speaker:
                    return True
        return False


def _broken_rules(messages: Sequence[Turn]) -> set[str]:
    """Between neighbours. The first is `_OPENING` where they begin a prompt."""
    spoken = [messages[0], *(message for message in messages[1:] if message.role != "system")]
    return {rule for before, after in pairwise(spoken) for rule in _broken_by(before, after)}


def _broken_by(before: Turn, after: Turn) -> Iterable[str]:
    if before.role == "system" and after.role != "user":
        yield "opening"  # Bedrock
    if after.tool_calls and before.role not in ("user", "tool"):
        yield "call"  # Gemini
    if (before.role, after.role) == ("tool", "user"):
        yield "user after result"  # Mistral
    if before.role == after.role != "tool":
        yield "alternation"  # Many chat templates


def _has_orphan(messages: Sequence[Turn]) -> bool:
    awaited: list[str | None] = []
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id not in awaited:
                return True
            awaited.remove(message.tool_call_id)
        elif awaited:
            return True
        elif message.tool_calls:
            awaited = [call.id for call in message.tool_calls]
    return bool(awaited)
