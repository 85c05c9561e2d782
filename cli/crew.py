"""The commands that keep the crew."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.reading import parse_pairs
from biotrial.cli.status import by_device
from biotrial.cli.terminal import console, harmless, print_json, say, table, warn
from biotrial.schema.errors import BiotrialError, UsageError, plural, quote

if TYPE_CHECKING:
    from biotrial.api.trials import Member, Roster

Consent = Annotated[
    bool | None,
    typer.Option("--consent/--no-consent", help="Record that they gave consent, or refused it."),
]
ConsentDate = Annotated[
    str | None,
    typer.Option(metavar="YYYY-MM-DD", help="The date of their consent. The default is today."),
]
Traits = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Record a demographic, as in age_band=18-30. You can repeat this.",
    ),
]
CONSENT_WORDS = {True: "yes", False: "refused", None: ""}


def _of_file(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="From a file")


def recruit(
    trial: Trial,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A list of volunteers, in CSV or Excel.")
    ] = None,
    pseudonym: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="ID", help="Use your own code as the pseudonym. Never use a name."
        ),
    ] = None,
    consent: Consent = None,
    consent_date: ConsentDate = None,
    traits: Traits = None,
    key: Annotated[
        Path | None, _of_file("--key", "FILE", "Save the list with its pseudonyms, as CSV.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        _of_file(
            "--map",
            "NAME=COLUMN",
            "Say which column holds pseudonym, consent, consent_date or a demographic.",
        ),
    ] = None,
    date_order: Annotated[
        str | None, _of_file("--date-order", "dmy|mdy", "How to read a date such as 03/04/2026.")
    ] = None,
    encoding: Annotated[
        str | None, _of_file("--encoding", "NAME", "The text's encoding, such as cp1251.")
    ] = None,
    sheet: Annotated[
        str | None, _of_file("--sheet", "NAME", "Read this sheet of a workbook.")
    ] = None,
    as_new: Annotated[
        bool, _of_file("--as-new", None, "Add a list even though it looks like an earlier one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add one volunteer, or a list of them, under generated pseudonyms.

    Only consent and demographics are stored. The command prints which pseudonym is whose, or saves
    that with --key. It never stores it in the trial.

    Example: biotrial recruit trial.db volunteers.xlsx --key key.csv
    """
    from biotrial.api import ReadOptions, trials

    if not file:
        if key or columns:
            raise UsageError("--key and --map go with a FILE of volunteers")
        if pseudonym and any(m.pseudonym == pseudonym and m.recruited for m in trials.crew(trial)):
            raise BiotrialError(
                f"{quote(pseudonym)} is already recruited; use `biotrial crew` to change them"
            )
        person = trials.recruit(trial, pseudonym, **_stated(consent, consent_date, traits))
        print_json(_plain(person)) if as_json else say(person.pseudonym)
        _remind([person])
        return
    if pseudonym or consent is not None or consent_date or traits:
        raise UsageError(
            "--id, --consent and --set describe one person; a FILE has its own columns"
        )
    if key and (key.exists() or key.suffix.lower() != ".csv"):
        raise UsageError(f"--key needs a new file that ends in .csv, not {key}")
    read = ReadOptions(
        map=parse_pairs("--map", columns, "height=Stature"),
        date_order=date_order,
        encoding=encoding,
        sheets=[sheet] if sheet else (),
        as_new=as_new,
    )
    save = (lambda roster: roster.save_key(key)) if key else None
    _tell(trials.import_crew(trial, file, read=read, before_commit=save), key, as_json)


def _tell(roster: "Roster", key: Path | None, as_json: bool) -> None:
    people = [volunteer.member for volunteer in roster.volunteers]
    if as_json:
        print_json([{"line": v.line, **_plain(v.member)} for v in roster.volunteers])
    elif not key:
        names = [header for header in roster.left_out if "name" in header.lower()]
        _print(*roster.key(names or roster.left_out[:2]))
    new = sum(volunteer.generated for volunteer in roster.volunteers)
    warn(f"Took {plural(len(people), 'volunteer')}, and made {plural(new, 'pseudonym')}.")
    taken = (
        name if name == column else f"{name} ({column})" for name, column in roster.stored.items()
    )
    warn(f"Stored: {', '.join(taken) or 'pseudonyms only'}.")
    if roster.left_out:
        warn(f"Not stored: {', '.join(roster.left_out)}. To store one, add --map NAME=COLUMN.")
    if new:
        kept = f"{key} is" if key else "This output is"
        warn(f"{kept} the only record of who is who. Keep it safe, and apart from the trial.")
    _remind(people)


def crew(
    trial: Trial,
    subject: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="The pseudonym of the person to show or change."),
    ] = None,
    consent: Consent = None,
    consent_date: ConsentDate = None,
    traits: Traits = None,
    as_json: AsJson = False,
) -> None:
    """List the volunteers, or change one person's consent or demographics.

    Each change is noted in the diary. To remove a person, use `biotrial erase`.

    Example: biotrial crew trial.db P-7K3M-9XD2 --consent --set age_band=31-50
    """
    from biotrial.api import trials

    people = trials.crew(trial, subject)
    if consent is not None or consent_date or traits:
        if not subject:
            raise UsageError("name the person to change: biotrial crew DB ID --consent")
        people = [
            trials.recruit(trial, people[0].pseudonym, **_stated(consent, consent_date, traits))
        ]
    enrolled = trials.enrolments(trial)
    if as_json:
        more = ({"enrolled": enrolled[p.pseudonym]} if enrolled else {} for p in people)
        print_json([_plain(person) | own for person, own in zip(people, more, strict=True)])
    elif not people:
        say("The crew is empty; `biotrial recruit` adds to it.")
    else:
        names = list(dict.fromkeys(trait for person in people for trait in person.demographics))
        rows = [
            [p.pseudonym, CONSENT_WORDS[p.consent], str(p.consent_date or "")]
            + [p.demographics.get(trait, "") for trait in names]
            + ([by_device(enrolled[p.pseudonym])] if enrolled else [])
            for p in people
        ]
        _print(
            ["pseudonym", "consent", "consent date", *names] + ["enrolled"] * bool(enrolled), rows
        )


def _print(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    listing = table(*headers, left=len(headers))
    listing.columns[0].no_wrap = True
    for row in rows:
        listing.add_row(*map(harmless, row))
    console().print(listing)


def _remind(people: Sequence["Member"]) -> None:
    if count := sum(person.consent is None for person in people):
        warn(f"No consent is recorded for {count:,} of {len(people):,}; the console will ask.")


def _stated(consent: bool | None, day: str | None, traits: list[str] | None) -> dict[str, Any]:
    try:
        signed = date.fromisoformat(day) if day else None
    except ValueError:
        raise UsageError(f"--consent-date {quote(day)} should be written like 2026-05-04") from None
    consent = True if consent is None and signed else consent
    return {
        "consent": consent,
        "consent_date": signed,
        "demographics": parse_pairs("--set", traits, "age_band=31-50"),
    }


def _plain(person: "Member") -> dict[str, object]:
    return {
        "pseudonym": person.pseudonym,
        "consent": person.consent,
        "consent_date": person.consent_date and person.consent_date.isoformat(),
        "demographics": dict(person.demographics),
    }
