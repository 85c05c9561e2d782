"""A hub as a source: its address, which never shows a password, and the part that is wanted."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import TypeGuard
from urllib.parse import unquote

from biotrial.schema.errors import UsageError

# A shell or `pathlib` may have taken one of the two slashes.
_SCHEME = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?:/{1,2}", re.IGNORECASE)
# Misspelt, or in another client's form. If it passed for a file's name, its password would show.
_MEANT = re.compile(
    r"\s*(?:jdbc:)?(?:postg|psql|pg)[\w+]*:/|(?=.*\b(?:host|server|dbname)\s*=).*\bpassword\s*=",
    re.IGNORECASE,
)
_QUERY = re.compile(r"\?(?=\w+=)")
_SECRETS = ("password", "sslpassword")
SITE_MARK = "/"  # between a site's name and a device's or a person's, where sites are pooled


def is_hub(source: object) -> TypeGuard["Hub | str"]:
    return isinstance(source, Hub) or (isinstance(source, str) and bool(_MEANT.match(source)))


@dataclass(frozen=True)
class Hub:
    """A `postgresql://` address. With `sites`, only those are read."""

    address: str
    sites: Sequence[str] = ()
    _: KW_ONLY
    without: Sequence[str] = ()  # sites that are not read
    # Between these instants lie all the records that are needed. Others may be read too.
    window: tuple[int, int] | None = field(default=None, repr=False)
    link: object = field(default=None, repr=False, compare=False)  # an open reading, to share
    secrets: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not (scheme := _SCHEME.match(self.address)):
            raise UsageError("a hub's address looks like postgresql://USER@HOST/DATABASE")
        place, *query = _QUERY.split(self.address[scheme.end() :].strip(), maxsplit=1)
        # Up to the last @, since people paste passwords without escaping them.
        login, at, host = place.rpartition("@")
        user, _, password = login.partition(":")
        secrets = self.secrets | ({"password": unquote(password)} if password else {})
        kept = []
        for pair in "".join(query).split("&"):
            name, _, value = pair.partition("=")
            if unquote(name).lower() in _SECRETS:
                secrets[unquote(name).lower()] = unquote(value)
            elif pair:
                kept.append(pair)
        address = f"postgresql://{user}{at}{host}{'?' * bool(kept)}{'&'.join(kept)}"
        sites = (self.sites,) if isinstance(self.sites, str) else tuple(self.sites)
        vars(self).update(address=address, secrets=secrets, sites=sites)

    @classmethod
    def of(cls, source: "Hub | str") -> "Hub":
        return source if isinstance(source, Hub) else cls(source)

    def __str__(self) -> str:
        return self.address


@dataclass(frozen=True)
class HubSite:
    name: str
    timezone: str | None
    has_begun: bool  # some sync has stored something
    complete: bool  # or else a sync is under way or was cut short
    synced: datetime | None  # when one last ended
    late_after: float | None  # seconds
    is_late: bool  # by the server's clock
    sync_age: timedelta | None  # likewise
    unclocked: int  # attempts with no clock time or a reset clock
    simulated: bool
