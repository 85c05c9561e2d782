"""A site of the plan: its time zone, and the days on which nobody is expected."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.plan_section import PlanSection
from biotrial.schema.text import folded

MOST_LISTED = 100  # names in an error


def _known_zone(name: str | None) -> str | None:
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{quote(name)} is not a time zone such as Europe/London") from None


def _day(typed: object) -> str:
    try:
        return date.fromisoformat(str(typed).strip()).isoformat()
    except ValueError:
        raise ValueError(f"{quote(str(typed))} is not a date such as 2026-12-24") from None


def _calendar(typed: str) -> str:
    """The codes of a country and a region, from "de-by", "DE, Bayern" or "Germany"."""
    import holidays
    from holidays.registry import COUNTRIES

    codes = {folded(name): entry[1] for entry in COUNTRIES.values() for name in entry[:3]}
    country, region = (*re.split(r"\s*[-/,:_ ]\s*", typed, maxsplit=1), "")[:2]
    if folded(whole := typed.replace(" ", "")) in codes:
        country, region = whole, ""
    if not (code := (codes | {"uk": "GB"}).get(folded(country))):
        raise ValueError(
            f"no holidays are known for {quote(typed)}; give a country's code such as AE, or a "
            "country and a region such as DE-BY"
        )
    if not region:
        return code
    calendar = holidays.country_holidays(code)
    regions = {own: own for own in calendar.subdivisions} | dict(calendar.subdivisions_aliases)
    if not (own := named(region, regions)):
        listed = ", ".join(calendar.subdivisions) or "none"
        raise ValueError(f"{code} has no region {quote(region)}; it has {listed}")
    return f"{code}-{regions[own]}"


@lru_cache(maxsize=4096)
def _holidays(calendar: str, year: int) -> frozenset[date]:
    import holidays

    country, _, region = calendar.partition("-")
    return frozenset(holidays.country_holidays(country, region or None, years=year))


ZoneName = Annotated[str | None, AfterValidator(_known_zone)]


class SiteSettings(PlanSection):
    timezone: ZoneName = None  # by default, the plan's
    holidays: Annotated[str, AfterValidator(_calendar)] | None = None
    closed: list[Annotated[str, BeforeValidator(_day)]] = Field(default=[])

    def closed_days(self, first: date, last: date) -> list[date]:
        days = set(map(date.fromisoformat, self.closed))
        if self.holidays:
            days.update(*(_holidays(self.holidays, y) for y in range(first.year, last.year + 1)))
        return sorted(day for day in days if first <= day <= last)


def named(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is meant, whatever its case."""
    return name if name in names else next((n for n in names if folded(n) == folded(name)), None)


def find_site(name: str, known: Iterable[str]) -> str:
    names = sorted(set(known))
    if (found := named(name, names)) is None:
        listed = ", ".join(map(quote, names[:MOST_LISTED])) + ", …" * (len(names) > MOST_LISTED)
        raise BiotrialError(f"no site is named {quote(name)}; the database has {listed or 'none'}")
    return found
