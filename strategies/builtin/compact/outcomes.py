"""How a call ended, in its result's own words. Many formats have no flag for a failure."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from memtrial.strategies import Turn
from memtrial.strategies.builtin.compact.shapes import is_listing

_EXIT = re.compile(
    r"^.{0,40}?(?:exit|return)(?:ed)?[ _]?(?:with )?(?:code|status)\W{0,4}[1-9].{0,80}", re.IGNORECASE | re.MULTILINE
)
_ERROR = re.compile(
    r"^(?:E {2,})?[\w.]*(?:Error|Exception)\b(?::|$).*|^[^\w\n]*(?:error|fatal|panic|FAIL(?:ED|URE)?)\b[:\[ \"].*"
    r"|^.{0,200}: (?:error\b|No such file|command not found|Permission denied).*"
    r"|^.{0,20}?(?:fehler|erreur|errore?|erro|ошибка|错误|錯誤|失败|失敗|エラー|오류) ?[:：].*",
    re.MULTILINE | re.IGNORECASE,
)
_SUCCESS = re.compile(r".{0,100}\b(?:ok|pass(?:ed)?|success(?:ful)?|succeeded|done)\b.{0,100}", re.IGNORECASE)
_USERS_ASIDE = re.compile(r"<([\w-]+)>\s*(?:the )?user (?:sent|said|says|wrote)\b.{0,4000}?</\1>", re.I | re.DOTALL)
_LISTED_LINE = re.compile(r"^[ \t\d].*\n?", re.MULTILINE)
_KEY = re.compile(r'[\s{,]*("[^"]*"\s*:\s*)')
_TELLS_THE_OUTCOME = re.compile(r'"(?:ok|[^"]*(?:err|fail|stat[eu]|success|code|reason))', re.IGNORECASE)
_FAILED_FIELD = re.compile(
    r'"(?:(?:ok|success)"\s*:\s*false|status"\s*:\s*"(?:fail|err)|\w*error\w*"\s*:\s*(?:true|"[^"]|\{\s*"))', re.I
)
_LONGEST_LINE, _MOST_FIELDS, _SHORT_FIELD = 400, 6, 120


def has_failed(result: Turn) -> bool:
    text = result.text
    return result.failed or bool(_exit_line(text) or _errors(text) or any(map(_FAILED_FIELD.match, _fields(text))))


def outcome(result: Turn) -> list[str]:
    """How the call ended and, if it failed, why. Also anything that the user added to its result."""
    text = result.text
    said = _telling_fields(text) or _telling_lines(result)
    asides = [match[0] for match in _USERS_ASIDE.finditer(text)] if "</" in text else []
    return [*dict.fromkeys(line[:_LONGEST_LINE].rstrip() for line in said), *asides]


def _telling_lines(result: Turn) -> list[str]:
    text = result.text
    exits, errors = _exit_line(text), _errors(text)
    last = [line for line in text[-4 * _LONGEST_LINE :].split("\n") if line.strip() and not line.startswith("</")][-1:]
    if (result.failed or exits) and not errors:
        errors = [text.partition("\n")[0], *last]
    elif last and _SUCCESS.fullmatch(last[0]) and not is_listing(text):
        errors += last
    return [*exits, *errors]


def _exit_line(text: str) -> list[str]:
    return (_EXIT.findall(text[:200]) or _EXIT.findall(text[-200:]))[:1]


def _errors(text: str) -> list[str]:
    """A file's own lines may speak of errors without there being one."""
    return _ERROR.findall(_LISTED_LINE.sub("", text) if is_listing(text) else text)[-2:]


def _telling_fields(text: str) -> list[str]:
    """An object's short fields describe the whole, in any language. Those named for an outcome come first."""
    fields = [field for field in _fields(text) if len(field) <= _SHORT_FIELD or _TELLS_THE_OUTCOME.match(field)]
    chosen = sorted(fields, key=lambda field: not _TELLS_THE_OUTCOME.match(field))[:_MOST_FIELDS]
    return [field for field in fields if field in chosen]


def _fields(text: str) -> Iterator[str]:
    """The outer fields of a JSON object, as they are written."""
    end, decoder = 0, json.JSONDecoder()
    with suppress(ValueError, RecursionError):
        while text.startswith("{") and (key := _KEY.match(text, end)):
            _, end = decoder.raw_decode(text, key.end())
            yield text[key.start(1) : end]
