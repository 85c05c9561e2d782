"""Running a trial: its plan, its crew and its progress."""

from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from biotrial.collector.trials.access import read_trial, storing, write_trial
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.plan import Plan, parse_plan
from biotrial.schema.profiles import load_profile
from biotrial.schema.store.plans import Revision as Revision
from biotrial.schema.store.plans import (
    current_plan,
    plan_text,
    read_plan_file,
    revisions,
    store_plan,
    stored_profile,
)

if TYPE_CHECKING:
    from biotrial.collector.files.options import ReadOptions
    from biotrial.collector.session.crew import Member as Member
    from biotrial.collector.session.roster import Roster as Roster
    from biotrial.collector.session.status import Debt as Debt
    from biotrial.collector.session.status import Status as Status
    from biotrial.collector.session.work_sums import Work as Work


def _sound_plan(path: Path) -> str:
    """Its text. What would fail only at the first attempt, or in the analysis, fails now."""
    text = read_plan_file(path)
    plan = parse_plan(text)
    try:
        _check_names(plan)
        if plan.requirements or plan.profile:
            from biotrial.analysis.requirement_terms import measures_of

            for requirement in plan.requirements:
                measures_of(requirement)
        if plan.profile:
            load_profile(plan.profile)
    except BiotrialError as error:
        raise BiotrialError(f"{path}: ", error.message) from None
    return text


def _profile_of(plan: str) -> str | None:
    """It is kept with the plan, so that a report can tell if its file is edited."""
    name = parse_plan(plan).profile
    return load_profile(name).model_dump_json(exclude_defaults=True) if name else None


def _check_names(plan: Plan) -> None:
    from biotrial.collector.session.crew import fold, trait_name
    from biotrial.schema.headers import STANDARD

    traits = {fold(trait_name(name, plan)) for name in plan.demographics}
    for name in plan.factors:
        if fold(name) in STANDARD or not fold(name):
            raise BiotrialError(f"{quote(name)} is a column of the attempt log, not a factor")
        if fold(name) in traits:
            raise BiotrialError(f"{quote(name)} is both a factor and a demographic")


def create_trial(trial: Path | str, plan: Path | str | None = None) -> None:
    text = _sound_plan(Path(plan)) if plan else None
    with storing(trial, must_be_new=True) as database:
        if text is not None:
            store_plan(database, text, profile=_profile_of(text))


def amend_plan(
    trial: Path | str, plan: Path | str, *, why: str, who: str | None = None
) -> Revision | None:
    """Put a plan file in force. None if it is the plan already."""
    from biotrial.collector.audit.corrections import signature, stated

    text, who, why = _sound_plan(Path(plan)), signature(who), stated(why, Option("why"))
    with write_trial(trial) as database, database.writing():
        profile = _profile_of(text)
        if text == plan_text(database) and stored_profile(database) in (None, profile):
            return None
        store_plan(database, text, who=who, why=why, profile=profile)
        return revisions(database)[-1]


def plan_revisions(trial: Path | str) -> list[Revision]:
    """Oldest first; the last is in force."""
    with read_trial(trial) as database, database.reading():
        return revisions(database)


def recruit(
    trial: Path | str,
    pseudonym: str | None = None,
    *,
    consent: bool | None = None,
    consent_date: date | None = None,
    demographics: Mapping[str, str] | None = None,
    who: str | None = None,
) -> "Member":
    """Add a person, by default under a new pseudonym, or update one who is in the trial.

    Consent that is newly given or refused is dated today unless `consent_date` says otherwise.
    """
    from biotrial.collector.session.crew import (
        Member,
        member,
        new_pseudonym,
        refuse_respellings,
        store_member,
        today,
    )

    with write_trial(trial) as database, database.writing():
        name = pseudonym or new_pseudonym()
        if pseudonym:
            refuse_respellings(database, [pseudonym])
        if consent is not None and consent != (member(database, name) or Member(name)).consent:
            consent_date = consent_date or today(current_plan(database))
        person = Member(name, consent, consent_date, demographics or {})
        return store_member(database, person, who=who)


def import_crew(
    trial: Path | str,
    file: Path | str,
    *,
    read: "ReadOptions | None" = None,
    before_commit: "Callable[[Roster], object] | None" = None,
) -> "Roster":
    """Add everyone in a CSV file or workbook, or nobody. The result says who got which pseudonym.

    If `before_commit` fails, as in saving that key, nobody is added.
    """
    from biotrial.collector.files.options import ReadOptions
    from biotrial.collector.session.crew import members, refuse_respellings, store_member
    from biotrial.collector.session.roster import read_roster, repeats_earlier_list

    read = read or ReadOptions()
    with write_trial(trial) as database, database.writing():
        roster = read_roster(Path(file), current_plan(database), read)
        if not read.as_new and (size := repeats_earlier_list(roster, members(database))):
            raise BiotrialError(
                f"{roster.source} looks like a list of {size:,} people who are already in the "
                "crew. Add newcomers to the key, with an empty pseudonym, and give that file "
                "instead.",
                Advice(" If these are all new people, add ", Option("as_new", True), "."),
            )
        refuse_respellings(database, (each.member.pseudonym for each in roster.volunteers))
        for volunteer in roster.volunteers:
            store_member(database, volunteer.member)
        if before_commit:
            before_commit(roster)
    return roster


def crew(trial: Path | str, subject: str | None = None) -> "list[Member]":
    """Everyone whom the trial names, in order of arrival; or the one meant by `subject`."""
    from biotrial.collector.session.crew import members, named

    with read_trial(trial) as database, database.reading():
        people = members(database)
    return [named(subject, people)] if subject else people


def enrolments(trial: Path | str) -> dict[str, dict[str, list[str]]] | None:
    """The instances and modalities that each person has enrolled on each device, if it has any."""
    from biotrial.collector.session import status as measured

    with read_trial(trial) as database:
        return measured.enrolments(database)


def status(trial: Path | str) -> "Status":
    """Progress against the plan, who still owes what, and the crew's make-up."""
    from biotrial.collector.session import status as measured

    with read_trial(trial) as database:
        return measured.status(database)
