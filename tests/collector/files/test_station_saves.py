"""The file that a station page saves. The page's own tests make real ones."""

import json

import pytest
from serving import query
from support import analyze_json, counts, run

WHERE = {"device": "door", "transaction": "1a2d7976da2-aee7b8ad"}
WRONG = WHERE | {"attempt": 1, "subject": "S1", "claimed": "S1", "decision": "match"}
WRONG |= {"outcome": "accept", "collection_policy": None}
RIGHT = WRONG | {
    "transaction": "1a2d7976da2-00000001",
    "decision": "non-match",
    "outcome": "reject",
}
UNDO = {"station_undo": WHERE | {"id": "a" * 32, "who": "Kim", "attempts": [WRONG]}}
NOTE = {"station_note": {"id": "b" * 32, "who": "Kim", "device": "door", "text": "wiped – twice"}}


def saved(path, *lines, encoding="utf-8", end="\n"):
    path.write_bytes("".join(json.dumps(line) + end for line in lines).encode(encoding))
    return path


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n\r\n"), ("utf-16", "\r\n")]
)
def test_undos_and_notes_are_stored_once_and_hold_against_an_older_file(tmp_path, encoding, end):
    newer = saved(tmp_path / "newer.jsonl", UNDO, NOTE, RIGHT, encoding=encoding, end=end)
    older, trial = saved(tmp_path / "older.jsonl", WRONG), tmp_path / "trial.db"
    for file in (newer, older, newer):
        assert run("import", trial, file).exit_code == 0
    assert query(trial, "SELECT who, action FROM corrections") == [("Kim", "exclude")]
    assert query(trial, "SELECT text FROM diary") == [("wiped – twice",)]
    for sources in ([trial], [newer], [older, newer]):
        assert counts(analyze_json(*sources)["verification"]["frr"]) == (1, 1)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[:-20], "line 2 has changed"),
        (lambda t: t.replace("Kim", ""), "damaged undo"),
    ],
)
def test_a_damaged_file_stores_nothing(tmp_path, damage, said):
    file, trial = saved(tmp_path / "unsent.jsonl", UNDO, RIGHT), tmp_path / "trial.db"
    file.write_text(damage(file.read_text()))
    run("init", trial)
    result = run("import", trial, file)
    assert (result.exit_code, said in result.stderr) == (1, True)
    assert query(trial, "SELECT * FROM attempts") == []
