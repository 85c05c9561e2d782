"""What the owner of a hub does."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from biotrial.analysis.serialize import Serializable
from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError
from biotrial.schema.hub import Hub
from biotrial.schema.store.hub import owning, sites
from biotrial.schema.store.hub.connection import connected, reading


@dataclass(frozen=True, kw_only=True)
class SiteOnHub(Serializable):
    name: str
    attempts: int
    synced: datetime | None  # when a sync last ended
    complete: bool  # or else one is under way or was cut short
    is_late: bool
    writers: list[str]  # the roles; one that is not the owner is shown only itself
    readers: list[str]


def set_up_hub(hub: Hub | str) -> bool:
    """Lay out a hub in an existing database, or upgrade one. False if there was nothing to do."""
    return owning.migrate(Hub.of(hub))


def allow_on_hub(
    hub: Hub | str, role: str, *, sites: Sequence[str] = (), write: bool = False
) -> list[str]:
    """Let a database role read these sites, or all; with `write`, let it sync them too.

    This takes the place of the role's earlier rights. A site to write is added if it is new.
    Returns the sites as the hub spells them.
    """
    wanted = [sites] if isinstance(sites, str) else sites
    if write and not wanted:
        raise UsageError("name the site that the role may write, with ", Option("site"))
    with connected(hub := Hub.of(hub)) as link:
        owning.begin_as_owner(link, hub)
        if write:
            names = [owning.add_site(link, owning.checked_name(name)) for name in wanted]
        else:
            names = [_find(name, owning.site_ids(link)) for name in wanted]
        owning.allow(link, role, names := [*dict.fromkeys(names)], writes=write)
    return names


def revoke_on_hub(hub: Hub | str, role: str) -> None:
    """Take all of a role's rights away. Its sites' records stay."""
    with connected(hub := Hub.of(hub)) as link:
        owning.begin_as_owner(link, hub)
        owning.revoke(link, role)


def remove_from_hub(hub: Hub | str, site: str) -> None:
    """Delete a site and all its records from the hub. Its trial is not touched."""
    with connected(hub := Hub.of(hub)) as link:
        owning.begin_as_owner(link, hub)
        owning.remove_site(link, _find(site, owning.site_ids(link)))


def hub_sites(hub: Hub | str) -> list[SiteOnHub]:
    with reading(hub := Hub.of(hub)) as link:
        rights, attempts = owning.rights(link), sites.attempts_held(link)
        return [
            SiteOnHub(
                name=site.name,
                attempts=attempts.get(site.name, 0),
                synced=site.synced,
                complete=site.complete,
                is_late=site.is_late,
                writers=[role for role, own, writes in rights if own == site.name and writes],
                readers=[r for r, own, writes in rights if own in (None, site.name) and not writes],
            )
            for site in sites.chosen(sites.all_sites(link), hub)
        ]


def _find(name: str, ids: dict[str, int]) -> str:
    return sites.find(name, sorted(ids))
