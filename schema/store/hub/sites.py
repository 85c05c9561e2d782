"""The sites that a hub holds, and how up to date each is."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from biotrial.schema.clock import to_instant
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.hub import Hub
from biotrial.schema.sites import MOST_LISTED, named
from biotrial.schema.store.hub.connection import Link


@dataclass(frozen=True)
class HubSite:
    name: str
    timezone: str | None
    has_begun: bool  # some sync has stored something
    complete: bool  # or else a sync is under way or was cut short
    synced: datetime | None  # when one last ended
    late_after: float | None  # seconds
    is_late: bool  # by the server's clock


def all_sites(link: Link) -> list[HubSite]:
    """Those that this role may see."""
    found = link.execute(
        """SELECT name, timezone, progress IS NOT NULL, complete, synced, late_after,
        coalesce(extract(epoch FROM now() - synced) > late_after, false) FROM sites"""
    )
    return sorted((HubSite(*row) for row in found), key=lambda site: site.name)


def chosen(sites: Sequence[HubSite], hub: Hub) -> list[HubSite]:
    names = [site.name for site in sites]
    wanted = {find(name, names) for name in hub.sites} or {*names}
    wanted -= {find(name, names) for name in hub.without}
    return [site for site in sites if site.name in wanted]


def find(name: str, names: Sequence[str]) -> str:
    if found := named(name, names):
        return found
    listed = ", ".join(map(quote, names[:MOST_LISTED])) + ", …" * (len(names) > MOST_LISTED)
    raise BiotrialError(
        f"the hub has no site {quote(name)} that this role may see; it has {listed or 'none'}"
    )


def latest_time(link: Link, sites: Sequence[str]) -> int | None:
    """Of these sites' transactions, the last start that is not in the future, unless all are."""
    query = """SELECT max(latest) FROM hours h WHERE whole AND site = %(site)s AND {0} AND day =
        (SELECT max(day) FROM hours WHERE whole AND site = %(site)s AND {0})"""
    for condition in ("latest <= now()", "true"):
        found = (link.execute(query.format(condition), {"site": s}).fetchall()[0][0] for s in sites)
        if times := [to_instant(time) for time in found if time]:
            return max(times)
    return None


def attempts_held(link: Link) -> dict[str, int]:
    return dict(link.execute("SELECT site, sum(attempts) FROM parts GROUP BY site").fetchall())
