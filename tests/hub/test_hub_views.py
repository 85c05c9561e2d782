"""The hub's views beside a trial's own, and the queries of the Grafana dashboard and the manual."""

import json
import re
from datetime import UTC, date, datetime

import psycopg
import pytest
from hubs import new_role, query
from psycopg.rows import dict_row
from serving import query as query_trial
from support import ROOT, WORKED_EXAMPLE
from varied import VIEW_KEYS, VariedTrial, view, write_log

from biotrial import api

DASHBOARD = json.loads((ROOT / "grafana" / "biotrial.json").read_text("utf-8"))
PANELS = {panel["title"]: panel["targets"][0]["rawSql"] for panel in DASHBOARD["panels"]}
VARIABLES = {each["name"]: each["query"] for each in DASHBOARD["templating"]["list"]}
MAY = "'2026-05-01T00:00:00Z' AND '2026-05-31T23:59:59.999Z'"


def as_in_sqlite(column, value):
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    if isinstance(value, date):
        return value.isoformat()
    return json.dumps(json.loads(value), sort_keys=True) if value and column == "factors" else value


def by_key(name, rows):
    rows = [{c: as_in_sqlite(c, value) for c, value in row.items()} for row in rows]
    keyed = {tuple(row[column] for column in VIEW_KEYS[name]): row for row in rows}
    assert len(keyed) == len(rows) > 0
    return keyed


@pytest.mark.parametrize("seed", range(4))
def test_a_synced_trial_has_the_same_views_in_the_hub(seed, hub, tmp_path):
    trial = VariedTrial(seed, site="leeds").stored(tmp_path)
    api.sync(trial, hub, site="leeds")
    for name in VIEW_KEYS:
        with psycopg.connect(hub, row_factory=dict_row) as link:
            theirs = by_key(name, link.execute(f"SELECT * FROM biotrial.{name}"))
        ours = by_key(name, view(trial, name))
        assert ours.keys() == theirs.keys()
        for key, row in ours.items():
            if row.get("kind") == "fallback" and row["outcome"] is None:
                theirs[key]["outcome"] = None  # SQLite does not judge every fallback
            assert list(row) == list(theirs[key])
            assert row == pytest.approx(theirs[key])


def expanded(sql, sites=(), devices=()):
    """As Grafana's PostgreSQL data source sends it, for May 2026."""
    for variable, chosen in (("$site", sites), ("$device", devices)):
        sql = sql.replace(variable, ",".join("'" + own.replace("'", "''") + "'" for own in chosen))
    return re.sub(r"\$__timeFilter\(([^)]*)\)", rf"\1 BETWEEN {MAY}", sql)


RESULTS = {
    "passed": {"decision": "match"},
    "failed": {"acquisition": "failed"},
    "unjudged": {"acquisition": "acquired"},
    "rejected": {"outcome": "reject"},  # with no word of its acquisition
}


def door(device, day, seconds, *results):
    for number, result in enumerate(results):
        row = {"transaction": f"{device} {day} {number}", "device": device, "duration": seconds}
        yield row | {"started": f"2026-{day}T09:00:{number:02}Z"} | RESULTS[result]


@pytest.fixture
def reader(hub, tmp_path):
    """The address for a role that only reads: the worked example, and a site with two doors."""
    api.import_files(tmp_path / "lab.db", WORKED_EXAMPLE)
    api.sync(tmp_path / "lab.db", hub, site="lab")
    rows = [
        *door("", "04-30", 9, "failed"),
        *door("", "05-01", 2, "passed", "passed", "passed"),
        *door("side", "05-01", 6, "failed"),
        *door("", "05-31", 3, "passed"),
        *door("side", "05-31", 3, "failed", "unjudged", "rejected"),
    ]
    api.import_files(tmp_path / "doors.db", write_log(tmp_path / "doors.csv", rows))
    api.sync(tmp_path / "doors.db", hub, site="St John's")
    role, address = new_role(hub)
    api.allow_on_hub(hub, role)
    return address


def test_the_dashboard_pools_the_counts_of_its_devices(reader):
    sites = [site for (site,) in query(reader, expanded(VARIABLES["site"]))]
    devices = [device for (device,) in query(reader, expanded(VARIABLES["device"], sites))]
    assert ({*sites}, {*devices}) == ({"lab", "St John's"}, {"(unnamed)", "gate-1", "side"})
    found = {title: query(reader, expanded(sql, sites, devices)) for title, sql in PANELS.items()}

    def series(*values):
        days = (datetime(2026, 5, day, tzinfo=UTC) for day in (1, 4, 31))
        return list(zip(days, ("St John's", "lab", "St John's"), values, strict=True))

    assert found == {
        "Transactions": series(4, 12, 4),
        "Rejection rate": series(1 / 4, 3 / 8, None),
        "FTA": series(1 / 4, 8 / 26, None),
        "Mean time": series(3, 6.5, 3),
        "Worst devices": [
            ("St John's", "side", 4, 3, 1, None, None),
            ("lab", "gate-1", 8, 3, 0, 3 / 8, 8 / 26),
            ("St John's", "(unnamed)", 4, 0, 0, 0, 0),
        ],
    }
    one_door = query(reader, expanded(PANELS["Rejection rate"], sites, ["(unnamed)"]))
    assert [rate for *_, rate in one_door] == [0, 0]
    assert [query(reader, expanded(sql)) for sql in PANELS.values()] == [[]] * len(PANELS)


def test_a_panel_reads_only_its_sites_and_its_months(reader):
    def tables(sql):
        plan = query(reader, "EXPLAIN " + expanded(sql, ["St John's"], ["side"]))
        return set(re.findall(r" on ((?:hours|attempts)_\d+(?:_\d{4}_\d\d)?) ", str(plan)))

    assert [tables(sql) for sql in PANELS.values()] == [{"hours_2"}] * len(PANELS)
    for name, column in (("transactions", "started"), ("attempts", "transaction_started")):
        sql = f"SELECT * FROM corrected_{name} WHERE site IN ($site) AND $__timeFilter({column})"
        assert tables(sql) == {"attempts_2_2026_05"}


def test_the_queries_in_the_manual_give_the_worked_example_on_both_sides(hub, tmp_path):
    api.import_files(trial := tmp_path / "lab.db", WORKED_EXAMPLE)
    api.sync(trial, hub, site="lab")
    page = (ROOT / "docs" / "reference" / "views.md").read_text("utf-8")
    for ask, source in ((query, hub), (query_trial, trial)):
        results = (ask(source, sql) for sql in re.findall("```sql\n(.*?)```", page, re.DOTALL))
        rates = [float(row[-1]) for rows in results for row in sorted(rows)]
        assert rates == pytest.approx([1 - 1 / 4, 3 / 8, 8 / 26, 3 / 8])
