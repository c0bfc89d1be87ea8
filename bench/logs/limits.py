"""What a log may hold, well above real use, and the error for a record that can't be used."""

from memtrial.strategies.errors import MemtrialError

MESSAGE_CHARACTERS = 1_000_000
"""Attachments aside."""
DIALOGUE_TURNS = 100_000
RECORD_CHARACTERS = 128_000_000
"""One dialogue as it is written, attachments included."""
NESTING = 100

TOO_DEEP = f"it is nested more than {NESTING} levels deep, which is the limit"
TOO_LONG = f"it is longer than {RECORD_CHARACTERS:,} characters, which is the limit for a dialogue"


class BadRecord(Exception):
    """Its message is the cause; whoever catches it adds the file and the place."""


class Unfinished(BadRecord):
    """A last line that its program may still be writing."""


class Unrecognised(BadRecord):
    """No format has such a record. As a file's first, it says that the file is no log."""


class BrokenFile(Exception):
    """The rest of the file can't be found, so there is no skipping past it."""


class NotALog(MemtrialError):
    """A file that holds no dialogue. In a folder, such files are counted and passed over."""


def check_nesting(value: object) -> None:
    level = [value]
    for _ in range(NESTING + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise BadRecord(TOO_DEEP)


def check_length(messages: int) -> None:
    if messages > DIALOGUE_TURNS:
        raise BadRecord(f"a dialogue has more than {DIALOGUE_TURNS:,} messages, which is the limit")


def check_size(what: str, text: str) -> None:
    if len(text) > MESSAGE_CHARACTERS:
        raise BadRecord(f"a {what} has {len(text):,} characters; the limit is {MESSAGE_CHARACTERS:,}")
