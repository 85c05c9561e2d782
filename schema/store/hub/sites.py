"""The sites that a hub holds, and how up to date each is."""

from collections.abc import Sequence

from biotrial.schema.clock import to_instant
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.hub import Hub, HubSite
from biotrial.schema.sites import MOST_LISTED, named
from biotrial.schema.store.hub.connection import Link, value


def all_sites(link: Link) -> list[HubSite]:
    """Those that this role may see."""
    found = link.execute(
        """SELECT name, timezone, progress IS NOT NULL, complete, synced, late_after,
        coalesce(extract(epoch FROM now() - synced) > late_after, false), now() - synced,
        coalesce(unclocked, 0), coalesce(simulated, false) FROM sites"""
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
    query = """SELECT max(latest) FROM unnest(%s::varchar[]) name, LATERAL (SELECT latest FROM hours
        WHERE whole AND site = name AND {} ORDER BY day DESC, latest DESC LIMIT 1) own"""
    for condition in ("latest <= now()", "true"):
        if found := value(link, query.format(condition), [*sites]):
            return to_instant(found)
    return None


def attempts_held(link: Link) -> dict[str, int]:
    return dict(link.execute("SELECT site, sum(attempts) FROM parts GROUP BY site").fetchall())
