"""The logs of ZKTeco, Hikvision and Suprema terminals."""

import json
from collections import Counter

import numpy as np
import pytest
from reading import read, utc
from support import ROOT, analyze_json, counts, shared

from biotrial.collector.readers.devices.clock import clock_resets
from biotrial.collector.readers.times import DAY
from biotrial.schema.vocabulary import Caveat


def test_zkteco_with_the_defects_of_real_exports():
    got = read(ROOT / "tests/data/1_attlog.dat", timezone="UTC")
    assert [problem.line for problem in got.problems] == [31, 32]
    sound = {row["transaction"]: row for row in got.rows if "started" in row}.values()
    assert len(sound) == 203
    assert [row["line"] for row in sound if row["caveats"] & Caveat.CLOCK_RESET] == [133, 134, 135]
    assert all(row["caveats"] & Caveat.SUCCESSES_ONLY for row in sound)
    assert {(row["kind"], row["method"]) for row in sound} == {
        ("identify", "finger"), ("identify", "face"), ("fallback", "password"),
    }  # fmt: skip


def test_zkteco_punch_states_tell_events_apart(typed):
    lines = [f"   7\t2026-02-02 07:17:16\t1\t{punch}\t1\t0\n" for punch in (0, 1, 0)]
    got = typed("".join(lines) + "   7\t2026-02-0", timezone="UTC")
    assert len(set(got["transaction"])) == 2
    assert [problem.line for problem in got.problems] == [4]


@pytest.mark.parametrize(
    ("days", "wrong"),
    [
        ([20000, 20001, 16500, 16501, 20002], [2, 3]),  # to a plausible year
        ([10957, 20000, 20001], [0]),  # never set
        ([20000, 40000, 20001, 20002], [1]),  # far ahead
        ([20000, 20200, 20201], []),  # out of use for a while
        ([20000, 20080, 20160, 20000, 20080, 20160, 20161], []),  # two exports joined
    ],
)
def test_clock_resets(days, wrong):
    assert clock_resets(np.array(days, float) * DAY).nonzero()[0].tolist() == wrong


def test_hikvision_page():
    got = read(shared("hikvision/acsevent.json"))
    assert Counter(zip(got["method"], got["decision"], strict=True)) == {
        ("face", "match"): 7, ("finger", "match"): 2, ("face", "non-match"): 3,
    }  # fmt: skip
    assert "Pages are missing" in got.notes[0]
    assert not any(secret in str(got.rows).upper() for secret in ("PERSON", "HTTP", "0001111"))


def test_hikvision_gives_a_rejection_rate_but_no_fta():
    found = analyze_json(shared("hikvision/acsevent.json"))["identification"]
    assert counts(found["rejection_rate"]) == (3, 12)
    assert found["fta"]["value"] is None


def test_a_retry_window_joins_failures_on_one_reader(typed):
    events = [(0, 76, 1), (2, 75, 2), (3, 76, 1), (6, 75, 1), (8, 76, 1), (30, 76, 1), (31, 1, 1)]
    entries = [
        {"major": 5, "minor": minor, "serialNo": serial, "cardReaderNo": reader}
        | {"time": f"2026-01-01T09:00:{second:02}Z"}
        for serial, (second, minor, reader) in enumerate(events)
    ]
    pages = [{"AcsEvent": {"InfoList": page}} for page in (entries[2:][::-1], entries[:3])]
    got = typed("\n".join(map(json.dumps, pages)), retry_window=5)
    assert [key[-1] for key in got["transaction"]] == list("01000456")
    assert got["attempt"] == [1, 1, 2, 2, 3, 1, 1, 1]
    assert [flags & Caveat.JOINED for flags in got["caveats"]] == [Caveat.JOINED] * 7 + [0]


def test_suprema_sdk_events_as_json_or_csv(typed):
    codes = [(0x1000, 8), (0x1100, 4), (0x1000, 6), (0x1100, 2), (0x1400, 5), (0x1900, 1)]
    events = [
        {"ID": n, "timestamp": 1778765400, "deviceID": 54, "userID": "07"}
        | {"eventCode": code, "subCode": subcode}
        for n, (code, subcode) in enumerate(codes)
    ]
    got = typed(json.dumps(events))
    assert got["kind"] == ["verify", "verify", "fallback", "fallback", "identify"]
    assert got["method"] == ["finger", "finger", "card", "card", "face"]
    assert got["decision"] == ["match", "non-match", None, None, "non-match"]
    assert (got["claimed"][0], got["started"][0]) == ("07", utc("2026-05-14 13:30"))
    table = [events[0], *(map(str, event.values()) for event in events)]
    assert typed("\n".join(map(",".join, table))).content == got.content


def test_suprema_rest_events_are_keyed_by_index(typed):
    rows = [
        {"id": "1", "index": str(index), "datetime": "2026-05-14T13:30:00.00Z"}
        | {"device_id": {"id": "54"}, "event_type_id": {"code": str(code)}}
        | {"user_id": {"user_id": "9", "name": "Ada"}}
        for index, code in enumerate([4865, 4867, 5124, 5125])
    ]
    got = typed(json.dumps({"EventCollection": {"rows": [*rows, {"event_type_id": 3}]}}))
    assert got["method"] == ["finger", "face"] * 2
    assert got["decision"] == ["match", "match", "non-match", "non-match"]
    assert len(set(got["transaction"])) == 4
    assert [problem.line for problem in got.problems] == [5]
