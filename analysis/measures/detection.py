"""How well attack detectors tell attacks from bona fide presentations: APCER, BPCER and the DET."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.detector import (
    ATTACK,
    BONA_FIDE,
    NO_RESPONSE,
    NO_THRESHOLD,
    AttackDetector,
    Presentations,
    presentations,
)
from biotrial.analysis.dataset.direction import CLEARLY, ENOUGH_SCORES, share_lost
from biotrial.analysis.dataset.limits import UNDETERMINED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.attacks import (
    APCER_TARGETS,
    NO_ATTACKS,
    NO_DETECTOR,
    AttackDetection,
    DetectionEstimator,
    DetectionPoints,
    WorstDetection,
    species_in,
    weakest,
)
from biotrial.analysis.measures.curves import Curve, Ranking
from biotrial.analysis.measures.det_bands import Comparisons, DetBands
from biotrial.analysis.measures.rates import ALL
from biotrial.analysis.measures.reasons import Reasons, first_of, unless, where, with_cautions
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import quote
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import Caveat, Kind

WORST = "(worst)"  # the curve of whichever species is worst at each threshold
NO_SCORES = "the log has no scores from the detector; log pad_score"
BLANKS = "some presentations have no pad_decision; log no response where the detector gave none"
UNJUDGED = "the detector's decision on these presentations is not logged; log pad_decision"
NOTHING_TO_JUDGE = "some presentations have no pad_score to judge at this threshold"
UNSEEN = "the log cannot show a non-response; log pad_decision, or acquisition"
UNLABELLED = "no attack is logged, so every presentation is taken to be bona fide"
REVERSED = "attacks score as more bona fide than real people do, so check which is higher"
POINTS = ("eer", *APCER_TARGETS)


def attack_detection(replay: Replay, confidence: Confidence) -> list[AttackDetection]:
    """Of each group."""
    none = Figure.not_measurable(NO_DETECTOR)
    unwatched = AttackDetection(
        **vars(_no_points(NO_DETECTOR)),
        bpcer=none,
        bpnrr=none,
        apcer={},
        apnrr={},
        worst=WorstDetection(apcer=none),
        by_species={},
    )
    if not (found := presentations(replay.dataset, replay.division)):
        return [unwatched] * replay.groups.size
    alone = _Detection(replace(replay, pools_unlike=False), confidence, found)
    pooled = replay.pools_unlike and len(found.detectors) > 1
    counted = _Detection(replay, confidence, found) if pooled else alone
    points, worst, counts = counted.points(), alone.worst(), found.groups.count().tolist()
    bpcer, bpnrr = (counted.rate("", error) for error in (ATTACK, NO_RESPONSE))
    apcer, apnrr = (
        {name: counted.rate(name, error) for name in counted.species}
        for error in (BONA_FIDE, NO_RESPONSE)
    )

    def of(group: int) -> AttackDetection:
        species = [name for name, has in counted.species.items() if has[group]]
        scored = [each.settings for each in counted.scored[group]]
        higher, thresholds = {each.higher for each in scored}, {each.threshold for each in scored}
        return AttackDetection(
            **vars(
                _worst_points(points[group], distance=counted.distances[group])
                if points[group]
                else _no_points(counted.no_curve[group] or "")
            ),
            presentations=counts[group],
            scored=bool(scored),
            higher=higher.pop() if len(higher) == 1 else None,
            threshold=thresholds.pop() if len(thresholds) == 1 else None,
            bpcer=bpcer[group],
            bpnrr=bpnrr[group],
            apcer={name: apcer[name][group] for name in species},
            apnrr={name: apnrr[name][group] for name in species},
            worst=worst[group],
            by_species=points[group],
        )

    return [of(group) if count else unwatched for group, count in enumerate(counts)]


def detection_curves(replay: Replay, *, corners: bool = True) -> dict[str, Curve] | str:
    """That of each species and, of several, the worst; or why there are none.

    In each, bona fide presentations are the mated side, and attacks the non-mated one.
    """
    if not (found := presentations(replay.dataset)):
        return NO_DETECTOR
    counted = _Detection(replay, Confidence(), found)
    if reason := counted.no_curve[0]:
        return reason
    rankings = {name: own[0] for name, _, _, own in counted.rankings()}
    sign, (lowest, highest) = -1 if counted.distances[0] else 1, counted.score_ranges[0]
    steps = {n: sign * each.curve(corners=corners).threshold for n, each in rankings.items()}
    # Past the scores that stand for no response, a threshold would count those as errors.
    steps = {name: np.unique(own.clip(lowest, highest)) for name, own in steps.items()}
    curves = {name: _curve([rankings[name]], own) for name, own in steps.items()}
    if len(curves) > 1:
        curves[WORST] = _curve([*rankings.values()], np.unique(np.concatenate([*steps.values()])))
    return curves


def detection_table(replay: Replay, points: int | None, *, corners: bool) -> dict[str, Any] | str:
    """Those curves end to end, as named columns."""
    found = detection_curves(replay, corners=corners or points is not None)
    if isinstance(found, str):
        return found
    tables = [
        {
            "species": name,
            "threshold": curve.threshold,
            "apcer": curve.fmr,
            "bpcer": curve.fnmr,
            "attacks_missed": curve.false_matches,
            "attacks": curve.non_mated,
            "bona_fide_flagged": curve.false_non_matches,
            "bona_fide": curve.mated,
        }
        for name, whole in found.items()
        for curve in [whole.thinned(points) if points else whole]
    ]
    return {
        column: np.concatenate([np.broadcast_to(t[column], np.shape(t["apcer"])) for t in tables])
        for column in tables[0]
    }


def _curve(rankings: list[Ranking], thresholds: Floats) -> Curve:
    """At each threshold, the counts of the species with the highest APCER."""
    sizes = np.array([len(each.non_mated) for each in rankings])
    missed = sizes[:, None] - [each.non_mated.searchsorted(thresholds) for each in rankings]
    worst, first = (missed / sizes[:, None]).argmax(axis=0), rankings[0]
    return Curve(
        threshold=0.0 - thresholds if first.distance else 0.0 + thresholds,
        false_matches=missed[worst, np.arange(len(worst))],
        false_non_matches=first.mated.searchsorted(thresholds),
        mated=len(first.mated),
        non_mated=sizes[worst],
    )


class _DetectionBands(DetBands):
    too_few = (
        "too few attacks or people to show an APCER of {}: even with none missed, the bound is {}"
    )


@dataclass(frozen=True)
class _Detection:
    """Masks and rows are those of `found`, and a list holds an item for each group.

    The species "" stands for bona fide presentations.
    """

    replay: Replay
    confidence: Confidence
    found: Presentations

    @property
    def dataset(self) -> Dataset:
        return self.replay.dataset

    def has(self, rows: Mask) -> Mask:
        return self.found.groups.any(rows)

    @cached_property
    def species(self) -> dict[str, Mask]:
        """With the groups that have each."""
        attack, wanted = self.dataset.transactions.attack, ~self.dataset.bare
        codes = species_in(self.replay, wanted).items()
        return {name: self.replay.groups.any(wanted & (attack == code)) for name, code in codes}

    @cached_property
    def attacked(self) -> Mask:
        """The groups that have any species."""
        return self.replay.groups.any(known(self.dataset.transactions.attack) & ~self.dataset.bare)

    @cached_property
    def attack(self) -> Ints:
        return self.dataset.transactions.attack[self.found.owner]

    @cached_property
    def shown(self) -> Mask:
        return self.dataset.shows_errors[self.found.owner]

    @cached_property
    def place(self) -> Ints:
        """Of each presentation's detector."""
        lengths = [len(each.rows) for each in self.found.detectors]
        return np.repeat(np.arange(len(lengths)), lengths)

    @cached_property
    def scored(self) -> list[list[AttackDetector]]:
        """The detectors that give scores."""
        found: list[list[AttackDetector]] = [[] for _ in range(self.found.groups.size)]
        for detector in self.found.detectors:
            found[detector.group] += [detector] * detector.scored
        return found

    def side(self, species: str) -> tuple[DetectionEstimator, Mask]:
        estimator = DetectionEstimator(
            self.replay, Kind.VERIFY, self.confidence, species=species, bona_fide=not species
        )
        return estimator, estimator.all[self.found.owner]

    def rate(self, species: str, error: int, among: Mask | None = None) -> list[Figure]:
        found, has, (estimator, wanted) = self.found, self.has, self.side(species)
        which = f"{quote(species)} attack" if species else "bona fide presentation"
        unmet = where(~estimator.groups.any(estimator.logged), f"no {which} was put to a detector")
        if all(reasons := first_of(unmet, estimator.lacking(ALL))):
            return unless(reasons)
        wanted = wanted if among is None else wanted & among
        verdict, unsettled = (found.decision == error).astype(np.int8), ~known(found.decision)
        why_open: Reasons = [BLANKS] * len(reasons)
        if error == NO_RESPONSE:
            unsettled &= ~found.logged  # a score is a response, however it is judged
            told = ~self.dataset.has(Caveat.NO_ACQUISITIONS)[found.owner]
            seen = found.worded | has(wanted & (told | unsettled | (verdict == 1)))
            reasons = first_of(reasons, where(~seen, UNSEEN))
        else:
            why_open = first_of(self._why_unjudged(wanted & unsettled & found.logged), why_open)
        judged = found.logged & ~unsettled & (found.decision != NO_RESPONSE)
        unjudged = [UNJUDGED if why == BLANKS else why for why in why_open]
        reasons = first_of(
            reasons, where(has(wanted & unsettled) & ~has(wanted & judged), unjudged)
        )
        verdict[unsettled] = UNDETERMINED
        clusters = estimator.clusters(found.owner[wanted])
        figures = unless(reasons, estimator.share(verdict[wanted], 1, clusters, lambda: why_open))
        if not species:
            unlabelled = has(wanted & ~known(self.dataset.mated)[found.owner]) & ~self.attacked
            figures = with_cautions(figures, where(unlabelled, UNLABELLED))
        silent = where(found.left_out, "leaves out the devices that log nothing from a detector")
        figures = with_cautions(figures, silent)
        return figures if error == NO_RESPONSE else with_cautions(figures, self.reversed)

    def _why_unjudged(self, unjudged: Mask) -> Reasons:
        """As each group's first detector with such presentations shows."""
        reasons: list[str | None] = [None] * self.found.groups.size
        for place in np.unique(self.place[unjudged])[::-1].tolist():
            detector = self.found.detectors[place]
            doubt = (detector.doubt if detector.scored else None) or NOTHING_TO_JUDGE
            reasons[detector.group] = NO_THRESHOLD if detector.settings.threshold is None else doubt
        return reasons

    @cached_property
    def reversed(self) -> Reasons:
        """Where a detector's direction is clearly at odds with what was really presented."""
        found = np.zeros(self.found.groups.size, bool)
        for detector in self.found.detectors:
            if detector.doubt or len(detector.rows) < 2 * ENOUGH_SCORES:
                continue
            score, attack = self.found.score[detector.rows], known(self.attack[detector.rows])
            attacks, others = score[known(score) & attack], score[known(score) & ~attack]
            if min(len(attacks), len(others)) >= ENOUGH_SCORES:
                lower = share_lost(attacks, others)
                if (lower if detector.settings.higher == "attack" else 1 - lower) >= CLEARLY:
                    found[detector.group] = True
        return where(found, REVERSED)

    def worst(self) -> list[WorstDetection]:
        """An attacker uses what works best, so species and detectors are never averaged."""
        found, attacked = self.found, known(self.attack)
        worst = [WorstDetection(apcer=none) for none in unless(self._why_no_attacks)]
        if not attacked.any():
            return worst
        unshown = found.groups.each_row(~self.has(attacked & self.shown))
        rows = np.flatnonzero(attacked & (self.shown | unshown))
        columns = self.place[rows], self.attack[rows], found.decision[rows]
        rows = rows[weakest(found.groups.where(rows), *columns, BONA_FIDE)]
        rows = rows[np.unique(found.groups.codes[rows], return_index=True)[1]]
        among, names = np.isin(self.place, self.place[rows]), self.dataset.records.names.labels
        rate = cache(lambda species: self.rate(species, BONA_FIDE, among))
        for place, code in zip(self.place[rows].tolist(), self.attack[rows].tolist(), strict=True):
            detector = found.detectors[place]
            worst[detector.group] = WorstDetection(
                species=names[code],
                device=detector.device or None,
                modality=detector.modality or None,
                apcer=rate(names[code])[detector.group],
            )
        return worst

    @property
    def _why_no_attacks(self) -> Reasons:
        unmet = "no attack was put to a detector"
        return [unmet if attacked else NO_ATTACKS for attacked in self.attacked.tolist()]

    @cached_property
    def ranked(self) -> Mask:
        """Presentations with a score, and those with no response, which stay in the totals."""
        found = self.found
        scored = np.array([each.scored for each in found.detectors])[self.place]
        ranked: Mask = scored & self.shown & (known(found.score) | (found.decision == NO_RESPONSE))
        return ranked

    @cached_property
    def no_curve(self) -> Reasons:
        found, attacked, has = self.found, known(self.attack), self.has
        has_score, unshown = self.ranked & known(found.score), ~has(self.shown)
        lacks = "no {} presentation has a score; log pad_score".format
        one_sided = "only one of the detector's decisions has scores; log every pad_score"
        decisions = (found.decision == word for word in (ATTACK, BONA_FIDE))
        return first_of(
            [self._why_unranked(scored) for scored in self.scored],
            where(unshown, self.side("")[0].lacking(ALL)) if unshown.any() else (),
            where(~has(attacked), self._why_no_attacks),
            where(~has(attacked & has_score), lacks("attack")),
            where(~has(~attacked & has_score), lacks("bona fide")),
            *(where(has(alike) & ~has(alike & has_score), one_sided) for alike in decisions),
        )

    def _why_unranked(self, scored: list[AttackDetector]) -> str | None:
        if not scored:
            return NO_SCORES
        if doubt := next((each.doubt for each in scored if each.doubt), None):
            return doubt
        # One threshold for all implies one scale.
        scales = {(each.modality, each.settings) for each in scored}
        shared = len(scales) == 1 and scored[0].settings.threshold is not None
        if len(scored) > 1 and (self.replay.pools_unlike or not shared):
            column = "modality" if len({each.modality for each in scored}) > 1 else "device"
            apart = "the detectors are not known to share a scale, so their scores are not pooled"
            return Message(apart, Advice("; use ", Option("by", column)))
        return None

    @cached_property
    def distances(self) -> list[bool]:
        return [any(each.settings.higher == "attack" for each in own) for own in self.scored]

    @cached_property
    def score_ranges(self) -> dict[int, tuple[float, float]]:
        """For the groups with a curve: the most lenient threshold, and one that no score passes,
        with bona fide turned high."""
        found, ranges = self.found, {}
        each = found.groups.sorted(found.score, self.ranked & known(found.score))
        for group, (scores, reason) in enumerate(zip(each, self.no_curve, strict=True)):
            if not reason:
                ends = Ranking.of(scores[:1], scores[-1:], distance=self.distances[group])
                ranges[group] = min(ends.mated.item(), ends.non_mated.item()), ends.beyond
        return ranges

    def rankings(self) -> Iterator[tuple[str, Comparisons, Comparisons, dict[int, Ranking]]]:
        """Of each species, in the groups where it met a detector with scores."""
        beyond = np.zeros(len(self.distances))
        beyond[[*self.score_ranges]] = [highest for _, highest in self.score_ranges.values()]
        bona_fide = self._scores("", beyond)
        genuine = bona_fide.spans.split(bona_fide.scores)
        for name in self.species:
            attacks = self._scores(name, np.full(len(beyond), -np.inf))
            rankings = {
                group: Ranking.of(genuine[group], own, distance=self.distances[group])
                for group, own in enumerate(attacks.spans.split(attacks.scores))
                if len(own) and group in self.score_ranges
            }
            if rankings:
                yield name, bona_fide, attacks, rankings

    def _scores(self, species: str, harmless: Floats) -> Comparisons:
        """No response is never an error, so it gets its group's `harmless` score."""
        found, (estimator, wanted) = self.found, self.side(species)
        rows, spans = found.groups.gather(wanted & self.ranked)
        harmless = spans.each_row(np.where(self.distances, -harmless, harmless))
        scores = np.where(found.decision[rows] == NO_RESPONSE, harmless, found.score[rows])
        members = estimator.members.take(found.owner[rows])
        return Comparisons(scores, members, self.dataset.pieces, spans.lengths)

    def points(self) -> list[dict[str, DetectionPoints]]:
        """By species."""
        points: list[dict[str, DetectionPoints]] = [{} for _ in self.no_curve]
        if all(self.no_curve):
            return points
        unscored = self.found.groups.count(self.shown & ~self.ranked).tolist()
        left_out = "leaves out presentations with no pad_score ({:,})".format
        cautions = first_of(self.reversed, [left_out(n) if n else None for n in unscored])
        for name, bona_fide, attacks, rankings in self.rankings():
            bands = _DetectionBands(bona_fide, attacks, rankings, self.confidence, cautions)
            at_targets = {key: bands.fnmr_at(target) for key, target in APCER_TARGETS.items()}
            for group, (eer, _) in bands.equal_error_rates().items():
                own = {key: figures[group] for key, figures in at_targets.items()}
                points[group][name] = DetectionPoints(eer=eer, **own)
        return points


def _no_points(reason: str) -> DetectionPoints:
    return DetectionPoints(**dict.fromkeys(POINTS, Figure.not_measurable(reason)))


def _worst_points(by_species: dict[str, DetectionPoints], *, distance: bool) -> DetectionPoints:
    """A threshold that holds every species to a target is that of the hardest one. Any of them may
    truly be the hardest, so the upper bound is the highest of all."""

    sign = -1 if distance else 1

    def worst(name: str) -> Figure:
        figures: list[Figure] = [getattr(own, name) for own in by_species.values()]
        hardest = max(figures, key=lambda each: (each.value, sign * (each.threshold or 0)))
        least_sure = max(figures, key=lambda each: each.high or 0)
        return replace(hardest, high=least_sure.high, caution=hardest.caution or least_sure.caution)

    return DetectionPoints(**{name: worst(name) for name in POINTS})
