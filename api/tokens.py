"""Adds, revokes and lists the named tokens of a trial's collector."""

import warnings
from pathlib import Path

from biotrial.collector.stations.named_tokens import (
    ROLES,
    NamedToken,
    Role,
    TokenFile,
    checked_name,
    new_token,
)
from biotrial.collector.trials.access import read_trial
from biotrial.schema.errors import BiotrialWarning, DatabaseError, quote
from biotrial.schema.sites import find_site, named
from biotrial.schema.store.plans import current_plan

__all__ = [
    "ROLES",
    "NamedToken",
    "Role",
    "TokenFile",
    "add_token",
    "list_tokens",
    "new_token",
    "revoke_token",
]


def add_token(trial: Path | str, name: str, *, role: Role, site: str | None = None) -> str:
    """Returns the token, which cannot be shown again. With `site`, it reaches only that site."""
    from biotrial.api.deployment import site_names  # a server starts without the statistics

    with read_trial(trial) as database, database.reading():
        if site is not None:
            site, known = checked_name(site, "site"), site_names(database)
            if current_plan(database).sites or named(site, known):
                site = find_site(site, known)
            else:
                news = f"The database has no site {quote(site)} yet; check its spelling."
                warnings.warn(BiotrialWarning(news), stacklevel=2)
    return TokenFile(Path(trial)).add(name, role, site)


def revoke_token(trial: Path | str, name: str) -> NamedToken:
    """A running collector refuses it from its next request on."""
    return _file_of(Path(trial)).revoke(name)


def list_tokens(trial: Path | str) -> list[NamedToken]:
    """In the order of their adding, with those that were revoked."""
    return list(_file_of(Path(trial)).read().values())


def _file_of(trial: Path) -> TokenFile:
    """The trial is not opened, so that a token can be revoked whatever state that is in."""
    if not trial.is_file():
        raise DatabaseError(f"there is no database at {trial}")
    return TokenFile(trial)
