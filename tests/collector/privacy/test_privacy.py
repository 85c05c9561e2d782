import json
import random
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keeping import bytes_of, figures, log_of, ok, refused, trial_of, worked
from serving import query
from support import ROOT, WORKED_EXAMPLE, analyze_json, counts, shared

from biotrial import api
from biotrial.collector.privacy.redaction import Redactor, Trace, changed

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


@pytest.mark.parametrize(
    ("gone", "others"), [("S1", ["S10", "S1-b", "S1-1", "x S1"]), ("2", ["12"])]
)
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
    assert "Is it 'A'?" in refused("erase", trial, "--subject", "a", "--exact", "--yes")
    assert "Is it 'A'?" in refused("erase", trial, "--subject", "A1", "--yes")
    assert "5 transactions" in refused("erase", trial, "--subject", "a", status=2)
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
    assert said == {
        "transactions": 2,
        "people": 3,
        "still_named": 1,
        "undated": 0,
        "comparisons": 0,
    }
    assert "replaced the identifiers in older records" in " ".join(analyze_json(trial)["notes"])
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


def visits(people=("OLD1", "OLD2"), days=(40, 2)):
    return [
        {"transaction": f"{who}-{day}", "subject": who, "claimed": who, "started": when, "score": 1}
        for day, when in zip(days, map(ago, days), strict=True)
        for who in people
    ]


def test_a_laptops_corrections_reach_records_that_have_lost_their_names(tmp_path):
    rows = visits()
    centre, laptop = (trial_of(tmp_path / name, rows) for name in ("centre.db", "laptop.db"))
    api.apply_retention(centre, 30)
    api.amend(laptop, "OLD1-40", {"subject": "OLD2"}, why="OLD2 used the badge of OLD1")
    api.exclude(laptop, "OLD2-40", why="a demonstration")
    assert api.merge(centre, laptop)[0].corrections == 2
    (old,) = [row for row in log_of(centre) if row["transaction"].startswith("retired-")]
    assert old["subject"] != old["claimed"]
    assert "OLD" not in str(old) + ok("history", centre)


def test_an_attempt_that_comes_after_retention_joins_its_transaction(tmp_path):
    first = visits()[0] | {"attempt": 1, "score": 0}
    centre = trial_of(tmp_path / "centre.db", [first])
    api.apply_retention(centre, 30)
    trial_of(centre, [first, first | {"attempt": 2, "score": 1, "helper": "OLD1"}])
    assert [row["attempt"] for row in log_of(centre)] == ["1", "2"]
    assert b"old1" not in stored_text(centre)


@pytest.mark.parametrize("into_the_erased", [True, False])
def test_a_copy_without_names_does_not_bring_an_erased_person_back(tmp_path, into_the_erased):
    rows = visits(days=(50, 40))
    erased, retained = trial_of(tmp_path / "a.db", rows[:2]), trial_of(tmp_path / "b.db", rows)
    api.erase(erased, "OLD1")
    api.apply_retention(retained, 30)
    target, other = (erased, retained) if into_the_erased else (retained, erased)
    api.merge(target, other)
    log = log_of(target)
    assert (len(log), len({row["subject"] for row in log})) == (2, 1)


def test_retention_can_delete_and_what_it_deleted_stays_out(tmp_path):
    trial, laptop = (
        trial_of(tmp_path / name, visits(("OLD1",), (40,))) for name in ("a.db", "b.db")
    )
    trial_of(trial, rows := visits(("NEW1",), (35, 2)))
    api.note(trial, "an old remark", at=ago(40))
    assert "Deleted 2 transactions" in ok("retention", trial, "--days", 30, "--delete", "--yes")
    assert "1 left out because they are past retention" in ok("merge", trial, laptop)
    assert "older than" in refused("log", trial, stdin=json.dumps(rows[0]))
    assert [row["transaction"] for row in log_of(trial_of(trial, rows))] == ["NEW1-2"]
    assert not re.findall(rb"old1|old remark|new1-35", stored_text(trial))
    api.merge(laptop, trial)
    assert len(log_of(laptop)) == 2


@pytest.mark.parametrize("retention", [False, True])
@pytest.mark.parametrize(
    "line",
    ["{}\t2026-02-02 07:17:16\t1\t0\t1\t0\n", "time,subject,score\n2026-02-02 07:17:16,{},1\n"],
)
def test_keys_do_not_depend_on_who_it_was(tmp_path, line, retention):
    def key_of(who):
        (file := tmp_path / f"{who}.dat").write_text(line.format(who))
        ok("import", trial := tmp_path / f"{who}.db", file, "--timezone", "UTC")
        if retention:
            api.apply_retention(trial, 0)
        return log_of(trial)[0]["transaction"]

    assert key_of("1001") == key_of("2002")


def test_a_retired_key_does_not_confirm_the_pseudonym_in_the_old_one(tmp_path):
    def key_of(who):
        row = {
            "transaction": f"{who}/1",
            "subject": who,
            "started": "2020-01-01T00:00:00Z",
            "score": 1,
        }
        api.apply_retention(trial := trial_of(tmp_path / f"{who}.db", [row]), 0)
        return log_of(trial)[0]["transaction"]

    assert key_of("P17") == key_of("P18")


def test_an_employees_punches_are_theirs(tmp_path):
    log = ROOT / "tests" / "data" / "1_attlog.dat"
    own = {line for line in log.read_text().splitlines() if line.split()[:1] == ["13"]}
    ok("import", trial := tmp_path / "trial.db", log, "--timezone", "UTC")
    assert api.export(trial, tmp_path / "theirs.csv", subject="13") == len(own)
    assert api.erase(trial, "13").transactions == len(own)
    ok("import", trial, log, "--timezone", "UTC")
    assert len(log_of(trial)) == 203 - len(own)


def test_an_employees_passes_at_a_hikvision_terminal_are_theirs(tmp_path):
    (page,) = shared("hikvision").glob("*.json")
    ok("import", trial := tmp_path / "trial.db", page)
    before = log_of(trial)
    who = next(row["candidates"] for row in before if row.get("candidates"))
    api.erase(trial, who.rstrip(":"))
    ok("import", trial, page)
    others = [
        row for row in before if who not in (row.get("candidates"), row.get("claimed", "") + ":")
    ]
    assert log_of(trial) == others


SPELLINGS = ["P-7K3M-9XD2", "p-7k3m-9xd2", "P7K3M9XD2", "P 7K3M 9XD2", "P\u20117K3M_9XD2"]


def test_other_spellings_of_a_pseudonym_are_the_same_person(tmp_path):
    rows = [{"transaction": f"t{n}", "subject": s, "score": 1} for n, s in enumerate(SPELLINGS)]
    trial = trial_of(tmp_path / "trial.db", [*rows[:3], {"subject": "K1", "score": 1}])
    api.note(trial, ", ".join(SPELLINGS))
    assert "some under 'P7K3M9XD2'" in ok("erase", trial, "--subject", SPELLINGS[0], "--yes")
    assert [row["subject"] for row in log_of(trial_of(trial, rows))] == ["K1"]
    assert b"7k3m" not in stored_text(trial)


def test_two_recruits_who_differ_only_in_case_are_a_question(tmp_path):
    trial = trial_of(tmp_path / "trial.db", [{"subject": s, "score": 1} for s in ("ab1", "AB1")])
    for name in ("ab1", "AB1"):
        api.recruit(trial, name)
    assert "--exact" in refused("erase", trial, "--subject", "ab1", "--yes")
    ok("erase", trial, "--subject", "ab1", "--exact", "--yes")
    assert [row["subject"] for row in log_of(trial)] == ["AB1"]


@pytest.mark.parametrize("who", ["7", "Al", "ZQ17"])
def test_the_whole_of_their_bad_row_goes(tmp_path, who):
    text = f"subject,score,remark\n{who},1,\n{who},oops,a-secret\nK1,0.7x,kept\n"
    (file := tmp_path / "log.csv").write_text(text)
    ok("import", trial := tmp_path / "trial.db", file, "--skip-bad")
    api.erase(trial, who)
    file.write_text(text + "K2,1,\n")
    ok("import", trial, file, "--skip-bad")
    assert not re.findall(rb"oops|a-secret", stored_text(trial))
    assert b"0.7x,kept" in stored_text(trial)


@pytest.mark.parametrize("word", ["test", "mated", "S1", "gate2"])
def test_a_pseudonym_that_is_also_a_word_leaves_the_trial_as_it_was(tmp_path, word):
    plan = "[devices.test-gate]\n[devices.gate2]\n[schedule]\nmated = 2  # a test\n"
    (tmp_path / "plan.toml").write_text(plan)
    api.create_trial(trial := tmp_path / "trial.db", tmp_path / "plan.toml")
    rows = [
        {"transaction": f"test {n}", "subject": who, "device": device, "session": "S1", "score": 1}
        for n, (who, device) in enumerate([(word, "gate2"), ("K1", "test-gate"), ("K1", "gate2")])
    ]
    others = log_of(trial_of(trial, rows))[1:]
    left_in = api.erase(trial, word).left_in
    assert (log_of(trial), api.plan_revisions(trial)[-1].text) == (others, plan)
    assert left_in == {"test": ["device 'test-gate'"], "S1": ["factor 'session'"]}.get(word, [])


def test_everywhere_replaces_even_a_word(tmp_path):
    rows = [{"subject": who, "helper": "alice", "score": 1} for who in ("alice", "K1")]
    trial = trial_of(tmp_path / "t.db", rows)
    assert api.erase(trial, "alice").left_in
    api.erase(trial, "alice", everywhere=True)
    assert b"alice" not in stored_text(trial)


def test_a_grown_file_with_no_keys_is_still_known_after_erasure_and_retention(tmp_path):
    lines = ["subject,score", *(f"P{n % 4}0,0.{n + 10}" for n in range(20))]
    (file := tmp_path / "log.csv").write_text("\n".join(lines[:16]))
    ok("import", trial := tmp_path / "trial.db", file)
    before = query(trial, "SELECT series_sample FROM sources")[0][0]
    api.erase(trial, "P00")
    api.apply_retention(trial, 0)
    after = query(trial, "SELECT series_sample FROM sources")[0][0]
    assert all(before[at : at + 8] != after[at : at + 8] for at in range(0, len(before), 8))
    file.write_text("\n".join(lines))
    assert "4 attempts added" in ok("import", trial, file)


def test_a_persons_export_has_all_that_is_theirs_and_names_nobody_else(tmp_path):
    (file := tmp_path / "log.csv").write_text(HIDING_PLACES.replace("K1", "KEEP1"))
    ok("import", trial := tmp_path / "trial.db", file, "--skip-bad")
    api.recruit(trial, "KEEP1", demographics={"age": "a-secret"})
    api.exclude(trial, "own", why="a demonstration")
    ok("export", trial, "--subject", "ZQ17", "-o", output := tmp_path / "theirs.jsonl")
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert [(r["transaction"], r["subject"], r.get("excluded")) for r in rows] == [
        ("own", "ZQ17", "yes"),
        ("claim", "another person", None),
    ]
    assert not re.findall("KEEP1|a-secret", output.read_text())
    assert "no subject" in refused("export", trial, "--subject", "nobody", "-o", output)


def test_an_export_of_a_period(tmp_path):
    trial = trial_of(tmp_path / "trial.db", visits(days=(40, 20, 2)))
    assert api.export(trial, tmp_path / "some.csv", since=ago(30), until=ago(10)) == 2
    assert api.export(trial, tmp_path / "some.csv", subject="OLD1", since=ago(30)) == 2


@pytest.mark.parametrize("seed", range(6))
def test_retention_narrows_no_interval_and_adds_nobody(tmp_path, seed):
    draw, rows = random.Random(seed), []
    people = [f"P{n:03}" for n in range(draw.choice([8, 25, 60]))]
    for who in people:
        frail, pace = draw.betavariate(0.1, 4) * (seed > 0), draw.uniform(2, 6)
        for day in range(1, 61, 3):
            mated = draw.random() < 0.7
            failed = draw.random() < (frail if mated else 0.98)
            rows.append(
                {
                    "subject": who,
                    "claimed": who if mated else draw.choice([p for p in people if p != who]),
                    "started": ago(day + draw.random()),
                    "duration": pace + draw.random(),
                    "score": draw.random() + 0.9 * (not failed),
                    "decision": "non-match" if failed else "match",
                }
            )
    trial = trial_of(tmp_path / "trial.db", rows)
    before = analyze_json(trial)
    for days in (40, 20):
        api.apply_retention(trial, days)
        after = analyze_json(trial)
        assert after["counts"]["subjects"] == len(people)
        for section, name in (
            *(("verification", n) for n in ("frr", "far", "fnmr")),
            ("scores", "eer"),
        ):
            was, now = before[section][name], after[section][name]
            assert now["value"] == was["value"]
            assert now["low"] <= was["low"] <= was["high"] <= now["high"], name
        assert after["times"]["verify"]["mean_high"] >= before["times"]["verify"]["mean_high"]
