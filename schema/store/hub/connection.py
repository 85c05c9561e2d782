"""A connection to a hub, and its errors in words that name the cause."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from biotrial.schema.advice import Advice, Command
from biotrial.schema.errors import Busy, DatabaseError, HubUnreachable, UsageError
from biotrial.schema.hub import Hub

SCHEMA, SITES_SCHEMA = "biotrial", "biotrial_sites"
REVISION = "0001"
OLDEST_SERVER = 15  # the first whose views can run with their reader's rights
Link: TypeAlias = psycopg.Connection[tuple[Any, ...]]

# Both ends give up on a dead line within about two minutes, so that no lock is held for long.
_UNLESS_STATED = {
    "connect_timeout": 15,
    "keepalives_idle": 60,
    "keepalives_interval": 10,
    "keepalives_count": 6,
    "tcp_user_timeout": 120_000,
    "fallback_application_name": "biotrial",
}
_IN_EACH_TRANSACTION = f"""SET LOCAL search_path = {SCHEMA}; SET LOCAL TimeZone = UTC;
    SET LOCAL jit = off; SET LOCAL lock_timeout = '60s'; SET LOCAL tcp_keepalives_idle = 60;
    SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 6"""
SET_UP = Command("hub-setup", function="set_up_hub")
GIVE_RIGHTS = Command("hub-allow", function="allow_on_hub")

# On a lost connection the driver would also print its own failures to tidy up.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


@contextmanager
def connected(hub: Hub) -> Iterator[Link]:
    try:
        settings: dict[str, Any] = _UNLESS_STATED | conninfo_to_dict(hub.address) | hub.secrets
    except psycopg.Error as error:
        raise UsageError(f"{hub} is not a valid PostgreSQL address: {_said(error)}") from None
    settings |= {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
    with _explained(hub), psycopg.connect(**settings) as link:
        if (version := link.info.server_version // 10_000) < OLDEST_SERVER:
            raise DatabaseError(
                f"{hub} runs PostgreSQL {version}, and a hub needs {OLDEST_SERVER} or later"
            )
        yield link


def begin(link: Link, mode: str = "ISOLATION LEVEL READ COMMITTED") -> None:
    """Settings last one transaction, so that a pooler may stand in between."""
    link.execute(f"BEGIN {mode}; {_IN_EACH_TRANSACTION}")


@contextmanager
def reading(hub: Hub) -> Iterator[Link]:
    """One consistent view of the hub. It writes nothing, so a replica will do."""
    if isinstance(hub.link, psycopg.Connection):
        yield hub.link
        return
    with connected(hub) as link:
        begin(link, "ISOLATION LEVEL REPEATABLE READ READ ONLY")
        check_revision(link, hub)
        yield link


def value(link: Link, query: Any, *values: object) -> Any:
    """The first column of the first row, or None."""
    row = link.execute(query, values or None).fetchone()
    return row[0] if row else None


def is_laid_out(link: Link) -> bool:
    return bool(value(link, "SELECT 1 FROM pg_namespace WHERE nspname = %s", SCHEMA))


def revision_of(link: Link) -> str | None:
    if not is_laid_out(link) or not value(link, f"SELECT to_regclass('{SCHEMA}.alembic_version')"):
        return None
    found: str | None = value(link, f"SELECT version_num FROM {SCHEMA}.alembic_version")
    return found


def check_revision(link: Link, hub: Hub) -> None:
    if (found := revision_of(link)) is None:
        raise DatabaseError(
            f"{hub} is not set up as a hub yet", Advice("; its owner can run ", SET_UP)
        )
    if found < REVISION:
        raise DatabaseError(
            f"{hub} was set up by an older version of biotrial",
            Advice("; its owner can run ", SET_UP),
        )
    if found > REVISION:
        raise DatabaseError(
            f"{hub} was set up by a newer version of biotrial; upgrade biotrial on this machine"
        )


@contextmanager
def _explained(hub: Hub) -> Iterator[None]:
    # Never chained: the driver's errors hold the connection's settings, the password among them.
    try:
        yield
    except (errors.LockNotAvailable, errors.DeadlockDetected, errors.SerializationFailure) as error:
        raise Busy(f"{hub} is busy ({_said(error)}); try again") from None
    except errors.InsufficientPrivilege as error:
        advice = Advice(". The hub's owner gives rights with ", GIVE_RIGHTS)
        if "for database" in (said := _said(error)):
            advice = Advice(". Check the database's name. Only its owner can set it up as a hub")
        raise DatabaseError(f"{hub} refuses this role: {said}", advice) from None
    except errors.ReadOnlySqlTransaction:
        raise DatabaseError(
            f"{hub} is read-only, and may be a replica; name the main server"
        ) from None
    except psycopg.OperationalError as error:
        if "no password supplied" in (said := _said(error)):
            said = "the server wants a password; put it in ~/.pgpass or in PGPASSWORD"
        raise HubUnreachable(f"{hub} cannot be used: {said}") from None
    except psycopg.Error as error:
        raise DatabaseError(f"{hub} failed: {_said(error)}") from None


def _said(error: psycopg.Error) -> str:
    """Without the details, which may quote a record."""
    first_line = (error.diag.message_primary or str(error)).strip().partition("\n")[0]
    return " ".join(first_line.removeprefix("connection failed: ").split())
