"""The terminals and servers to poll, and the file that lists them."""

import hashlib
import os
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import httpx

from biotrial.collector.devices.codes import Decoder, overruled
from biotrial.collector.devices.logs import DEVICES
from biotrial.schema.clock import time_zone
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.text import tidy

USER, PASSWORD = "BIOTRIAL_DEVICE_USER", "BIOTRIAL_DEVICE_PASSWORD"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TABLES = ("codes", "devices")


@dataclass(frozen=True)
class PollSource:
    """A Hikvision terminal or a BioStar 2 server. The login defaults to the environment's."""

    url: str
    format: str
    name: str = ""  # in messages; by default the device, or else the host
    device: str | None = None
    site: str | None = None
    user: str = field(default_factory=lambda: os.environ.get(USER, ""))
    password: str = field(default_factory=lambda: os.environ.get(PASSWORD, ""), repr=False)
    ca_file: Path | str | None = None
    timezone: str | None = None  # by default the plan's
    clock: str | None = None  # which is right if they disagree: the "wall" clock or the "offset"
    codes: Mapping[str, str] = field(default_factory=dict)  # the meanings of event codes
    devices: Mapping[str, str] = field(default_factory=dict)  # the names of its readers

    def __post_init__(self) -> None:
        # An address is never quoted, since it may hold a password.
        if "@" in self.url:
            raise UsageError(f"an address must not hold a login; set {USER} and {PASSWORD}")
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        is_sound = url.host and not url.query and 0 < (url.port or 1) < 2**16
        if url.scheme not in ("http", "https") or not is_sound:
            raise UsageError("an address must look like https://HOST or http://HOST:PORT")
        if self.format not in ("hikvision", "suprema"):
            raise UsageError("the format of a polled source must be hikvision or suprema")
        if self.format == "suprema" and url.scheme == "http" and url.host not in LOOPBACK:
            raise UsageError("BioStar's login sends the password itself, so it needs https")
        if not (self.user and self.password):
            raise UsageError(f"there is no login; set {USER} and {PASSWORD}")
        if self.clock not in (None, "wall", "offset"):
            raise UsageError(f"the clock must be wall or offset, and not {quote(self.clock)}")
        if self.device and self.devices:
            raise UsageError("give one device, or devices for its readers, but not both")
        if len({*self.devices.values()}) < len(self.devices):
            raise UsageError("each reader needs a name of its own")
        if self.timezone:
            time_zone(self.timezone)
        decoder_of(self)
        device = tidy(self.device or "").strip() or None
        name = self.name or device or url.netloc.decode()
        vars(self).update(url=str(url).rstrip("/"), device=device, name=name)

    def device_of(self, reader: object) -> str:
        return self.device or tidy(self.devices.get(str(reader), str(reader or ""))).strip()

    @property
    def digest(self) -> str:
        """By which the trial knows it."""
        return hashlib.sha256(f"{self.format} {self.url}".encode()).hexdigest()[:32]

    def login_mark(self, salt: str) -> bytes:
        """It shows that a login has changed, and is too short to confirm a guess at one."""
        login = repr((self.user, self.password)).encode()
        return hashlib.scrypt(login, salt=salt.encode(), n=2**12, r=8, p=1, dklen=2)


def decoder_of(source: PollSource) -> Decoder:
    return overruled(DEVICES[source.format].meaning_of, source.codes)


def refuse_repeats(sources: Sequence[PollSource]) -> None:
    """Terminals number their readers alike, so several need names."""
    terminals = [each for each in sources if each.format == "hikvision"]
    if len(terminals) > 1 and not all(each.device or each.devices for each in terminals):
        raise UsageError(
            "give each terminal a device name, or their events would be mixed together"
        )
    for what, values in {
        "address": [each.url for each in sources],
        "name": [each.name for each in sources],
        "device": [d for each in sources for d in (each.device, *each.devices.values()) if d],
    }.items():
        for value, count in Counter(values).items():
            if count > 1:
                raise UsageError(f"{count} sources have the {what} {quote(value)}")


def read_sources(path: Path | str) -> list[PollSource]:
    """From a TOML file with a table for each under `sources`, and optionally `defaults`."""
    path = Path(path)
    try:
        listed = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:  # its words may quote a part of a password
        raise UsageError(f"{path} is not valid TOML ({str(error).rpartition('(')[2]}") from None
    defaults, tables = listed.pop("defaults", {}), listed.pop("sources", None)
    is_sound = tables and isinstance(tables, dict) and not listed
    if not is_sound or not all(isinstance(each, dict) for each in (defaults, *tables.values())):
        raise UsageError(
            f"{path} must have a [sources.NAME] table for each device. The only other table "
            "allowed is [defaults]"
        )
    sources = []
    for name, own in tables.items():
        overridden = any(key.startswith("password") for key in own)
        shared = {k: v for k, v in defaults.items() if not (overridden and "password" in k)}
        try:
            sources.append(_source(name, shared | own, path.parent))
        except BiotrialError as error:
            raise UsageError(f"{path}, source {quote(name)}: ", error.message) from None
    return sources


def _source(name: str, given: dict[str, Any], folder: Path) -> PollSource:
    known = {each.name for each in fields(PollSource)} - {"name"} | {"password_env"}
    for key, value in given.items():
        if key not in known:
            raise UsageError(f"{quote(key)} is not one of {', '.join(sorted(known))}")
        is_table = isinstance(value, dict)
        texts = value.values() if is_table else [value]
        if is_table != (key in _TABLES) or not all(isinstance(text, str) for text in texts):
            raise UsageError(f"{key} must be {'a table of ' * (key in _TABLES)}text in quotes")
    if not given.keys() >= {"url", "format"}:
        raise UsageError("it needs a url and a format")
    if variable := given.pop("password_env", None):
        if not os.environ.get(variable):
            raise UsageError("the variable that password_env names is not set")
        given["password"] = os.environ[variable]
    if "ca_file" in given:
        given["ca_file"] = folder / given["ca_file"]
    if given["format"] == "hikvision" and "devices" not in given:
        given.setdefault("device", name)
    return PollSource(name=name, **given)
