"""Which key of a row, or of a flat message, holds what."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from memtrial.strategies.text.words import fold

USUAL_NAMES = {
    "role": "role sender author speaker from 角色 发送者 发送方 说话人",
    "text": "content text message body utterance value 内容 消息 消息内容 文本",
    "dialogue": "conversation_id dialogue_id dialog_id thread_id chat_id session_id ticket_id conv_id conversation "
    "dialogue dialog thread session 会话id 对话id 会话编号 会话 对话",
    "time": "timestamp time created_at create_time sent_at datetime date created ts 时间 时间戳 发送时间 日期",
    "date": "date 日期",
    "order": "turn_index message_index turn_number sequence seq turn 序号 轮次",
    "id": "message_id id 消息id",
    "visit": "visit",
    "tool_calls": "tool_calls",
    "tool_call_id": "tool_call_id",
}


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """`Conversation ID`, `conversationId` and `conversation_id` are one name."""
    return re.sub(r"[\s_\-\ufeff]+", "", fold(name))


class TableRow(dict[str, Any]):
    """A record from a table, whose place in the file says nothing of its place in a dialogue."""


class Columns:
    def __init__(self, chosen: Mapping[Any, str]) -> None:
        self.chosen = chosen
        self._find = lru_cache(maxsize=256)(self._resolve)

    def keys(self, names: Iterable[str]) -> dict[str, str]:
        """For each field, the one of these names that holds it."""
        return self._find(tuple(names))

    def _resolve(self, names: tuple[str, ...]) -> dict[str, str]:
        by_plain = {plain_name(name): name for name in reversed(names)}
        found = {}
        for field, usual in USUAL_NAMES.items():
            candidates = map(plain_name, [self.chosen[field]] if field in self.chosen else usual.split())
            if name := next((by_plain[candidate] for candidate in candidates if candidate in by_plain), None):
                found[field] = name
        return found
