"""Offline scores in a trial, through everything that can be done to one."""

import re
import sqlite3
import struct
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from crossing import LIVE, MATRIX, PAIRS, PLAN, RIGHT, counted, of_files, tallies, trial_at
from support import run

from biotrial import api
from biotrial.analysis.report.offline_digest import offline_digest


@pytest.fixture
def trial(tmp_path):
    return trial_at(tmp_path / "trial.db")


def figures(*sources, **options):
    return tallies(api.analyze(*sources, **options))


def blocks(trial):
    """The scores and the ids of each block, read as the manual describes them."""
    with closing(sqlite3.connect(trial)) as connection:
        found = connection.execute("SELECT probes, pairs, data FROM comparisons").fetchall()
    for probes, pairs, data in found:
        content = pa.decompress(data, 12 * pairs + 8 * probes, "zstd", asbytes=True)
        yield struct.unpack_from(f"<{pairs}d", content)


def stored(trial):
    return sum(int(np.isfinite(scores).sum()) for scores in blocks(trial))


def without_enrolments(tmp_path):
    pd.read_csv(LIVE).query("kind != 'enrol'").to_csv(tmp_path / "verify.csv", index=False)
    return tmp_path / "verify.csv"


def aged(tmp_path, last, enrolments):
    """The log, with the people up to `last` long ago and the others today."""
    log = pd.read_csv(LIVE if enrolments else without_enrolments(tmp_path))
    days = np.where(log.subject > last, f"{datetime.now(UTC):%F}", "2001-01-01")
    log.assign(started=days + log.started.str[10:]).to_csv(tmp_path / "aged.csv", index=False)
    return tmp_path / "aged.csv"


def test_importing_again_adds_nothing(trial):
    (again,) = api.import_files(trial, comparisons=PAIRS)
    assert (again.stored.added, again.stored.repeated, again.missing_pairs) == (0, 2808, 0)
    assert [each.comparisons for each in api.list_imports(trial)] == [0, 2808]
    assert api.import_files(trial, comparisons=MATRIX)[0].stored.added == 0
    assert figures(trial) == figures(trial, comparisons=MATRIX) == figures(trial, LIVE) == RIGHT


def test_batches_and_the_pairs_that_are_missing(tmp_path):
    pairs, trial = pd.read_csv(PAIRS), trial_at(tmp_path / "t.db", comparisons=None)
    assert api.pairs(trial).astype(str).equals(pairs[["probe", "reference"]].astype(str))
    first = pairs.sample(2000, random_state=1)
    first.to_csv(tmp_path / "first.csv", index=False)
    said = run("import", trial, "--comparisons", tmp_path / "first.csv").stdout
    assert "2,000 offline scores added, 808 pairs still missing" in " ".join(said.split())
    far = api.analyze(trial).offline.far
    assert far.value is None
    assert far.at_least <= 21 / 2400 <= far.at_most

    assert run("pairs", trial, "--missing", "-o", tmp_path / "to-do.csv").exit_code == 0
    rest = pd.read_csv(tmp_path / "to-do.csv").merge(pairs)
    assert figures(trial, comparisons=rest) == RIGHT
    assert stored(trial) == 2000
    api.import_files(trial, comparisons=rest)
    assert figures(trial) == RIGHT
    assert run("pairs", trial, "--missing").stdout == '"probe","reference"\n'


def test_another_score_for_a_stored_pair_is_refused(trial):
    other = pd.DataFrame({"probe": ["S01_T0_A1"] * 2, "reference": ["S01", "S02"], "score": 50})
    with pytest.raises(api.BiotrialError, match=r"another score in the trial.* 15\.0 and 50\.0"):
        api.import_files(trial, comparisons=other)
    with pytest.raises(api.BiotrialError, match="given twice"):
        api.analyze(trial, comparisons=other)
    assert stored(trial) == 2808


def test_a_withdrawn_import_leaves_what_another_brought(tmp_path):
    pairs = pd.read_csv(PAIRS)
    trial = trial_at(tmp_path / "t.db", comparisons=[pairs[:2000], pairs[1000:], pairs[1500:1600]])
    assert api.withdraw_import(trial, 2, why="test").comparisons == 1000
    assert figures(trial) == tallies(of_files(pairs[1000:]))
    assert api.withdraw_import(trial, 3, why="test").comparisons == 1708
    assert figures(trial) == tallies(of_files(pairs[1500:1600]))
    assert api.withdraw_import(trial, 1, why="test").comparisons == 100
    api.import_files(trial, LIVE)  # under the ids that the scores had
    assert not api.analyze(trial).offline.fmr.measurable


@pytest.mark.parametrize("enrolments", [True, False])
def test_erasure_takes_probes_and_references(enrolments, tmp_path):
    trial = trial_at(tmp_path / "t.db", LIVE if enrolments else without_enrolments(tmp_path))
    assert figures(trial) == RIGHT
    with closing(sqlite3.connect(trial)) as connection:
        (before,) = connection.execute("SELECT data FROM comparisons").fetchone()
    api.erase(trial, "S03")
    left = counted(lambda p: (p.subject != "S03") & (p.reference != "S03"))
    assert figures(trial) == left
    assert stored(trial) == left[0][1]
    assert before[200:240] not in trial.read_bytes()
    assert b"S03" not in trial.read_bytes()
    (again,) = api.import_files(trial, comparisons=MATRIX)
    assert (again.stored.added, again.stored.withdrawn) == (0, 2808 - left[0][1])


def test_what_is_excluded_is_no_probe_and_no_reference(tmp_path):
    trial = trial_at(tmp_path / "t.db", comparisons=None)
    acts = [("S02-T2", "--attempt", 1), ("S05-T1",), ("E-S07",)]
    for act in acts:
        assert run("exclude", trial, *act, "--why", "test").exit_code == 0
    left = counted(
        lambda p: (p.probe != "S02_T2_A1") & (p.transaction != "S05-T1") & (p.reference != "S07")
    )
    assert figures(trial, comparisons=PAIRS) == left
    api.import_files(trial, comparisons=PAIRS)
    assert figures(trial) == left
    for act in acts:
        assert run("reinstate", trial, *act, "--why", "test").exit_code == 0
    assert figures(trial) == RIGHT


def test_an_amended_subject_changes_who_is_an_impostor(trial):
    changes = ("--set", "subject=S02", "--set", "claimed=S02")
    assert run("amend", trial, "S01-T0", *changes, "--why", "test").exit_code == 0
    assert figures(trial) == ((21, 2807), (21, 2400), 1)
    assert api.pairs(trial, missing=True).to_numpy().tolist() == [["S01_T0_A1", "S01"]]


@pytest.mark.parametrize("enrolments", [True, False])
def test_retention_keeps_the_figures_of_a_whole_trial(enrolments, tmp_path):
    trial = trial_at(tmp_path / "t.db", aged(tmp_path, "S99", enrolments))
    before = api.backup(trial, tmp_path / "before.db")
    api.apply_retention(trial, 365)
    assert figures(trial) == RIGHT
    assert b"S03" not in trial.read_bytes()
    api.merge(trial, before)
    assert figures(trial) == RIGHT
    assert stored(trial) == 2808
    assert api.apply_retention(trial, 365, delete=True).comparisons == 2808
    assert stored(trial) == 0


@pytest.mark.parametrize("enrolments", [True, False])
def test_retention_leaves_no_score_between_a_stand_in_and_a_name(enrolments, tmp_path):
    trial = trial_at(tmp_path / "t.db", aged(tmp_path, "S10", enrolments))
    left = counted(lambda p: (p.subject > "S10") == (p.reference > "S10"))
    assert api.apply_retention(trial, 365, dry_run=True).comparisons == 2808 - left[0][1]
    api.apply_retention(trial, 365)
    assert figures(trial) == left
    assert stored(trial) == left[0][1]


def test_a_merge_carries_the_scores_to_other_ids(trial, tmp_path):
    log, pairs = pd.read_csv(LIVE), pd.read_csv(PAIRS)
    log.sort_values(["subject"], ascending=False, kind="stable").to_csv(
        tmp_path / "reversed.csv", index=False
    )
    other = trial_at(tmp_path / "other.db", tmp_path / "reversed.csv", pairs[:100])
    assert figures(other, trial) == RIGHT
    assert [api.merge(other, trial)[0].comparisons for _ in range(2)] == [2708, 0]
    assert figures(other) == RIGHT
    assert stored(other) == 2808
    api.erase(trial, "S03")
    api.merge(other, trial)
    assert figures(other) == figures(trial)
    assert stored(other) == stored(trial)
    api.withdraw_import(trial, 2, why="test")
    api.merge(other, trial)
    assert stored(other) == len(pairs[:100].query("reference != 'S03'"))


def test_two_scores_for_one_pair_are_a_conflict_in_a_merge(trial, tmp_path):
    other = trial_at(tmp_path / "other.db", comparisons=pd.read_csv(PAIRS).replace(15.0, 45.0))
    with pytest.raises(api.BadInput, match=r"offline score 45\.0, but this database has 15\.0"):
        api.merge(trial, other)
    assert api.merge(trial, other, on_conflict="keep")[0].conflicts
    assert figures(trial) == RIGHT


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_an_export_repeats_the_analysis(name, trial, tmp_path):
    assert run("exclude", trial, "E-S07", "--why", "test").exit_code == 0
    log, scores = tmp_path / "log.csv", tmp_path / name
    for _ in range(2):
        assert run("export", trial, "-o", log, "--comparisons", scores).exit_code == 0
    assert api.analyze(log, comparisons=scores).offline == api.analyze(trial).offline
    digests = [offline_digest(api.load(trial)), offline_digest(api.load(log, comparisons=scores))]
    assert digests[0] == digests[1]


def test_a_damaged_block_fails_the_check_and_gives_no_figure(trial):
    with closing(sqlite3.connect(trial)) as connection, connection:
        connection.execute("UPDATE comparisons SET checksum = checksum + 1")
    assert not api.check(trial).passed
    with pytest.raises(api.DatabaseError, match="is damaged"):
        api.analyze(trial)


def test_a_score_takes_at_most_twelve_bytes(tmp_path):
    scores = pd.read_csv(PAIRS).assign(score=np.random.default_rng(1).normal(15, 9, 2808))
    for number, given in enumerate([scores, scores.groupby("probe").sample(1, random_state=1)]):
        trial = trial_at(tmp_path / f"{number}.db", comparisons=given)
        assert sorted(next(blocks(trial))) == sorted(given.score)
        with closing(sqlite3.connect(trial)) as connection:
            (size,) = connection.execute("SELECT sum(length(data)) FROM comparisons").fetchone()
        assert size <= 12 * len(given)


def test_import_needs_something_to_import(tmp_path):
    assert run("import", tmp_path / "t.db").exit_code == 2
    assert run("import", tmp_path / "t.db", "--comparisons", PAIRS).exit_code == 1
    assert not (tmp_path / "t.db").exists()
    assert run("pairs", LIVE, "--plan", PLAN, "--where", "subject=S01").stdout.count("\n") == 97


def test_a_matrix_with_its_references_down(tmp_path):
    pd.read_csv(MATRIX, index_col=0).T.to_csv(tmp_path / "turned.csv")
    assert tallies(of_files(tmp_path / "turned.csv")) == RIGHT


def test_ids_that_lost_their_zeros():
    log = pd.DataFrame({"subject": ["a", "b"], "claimed": ["a", "b"], "sample": ["007", "010"]})
    scores = pd.DataFrame({"probe": [7, 10], "reference": ["b", "a"], "score": 0.1})
    with pytest.raises(api.BiotrialError, match="which has '007'"):
        api.load(log.assign(score=0.9), comparisons=scores)


def test_skipped_scores_are_on_the_record(tmp_path):
    trial, scores = trial_at(tmp_path / "t.db", comparisons=None), tmp_path / "scores.csv"
    scores.write_text(PAIRS.read_text() + "stray,S02,3\nS01_T0_A1,S99,4\n")
    with pytest.warns(api.BiotrialWarning):
        assert api.load(trial, comparisons=scores, skip_bad=True).records.ledger.skipped_rows == 2
    for _ in range(2):
        api.import_files(trial, comparisons=scores, skip_bad=True)
    assert [each.skipped for each in api.list_imports(trial)] == [0, 2]
    assert run("imports", trial, "--skipped", 2).stdout.splitlines() == [
        "line 2810, column 'probe', value 'stray': is no attempt's sample",
        "line 2811, column 'reference', value 'S99': is no enrolment's sample, and no subject",
    ]


@pytest.mark.parametrize("enrolments", [True, False])
def test_a_person_is_shown_the_scores_that_erasure_counts(tmp_path, enrolments):
    trial = trial_at(tmp_path / "t.db", LIVE if enrolments else without_enrolments(tmp_path))
    pairs = pd.read_csv(PAIRS)
    theirs = pairs[pairs.probe.str.startswith("S03") | (pairs.reference == "S03")].score
    api.export(trial, tmp_path / "own.csv", subject="S03")
    shown = pd.read_csv(tmp_path / "own.csv")
    assert sorted(shown.score[shown.reason.str.startswith("offline", na=False)]) == sorted(theirs)
    assert set(re.findall(r"S\d\d", (tmp_path / "own.csv").read_text())) == {"S03"}
    said = run("erase", trial, "--subject", "S03", "--dry-run").stdout
    assert f"{len(theirs)} offline scores" in said
    assert api.erase(trial, "S03").comparisons == len(theirs) == len(pairs) - stored(trial)


def test_a_pilot_says_that_its_missing_pairs_count_as_errors(tmp_path):
    pairs = pd.read_csv(PAIRS)
    lacking = (pairs.probe == "S01_T0_A1") & (pairs.score < 40)
    trial = trial_at(tmp_path / "t.db", comparisons=pairs[~lacking])
    for limit in ("5%", "1%"):  # which it is clear of, and is not
        said = " ".join(run("size", "--far", limit, "--pilot", trial).output.split())
        assert f"{lacking.sum()} undetermined trials are counted as errors" in said
        assert "pairs DB --missing" in said
