"""What the hub's owner does: lay it out, add and remove sites, and say who may do what."""

from collections.abc import Sequence
from pathlib import Path

from psycopg.sql import SQL, Composed, Identifier, Literal

from biotrial.schema.errors import DatabaseError, UsageError, quote
from biotrial.schema.hub import SITE_MARK, Hub
from biotrial.schema.sites import named
from biotrial.schema.store.hub.connection import (
    REVISION,
    SCHEMA,
    SITES_SCHEMA,
    Link,
    begin,
    check_revision,
    connected,
    revision_of,
    value,
)
from biotrial.schema.text import tidy

OF_EACH_SITE = ("parts", "attempts", "hours", "alerts", "documents")
LONGEST_NAME = 100
_STATE = (
    "trial, lineage, token, revision, complete, synced, late_after, timezone, unclocked, "
    "simulated, progress"
)
_ONE_OWNER_AT_A_TIME = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'BioT')})"


def partition(table: str, site_id: int) -> Identifier:
    return Identifier(SITES_SCHEMA, f"{table}_{site_id}")


def migrate(hub: Hub) -> bool:
    """Lay the hub out or bring it up to date, all or nothing. False if it was so already."""
    from alembic import command
    from alembic.config import Config
    from sqlalchemy import create_engine
    from sqlalchemy.exc import DBAPIError
    from sqlalchemy.pool import StaticPool

    folder = str(Path(__file__).with_name("migrations"))
    with connected(hub) as link:
        if (encoding := value(link, "SHOW server_encoding")) != "UTF8":
            raise DatabaseError(f"{hub} has the encoding {encoding}; create the database as UTF8")
        engine = create_engine("postgresql+psycopg://", creator=lambda: link, poolclass=StaticPool)
        with engine.begin() as connection:
            begin(link)
            link.execute(_ONE_OWNER_AT_A_TIME)
            if due := (revision_of(link) or "") < REVISION:
                link.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", folder.replace("%", "%%"))
                try:
                    command.upgrade(config, "head")
                except DBAPIError as error:
                    raise error.orig or error from None
            check_revision(link, hub)
    return due


def owns(link: Link) -> bool:
    query = "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = %s"
    return bool(value(link, query, SCHEMA))


def begin_as_owner(link: Link, hub: Hub) -> None:
    begin(link)
    check_revision(link, hub)
    if not owns(link):
        raise DatabaseError(f"only the role that set {hub} up may do this")
    link.execute(_ONE_OWNER_AT_A_TIME)


def site_ids(link: Link) -> dict[str, int]:
    """Of the sites that this role may see."""
    return dict(link.execute("SELECT name, id FROM sites").fetchall())


def checked_name(name: str) -> str:
    name = tidy(name)
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()) or SITE_MARK in name:
        raise UsageError(
            f"{quote(name)} cannot name a site; use up to {LONGEST_NAME} characters, "
            f"with no {SITE_MARK}"
        )
    return name


def add_site(link: Link, name: str) -> str:
    """Its name as the hub spells it. A site that is there already stays as it is."""
    if found := named(name, site_ids(link)):
        return found
    insert = "INSERT INTO sites (name, revision, complete) VALUES (%s, 0, false) RETURNING id"
    site_id = value(link, insert, name)
    for table in OF_EACH_SITE:
        own, by_month = partition(table, site_id), table == "attempts"
        rest = SQL("PARTITION BY RANGE (transaction_started)" if by_month else "")
        create = "CREATE TABLE {} (LIKE {} INCLUDING STORAGE) {}"
        link.execute(SQL(create).format(own, Identifier(table), rest))
        if by_month:
            undated = Identifier(SITES_SCHEMA, f"attempts_{site_id}_undated")
            link.execute(SQL("CREATE TABLE {} PARTITION OF {} DEFAULT").format(undated, own))
            for each in (own, undated):
                link.execute("SELECT keep_no_samples(%s)", (each.as_string(link),))
        attach = "ALTER TABLE {} ATTACH PARTITION {} FOR VALUES IN ({})"
        link.execute(SQL(attach).format(Identifier(table), own, Literal(name)))
    return name


def remove_site(link: Link, name: str) -> None:
    """Its name and its rights go too, so that a sync that still runs cannot bring it back."""
    site_id = value(link, "DELETE FROM sites WHERE name = %s RETURNING id", name)
    link.execute("DELETE FROM access WHERE site = %s", (name,))
    link.execute(SQL("DROP TABLE {}").format(_partitions(site_id)))


def allow(link: Link, role: str, sites: Sequence[str], *, writes: bool) -> None:
    """These rights take the place of the role's earlier ones. No `sites` means all."""
    revoke(link, role)
    to, ids = Identifier(role), site_ids(link)
    link.execute(SQL(f"GRANT USAGE ON SCHEMA {SCHEMA} TO {{}}").format(to))
    link.execute(SQL(f"GRANT SELECT ON ALL TABLES IN SCHEMA {SCHEMA} TO {{}}").format(to))
    insert = "INSERT INTO access (role, site, writes) VALUES (%s, %s, %s)"
    link.cursor().executemany(insert, [(role, site or None, writes) for site in sites or [""]])
    if writes:
        link.execute(SQL(f"GRANT USAGE ON SCHEMA {SITES_SCHEMA} TO {{}}").format(to))
        link.execute(SQL(f"GRANT UPDATE ({_STATE}) ON sites TO {{}}").format(to))
        own = SQL(", ").join(_partitions(ids[site]) for site in sites)
        link.execute(SQL("GRANT SELECT, INSERT, DELETE ON {} TO {}").format(own, to))


def revoke(link: Link, role: str) -> None:
    if not value(link, "SELECT 1 FROM pg_roles WHERE rolname = %s", role):
        raise DatabaseError(f"the server has no role {quote(role)}; make it with createuser")
    unconfined = """SELECT rolsuper OR rolbypassrls OR pg_has_role(r.oid, nspowner, 'USAGE')
        FROM pg_roles r, pg_namespace WHERE rolname = %s AND nspname = %s"""
    if value(link, unconfined, role, SCHEMA):
        raise DatabaseError(
            f"{quote(role)} owns the hub or is a superuser, so its rights cannot be limited; "
            "create a separate role for this"
        )
    schemas, whom = SQL(f"{SCHEMA}, {SITES_SCHEMA}"), Identifier(role)
    link.execute(SQL("REVOKE ALL ON ALL TABLES IN SCHEMA {} FROM {}").format(schemas, whom))
    link.execute(SQL("REVOKE ALL ON SCHEMA {} FROM {}").format(schemas, whom))
    link.execute("DELETE FROM access WHERE role = %s", (role,))


def rights(link: Link) -> list[tuple[str, str | None, bool]]:
    """Each role, a site or None for all, and whether it may write there."""
    return link.execute("SELECT role, site, writes FROM access ORDER BY role, site").fetchall()


def _partitions(site_id: int) -> Composed:
    return SQL(", ").join(partition(table, site_id) for table in OF_EACH_SITE)
