"""The `size` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial import api
from biotrial.cli.options import AsJson, parse_rate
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
    expected: Annotated[
        float, _rate("--expected", "The true rate. At 0, the test must have no errors.")
    ] = 0.0,
    transactions: Annotated[
        int, typer.Option(metavar="N", help="By each subject; for FAR, against each reference.")
    ] = 1,
    references: Annotated[
        int | None,
        typer.Option(metavar="N", help="FAR: how many others each subject tries; by default, all."),
    ] = None,
    correlation: Annotated[
        float, typer.Option(metavar="R", help="Between two trials of one subject, or of one pair.")
    ] = 0.2,
    spread: Annotated[
        float, typer.Option(metavar="S", help="FAR: the sd of subjects' own rates over the mean.")
    ] = 1.0,
    power: Annotated[float, _rate("--power", "The chance that the test shows the claim.")] = 0.8,
    confidence: Annotated[float, _rate("--confidence", "Of the upper bound.")] = 0.95,
    two_sided: Annotated[
        bool, typer.Option("--two-sided", help="The bound is the top of a two-sided interval.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """How many subjects and transactions it takes to show a rate within a limit.

    Example: biotrial size --frr 5% --expected 2% --transactions 5
    """
    limits = [limit for limit in (frr, far) if limit is not None]
    if len(limits) != 1:
        raise UsageError("give one limit, such as --frr 5% or --far 0.01%")
    found = api.size(
        limits[0],
        non_mated=far is not None,
        expected=expected,
        transactions=transactions,
        references=references,
        correlation=correlation,
        spread=spread,
        power=power,
        confidence=api.Confidence(level=confidence, sides=2 if two_sided else 1),
    )
    if as_json:
        print_json(found.to_dict())
    else:
        say("\n".join(_lines(found)))


def _lines(found: "Size") -> Iterator[str]:
    def percent(rate: float) -> str:
        return f"{100 * rate:.10f}".rstrip("0").rstrip(".") + "%"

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
            f"{percent(claim.expected)} ({found.expected_errors:,.1f} errors expected),"
        )
        spread = f" and a spread of {claim.spread:g} among subjects" if claim.non_mated else ""
        yield f"with a correlation of {claim.correlation:g} between repeated trials{spread}."
    else:
        yield "That is for a test with no errors. To allow for some, give --expected."
    yield f"Taken as independent, {found.independent_trials:,} error-free trials would do."
    if claim.non_mated:
        yield (
            f"Those take {found.subjects_in_ordered_pairs:,} people in ordered pairs, "
            f"or {found.subjects_in_unordered_pairs:,} in unordered pairs."
        )
