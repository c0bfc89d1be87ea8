"""The reader's and the judge's prompts, which a user may give as files, and the judge's verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrial.schema.settings import Settings, read_text
from memtrial.strategies import Turn
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.model_text import without_reasoning

_JUDGE = """Does the given answer say the same as the correct answer? Reply with YES or NO alone.

Question: {question}
Correct answer: {gold}
Given answer: {answer}"""
_EXPLAINED_VERDICT = 256
"""Tokens. Published prompts ask the judge to explain itself first."""
_VERDICTS = {"yes": True, "correct": True, "no": False, "wrong": False, "incorrect": False}
_VERDICT = re.compile(rf"\b({'|'.join(_VERDICTS)})\b", re.IGNORECASE)
_ALONE = re.compile(rf"(?:^|[:\n.])\W*({'|'.join(_VERDICTS)})(?=[^\w ]| *$)", re.IGNORECASE)


@dataclass(frozen=True)
class Prompts:
    reader: str | None
    """None sends the strategy's messages as they are."""
    judge: str
    judge_tokens: int

    @classmethod
    def of(cls, settings: Settings) -> "Prompts":
        reader = _template(settings.reader_prompt, "context", "question")
        judge = _template(settings.judge_prompt, "gold", "answer")
        explains = judge and "reply_tokens" not in settings.model_fields_set
        return cls(reader, judge or _JUDGE, _EXPLAINED_VERDICT if explains else settings.reply_tokens)

    def for_the_reader(self, messages: Sequence[Turn], question: Turn) -> Sequence[Turn]:
        if self.reader is None:
            return messages
        said = (turn for turn in messages if turn.id not in ("system", question.id))
        lines = (
            turn.content if turn.id in ("transcript", "notes") else f"{turn.role}: {turn.content}" for turn in said
        )
        date = question.time.date().isoformat() if question.time else "unknown"
        text = _filled(self.reader, context="\n".join(lines), question=question.text, date=date)
        return [Turn("prompt", "user", text)]

    def for_the_judge(self, question: str, gold: str, answer: str) -> Sequence[Turn]:
        return [Turn("judge", "user", _filled(self.judge, question=question, gold=gold, answer=answer))]


def verdict_in(reply: str) -> bool | None:
    """Its last verdict that stands alone, as in `{"label": "WRONG"}`, or else its first or last word."""
    text = re.sub(r"\bnot correct\b", "incorrect", without_reasoning(reply), flags=re.IGNORECASE)
    words = re.findall(r"\w+", text)
    found = _ALONE.findall(text)[-1:] or [word for word in words[:1] if word.lower() in _VERDICTS]
    found = found or [match[1] for match in _VERDICT.finditer(text) if not re.search(r"\w", text[match.end() :])]
    return _VERDICTS[found[0].lower()] if found else None


def _template(path: str | Path | None, *needed: str) -> str | None:
    if path is None:
        return None
    text = read_text(Path(path)).strip()
    if missing := [f"{{{name}}}" for name in needed if f"{{{name}}}" not in text]:
        raise MemtrialError(f"{path} has no {' and no '.join(missing)}: write that where the text belongs")
    return text


def _filled(template: str, **texts: str) -> str:
    """In one pass, so that other braces stay, and so do any in the texts."""
    return re.sub(r"\{(\w+)\}", lambda name: texts.get(name[1], name[0]), template)
