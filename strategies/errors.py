"""Errors that are shown to the user as a message, without a traceback."""


class MemtrialError(Exception):
    """Bad input or set-up. The message names the cause."""


class SelectionError(MemtrialError):
    """A strategy selected something that the history does not hold."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to what fits in one of our messages."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__
