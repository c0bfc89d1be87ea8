"""Times in any usual spelling. No part of one ever comes from today's date."""

import re
import warnings
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from dateutil import parser

from memtrial.corpora.logs.limits import BadRecord
from memtrial.strategies.text.words import fold

_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?![\d:])")
_CHINESE = ((r"年|月", "-"), (r"[日号秒]|(星期|周).", " "), (r"[时点分](?=\d)", ":"), (r"[时点]", ":00"), ("分", ""))
_CHINESE_HALF_DAY = re.compile(r"(上午|早上|凌晨|下午|晚上|中午)\s*([\d:]+)")
_SPREADSHEET_DAYS = range(20_000, 80_000)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class Clock:
    """Reads one file's times. 01/02/2024 is read in the order that the file's other dates prove, or the user's."""

    def __init__(self, order: Literal["day-first", "month-first"] | None) -> None:
        self._order = order

    def learn(self, value: object) -> None:
        if self._order is None and isinstance(value, str) and (match := _DAY_OR_MONTH_FIRST.search(value)):
            if int(match[1]) > 12 or (match[2] == "." and int(match[3]) <= 12):
                self._order = "day-first"
            elif int(match[3]) > 12:
                self._order = "month-first"

    def read(self, value: object) -> datetime | None:
        """None for a blank, and for a time of day without a date."""
        if isinstance(value, date):
            value = value.isoformat()
        if value is None or (text := str(value).strip()).lower() in ("", "nan", "nat", "null", "none", "n/a", "-"):
            return None
        try:
            time = self._number(text) if re.fullmatch(r"\d+([.,]\d+)?", text) else self._spelt(text)
            return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
        except (ValueError, OverflowError, OSError):
            raise BadRecord(f"cannot read the time {text[:60]!r}") from None

    def _number(self, text: str) -> datetime | None:
        if re.fullmatch(r"(19|20)\d{6}(\d{6})?", text):
            return parser.parse(text)
        number = float(text.replace(",", "."))
        if int(number) in _SPREADSHEET_DAYS:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
        while number > 1e11:  # milliseconds, or finer
            number /= 1000
        return datetime.fromtimestamp(number, UTC)

    def _spelt(self, text: str) -> datetime | None:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            text = self._with_year_first(_from_chinese(text))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", parser.UnknownTimezoneWarning)
            # A part that the text lacks shows as a difference between two defaults.
            one, other = (
                parser.parse(text, default=default) for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            )
        return one if one == other else None

    def _with_year_first(self, text: str) -> str:
        if not (match := _DAY_OR_MONTH_FIRST.search(text)):
            return text
        self.learn(text)
        first, _, second, year = match.groups()
        if self._order is None and int(first) != int(second):
            raise BadRecord(f"the date {match[0]} is ambiguous: pass --date-order day-first or month-first")
        month, day = (second, first) if self._order == "day-first" else (first, second)
        spelt = date(int(year) + 2000 * (len(year) == 2), int(month), int(day)).isoformat()
        return text.replace(match[0], spelt)


def _from_chinese(text: str) -> str:
    if text.isascii():
        return text
    text = fold(text)
    for pattern, replacement in _CHINESE:
        text = re.sub(pattern, replacement, text)
    return _CHINESE_HALF_DAY.sub(lambda m: f" {m[2]} {'am' if m[1] in ('上午', '早上', '凌晨') else 'pm'}", text)
