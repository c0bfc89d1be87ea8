"""Agents that write a command in a fenced block and get its output as a user message."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from memtrial.strategies import Turn
from memtrial.strategies.messages.actions import as_step

_OUTPUT_START = re.compile(
    r"<(returncode|output|observation|stdout|tool_response)>"
    r"|(observation|execution result|exit ?code|return ?code)\s*:",
    re.IGNORECASE,
)
_SHELL_PROMPT = "bash-$"
_FEWEST_STEPS = 3
_SHARE = 0.8
_NO_COMMAND = "\n```\n\n```"


def is_evident(turns: Sequence[Turn]) -> bool:
    """Nearly every reply holds a command and is answered in a harness's wrapping, which people don't type."""
    answered = [(reply, then) for reply, then in pairwise(turns) if (reply.role, then.role) == ("assistant", "user")]
    steps = sum(_is_wrapped(then.text) and as_step(reply, then) is not None for reply, then in answered)
    return steps >= _FEWEST_STEPS and steps >= _SHARE * len(answered)


def with_steps(turns: Sequence[Turn], *, unattended: bool) -> list[Turn]:
    """Each command and its output as a call and a result. In an unattended run, all that answers a reply is output."""
    read = list(turns)
    for position, (reply, then) in enumerate(pairwise(turns)):
        step = as_step(reply, then)
        if step is None and unattended:
            # The harness's complaint about a missing command must not pass for a new task.
            step = as_step(replace(reply, text=reply.text + _NO_COMMAND), then)
        if step:
            read[position : position + 2] = step
    return read


def _is_wrapped(text: str) -> bool:
    return bool(_OUTPUT_START.match(text)) or text.endswith(_SHELL_PROMPT)
