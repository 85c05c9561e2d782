"""Which column is which field, and what its values mean."""

import pytest
from reading import drain, read_objects, refused, utc

from biotrial.cli.reading import Reading
from biotrial.cli.terminal import harmless
from biotrial.collector.files.mapping import save_mapping
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.errors import UsageError
from biotrial.schema.vocabulary import Caveat


def test_identifiers_are_text(typed):
    got = typed("subject,claimed,score\n007,7,1\nNA,NA,1\n1e3,-,1\n")
    assert (got["subject"], got["claimed"]) == (["007", "NA", "1e3"], ["7", "NA", None])


def test_no_attack_is_not_a_species(typed):
    assert typed("attack,score\nnone,1\nBona fide,1\nmask,1\n")["attack"] == [None, None, "mask"]


@pytest.mark.parametrize(
    ("results", "field", "expected"),
    [
        ("fail pass pass", "decision", ["non-match", "match", "match"]),
        ("match match non-match", "decision", ["match", "match", "non-match"]),
        ("reject reject accept", "decision", ["non-match", "non-match", "match"]),
        ("- accept reject", "outcome", [None, "accept", "reject"]),
        ("FTA pass timeout", "acquisition", ["failed", None, None]),
        ("FTA pass timeout", "outcome", [None, None, "timeout"]),
    ],
)
def test_a_result_column_is_read_by_its_values(typed, results, field, expected):
    rows = "".join(f"{t},{r}\n" for t, r in zip("112", results.split(), strict=True))
    assert typed("transaction,result\n" + rows)[field] == expected


def test_an_outcome_repeated_on_each_row_is_not_taken_for_decisions(typed):
    log = "transaction,result\n1,accept\n1,accept\n2,reject\n"
    with refused("outcome=result"):
        typed(log)
    assert typed(log, map={"outcome": "result"})["outcome"] == ["accept", "accept", "reject"]


def test_a_result_beside_a_count_of_attempts_is_an_outcome(typed):
    assert typed("Attempts,result\n3,pass\n").content == [{"Attempts": "3", "outcome": "accept"}]


def test_an_identifier_that_a_spreadsheet_rounded_is_a_problem(typed):
    assert typed("subject,score\n1.23457E+11,1\n").faults == [(2, "subject", "1.23457E+11")]


def test_to_pass_an_enrolment_is_no_match(typed):
    got = typed("type,result\nenroll,pass\nenroll,fail\nverify,fail\n")
    assert got["decision"] == [None, None, "non-match"]
    assert got["acquisition"] == ["acquired", "failed", None]


def test_a_factor_that_shares_a_synonyms_name_stays_a_factor(typed):
    got = typed("type,status,label,user,subject,score\nstaff,married,left,op1,A,1\n")
    assert got.content == [
        {"type": "staff", "status": "married", "label": "left", "user": "op1"}
        | {"subject": "A", "score": 1}
    ]


def test_truth_is_read_from_its_words_and_never_from_a_bare_label(typed):
    assert typed("Type,score\ngenuine,1\nImpostor,1\n")["mated"] == ["yes", "no"]
    assert typed("impostor,score\nY,1\n0,1\n")["mated"] == ["no", "yes"]
    with refused("mated=class"):
        typed("class,score\n1,0.5\n0,0.2\n")


@pytest.mark.parametrize("header", ["participant,user", "score,score", "timestamp,start"])
def test_two_columns_for_one_field_are_refused(typed, header):
    with refused(r"could both be .*--map"):
        typed(f"{header},decision\n1,2,match\n")


def test_vague_words_beside_a_score_are_not_taken_for_decisions(typed):
    assert typed("score,status\n0.1,ok\n").content == [{"score": 0.1, "status": "ok"}]
    assert typed("score,status\n0.1,denied\n")["decision"] == ["non-match"]
    with refused("mated=is_match"):
        typed("score,is_match\n0.1,1\n")


def test_names_that_differ_by_a_likely_slip_are_noted(typed):
    assert typed("subject,claimed,score\nP01,p1,1\n").notes == [
        "'P01' and 'p1' are read as different people."
    ]


def test_names_are_not_stored(typed):
    got = typed("Name,E-mail,subject,score\nAda Lovelace,a@example.org,P1,1\n")
    assert got.content == [{"subject": "P1", "score": 1}]
    assert "'Name'" in got.notes[0]


def test_options_cover_columns_and_values_and_can_be_saved(typed, tmp_path):
    given = Reading(
        map=["subject=Wer", "decision=Ergebnis", "decision:gut=match", "visit=Tag"],
        set=["device=Tor 1", "site=Köln"],
        ignore=["Notiz"],
    )
    save_mapping(given.options(), tmp_path / "m.toml")
    options = Reading(mapping=tmp_path / "m.toml").options()
    assert typed("Wer;Ergebnis;Tag;Notiz\nA;Gut;2;x\n", **vars(options)).content == [
        {"subject": "A", "decision": "match", "visit": "2", "device": "Tor 1", "site": "Köln"}
    ]


@pytest.mark.parametrize(
    "wrong", [{"map": ["score"]}, {"timezone": "Mars"}, {"encoding": "hex"}, {"format": "doc"}]
)
def test_senseless_options_are_usage_errors(wrong):
    with pytest.raises(UsageError):
        Reading(**wrong).options()


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["0,5", "1,234", "-2"], [0.5, 1.234, -2]),
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["1.234,5", "1.234", "1 234,5"], [1234.5, 1234, 1234.5]),
        (["0.5", "0,25", "N/A", "−1"], [0.5, 0.25, None, -1]),
        (["1.234", "-"], [1.234, None]),
    ],
)
def test_numbers_as_people_write_them(typed, written, values):
    got = typed("subject\tscore\n" + "".join(f"A\t{number}\n" for number in written))
    assert (got["score"], got.problems) == (values, [])


def test_a_doubtful_mark_is_not_guessed(typed):
    log = 'subject,score\nA,"1,234"\nA,12\n'
    assert "--decimal" in harmless(typed(log).problems[0].message)
    assert typed(log, decimal="point")["score"] == [1234, 12]
    assert typed(log, decimal="comma")["score"] == [1.234, 12]
    assert typed("subject,score\nA,800\nA,3.200\n").faults == [(3, "score", "3.200")]
    assert typed("subject;score\nA;0,5\nA;1.234\n").faults == [(3, "score", "1.234")]


def test_wrong_values_are_problems(typed):
    got = typed("attempt,score,duration,kind\n0,inf,-1,x\n1.5,50%,soon,verify\n2.0,1,1,verify\n")
    assert got.faults == [
        (2, "attempt", "0"), (2, "duration", "-1"), (2, "kind", "x"), (2, "score", "inf"),
        (3, "attempt", "1.5"), (3, "duration", "soon"), (3, "score", "50%"),
    ]  # fmt: skip
    assert got["attempt"] == [None, None, 2]


def test_durations_in_any_unit(typed):
    got = typed("duration\tscore\n3,5\t1\n350 ms\t1\n1:02.5\t1\n00:00:04\t1\n2s\t1\n")
    assert got["duration"] == [3.5, 0.35, 62.5, 4, 2]
    assert typed("Duration (ms),score\n350,1\n")["duration"] == [0.35]
    assert typed("Time (s),score\n3.5,1\n")["duration"] == [3.5]


def test_candidate_lists(typed):
    got = typed("candidates\n" + r"a\|b\:c\\:0.9|007:0.1|:0.05|d" + "\nnone\nA:x\nA,B\n")
    assert got["candidates"][:2] == [
        [
            {"id": "a|b:c\\", "score": 0.9},
            {"id": "007", "score": 0.1},
            {"id": None, "score": 0.05},
            {"id": "d", "score": None},
        ],
        [],
    ]
    assert [problem.line for problem in got.problems] == [4, 5]


def test_an_export_is_read_by_its_exact_names(typed):
    got = typed(
        'score,user,Name,caveats,collection_policy\n1,x,y,unfinished|joined,"{""matches"":1}"\n'
        "1,x,y,odd,{}x\n"
    )
    assert got.rows[0] == {
        "score": 1, "user": "x", "Name": "y", "caveats": Caveat.UNFINISHED | Caveat.JOINED,
        "collection_policy": '{"matches": 1}', "line": 2,
    }  # fmt: skip
    assert got.faults == [(3, "caveats", "odd"), (3, "collection_policy", "{}x")]


def test_an_exports_formula_guard_is_taken_off(typed):
    (row,) = typed("subject,'=x,score,collection_policy\n'-7,'tis,-1,\n").content
    assert row == {"subject": "-7", "=x": "'tis", "score": -1}


def test_objects_hold_python_values():
    objects = [
        {"subject": 7, "started": utc("2026-05-04 09:00"), "mated": False, "candidates": []},
        {"score": 0.1, "factors": {"visit": 2}, "candidates": [{"id": "a:b", "score": 1}]},
        {"score": True, "candidates": [{"name": "a"}]},
        "nonsense",
    ]
    got = drain([read_objects(objects, ReadOptions(), name="request")])
    assert got.rows[:2] == [
        {"subject": "7", "started": utc("2026-05-04 09:00"), "mated": "no", "candidates": []}
        | {"line": 1},
        {"score": 0.1, "visit": "2", "candidates": [{"id": "a:b", "score": 1}], "line": 2},
    ]
    assert sorted(problem.line for problem in got.problems) == [3, 3, 4]


def test_a_wide_sheet_unfolds(typed):
    got = typed(
        "Participant,Result,1st try,2nd try,3rd try\nA,accept,FTA,fail,pass\nB,accept,pass\n"
        "C,walked away,,,\n"
    )
    assert got["subject"] == list("AAABC")
    assert (got["attempt"], got["line"]) == ([1, 2, 3, 1, 1], [2, 2, 2, 3, 4])
    assert got["decision"] == [None, "non-match", "match", "match", None]
    assert got["outcome"] == ["accept"] * 4 + ["abandoned"]


def test_a_wide_sheet_of_scores_and_times(typed):
    got = typed("subject,Score 1,Time 1 (ms),Score 2,Time 2 (ms)\nA,0.2,900,0.7,800\nB,0.9,700,,\n")
    assert (got["score"], got["duration"]) == ([0.2, 0.7, 0.9], [0.9, 0.8, 0.7])


def test_a_wide_sheets_stopwatch_times_the_transaction(typed):
    (row, _) = typed("subject,Attempt 1,Attempt 2,Time (s)\nA,0.2,0.7,7.5\n").rows
    assert (row["transaction_ended"] - row["transaction_started"]).total_seconds() == 7.5
    assert (row["score"], row["caveats"]) == (0.2, Caveat.STOPWATCH)


def test_two_matchers_scores_are_not_taken_for_attempts(typed):
    with refused("--format wide"):
        typed("subject,score1,score2\nA,0.2,0.7\n")
    assert typed("subject,score1,score2\nA,0.2,0.7\n", format="wide")["attempt"] == [1, 2]
