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
    "question": "question prompt query user_message user_input user_query user human customer "
    "问题 提问 用户问题 用户输入",
    "answer": "answer response reply completion assistant_message assistant_response bot_response bot_message "
    "ai_response assistant bot ai agent 回答 答案 回复 机器人回复",
}


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """`Conversation ID`, `conversationId` and `conversation_id` are one name."""
    return re.sub(r"[\s_\-\ufeff]+", "", fold(name))


class TableRow(dict[str, Any]):
    """A record from a table, whose place in the file says nothing of its place in a dialogue."""


class Columns:
    def __init__(self, chosen: Mapping[Any, str], messages: str | None = None) -> None:
        self._messages = messages.split(".")[0] if messages else "messages"
        self.chosen = chosen
        self._find = lru_cache(maxsize=256)(self._resolve)

    def keys(self, names: Iterable[str]) -> dict[str, str]:
        """For each field, the one of these names that holds it."""
        return self._find(tuple(names))

    def is_header(self, names: list[str]) -> bool:
        fields = self.keys(names).keys()
        return fields >= {"role", "text"} or fields >= {"question", "answer"} or self._messages in names

    def _resolve(self, names: tuple[str, ...]) -> dict[str, str]:
        by_plain = {plain_name(name): name for name in reversed(names)}
        found = {}
        for field, usual in USUAL_NAMES.items():
            candidates = map(plain_name, [self.chosen[field]] if field in self.chosen else usual.split())
            if name := next((by_plain[candidate] for candidate in candidates if candidate in by_plain), None):
                found[field] = name
        if found.keys() >= {"role", "text"} and "question" not in self.chosen:
            return {field: name for field, name in found.items() if field not in ("question", "answer")}
        return found
