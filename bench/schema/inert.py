"""Output that a CI runner reads as text. GitHub Actions obeys a line that starts with `::`, and `##[` anywhere."""

import re
from typing import Any, TextIO

_COMMAND = re.compile(r"(?:^|(?<=[\r\n]))[^\S\r\n]*+(?=::)|##(?=(?:vso)?\[)")


def inert(text: str) -> str:
    return _COMMAND.sub(r"\g<0>\\", text)


class InertStream:
    """It sees lines as they are finally wrapped, and those of libraries too."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._mid_line = False

    def write(self, text: str) -> int:
        lead = "x" * self._mid_line
        self._stream.write(inert(lead + text)[len(lead) :])
        self._mid_line = bool(re.split(r"[\r\n]", lead + text)[-1].strip())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
