"""Times in any usual spelling. No part of one ever comes from today's date."""

import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial
from typing import Literal

from dateutil import parser

DateOrder = Literal["day-first", "month-first", "year-first"]

# Those with one meaning in common use. CST, IST and BST have several.
_HOURS = {
    **{"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8},
    **{"HST": -10, "BRT": -3, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5},
    **{"ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_AFTER_GMT = re.compile(r"\(?(?<![a-z])(?:GMT|UTC)\s*([+-])(\d{1,2}):?(\d{2})?(?!\d)\)?", re.IGNORECASE)
_NAME_AFTER_OFFSET = re.compile(r"(?<=[+-]\d{2}:\d{2})\s*[(\[].*[)\]]$|(?<=[+-]\d{4})\s*([(\[].*[)\]]|[A-Z]{2,5})$")
_SHORT_DATE = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?![\d:])")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\d{6})?")
_CHINESE = (
    *((r"^(\d\d)年", r"20\1年"), (r"年|月", "-"), (r"[日号秒]|(星期|周).", " "), ("点半", ":30")),
    *((r"[时点分](?=\d)", ":"), (r"[时点]", ":00"), ("分", "")),
)
_CHINESE_HALF_DAY = re.compile(r"(上午|早上|早晨|凌晨|中午|下午|傍晚|晚上)\s*(\d+)")
_SPREADSHEET_DAYS = range(20_000, 80_000)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SMALLEST_UNIX_TIME = 100_000_000


class BadTime(Exception):
    """A time that can't be read, or that could be read in two ways."""


def read_timestamp(stamp: object) -> datetime | None:
    """A message's own time. No file's other times tell what a number means here, so it counts from 1970."""
    if stamp is None:
        return None
    try:
        return _since_1970(stamp) if isinstance(stamp, int | float) else Clock(None).read(stamp)
    except (ValueError, OverflowError, OSError):
        raise BadTime(f"cannot read the time {stamp!r}") from None


def _since_1970(number: float) -> datetime:
    while 1e11 < number < math.inf:  # milliseconds, or finer
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def with_plain_offset(text: str) -> str:
    """dateutil reads `GMT+8` as POSIX does, eight hours behind. JavaScript adds the zone's name in brackets."""
    text = _AFTER_GMT.sub(lambda m: f" {m[1]}{int(m[2]):02}:{m[3] or '00'}", text.replace("\u2212", "-"))
    return _NAME_AFTER_OFFSET.sub("", text)


def zone(chosen: Mapping[str, str], name: str | None, seconds: int | None) -> timezone | None:
    if seconds is not None:
        return timezone(timedelta(seconds=seconds))
    if name is None:
        return None
    if offset := chosen.get(name):
        hours, _, minutes = offset.partition(":")
        return timezone(timedelta(hours=int(hours), minutes=int(offset[0] + (minutes or "0"))))
    if name not in _HOURS:
        raise BadTime(f"the time zone {name} is ambiguous or unknown: give its offset, as in --zone {name}=+08:00")
    return timezone(timedelta(hours=_HOURS[name]))


class Clock:
    """Reads one file's times. 01/02/2024 is read in the order that the file's other dates prove, or the user's."""

    def __init__(self, order: DateOrder | None, zones: Mapping[str, str] | None = None) -> None:
        self._chosen = self._order = order
        self._zone = partial(zone, zones or {})
        self._has_offsets = False
        self._has_unix_times = False
        # Of dates such as 24-03-31, either end of which could be the year.
        self._firsts: set[str] = set()
        self._lasts: set[str] = set()
        self._ends_in_year = False

    def learn(self, value: object) -> None:
        if value is None:
            return
        if _NUMBER.fullmatch(text := str(value).strip()):
            number = float(text.replace(",", "."))
            if number >= _SMALLEST_UNIX_TIME or _COMPACT_DATE.fullmatch(text):
                self._has_unix_times = True
            elif int(number) not in _SPREADSHEET_DAYS:
                self._has_offsets = True
        elif match := _SHORT_DATE.search(text):
            if _may_start_with_year(match):
                self._firsts.add(match[1])
                self._lasts.add(match[4])
            else:
                self._ends_in_year = True
            if self._order is None and (int(match[1]) > 12 or (match[2] == "." and int(match[3]) <= 12)):
                self._order = "day-first"
            elif self._order is None and int(match[3]) > 12:
                self._order = "month-first"

    def read(self, value: object) -> datetime | None:
        """None for a blank, for a time of day without a date, and for an offset from the start."""
        if isinstance(value, date):
            value = value.isoformat()
        if value is None or (text := str(value).strip()).lower() in ("", "nan", "nat", "null", "none", "n/a", "-"):
            return None
        try:
            time = self._number(text) if _NUMBER.fullmatch(text) else self._spelt(text)
            return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
        except (ValueError, OverflowError, OSError):
            raise BadTime(f"cannot read the time {text[:60]!r}") from None

    def position(self, value: object) -> datetime | None:
        """What rows are sorted by. An offset is no date, but it has an order."""
        if (time := self.read(value)) or self._has_unix_times or not _NUMBER.fullmatch(text := str(value).strip()):
            return time
        return _SPREADSHEET_EPOCH + timedelta(seconds=float(text.replace(",", ".")))

    def _number(self, text: str) -> datetime | None:
        if _COMPACT_DATE.fullmatch(text) and not (self._has_offsets and len(text) == len("20240301")):
            return parser.parse(text)
        number = float(text.replace(",", "."))
        if int(number) in _SPREADSHEET_DAYS and not self._has_offsets:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
        return None if number < _SMALLEST_UNIX_TIME else _since_1970(number)

    def _spelt(self, text: str) -> datetime | None:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            text = self._with_year_first(_from_chinese(with_plain_offset(text)))
        # A part that the text lacks shows as a difference between two defaults.
        one, other = (
            parser.parse(text, default=default, tzinfos=self._zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        return one if one == other else None

    def _with_year_first(self, text: str) -> str:
        if not (match := _SHORT_DATE.search(text)):
            return text
        self.learn(text)
        first, _, second, last = match.groups()
        if len(last) == 2 and self._starts_with_year(match):
            year, month, day = first, second, last
        elif self._order in (None, "year-first") and int(first) != int(second):
            raise BadTime(f"the date {match[0]} is ambiguous: pass --date-order day-first or month-first")
        else:
            year, month, day = (last, second, first) if self._order == "day-first" else (last, first, second)
        return text.replace(match[0], date(int(year) + 2000 * (len(year) == 2), int(month), int(day)).isoformat())

    def _starts_with_year(self, match: re.Match[str]) -> bool:
        """Of the two ends, the year is the one that changes less from date to date."""
        if self._chosen or self._ends_in_year:
            return self._chosen == "year-first"
        if len(self._firsts) != len(self._lasts):
            return len(self._firsts) < len(self._lasts)
        if match[1] == match[4] or (match[2] != "-" and 2000 + int(match[4]) <= date.today().year):
            return False
        raise BadTime(f"the date {match[0]} is ambiguous: pass --date-order year-first or day-first")


def _may_start_with_year(match: re.Match[str]) -> bool:
    return len(match[4]) == 2 and int(match[1]) > 12 and int(match[3]) <= 12 and 1 <= int(match[4]) <= 31


def _from_chinese(text: str) -> str:
    if text.isascii():
        return text
    # dateutil knows a zone's abbreviation by its capitals.
    text = unicodedata.normalize("NFKC", text).upper()
    for pattern, replacement in _CHINESE:
        text = re.sub(pattern, replacement, text)
    return _CHINESE_HALF_DAY.sub(lambda match: f" {_hour(match[1], int(match[2]))}", text)


def _hour(part_of_day: str, hour: int) -> int:
    if hour > 12 or (part_of_day == "中午" and hour >= 10):
        return hour
    if part_of_day == "晚上" and hour % 12 < 5:
        raise BadTime(f"the time 晚上{hour}点 may be on that date or the next: write it with a 24-hour clock")
    return hour % 12 + (12 if part_of_day in ("中午", "下午", "傍晚", "晚上") else 0)
