"""`analyze`, `compare`, `report` and `export` with a hub as their source."""

import csv
import json
import random
import re
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest
from hubs import figures, import_rows, query, rows_of, set_plan, use_small_blocks
from support import WORKED_EXAMPLE, analyze_json, counts, run
from varied import VariedTrial

from biotrial import api
from biotrial.api import hub_analyzing, hub_reporting
from biotrial.schema.store.hub import packing

WHY = {"why": "P0001X said so", "who": "lab"}


@pytest.fixture
def sites(tmp_path, hub, monkeypatch):
    """Two that use the same names for devices, people and transactions, under unlike plans."""
    use_small_blocks(monkeypatch)
    trials = {}
    for seed, (site, threshold) in enumerate({"north": 0.6, "south": 0.4}.items()):
        plan = f'timezone = "Europe/Berlin"\n[policy]\nthreshold = {threshold}'
        trial = trials[site] = set_plan(tmp_path / f"{site}.db", plan)
        import_rows(trial, rows_of(random.Random(seed), 80, "scores"))
        api.exclude(trial, "T3", **WHY)
        api.amend(trial, "T4", {"claimed": "P0005X"}, **WHY)
        api.note(trial, "p0002x cleaned the lens", who="lab", at="2026-04-01T10:00")
        api.sync(trial, hub, site=site)
    return trials


def own_figures(trial, like, **options):
    return {name: own for name, own in figures(trial, **options).items() if name in like}


def test_sites_with_the_same_names_stay_distinct(tmp_path, hub):
    for site in ("north", "south"):
        api.import_files(tmp_path / f"{site}.db", WORKED_EXAMPLE)
        api.sync(tmp_path / f"{site}.db", hub, site=site)
    one, both = analyze_json(WORKED_EXAMPLE), analyze_json(hub)
    for name in ("subjects", "transactions", "attempts", "devices"):
        assert both["counts"][name] == 2 * one["counts"][name]
    errors, trials = counts(one["verification"]["frr"])
    assert counts(both["verification"]["frr"]) == (2 * errors, 2 * trials)
    assert [*both["devices"]] == ["north/gate-1", "south/gate-1"]


def test_each_site_is_judged_under_its_own_plan(sites, hub):
    found = figures(hub, by="site")
    for site, trial in sites.items():
        assert found["groups"]["site"][site] == own_figures(trial, found["groups"]["site"][site])
    for rate in ("frr", "far", "fta"):
        each = [counts(figures(trial)["verification"][rate]) for trial in sites.values()]
        assert counts(found["verification"][rate]) == tuple(map(sum, zip(*each, strict=True)))
    assert found["ledger"]["excluded_transactions"] == 2


def test_many_records_are_analysed_a_site_at_a_time(sites, hub, monkeypatch):
    pooled = figures(hub, by="site")
    monkeypatch.setattr(hub_analyzing, "POOLED_UP_TO", 10)
    monkeypatch.setattr(packing, "concatenated", None)
    found = figures(hub, by="site")
    assert (found["groups"], found["counts"]) == (pooled["groups"], pooled["counts"])
    assert found["verification"]["frr"]["value"] is None
    assert "one at a time" in found["verification"]["frr"]["reason"]
    assert "the log has no" not in run("analyze", hub, "--by", "site").stdout
    assert run("analyze", hub, "--by", "site", "--require", "frr=99%").exit_code == 3


def test_conditions_name_a_device_with_its_site(sites, hub):
    found = figures(hub, by="site", where={"device": "south/gate-2", "light!": "dim"})["groups"]
    own = own_figures(
        sites["south"], found["site"]["south"], where={"device": "gate-2", "light!": "dim"}
    )
    assert found == {"site": {"south": own}}
    assert figures(hub, where={"site!": "north"}) == figures(sites["south"])


@pytest.mark.parametrize(
    "mistaken", ["device!=gate-2", "device!=south/gate-9", "ligth!=dim", "light!=dm", "light=dm"]
)
def test_a_condition_that_no_site_meets_is_a_mistake(sites, hub, monkeypatch, mistaken):
    monkeypatch.setattr(hub_analyzing, "POOLED_UP_TO", 10)
    result = run("analyze", hub, "--by", "site", "--where", mistaken)
    name, _, value = mistaken.replace("!", "").partition("=")
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"no site has an attempt with {name} '{value}'" in " ".join(result.stderr.split())


def test_a_device_of_one_site_is_left_out_a_site_at_a_time(sites, hub, monkeypatch):
    monkeypatch.setattr(hub_analyzing, "POOLED_UP_TO", 10)
    found = figures(hub, by="site", where={"device!": "south/gate-2"})["groups"]["site"]
    assert found["south"] == own_figures(
        sites["south"], found["south"], where={"device!": "gate-2"}
    )
    assert found["north"] == own_figures(sites["north"], found["north"])


def test_a_period_has_the_site_s_own_figures_from_few_parts(sites, hub, monkeypatch):
    unpacked, unpack = [], packing._unpacked
    monkeypatch.setattr(packing, "_unpacked", lambda data: unpacked.append(data) or unpack(data))
    period = "--since", "2026-04-03", "--until", "2026-04-04"
    found = analyze_json(hub, "--where", "site=north", *period)
    assert found == analyze_json(sites["north"], *period)
    assert (found["counts"]["transactions"], len(unpacked) <= 6) == (8, True)  # of 21


def test_a_day_needs_a_zone_where_the_sites_differ(sites, hub):
    api.sync(set_plan(sites["south"], 'timezone = "Asia/Tokyo"'), hub, site="south")
    assert "--timezone" in run("analyze", hub, "--since", "2026-04-03").stderr
    in_utc = analyze_json(hub, "--since", "2026-04-03T00:00Z")
    assert (
        in_utc["counts"]
        == analyze_json(hub, "--since", "2026-04-03", "--timezone", "UTC")["counts"]
    )


def test_a_request_too_large_for_memory_is_refused_before_any_is_read(sites, hub, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=60_000))
    with monkeypatch.context() as patch:
        patch.setattr(packing, "_unpacked", None)
        result = run("analyze", hub)
    assert result.exit_code == 1
    assert all(advice in result.stderr for advice in ("--where site=", "--by site", "--since"))
    assert [*analyze_json(hub, "--by", "site")["groups"]["site"]] == [*sites]


def test_one_site_s_enrolments_say_nothing_of_another_s_searches(tmp_path, hub):
    search = {"kind": "identify", "subject": "ann", "decision": "match"}
    logs = {"north": [{"kind": "enrol", "subject": "bob", "outcome": "accept"}], "south": [search]}
    for site, rows in logs.items():
        api.sync(import_rows(tmp_path / f"{site}.db", rows), hub, site=site)
    assert figures(hub)["identification"]["fpir"]["value"] is None


def test_sites_whose_logs_would_misread_each_other_are_not_pooled(tmp_path, hub):
    search = {"kind": "identify", "acquisition": "acquired", "candidates": "ann:0.1"}
    logs = {"north": [search], "south": [search, search | {"candidates": ""}]}
    for site, rows in logs.items():
        api.sync(import_rows(tmp_path / f"{site}.db", rows), hub, site=site)
    with pytest.raises(api.BiotrialError, match="too unlike"):
        figures(hub)
    assert [*figures(hub, by="site")["groups"]["site"]] == [*logs]


def test_two_sites_are_compared_as_different_people(sites, hub):
    result = run("compare", hub, "--by", "site", "--between", "south", "north", "--json")
    assert result.exit_code == 0, result.stderr
    found = json.loads(result.stdout)
    assert found == api.compare(hub, by="site", between=["south", "north"]).to_dict()
    assert found["subjects_in_both"] == 0


def test_one_site_s_export_is_its_trial_s_and_a_fleet_s_names_the_sites(sites, hub, tmp_path):
    theirs, ours, fleet = (tmp_path / f"{name}.csv" for name in ("theirs", "ours", "fleet"))
    assert run("export", hub, "--site", "north", "--since", "2026-04-01", "-o", ours).exit_code == 0
    api.export(sites["north"], theirs, since="2026-04-01")
    assert ours.read_text() == theirs.read_text()
    api.export(hub, fleet)
    with fleet.open(encoding="utf-8-sig") as file:
        pairs = {(row["site"], row["device"]) for row in csv.DictReader(file)}
    assert pairs == {(site, f"{site}/gate-{n}") for site in sites for n in (1, 2)}
    assert figures(fleet)["verification"] == figures(hub)["verification"]


def page(source, folder, *options):
    result = run("report", source, "-o", folder / "report.html", *options)
    assert result.exit_code == 0, result.stderr
    return (folder / "report.html").read_text()


@pytest.mark.parametrize("options", [(), ("--period", "7d")])
def test_one_site_s_report_is_its_trial_s(sites, hub, tmp_path, options):
    api.remove_from_hub(hub, "south")
    assert page(hub, tmp_path, *options) == page(sites["north"], tmp_path, *options)


@pytest.mark.parametrize("options", [("--by", "site"), ("--period", "7d"), ("--site", "south")])
def test_a_fleet_s_report_names_no_person(sites, hub, tmp_path, options):
    many = api.Selection([f"T{n}" for n in range(40, 70)])
    api.exclude(sites["south"], many, why="P0006X held the door", who="lab")
    api.sync(sites["south"], hub, site="south")
    text = page(hub, tmp_path, *options)
    assert "Diary entries" in text
    assert not re.search(r"P000\dX", text, re.IGNORECASE)
    assert "p0002x cleaned the lens" in page(hub, tmp_path, *options, "--identifiers")


def test_a_report_of_a_long_history_reads_only_the_months_before(sites, hub, monkeypatch):
    monkeypatch.setattr(hub_reporting, "ALL_HISTORY_UP_TO", 10)
    when = api.When(period="2026-04")
    start, end = hub_reporting.reported(api.Hub(hub), None, "north", when).window
    assert 180 < (end - start) / 86_400e6 < 184  # April, March, 120 days and one more


def test_requirements_that_only_some_sites_have_are_said_to_be_left_out(sites, hub):
    plan = 'timezone = "Europe/Berlin"\n[[requirements]]\nfigure = "frr"\nlimit = 0.01'
    api.sync(set_plan(sites["south"], plan), hub, site="south")
    assert any("not judged" in note for note in figures(hub)["notes"])
    api.sync(set_plan(sites["north"], plan), hub, site="north")
    assert run("analyze", hub).exit_code == 3


@pytest.mark.parametrize("seed", range(8))
def test_any_two_trials_have_their_own_figures_alone_and_their_counts_together(
    tmp_path, hub, seed, monkeypatch
):
    use_small_blocks(monkeypatch)
    monkeypatch.setattr("biotrial.analysis.analyze.check_direction", id)  # the scores are noise
    trials = {}
    for number, site in enumerate(("north", "south")):
        (folder := tmp_path / site).mkdir()
        trials[site] = VariedTrial(2 * seed + number).stored(folder)
        api.sync(trials[site], hub, site=site)
        assert figures(api.Hub(hub, site), detail=True) == figures(trials[site], detail=True)
        own, words = api.load(trials[site]), [*(each.word for each in api.Outcome), None]
        listed = "SELECT outcome, coalesce(mated, -1) FROM corrected_transactions WHERE site = %s"
        expected = zip((words[code] for code in own.outcome), own.mated, strict=True)
        assert Counter(query(hub, listed, site)) == Counter(expected)
    found, each = figures(hub, by="site"), [figures(trial) for trial in trials.values()]
    assert found["counts"]["attempts"] == sum(own["counts"]["attempts"] for own in each)
    rates = [own["verification"]["frr"] for own in (found, *each)]
    if rates[0].get("trials"):
        pooled, *parts = ([rate.get(n, 0) for n in ("errors", "trials")] for rate in rates)
        assert pooled == [*map(sum, zip(*parts, strict=True))]


def test_a_site_that_cannot_be_analysed_is_named(sites, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_analyzing, "POOLED_UP_TO", 10)
    rows = [{"mated": word, "score": score} for word, score in (("yes", 0), ("no", 1))] * 40
    api.sync(import_rows(tmp_path / "west.db", rows), hub, site="west")
    assert "--where 'site!=west'" in run("analyze", hub, "--by", "site").stderr
    assert run("analyze", hub, "--by", "site", "--where", "site!=west").exit_code == 0
