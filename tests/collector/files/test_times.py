"""Clock times: their spellings, zones and ambiguities."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import drain, read_objects, refused, utc

from biotrial.collector.files.options import ReadOptions


def times(*written, **options):
    objects = [{"time": text, "score": 1} for text in written]
    return drain([read_objects(objects, ReadOptions(**options), name="log")])


@pytest.mark.parametrize(
    "written",
    [
        "2026-05-14T13:30:00Z", "2026-05-14 14:30", "2026-05-14T15:30:00.000+02:00",
        "2026-05-14 13:30:00 UTC", "2026-05-14T13:30:00.000000000Z", "14/05/2026 14:30:00",
        "5/14/26 2:30 PM", "14.05.2026, 14:30", "2026/5/14 14:30", "14-May-26 14:30",
        "May 14, 2026 2:30:00 pm", "Thu, 14 May 2026 08:30:00 -0500", "Thu May 14 14:30:00 2026",
        "20260514T133000Z", "20260514143000", "1778765400", 1778765400000, 1778765400.0,
        "1778765400000000000", "46156.604166666664",
    ],
)  # fmt: skip
def test_spellings_of_one_moment(written):
    assert times(written, timezone="Europe/London")["started"] == [utc("2026-05-14 13:30")]


@pytest.mark.parametrize(
    "written",
    [
        "2026-02-31 08:00", "2026-05-14", "2026-05-14 25:00", "14 May 14:30", "3.5", "4500",
        "1969-12-31T00:00:00Z", "2201-01-01T00:00:00Z", "2026-05-14 14:30 IST", "1.77877E+12",
        "2026-03-29 01:30",
    ],
)  # fmt: skip
def test_what_is_no_moment_is_a_problem(written):
    got = times(written, timezone="Europe/London")
    assert (got["started"], got.faults) == ([None], [(1, "time", written)])


def test_a_local_time_needs_a_zone():
    with refused("--timezone"):
        times("2026-05-14 14:30")
    assert times("2026-05-14 14:30", timezone="+05:30")["started"] == [utc("2026-05-14 09:00")]


def test_day_and_month_are_never_guessed():
    with refused(r"03/04/2026.*--date-order"):
        times("03/04/2026 09:00Z")
    assert times("03/04/2026 09:00Z", date_order="mdy")["started"] == [utc("2026-03-04 09:00")]
    with refused("day first"):
        times("13/04/2026 09:00Z", "04/14/2026 09:00Z")


def test_a_later_chunk_settles_the_order(typed, small_chunks):
    got = typed("time,score\n" + "03/04/2026 09:00Z,1\n" * 7 + "13/04/2026 09:00Z,1\n")
    assert got["started"] == [utc("2026-04-03 09:00")] * 7 + [utc("2026-04-13 09:00")]


def test_date_and_time_in_two_columns_run_over_midnight(typed):
    (row,) = typed("Date,Start,End,score\n14/05/2026,23:59:58,00:00:02,1\n", timezone="UTC").rows
    assert (row["started"], row["ended"]) == (
        utc("2026-05-14 23:59:58"),
        utc("2026-05-15 00:00:02"),
    )


def test_a_date_alone_is_a_factor_and_a_time_alone_needs_one(typed):
    assert typed("date,score\n2026-05-14,1\n").content == [{"date": "2026-05-14", "score": 1}]
    with refused("--set date="):
        times("09:00Z")
    assert times("09:00Z", set={"date": "2026-05-14"})["started"] == [utc("2026-05-14 09:00")]


@given(
    steps=st.lists(st.integers(1, 25 * 60), min_size=30, max_size=40),
    zone=st.sampled_from(["Europe/London", "Europe/Dublin", "Europe/Berlin"]),
    newest_first=st.booleans(),
)
def test_row_order_settles_a_repeated_hour(steps, zone, newest_first):
    change = datetime(2026, 10, 25, 1, tzinfo=UTC)
    true = [change + timedelta(seconds=sum(steps[:n]) - sum(steps[:15])) for n in range(30)]
    true = true[::-1] if newest_first else true
    written = [f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for moment in true]
    assert times(*written, timezone=zone)["started"] == true


def test_a_repeated_hour_that_order_leaves_open_is_a_problem():
    got = times(
        "2026-10-25 00:10", "2026-10-25 01:30", "2026-10-25 02:10", timezone="Europe/London"
    )
    assert got.faults == [(2, "time", "2026-10-25 01:30")]


def test_an_attempt_may_end_after_the_clocks_go_back(typed, small_chunks):
    pairs = [("00:59:00", "00:59:05"), ("01:10:00", "01:10:05"), ("01:59:58", "01:00:03")]
    pairs += [("01:20:00", "01:20:05"), ("02:00:00", "02:00:05")]
    rows = "".join(f"2026-10-25 {start},2026-10-25 {end},1\n" for start, end in pairs)
    got = typed("started,ended,score\n" + rows, timezone="Europe/London")
    assert [(row["ended"] - row["started"]).total_seconds() for row in got.rows] == [5] * 5
    assert got["started"][3] == utc("2026-10-25 01:20")
