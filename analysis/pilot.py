"""The size of a test, from what a pilot shows of its rate and of how errors cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf, sqrt
from typing import Any

import numpy as np

from biotrial.analysis.analyze import check_scores
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.offline import offline_estimator
from biotrial.analysis.measures.rates import NON_MATED
from biotrial.analysis.measures.table import MEASURES
from biotrial.analysis.percentages import percent
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.analysis.replay.searches import mated_verdict
from biotrial.analysis.requirements import each_system
from biotrial.analysis.sections import AnalysisOptions, Sections
from biotrial.analysis.uncertainty.clusters import ASSUMED_CORRELATION, SubjectClusters
from biotrial.analysis.uncertainty.correlation import (
    Estimate,
    Tallies,
    correlation,
    relative_variance,
)
from biotrial.analysis.uncertainty.crossed import Crossing
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.analysis.uncertainty.intervals import Confidence, Estimates, Precision, Trials, rate
from biotrial.analysis.uncertainty.sizing import MOST_EACH, Claim, Pilot, Size, size_for
from biotrial.analysis.wording import counts_text
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, known
from biotrial.schema.vocabulary import Kind

MOST_OFFLINE = 20_000_000
FEW_ERRORS = 10  # so few usually fall on different people, however errors cluster
# The first of these that a pilot can measure.
_RATES = {
    False: ("verification.frr", "identification.fnir", "verification.fnmr"),
    True: ("verification.far", "offline.far", "verification.fmr"),
}


def size_from_pilot(dataset: Dataset, policy: Policy, stated: Mapping[str, Any]) -> Size:
    """`stated` holds fields of a `Claim`, which stand whatever the pilot shows.

    Each device and matcher must meet a requirement by itself, so the size is that of the neediest.
    """
    claim = Claim(**stated)
    check_scores(dataset, policy)
    found, reasons = [], list[str]()
    systems = each_system(replay(dataset, policy), matchers=dataset.several_matchers)
    for device, matcher, part in systems:
        sections = Sections.of(part, Confidence(), AnalysisOptions())
        measures = [MEASURES[key] for key in _RATES[claim.non_mated]]
        if measure := next((each for each in measures if each.of(sections).measurable), None):
            found.append(
                _Evidence(measure, measure.of(sections), _trials(part, measure), device, matcher)
            )
        elif part.dataset.recognition.any() or not reasons:
            reasons.insert(0, measures[0].of(sections).why)
    if not found:
        raise BiotrialError(
            f"the pilot gives no {'FAR' if claim.non_mated else 'FRR'}: ", reasons[0]
        )
    sizes = [each.size(claim, stated) for each in found]
    cautious = max((each.cautious for each in sizes), key=lambda it: it.subjects if it else inf)
    return replace(max(sizes, key=lambda each: each.subjects), cautious=cautious)


def _trials(part: Replay, measure: Measure) -> Trials:
    """Undetermined ones are errors, as they are against a requirement."""
    if measure.section == "offline":
        return _offline_trials(part)
    estimator, non_mated = measure.estimator(part), measure.trials == NON_MATED
    if measure.per_attempt:
        rows = np.flatnonzero(estimator.attempts_of(measure.trials) & (part.dataset.acquired == 1))
        verdict, owners = part.match[rows], part.dataset.runs.owner[rows]
    else:
        owners = np.flatnonzero(estimator.mask(measure.trials))
        verdict = (part.verdict if non_mated else mated_verdict(part, 1))[owners]
    people = estimator.people[owners]
    paired = non_mated and estimator.kind == Kind.VERIFY
    others = part.dataset.transactions.claimed[owners] if paired else None
    errors = verdict != (REJECTED if non_mated else ACCEPTED)
    return Trials(errors, people, others, part.dataset.pieces.among(people, others))


def _offline_trials(part: Replay) -> Trials:
    estimator = offline_estimator(part, Confidence())
    assert not isinstance(estimator, str)
    if estimator.clusters.crossing.total > MOST_OFFLINE:
        raise BiotrialError(
            f"a pilot may have up to {MOST_OFFLINE:,} offline transactions",
            Advice("; take a part of it with ", Option("where")),
        )
    crossed, present = estimator.crossed, estimator.clusters.present
    _, accepted = crossed.accepted(estimator.every, crossed.rules.max_attempts)
    tried, errors = (_by_pair(each, present) for each in (estimator.clusters.crossing, accepted))
    pairs = np.repeat(np.arange(len(tried)), tried)
    turn = np.arange(len(pairs)) - (np.cumsum(tried) - tried)[pairs]
    pieces = estimator.clusters.pieces.item()
    return Trials(turn < errors[pairs], *np.divmod(pairs, len(present)), pieces)


def _by_pair(crossing: Crossing, present: Ints) -> Ints:
    """Its count for each ordered pair of these people."""
    counts = crossing.offered[present] @ crossing.meets[:, present]
    pairs = present.searchsorted(crossing.people), present.searchsorted(crossing.others)
    within = np.isin(crossing.people, present) & np.isin(crossing.others, present)
    np.add.at(counts, (pairs[0][within], pairs[1][within]), crossing.change[within])
    np.fill_diagonal(counts, 0)
    whole: Ints = counts.astype(np.int64).ravel()
    return whole


@dataclass(frozen=True)
class _Evidence:
    measure: Measure
    figure: Figure
    trials: Trials
    device: str | None
    matcher: str | None

    def bound(self, level: float) -> float:
        """On the rate of people like the pilot's. The test's own bound allows for the rest."""
        trials = self.trials
        clusters = SubjectClusters.of(trials.people, trials.others, trials.pieces)
        failed = clusters.failures(trials.values != 0)
        found = Precision(Estimates(clusters, failed, 1 - level, 2), 0)
        return found.high(found.rate)

    @property
    def undetermined(self) -> str:
        """Says how many of its errors only may be, if any."""
        if not (count := self.figure.undetermined):
            return ""
        said = (
            f"{count:,} undetermined trials are counted as errors, as they are when a requirement "
            "is judged"
        )
        if self.measure.section != "offline":
            return Message(f"{said}: ", self.figure.reason or "", ".")
        listing = Command("pairs", "DB --missing")
        return Message(f"{said}: some pairs have no score.", Advice(" ", listing, " lists them."))

    def size(self, claim: Claim, stated: Mapping[str, Any]) -> Size:
        trials, tallies, notes = self.trials, Tallies.of(self.trials), list[str]()
        seen = rate(trials.values != 0, trials.people, trials.others, Confidence(), trials.pieces)
        if self.undetermined:
            notes.append(self.undetermined)
            seen = cautioned(seen, f"with {self.figure.undetermined:,} undetermined")
        named = tallies.trials.sum() >= len(self.trials.values) / 2 and self.trials.pieces == 1
        # A pilot that was lucky costs more power than one that was unlucky gains.
        likely: dict[str, Any] = {"expected": self.bound(0.5)}
        cautious: dict[str, Any] = {"expected": self.bound(claim.power)}
        shown = {}
        if "expected" not in stated:
            few = "so few errors" if seen.errors else "no error"
            notes.append(
                "The size uses the pilot's 50% upper bound, which is the rate that would give "
                f"{few} half the time."
            )
        if named:
            likely |= self._design(tallies)
        else:
            notes.append(
                "The pilot does not say who made its trials, so its interval may be too narrow."
            )
        for name, each in [*_CLUSTERING.items()][: 1 + claim.non_mated]:
            estimate = tallies.estimate(each.statistic) if named else None
            shown[name], likely[name], cautious[name] = each.taken(estimate, seen, claim.power)
            if name not in stated and (doubt := shown[name].reason or shown[name].caution):
                notes.append(f"The {name} is taken to be {likely[name]:.2g}, as {doubt}.")
        found = self._size_at(likely | dict(stated), seen)
        try:
            safer = size_for(replace(found.claim, **cautious | dict(stated)))
        except UsageError:  # the pilot leaves open that the rate is over the limit
            safer = None
        pilot = Pilot(
            figure=self.measure.key,
            device=self.device,
            matcher=self.matcher,
            subjects=tallies.people,
            rate=seen,
            notes=notes,
            **shown,
        )
        return replace(found, pilot=pilot, cautious=safer)

    def _design(self, tallies: Tallies) -> dict[str, Any]:
        """Transactions and references, as a `Claim` counts them."""
        people, others, total = self.trials.people, self.trials.others, tallies.trials.sum()
        if others is None:
            return {"transactions": min(round(total / tallies.people), MOST_EACH)}
        named = known(people) & known(others)
        claims = len(np.unique(people[named].astype(np.int64) << 32 | others[named]))
        references = round(claims / len(np.unique(people[named])))
        # Those who failed to enrol leave gaps in a pilot that sets everyone against everyone.
        crossed = len(tallies.trials) >= 0.8 * tallies.people * (tallies.people - 1) / 2
        crossed &= claims > 1.5 * len(tallies.trials)
        return {
            "transactions": min(round(total / claims), MOST_EACH),
            "references": None if crossed else references,
        }

    def _size_at(self, claimed: dict[str, Any], seen: Figure) -> Size:
        if claimed["expected"] >= claimed["limit"]:
            where = ", ".join(filter(None, (self.device, self.matcher)))
            fault = (
                "is not under"
                if (seen.value or 0) >= claimed["limit"]
                else "is too uncertain to be shown to be under"
            )
            raise BiotrialError(
                f"the pilot's {self.measure.short}{f' on {where}' * bool(where)}, "
                f"{percent(seen.value or 0)} ({counts_text(seen)}), {fault} the limit, so no test "
                "size can be worked out from it",
                Message(". Its ", self.undetermined) if self.undetermined else Advice("."),
                Advice(" To size for another rate, give ", Option("expected")),
                Advice("; to leave it out, use ", Option("where")) if where else "",
            )
        return size_for(Claim(**claimed))


@dataclass(frozen=True)
class _Clustering:
    """One measure of how errors cluster."""

    statistic: Callable[[Tallies], float]
    scale: Callable[[float], float]  # from the statistic to the setting of a `Claim`
    usual: float
    high: float

    def taken(
        self, estimate: Estimate | None, rate: Figure, level: float
    ) -> tuple[Figure, float, float]:
        """What the pilot shows, the value to size by, and a cautious value."""
        if estimate is None:
            return Figure.not_measurable("the pilot cannot measure it"), self.high, self.high

        def at(chance: float) -> float:
            return self.scale(estimate.quantile(chance))

        value = at(0.5)
        if (rate.errors or 0) < FEW_ERRORS:
            few = Figure(
                value=value,
                caution=f"it is uncertain, because there are fewer than {FEW_ERRORS} errors",
            )
            return few, max(value, self.usual), max(at(level), self.high)
        method = "the jackknife, leaving out people"
        return Figure(value=value, low=at(0.025), high=at(0.975), method=method), value, at(level)


_CLUSTERING = {
    "correlation": _Clustering(
        correlation, partial(min, 1.0), Claim.correlation, ASSUMED_CORRELATION
    ),
    "spread": _Clustering(relative_variance, lambda v: min(sqrt(v), 100), Claim.spread, 2.0),
}
