"""The logs of terminals and time clocks."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import xlsxwriter
from reading import drain, read, utc
from support import ROOT, analyze_json, counts, run, shared

from biotrial.collector.devices.clock import clock_resets
from biotrial.collector.devices.hikvision import decode
from biotrial.collector.devices.logs import event_source
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.times import DAY
from biotrial.schema.vocabulary import Caveat

CASES = ROOT / "tests/data/cases/devices"


def case(name):
    return analyze_json(CASES / name, "--timezone", "UTC")


def hikvision(minors, first=0, **page):
    entries = [
        {"major": 5, "minor": minor, "serialNo": n, "cardReaderNo": 1}
        | {"time": f"2026-01-01T09:{n // 60:02}:{n % 60:02}Z"}
        for n, minor in enumerate(minors, first)
    ]
    return json.dumps({"AcsEvent": {"InfoList": entries, **page}})


def punches(*times):
    return "".join(f"{n}\t{time}\t1\t0\t1\t0\n" for n, time in enumerate(times, 1))


def resets(got):
    return [row["line"] for row in got.rows if row["caveats"] & Caveat.CLOCK_RESET]


def test_zkteco_with_the_defects_of_real_exports():
    got = read(ROOT / "tests/data/1_attlog.dat", timezone="UTC")
    assert [problem.line for problem in got.problems] == [31, 32]
    sound = [row for row in got.rows if "started" in row]
    assert len(sound) == 203
    assert [row["line"] for row in sound if row["caveats"] & Caveat.CLOCK_RESET] == [133, 134, 135]
    assert all(row["caveats"] & Caveat.SUCCESSES_ONLY for row in sound)
    assert {(row["kind"], row["method"]) for row in sound} == {
        ("identify", "finger"), ("identify", "face"), ("fallback", "password"),
    }  # fmt: skip


def test_zkteco_punch_states_tell_events_apart(typed):
    lines = [f"   7\t2026-02-02 07:17:16\t1\t{punch}\t1\t0\n" for punch in (0, 1, 0)]
    got = typed("".join(lines) + "   7\t2026-02-0", timezone="UTC")
    assert (got["punch"], got["transaction"]) == (["0", "1"], [None, None])
    assert [problem.line for problem in got.problems] == [4]


@pytest.mark.parametrize(
    ("days", "wrong"),
    [
        ([20000, 20001, 16500, 16501, 20002], [2, 3]),  # to a plausible year
        ([10957, 20000, 20001], [0]),  # never set
        ([20000, 40000, 20001, 20002], [1]),  # far ahead
        ([20000, 20200, 20201], []),  # out of use for a while
        ([20000, 20080, 20160, 20000, 20080, 20160, 20161], []),  # two exports joined
        ([20400, 20401, 20000, 20001], []),  # the newest first, after a year out of use
        ([20400, 20401, 20000, 20001, 20400, 20401, 20402], []),  # the newest at the head too
        ([20002, 16501, 16500, 20001, 20000], [1, 2]),  # listed backwards
        ([20000, 20001, 16500, 16501], [2, 3]),  # never put right
        ([20000, 20001, 16500, 20002, 16501], [2, 4]),  # at every power cut
    ],
)
def test_clock_resets(days, wrong):
    assert clock_resets(np.array(days, float) * DAY)[0].nonzero()[0].tolist() == wrong


def test_hikvision_page():
    got = read(shared("hikvision/acsevent.json"))
    assert Counter(zip(got["method"], got["decision"], strict=True)) == {
        ("face", "match"): 7, ("finger", "match"): 2, ("face", "non-match"): 3,
    }  # fmt: skip
    assert "71 of 101 events" in got.notes[0]
    assert not any(secret in str(got.rows).upper() for secret in ("PERSON", "HTTP", "0001111"))


def test_hikvision_gives_a_rejection_rate_but_no_fta():
    found = analyze_json(shared("hikvision/acsevent.json"))["identification"]
    assert counts(found["rejection_rate"]) == (3, 12)
    assert found["fta"]["value"] is None


def test_a_retry_window_joins_failures_on_one_reader(typed):
    events = [(0, 76, 1), (2, 75, 2), (3, 76, 1), (6, 75, 1), (8, 76, 1), (30, 76, 1), (31, 1, 1)]
    entries = [
        {"major": 5, "minor": minor, "serialNo": serial, "cardReaderNo": reader}
        | {"time": f"2026-01-01T09:00:{second:02}Z"}
        for serial, (second, minor, reader) in enumerate(events)
    ]
    pages = [{"AcsEvent": {"InfoList": page}} for page in (entries[2:][::-1], entries[:3])]
    got = typed("\n".join(map(json.dumps, pages)), retry_window=5)
    assert [key[-1] for key in got["transaction"]] == list("01000456")
    assert got["attempt"] == [1, 1, 2, 2, 3, 1, 1, 1]
    assert [flags & Caveat.JOINED for flags in got["caveats"]] == [Caveat.JOINED] * 7 + [0]


def test_suprema_sdk_events_as_json_or_csv(typed):
    codes = [(0x1000, 8), (0x1100, 4), (0x1000, 6), (0x1100, 2), (0x1400, 5), (0x1900, 1)]
    events = [
        {"ID": n, "timestamp": 1778765400, "deviceID": 54, "userID": "07"}
        | {"eventCode": code, "subCode": subcode}
        for n, (code, subcode) in enumerate(codes)
    ]
    got = typed(json.dumps(events))
    assert got["kind"] == ["verify", "verify", "fallback", "fallback", "identify"]
    assert got["method"] == ["finger", "finger", "card", "card", "face"]
    assert got["decision"] == ["match", "non-match", None, None, "non-match"]
    assert (got["claimed"][0], got["started"][0]) == ("07", utc("2026-05-14 13:30"))
    table = [events[0], *(map(str, event.values()) for event in events)]
    assert typed("\n".join(map(",".join, table))).content == got.content


def test_suprema_rest_events_are_keyed_by_index(typed):
    rows = [
        {"id": "1", "index": str(index), "datetime": "2026-05-14T13:30:00.00Z"}
        | {"device_id": {"id": "54"}, "event_type_id": {"code": str(code)}}
        | {"user_id": {"user_id": "9", "name": "Ada"}}
        for index, code in enumerate([4865, 4867, 5124, 5125])
    ]
    got = typed(json.dumps({"EventCollection": {"rows": [*rows, {"event_type_id": 3}]}}))
    assert got["method"] == ["finger", "face"] * 2
    assert got["decision"] == ["match", "match", "non-match", "non-match"]
    assert len(set(got["transaction"])) == 4
    assert [problem.line for problem in got.problems] == [5]


def test_the_newest_rows_at_the_head_are_no_clock_reset():
    found = case("zk-newest-block-first_attlog.dat")
    assert found["counts"]["transactions"] == 19
    assert found["throughput"]["peak_per_hour"]["value"] == 10
    assert not any("reset" in note for note in found["notes"])


@pytest.mark.parametrize("seed", range(30))
def test_no_order_of_a_sound_log_is_a_clock_reset(seed):
    draw = random.Random(seed)
    days = sorted(draw.sample([*range(20000, 20100), *range(20400, 20500)], 40))
    cut = draw.randrange(40)
    for order in (days[cut:] + days[:cut], days[cut:] + days, days[::-1], draw.sample(days, 40)):
        assert not clock_resets(np.array(order, float) * DAY)[0].any()


def test_the_user_overrules_the_judgement_of_the_clock(typed):
    years = (2026, 2015, 2015, 2026)
    log = punches(*(f"{year}-01-01 08:0{n}:00" for n, year in enumerate(years)))
    assert resets(typed(log, timezone="UTC")) == [2, 3]
    assert resets(typed(log, timezone="UTC", clock_resets=["none"])) == []
    assert resets(typed(log, timezone="UTC", clock_resets=["1", "3-4"])) == [1, 3, 4]
    for wrong in ("soon", "7-9"):
        with pytest.raises(UsageError, match="clock_resets"):
            typed(log, timezone="UTC", clock_resets=[wrong])


def test_a_step_back_that_may_be_a_reset_is_put_to_the_user(typed):
    days = ("2026-05-01", "2026-05-02", "2025-01-01", "2025-01-02")
    got = typed(punches(*(f"{day} 08:00:00" for day in days)), timezone="UTC")
    assert (resets(got), "add --clock-reset 3-4." in got.notes[-1]) == ([], True)


def test_a_counter_that_starts_again_loses_no_event_and_is_no_reset(saved):
    events = [
        {"ID": n % 4, "timestamp": 1750000000 + n * 60 * 86400, "deviceID": 5}
        | {"eventCode": 0x1300, "subCode": 1}
        for n in range(2, 9)
    ]
    found = analyze_json(saved(json.dumps(events)))
    assert (found["counts"]["transactions"], found["notes"]) == (7, [])


def test_people_are_counted_whatever_their_method():
    assert case("zk-subject-count_attlog.dat")["counts"]["subjects"] == 5
    shown = run("analyze", CASES / "biostar-screen.csv", "--timezone", "UTC").stdout
    assert shown.startswith("at least 1 subject, ")  # the failure may be anybody's


def test_every_zkteco_method_is_stored():
    got = read(CASES / "zk-methods_attlog.dat", timezone="UTC")
    assert got["method"] == (
        "finger face finger finger face face face vein palm unknown".split()  # noqa: SIM905
    )
    told = read(
        CASES / "zk-methods_attlog.dat", timezone="UTC", values={"code": {"200": "fallback"}}
    )
    assert told["kind"] == ["identify"] * 9 + ["fallback"]
    advised = read(CASES / "zk-methods_attlog.dat", timezone="UTC", map={"code:200": "fallback"})
    assert advised["kind"] == told["kind"]


@pytest.mark.parametrize("more", ["\t0\t0", "\t0\t0\t", "\t0\t0\t0\t255\t0\t0\t7"])
def test_zkteco_push_lines_are_not_read_as_the_usb_export(typed, more):
    log = f"7\t2026-02-02 07:17:16\t1\t15\t0{more}\n"
    for format in (None, "zkteco"):
        with pytest.raises(BiotrialError, match=r"push protocol.*format='time-clock'"):
            typed(log, timezone="UTC", format=format)
    got = typed(log, timezone="UTC", format="time-clock")
    assert (got["punch"], got["method"], got["device"]) == (["1"], ["face"], [None])


@pytest.mark.parametrize("name", ["clock-successes.csv", "clock-padded-header.txt"])
@pytest.mark.parametrize("options", [(), ("--set", "decision=match")])
def test_a_time_clock_gives_punches_and_no_rates(name, options):
    found = analyze_json(CASES / name, "--timezone", "UTC", *options)
    assert found["counts"]["transactions"] == 3
    for rate in ("rejection_rate", "fta"):
        assert "successes only" in found["identification"][rate]["reason"]


@pytest.mark.parametrize(
    ("log", "method"),
    [
        (
            "# DeviceModel = X\nNo\tTMNo\tEnNo\tName\tGMNo\tMode\tIn/Out\tDateTime\n"
            "1\t4\t21\t\t1\tFP\tDutyOff\t2025/04/13  08:01:00\n",
            "finger",
        ),
        (
            "No\tMchn\tEnNo\t\tName\t\tDateTime\t\n1\t4\t21\t\tAda\t\t2025-04-13 08:01:00\t\n",
            None,
        ),
        (
            "Department,Name,No.,Date/Time,Status,Location ID,VerifyCode,CardNo\n"
            'Sales,"Byron, Ada",21,13/04/2025 08:01:00,C/In,4,FACE,998877\n',
            "face",
        ),
        (
            "Punches\n\nEmployee ID;First Name;Date;Time;Punch State;Device Name\n"
            "21;Ada;13.04.2025;08:01;Check In;4\n",
            None,
        ),
    ],
)
def test_the_layouts_of_time_clocks(typed, log, method):
    got = typed(log, timezone="UTC")
    (row,) = got.content
    assert (row["started"], row["device"], row.get("method")) == (
        utc("2025-04-13 08:01"),
        "4",
        method,
    )
    assert (got.format, row["candidates"][0]["id"]) == ("time-clock", "21")
    assert not any(secret in str(row) for secret in ("Ada", "998877"))


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


GRID = [
    ["Attendance record"],
    ["ID", "Name", *range(1, 31)],
    [21, "Ada", *["08:01 17:02"] * 5, "", "", *["08:03"] * 23],
]


def test_a_time_clock_workbook_is_read_from_its_list_of_punches(tmp_path):
    moment = utc("2025-04-13 08:01")
    rows = [["AC-No.", "Name", "Time", "State"], [21, "Ada", moment.replace(tzinfo=None), "C/In"]]
    got = read(workbook(tmp_path / "clock.xlsx", month=GRID, punches=rows), timezone="UTC")
    assert (got["started"], got["candidates"][0][0]["id"]) == ([moment], "21")


def test_an_attendance_grid_is_refused_as_what_it_is(tmp_path, saved):
    marks = [["Name", *(f"2025-04-{day:02}" for day in range(1, 31))], ["Ada", *"PPPPA" * 6]]
    texts = ("\n".join(",".join(map(str, row)) for row in grid) for grid in (GRID, marks))
    files = [saved(text, f"{n}.csv") for n, text in enumerate(texts)]
    for file in (*files, workbook(tmp_path / "grid.xlsx", summary=[["Totals"]], logs=GRID)):
        with pytest.raises(BiotrialError, match="monthly attendance grid"):
            read(file)


def test_a_short_row_of_a_time_clock_shifts_nothing(typed):
    rows = ["1\t21\tAda\t2025-04-13 08:01:00"] * 2 + ["1\tBob\t2025-04-13 08:02:00"]
    got = typed("\n".join(["Mchn\tEnNo\tName\tDateTime", *rows]), timezone="UTC")
    assert (got["line"], got.faults) == ([2], [(4, None, None)])
    assert got.problems[0].row is None  # it holds a name


def test_a_list_with_failures_is_no_time_clock(typed):
    log = "Person ID,Time,Attendance Status,Result\n1,2025-04-13 08:01:00,Check-in,Failed\n"
    assert typed(log, timezone="UTC").format == "csv"
    with pytest.raises(BiotrialError, match="'Result' may tell of failures"):
        typed(log, timezone="UTC", format="time-clock")


def test_biostar_screen_export():
    got = read(CASES / "biostar-screen.csv", timezone="UTC")
    assert "'Door locked' (1)" in got.notes[0]
    assert ("P5" in str(got.rows), got["candidates"][0][0]["id"]) == (False, "5")
    assert counts(case("biostar-screen.csv")["identification"]["rejection_rate"]) == (1, 2)


def test_biostar_events_newest_first_join_as_retries(typed):
    events = [
        "08:01:00,9,,1:1 authentication succeeded (Card)",
        "08:00:05,9,5(Ada),1:N authentication succeeded (Fingerprint)",
        "08:00:05,9,,1:N authentication failed (Fingerprint)",
        "08:00:02,9,,Access denied (Face detection failure)",
        "08:00:00,9,7(Bob),Access denied (Invalid access group)",
    ]
    log = "Date,Device ID,User,Event\n" + "".join(f"2025-04-01 {event}\n" for event in events)
    got = typed(log, timezone="UTC", retry_window=5)
    assert got["attempt"] == [1, 2, 3, 1]
    assert got["decision"] == [None, "non-match", "match", None]
    assert (got["acquisition"][0], got["kind"][3]) == ("failed", "fallback")


def test_equal_lines_are_two_tries_where_only_minutes_are_left(typed):
    line = "2025-04-01 08:00{},9,,1:N authentication failed (Face)\n"
    for seconds, kept in (("", 2), (":07", 1)):
        log = "Date,Device ID,User,Event\n" + line.format(seconds) * 2
        assert len(typed(log, timezone="UTC").rows) == kept


@pytest.mark.parametrize(
    ("name", "failed", "rejected", "of"),
    [("hikvision-codes.json", 5, 7, 30), ("suprema-codes.json", 4, 4, 14)],
)
def test_the_vendors_further_codes(name, failed, rejected, of):
    found = case(name)["identification"]
    assert (counts(found["fta"]), counts(found["rejection_rate"])) == ((failed, of), (rejected, of))


def test_missing_pages_are_counted(typed):
    assert "30 of 90 events" in read(CASES / "hikvision-missing-page.json").notes[0]
    page = hikvision([75, 76], totalMatches=4, responseStatusStrg="MORE")
    assert "2 of 4 events" in typed(f"{page}\n{page}").notes[0]
    assert not typed(hikvision([75, 76], totalMatches=2, responseStatusStrg="OK")).notes


def test_pages_in_several_files_are_counted_together(saved):
    def page(first, search="a"):
        status = "OK" if first == 4 else "MORE"
        text = hikvision(
            [75, 76], first, searchID=search, totalMatches=6, responseStatusStrg=status
        )
        return saved(text, f"{search}{first}.json")

    assert read(page(4), page(0), page(2)).notes == []
    (note,) = read(page(0), page(4), saved("score,mated\n1,yes\n")).notes
    assert "2 of 6 events that the device reported are not in these 2 files" in note
    assert "6 of 12 events" in read(page(0), page(2), page(4, "b")).notes[0]
    assert "may be in other files" in read(page(4)).notes[0]


def test_hikvision_events_need_no_page_and_no_file(typed):
    page = hikvision([75, 76, 21])
    events, whole = json.loads(page)["AcsEvent"]["InfoList"], typed(page).content
    for text in (
        json.dumps(events),
        json.dumps({"InfoList": events}),
        "\n".join(map(json.dumps, events)),
    ):
        assert typed(text).content == typed(text, format="hikvision").content == whole
    polled = drain([event_source(decode(events), "hikvision", ReadOptions(), "gate", "")])
    assert (polled.content, polled["decision"]) == (whole, ["match", "non-match"])


def test_unknown_codes_leave_no_rate_until_they_are_mapped(saved, tmp_path):
    log, trial = saved(hikvision([999] * 18 + [76] * 2)), tmp_path / "trial.db"
    said = run("import", trial, log)
    for words in ("5/999 (18)", "match, non-match, fta", "fallback", "ignore"):
        assert words in " ".join((said.stdout + said.stderr).split())
    assert "--map code:" in analyze_json(trial)["identification"]["rejection_rate"]["reason"]
    site = json.loads(run("monitor", trial, "--at", "last", "--json").stdout)["site"]
    assert site["rejection_rate"]["value"] is None
    assert run("import", trial, log, "--map", "code:999=granted").exit_code == 0
    for found in (analyze_json(trial), analyze_json(log, "--map", "code:5/999=match")):
        assert counts(found["identification"]["rejection_rate"]) == (2, 20)
        assert not found["ledger"]["skipped_rows"]
    assert run("analyze", log, "--map", "code:999=perhaps").exit_code == 2


def test_a_rare_unknown_code_is_set_aside_and_the_rate_stands(saved):
    found = analyze_json(saved(hikvision([75] * 30 + [76] * 10 + [999])))
    assert counts(found["identification"]["rejection_rate"]) == (10, 40)
    assert found["ledger"]["skipped_rows"] == 1


def test_no_attempts_are_an_error_unless_the_device_says_that_it_has_none(saved, tmp_path):
    for content, status in (
        (hikvision([21, 22]), 1),
        ("Person ID,Time,Attendance Status\n", 1),
        (hikvision([], responseStatusStrg="NO MATCH"), 0),
        ('{"EventCollection": {"total": "0"}}', 0),
    ):
        assert run("import", tmp_path / "trial.db", saved(content)).exit_code == status


@pytest.mark.parametrize("format", ["zkteco", "time-clock", "hikvision", "suprema", "biostar"])
def test_a_forced_format_takes_only_its_own_files(format):
    own = {"zk": "zkteco", "clock": "time-clock"}
    for file in (*CASES.iterdir(), ROOT / "tests/data/worked-example.csv"):
        vendor = file.name.split("-")[0]
        status = run("analyze", file, "--format", format, "--timezone", "UTC").exit_code
        assert status == (own.get(vendor, vendor) != format), file.name
