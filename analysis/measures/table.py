"""The table of measures. Every view, requirement and metric reads it.

To add a rate, add a field to its section below, with the trials that it counts and how.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import Any

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.attacks import ATTACK_MEASURES
from biotrial.analysis.measures.distributions import Distributions
from biotrial.analysis.measures.measure import (
    COMPARISON,
    DETAIL,
    GROUPS,
    SCREEN,
    SUMMARY,
    Measure,
    Shown,
    Unit,
)
from biotrial.analysis.measures.rates import (
    ALL,
    GENUINE_OR_UNKNOWN,
    MATED,
    NON_MATED,
    RateEstimator,
)
from biotrial.analysis.measures.rows import AttemptLimit, OfflineLimit, Prediction, SearchLimit
from biotrial.schema.vocabulary import Kind

KINDS = {"enrol": "Enrolment", "verify": "Verification", "identify": "Identification"}
REJECTS, ACCEPTS, FAILS = RateEstimator.rejects, RateEstimator.accepts, RateEstimator.fta
NON_MATCHES, MATCHES = RateEstimator.non_matches, RateEstimator.matches


def measure(*stated: Any, **more: Any) -> Any:
    """A field of a section. The arguments are those of `Measure`."""
    return field(metadata={"measure": Measure(*stated, **more)})


minor = partial(measure, shown=DETAIL)
of_attempts = partial(measure, per_attempt=True)
of_comparisons = partial(of_attempts, with_bare=True, shown=DETAIL | SCREEN | COMPARISON)
of_scores = partial(of_comparisons, shown=DETAIL)
of_offline = partial(measure, trials=NON_MATED, optional=True)
rejections = partial(measure, trials=GENUINE_OR_UNKNOWN)
_LOWEST = "The lowest FNMR at any threshold with"


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    fte: Figure = measure(
        "Failure to enrol (FTE)", "People who tried to enrol on a device and never could"
    )
    fte_instances: Figure = measure(
        "Failure to enrol (FTE), by finger or eye",
        "Fingers, eyes or other instances that were tried and never enrolled",
        abbreviated="FTE of instances",
        shown=DETAIL | SCREEN,
        optional=True,
    )
    fte_transactions: Figure = measure(
        "Failed enrolment transactions",
        "Every failed try, even if the person enrolled later",
        ALL,
        REJECTS,
        shown=~COMPARISON,
        instead_of=("enrolment.fte",),
    )
    fta: Figure = of_attempts(
        "Failed enrolment attempts",
        "Attempts with no usable sample (FTA), or that the log marks only as failed",
        ALL,
        FAILS,
        abbreviated="Failed enrolment attempts",
        shown=DETAIL | GROUPS | SUMMARY,
        instead_of=("verification.fta", "identification.fta"),
    )


@dataclass(frozen=True, kw_only=True)
class Verification:
    fta: Figure = of_attempts(
        "Failure to acquire (FTA)", "Attempts that gave no usable sample", ALL, FAILS
    )
    fta_mated: Figure = of_attempts(
        "FTA, genuine attempts",
        "Only attempts that people made as themselves",
        MATED,
        FAILS,
        shown=DETAIL,
    )
    fta_first: Figure = of_attempts(
        "FTA, genuine first attempts",
        "The same, without retries",
        MATED,
        partial(FAILS, first=True),
        shown=DETAIL,
    )
    fnmr: Figure = of_comparisons(
        "False non-match rate (FNMR)",
        "Genuine samples that did not match, retries included",
        MATED,
        NON_MATCHES,
    )
    fnmr_first: Figure = of_attempts(
        "FNMR, first attempts",
        "The same, without retries",
        MATED,
        partial(NON_MATCHES, first=True),
        shown=DETAIL,
    )
    fmr: Figure = of_comparisons(
        "False match rate (FMR)", "Impostor samples that matched", NON_MATED, MATCHES
    )
    frr: Figure = measure(
        "False reject rate (FRR)",
        "Genuine transactions that were not accepted, for any cause",
        MATED,
        REJECTS,
        saying=("genuine transaction", "rejected"),
    )
    far: Figure = measure(
        "False accept rate (FAR)",
        "Impostor transactions that were accepted",
        NON_MATED,
        ACCEPTS,
        saying=("impostor transaction", "accepted"),
    )
    far_acquired: Figure = minor(
        "FAR, where a sample was taken",
        "Leaves out impostors who gave no usable sample",
        NON_MATED,
        usually="verification.far",
    )
    gfrr: Figure = minor(
        "Generalised FRR (GFRR)", "Counts people who could not enrol as rejected", MATED
    )
    gfar: Figure = minor(
        "Generalised FAR (GFAR)", "Allows for the claimed person failing to enrol", NON_MATED
    )
    gfar_both_enrolled: Figure = minor(
        "GFAR, both enrolled", "Also allows for the impostor failing to enrol", NON_MATED
    )
    rejection_rate: Figure = rejections(
        "Rejection rate",
        "Transactions not accepted, leaving out known impostors",
        heading="Rejected",
        saying=("transaction", "rejected"),
        instead_of=("verification.frr",),
        usually="verification.frr",
    )
    by_attempts: list[AttemptLimit]
    causes: dict[str, int]  # of the rejections in `frr` or, with no mated ones, `rejection_rate`
    fta_reasons: dict[str, int]
    mismatches: int  # recorded outcomes that the collection policy contradicts


@dataclass(frozen=True, kw_only=True)
class Offline:
    """Mated verifications' samples against other people's references."""

    fmr: Figure = of_offline(
        "False match rate (FMR), offline",
        "Comparisons with other people's references that matched",
        abbreviated="Offline FMR",
        per_attempt=True,
        shown=DETAIL | SCREEN,
    )
    far: Figure = of_offline(
        "False accept rate (FAR), offline",
        "Genuine transactions that another person's reference would have accepted",
        abbreviated="Offline FAR",
        saying=("offline impostor transaction", "accepted"),
        shown=~COMPARISON,
    )
    far_acquired: Figure = of_offline(
        "Offline FAR, where a sample was taken",
        "Leaves out transactions with no usable sample",
        shown=DETAIL,
        usually="offline.far",
    )
    missing_pairs: int = 0
    subjects: int = 0  # who gave a probe or a reference
    # The means over live transactions, which stop at their first accept.
    attempts_offered: float | None = None
    attempts_allowed: float | None = None
    by_attempts: list[OfflineLimit] = field(default_factory=list)
    matchers: dict[str, "Offline"] = field(default_factory=dict)  # that the log does not name


@dataclass(frozen=True, kw_only=True)
class Scores:
    eer: Figure = of_scores(
        "Equal error rate (EER)", "Where FMR and FNMR are nearest to equal", shown=~SUMMARY
    )
    eer_interpolated: Figure = of_scores(
        "EER, interpolated", "Read between the two nearest thresholds"
    )
    eer_with_failures: Figure = of_scores(
        "EER with failures", "Gives each failed capture the worst score", usually="scores.eer"
    )
    fmr100: Figure = of_scores("FNMR at FMR 1%", f"{_LOWEST} FMR at most 1%", MATED)
    fmr1000: Figure = of_scores(
        "FNMR at FMR 0.1%", f"{_LOWEST} FMR at most 0.1%", MATED, shown=DETAIL | SCREEN
    )
    zero_fmr: Figure = of_scores("FNMR with no false match", f"{_LOWEST} no false match", MATED)
    zero_fnmr: Figure = of_scores(
        "FMR with no false non-match",
        "The lowest FMR at any threshold with no false non-match",
        NON_MATED,
    )
    fnmr_at_fmr: dict[str, Figure] = of_scores(
        "FNMR at a chosen FMR",
        f"{_LOWEST} FMR at most that",
        MATED,
        shown=DETAIL | SCREEN,
        naming=lambda fmr: f"FNMR at FMR {float(fmr) * 100:g}%",
    )
    distributions: Distributions | None = None


@dataclass(frozen=True, kw_only=True)
class Identification:
    gallery_size: int | None
    gallery_basis: str
    rank: int
    threshold: float | None
    fta: Figure = of_attempts(
        "Failure to acquire (FTA), in searches",
        "Attempts that gave no usable sample",
        ALL,
        FAILS,
        abbreviated="FTA in searches",
    )
    cir: Figure = measure(  # its `errors` are the searches that succeeded
        "Correct identification (CIR)",
        "Searches by enrolled people that found them",
        MATED,
        higher_is_better=True,
        shown=DETAIL | SCREEN,
    )
    fnir: Figure = measure(
        "Missed identification (FNIR)",
        "Searches by enrolled people that missed them, for any cause",
        MATED,
        saying=("genuine search", "missed"),
    )
    fpir: Figure = measure(
        "False identification (FPIR)",
        "Searches by people not enrolled that returned someone",
        NON_MATED,
        ACCEPTS,
        saying=("impostor search", "matched to someone"),
    )
    rejection_rate: Figure = rejections(
        "Searches rejected",
        "Searches not accepted, leaving out known impostors",
        count=REJECTS,
        saying=("search", "rejected"),
        instead_of=("identification.fnir",),
        usually="identification.fnir",
    )
    cmc: list[float] = field(default_factory=list)  # from rank 1, as far as it is determined
    cmc_note: str | None = None
    by_rank: dict[str, Figure] = minor(
        "CMC",
        "Searches that listed the right person by this rank",
        MATED,
        higher_is_better=True,
        naming="Right person among the top {}".format,
    )
    by_attempts: list[SearchLimit] = field(default_factory=list)
    causes: dict[str, int] = field(default_factory=dict)  # of `fnir`, else of `rejection_rate`
    fta_reasons: dict[str, int] = field(default_factory=dict)
    predictions: list[Prediction] = field(default_factory=list)


_KIND_OF = {Enrolment: Kind.ENROL, Identification: Kind.IDENTIFY}

# By key, in the order of the JSON.
MEASURES: dict[str, Measure] = {
    key: replace(each.metadata["measure"], key=key, kind=_KIND_OF.get(section, Kind.VERIFY))
    for section in (Enrolment, Verification, Offline, Scores, Identification)
    for each in fields(section)
    if each.metadata and (key := f"{section.__name__.lower()}.{each.name}")
} | {each.key: each for each in ATTACK_MEASURES}

TIMES = {
    f"times.{word}.{statistic}": Measure(
        f"{KINDS[word]} time, {name}",
        "Of a transaction, leaving out known impostors",
        key=f"times.{word}.{statistic}",
        kind=Kind.of(word),
        unit="seconds",
        heading=f"{statistic.capitalize()} time to {word}",
    )
    for word in ("verify", "identify", "enrol")
    for statistic, name in (("mean", "mean"), ("median", "median"), ("p95", "95th percentile"))
}


THROUGHPUT = {
    key: Measure(
        name + ", accepted" * bool(part),
        meaning,
        key=key,
        unit="per hour",
        higher_is_better=True,
    )
    for part in ("", "accepted.")
    for word, name, meaning in (
        ("capacity", "Capacity per hour", "What one lane could do with no gaps"),
        ("observed", "Hourly pace while in use", "Transactions in an hour of activity"),
        ("peak", "Transactions in the busiest hour", "The most transactions in any 60 minutes"),
    )
    for key in [f"throughput.{part}{word}_per_hour"]
}


def _site(key: str, name: str, unit: Unit, meaning: str, **more: Any) -> Measure:
    return Measure(name, meaning, key=key, unit=unit, **more)


# Of a site's verifications and searches together, for a reader who has not met FTA or p95. Each key
# is a path in a `Performance`. Those shown only in detail are metrics, and in no table.
SITE = [
    _site("transactions", "Transactions", "count", "People's turns at a device, with any retries"),
    _site("attempts", "Attempts", "count", "Attempts in biometric transactions", shown=DETAIL),
    _site("fallbacks", "Fallbacks", "count", "Card or PIN transactions", shown=DETAIL),
    _site("rejection_rate", "Rejected", "rate", "Transactions that did not end in acceptance"),
    _site("fta", "Could not read", "rate", "Tries that got no usable finger or face image"),
    _site(
        "first_attempt_success",
        "Accepted first time",
        "rate",
        "Transactions that needed no retry",
        higher_is_better=True,
    ),
    _site("attempts_per_transaction", "Tries", "number", "The average tries in a transaction"),
    _site("fallback_rate", "Card or PIN", "rate", "The share of all turns made by card or PIN"),
    _site("time.median", "Typical time", "seconds", "Half of the transactions are quicker"),
    _site("time.p95", "Slow time", "seconds", "Only 1 transaction in 20 takes longer"),
    _site(
        "throughput.observed_per_hour",
        "Per hour in use",
        "per hour",
        "Transactions an hour while people keep coming",
    ),
    _site(
        "throughput.peak_per_hour",
        "Busiest hour",
        "per hour",
        "The most transactions in any 60 minutes",
    ),
    _site("utilisation", "Busy", "share", "The share of time occupied, in hours of use"),
    _site("peak_utilisation", "Busy at peak", "share", "The share occupied of the fullest hour"),
]


def measure_at(path: str) -> Measure:
    """By its path in the JSON. It raises KeyError if there is none."""
    for key, family in MEASURES.items():
        if family.naming and path.startswith(f"{key}."):
            return family.named(path.removeprefix(f"{key}."))
    return MEASURES.get(path) or THROUGHPUT.get(path) or TIMES[path]


@cache
def of_section(section: str) -> list[Measure]:
    return [each for each in MEASURES.values() if each.section == section and not each.naming]


def counted(section: str, estimator: RateEstimator) -> list[dict[str, Any]]:
    """For each group, the figures of a section that say how they are counted."""
    comparing = estimator.comparing
    columns = {
        each.field: each.count(comparing if each.with_bare else estimator, each.trials)
        for each in of_section(section)
        if each.count
    }
    return [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]


def absent(section: str, reason: str) -> dict[str, Any]:
    """The figures of a section where none can be measured."""
    return dict.fromkeys((m.field for m in of_section(section)), Figure.not_measurable(reason))


def listed(results: Any, shown: Shown) -> list[Measure]:
    """The measures of such a list, with the members of each family."""
    wanted = (each for each in MEASURES.values() if shown in each.shown)
    wanted = (each for each in wanted if not each.optional or each.of(results).measurable)
    return [member for each in wanted for member in each.members(results)]


def in_order(lists: Iterable[Iterable[Measure]]) -> list[Measure]:
    """Those of several lists, each once, in the order of the table."""
    once = {each.path: each for some in lists for each in some}
    return sorted(once.values(), key=lambda each: [*MEASURES].index(each.key))


def superseded(measure: Measure, *results: Any) -> bool:
    return any(MEASURES[key].of(each).measurable for key in measure.instead_of for each in results)


def repeats(measure: Measure, results: Any) -> bool:
    """Whether it says no more here than the measure that it usually equals."""
    if not measure.usually or not (other := MEASURES[measure.usually].of(results)).measurable:
        return False
    own = measure.of(results)
    return own == other if own.trials is None else own.trials == other.trials


def main_rates(*results: Any, shown: Shown = SUMMARY) -> list[Measure]:
    """Those by which groups are compared, where any can be measured. Errors of decision lead."""
    found = [
        measure
        for measure in MEASURES.values()
        if shown in measure.shown and not superseded(measure, *results)
        if any(measure.of(each).measurable for each in results)
    ]
    return sorted(found, key=lambda each: (each.trials == ALL, each.kind, each.trials == NON_MATED))
