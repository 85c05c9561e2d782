"""The overview of a hub of 100 sites and 30 million attempts. Needs PostgreSQL and Linux.

One simulated site of 10 gates and 300,000 attempts is really synced. Its rows in `sites`, `hours`
and `alerts`, which are all that the overview reads, are then copied to 99 other sites in SQL. The
attempts span 60 days, so that 30 days and the period before take in every one of them.
"""

import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from psycopg.sql import SQL, Identifier

from benchmarks.bench_dashboard import cpu_seconds
from benchmarks.harness import BIOTRIAL, WORK, Run, heading, measure, row
from benchmarks.postgres import server
from benchmarks.stations import Served
from biotrial import api
from biotrial.schema.store.hub import owning
from biotrial.schema.store.hub.connection import begin, connected

SITES, REPEATS, TOKEN = 100, 5, "the-benchmark's-viewer-token"
VIEWS = {
    "A day": {"period": "1d"},
    "30 days": {"period": "30d"},
    "30 days of one site": {"period": "30d", "site": "site-1"},
}


def sync_one_site(hub: str) -> None:
    for file in WORK.glob("fleet-site.db*"):
        file.unlink()
    fault = api.Fault(device="gate-2", trouble="rejections", start=datetime.now(UTC) - timedelta(5))
    scenario = api.SiteScenario(devices=10, days=60, per_day=505, faults=[fault])
    api.simulate_site(trial := WORK / "fleet-site.db", scenario)
    api.sync(trial, hub, site="site-1")


def copy_site(hub: str, original: str, names: list[str]) -> None:
    with connected(api.Hub(hub)) as link:
        begin(link)
        for name in names:
            owning.add_site(link, name)
        state = "complete, synced, late_after, timezone, progress"
        link.execute(
            f"UPDATE sites SET ({state}) = (SELECT {state} FROM sites WHERE name = %s) "
            "WHERE name = ANY(%s)",
            (original, names),
        )
        for table in ("hours", "alerts"):
            found = link.execute(f"SELECT * FROM {table} LIMIT 0").description or []
            columns = SQL(", ").join(Identifier(c.name) for c in found if c.name != "site")
            copy = SQL(
                "INSERT INTO {0} (site, {1}) SELECT name, {1} "
                "FROM unnest(%s::varchar[]) name, {0} WHERE site = %s ORDER BY name"
            )
            link.execute(copy.format(Identifier(table), columns), (names, original))
        link.commit()
        link.execute("VACUUM ANALYZE")


def page(served: Served, query: dict[str, str]) -> Run:
    """Its processor time is that of the web server alone."""
    url, pid = f"http://127.0.0.1:{served.port}/api/dashboard", served.process.pid
    used, waited = [], []
    with httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as client:
        for _ in range(REPEATS):
            cpu, wall = cpu_seconds(pid), time.perf_counter()
            client.get(url, params=query, timeout=60).raise_for_status()
            used.append(cpu_seconds(pid) - cpu)
            waited.append(time.perf_counter() - wall)
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return Run(statistics.median(waited), int(peak) / 1024, statistics.median(used))


def main() -> None:
    os.environ["BIOTRIAL_VIEWER_TOKEN"] = TOKEN
    with server() as postgres:
        hub = postgres.new_database()
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as apart:
            apart.submit(sync_one_site, hub).result()
        (first,) = api.hub_sites(hub)
        copy_site(hub, "site-1", [f"site-{number}" for number in range(2, SITES + 1)])
        heading(
            f"The overview of {SITES} sites and {SITES * first.attempts:,} attempts, with one "
            "site's sums copied to the rest (target: under 1 s and 500 MB)",
            *("Period", "A whole `monitor` process", "A page"),
        )
        with Served(*BIOTRIAL, "serve", hub) as served:
            for name, query in VIEWS.items():
                flags = [f"--{key}={value}" for key, value in query.items()]
                whole = measure([*BIOTRIAL, "monitor", hub, "--once", *flags], repeats=REPEATS)
                row(name, whole, page(served, query))
