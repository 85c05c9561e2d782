"""A table gives the same rows however it was saved."""

import csv
import gzip
import io
import json
import zipfile
from datetime import date, datetime, time

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from reading import drain, read, read_objects, refused, utc
from support import WORKED_EXAMPLE

from biotrial.collector.files.objects import read_frame
from biotrial.collector.files.options import ReadOptions
from biotrial.schema import limits
from biotrial.schema.errors import BiotrialError

CLEAN = WORKED_EXAMPLE.read_text()
OBJECTS = [{k: v for k, v in row.items() if v} for row in csv.DictReader(io.StringIO(CLEAN))]
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Gate trial\nDevice,gate-1\n\n" + CLEAN,
    "sep": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nT12", "\n\n,,,,,,,,,,,\n  \nT12"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "two files joined": CLEAN.replace("\nT11", f"\n{HEADER}\nT11"),
    "total": CLEAN + "Total,,,,,,,,,9.5,,\n",
    "capitals": HEADER.upper() + "\n" + BODY.replace("verify", "Verify"),
    "synonyms": "Txn ID,Try,Type,Participant,Claimed ID,Terminal,Start Time,End Time,Acquired,"
    "Match Score,Result,Final Result\n"
    + BODY.replace("enrol", "enroll")
    .replace("non-match", "FAIL")
    .replace("match", "Pass")
    .replace("acquired", "Y")
    .replace("failed", "N"),
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "json": json.dumps(OBJECTS, indent=1),
    "wrapped json": json.dumps({"trial": "x", "attempts": OBJECTS}),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_saved_reads_as_the_clean_one(typed, form):
    assert typed(SAVED[form]).content == read(WORKED_EXAMPLE).content


def test_the_clean_file_is_typed():
    assert read(WORKED_EXAMPLE).rows[12] == {
        "transaction": "T12", "attempt": 1, "kind": "verify", "subject": "B", "claimed": "B",
        "device": "gate-1", "started": utc("2026-05-04 09:05:30"), "acquisition": "acquired",
        "ended": utc("2026-05-04 09:05:33"), "score": 0.4, "decision": "non-match", "line": 14,
    }  # fmt: skip


def test_frames_parquet_and_objects_read_as_the_clean_file(tmp_path):
    frame = pd.read_csv(WORKED_EXAMPLE, parse_dates=["started", "ended"])
    frame = frame.astype({"score": "float32", "kind": "category"})
    frame.to_parquet(tmp_path / "log.parquet")
    clean = read(WORKED_EXAMPLE).content
    assert read(tmp_path / "log.parquet").content == clean
    assert drain([read_frame(frame.set_index("transaction"), ReadOptions())]).content == clean
    assert drain([read_objects(OBJECTS, ReadOptions(), name="request")]).content == clean


NAMES = st.text("aZ07é,;\" \n'", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.tuples(NAMES, st.floats(-1e9, 1e9), st.booleans()), min_size=1, max_size=9),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_values_and_line_numbers_survive_any_dialect_and_chunking(
    typed, small_chunks, rows, delimiter, quoting, ending
):
    out, lines = io.StringIO(), []
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerow(["score", "a", "b", "c", "d", "subject"])
    for name, score, gap in rows:
        out.write(ending * gap)
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow([score, "", "", "", "", name])
    got = typed(out.getvalue(), encoding="utf-8", decimal="point")
    assert not got.problems
    assert got["subject"] == [row[0] for row in rows]
    assert got["score"] == [row[1] for row in rows]
    assert got["line"] == lines


def test_windows_text_is_read_and_said_so(typed):
    got = typed("subject,score\nZoë,1\nJosé,2\n".encode("cp1252"))
    assert got["subject"] == ["Zoë", "José"]
    assert "--encoding" in got.notes[0]
    assert typed("subject,score\nЮля,1\n".encode("cp1251"), encoding="cp1251")["subject"] == ["Юля"]


def test_rows_that_do_not_split_are_problems_of_their_lines(typed):
    got = typed('subject,score,note\nA,1,\nB,2\nC,3,x,y\nD,4,"\nE,5,"\nF,6,\nG,7,"cut')
    assert got["subject"] == ["A", "F"]
    assert [problem.line for problem in got.problems] == [3, 4, 5, 6, 8]


def test_a_problem_names_the_users_column_and_keeps_no_name(typed):
    (problem,) = typed("Full name,Participant,Match Score\nAda L,P1,1\nAl T,P2,high\n").problems
    assert str(problem) == "line 3, column 'Match Score', value 'high': is not a number"
    assert problem.row == "P2,high"


def test_json_lines_in_bulk_keep_zones_types_and_lines(typed):
    row = {"subject": 7, "time": "2026-05-04T10:00:00+01:00", "score": 1, "mated": True}
    lines = [json.dumps(row | {"candidates": [{"id": "a", "score": 0.5}]})] * 1500
    for tail in ([], ["{broken", "[1]"]):
        got = typed("\n".join(lines + tail))
        assert got.rows[-1] == {
            "subject": "7", "started": utc("2026-05-04 09:00"), "score": 1.0, "mated": "yes",
            "candidates": [{"id": "a", "score": 0.5}], "line": 1500,
        }  # fmt: skip
        assert sorted(p.line for p in got.problems) == [1501, 1502][: len(tail)]


def test_json_lines_may_open_with_a_bad_line(typed):
    got = typed('# gate 1\n{"score": 1}\n{"score": 2}\n')
    assert (got["score"], [problem.line for problem in got.problems]) == ([1, 2], [1])


def test_a_member_that_first_comes_late_is_read(typed, small_chunks):
    got = typed('{"score": 1}\n' * 9 + '{"score": 2, "attack": "mask", "site": "x"}\n')
    assert (got["attack"][-1], got["site"][-1]) == ("mask", "x")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        styles = {datetime: "dd/mm/yyyy hh:mm", date: "dd/mm/yyyy", time: "hh:mm:ss"}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, value in enumerate(row):
                    style = styles.get(type(value))
                    sheet.write(
                        r + 1, c + 1, value, style and book.add_format({"num_format": style})
                    )
    return path


def test_a_workbook_has_its_own_dates_and_numbers(tmp_path):
    moment = datetime.fromisoformat
    rows = [
        ["Trial"],
        ["Participant", "Date", "Start", "End", "Score", "Visit"],
        ["007", date(2026, 4, 3), time(9, 30), moment("2026-04-03 09:30:04"), 0.5, 1],
        [12, date(2026, 4, 3), time(23, 59, 58), moment("2026-04-04 00:00"), "FTA", 2],
    ]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Log=rows)
    got = read(path, timezone="Europe/London")
    assert got["subject"] == ["007", "12"]
    assert got["started"] == [utc("2026-04-03 08:30"), utc("2026-04-03 22:59:58")]
    assert got["ended"] == [utc("2026-04-03 08:30:04"), utc("2026-04-03 23:00")]
    assert (got["score"], got["acquisition"]) == ([0.5, None], [None, "failed"])
    assert (got["Visit"], got["line"]) == (["1", "2"], [4, 5])


def test_two_sheets_of_attempts_are_not_guessed_between(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Mon=[["score"], [1]], Tue=[["score"], [2]])
    with refused(r"'Mon', 'Tue'.*--sheet"):
        read(path)
    assert read(path, sheets=["Mon", "Tue"])["score"] == [1, 2]


def test_a_merged_cell_belongs_to_all_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["transaction", "score"])
        sheet.merge_range(1, 0, 2, 0, "T1")
        sheet.write_column(1, 1, [1, 2])
    assert read(tmp_path / "a.xlsx")["transaction"] == ["T1", "T1"]


def test_an_opendocument_sheet(tmp_path):
    cells = ('string"><text:p>score</text:p>', 'float" office:value="0.5">')
    cell = '<table:table-row><table:table-cell office:value-type="{}</table:table-cell>'
    rows = "".join(cell.format(value) + "</table:table-row>" for value in cells)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert read(tmp_path / "a.ods")["score"] == [0.5]


def test_parquet_candidates_of_any_types(tmp_path):
    lists = [[{"id": 7, "score": 0.7, "rank": 1}], None, []]
    entry = pa.struct([("rank", pa.int8()), ("score", pa.float32()), ("id", pa.int64())])
    table = pa.table(
        {"kind": ["identify"] * 3, "candidates": pa.array(lists, pa.large_list(entry))}
    )
    parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet")["candidates"] == [[{"id": "7", "score": 0.7}], None, []]


def test_a_formulas_error_is_no_empty_cell(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "score")
        sheet.write_formula("A2", "=1/0", None, "#DIV/0!")
    assert read(tmp_path / "a.xlsx").faults == [(2, "score", "#DIV/0!")]


def test_a_stray_far_cell_is_refused_before_it_fills_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "score")
        sheet.write("XFD1048576", 1)
    with refused("XFD1048576"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:200], "cut short"),
        (b"PK\x03\x04 and no more", "workbook"),
        (b"PAR1 and no more", "Parquet"),
        (b"%PDF-1.7", "PDF"),
        (bytes(range(256)) * 9, "not text|binary"),
        ("[" * 100_000, "nested too deeply"),
        ('[{"score": 1},\n{"score": }]', "line 2"),
        ("score," + ",".join(map(str, range(1000))) + "\n1", "1,001 columns"),
        ("who,how\nA,1\n", "'who', 'how'.*--map"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_file_that_is_no_log_is_refused_with_its_cause(typed, content, cause):
    with refused(f"log.csv: .*({cause})"):
        typed(content)


def test_limits_on_lines_and_unpacking(typed, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 1000)
    with refused("longer than 1,000"):
        typed("score,note\n1," + "x" * 2000 + "\n2,\n")
    monkeypatch.setattr(limits, "LARGEST_DOCUMENT", 1000)
    with refused("500 times its size"):
        typed(gzip.compress(b"score,mated\n" + b"1,1\n" * 200_000))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    form=st.sampled_from(["semicolons", "synonyms", "json lines"]),
    edits=st.lists(st.tuples(st.integers(0, 599), st.text('\0\n",;:{}[]-9eé ', max_size=3))),
)
def test_damage_never_crashes_a_reader(typed, form, edits):
    text = list(SAVED[form][:600])
    for place, replacement in edits:
        text[place] = replacement
    try:
        got = typed("".join(text), timezone="UTC")
    except BiotrialError as error:
        got = error
    assert "log.csv" in str(got) if isinstance(got, BiotrialError) else got.rows or got.problems


def test_only_the_next_attempt_that_names_nobody_continues_a_transaction(typed):
    got = typed(
        "transaction,attempt,subject,device,score\nT1,1,A,x,1\n,2,,,1\nT1,3,,,1\n"
        "T2,1,A,y,1\n,2,B,,1\n,3,,,1\nT3,1,A,y,1\n,3,,,1\n,1,C,,1\n"
    )
    assert got["transaction"] == ["T1", "T1", "T1", "T2", None, None, "T3", None, None]
    assert got["device"] == ["x", "x", "x", "y", None, None, "y", None, None]


def test_a_summary_is_no_attempt_wherever_its_label_is(typed):
    sheet = "subject,claimed,score\n" + "A,A,0.5\n" * 4
    assert len(typed(sheet + ",Average,0.5\n").content) == 4
    bare = typed(sheet + ",,0.5\n")
    assert (len(bare.rows), bare.faults) == (4, [(6, None, ",,0.5")])
    assert len(typed(sheet + ",A,0.5\n").content) == 5


def test_a_level_called_average_is_no_summary(typed):
    assert len(typed("light,score\naverage,0.1\ndim,0.2\naverage,0.3\n").content) == 3


def test_a_continental_sheets_dotted_dates_have_the_day_first(typed):
    (row,) = typed("time;score\n04.05.2026 09:00;0,5\n", timezone="UTC").rows
    assert (row["started"].day, row["started"].month) == (4, 5)
    with refused("--date-order"):
        typed("time;score\n04/05/2026 09:00;0,5\n", timezone="UTC")
