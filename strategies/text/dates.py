"""The days, months and years that a question names."""

import re
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from memtrial.strategies.text.words import fold

Period = tuple[datetime, datetime]

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAY = r"([0-3]?\d)(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"\b(?:{_DAY} (?:of )?)?({'|'.join(_MONTHS)})\b(?: {_DAY}\b)?(?:,? ?((?:19|20)\d\d)\b)?", re.ASCII
)
_ISO = re.compile(r"(?<!\d)((?:19|20)\d\d)[-/](\d\d?)[-/](\d\d?)(?!\d)")
_CHINESE = re.compile(r"(?:(\d{4})年)?(?<!\d)(\d\d?)月(?:(\d\d?)[日号])?")
_AGO = re.compile(
    r"\b(\d{1,3}|a|one|two|three|four|five|six) (day|week|month)s? ago\b|(\d{1,3}|[一两三四五六])个?([天周月])前",
    re.ASCII,
)
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6} | {
    numeral: count for count, numeral in enumerate("一两三四五六", 1)
}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "天": 1, "周": 7, "月": 30}
_SAME_AS = {
    "yesterday": "1 day ago", "last week": "1 week ago", "last month": "1 month ago",
    "昨天": "1天前", "上周": "1周前", "上个月": "1月前",
}  # fmt: skip


def periods(text: str, now: datetime) -> list[Period]:
    """Each as its start and end. A date without a year is the last such date before `now`."""
    folded = fold(text)
    dates = [match.groups() for pattern in (_ISO, _CHINESE) for match in pattern.finditer(folded)]
    for match in _WRITTEN.finditer(folded):
        day, month, year = match[1] or match[3], match[2], match[4]
        # "May" and "march" are verbs too.
        if day or year or month not in ("may", "march") or folded[: match.start()].endswith("in "):
            dates.append((year, _MONTHS.index(month) + 1, day))
    found = [_period(int(year or 0), int(month), int(day or 0), now) for year, month, day in dates]
    for phrase, plain in _SAME_AS.items():
        folded = folded.replace(phrase, f" {plain}")
    for match in _AGO.finditer(folded) if not dates else ():
        count, unit = match[1] or match[3], timedelta(days=_DAYS_IN[match[2] or match[4]])
        middle = now - unit * (_COUNTS.get(count) or int(count))
        found.append((middle - unit / 2, middle + unit / 2))
    return [period for period in found if period]


def _period(year: int, month: int, day: int, now: datetime) -> Period | None:
    try:
        start = datetime(
            year or now.year - ((month, day) > (now.month, now.day)), month, day or 1, tzinfo=now.tzinfo or UTC
        )
        return start, start + (relativedelta(days=1) if day else relativedelta(months=1))
    except (ValueError, OverflowError):
        return None
