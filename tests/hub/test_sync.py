"""`sync`: what it sends, what it refuses and what it survives."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from gates import gate_log, scan_log
from hubs import (
    everything_in,
    figures,
    import_rows,
    new_role,
    query,
    rows_of,
    set_plan,
    use_small_blocks,
)
from support import ROOT, WORKED_EXAMPLE, run, shared, spawn

from benchmarks.postgres import server
from biotrial import api
from biotrial.schema.store.hub.sending import SiteWriter


@pytest.fixture
def trial(tmp_path):
    api.import_files(tmp_path / "site.db", WORKED_EXAMPLE)
    return tmp_path / "site.db"


def more(trial, count=5, first=100):
    return import_rows(trial, rows_of(random.Random(first), count, first=first))


def row_versions(hub):
    return {*query(hub, "SELECT xmin::text, transaction, attempt FROM attempts")}


def held(hub):
    return query(hub, "SELECT count(*) FROM attempts")[0][0]


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("it did not happen")


def test_the_first_sync_sets_up_the_hub_and_the_second_sends_nothing(trial, hub):
    first, second = (run("sync", trial, hub, "--site", "north", "--json") for _ in range(2))
    assert json.loads(first.stdout) == {
        "site": "north",
        "attempts": 34,
        "added": 34,
        "changed": True,
        "recovered": 0,
    }
    assert json.loads(second.stdout) == {
        "site": "north",
        "attempts": 34,
        "added": 0,
        "changed": False,
        "recovered": 0,
    }
    assert figures(hub) == figures(trial)


def test_new_attempts_leave_the_rows_that_were_sent(trial, hub):
    api.sync(trial, hub, site="north")
    before = row_versions(hub)
    done = api.sync(more(trial), hub, site="North")
    assert (done.site, done.added) == ("north", len(row_versions(hub)) - 34)
    assert before < row_versions(hub)


def test_a_correction_sends_only_its_own_part(tmp_path, hub, monkeypatch):
    use_small_blocks(monkeypatch)
    api.sync(trial := more(tmp_path / "site.db", 60, 0), hub, site="north")
    before = row_versions(hub)
    api.amend(trial, "T30", {"subject": "somebody"}, why="a slip", who="lab")
    api.sync(trial, hub, site="north")
    assert 1 <= len({key for _, key, _ in row_versions(hub) - before}) <= 4
    assert query(hub, "SELECT DISTINCT transaction FROM attempts WHERE subject = 'somebody'") == [
        ("T30",)
    ]


def test_a_row_that_another_program_changed_is_sent(tmp_path, hub, monkeypatch):
    use_small_blocks(monkeypatch)
    api.sync(trial := more(tmp_path / "site.db", 60, 0), hub, site="north")
    with closing(sqlite3.connect(trial)) as link, link:
        link.execute("UPDATE attempts SET quality = 7 WHERE id = 3")
        link.execute("UPDATE devices SET name = 'door' WHERE name = 'gate-2'")
    api.sync(trial, hub, site="north")
    assert query(hub, "SELECT count(quality) FROM attempts") == [(1,)]
    assert {*query(hub, "SELECT device FROM attempts")} == {("gate-1",), ("door",)}


def test_an_erased_person_leaves_no_row(tmp_path, hub):
    trial = more(tmp_path / "site.db", 40, 0)
    api.recruit(trial, "P0003X", demographics={})
    api.note(trial, "P0003X came late", who="lab")
    api.amend(trial, "T1", {"claimed": "P0003X"}, why="P0003X said so", who="lab")
    api.sync(trial, hub, site="north")
    assert b"P0003X" in everything_in(hub)
    api.erase(trial, "P0003X")
    api.sync(trial, hub, site="north")
    assert b"P0003X" not in everything_in(hub)
    assert figures(hub) == figures(trial)


@pytest.mark.parametrize("restore", [api.restore, lambda trial, copy: shutil.copy(copy, trial)])
def test_an_older_copy_is_refused_though_it_has_grown_since(trial, hub, tmp_path, restore):
    api.sync(trial, hub, site="north")
    api.backup(trial, tmp_path / "copy.db")
    api.sync(more(trial), hub, site="north")
    before = everything_in(hub)
    restore(trial, tmp_path / "copy.db")
    result = run("sync", more(trial, 50, 200), hub, "--site", "north")
    assert (result.exit_code, "newer or different copy" in result.stderr) == (1, True)
    assert everything_in(hub) == before


def test_the_planner_s_statistics_name_nobody(tmp_path, hub):
    trial = import_rows(
        more(tmp_path / "site.db", 40, 0), rows_of(random.Random(1), 9, "undated", 50)
    )
    api.sync(trial, hub, site="north")
    query(hub, "ANALYZE")
    statistics = repr(query(hub, "SELECT s::text FROM pg_stats s WHERE schemaname ~ '^biotrial'"))
    assert ("gate-1" in statistics, "P000" in statistics) == (True, False)


def test_a_copy_that_has_all_that_was_sent_goes_on(trial, hub, tmp_path):
    api.sync(trial, hub, site="north")
    moved = shutil.copy(trial, tmp_path / "moved.db")
    assert api.sync(more(moved), hub, site="north").added > 0


def test_another_trial_under_a_used_name_is_refused_until_it_is_to_replace(trial, hub, tmp_path):
    api.sync(trial, hub, site="north")
    other = more(tmp_path / "other.db")
    with pytest.raises(api.BiotrialError, match="a different database"):
        api.sync(other, hub, site="north")
    with pytest.raises(api.BiotrialError, match="a different database"):
        api.sync(other, hub, site="north", recover=True)
    assert held(hub) == 34
    api.sync(other, hub, site="north", replace=True)
    assert figures(hub) == figures(other)


def test_one_trial_cannot_count_twice_but_copies_of_an_empty_one_are_sites(trial, hub, tmp_path):
    api.backup(trial, tmp_path / "early.db")
    api.sync(trial, hub, site="north")
    for same in (trial, more(tmp_path / "early.db")):
        with pytest.raises(api.BiotrialError, match="count twice"):
            api.sync(same, hub, site="south")
    assert (held(hub), [site.name for site in api.hub_sites(hub)]) == (34, ["north"])
    api.allow_on_hub(hub, (role := new_role(hub))[0], sites=["south"], write=True)
    with pytest.raises(api.BiotrialError, match="count twice"):
        api.sync(tmp_path / "early.db", role[1], site="south")
    template = set_plan(tmp_path / "template.db", 'name = "Doors"')
    for site in ("east", "west"):
        api.sync(more(shutil.copy(template, tmp_path / f"{site}.db")), hub, site=site)
    assert len(query(hub, "SELECT DISTINCT site FROM attempts")) == 3


def test_many_sites_and_twins_sync_at_one_moment_into_an_empty_database(tmp_path, hub):
    trials = {f"site-{n}": more(tmp_path / f"{n}.db", 40, 0) for n in range(4)}
    with ThreadPoolExecutor(8) as pool:
        done = [*pool.map(lambda site: api.sync(trials[site], hub, site=site), [*trials] * 2)]
    each = figures(trials["site-0"])["counts"]["attempts"]
    assert sum(own.added for own in done) == held(hub) == 4 * each


def test_a_sync_that_was_cut_short_is_noted_and_goes_on_from_there(tmp_path, hub, monkeypatch):
    use_small_blocks(monkeypatch)
    trial, pause = more(tmp_path / "site.db", 60, 0), SiteWriter.pause

    def cut(writer):
        pause(writer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(SiteWriter, "pause", cut)
        api.sync(trial, hub, site="north")
    before = row_versions(hub)
    assert any("has not finished" in note for note in figures(hub)["notes"])
    api.sync(trial, hub, site="north")
    assert before < row_versions(hub)
    assert figures(hub) == figures(trial)


def test_following_outlasts_a_crash_of_the_server_and_a_kill(trial, postgres):
    with server("fsync = off") as own:
        hub = own.new_database()
        api.set_up_hub(hub)
        command = "sync", trial, hub, "--site", "north", "--follow", "--every", "0.1s"
        with spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as following:
            try:
                wait_for(lambda: held(hub) == 34)
                own.stop()
                more(trial)
                assert "keeps trying" in following.stderr.readline()
                own.start()
                wait_for(lambda: held(hub) > 34)
                more(trial, 500, 200)
            finally:
                following.kill()
        with spawn(*command, stdout=subprocess.PIPE) as following:
            assert "The hub holds" in following.stdout.readline()
            following.send_signal(signal.SIGTERM)
        assert following.returncode == 0
        assert figures(hub) == figures(trial)


def test_odd_text_and_wild_clocks_arrive_whole(tmp_path, hub):
    names = ["a\tb", 'say "hi", \\N', "Zoë 门 🙂", "'); DROP TABLE attempts; --", "x" * 900]
    times = ["1971-01-01", "1999-12-31", "2026-01-31", "2026-02-01", "2150-06-01"]
    rows = [
        {
            "transaction": name,
            "device": name,
            "started": f"{day}T23:59:59.999999Z",
            "decision": "match",
        }
        for name, day in zip(names, times, strict=True)
    ]
    trial, site = import_rows(tmp_path / "site.db", rows), 'O\'Hare %s "T5"'
    api.sync(trial, hub, site=site)
    found = query(hub, "SELECT site, transaction, started FROM corrected_transactions ORDER BY 3")
    assert [(own, key, f"{at:%F %f}") for own, key, at in found] == [
        (site, name, f"{day} 999999") for name, day in zip(names, times, strict=True)
    ]
    assert figures(hub) == figures(trial)


def test_an_empty_trial_syncs(tmp_path, hub):
    trial = set_plan(tmp_path / "site.db", 'name = "Doors"')
    assert api.sync(trial, hub, site="north").attempts == 0
    assert figures(hub) == figures(trial)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("ukps-iris/enrolments.csv", {}),
        ("bob-bio-base/scores-dev.csv", {}),
        ("bob-bio-base/scores-cmc-4col.txt", {"format": "bob-search"}),
        ("hikvision/acsevent.json", {}),
    ],
)
def test_outside_data_has_its_own_figures_in_the_hub(tmp_path, hub, name, read):
    api.import_files(trial := tmp_path / "site.db", shared(name), read=api.ReadOptions(**read))
    api.sync(trial, hub, site="north")
    assert figures(hub, detail=True) == figures(trial, detail=True)


def test_several_matchers_have_their_own_figures_in_the_hub(tmp_path, hub, monkeypatch):
    use_small_blocks(monkeypatch)
    rows = rows_of(random.Random(1), 20)
    trial = import_rows(tmp_path / "site.db", [row | {"matcher": "alpha"} for row in rows])
    api.sync(trial, hub, site="north")
    import_rows(trial, [row | {"matcher": "beta"} for row in rows])
    api.sync(trial, hub, site="north")
    assert figures(hub, by="matcher") == figures(trial, by="matcher")
    assert query(hub, "SELECT sum(counted) FROM corrected_transactions") == [(20,)]


def test_scans_are_joined_before_they_are_sent(tmp_path, hub):
    log, scans = gate_log(tmp_path), scan_log(tmp_path)
    api.import_files(trial := tmp_path / "site.db", log)
    api.sync(trial, hub, site="north")
    api.import_files(trial, truth=scans)
    api.sync(trial, hub, site="north")
    assert figures(hub)["truth"]["joined"] == 11
    assert figures(hub) == figures(trial)


def test_the_alerts_sent_are_those_that_the_site_finds(tmp_path, hub):
    rows = [
        {"started": f"2026-03-{2 + n // 200:02}T{8 + n % 200 // 20:02}:{n % 20 * 3:02}:00Z"}
        | {
            "device": "door",
            "decision": "non-match" if n % (2 if n > 3000 else 25) == 0 else "match",
        }
        for n in range(4000)
    ]
    trial = import_rows(tmp_path / "site.db", rows[:2000])
    api.sync(trial, hub, site="north")
    api.sync(import_rows(trial, rows[2000:]), hub, site="north")
    own = api.monitor(trial, api.When(since="2026-03-01"))
    assert "rejection_rate" in {alert.measure for alert in own.alerts}
    expected = {(alert.id, alert.cleared) for alert in (*own.alerts, *own.past_alerts)}
    assert {*query(hub, "SELECT id, cleared FROM alerts")} == expected


def test_a_damaged_copy_is_named_and_replacing_mends_it(trial, hub):
    api.sync(trial, hub, site="north")
    query(hub, "UPDATE parts SET records = substr(records, 1, 40)")
    query(hub, "DELETE FROM attempts WHERE attempt = 2")
    with pytest.raises(api.DatabaseError, match="'north' is damaged"):
        figures(hub)
    api.sync(trial, hub, site="north", replace=True)
    assert (held(hub), figures(hub)) == (34, figures(trial))


def test_a_trial_of_format_1_syncs(tmp_path, hub):
    trial = shutil.copy(ROOT / "tests/data/format-1.db", tmp_path / "old.db")
    before = figures(trial)
    assert api.sync(trial, hub, site="north").changed
    assert not api.sync(trial, hub, site="north").changed
    assert figures(hub) == before


def test_the_fleet_is_told_of_simulated_records_and_those_with_no_time(tmp_path, hub):
    rows = [{"decision": "match", "caveats": "simulated"}] * 3
    api.sync(import_rows(tmp_path / "site.db", rows), hub, site="north")
    notes = " ".join(api.monitor_fleet(hub).notes)
    assert ("of north are simulated" in notes, "left out: 3 at north" in notes) == (True, True)
