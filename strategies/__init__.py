"""What is measured, and what ships in an agent. These names are all that a plugin needs."""

from memtrial.strategies.engine.outside import OutsideMemory
from memtrial.strategies.engine.selection import Excerpt, Note, Selection, Stub, Whole
from memtrial.strategies.engine.services import Services
from memtrial.strategies.engine.strategy import Memory, Query, Strategy, Tuned
from memtrial.strategies.messages.turn import ToolCall, Turn
from memtrial.strategies.text.pieces import pieces

__all__ = [
    "Excerpt",
    "Memory",
    "Note",
    "OutsideMemory",
    "Query",
    "Selection",
    "Services",
    "Strategy",
    "Stub",
    "ToolCall",
    "Tuned",
    "Turn",
    "Whole",
    "pieces",
]
