"""The `sync` command, and those of a hub's owner."""

from typing import Annotated, Any

import typer

from biotrial import api
from biotrial.cli.addresses import hub_address
from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import console, harmless, print_json, say, table, warn
from biotrial.schema.errors import UsageError, plural, quote
from biotrial.schema.interrupts import until_stopped

Address = Annotated[
    Any,
    typer.Argument(
        metavar="HUB", parser=hub_address, help="The hub, as postgresql://USER@HOST/DATABASE."
    ),
]
Role = Annotated[
    str, typer.Argument(metavar="ROLE", help="A PostgreSQL role that already exists on the server.")
]


def sync(
    trial: Trial,
    hub: Address,
    site: Annotated[str, typer.Option(metavar="NAME", help="This site's name in the hub.")],
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep running, and send new records as they come.")
    ] = False,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH", help="With --follow, the time between syncs. The default is 1m."
        ),
    ] = None,
    late_after: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH",
            help="The fleet gets an alert if no sync comes for this long. The default is 26h, "
            "or 1h with --follow.",
        ),
    ] = None,
    recover: Annotated[
        bool,
        typer.Option(
            "--recover", help="After a restore, first bring back the records that only the hub has."
        ),
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Overwrite the site's records in the hub, and lose any that this file lacks.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a site's records to a PostgreSQL hub.

    It sends only what has changed, and may be stopped at any moment. The password comes from
    ~/.pgpass or PGPASSWORD.

    Example: biotrial sync site.db postgresql://north@hub.example.org/fleet --site north --follow
    """
    if every and not follow:
        raise UsageError("--every needs --follow")
    if (recover or replace) and follow:
        raise UsageError("--recover and --replace are for one sync; run it without --follow first")
    lengths = {name: own for name, own in (("every", every), ("late_after", late_after)) if own}

    def show(done: "api.Synced") -> None:
        if as_json:
            return print_json(done.to_dict())
        if done.recovered:
            say(f"{trial} got {plural(done.recovered, 'attempt')} back from the hub.")
        change = f"{abs(done.added):,} {'more' if done.added > 0 else 'fewer'} than before"
        change = change if done.added else "with changes" if done.changed else "as before"
        return say(f"The hub holds {plural(done.attempts, 'attempt')} of {done.site}, {change}.")

    if not follow:
        show(api.sync(trial, hub, site=site, replace=replace, recover=recover, **lengths))
        return
    with until_stopped():
        rounds = api.keep_synced(trial, hub, site=site, on_trouble=warn, **lengths)
        for number, done in enumerate(rounds):
            if done.changed or not number:
                show(done)


def set_up(hub: Address) -> None:
    """Create a hub's tables in an existing database, or upgrade them.

    The role that runs this owns the hub.

    Example: biotrial hub-setup postgresql://owner@hub.example.org/fleet
    """
    say(f"{hub} is {'now' if api.set_up_hub(hub) else 'already'} set up as a hub.")


def allow(
    hub: Address,
    role: Role,
    site: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Limit the role to this site. Repeatable."),
    ] = None,
    write: Annotated[
        bool,
        typer.Option("--write", help="Let it sync the site too, and add the site if it is new."),
    ] = False,
) -> None:
    """Let a database role read a hub, or sync one of its sites.

    This replaces whatever the role was allowed before.

    Example: biotrial hub-allow postgresql://owner@hub.example.org/fleet north --site north --write
    """
    earlier = {each.name for each in api.hub_sites(hub)}
    names = api.allow_on_hub(hub, role, sites=site or (), write=write)
    for name in names:
        if name not in earlier:
            say(f"Added {quote(name)} to the hub as a new site.")
    sites = ", ".join(names)
    what = f"{sites}, and no other site" if sites else "every site"
    may = f"sync and read {what}" if write else f"read {what}. It may not sync"
    say(f"The role {quote(role)} may now {may}.")


def revoke(hub: Address, role: Role) -> None:
    """Take away a database role's rights in a hub. The records stay.

    Example: biotrial hub-revoke postgresql://owner@hub.example.org/fleet north
    """
    api.revoke_on_hub(hub, role)
    say(f"The role {quote(role)} may no longer use the hub.")


def remove(
    hub: Address,
    site: Annotated[str, typer.Option(metavar="NAME", help="The site to delete.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete a site and all its records from a hub. The site's own file is not touched.

    Example: biotrial hub-remove postgresql://owner@hub.example.org/fleet --site north
    """
    (found,) = api.hub_sites(api.Hub(hub.address, [site], secrets=hub.secrets))
    what = f"{found.name} and its {plural(found.attempts, 'attempt')}"
    if not yes:
        typer.confirm(harmless(f"Delete {what} from the hub?"), abort=True, err=True)
    api.remove_from_hub(hub, found.name)
    say(f"Deleted {what} from the hub.")


def sites(hub: Address, as_json: AsJson = False) -> None:
    """List a hub's sites, when each last synced, and the roles that may use it.

    Example: biotrial hub-sites postgresql://owner@hub.example.org/fleet
    """
    found = api.hub_sites(hub)
    if as_json:
        print_json([site.to_dict() for site in found])
    elif not found:
        say("The hub has no site that this role may see.")
    else:
        rows = table("Site", "Last sync (UTC)", "Synced by", "Read by", "Attempts", left=4)
        for site in found:
            last = f"{site.synced:%Y-%m-%d %H:%M}" if site.synced else "never"
            last += ", late" * site.is_late + ", unfinished" * bool(
                site.attempts and not site.complete
            )
            cells = site.name, last, ", ".join(site.writers), ", ".join(site.readers)
            rows.add_row(*map(harmless, cells), f"{site.attempts:,}")
        console().print(rows)
        if not all(site.writers for site in found):
            say("The owner can sync any site. Only the owner is shown the rights of other roles.")
