"""The plan as a trial stores it: every revision is kept, and the latest is in force."""

import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.clock import now, to_datetime
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.plan import LONGEST_PLAN, Plan, parse_plan
from biotrial.schema.store.database import Database
from biotrial.schema.store.views.zones import add_offsets
from biotrial.schema.vocabulary import Kind

_UNLISTED = " "  # no plan has a device of this name, since names are tidied
parsed = lru_cache(maxsize=8)(parse_plan)  # every live attempt asks


def read_settings(path: Path) -> str:
    """The text of a TOML file, cut just past the length that a plan may have."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(LONGEST_PLAN + 1)
    except UnicodeDecodeError:
        raise BiotrialError(f"{path} is not UTF-8 text; save it again as UTF-8") from None


def read_plan_file(path: Path) -> str:
    """The text of a sound plan."""
    text = read_settings(path)
    if not parse_plan(text, str(path)).model_fields_set:
        advice = Advice("; ", Command("init"), " writes a plan with ", Option("write_plan"))
        raise BiotrialError(f"{path} holds no settings", advice)
    return text


def plan_text(database: Database) -> str | None:
    text: str | None = database.value("SELECT text FROM plans ORDER BY recorded DESC, uid LIMIT 1")
    return text


def stored_profile(database: Database) -> str | None:
    query = "SELECT profile FROM plans ORDER BY recorded DESC, uid LIMIT 1"
    profile: str | None = database.value(query)
    return profile


def current_plan(database: Database) -> Plan:
    """The plan in force; an empty one if the trial has none."""
    return parsed(plan_text(database) or "")


def site_timezone(database: Database) -> str | None:
    """The plan's; or else that of its sites or of the imports' local times, if they all agree."""
    zones = _planned_zones(current_plan(database)) or _imported_zones(database)
    return zones.pop() if len(zones) == 1 else None


def _planned_zones(plan: Plan) -> set[str]:
    of_sites = {site.timezone for site in plan.sites.values() if site.timezone}
    return {plan.timezone} if plan.timezone else of_sites


def _imported_zones(database: Database) -> set[str]:
    query = "SELECT DISTINCT timezone FROM sources WHERE timezone NOT NULL AND withdrawn IS NULL"
    return {zone for (zone,) in database.execute(query)}


def store_plan(
    database: Database,
    text: str,
    *,
    who: str | None = None,
    why: str | None = None,
    profile: str | None = None,
) -> None:
    """`profile` is the one that it names, as JSON."""
    parse_plan(text)
    with database.writing():
        # It must come last even if another laptop's clock ran ahead of this one.
        latest = database.value("SELECT coalesce(max(recorded), 0) FROM plans")
        database.execute(
            "INSERT INTO plans (uid, recorded, who, why, text, profile, late) "
            "VALUES (?, ?, ?, ?, ?, ?, EXISTS (SELECT 1 FROM attempts))",
            (uuid.uuid4().hex, max(now(), latest + 1), who, why, text, profile),
        )
        derive_for_views(database)


def derive_for_views(database: Database) -> None:
    """Write what the views need of the plan and the zones. Call whenever `plans` has changed."""
    plan = current_plan(database)
    zone = None  # which leaves it to the imports
    if _planned_zones(plan):
        zone = site_timezone(database) or "UTC"
    database.execute("DELETE FROM planned_devices")
    insert = "INSERT INTO planned_devices (device, site, policy, timezone) VALUES (?, ?, ?, ?)"
    for name in (None, *sorted({"", *plan.devices})):
        device = _UNLISTED if name is None else name
        with suppress(UsageError):  # its rules may be sound only for the devices that it lists
            policy = plan.policy_for(device, Kind.VERIFY)
            site = plan.sole_site if name is None else plan.site_of(device)
            database.execute(insert, (name, site, policy.text, zone))
    database.execute("DELETE FROM zone_offsets")
    for each in sorted({zone} if zone else _imported_zones(database)):
        add_offsets(database, each)


@dataclass(frozen=True)
class PlanChange:
    setting: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Revision:
    number: int
    recorded: datetime
    who: str | None
    why: str | None
    text: str
    changes: list[PlanChange]  # from the revision before

    @property
    def plan(self) -> Plan:
        return parsed(self.text)


def revisions(database: Database) -> list[Revision]:
    """Oldest first."""
    rows = database.execute(
        "SELECT recorded, who, why, text, profile FROM plans ORDER BY recorded, uid DESC"
    )
    found: list[Revision] = []
    earlier = ""
    for recorded, who, why, text, profile in rows:
        changes = changes_between(parsed(found[-1].text if found else ""), parsed(text))
        if (
            found
            and found[-1].plan.profile == parsed(text).profile
            and earlier not in ("", profile)
        ):
            changes.append(
                PlanChange("profile", json.loads(earlier), json.loads(profile or "null"))
            )
        earlier = profile or ""
        found.append(Revision(len(found) + 1, to_datetime(recorded), who, why, text, changes))
    return found


def changes_between(old: Plan, new: Plan) -> list[PlanChange]:
    before, after = dict(_settings(old.model_dump())), dict(_settings(new.model_dump()))
    changes = (PlanChange(name, before.get(name), after.get(name)) for name in before | after)
    return [change for change in changes if change.old != change.new]


def _settings(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if name == "requirements" and not prefix:
            value = {str(number): each for number, each in enumerate(value, 1)}
        if isinstance(value, dict):
            if prefix == "devices.":  # it may have no settings, and still come or go
                yield prefix + name, "listed"
            yield from _settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
