"""A live row means what it would as a file's only row, in any company and by either way in."""

import json
import random
from contextlib import suppress

import pytest
from reading import read_objects
from support import open_or_create

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.ingest import live_rows
from biotrial.collector.ingest.fingerprints import of_attempts
from biotrial.collector.ingest.live_rows import LiveRows, read_value, store_row
from biotrial.collector.ingest.validation import Validation
from biotrial.schema.errors import BiotrialError
from biotrial.schema.store.plans import store_plan

ASKS = "a file's owner can be asked, where a device cannot"
ZONE = "Europe/London"
NINE = 1_777_885_200_000_000  # 2026-05-04T09:00:00Z
NUMBERS = [0.5, 1, -3, " 0,5 ", "1,234", "1.234,5", "91%", "1e3", "n/a", None, "inf", "FTA", True]
TIMES = [
    *("2026-05-04T09:00:00Z", "2026-05-04T09:00:00.1234567Z", "2026-05-04 10:00", "soon", None),
    *("2026-10-25 01:30:00", "2026-03-29 01:30", "05/13/2026 10:00 PM", "03/04/2026 10:00"),
    *("4 May 2026 10:00", "20260504T090000Z", 1777885200123, 46146.375, "23:59", "00:01"),
]
WORDS = ["match", "FAIL", "ok", True, 0, "FTA", "walk away", "genuine", "enrol", "maybe", None]
NAMES = [" P1 ", "007", 7.0, "unknown", "none", "1.23457E+11", ["a"], "a\0b", "x" * 10_001, ""]
LISTS = ["A:0,9|B", "none", "n/a", [], [["A", 0.5]], [{"id": 7}], [{"id": "A", "x": 1}], "a\\|b:"]
MEMBERS = [
    ("transaction txn subject user claimed device reason attack name lux", NAMES),
    ("attempt try", [1, "1st", 2, 0, "x", None]),
    ("score similarity quality", NUMBERS),
    ("duration duration_ms transaction_duration", [*NUMBERS, "350 ms", "0:03.5", "3 hours"]),
    ("time started ended end_utc transaction_started transaction_ended", TIMES),
    ("date", ["2026-05-04", "13/05/2026", "2026-05-04 10:00", "May"]),
    ("decision result match outcome status acquisition fta kind type label mated impostor", WORDS),
    ("candidates", LISTS),
    ("caveats", ["Unfinished|joined", "odd", None]),
]


def odd_row(chance):
    row = dict(chance.choice([{"score": 0.7}, {"decision": "match"}, {"outcome": "accept"}, {}]))
    for names, values in chance.choices(MEMBERS, k=chance.randint(1, 3)):
        row[chance.choice(names.split())] = chance.choice(values)
    return row


def as_a_file(row):
    return Validation(read_objects([row], ReadOptions(timezone=ZONE), name="")).records()


def content(read):
    try:
        records = read()
    except BiotrialError as error:
        return ASKS if getattr(error, "questions", ()) else None
    t = records.transactions
    return of_attempts(records).tolist(), t.caveats.tolist(), t.key and t.key.to_pylist()[0]


def test_an_odd_row_is_read_as_the_only_row_of_a_file_would_be():
    chance, taken = random.Random(14), 0
    for _ in range(600):
        row = odd_row(chance)
        live = content(lambda row=row: LiveRows([row], ZONE).assembled("").records)
        filed = content(lambda row=row: as_a_file(row))
        assert filed in (live, ASKS), row
        taken += live is not None
    assert 200 < taken < 500


def test_neighbours_settle_nothing():
    rows = [
        {"score": "0,5", "time": "13/04/2026 10:00"},
        {"score": "1,234", "time": "03/04/2026 10:00"},
    ]
    problems = LiveRows(rows, ZONE).problems
    assert [(problem.line, problem.column) for problem in problems] == [(2, "time"), (2, "score")]
    enrolment, blue = LiveRows([{"type": "enrol"}, {"type": "blue"}]).attempts
    assert (enrolment["kind"], blue) == ("enrol", {"factors": {"type": "blue"}})


def test_a_device_hears_of_a_result_that_was_not_understood():
    (note,) = LiveRows([{"score": 1, "result": "E17"}]).notes
    assert "'result' is kept as a factor in rows" in note


def test_an_exported_rows_factors_stay_factors():
    row = {"claimed": "S1", "score": 0.9, "user": "operator-3", "label": "impostor"}
    (attempt,) = LiveRows([row | {"collection_policy": '{"max_attempts": 1}'}]).attempts
    assert attempt["factors"] == {"user": "operator-3", "label": "impostor"}
    assert (attempt.get("subject"), attempt.get("mated")) == (None, None)


def test_a_pass_beside_a_failed_acquisition_is_the_transactions():
    (attempt,) = LiveRows([{"acquisition": "failed", "result": "pass"}]).attempts
    assert (attempt.get("decision"), attempt["outcome"]) == (None, "accept")


def test_nested_factors_stay_factors_and_planned_ones_are_not_personal():
    row = {"score": 1, "factors": {"mode": "enrol", "phone": "Pixel", "name": "Ann"}}
    (attempt,) = LiveRows([row], planned=["phone"]).attempts
    assert attempt == {"score": 1, "factors": {"mode": "enrol", "phone": "Pixel"}}


def test_one_value_is_read_under_exactly_its_name():
    assert read_value("ended", "2026-05-04 10:00", ZONE).attempts.ended[0] == NINE
    assert read_value("status", "pass", None).names.factors == ['{"status":"pass"}']
    with pytest.raises(BiotrialError, match="'high' is not a number"):
        read_value("score", "high", None)


def test_the_short_cut_stores_and_refuses_what_the_whole_way_does(tmp_path, monkeypatch):
    def logged(name):
        chance, answers = random.Random(14), []
        with open_or_create(tmp_path / name) as database, database.writing():
            store_plan(database, "policy = { max_attempts = 2 }")
            for _ in range(600):
                key = {"transaction": f"t{chance.randrange(150)}", "attempt": chance.randint(1, 2)}
                row = chance.choice([odd_row(chance), {"score": 0.7}]) | key
                answers.append(json.dumps(row))
                with suppress(BiotrialError), database.writing():
                    answers[-1] = store_row(database, row, ZONE)
            ends = "SELECT key, caveats, name FROM transactions, policies p WHERE p.id = policy_id"
            return answers, [
                database.execute(q).fetchall() for q in ("SELECT * FROM attempt_log", ends)
            ]

    direct = logged("direct.db")
    monkeypatch.setattr(live_rows, "store_directly", lambda *_: None)
    assert direct == logged("whole.db")
    assert len(direct[1][0]) > 200
