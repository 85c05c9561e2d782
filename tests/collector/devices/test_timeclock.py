"""Which column of a time clock's list is which."""

import pytest
from reading import utc
from support import analyze_json, counts, run

from biotrial.schema.errors import BiotrialError


def table(header, *rows):
    """`@` in a row stands for a time, a minute later in each."""
    lines = (row.replace("@", f"2026-03-20 07:{n:02}:00") for n, row in enumerate(rows))
    return "\n".join([header, *lines] if header else lines) + "\n"


def people(got):
    return [row["candidates"][0]["id"] for row in got.rows]


def test_the_status_beside_a_punch_is_the_method(typed):
    log = table("uid,user_id,timestamp,status,punch", "1,40,@,1.0,0", "2,41,@,0,0", "3,40,@,15.0,1")
    got = typed(log, timezone="UTC")
    assert (got.format, got["punch"]) == ("time-clock", ["0", "0", "1"])
    assert got["method"] == ["finger", "password", "face"]


@pytest.mark.parametrize("header", ["Status", "Result"])
def test_a_column_of_successes_is_asked_about(saved, header):
    log = saved(table(f"Emp ID,Time,{header}", "4,@,Success", "5,@,Success"))
    said = run("analyze", log, "--timezone", "UTC")
    assert (said.exit_code, "--format time-clock" in said.stderr) == (1, True)
    clock = analyze_json(log, "--timezone", "UTC", "--format", "time-clock")
    assert "successes only" in clock["identification"]["rejection_rate"]["reason"]
    told = analyze_json(log, "--timezone", "UTC", "--map", f"result={header}")
    assert counts(told["verification"]["rejection_rate"]) == (0, 2)


@pytest.mark.parametrize(
    ("log", "format"),
    [
        (table("Emp ID,Time,Punch State,Status", "4,@,In,Success"), "time-clock"),
        (table("Emp ID,Time,Status", "4,@,IN", "4,@,OUT"), "time-clock"),
        (table("Emp ID,Time,Punch,Success", "4,@,0,1", "4,@,0,0"), "csv"),
        (
            table("User ID,Time,Status")
            + "4,2026-03-20 07:00,OK\n" * 300
            + "4,2026-03-20 07:00,Fail",
            "csv",
        ),
        (table("User ID,Claimed,Time,Result", "4,4,@,Pass"), "csv"),
    ],
    ids=range(5),
)
def test_what_shows_a_time_clock(typed, log, format):
    assert typed(log, timezone="UTC").format == format


@pytest.mark.parametrize(
    ("pairs", "column", "found"),
    [
        ("1,70 2,71 3,70", "ID Number", "70 71 70"),
        ("8, 9, 8,", "No.", "8 9 8"),
        ("8,1 3,2", "No.", "8 3"),
    ],
)
def test_a_row_number_is_no_person(typed, pairs, column, found):
    rows = (f"{pair},@,C/In,FP" for pair in pairs.split())
    got = typed(table("No.,ID Number,Date/Time,Status,VerifyCode", *rows), timezone="UTC")
    assert people(got) == found.split()
    assert f"People are taken from the column '{column}'" in got.notes[0]


def test_with_only_a_row_number_the_person_is_asked_for(typed):
    log = table("No.,Name,Date/Time,VerifyCode", "1,Ada,@,FP", "2,Ada,@,FP")
    with pytest.raises(BiotrialError, match="both a person's number and a time"):
        typed(log, timezone="UTC", format="time-clock")


@pytest.mark.parametrize("header", ["", "Wann,Wer,Art", "Report,March\nWann,Wer,Art"])
def test_columns_are_named_by_number(typed, header):
    log = table(header, "@,3,Card", "@,1,Face")
    got = typed(
        log, timezone="UTC", format="time-clock", map={"time": "1", "subject": "2", "method": "3"}
    )
    assert [
        row["claimed"] if "claimed" in row else row["candidates"][0]["id"] for row in got.content
    ] == ["3", "1"]
    assert got["kind"] == ["fallback", "identify"]
    with pytest.raises(BiotrialError, match=r"has the columns '1', '7', with times under them\.$"):
        typed(log, timezone="UTC", format="time-clock", map={"time": "1", "subject": "7"})


DAYS = ("4,20/03/2026,08:00,17:00", "5,20/03/2026,10:00 PM,06:00 AM", "6,20/03/2026,09:00,09:00")
DAYS += ("7,20/03/2026,-,00:00", "8,20/03/2026,,16:00")


@pytest.mark.parametrize(
    ("columns", "told"),
    [("Clock In,Clock Out", ""), ("First Punch,Last Punch", "First Punch"), ("Ein,Aus", "Ein,Aus")],
)
def test_every_punch_of_a_daily_report_is_read(typed, columns, told):
    options = {"format": "time-clock", "map": {"time": told}} if told else {}
    got = typed(table(f"Emp ID,Date,{columns}", *DAYS), timezone="UTC", **options)
    moments = ("20 08", "20 17", "20 22", "21 06", "20 09", "20 16")
    assert got["started"] == [utc(f"2026-03-{moment}:00") for moment in moments]
    assert people(got) == list("445568")


def test_the_order_of_a_daily_reports_columns_is_no_night_shift(typed):
    got = typed(table("Emp ID,Date,Time Out,Time In", "4,2026-03-20,17:00,08:00"), timezone="UTC")
    assert got["started"] == [utc("2026-03-20 08:00"), utc("2026-03-20 17:00")]


def test_a_daily_report_is_stored_once_with_a_transaction_for_each_punch(saved, tmp_path):
    log, trial = saved(table("Emp ID,Date,In,Out", *DAYS)), tmp_path / "trial.db"
    for more in ("", "9,21/03/2026,08:00,\n"):
        log.write_text(log.read_text() + more)
        assert run("import", trial, log, "--timezone", "UTC").exit_code == 0
    assert analyze_json(trial)["counts"]["transactions"] == 7


def test_times_that_are_not_read_are_noted(typed):
    log = table("Emp ID,Date,Ein,Aus", *DAYS[:2])
    got = typed(log, timezone="UTC", format="time-clock", map={"time": "Ein"})
    assert "'Aus' are not read. If they are punches, add --map time=Ein,Aus." in got.notes[1]


@pytest.mark.parametrize("person", ["User", "Name"])
def test_successes_are_asked_about_without_a_clocks_header(saved, person):
    log = saved(table(f"Time,{person},Result", "@,ab,Granted", "@,cd,Granted"))
    said = run("analyze", log, "--timezone", "UTC")
    assert (said.exit_code, "--set decision=match" in said.stderr) == (1, True)
    listed = analyze_json(log, "--timezone", "UTC", "--set", "decision=match")
    assert "successes only" in listed["verification"]["rejection_rate"]["reason"]
    told = analyze_json(log, "--timezone", "UTC", "--map", "result=Result")
    assert counts(told["verification"]["rejection_rate"]) == (0, 2)


@pytest.mark.parametrize(
    "log",
    [
        table("Time,User,Result", "@,4,Granted", "@,5,Denied"),
        table("Time,Subject,Claimed,Result", "@,4,4,Granted"),
        table("Time,User,Type,Result", "@,4,genuine,Granted"),
        table("Time,User,Attempt 1,Attempt 2,Result", "@,4,0.2,0.9,Pass"),
    ],
    ids=range(4),
)
def test_a_failure_or_a_trials_own_columns_need_no_question(typed, log):
    assert typed(log, timezone="UTC").format == "csv"
