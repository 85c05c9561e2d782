"""The crew: people under pseudonyms, with their consent and demographics and nothing else."""

import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date
from zoneinfo import ZoneInfo

from biotrial.collector.audit import diary
from biotrial.collector.privacy.redaction import plain, withdrawn_among
from biotrial.schema.advice import Advice, Command
from biotrial.schema.clock import now, to_datetime
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.headers import STANDARD, is_personal, key
from biotrial.schema.plan import Plan
from biotrial.schema.records import factors_text
from biotrial.schema.store.crew import has_crew, member_rows, update_member
from biotrial.schema.store.database import Database
from biotrial.schema.store.names import id_of, names_in
from biotrial.schema.store.plans import current_plan
from biotrial.schema.words import NOBODY

# No vowels, so no words; nothing that is read as another sign; no Y or Z, which a scanner swaps
# on a German keyboard. Eight of these make 78 billion pseudonyms.
ALPHABET = "23456789CDFGHJKMNPRTVWX"
LONGEST_ID = 64


@dataclass(frozen=True)
class Member:
    pseudonym: str
    consent: bool | None = None  # None: not recorded
    consent_date: date | None = None
    demographics: Mapping[str, str] = field(default_factory=dict)
    recruited: int | None = field(default=None, repr=False)  # None: known only from the log


def new_pseudonym() -> str:
    """Random, so that laptops need not agree on anything and the order of arrival is not told."""
    signs = "".join(secrets.choice(ALPHABET) for _ in range(8))
    return f"P-{signs[:4]}-{signs[4:]}"


def is_generated(name: str) -> bool:
    return re.fullmatch(f"P(-[{ALPHABET}]{{4}}){{2}}", name) is not None


def fold(name: str) -> str:
    """A name without the case and punctuation that typists and scanners vary."""
    return key(name)


def named(typed: str, people: Sequence[Member]) -> Member:
    """The one person who was meant."""
    found = [person for person in people if person.pseudonym == typed]
    found = found or [person for person in people if fold(person.pseudonym) == fold(typed)]
    if len(found) != 1:
        advice = Advice("; ", Command("crew"), " lists them")
        raise BiotrialError(f"the trial has no subject {quote(typed)}", advice)
    return found[0]


def today(plan: Plan) -> date:
    return to_datetime(now(), ZoneInfo(plan.timezone) if plan.timezone else UTC).date()


def is_crew_only(database: Database, plan: Plan) -> bool:
    """Whether all subjects should have been recruited. An operational site's users never are."""
    return plan.evaluation != "operational" and has_crew(database)


def members(database: Database) -> list[Member]:
    return [_member(*row) for row in member_rows(database)]


def member(database: Database, pseudonym: str) -> Member | None:
    return next((_member(*row) for row in member_rows(database, pseudonym)), None)


def _member(
    name: str, consent: int | None, day: str | None, traits: str | None, recruited: int | None
) -> Member:
    return Member(
        name,
        None if consent is None else bool(consent),
        date.fromisoformat(day) if day else None,
        json.loads(traits) if traits else {},
        recruited,
    )


def trait_name(name: str, plan: Plan) -> str:
    """The plan's spelling of a demographic that may be stored."""
    if is_personal(name):
        raise BiotrialError(f"{quote(name)} would identify the person, and is never stored")
    if fold(name) in STANDARD or not fold(name):
        raise BiotrialError(f"{quote(name)} cannot name a demographic; choose another name")
    planned = {fold(trait): trait for trait in plan.demographics}
    if planned and fold(name) not in planned:
        listed = ", ".join(plan.demographics)
        raise BiotrialError(f"{quote(name)} is not among the plan's demographics: {listed}")
    return planned.get(fold(name), name.strip())


def trait_level(name: str, value: str, plan: Plan) -> str:
    """The plan's spelling of a level, so that "Female" and "female" are one group."""

    def bare(text: str) -> str:
        return re.sub(r"\s", "", text.casefold()).replace("–", "-")

    levels = plan.demographics.get(name)
    if not levels or not value.strip():
        if re.search(r"\S@\S+\.\w", value):
            raise BiotrialError(f"{name} holds an email address, which is never stored")
        return value.strip()
    for level in levels:
        if bare(level) == bare(value):
            return level
    raise BiotrialError(f"{name} {quote(value)} is not one of the plan's: {', '.join(levels)}")


def checked(person: Member, plan: Plan) -> Member:
    name = person.pseudonym.strip()
    is_nobody = not fold(name) or name.lower() in NOBODY  # its attempts would have no subject
    if is_nobody or len(name) > LONGEST_ID or not name.isprintable() or "@" in name:
        raise BiotrialError(f"{quote(name)} cannot be a pseudonym; use a short code such as S001")
    # A day's grace, since a trial with no zone goes by UTC.
    if person.consent_date and (person.consent_date - today(plan)).days > 1:
        raise BiotrialError(f"the consent date {person.consent_date} is in the future")
    traits = {trait_name(trait, plan): value for trait, value in person.demographics.items()}
    levels = {trait: trait_level(trait, value, plan) for trait, value in traits.items()}
    return replace(person, pseudonym=name, demographics=levels)


def refuse_respellings(database: Database, pseudonyms: Iterable[str]) -> None:
    """Two that differ only as typists vary would be mixed up at a console, and in an erasure."""
    taken = {*names_in(database, "subjects").values()}
    spellings = {plain(name): name for name in sorted(taken)}
    for name in map(str.strip, pseudonyms):
        if name not in taken and (other := spellings.setdefault(plain(name), name)) != name:
            raise BiotrialError(
                f"{quote(name)} and {quote(other)} differ only in case or hyphens, and would be "
                f"mixed up. Write {quote(other)} for that person, or give the other a new code."
            )


def store_member(database: Database, person: Member, *, who: str | None = None) -> Member:
    """Add a person, or update what `person` states about them. An empty level removes it."""
    with database.writing():
        person = checked(person, current_plan(database))
        name = person.pseudonym
        if withdrawn_among(database, [name]):
            raise BiotrialError(f"{quote(name)} has withdrawn, and cannot be added again")
        if not (old := member(database, name)):
            id_of(database, "subjects", name)
            old = Member(name)
        consent = old.consent if person.consent is None else person.consent
        day = person.consent_date or (old.consent_date if consent == old.consent else None)
        traits = {k: v for k, v in {**old.demographics, **person.demographics}.items() if v}
        new = Member(name, consent, day, traits, old.recruited or person.recruited or now())
        stored = (consent, day and day.isoformat(), factors_text(traits) if traits else None)
        update_member(database, name, *stored, new.recruited)
        if changes := _overwritten(old, new):
            diary.note(database, f"{name}: {changes} changed", who=who)
    return new


def _overwritten(old: Member, new: Member) -> str:
    """For the diary, which gets no demographic values: it outlives a person's erasure."""
    changed = [k for k, level in old.demographics.items() if new.demographics.get(k) != level]
    if old.consent is not None and old.consent != new.consent:
        changed.append(f"consent (now {'given' if new.consent else 'refused'})")
    elif old.consent_date and old.consent_date != new.consent_date:
        changed.append("consent date")
    return ", ".join(changed)
