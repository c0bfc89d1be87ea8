"""Times are read rightly, or refused with what is ambiguous."""

from datetime import UTC, datetime

import pytest
from corpora.log_forms import read_log

from memtrial.strategies.messages.times import BadTime, Clock


@pytest.mark.parametrize(
    "written",
    [
        *("2024-03-25T15:30:00Z", "2024-03-25 23:30+08:00", "25.03.2024 15:30", "3/25/24 3:30 PM", "20240325153000"),
        *("March 25, 2024 at 3:30pm", "2024年3月25日 下午3点30分", "2024/3/25 15:30", 1711380600, 1711380600000),
        *("2024-03-25 23:30 GMT+8", "2024-03-25 21:00 (UTC+05:30)", "2024-03-25 08:30 PDT", "25/03/24 15:30"),
        *(
            "Mon Mar 25 2024 23:30:00 GMT+0800 (中国标准时间)",
            "Mon Mar 25 2024 11:30:00 GMT-0400 (Eastern Daylight Time)",
        ),
        *("Mon, 25 Mar 2024 15:30:00 GMT", "3/25/2024, 3:30:00\u202fPM", "2024-03-25 23:30:00 +0800 CST"),
        "24年3月25日 下午3点半",
        45376.645833333,
    ],
)
def test_times(written):
    assert Clock(None).read(written) == datetime(2024, 3, 25, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize("written", ["15:30", "March 25", "Monday", ""])
def test_todays_date_never_fills_in(written):
    assert Clock(None).read(written) is None


@pytest.mark.parametrize(
    ("written", "hour"), [("中午11", 11), ("中午12", 12), ("中午1", 13), ("凌晨12", 0), ("晚上20", 20)]
)
def test_parts_of_the_day(written, hour):
    assert Clock(None).read(f"2024/3/1 {written}:58") == datetime(2024, 3, 1, hour, 58, tzinfo=UTC)


@pytest.mark.parametrize(
    ("written", "option", "clock"),
    [
        ("24-03-25 15:30", "--date-order year-first", Clock("year-first")),
        ("2024-03-25 23:30 CST", "--zone CST=", Clock(None, {"CST": "+08:00"})),
        ("2024-03-25 12:00 NST", "--zone NST=", Clock(None, {"NST": "-03:30"})),
    ],
)
def test_what_is_ambiguous_names_its_option(written, option, clock):
    with pytest.raises(BadTime, match=option):
        Clock(None).read(written)
    assert clock.read(written) == datetime(2024, 3, 25, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("times", "years"),
    [
        (["24-03-31 23:50", "24-04-01 00:10", "24-04-02 00:10"], {2024}),
        (["31-03-24 23:50", "01-04-24 00:10", "02-04-24 00:10"], {2024}),
        (["0", "25000", "90000"], {None}),
    ],
)
def test_a_files_times_are_read_together(tmp_path, times, years):
    rows = [f"c,user,{number},{time}" for number, time in enumerate(times)]
    (case,), _ = read_log(tmp_path, "\n".join(["thread,role,text,time", rows[1], rows[2], rows[0]]))
    assert [turn.text for turn in case.dialogue.turns] == ["0", "1", "2"]
    assert {turn.time and turn.time.year for turn in case.dialogue.turns} == years
