"""Whether the reader's next action is the recorded one, from a cut prompt and from the whole history."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from memtrial.replay.folder.database import Database
from memtrial.schema.dialogue import Case, reply_position
from memtrial.schema.manifest import Manifest, digest
from memtrial.schema.records import Answer
from memtrial.schema.row import Interval
from memtrial.schema.summary import ActionRow
from memtrial.scoring import statistics
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.actions import as_step
from memtrial.strategies.messages.arguments import canonical_arguments, strings, with_strings

_CALL_START = re.compile(r"([\w.-]+)\((?=[{)])")


class ScoredAction(NamedTuple):
    """The matches are None unless the reader completed both this prompt and the whole history."""

    strategy: str
    dialogue: str
    probe: str
    status: str
    reply: str
    recorded: str
    acted: float | None = None
    same_tool: float | None = None
    same_action: float | None = None
    whole_same_tool: float | None = None
    whole_same_action: float | None = None


def actions_key(arm_name: str | None, case_key: str) -> str:
    """Where a case's replies are stored. None names the whole history."""
    return digest(["actions", arm_name, case_key])


def acts_in_text(case: Case) -> bool:
    return "actions in text" in case.marks


def recorded_calls(case: Case, number: int) -> tuple[ToolCall, ...]:
    position = reply_position(case.dialogue, case.dialogue.probes[number])
    calls = () if position is None else case.dialogue.turns[position].tool_calls
    # A reply that lacked its command is read as a call with an empty one.
    return tuple(call for call in calls if not acts_in_text(case) or any(strings(call.arguments)))


def calls_in(reply: str, *, in_text: bool) -> list[ToolCall]:
    """A fenced command, or else calls written as `Turn.content` writes them: `name({...})`."""
    if in_text and (step := as_step(Turn("", "assistant", reply), Turn("", "user", ""))):
        return list(step[0].tool_calls)
    calls, end = [], 0
    while found := _CALL_START.search(reply, end):
        end = found.end()
        if reply[end] == "{":
            # Arguments that are cut off still name their tool.
            with suppress(ValueError, RecursionError):
                end = json.JSONDecoder().raw_decode(reply, end)[1]
            calls.append(ToolCall("", found[1], reply[found.end() : end] or reply[end:]))
        elif reply[: found.start()][-1:] in ("", "\n"):
            calls.append(ToolCall("", found[1]))
    return calls


def matches(given: Sequence[ToolCall], recorded: Sequence[ToolCall], *, in_text: bool) -> tuple[bool, bool]:
    """The same tools, and the same tools with the same arguments. Parallel calls may come in any order."""
    ours, theirs = (sorted(_compared(call, in_text) for call in calls) for calls in (given, recorded))
    return [tool for tool, _ in ours] == [tool for tool, _ in theirs], ours == theirs


def _compared(call: ToolCall, in_text: bool) -> tuple[str, str]:
    arguments = with_strings(canonical_arguments(call.arguments), str.strip)
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments), sort_keys=True)
    if not in_text:
        return call.name, arguments
    # Every action in text is the shell's, so its tool is the program that it starts with.
    command = re.sub(r"\A(?:cd \S+ *(?:&&|;)\s*)+", "", " ".join(strings(arguments)))
    return next(iter(command.split()), ""), arguments


def scored_actions(manifest: Manifest, database: Database) -> Iterator[ScoredAction]:
    for key, case in database.cases() if manifest.answers_series else ():
        whole = database.get(manifest.answers_series, actions_key(None, key), list[Answer]) or []
        for arm in (arm for arm in manifest.arms if arm.error is None and whole):
            answers = database.get(manifest.answers_series, actions_key(arm.name, key), list[Answer]) or []
            for answer, control in zip(answers, whole, strict=False):
                yield _scored(arm.name, case, answer, control)


def _scored(name: str, case: Case, answer: Answer, control: Answer) -> ScoredAction:
    recorded, in_text = recorded_calls(case, answer.number), acts_in_text(case)
    probe, shown = case.dialogue.probes[answer.number].id, Turn("", "assistant", "", tool_calls=recorded).content
    scored = ScoredAction(name, case.dialogue.id, probe, answer.status, answer.text, shown)
    if answer.status != "ok" or control.status != "ok":
        return scored
    given = calls_in(answer.text, in_text=in_text)
    tool, action = matches(given, recorded, in_text=in_text)
    whole_tool, whole_action = matches(calls_in(control.text, in_text=in_text), recorded, in_text=in_text)
    return scored._replace(
        acted=float(bool(given)),
        same_tool=float(tool),
        same_action=float(action),
        whole_same_tool=float(whole_tool),
        whole_same_action=float(whole_action),
    )


def action_rows(manifest: Manifest, database: Database) -> list[ActionRow]:
    actions = list(scored_actions(manifest, database))
    return [_row(arm.name, own) for arm in manifest.arms if (own := [a for a in actions if a.strategy == arm.name])]


def _row(name: str, actions: Sequence[ScoredAction]) -> ActionRow:
    compared = [action for action in actions if action.acted is not None]
    if not compared:
        return ActionRow(name, 0, len(actions))

    def clustered(figure: str) -> statistics.Clustered:
        return statistics.Clustered.of([getattr(a, figure) for a in compared], [a.dialogue for a in compared])

    def gap(figure: str) -> Interval | None:
        estimate = statistics.difference(clustered(f"whole_{figure}"), clustered(figure))
        return estimate.clipped(-1, 1).interval if estimate else None

    return ActionRow(
        name,
        calls=len(compared),
        left_out=len(actions) - len(compared),
        acted=float(clustered("acted").mean),
        same_tool=float(clustered("same_tool").mean),
        whole_same_tool=float(clustered("whole_same_tool").mean),
        same_action=float(clustered("same_action").mean),
        whole_same_action=float(clustered("whole_same_action").mean),
        action_gap_interval=gap("same_action"),
    )
