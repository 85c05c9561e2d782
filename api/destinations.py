"""Where messages go, and sending one through Apprise. An address is never shown."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.sites import named
from biotrial.schema.store.plans import read_settings

if TYPE_CHECKING:
    from apprise import Apprise

MOST_DESTINATIONS = 200
# Chat services make mentions and links of these, whichever format they are told that it is in.
_LOOKALIKES = str.maketrans("<>@", "\u2039\u203a\uff20")
_MARKUP = re.compile(r"[\\*_~`|\[\]#]")


@dataclass(frozen=True)
class Destination:
    """An Apprise address, which is sent the messages of these sites, or else of all."""

    name: str
    url: str = field(repr=False)
    sites: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w .-]{1,60}", self.name):
            raise UsageError(
                "a destination's name takes up to 60 letters, digits, dots and hyphens"
            )
        if not isinstance(self.sites, list | tuple) or not all(type(s) is str for s in self.sites):
            raise UsageError(f'the sites of {quote(self.name)} must be a list such as ["dubai"]')
        if not isinstance(self.url, str) or "://" not in self.url:
            raise self._unknown()

    def _unknown(self) -> UsageError:
        return UsageError(
            f"the url of {quote(self.name)} is not an address that Apprise knows, such as "
            "mailtos://…, workflows://…, slack://… or discord://…"
        )

    @cached_property
    def service(self) -> "Apprise":
        from apprise import Apprise, AppriseAsset  # late, as it is slow to import

        # With no threads of its own, one that hangs cannot keep the program from ending.
        asset = AppriseAsset(
            app_id="biotrial", app_desc="biotrial", async_mode=False, interpret_emojis=False
        )
        service = Apprise(asset=asset)
        if (plugin := Apprise.instantiate(self.url.strip(), asset)) is None:
            raise self._unknown()
        service.add(plugin)
        return service

    def takes(self, site: str | None) -> bool:
        return not self.sites or bool(site and named(site, self.sites))

    def send(self, text: str, kind: str = "info") -> str | None:
        """The first line is the title. Returns what went wrong, if anything did."""
        text = text.translate(_LOOKALIKES).replace("://", ":\u2215\u2215")
        if self.service[0].service_name == "Discord":  # Apprise escapes text for all but this
            text = _MARKUP.sub(r"\\\g<0>", text)
        title, _, body = text.partition("\n")
        with self.service.notify(body, title, kind, body_format="text") as result:
            if result:
                return None
            # Apprise's own words may quote the address.
            said = " ".join(entry.message for entry in result.logs())
        if status := re.search(r"error=(\d{3})\b", said):
            return f"answered {status[1]}"
        if "connection error" in said.lower():
            return "could not be reached, did not answer or broke off"
        return "refused the message"


def read_destinations(path: Path | str) -> tuple[list[Destination], str | None]:
    """A file's destinations, and its `gather`."""
    if re.search(r":/", str(path)[2:]):
        raise UsageError(
            "an address holds secrets, so put it in a file of destinations and name the file"
        )
    try:
        settings: dict[str, Any] = tomllib.loads(read_settings(Path(path)))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line \d+", str(error))
        raise BiotrialError(f"{path} is not TOML{f' at {place[0]}' if place else ''}") from None
    sections, gather = settings.pop("destinations", None), settings.pop("gather", None)
    if settings or not isinstance(sections, dict) or not 0 < len(sections) <= MOST_DESTINATIONS:
        raise BiotrialError(
            f"{path} must hold from 1 to {MOST_DESTINATIONS} sections headed [destinations.NAME], "
            "and nothing else but gather"
        )
    found = []
    try:
        for name, own in sections.items():
            if not isinstance(own, dict) or not {"url"} <= own.keys() <= {"url", "sites"}:
                raise UsageError("each [destinations.NAME] takes a url, and may take sites")
            found.append(Destination(name, **own))
    except UsageError as error:
        raise BiotrialError(f"{path}: {error.message}") from None
    return found, None if gather is None else str(gather)
