"""Erasure and retention where laptops, exports and merges meet."""

import shutil
from datetime import UTC, datetime
from itertools import permutations

import pytest
from keeping import bytes_of, log_of, ok, refused, trial_of
from support import analyze_json, counts

from biotrial import api

OLD = "2020-12-01T08:00:0{}Z"


def laptop(path, people, decisions=("match", "match"), **more):
    """It numbers its transactions from 1, and by default logs no time and no score."""
    rows = [
        {"transaction": str(n), "subject": who, "claimed": who, "decision": decision} | more
        for n, (who, decision) in enumerate(zip(people, decisions, strict=True), 1)
    ]
    return trial_of(path, rows)


def retained(trial, **options):
    api.apply_retention(trial, 0, **options)
    return trial


@pytest.mark.parametrize("which", ["first", "second", "both"])
def test_other_peoples_transactions_of_the_same_name_are_asked_about(tmp_path, which):
    a, b = laptop(tmp_path / "a.db", ["AA11", "AA22"]), laptop(tmp_path / "b.db", ["BB11", "BB22"])
    for trial in {"first": [a], "second": [b], "both": [a, b]}[which]:
        retained(trial)
    assert "nothing shows whether" in refused("merge", a, b)
    for _ in range(2):
        api.merge(a, b, on_conflict="both")
        assert len({row["subject"] for row in log_of(a)}) == len(log_of(a)) == 4


def test_another_laptops_file_is_asked_about_and_a_grown_one_is_not(tmp_path):
    header, trial = "transaction,subject,decision\n", tmp_path / "trial.db"
    (own := tmp_path / "a.csv").write_text(header + "1,AA11,match\n")
    (other := tmp_path / "b.csv").write_text(header + "1,BB11,match\n2,BB22,match\n")
    ok("import", trial, own)
    assert "--keys-per-file" in refused("import", retained(trial), other)
    assert "2 attempts added" in ok("import", trial, other, "--keys-per-file")
    own.write_text(header + "1,AA11,match\n2,AA22,match\n")
    assert "1 attempt added, 1 already stored" in ok("import", trial, own)


def test_a_copy_is_known_by_the_file_that_it_came_from(tmp_path):
    a = laptop(tmp_path / "a.db", ["AA11", "AA22"])
    shutil.copy(a, copy := tmp_path / "copy.db")
    assert api.merge(retained(a), copy)[0].attempts.repeated == len(log_of(a)) == 2
    api.erase(copy, "AA11")
    api.merge(a, copy)
    assert len(log_of(a)) == 1


@pytest.mark.parametrize("more", [{}, {"started": OLD.format(0), "transaction": None}])
def test_an_erasure_spares_someone_elses_like_transaction(tmp_path, more):
    a = laptop(tmp_path / "a.db", ["AA11"], ["match"], **more)
    b = retained(laptop(tmp_path / "b.db", ["BB11"], ["match"], **more))
    api.erase(a, "AA11")
    api.merge(b, a)
    api.merge(a, b)
    assert len(log_of(a)) == len(log_of(b)) == 1


def test_two_shared_moments_find_an_erased_person_in_another_file(tmp_path):
    rows = [{"subject": "AA11", "started": OLD.format(n), "decision": "match"} for n in range(3)]
    a, b = trial_of(tmp_path / "a.db", rows[:2]), trial_of(tmp_path / "b.db", rows)
    api.erase(a, "AA11")
    api.merge(retained(b), a)
    assert api.load(b).records.ledger.withdrawals == 1
    assert not len(api.load(b).records.attempts)


def test_namesakes_are_known_again_after_retention(tmp_path):
    a = laptop(tmp_path / "a.db", ["AA11", "AA22"], ["match", "non-match"])
    b = laptop(tmp_path / "b.db", ["BB11", "BB22"], ["match", "match"])
    api.merge(ab := tmp_path / "ab.db", a, b, on_conflict="both")
    api.merge(ba := tmp_path / "ba.db", b, a, on_conflict="both")
    api.amend(ba, "1", {"quality": 7}, why="this one is BB11's")
    api.merge(retained(ab), ba)
    assert [("@" in row["transaction"]) for row in log_of(ab) if "quality" in row] == [True]
    assert len(log_of(ab)) == 4
    assert b"AA11" not in bytes_of(ab)
    api.merge(ba, ab)
    assert len(log_of(ba)) == 4


def test_a_correction_outlives_its_withdrawn_import_in_any_order(tmp_path):
    rows = [
        {"transaction": f"T{n}", "subject": "S1", "claimed": "S1", "decision": decision}
        for n, decision in enumerate(["match", "non-match", "match"])
    ]
    site = trial_of(tmp_path / "site.db", rows[:2])
    api.merge(office := tmp_path / "office.db", site)
    api.exclude(office, "T1", why="sensor unplugged")
    api.withdraw_import(site, 1, why="superseded")
    trial_of(site, rows)
    for number, order in enumerate(permutations([site, office])):
        api.merge(whole := tmp_path / f"{number}.db", *order)
        assert counts(analyze_json(whole)["verification"]["frr"]) == (0, 2)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("change", [{"score": 0.9}, {"device": "other"}, {"quality": 50}])
def test_an_export_from_before_retention_adds_nothing(tmp_path, change, timed):
    rows = [
        {"transaction": f"T{n}", "subject": "ZQ11", "score": n / 10, "device": "gate"}
        | ({"started": OLD.format(n)} if timed else {})
        for n in range(3)
    ]
    trial = trial_of(tmp_path / "t.db", rows)
    api.amend(trial, "T1", change, why="slip")
    ok("export", trial, "-o", export := tmp_path / "export.csv")
    assert "0 attempts added, 3 already stored" in ok("import", retained(trial), export)
    assert b"ZQ11" not in bytes_of(trial)


def test_an_export_from_after_retention_is_known_when_the_names_come(tmp_path):
    named = laptop(tmp_path / "named.db", ["AA11", "AA22"], started=OLD.format(0))
    shutil.copy(named, copy := tmp_path / "copy.db")
    ok("export", retained(copy), "-o", export := tmp_path / "export.csv")
    ok("import", new := tmp_path / "new.db", export)
    assert api.merge(new, named)[0].attempts.repeated == len(log_of(new)) == 2
    assert [event.what for event in api.history(new)] == ["import", "import"]


def test_deletion_goes_by_the_amended_time_in_a_merge_too(tmp_path):
    site = laptop(tmp_path / "site.db", ["AA11", "AA22"], started=OLD.format(0))
    api.amend(site, "1", {"started": datetime.now(UTC).isoformat()}, why="wrong clock")
    office = laptop(tmp_path / "office.db", ["BB11"], ["match"], started=OLD.format(5))
    api.apply_retention(office, 365, delete=True)
    assert api.merge(office, site)[0].attempts.expired == 1
    assert [row["subject"] for row in log_of(office)] == ["AA11"]
