"""Offline scores in the forms that labs have, and the faults for which they are refused."""

import gzip

import numpy as np
import pandas as pd
import pytest
from crossing import LIVE, MATRIX, PAIRS, PLAN, RIGHT, of_files, tallies, trial_at
from support import analyze_json, counts, run

from biotrial import api


def pairs():
    return pd.read_csv(PAIRS)


def matrix():
    return pd.read_csv(MATRIX, index_col="probe")


@pytest.mark.parametrize("scores", [PAIRS, MATRIX])
def test_the_lab_case(scores):
    found = analyze_json(LIVE, "--plan", PLAN, "--comparisons", scores)
    live, offline = found["verification"], found["offline"]
    assert (counts(live["fta"]), counts(live["frr"])) == ((10, 127), (0, 100))
    assert (counts(offline["fmr"]), counts(offline["far"]), offline["missing_pairs"]) == RIGHT
    assert live["far"]["value"] is None
    assert (offline["attempts_offered"], offline["attempts_allowed"]) == (1.27, 3)


def renamed(*names):
    return pairs().set_axis(names, axis=1)


WRITERS = {
    "tabs.tsv": lambda p: pairs().to_csv(p, sep="\t", index=False),
    "continental.csv": lambda p: pairs().to_csv(p, sep=";", decimal=",", index=False),
    "spaces.txt": lambda p: pairs().to_csv(p, sep=" ", index=False),
    "aligned.txt": lambda p: p.write_text(pairs().to_string(index=False)),
    "headless.txt": lambda p: pairs().to_csv(p, sep=" ", index=False, header=False),
    "headless.csv": lambda p: pairs().to_csv(p, index=False, header=False),
    "indexed.csv": lambda p: pairs().to_csv(p),
    "utf-16.csv": lambda p: pairs().to_csv(p, index=False, encoding="utf-16"),
    "titled.csv": lambda p: p.write_text("Matcher run 4\n\n" + PAIRS.read_text() + ",,\n\n"),
    "twice.csv": lambda p: p.write_text(PAIRS.read_text() * 2),
    "packed.csv.gz": lambda p: p.write_bytes(gzip.compress(PAIRS.read_bytes())),
    "shuffled.csv": lambda p: pairs().sample(frac=1, random_state=1).to_csv(p, index=False),
    "reordered.csv": lambda p: pairs().iloc[:, ::-1].assign(note="x").to_csv(p, index=False),
    "synonyms.csv": lambda p: renamed("Query ID", "Gallery", "Similarity").to_csv(p, index=False),
    "own-names.csv": lambda p: renamed("left", "right", "score").to_csv(p, index=False),
    "pairs.parquet": lambda p: pairs().astype({"score": "float32"}).to_parquet(p),
    "pairs.xlsx": lambda p: pairs().to_excel(p, index=False),
    "pairs.jsonl": lambda p: pairs().to_json(p, orient="records", lines=True),
    "matrix.txt": lambda p: matrix().to_csv(p, sep=" ", na_rep="nan"),
    "matrix-continental.csv": lambda p: matrix().to_csv(p, sep=";", decimal=","),
    "matrix-no-corner.csv": lambda p: matrix().rename_axis(None).to_csv(p),
    "matrix-with-mates.csv": lambda p: matrix().fillna(77).to_csv(p),
    "matrix.csv.gz": lambda p: matrix().to_csv(p),
    "matrix.xlsx": lambda p: matrix().to_excel(p),
    "matrix.parquet": lambda p: matrix().to_parquet(p),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_figures(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert tallies(of_files(tmp_path / name)) == RIGHT


def test_frames_and_batches():
    whole = pairs()
    coded = whole.astype({"probe": "category", "reference": "category"})
    indexed = whole.set_index(["probe", "reference"])
    batches = [whole[::2], whole[1::2], MATRIX]
    for given in (whole, coded, indexed, matrix(), matrix().reset_index(), batches):
        assert tallies(of_files(given)) == RIGHT


@pytest.mark.parametrize("layout", ["pairs", "matrix"])
def test_ids_that_are_numbers(layout, tmp_path):
    log, table = pd.read_csv(LIVE), matrix()
    number = {name: str(n) for n, name in enumerate(table.index, 100)}
    person = {name: name[1:].lstrip("0") for name in table.columns}
    log.replace(number | person).to_csv(tmp_path / "log.csv", index=False)
    table = table.rename(index=number, columns=person)
    if layout == "pairs":
        table.stack().dropna().to_csv(tmp_path / "scores.csv", header=False)
    else:
        table.to_csv(tmp_path / "scores.csv")
    assert tallies(of_files(tmp_path / "scores.csv", tmp_path / "log.csv")) == RIGHT


def scaled(change):
    return pairs().assign(score=lambda p: change(p.score)).to_csv(index=False)


FAULTS = {
    "line 2810, column 'probe', value 'S99_T0': is no attempt's sample": (
        PAIRS.read_text() + "S99_T0,S02,3\n"
    ),
    "value 'S99': is no enrolment's sample, and no subject": PAIRS.read_text()
    + "S01_T0_A1,S99,3\n",
    "sample of a probe, and not of an enrolment": PAIRS.read_text() + "S01_T0_A1,S02_T0_A1,3\n",
    "'S01_T0_A1' and 'S02' is given twice, with the scores 15.0 and 16.0": (
        PAIRS.read_text() + "S01_T0_A1,S02,16\n"
    ),
    "line 2810: names no reference": PAIRS.read_text() + "S01_T0_A1,,16\n",
    "is not a number": PAIRS.read_text() + "S01_T0_A1,S01,high\n",
    "not a finite number": PAIRS.read_text() + "S01_T0_A1,S01,inf\n",
    "this row has 2": PAIRS.read_text() + "S01_T0_A1,S01\n",
    "does not have the 26 cells": MATRIX.read_text().replace(",,15.0,", ",15.0,"),
    "its header has 24 cells": MATRIX.read_text().replace(",S24,S25", ""),
    "the label of one column is missing": MATRIX.read_text().replace(",S25", ""),
    "it has no header": matrix().to_csv(header=False),
    "its rows have no labels": matrix().to_csv(index=False),
    "is not in the log, which has 'S01_T0_A1'": "probe,reference,score\nx/s01_t0_a1.png,S02,3\n",
    "and columns have no labels": matrix().to_csv(index=False, header=False),
    "no column for the": "probe,score\nS01_T0_A1,3\n",
    "holds no scores": "probe,reference,score\n",
    "it is empty": "",
    "seem to be on different scales": scaled(lambda score: score / 100),
    "different scales": scaled(lambda score: score * 100),
    "most impostors would match": scaled(lambda score: 100 - score),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_and_nothing_is_stored(cause, tmp_path):
    (tmp_path / "scores.csv").write_text(FAULTS[cause])
    api.create_trial(trial := tmp_path / "t.db", PLAN)
    result = run("import", trial, LIVE, "--comparisons", tmp_path / "scores.csv")
    assert result.exit_code == 1
    assert cause in " ".join(result.stderr.split())
    assert api.list_imports(trial) == []


def test_a_header_that_lacks_one_reference_is_not_read_as_lacking_its_corner(tmp_path):
    (tmp_path / "short.csv").write_text(MATRIX.read_text().replace(",S25", ""))
    with pytest.raises(api.BiotrialError, match="label of one column is missing"):
        of_files(tmp_path / "short.csv")


def test_a_sample_id_of_two_attempts_is_refused():
    log = pd.read_csv(LIVE).replace("S01_T1_A1", "S01_T0_A1")
    with pytest.raises(api.BadInput, match="'S01_T0_A1': is the sample of several attempts"):
        of_files(pairs().query("probe != 'S01_T1_A1'"), log)


def test_a_log_with_no_samples_is_told_to_log_them():
    with pytest.raises(api.BiotrialError, match="no attempt has a sample id"):
        of_files(PAIRS, pd.read_csv(LIVE).drop(columns="sample"))


def test_mated_pairs_vouch_for_impostors_that_score_next_to_nothing():
    quiet = matrix().abs() / 100
    with pytest.raises(api.BiotrialError, match="different scales"):
        of_files(quiet)
    mates = np.random.default_rng(1).uniform(45, 80, quiet.shape)
    assert tallies(of_files(quiet.where(quiet.notna(), mates))) == ((0, 2808), (0, 2400), 0)


def test_reading_options_apply_where_no_log_is_named(tmp_path):
    trial = trial_at(tmp_path / "t.db", comparisons=None)
    pairs().set_axis([*"abc"], axis=1).assign(d=1).iloc[:, ::-1].to_csv(tmp_path / "odd.csv")
    maps = ("--map", "probe=a", "--map", "reference=b", "--map", "score=c")
    assert run("import", trial, "--comparisons", tmp_path / "odd.csv", *maps).exit_code == 0
    assert tallies(api.analyze(trial)) == RIGHT


def test_mated_pairs_show_a_small_change_of_scale():
    live = pd.read_csv(LIVE).dropna(subset="sample")
    mates = live[["sample", "subject", "score"]].set_axis(pairs().columns, axis=1)
    whole = pd.concat([pairs(), mates])
    assert tallies(of_files(whole)) == RIGHT
    with pytest.raises(api.BiotrialError, match="not on one scale"):
        of_files(whole.assign(score=whole.score / 2))


def test_a_threshold_that_is_asked_for_shows_the_scale_of_a_log_with_no_scores():
    log = pd.read_csv(LIVE)
    log = log.assign(decision=log.score.ge(40).where(log.score.notna())).drop(columns="score")
    log["decision"] = log.decision.map({True: "match", False: "non-match"})
    small, policy = pairs().assign(score=lambda p: p.score / 100), api.Policy(threshold=40)
    assert tallies(api.analyze(log, comparisons=PAIRS, policy=policy)) == RIGHT
    far = api.analyze(log, comparisons=small, policy=policy).offline.far
    assert "different scales" in far.reason
