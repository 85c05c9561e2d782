"""The `size` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial import api
from biotrial.cli.options import AsJson, Replaying, Selecting, parse_rate
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json, say
from biotrial.schema.errors import UsageError, plural

if TYPE_CHECKING:
    from biotrial.api.sizing import Size


def _rate(name: str, help: str) -> Any:
    return typer.Option(name, parser=parse_rate, metavar="RATE", help=help)


def size(
    frr: Annotated[
        float | None, _rate("--frr", "The limit on FRR, or on any rate that rests on one person.")
    ] = None,
    far: Annotated[float | None, _rate("--far", "The limit on FAR or FMR.")] = None,
    pilot: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="SOURCE", help="Take the next five settings from this earlier trial or log."
        ),
    ] = None,
    expected: Annotated[
        float | None,
        _rate("--expected", "The rate that you expect. The default is 0, which allows no errors."),
    ] = None,
    transactions: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many transactions each subject makes, in all or for FAR against each "
            "reference. The default is 1.",
        ),
    ] = None,
    references: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="For FAR, how many other people's references each subject tries. By default they "
            "try all.",
        ),
    ] = None,
    correlation: Annotated[
        float | None,
        typer.Option(
            metavar="R",
            help="The correlation between the results of one subject or pair. The default is 0.2.",
        ),
    ] = None,
    spread: Annotated[
        float | None,
        typer.Option(
            metavar="S",
            help="For FAR, the standard deviation of subjects' rates divided by their mean. The "
            "default is 1.",
        ),
    ] = None,
    power: Annotated[
        float,
        _rate("--power", "The chance that the test will show the rate to be within the limit."),
    ] = 0.8,
    confidence: Annotated[
        float, _rate("--confidence", "The confidence level of the upper bound.")
    ] = 0.95,
    two_sided: Annotated[
        bool, typer.Option("--two-sided", help="Take the top of a two-sided interval as the bound.")
    ] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Work out how many people and transactions a trial needs.

    Give the limit that you want to show a rate to be within, with --frr or --far.

    Example: biotrial size --frr 5% --expected 2% --transactions 5
    """
    limits = [limit for limit in (frr, far) if limit is not None]
    if len(limits) != 1:
        raise UsageError("give one limit, such as --frr 5% or --far 0.01%")
    assumed: dict[str, Any] = {
        "expected": expected,
        "transactions": transactions,
        "references": references,
        "correlation": correlation,
        "spread": spread,
    }
    found = api.size(
        limits[0],
        non_mated=far is not None,
        pilot=selecting.load(pilot, reading) if pilot else None,
        where=None if pilot else selecting.conditions(),
        policy=replaying.policy() if pilot or replaying != Replaying() else None,
        **{name: value for name, value in assumed.items() if value is not None},
        power=power,
        confidence=api.Confidence(level=confidence, sides=2 if two_sided else 1),
    )
    if as_json:
        print_json(found.to_dict())
    else:
        for line in _lines(found):
            say(line)


def _lines(found: "Size") -> Iterator[str]:
    digits = 3 if found.pilot else 10
    claim, kind = found.claim, "non-mated" if found.claim.non_mated else "mated"
    yield (
        f"To show {'FAR' if claim.non_mated else 'FRR'} at most {percent(claim.limit)} with "
        f"{percent(claim.confidence.level)} confidence "
        f"({'one' if claim.confidence.sides == 1 else 'two'}-sided):\n"
    )
    yield (
        f"  {found.subjects:,} subjects, {plural(found.transactions_each, f'{kind} transaction')} "
        f"each, {found.trials:,} in all\n"
    )
    if claim.expected:
        yield (
            f"The power is about {percent(claim.power)} if the true rate is "
            f"{percent(claim.expected, digits)} ({found.expected_errors:,.1f} errors expected),"
        )
        yield f"with a correlation of {claim.correlation:.{digits}g} between repeated trials" + (
            f"\nand a spread of {claim.spread:.{digits}g} among subjects."
            if claim.non_mated
            else "."
        )
    else:
        yield "That is for a test with no errors. To allow for some, give --expected."
    yield f"If trials were independent, {found.independent_trials:,} without an error would do."
    if claim.non_mated:
        yield (
            f"Those take {found.subjects_in_ordered_pairs:,} people in ordered pairs, "
            f"or {found.subjects_in_unordered_pairs:,} in unordered pairs."
        )
    if found.pilot:
        yield from ("", *_pilot_lines(found.pilot), "", *_cautious_lines(found))


def _pilot_lines(pilot: "api.Pilot") -> Iterator[str]:
    where = ", ".join(filter(None, (pilot.device, pilot.matcher)))
    people = f", of {plural(pilot.subjects, 'subject')}" * bool(pilot.subjects)
    yield f"The pilot{people}, with 95% intervals:"
    rate, name = pilot.rate, pilot.figure.rpartition(".")[2].upper()
    name = "Offline " * pilot.figure.startswith("offline.") + name
    value, low, high = (percent(each or 0, 3) for each in (rate.value, rate.low, rate.high))
    yield f"  {name} {value} ({rate.errors:,}/{rate.trials:,}), {low} to {high}" + (
        f"; {rate.caution}" if rate.caution else ""
    )
    for name, each in (("Correlation", pilot.correlation), ("Spread", pilot.spread)):
        if each and each.value is not None:
            ends = "" if each.low is None else f", {each.low:.2f} to {each.high:.2f}"
            yield f"  {name} {each.value:.2f}{ends}"
    yield from [f"That is {where}, which needs the largest test."] * bool(where)
    yield from pilot.notes


def _cautious_lines(found: "Size") -> Iterator[str]:
    level = percent(found.claim.power)
    if not (safer := found.cautious):
        yield f"The pilot's {level} upper bound is not clear of the limit, so a test of any size"
        yield "may have less power than that. A larger pilot would tell."
    elif safer.subjects > found.subjects:
        yield f"The true figures may be worse than the pilot's. At its {level} upper bounds"
        taken = (
            f"rate {percent(safer.claim.expected, 3)}, correlation {safer.claim.correlation:.2f}"
        )
        taken += f", spread {safer.claim.spread:.2f}" * safer.claim.non_mated
        yield f"({taken}), it takes {safer.subjects:,} subjects."


def percent(rate: float, digits: int = 10) -> str:
    return f"{float(f'{100 * rate:.{digits}g}'):.12f}".rstrip("0").rstrip(".") + "%"
