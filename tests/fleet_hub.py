"""A small hub whose sites run up to the present."""

from datetime import UTC, datetime, timedelta

import psycopg
from sites import gate, rejecting, stored

from biotrial import api

ODD_NAME = '<b>"Zürich" & [red]co'
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def site_log(path, *, failing):
    """Two gates that never close; if `failing`, gate A has rejected many for two days."""
    first = TODAY - timedelta(days=12)
    a, b = (gate(13, device=d, per_hour=30, hours=(0, 24), first=first) for d in ("A", ODD_NAME))
    if failing:
        rejecting(a, 0.4, TODAY - timedelta(days=2))
    return stored(path, *(log[log.started < datetime.now(UTC)] for log in (a, b)))


def build(folder, hub):
    """North and the odd one have the very same alert, and calm has none."""
    trials = {}
    for number, name in enumerate(("calm", "north", ODD_NAME)):
        trials[name] = site_log(folder / f"{number}.db", failing=name != "calm")
        api.sync(trials[name], hub, site=name)
    return trials


def execute(hub, statement, *values):
    with psycopg.connect(hub, options="-c search_path=biotrial") as link:
        link.execute(statement, values or None)


def age(hub, site, hours):
    """As if it had stopped syncing that long ago."""
    then = datetime.now(UTC) - timedelta(hours=hours)
    execute(hub, "UPDATE sites SET synced = %s WHERE name = %s", then, site)
    execute(hub, "DELETE FROM hours WHERE start > %s AND site = %s", then, site)
