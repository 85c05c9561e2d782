"""Options that several commands share.

A command takes a whole group as one parameter whose type is the group's dataclass, after a `*`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from biotrial import api
from biotrial.cli.addresses import file_only, file_or_hub
from biotrial.cli.reading import Reading
from biotrial.schema.errors import BiotrialError, UsageError, quote

if TYPE_CHECKING:
    from biotrial.api.loading import Dataset

T = TypeVar("T")
Trial = Annotated[
    Path,
    typer.Argument(
        metavar="DB", parser=file_only, help="The database, such as trial.db or site.db."
    ),
]
Sources = Annotated[
    list[Any],  # of paths, or a hub
    typer.Argument(
        metavar="SOURCE...",
        parser=file_or_hub,
        help="Databases, any files that `import` reads, or a hub's postgresql:// address.",
    ),
]
TrialOrHub = Annotated[
    Any,
    typer.Argument(
        metavar="DB", parser=file_or_hub, help="The database, or a hub's postgresql:// address."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
By = Annotated[
    list[str] | None,
    typer.Option(
        "--by",
        metavar="NAME",
        help="Give the figures for each value of this column, such as device or age_band. "
        "Write A,B for each combination of two columns.",
    ),
]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each group in place of the group."""
    signature = inspect.signature(command)
    groups = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if is_dataclass(parameter.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        for member in (members[name].values() if name in groups else [parameter])
    ]

    @wraps(command)
    def call(**given: Any) -> None:
        made = {
            name: group(**{member: given.pop(member) for member in members[name]})  # type: ignore[operator]
            for name, group in groups.items()
        }
        command(**given, **made)

    call.__signature__ = signature.replace(parameters=flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call


def parse_rate(text: str) -> float:
    """A fraction such as 0.05, or a percentage such as 5%."""
    number = str(text).strip()
    try:
        return float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        raise UsageError(f"{quote(text)} is not a number such as 0.05 or 5%") from None


def option(metavar: str | None, help: str, *flags: str, panel: str, default: bool = False) -> Any:
    """With no `flags`, it is named after its field. `default` shows the default in the help."""
    return typer.Option(
        *flags, metavar=metavar, help=help, rich_help_panel=panel, show_default=default
    )


_policy = partial(option, panel="Policy")
_records = partial(option, panel="Records")
_intervals = partial(option, panel="Intervals")


@dataclass(frozen=True)
class Replaying:
    max_attempts: Annotated[
        int | None, _policy("N", "Allow this many attempts in a transaction.")
    ] = None
    threshold: Annotated[
        float | None,
        _policy("T", "Judge scores by this threshold. A score equal to it is a match."),
    ] = None
    matches: Annotated[
        int | None, _policy("K", "Accept only when this many attempts have matched.")
    ] = None
    free_fta: Annotated[
        bool | None,
        _policy(
            None,
            "Choose whether a failed capture is free, or uses up an attempt.",
            "--free-fta/--count-fta",
        ),
    ] = None
    time_limit: Annotated[
        float | None, _policy("SECONDS", "Reject a transaction that takes longer than this.")
    ] = None
    pad_blocks: Annotated[
        bool | None,
        _policy(
            None,
            "Choose whether the attack detector can block a match, or only advises.",
            "--pad-blocks/--pad-advises",
        ),
    ] = None
    must_match: Annotated[
        str | None,
        _policy(
            "any|all",
            "Choose whether any or all of the modalities must match. With one modality, this "
            "applies to its fingers or eyes.",
        ),
    ] = None
    modality_threshold: Annotated[
        list[str] | None,
        _policy("NAME=T", "Set one modality's threshold, as in face=0.5. You can repeat this."),
    ] = None
    policy_text: Annotated[
        str | None,
        _policy(
            "JSON",
            "Give these settings together as JSON, in the form of the collection_policy column.",
            "--policy",
        ),
    ] = None

    def policy(self) -> "api.Policy":
        settings, modalities = dict(vars(self)), {}
        whole = settings.pop("policy_text")
        for pair in settings.pop("modality_threshold") or ():
            name, _, number = pair.rpartition("=")
            try:
                modalities[name.strip()] = api.Modality(threshold=float(number if name else ""))
            except ValueError:
                raise UsageError(
                    f"--modality-threshold {quote(pair)} should be written like face=0.5"
                ) from None
        settings["must_match"] = self.must_match and self.must_match.lower()
        policy = api.Policy(**settings, modalities=modalities)
        try:
            return policy.over(api.Policy.from_text(whole)) if whole else policy
        except BiotrialError as error:
            raise UsageError("--policy: ", error.message) from None


@dataclass(frozen=True)
class Selecting:
    where: Annotated[
        list[str] | None,
        _records(
            "NAME=VALUE",
            "Keep only the records with this value, as in device=gate-1. Write != to leave "
            "them out instead. You can repeat this.",
        ),
    ] = None
    distance: Annotated[
        bool | None,
        _records(
            None,
            "Say whether the scores are distances (lower is a better match) or similarities.",
            "--distance/--similarity",
        ),
    ] = None
    plan: Annotated[
        Path | None, _records("FILE", "Use this plan in place of the one in the database.")
    ] = None
    comparisons: Annotated[
        list[Path] | None,
        _records(
            "FILE", "Add offline scores from a list of pairs or a matrix. You can repeat this."
        ),
    ] = None
    truth: Annotated[
        Path | None,
        _records(
            "FILE", "Read who really came to a gate from this log of badge or wristband scans."
        ),
    ] = None
    truth_window: Annotated[
        float | None,
        _records(
            "SECONDS", "The longest time that one passage of the gate can take. The default is 30."
        ),
    ] = None
    truth_offset: Annotated[
        float | None,
        _records(
            "SECONDS",
            "How far the gate's clock is ahead of the scanner's. By default it is estimated.",
        ),
    ] = None
    pad_threshold: Annotated[
        float | None,
        _records("T", "Judge the attack detector's scores (pad_score) by this threshold."),
    ] = None
    pad_higher: Annotated[
        str | None, _records("WORD", "Say whether a higher pad_score means attack or bona-fide.")
    ] = None

    def conditions(self) -> dict[str, list[str]]:
        conditions: dict[str, list[str]] = {}
        for condition in self.where or ():
            name, equals, value = condition.partition("=")
            if not (name and equals):
                raise UsageError(
                    f"--where {quote(condition)} should be written like --where visit=2"
                )
            conditions.setdefault(name.strip(), []).append(value.strip())
        return conditions

    def call(
        self, function: Callable[..., T], sources: list[Any], reading: Reading, **settings: Any
    ) -> T:
        """A function of the API that loads sources, after any questions on how to read them."""
        from biotrial.cli.asking import asking
        from biotrial.cli.how_read import tell_how_read

        settings |= vars(self) | {"where": self.conditions(), "on_read": tell_how_read}

        def read(reading: Reading) -> T:
            return function(*sources, read=reading.options(), skip_bad=reading.skip_bad, **settings)

        return asking([own for own in sources if isinstance(own, Path)], reading, read)[0]

    def load(self, sources: list[Any], reading: Reading, **settings: Any) -> "Dataset":
        return self.call(api.load, sources, reading, for_report=False, **settings)


@dataclass(frozen=True)
class Spanning:
    since: Annotated[str | None, _records("TIME", "Only the transactions from this time on.")] = (
        None
    )
    until: Annotated[str | None, _records("TIME", "Only those before this time.")] = None


@dataclass(frozen=True)
class Estimating:
    confidence: Annotated[
        str, _intervals("LEVEL", "The confidence level of the intervals. The default is 0.95.")
    ] = "0.95"
    one_sided: Annotated[
        bool,
        _intervals(
            None, "Make each end of an interval a one-sided bound at that level.", "--one-sided"
        ),
    ] = False
    bootstrap: Annotated[
        bool, _intervals(None, "Work out the intervals with the nested bootstrap.", "--bootstrap")
    ] = False
    replicates: Annotated[
        int, _intervals("N", "The number of bootstrap replicates. The default is 1000.")
    ] = 1000
    seed: Annotated[int, _intervals("N", "The bootstrap's random seed. The default is 0.")] = 0

    def settings(self) -> "api.Confidence":
        return api.Confidence(
            level=parse_rate(self.confidence),
            sides=1 if self.one_sided else 2,
            method="bootstrap" if self.bootstrap else "effective",
            replicates=self.replicates,
            seed=self.seed,
        )
