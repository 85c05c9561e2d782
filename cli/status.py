"""The `status` command."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import starmap
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import console, harmless, print_json, say, table
from biotrial.schema.errors import plural

if TYPE_CHECKING:
    from biotrial.api.trials import Debt, Status, Work

SHOWN = 10
MOST_DEVICES = 50
BAR = 20


def status(
    trial: Trial,
    everyone: Annotated[bool, typer.Option("--all", help="List all people and devices.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how far a trial has got, and what each volunteer still has to do.

    It shows no results, so an operator who reads it stays blind to them. To see how a working site
    is doing, use `biotrial monitor`.

    Example: biotrial status trial.db
    """
    from biotrial.api import trials

    found = trials.status(trial)
    if as_json:
        # Not `asdict`, which would copy every debt on every device.
        lists = {"work": [*map(vars, found.work)], "owing": [*map(vars, found.owing)]}
        print_json(vars(found) | lists)
        return
    most = None if everyone else SHOWN
    _headline(found, most)
    _work(found, most and MOST_DEVICES)
    _owing(found, most)
    _make_up(found)


def _headline(found: "Status", most: int | None) -> None:
    def listed(label: str, names: list[str]) -> None:
        if names:
            more = ", …" if most and len(names) > most else ""
            console().print(harmless(f"{label} ({len(names):,}): {', '.join(names[:most])}{more}"))

    if found.name:
        console().print(harmless(found.name), style="bold")
    planned = f" of {found.planned_subjects:,} planned" if found.planned_subjects else ""
    begun = found.subjects - found.complete - found.not_started
    say(
        f"{plural(found.subjects, 'subject')}{planned}: {found.complete:,} complete, "
        f"{begun:,} under way, {found.not_started:,} not started."
    )
    if not found.scheduled:
        say("The plan has no [schedule], so each person is to enrol and then be verified once.")
        say("This is the progress of a test with volunteers. For a site, run `biotrial monitor`.")
    if found.withdrawn:
        say(f"Withdrawn and erased: {found.withdrawn:,}")
    listed("No consent recorded", found.no_consent)
    listed("Refused consent, so not counted", found.refused_consent)
    for device, names in found.failed_to_enrol.items():
        listed(f"Failed to enrol{f' on {device}' if device else ''}", names)
    for device, instances in found.failed_instances.items():
        for instance, names in instances.items():
            listed(f"Could not enrol the {instance}{f' on {device}' if device else ''}", names)
    if found.open_transactions:
        say(f"{plural(found.open_transactions, 'transaction')} left open; see `biotrial console`.")


def _work(found: "Status", most: int | None) -> None:
    devices = [*dict.fromkeys(work.device for work in found.work)]
    shown = {*devices[:most]}
    rows = [work for work in found.work if work.device in shown]
    if hidden := len(devices) - len(shown):
        rows += _of_all_devices(found.work)
    listing = table("Device", "Task", "", "Done", "Planned", "", left=3)
    device = None
    for work in rows:
        share = work.done / work.planned if work.planned else 0
        listing.add_row(
            harmless(work.device) if work.device != device else "",
            harmless(work.title),
            ("█" * int(share * BAR)).ljust(BAR, "░"),
            f"{work.done:,}",
            f"{work.planned:,}",
            f"{100 * work.done // work.planned}%" if work.planned else "",
        )
        device = work.device
    console().print("", listing)
    if hidden:
        say(f"The table leaves out {plural(hidden, 'device')}; --all lists them.")


def _of_all_devices(rows: list["Work"]) -> Iterator["Work"]:
    tasks: dict[str, list[Work]] = {}
    for work in rows:
        tasks.setdefault(work.title, []).append(work)
    for own in tasks.values():
        done, planned = sum(work.done for work in own), sum(work.planned for work in own)
        yield replace(own[0], device="All devices", done=done, planned=planned)


def _owing(found: "Status", most: int | None) -> None:
    if not found.owing:
        return
    listing = table("Still owing", "Visit", "Transactions", left=3)
    listing.columns[0].no_wrap = listing.columns[1].no_wrap = True
    for debt in found.owing[:most]:
        visit = f"{debt.visit} of {found.visits}" if debt.visit else "none yet"
        listing.add_row(harmless(debt.subject), visit, harmless(_debts(debt, most)))
    console().print("", listing)
    if most and len(found.owing) > most:
        say(f"and {len(found.owing) - most:,} more; --all lists them.")


def _debts(debt: "Debt", most: int | None) -> str:
    def words(task: str, count: int) -> str:
        return task if task.startswith("enrolment") else f"{count} {task}"

    return by_device({on: starmap(words, own.items()) for on, own in debt.owes.items()}, most)


def by_device(lists: Mapping[str, Iterable[str]], most: int | None = None) -> str:
    """Devices with the same list share a line."""
    devices: dict[str, list[str]] = {}
    for device, listed in lists.items():
        devices.setdefault(", ".join(listed), []).append(device)
    lines = []
    for what, on in devices.items():
        more = f" and {len(on) - most:,} more" if most and len(on) > most else ""
        lines.append(f"{', '.join(on[:most])}{more}: {what}".removeprefix(": "))
    return "\n".join(lines)


def _make_up(found: "Status") -> None:
    if not (found.make_up and found.subjects):
        return
    listing = table("Make-up", "", "People", "", left=2)
    for trait, levels in found.make_up.items():
        for place, (level, count) in enumerate(levels.items()):
            share = f"{count / found.subjects:.0%}"
            listing.add_row("" if place else harmless(trait), harmless(level), f"{count:,}", share)
    console().print("", listing)
