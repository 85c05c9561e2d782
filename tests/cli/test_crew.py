import csv
import json
from datetime import date

import pytest
import xlsxwriter
from operating import make_trial
from support import run

from biotrial import api
from biotrial.collector.session.crew import is_generated

PLAN = '[demographics]\nage_band = ["18-30", "31-50"]\nheight = []'
LIST = """Volunteers in May
Participant;Name;E-mail;Phone;Age band;Height;Consent;Consent date;Notes
;;;;(years);(cm);;;
Ann Quill;Ann Quill;ann@example.org;+44 20 7946;18-30;170;Y;24/05/2020;=wife of Zebedee
;;;;;;;;
Zebedee;Zebedee;zeb@example.org;;31 - 50;;no;03/05/2020 10:22;
Cé;Cé;;;;;;;
Total;;;;;170;;;
"""
STORED = [
    (True, date(2020, 5, 24), {"age_band": "18-30", "height": "170"}),
    (False, date(2020, 5, 3), {"age_band": "31-50"}),
    (None, None, {}),
]


@pytest.fixture
def trial(tmp_path):
    return make_trial(tmp_path, crew="", plan=PLAN)


@pytest.fixture
def listing(tmp_path):
    (tmp_path / "list.csv").write_text(LIST, encoding="utf-8")
    return tmp_path / "list.csv"


def crew_of(trial):
    return [(m.consent, m.consent_date, m.demographics) for m in api.crew(trial)]


def test_names_go_to_the_key_and_never_to_the_trial(trial, listing, tmp_path):
    assert run("recruit", trial, listing, "--key", tmp_path / "key.csv").exit_code == 0
    assert crew_of(trial) == STORED
    key = list(csv.DictReader((tmp_path / "key.csv").read_text("utf-8-sig").splitlines()))
    assert [row["pseudonym"] for row in key] == [m.pseudonym for m in api.crew(trial)]
    assert all(is_generated(row["pseudonym"]) for row in key)
    assert (key[0]["Name"], key[0]["Notes"]) == ("Ann Quill", "'=wife of Zebedee")
    held = b"".join(file.read_bytes() for file in trial.parent.glob("trial.db*"))
    assert not any(word in held for word in (b"Quill", b"Zebedee", b"example.org", b"7946"))


def test_without_a_key_file_it_prints_who_is_who(trial, listing):
    shown = run("recruit", trial, listing).stdout.splitlines()[1].split()
    assert shown == [api.crew(trial)[0].pseudonym, "Ann", "Quill"]


def test_a_list_is_not_taken_twice_but_its_key_updates(trial, listing, tmp_path):
    key = tmp_path / "key.csv"
    run("recruit", trial, listing, "--key", key)
    assert "already in the crew" in run("recruit", trial, listing).stderr
    assert run("recruit", trial, listing, "--as-new", "--key", key).exit_code == 2
    key.write_text(key.read_text("utf-8-sig").replace("Cé,,,,,", "Cé,,,,,yes") + ",Di,Di,,,,,,,\n")
    assert run("recruit", trial, key).exit_code == 0
    assert [consent for consent, *_ in crew_of(trial)] == [True, False, True, None]


def test_nobody_is_added_if_the_key_cannot_be_saved(trial, listing, tmp_path):
    assert run("recruit", trial, listing, "--key", tmp_path / "no" / "key.csv").exit_code == 1
    assert crew_of(trial) == []


def test_a_workbook(trial, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Keep this safe")
        sheet = book.add_worksheet("People")
        sheet.write_row(1, 0, ["Name", "Badge", "AGE BAND", "height", "Consent", "Date of consent"])
        sheet.write_row(2, 0, ["Ann", "007", "18-30", 170, True])
        sheet.write_datetime(2, 5, date(2020, 5, 24), book.add_format({"num_format": "d/m/yy"}))
    result = run("recruit", trial, tmp_path / "list.xlsx", "--map", "pseudonym=badge")
    assert result.exit_code == 0, result.stderr
    assert (api.crew(trial)[0].pseudonym, crew_of(trial)) == ("007", STORED[:1])


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("18-30", "18-29", [], "line 4: age_band '18-29' is not one of"),
        (";Y;", ";maybe;", [], "consent must be yes or no"),
        ("24/05", "04/05", [], "--date-order"),
        ("24/05/2020", "24/05/2920", [], "in the future"),
        ("24/05/2020", "soon", ["--date-order", "dmy"], "is not a date"),
        ("", "", ["--map", "pseudonym=Name"], "would identify"),
        ("", "", ["--map", "height=Size"], "no column 'Size'"),
        (LIST, "", [], "empty"),
        (LIST, "Ann Quill\nZebedee\n", [], "needs a header row"),
    ],
)
def test_a_bad_list_adds_nobody(trial, listing, old, new, options, cause):
    listing.write_text(LIST.replace(old, new), encoding="utf-8")
    result = run("recruit", trial, listing, *options)
    assert (result.exit_code, crew_of(trial)) == (1, [])
    assert cause in result.stderr


def test_one_person_is_added_and_changed(trial):
    name = run("recruit", trial, "--consent", "--set", "Age Band=18-30").stdout.strip()
    assert api.crew(trial)[0].consent_date is not None
    assert run("recruit", trial, "--set", "surname=Quill").exit_code == 1
    assert run("recruit", trial, "--id", name).exit_code == 1
    assert run("crew", trial, "P-2222-2222", "--consent").exit_code == 1
    result = run("crew", trial, name.lower(), "--no-consent", "--set", "height=180", "--json")
    (person,) = json.loads(result.stdout)
    assert person["consent"] is False
    assert person["demographics"] == {"age_band": "18-30", "height": "180"}
    assert api.status(trial).refused_consent == [name]


def test_make_up_shows_empty_levels(trial, listing):
    api.import_crew(trial, listing)
    assert api.status(trial).make_up["age_band"] == {"18-30": 1, "31-50": 0, "not recorded": 1}


def test_someone_who_owes_nothing_is_complete_and_counted_once(tmp_path):
    trial = make_trial(tmp_path, schedule="enrol = false\nmated = 0", crew="S1")
    assert "1 complete, 0 under way, 0 not started" in run("status", trial).stdout


def test_two_levels_of_one_demographic_are_refused(tmp_path):
    trial = make_trial(tmp_path, crew="")
    assert run("recruit", trial, "--set", "sex=f", "--set", "sex=m").exit_code == 2
    assert api.crew(trial) == []


def test_a_second_spelling_of_a_pseudonym_is_refused(tmp_path):
    trial, listed = tmp_path / "spelt.db", tmp_path / "list.csv"
    run("init", trial)
    assert run("recruit", trial, "--id", "S1").exit_code == 0
    for typed in ("s1", "S-1"):
        assert "Write 'S1' for that person" in run("recruit", trial, "--id", typed).output
    listed.write_text("pseudonym,consent\nB7,yes\nb7,yes\n")
    assert "differ only in case" in run("recruit", trial, listed).output
    listed.write_text("pseudonym,consent\nS1,yes\nS1-1,yes\nS11,yes\n")
    assert run("recruit", trial, listed).exit_code == 0
    assert [each.pseudonym for each in api.crew(trial)] == ["S1", "S1-1", "S11"]
