"""The daily exports of an access-control system, as a site manager imports them."""

import csv
import io
from collections import Counter

import pytest
from reading import read, refused, utc
from support import run

HEADER = "Date,Time,Door,Staff No,Method,Event"
DAY = [
    "08:00:05,Main entrance,S1041,Face,Access granted",
    "08:01:10,Main entrance,,Face,Not recognised",
    "08:01:25,Main entrance,S2213,Card,Access granted",
    "08:02:00,Loading bay,S1877,Fingerprint,Access granted",
    "08:03:30,Loading bay,S1502,PIN,Access denied",
    "08:04:45,Loading bay,S1502,Card + Face,Access granted",
]
UTC = ("--timezone", "UTC")


@pytest.fixture
def export(tmp_path):
    def export(name, date="13/11/2026", rows=DAY, header=HEADER):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join([header, *(f"{date},{row}" for row in rows)]) + "\n")
        return path

    return export


@pytest.fixture
def trial(tmp_path):
    return tmp_path / "site.db"


def bring(trial, *arguments, status=0):
    result = run("import", trial, *arguments, *UTC)
    assert result.exit_code == status, result.stderr
    return " ".join((result.stdout + result.stderr).split())


def stored(trial):
    path = trial.with_name("stored.csv")
    assert run("export", trial, "-o", path).exit_code == 0
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def test_doors_people_and_cards_need_no_options(export, trial):
    bring(trial, export("a.csv"))
    rows = stored(trial)
    assert Counter((row["device"], row["kind"], row["decision"]) for row in rows) == {
        ("Main entrance", "verify", "match"): 1,
        ("Main entrance", "verify", "non-match"): 1,
        ("Main entrance", "fallback", "match"): 1,
        ("Loading bay", "verify", "match"): 2,
        ("Loading bay", "fallback", "non-match"): 1,
    }
    assert {row["subject"] for row in rows} == {"", "S1041", "S2213", "S1877", "S1502"}


@pytest.mark.parametrize("target", [None, "user", "Person ID", "staff_no", "Staff No"])
def test_an_erased_staff_number_is_gone(export, trial, target):
    bring(trial, export("a.csv", "13/11/2020"), *(["--map", f"{target}=Staff No"] * bool(target)))
    assert run("erase", trial, "--subject", "S1041", "--yes").exit_code == 0
    assert b"S1041" not in trial.read_bytes()
    assert b"S1502" in trial.read_bytes()


@pytest.mark.parametrize("header", ["Employee ID", "Badge", "Staff #", "Emp. No. (HR)"])
def test_other_headers_for_a_person(export, header):
    got = read(export("a.csv", header=HEADER.replace("Staff No", header)), timezone="UTC")
    assert got["subject"][0] == "S1041"


@pytest.mark.parametrize("header", ["Card No", "Card ID", "Badge No", "Staff Name", "User ID"])
def test_a_second_identifier_is_not_stored(export, header):
    path = export("a.csv", rows=[f"{row},77" for row in DAY], header=f"{HEADER},{header}")
    got = read(path, timezone="UTC", map={"subject": "Staff No"})
    assert header not in got.rows[0]
    assert any(header in note and "not stored" in note for note in got.notes)


def test_a_bare_word_goes_by_its_values(tmp_path):
    (path := tmp_path / "a.csv").write_text("Badge,Employee,score\nyes,Ann Lee,1\nno,Bo Ek,2\n")
    assert read(path).content == [{"Badge": "yes", "score": 1}, {"Badge": "no", "score": 2}]


def test_a_staff_number_makes_no_ground_truth_with_a_claim(tmp_path):
    (path := tmp_path / "a.csv").write_text("Staff No,claimed,score\n1041,P01,1\n")
    assert read(path).content == [{"claimed": "P01", "score": 1}]


@pytest.mark.parametrize(
    ("target", "column", "advice"),
    [
        ("subjet", "Staff No", "--map 'subject=Staff No'"),
        ("who", "Staff No", "--map 'subject=Staff No'"),
        ("devise", "Door", "--map device=Door"),
        ("tiem", "Time", "--map time=Time"),
    ],
)
def test_a_slip_in_a_name_is_refused_with_the_right_one(export, target, column, advice):
    with refused(advice):
        read(export("a.csv"), timezone="UTC", map={target: column})


def test_an_alias_is_its_field_and_a_factor_may_still_be_named(export):
    path = export("a.csv", header=HEADER.replace("Door", "Where"))
    assert read(path, timezone="UTC", map={"gate": "Where"})["device"][0] == "Main entrance"
    assert read(path, timezone="UTC", map={"store": "Where"})["store"][0] == "Main entrance"
    assert read(export("b.csv"), timezone="UTC", map={"Door": "Door"})["device"][0] is None


def test_readers_that_doors_share_are_asked_about(export):
    path = export("a.csv", rows=[f"{row},In" for row in DAY], header=f"{HEADER},Reader")
    with refused("--map device=Door or --map device=Reader"):
        read(path, timezone="UTC")


@pytest.mark.parametrize("header", ["Method", "Mode", "Verify Type", "Opened with"])
def test_cards_are_fallbacks_under_any_header(export, header):
    path = export("a.csv", rows=[*DAY, DAY[2], DAY[4]], header=HEADER.replace("Method", header))
    got = read(path, timezone="UTC", map={"decision": "Event"})
    assert [kind == "fallback" for kind in got["kind"]] == [0, 0, 1, 0, 1, 0, 1, 1]
    assert not got.problems


def test_an_exit_button_is_no_biometric_even_on_a_day_with_no_cards(export):
    path = export("a.csv", rows=[*DAY[:2], "09:00:00,Loading bay,,Exit button,Access granted"])
    assert read(path, timezone="UTC").faults == [(4, "Method", "Exit button")]


def test_a_place_that_may_be_the_device_is_pointed_out(export, trial):
    path = export("a.csv", header=HEADER.replace("Door", "Location"))
    assert "--map device=Location" in bring(trial, path)


def test_an_unknown_method_is_asked_about(export, trial):
    path = export("a.csv", rows=[*DAY, "09:00:00,Loading bay,S1,Phone,Access granted"])
    assert "--map method:Phone=MEANING" in bring(trial, path, status=1)
    bring(trial, path, "--map", "method:Phone=card")
    assert sum(row["kind"] == "fallback" for row in stored(trial)) == 3


@pytest.mark.parametrize("unread", [["Door"], ["Staff No"], ["Door", "Staff No", "Method"]])
@pytest.mark.parametrize("more", [[], ["09:00:00,Loading bay,S1,Face,Access granted"]])
@pytest.mark.parametrize("better_first", [False, True])
def test_another_mapping_does_not_double_the_attempts(export, trial, unread, more, better_first):
    worse = [word for header in unread for word in ("--ignore", header)]
    first, second = ([], worse) if better_first else (worse, [])
    bring(trial, export("a.csv"), *first)
    again = export("b.csv", rows=DAY + more)
    assert "withdraw-import DB 1" in bring(trial, again, *second, status=1)
    assert len(stored(trial)) == 6
    assert run("withdraw-import", trial, 1, "--yes").exit_code == 0
    bring(trial, again, *second)
    assert len(stored(trial)) == 6 + len(more)


def test_a_holiday_blocks_no_other_file(export, trial):
    holidays = export("a.csv", rows=[]), export("c.csv", rows=[])
    assert "holds no attempts" in bring(trial, *holidays, status=1)
    files = holidays[0], export("b.csv"), holidays[1]
    assert "It has no rows" in bring(trial, *files)
    assert len(stored(trial)) == 6
    assert run("analyze", *files, *UTC).exit_code == 0


def test_one_file_shows_the_order_of_the_others_dates(export):
    early, late = export("a.csv", "03/11/2026"), export("b.csv", "13/11/2026")
    assert read(early, late, timezone="UTC")["started"][0] == utc("2026-11-03 08:00:05")
    american = export("c.csv", "03/13/2026")
    assert read(american, early, timezone="UTC")["started"][-1] == utc("2026-03-11 08:04:45")
    elsewhere = export("leeds/b.csv")
    unlike = export("d.csv", header=HEADER.replace("Door", "Gate"))
    for others in ([late, american], [elsewhere], [unlike], [export("e.csv", "04/11/2026")]):
        with refused("a.csv: the date '03/11/2026' could be"):
            read(early, *others, timezone="UTC")


def test_a_day_with_no_failure_is_doubted_only_by_itself(export):
    good = export("a.csv", "03/11/2026", rows=[DAY[0], DAY[3]])
    with refused("successes only"):
        read(good, export("c.csv", rows=[DAY[0]]), timezone="UTC")
    assert read(good, export("b.csv"), timezone="UTC")["decision"].count("match") == 6


def test_a_saved_mapping_keeps_the_order_that_the_dates_showed(export, trial, tmp_path):
    header, saved = HEADER.replace("Date,Time", "Event Date,Event Time"), tmp_path / "doors.toml"
    bring(trial, export("first.csv", header=header), "--save-mapping", saved)
    bring(trial, export("later/next.csv", "02/12/2026", header=header), "--mapping", saved)
    assert {row["started"][:10] for row in stored(trial)} == {"2026-11-13", "2026-12-02"}


@pytest.mark.parametrize("first", ["transaction", "time", "light"])
def test_a_lane_in_a_trial_s_log_stays_a_factor(trial, tmp_path, first):
    rows = [f"2026-05-04T08:0{n}:00Z,P{n},L{n % 2},match" for n in range(6)]
    (log := tmp_path / "log.csv").write_text("\n".join([f"{first},claimed,lane,decision", *rows]))
    assert "--map device=lane" in bring(trial, log)
    assert Counter(row["lane"] for row in stored(trial)) == {"L0": 3, "L1": 3}
    assert "device" not in stored(trial)[0]
