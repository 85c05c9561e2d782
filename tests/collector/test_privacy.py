import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keeping import bytes_of, figures, log_of, ok, refused, trial_of, worked
from support import WORKED_EXAMPLE, analyze_json, counts, shared

from biotrial import api
from biotrial.collector.privacy.mentions import Redactor, Trace, changed

HIDING_PLACES = """transaction,kind,subject,claimed,device,decision,candidates,reason,helper,score
own,verify,ZQ17,ZQ17,,match,,,only-theirs,
claim,verify,K1,ZQ17,,non-match,,,,
search,identify,K1,,,,ZQ17:0.9|K1:0.8,,,
with-zq17,verify,K1,K1,phone ZQ17,non-match,,ZQ17 in view,ZQ17,
bad,verify,ZQ17,ZQ17,,match,,,,oops-theirs
"""


def stored_text(trial):
    """The bytes on disk, with the derived blocks unpacked, in lower case."""
    with closing(sqlite3.connect(trial)) as connection:
        blocks = [
            pa.ipc.open_stream(data).read_all()
            for (data,) in connection.execute("SELECT data FROM blocks")
        ]
    keys = [
        key for block in blocks if "key" in block.column_names for key in block["key"].to_pylist()
    ]
    return (bytes_of(trial) + " ".join(keys).encode()).lower()


def test_no_byte_is_left_and_none_comes_back(tmp_path):
    (file := tmp_path / "visit ZQ17.csv").write_text(HIDING_PLACES)
    ok("import", trial := tmp_path / "trial.db", file, "--skip-bad")
    api.note(trial, "“ZQ17” felt unwell")
    api.note(trial, "about-theirs", transaction="own")
    api.amend(trial, "search", {"candidates": "ZQ17:0.7|K1:0.6"}, why="zq17's score")
    ok("backup", trial, "-o", laptop := tmp_path / "laptop.db")
    assert api.erase(trial, "ZQ17") == api.Erased(transactions=2, attempts=2, candidates=1)
    after = log_of(trial)
    assert [row.get("candidates") for row in after] == [":0.7|K1:0.6", None]
    for again in (
        lambda: None,
        lambda: ok("import", trial, file, "--skip-bad"),
        lambda: file.write_text(HIDING_PLACES + "late,verify,ZQ17,,,,,,,also-theirs\n"),
        lambda: ok("import", trial, file, "--skip-bad"),
        lambda: api.merge(trial, laptop),
        lambda: api.note(trial, "ZQ17 rang"),
        lambda: refused("log", trial, "--subject", "ZQ17", "--decision", "match"),
        lambda: refused("amend", trial, "search", "--set", "subject=ZQ17", "--why", "x"),
        lambda: api.erase(trial, "ZQ17"),
    ):
        again()
        assert not re.findall(rb"zq17|\w+-theirs", stored_text(trial))
        assert log_of(trial) == after
    assert api.load(trial).records.ledger.withdrawals == 1
    assert api.check(trial).passed


def test_the_wal_is_emptied_while_a_station_stays_connected(tmp_path):
    with api.Recorder(trial := tmp_path / "trial.db") as recorder:
        for who in ("ZQ17", "K1"):
            with recorder.transaction(subject=who) as transaction, transaction.attempt() as attempt:
                attempt.decision = "match"
        api.erase(trial, "ZQ17")
        assert (tmp_path / "trial.db-wal").stat().st_size == 0
    assert b"ZQ17" not in bytes_of(trial)


def test_keys_in_derived_blocks_are_erased(tmp_path):
    ok("import", trial := tmp_path / "trial.db", shared("cmu-keystroke/attempts.csv"))
    others = figures(trial, "--distance", "--where", "subject!=s002", "--where", "claimed!=s002")
    assert b"s002" in stored_text(trial)
    api.erase(trial, "s002")
    assert b"s002" not in stored_text(trial)
    assert figures(trial, "--distance") == others


@pytest.mark.parametrize(("gone", "others"), [("S1", ["S10", "S1-b", "s1", "x S1"]), ("2", ["12"])])
def test_people_whose_pseudonym_contains_theirs_are_unharmed(tmp_path, gone, others):
    rows = [
        {"transaction": f"{who}/2", "subject": who, "helper": who, "visit": "2", "score": 0.2}
        for who in (gone, *others)
    ]
    trial = trial_of(tmp_path / "trial.db", rows)
    api.note(trial, text := f"{', '.join(others)} scored 0.2")
    expected = [row for row in log_of(trial) if row["subject"] != gone]
    api.erase(trial, gone)
    assert log_of(trial) == expected
    assert text in [event.text for event in api.history(trial)]


def test_amendments_decide_whose_a_transaction_is(tmp_path):
    rows = [{"transaction": key, "subject": key.upper(), "score": 1} for key in ("zq17", "k1")]
    trial = trial_of(tmp_path / "trial.db", rows)
    ok("backup", trial, "-o", laptop := tmp_path / "laptop.db")
    api.amend(trial, "zq17", {"subject": "K2"}, why="swapped")
    api.amend(trial, "k1", {"subject": "ZQ17"}, why="swapped")
    api.erase(trial, "ZQ17")
    trial_of(trial, rows)
    api.merge(laptop, trial)
    for each in (trial, laptop):
        assert [row["subject"] for row in log_of(each)] == ["K2"]
        assert b"zq17" not in stored_text(each)


def test_a_slip_erases_nothing(tmp_path):
    trial = worked(tmp_path / "trial.db")
    assert "Is it 'A'?" in refused("erase", trial, "--subject", "a", "--yes")
    assert "5 transactions" in refused("erase", trial, "--subject", "A", status=2)
    assert "Would erase 5 transactions (9 attempts)" in ok(
        "erase", trial, "--subject", "A", "--dry-run"
    )
    assert len(log_of(trial)) == 34
    ok("erase", trial, "--subject", "Late9", "--unseen", "--yes")
    assert len(log_of(trial_of(trial, [{"subject": "Late9", "score": 1}]))) == 34


@given(st.lists(st.text("Ss1 0-é", max_size=12) | st.none(), max_size=6))
def test_mentions_are_those_that_a_regular_expression_finds(texts):
    found = Redactor([Trace.of("S1")], lambda _: "#", tuple).prose(texts)
    pattern = re.compile(r"(?<![Ss01])[Ss]1(?![Ss01])")
    assert changed(texts, found) == [text and pattern.sub("#", text) for text in texts]


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def test_retention_keeps_every_figure_and_interval_and_no_identifier(tmp_path):
    ok("simulate", trial := tmp_path / "trial.db", "--subjects", 25, "--devices", 2, "--attacks", 1)
    names = api.load(trial).records.names.subjects
    before = figures(trial, "--by", "visit")
    retired = api.apply_retention(trial, 0)
    assert (retired.people, retired.still_named) == (25, 0)
    assert figures(trial, "--by", "visit") == before
    stored = stored_text(trial)
    assert not [name for name in names if name.lower().encode() in stored]
    assert api.check(trial).passed
    assert api.apply_retention(trial, 0).transactions == 0


def test_retention_spares_new_records_and_unlinks_old_ones(tmp_path):
    def row(who, days, **more):
        key = f"{who}-{days}"
        return {"transaction": key, "subject": who, "claimed": who, "started": ago(days)} | more

    rows = [
        row("OLD1", 40, decision="match", helper="STAYS1"),
        row("STAYS1", 31, acquisition="failed", reason="OLD1 in view"),
        row("STAYS1", 29, decision="match", helper="STAYS1"),
    ]
    trial = trial_of(tmp_path / "trial.db", rows)
    api.note(trial, "OLD1 and STAYS1 came", at=ago(40))
    api.amend(trial, "OLD1-40", {"subject": "OLD2"}, why="it was OLD2")
    ok("backup", trial, "-o", laptop := tmp_path / "laptop.db")
    said = json.loads(ok("retention", trial, "--days", 30, "--yes", "--json"))
    assert said == {"transactions": 2, "people": 3, "still_named": 1, "undated": 0}
    assert "may be too narrow" in " ".join(analyze_json(trial)["notes"])
    after = log_of(trial)
    assert [str(row).count("STAYS1") for row in after] == [4, 0, 0]
    assert "STAYS1" not in ok("history", trial, "--json")
    trial_of(trial, rows)
    api.merge(trial, laptop)
    assert log_of(trial) == after
    assert not re.findall(rb"old[12]", stored_text(trial))
    api.merge(laptop, trial)
    assert len(log_of(laptop)) == 3
    api.merge(hub := tmp_path / "hub.db", trial, laptop)
    assert log_of(hub) == after


def test_a_number_that_restarts_is_not_taken_for_a_retired_transaction(tmp_path):
    trial = worked(tmp_path / "trial.db")
    api.apply_retention(trial, 0)
    assert "0 attempts added, 34 already stored" in ok("import", trial, WORKED_EXAMPLE)
    trial_of(trial, [{"transaction": "T01", "device": "gate-1", "started": ago(0), "score": 1}])
    assert len(log_of(trial)) == 35


def test_searches_stay_mated_and_a_secret_joins_the_runs(tmp_path):
    def search(days):
        return {"kind": "identify", "subject": "S1", "candidates": "none", "started": ago(days)}

    enrolment = {"kind": "enrol", "subject": "S1", "outcome": "accept", "started": ago(50)}
    trial = trial_of(tmp_path / "trial.db", [enrolment, search(40), search(20), search(1)])
    for days in (30, 10):
        api.apply_retention(trial, days, secret=b"sixteen or more bytes")
    trial_of(trial, [search(0)])
    assert counts(analyze_json(trial)["identification"]["fnir"]) == (4, 4)
    assert len({row["subject"] for row in log_of(trial)}) == 2
