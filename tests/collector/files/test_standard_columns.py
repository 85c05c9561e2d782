"""The columns that are stored among the factors, and have a meaning of their own."""

import json
import math
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import refused
from support import analyze_json, counts, run

from biotrial import api
from biotrial.collector.ingest.encoding import encode, levels_text
from biotrial.collector.ingest.live_rows import LiveRows
from biotrial.schema.attempt import ATTEMPT
from biotrial.schema.pad import pad_decision, pad_score
from biotrial.schema.vocabulary import STANDARD_FACTORS


@pytest.mark.parametrize(
    ("meaning", "words"),
    [
        ("bona fide", ["Live", "real", "BONAFIDE", "bona-fide", "Bona_Fide"]),
        ("attack", ["spoof", "Fake", "not live"]),
        ("no response", ["No-Response", "timeout"]),
    ],
)
def test_a_detectors_words_stay_as_typed(meaning, words, typed):
    read = typed("subject,PAD Result\n" + "".join(f"P,{word}\n" for word in words))
    assert [row["PAD Result"] for row in read.content] == words
    assert {pad_decision(word).word for word in words} == {meaning}


@pytest.mark.parametrize("word", ["yes", "1", "pass", "true", "fail"])
def test_a_word_that_could_go_either_way_must_be_mapped(word, saved, typed):
    text = f"subject,Liveness result\nP1,{word}\nP2,{word}\n"
    with refused(f"--map pad_decision:{word}=MEANING"):
        typed(text)
    assert typed(text, map={f"pad_decision:{word}": "attack"})["Liveness result"] == ["attack"] * 2
    (problem,) = LiveRows([{"Liveness result": word}]).problems
    assert "attack, bona fide, no response" in problem.message


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["0,25", "1,250"], {}, [0.25, 1.25]),
        (["0.25", "1e-3", "n/a"], {}, [0.25, 0.001, math.nan]),
        (["25%", "7,5 %"], {}, [0.25, 0.075]),
        (["1,250", "2.5"], {"decimal": "point"}, [1250, 2.5]),
        (["1.250", "2,5"], {"decimal": "comma"}, [1250, 2.5]),
    ],
)
def test_a_detectors_score_is_a_number_however_it_is_written(cells, options, expected, typed):
    read = typed("decision;pad_score\n" + "".join(f"match;{c}\n" for c in cells), **options)
    scores = [pad_score(row.get("pad_score")) for row in read.content]
    assert scores == pytest.approx(expected, nan_ok=True)


def test_a_detectors_score_that_is_no_number_is_a_bad_row(typed):
    assert typed("subject,pad_score\nP1,0.5\nP2,high\n").faults == [(3, "pad_score", "high")]
    assert LiveRows([{"decision": "match", "pad_score": "high"}]).problems


def test_a_row_of_the_detector_alone_enters_no_matching_figure(saved):
    text = "subject,claimed,attack,pad_decision,decision\nA,A,,live,match\nB,B,,attack,\n"
    figures = analyze_json(saved(text + "A,B,,live,\nX,A,gel,live,match\nX,B,gel,attack,\n"))
    assert counts(figures["verification"]["frr"]) == (0, 1)
    assert counts(figures["verification"]["fnmr"]) == (0, 1)
    assert "errors" not in figures["verification"]["far"]
    assert run("analyze", saved(text + "C,C,,,\n")).exit_code == 1


def test_they_are_documented_stored_and_exported(tmp_path):
    assert {*STANDARD_FACTORS} <= ATTEMPT.json_schema()["properties"].keys()
    row = dict(
        zip(
            STANDARD_FACTORS, ["007", "left", "eye", "m", "live", "0.5", "Ann", "Rome"], strict=True
        )
    )
    trial, output = tmp_path / "trial.db", tmp_path / "out.jsonl"
    assert not run("log", trial, stdin=json.dumps({"age": 9, **row})).exit_code
    run("export", trial, "-o", output)
    assert [*json.loads(output.read_text()).items()][-9:] == [*row.items(), ("age", "9")]


def test_they_are_named_as_what_they_are(saved):
    told = run(
        "analyze", saved("Sample ID,Finger,operator,light,score\ns1,left,Ann,dim,1\n")
    ).stderr
    assert "columns: Sample ID → sample, Finger → instance\n" in told
    assert "also kept: light\n" in told


def test_a_wide_sheet_gives_a_sample_to_one_attempt(typed):
    assert typed("sample,Attempt 1,Attempt 2\ns1,fail,pass\n")["sample"] == [None, "s1"]
    text = "Attempt 1,Sample 1,Attempt 2,Sample 2\nfail,s1,pass,s2\npass,s3,,\n"
    assert typed(text)["sample"] == ["s1", "s2", "s3"]


@given(st.lists(st.tuples(*[st.none() | st.text('ab"\\\t\x01é,{', max_size=3)] * 2), min_size=1))
def test_a_files_factors_are_stored_as_a_live_rows_are(rows):
    levels = [dict(zip('b"', row, strict=True)) for row in rows]
    struct = pa.array(levels, pa.struct([(name, pa.string()) for name in 'b"']))
    records = encode(pa.table({"factors": struct}))
    stored = [[*records.names.factors, None][code] for code in records.attempts.factors]
    assert stored == [levels_text(*row.items()) for row in levels]


def test_a_factor_with_no_name_is_not_kept():
    (attempt,) = LiveRows([{"score": 1, "factors": {" ": "x", "a": "y"}}]).attempts
    assert attempt["factors"] == {"a": "y"}


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "frame"])
def test_a_list_of_successes_is_asked_about_in_every_format(form, tmp_path):
    times = pd.to_datetime(["2026-03-02 09:00Z", "2026-03-02 09:05Z"])
    frame = source = pd.DataFrame({"time": times, "user": ["P1", "P2"], "result": "Granted"})
    if form != "frame":
        source = tmp_path / f"log.{form}"
        json_lines = partial(frame.to_json, orient="records", lines=True, date_format="iso")
        {"csv": frame.to_csv, "parquet": frame.to_parquet, "jsonl": json_lines}[form](source)
    with refused("may list successes only"):
        api.load(source)
    assert len(api.load(source, read=api.ReadOptions(map={"result": "result"})).attempts) == 2
