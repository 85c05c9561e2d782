"""Error rates of searches, the cumulative match characteristic, and predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from math import expm1, log1p
from typing import Any, NamedTuple

import numpy as np

from biotrial.analysis.dataset.candidates import ABSENT
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import ACCEPTED, NEVER, REJECTED, UNDETERMINED
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import (
    ALL,
    GENUINE_OR_UNKNOWN,
    MATED,
    NON_MATED,
    RateEstimator,
)
from biotrial.analysis.measures.reasons import first_of, unless, where, with_cautions
from biotrial.analysis.measures.rows import Prediction, SearchLimit
from biotrial.analysis.measures.table import Identification, Verification, absent, counted
from biotrial.analysis.measures.verification import causes
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.replay.searches import Searches
from biotrial.analysis.uncertainty.derived import combined, complement
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.records import Ints, known
from biotrial.schema.vocabulary import Kind

RANKS_LISTED = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
NO_IDENTITIES = "the log does not say whose search returned whom; log subject and candidates"
BY_RANK_ALONE = "by rank alone, as there is no threshold or decision"
ALL_ACQUIRED = Figure(value=0.0, low=0.0, high=0.0)  # the FTA of acquired samples
PAST_THE_LIST = "some ranks lie past the stored list; log longer candidate lists"


class Cumulative(NamedTuple):
    shares: list[float]  # from rank 1, as far as they are determined
    note: str | None
    by_rank: dict[str, Figure]


def identification(
    replay: Replay, confidence: Confidence, rank: int, gallery_size: int | None
) -> list[Identification]:
    """Of each group."""
    estimator = RateEstimator(replay, Kind.IDENTIFY, confidence)
    reasons = estimator.lacking_at(ALL, 1)
    given = [(gallery_size, "as given")] * len(reasons)
    galleries = given if gallery_size else _galleries(estimator)
    rates = counted("identification", estimator)
    rest = [{}] * len(reasons) if all(reasons) else _of_searches(estimator, Searches(replay, rank))

    @cache  # most logs have no searches, and their groups share this
    def without(reason: str, fta: Figure, size: int | None, basis: str) -> Identification:
        figures = absent("identification", reason)
        figures.update(fta=fta, by_rank={}, threshold=None)
        return Identification(
            gallery_size=size, gallery_basis=basis, rank=rank, cmc_note=reason, **figures
        )

    return [
        without(reason, own["fta"], size, basis)
        if reason
        else Identification(gallery_size=size, gallery_basis=basis, rank=rank, **own, **more)
        for reason, (size, basis), own, more in zip(reasons, galleries, rates, rest, strict=True)
    ]


def _of_searches(estimator: RateEstimator, searches: Searches) -> list[dict[str, Any]]:
    """The fields that the table of measures does not count."""
    columns = zip(
        _thresholds(estimator),
        _fnir(estimator, searches, searches.verdict),
        cumulative_matches(estimator),
        _by_attempts(estimator, searches),
        _causes(estimator, searches),
        estimator.fta_reasons(),
        strict=True,
    )
    return [
        {"threshold": threshold, "cir": complement(fnir), "fnir": fnir}
        | {"cmc": cmc.shares, "cmc_note": cmc.note, "by_rank": cmc.by_rank}
        | {"by_attempts": limits, "causes": why, "fta_reasons": reasons}
        for threshold, fnir, cmc, limits, why, reasons in columns
    ]


def _thresholds(estimator: RateEstimator) -> list[float | None]:
    """That of each group's searches, if they have just one."""
    replay, threshold = estimator.replay, estimator.replay.rules.threshold
    if not np.ndim(threshold):
        return [None if np.isnan(threshold) else float(threshold)] * replay.groups.size
    each = replay.dataset.runs.each_attempt(threshold)
    ordered, spans = replay.attempt_groups.ordered(each, estimator.attempts_of(ALL))
    least, most = (spans.reduce(end, ordered, np.nan).tolist() for end in (np.minimum, np.maximum))
    return [low if low == high else None for low, high in zip(least, most, strict=True)]


def _galleries(estimator: RateEstimator) -> list[tuple[int | None, str]]:
    dataset, groups = estimator.replay.dataset, estimator.groups
    group, device = groups.distinct(dataset.transactions.device, estimator.logged)
    searched = Spans(np.bincount(group, minlength=groups.size)).split(device)
    gallery = cache(partial(_gallery, dataset))
    return [gallery(*own.tolist()) for own in searched]


def _gallery(dataset: Dataset, *searched: int) -> tuple[int | None, str]:
    names, devices = dataset.records.names.devices, dataset.plan.devices
    used = [names[code] for code in searched]
    if not used or (used == [""] and len(devices) == 1):
        used = [*devices]
    sizes = {devices[name].gallery_size if name in devices else None for name in used} or {None}
    if len(sizes) > 1:
        return None, "it differs between devices"
    if size := sizes.pop():
        return size, "from the plan"
    if dataset.lists.gallery:
        # Reports and programs go by its first two words.
        return dataset.lists.gallery, "at least: the people enrolled or listed in the log"
    return None, Message(
        "not recorded", Advice("; give ", Option("gallery_size"), ", or gallery_size in the plan")
    )


def _fnir(
    estimator: RateEstimator, searches: Searches, verdict: Ints, limit: int | None = None
) -> list[Figure]:
    if all(reasons := estimator.lacking(MATED)):
        return unless(reasons)
    replay, dataset = estimator.replay, estimator.replay.dataset
    attempts = estimator.attempts_of(MATED)
    returning = attempts & (replay.match != REJECTED)
    ranked = replay.any_attempt(returning & known(dataset.mate_rank))
    reasons = first_of(reasons, where(replay.any_attempt(returning) & ~ranked, NO_IDENTITIES))
    figures = unless(reasons, estimator.of_transactions(MATED, verdict, REJECTED, limit=limit))
    alone = where(replay.any_attempt(searches.by_rank_alone & attempts), BY_RANK_ALONE)
    past = searches.rank > dataset.lists.longest
    return [
        replace(figure, reason=PAST_THE_LIST) if past and figure.undetermined else with_caution
        for figure, with_caution in zip(figures, with_cautions(figures, alone), strict=True)
    ]


def _by_attempts(estimator: RateEstimator, searches: Searches) -> list[list[SearchLimit]]:
    limits = estimator.limits()
    found: list[list[SearchLimit]] = [[] for _ in limits]
    for limit in sorted(set().union(*limits)):
        returned = estimator.replay.verdicts_at(limit)
        columns = (
            _fnir(estimator, searches, searches.verdicts_at(limit), limit),
            estimator.of_transactions(NON_MATED, returned, ACCEPTED, limit=limit),
            estimator.of_transactions(GENUINE_OR_UNKNOWN, returned, REJECTED, limit=limit),
        )
        for rows, own, fnir, fpir, rejected in zip(found, limits, *columns, strict=True):
            if limit in own:
                rows.append(
                    SearchLimit(max_attempts=limit, fnir=fnir, fpir=fpir, rejection_rate=rejected)
                )
    return found


def _causes(estimator: RateEstimator, searches: Searches) -> list[dict[str, int]]:
    replay = estimator.replay
    missed = estimator.mated & (searches.verdict == REJECTED)
    wrong = replay.groups.count(missed & (replay.verdict != REJECTED)).tolist()
    found = causes(replay, missed | estimator.users_of_each & ~estimator.mated)
    return [
        dict(sorted([*own.items(), ("wrong identity", count)], key=lambda p: (-p[1], p[0])))
        if count
        else own
        for own, count in zip(found, wrong, strict=True)
    ]


def cumulative_matches(estimator: RateEstimator, ranks: Sequence[int] = ()) -> list[Cumulative]:
    """On first attempts. A search that returned nobody, or gave no sample, misses at every rank."""
    dataset = estimator.replay.dataset
    wanted = estimator.mated & (dataset.attempts.number[dataset.runs.first] == 1)
    rows, spans = estimator.groups.gather(wanted)
    first = dataset.runs.first[rows]
    place, length = dataset.mate_rank[first], dataset.attempts.returned[first]
    unlisted = where(spans.where(known(place) & (length > 0)).lengths == 0, NO_IDENTITIES)
    if all(reasons := first_of(estimator.lacking(MATED), unlisted)):
        return [Cumulative([], reason, {}) for reason in reasons]
    empty = (length == 0) | (~known(length) & (dataset.matches()[first] == REJECTED))
    # The last rank at which each search's result is known.
    reach = np.where(empty | (place > ABSENT), NEVER, np.where(known(place), length, 0))
    clusters = estimator.clusters(rows)

    def at(rank: int) -> list[Figure]:
        verdict = np.where(reach < rank, UNDETERMINED, (place > ABSENT) & (place <= rank))
        return estimator.share(verdict, REJECTED, clusters, PAST_THE_LIST)

    missed = {n: at(n) for n in ranks or [n for n in RANKS_LISTED if n <= length.max()]}
    longest, reached = spans.reduce(np.maximum, length), spans.reduce(np.minimum, reach)
    nobody = spans.where(empty & (dataset.acquired[first] != 0)).lengths

    def of(group: int) -> Cumulative:
        own, last = place[spans.slices[group]], int(min(longest[group], reached[group]))
        cmc = np.cumsum(np.bincount(own[own > ABSENT], minlength=last + 1)[1 : last + 1])
        notes = []
        if last < longest[group]:
            notes.append(
                f"it stops at rank {last}, as the mate's rank is not known in every search"
            )
        if nobody[group]:
            notes.append(f"searches that returned nobody ({nobody[group]:,}) miss at every rank")
        listed = (n for n in missed if ranks or n <= longest[group])
        by_rank = {str(n): complement(missed[n][group]) for n in listed}
        return Cumulative((cmc / len(own)).tolist(), "; ".join(notes) or None, by_rank)

    return [Cumulative([], why, {}) if why else of(group) for group, why in enumerate(reasons)]


def predictions(
    found: Identification, verified: Verification, sizes: Sequence[int]
) -> list[Prediction]:
    """For the gallery that was searched and for other `sizes`, from verification rates if there
    are any, else by scaling the first attempts of the searches."""
    own = [found.gallery_size] if found.gallery_size else []
    if verified.fmr.measurable and verified.fnmr.measurable:
        fta, rates = verified.fta, "FTA, FNMR and FMR"
        if not fta.measurable:
            fta, rates = ALL_ACQUIRED, "FNMR and FMR, of acquired samples"
        fnir = combined(lambda fta, fnmr: fta + (1 - fta) * fnmr, fta, verified.fnmr)
        return [
            Prediction(
                gallery_size=size,
                fnir=_predicted(fnir),
                fpir=_predicted(combined(partial(_fpir, size), fta, verified.fmr)),
                basis=f"predicted from the verification rates {rates}",
            )
            for size in sorted({*own, *sizes})
        ]
    once = next((each for each in found.by_attempts if each.max_attempts == 1), None)
    lacking = Figure.not_measurable(
        "it needs verifications with FNMR and FMR, or searches in a gallery of known size"
    )
    # With no threshold, every miss is to someone else in the gallery, so it grows with the gallery.
    closed_set = BY_RANK_ALONE in (found.fnir.caution or "")
    fta, of = (found.fta, "") if found.fta.measurable else (ALL_ACQUIRED, ", of acquired samples")
    return [
        Prediction(
            gallery_size=size,
            fnir=_predicted(once.fnir) if once and own and not closed_set else lacking,
            fpir=_predicted(combined(partial(_scaled, size / own[0]), once.fpir, fta))
            if once and own
            else lacking,
            basis=f"predicted from the first attempts of the searches{of}",
        )
        for size in sorted(set(sizes))
    ]


def _fpir(size: float, fta: float, fmr: float) -> float:
    return (1 - fta) * (-expm1(size * log1p(-fmr)) if fmr < 1 else 1.0)


def _scaled(growth: float, fpir: float, fta: float) -> float:
    return _fpir(growth, fta, fpir / (1 - fta)) if fta < 1 else 0.0


def _predicted(figure: Figure) -> Figure:
    if not figure.measurable:
        return figure
    kept = ("value", "low", "high", "at_least", "at_most", "reason")
    stated = {name: getattr(figure, name) for name in kept}
    return Figure(**stated, method="a prediction for one attempt, not a count")
