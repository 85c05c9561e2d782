import heapq
import json
import random
from collections import deque
from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from support import WORKED_EXAMPLE, run

from biotrial import api

SECONDS = [10.0, 20.0, 30.0, 100.0]  # 90 people an hour fill a lane


def planned(rates, **demand):
    log = pd.DataFrame({"duration": SECONDS, "decision": "match"})
    return api.capacity(log, demand=api.Demand(arrivals=rates, **demand)).hours


def simulated(rates, lanes, days=120):
    """Event by event: each hour's waits, and the mean queue at its end."""
    chance, waits, left = random.Random(1), [[] for _ in rates], [0.0] * len(rates)
    for _ in range(days):
        events = [((hour + 1) * 3600, "hour", hour) for hour in range(len(rates))]
        for hour, rate in enumerate(rates):
            at = 0
            while rate and (at := at + chance.expovariate(rate)) < 1:
                events.append(((hour + at) * 3600, "comes", hour))
        heapq.heapify(events)
        queue, busy, open_now = deque(), 0, lanes[0]
        while events:
            now, what, hour = heapq.heappop(events)
            if what == "comes":
                queue.append((now, hour))
            elif what == "leaves":
                busy -= 1
            else:
                left[hour] += len(queue) / days
                open_now = [*lanes, 0][hour + 1] or open_now
            while queue and busy < open_now:
                came, hour = queue.popleft()
                waits[hour].append(now - came)
                busy += 1
                heapq.heappush(events, (now + chance.choice(SECONDS), "leaves", hour))
    return [np.array(each) for each in waits], left


@pytest.mark.parametrize("most", [None, 4])
def test_the_plan_agrees_with_a_simulation_of_single_events(most):
    rates = [60, 450, 200, 30, 0, 120]
    hours = planned(rates, max_lanes=most)
    waits, left = simulated(rates, [hour.lanes for hour in hours])
    for hour, own, queue in zip(hours, waits, left, strict=True):
        assert hour.left_waiting == pytest.approx(queue, rel=0.1, abs=1)
        if len(own):
            assert hour.within_target == pytest.approx(np.mean(own < 120), abs=0.04)
            assert hour.mean_wait == pytest.approx(own.mean(), rel=0.15, abs=2)
    assert [hour.meets_target for hour in hours] == [True, not most, not most, True, True, True]


def test_a_lane_fewer_in_any_hour_misses_the_target():
    rates = [130, 400, 220]
    lanes = [hour.lanes for hour in planned(rates)]
    for hour in range(3):
        waits, _ = simulated(rates, [n - (place == hour) for place, n in enumerate(lanes)], 60)
        assert min(np.mean(own < 120) for own in waits) < 0.95


def test_an_overloaded_hour_keeps_the_lanes_of_an_empty_one_open():
    # 900 come, and 360 an hour pass.
    hours = planned([900, 0, 0, 0, 30], max_lanes=4, spare=2)
    assert [hour.lanes for hour in hours] == [4, 4, 4, 0, 1]
    assert [hour.spare for hour in hours] == [0, 0, 0, 0, 2]
    assert [hour.left_waiting for hour in hours[:3]] == pytest.approx([540, 180, 0], abs=8)


@pytest.mark.parametrize("seed", range(3))
def test_with_lanes_enough_every_hour_meets_the_target(seed):
    rates = np.random.default_rng(seed).choice([0, 5, 300, 1500], 8).tolist()
    for hour, rate in zip(planned(rates, wait=30, seed=seed), rates, strict=True):
        assert (hour.meets_target, hour.lanes > 0) == (True, rate > 0)


def read(tmp_path, text, **options):
    (path := tmp_path / "forecast.csv").write_text(text, "utf-8")
    return api.read_forecast(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        "hour,people\n12,800\n13,1200\n",
        'Forecast,\n\nHour starting,Expected pax\n12:00,800\n,\n13:00,"1,200"\nTotal,"2,000"\n',
        "\ufeffTime;Fluggäste\r\n12.00;800\r\n13.00;1.200\r\n",
        "Flights\tSlot\tArrivals\n3\t12:00 - 13:00\t800\n5\t1300-1359\t1 200\n",
        "from,to,passengers\n1 PM,2 PM,1200\n12 PM,1 PM,800\n",
        "time,count\n12-1pm,800.0\n1–2 p.m.,1200.0\n",
    ],
)
def test_a_forecast_as_people_write_it(tmp_path, text):
    found = read(tmp_path, text)
    assert {hour: n for hour, n in found.items() if n} == {"12:00": 800, "13:00": 1200}
    assert len(found) == 2


@pytest.mark.parametrize(
    ("rows", "first", "last"),
    [
        (",23,5\n,1,7", "23:00", "01:00"),
        ("Sunday,23,5\nMonday,1,7", "Sun 23:00", "Mon 01:00"),
        ("19/12/2026,23,5\n20/12/2026,1,7", "2026-12-19 23:00", "2026-12-20 01:00"),
        ("19 Dec 2026,8,5\n,10,7", "2026-12-19 08:00", "2026-12-19 10:00"),
        (
            ",2026-12-19T08:00:00-05:00,5\n,2026-12-19 10:00,7",
            "2026-12-19 08:00",
            "2026-12-19 10:00",
        ),
    ],
)
def test_days_and_skipped_hours(tmp_path, rows, first, last):
    found = read(tmp_path, f"date,hour,people\n{rows}\n")
    assert ([*found][::2], [*found.values()]) == ([first, last], [5, 0, 7])


def test_a_workbook_with_a_title_times_and_a_sheet_of_notes(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "forecast.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "From the airline")
        sheet = book.add_worksheet("Saturday")
        sheet.write(0, 0, "Hall B")
        sheet.write_row(2, 0, ["Date", "Time", "Low", "High"])
        for row, hour in enumerate((0, 1), 3):
            sheet.write_datetime(row, 0, date(2026, 12, 19), book.add_format({"num_format": 14}))
            sheet.write_datetime(row, 1, time(hour), book.add_format({"num_format": 20}))
            sheet.write_row(row, 2, [10, 1.125 + hour])
        sheet = book.add_worksheet("Sunday")
        sheet.write_row(0, 0, ["Time", "People"])
        for row, hour in enumerate((0, 1), 1):
            moment = datetime.combine(date(2026, 12, 20), time(hour))
            sheet.write_datetime(row, 0, moment, book.add_format({"num_format": 22}))
            sheet.write(row, 1, 40)
    with pytest.raises(api.BiotrialError, match=r"Saturday.*Sunday.*forecast_sheet"):
        api.read_forecast(path)
    found = api.read_forecast(path, "high", api.ReadOptions(sheets=["Saturday"]))
    assert found == {"2026-12-19 00:00": 1.125, "2026-12-19 01:00": 2.125}
    found = api.read_forecast(path, read=api.ReadOptions(sheets=["Sunday"]))
    assert found == {"2026-12-20 00:00": 40, "2026-12-20 01:00": 40}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no hours"),
        ("a,b\nx,1\n", "needs a column"),
        ("hour,low,high\n8,1,2\n", "no column that is clearly"),
        ("hour,people\n8,1\n9,\n", "write 0"),
        ("hour,people\n8,1\n9,n/a\n", "write 0"),
        ("hour,people\n8,-1\n", "negative"),
        ("hour,people\n8,many\n", "line 2"),
        ("hour,people\n8-10,5\n", "not one hour"),
        ("hour,people\n8:00,5\n8:30,5\n", "whole hours apart"),
        ("hour,people\n8,5\n9,5\n8,5\n", "lines 2 and 4 are of the same hour"),
        ("hour;people\n8;1.234\n9;2.345\n", "thousands"),
        ("date,hour,people\n01/02/2027,8,5\n", "could be"),
        ("date,hour,people\n2027-01-01,8,5\n2027-02-01,8,5\n", "limit is 168"),
    ],
)
def test_a_doubtful_forecast_is_refused(tmp_path, text, message):
    with pytest.raises(api.BiotrialError, match=message):
        read(tmp_path, text)


def test_the_command(tmp_path):
    (path := tmp_path / "forecast.csv").write_text("hour,people\n7,100\n8,1400\n")
    asked = ("capacity", WORKED_EXAMPLE, "--forecast", path)
    hours = json.loads(run(*asked, "--json", "--spare", 2).stdout)["hours"]
    # At 6.5 s each, a lane passes 554 an hour.
    assert [(h["hour"], h["lanes"], h["spare"]) for h in hours] == [
        ("07:00", 1, 2),
        ("08:00", 3, 2),
    ]
    assert "too few lanes in 1 hour" in run(*asked, "--max-lanes", 2).stdout
    assert run(*asked, "--arrivals", 5).exit_code == 2
    assert run("capacity", WORKED_EXAMPLE, "--arrivals", 5, "--max-lanes", 2).exit_code == 2
