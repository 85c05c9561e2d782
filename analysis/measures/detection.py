"""How well attack detectors tell attacks from bona fide presentations: APCER, BPCER and the DET."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.detector import (
    ATTACK,
    BONA_FIDE,
    NO_RESPONSE,
    NO_THRESHOLD,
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
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import quote
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import Caveat, Kind

WORST = "(worst)"  # the curve of whichever species is worst at each threshold
NO_SCORES = "the log has no scores from the detector; log pad_score"
BLANKS = "some presentations have no pad_decision; log no response where the detector gave none"
UNJUDGED = "the detector's word on these presentations is not logged; log pad_decision"
NOTHING_TO_JUDGE = "some presentations have no pad_score to judge at this threshold"
UNSEEN = "the log cannot show a non-response; log pad_decision, or acquisition"
UNLABELLED = "no attack is logged, so every presentation is taken to be bona fide"
REVERSED = "attacks score as the more bona fide, so check which is higher"
POINTS = ("eer", *APCER_TARGETS)


def attack_detection(replay: Replay, confidence: Confidence) -> AttackDetection:
    if not (found := presentations(replay.dataset)):
        none = Figure.not_measurable(NO_DETECTOR)
        return AttackDetection(
            **vars(_no_points(NO_DETECTOR)),
            bpcer=none,
            bpnrr=none,
            apcer={},
            apnrr={},
            worst=WorstDetection(apcer=none),
            by_species={},
        )
    alone = replace(replay, pools_unlike=False)
    counted = _Detection(replay if len(found.detectors) > 1 else alone, confidence, found)
    species, by_species = counted.species, counted.points()
    scored = [each.settings for each in found.detectors if each.scored]
    higher, thresholds = {each.higher for each in scored}, {each.threshold for each in scored}
    points = _no_points(counted.no_curve or "")
    return AttackDetection(
        **vars(_worst_points(by_species, distance=counted.distance) if by_species else points),
        presentations=len(found.owner),
        scored=bool(scored),
        higher=higher.pop() if len(higher) == 1 else None,
        threshold=thresholds.pop() if len(thresholds) == 1 else None,
        bpcer=counted.rate("", ATTACK),
        bpnrr=counted.rate("", NO_RESPONSE),
        apcer={name: counted.rate(name, BONA_FIDE) for name in species},
        apnrr={name: counted.rate(name, NO_RESPONSE) for name in species},
        worst=_Detection(alone, confidence, found).worst(),
        by_species=by_species,
    )


def detection_curves(replay: Replay, *, corners: bool = True) -> dict[str, Curve] | str:
    """That of each species and, of several, the worst; or why there are none.

    In each, bona fide presentations are the mated side, and attacks the non-mated one.
    """
    if not (found := presentations(replay.dataset)):
        return NO_DETECTOR
    counted = _Detection(replay, Confidence(), found)
    if counted.no_curve:
        return counted.no_curve
    rankings = {name: ranking for name, _, _, ranking in counted.rankings()}
    sign, (lowest, highest) = -1 if counted.distance else 1, counted.span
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
    """Masks and rows are those of `found`. The species "" stands for bona fide presentations."""

    replay: Replay
    confidence: Confidence
    found: Presentations

    @property
    def dataset(self) -> Dataset:
        return self.replay.dataset

    @cached_property
    def species(self) -> dict[str, int]:
        return species_in(self.replay, ~self.dataset.bare)

    @cached_property
    def attack(self) -> Ints:
        return self.dataset.transactions.attack[self.found.owner]

    @cached_property
    def shown(self) -> Mask:
        return self.dataset.shows_errors[self.found.owner]

    def side(self, species: str) -> tuple[DetectionEstimator, Mask]:
        estimator = DetectionEstimator(
            self.replay, Kind.VERIFY, self.confidence, species=species, bona_fide=not species
        )
        return estimator, estimator.all[self.found.owner]

    def rate(self, species: str, error: int, among: Mask | None = None) -> Figure:
        found, (estimator, wanted) = self.found, self.side(species)
        if not estimator.logged.any():
            which = f"{quote(species)} attack" if species else "bona fide presentation"
            return Figure.not_measurable(f"no {which} was put to a detector")
        if reason := estimator.lacking(ALL)[0]:
            return Figure.not_measurable(reason)
        wanted = wanted if among is None else wanted & among
        owner, decision, logged = found.owner[wanted], found.decision[wanted], found.logged[wanted]
        verdict, why_open = (decision == error).astype(np.int8), BLANKS
        unsettled = ~known(decision)
        if error == NO_RESPONSE:
            unsettled &= ~logged  # a score is a response, however it is judged
            untold = self.dataset.has(Caveat.NO_ACQUISITIONS)[owner].all()
            if untold and not found.worded and not (verdict.any() or unsettled.any()):
                return Figure.not_measurable(UNSEEN)
        elif (unsettled & logged).any():
            why_open = self._why_unjudged(wanted)
        if unsettled.any() and not (logged & ~unsettled & (decision != NO_RESPONSE)).any():
            return Figure.not_measurable(UNJUDGED if why_open == BLANKS else why_open)
        verdict[unsettled] = UNDETERMINED
        (figure,) = estimator.share(verdict, 1, estimator.clusters(owner), why_open)
        if not species and not self.species and not known(self.dataset.mated[owner]).all():
            figure = cautioned(figure, UNLABELLED)
        if found.left_out:
            figure = cautioned(figure, "leaves out the devices that log nothing from a detector")
        return cautioned(figure, REVERSED) if error != NO_RESPONSE and self.reversed else figure

    def _why_unjudged(self, wanted: Mask) -> str:
        unjudged = wanted & self.found.logged & ~known(self.found.decision)
        detector = next(each for each in self.found.detectors if unjudged[each.rows].any())
        if detector.settings.threshold is None:
            return NO_THRESHOLD
        return (detector.doubt if detector.scored else None) or NOTHING_TO_JUDGE

    @cached_property
    def reversed(self) -> bool:
        """Whether a detector's direction is clearly at odds with what was really presented."""
        for detector in self.found.detectors:
            score, attack = self.found.score[detector.rows], known(self.attack[detector.rows])
            attacks, others = score[known(score) & attack], score[known(score) & ~attack]
            if not detector.doubt and min(len(attacks), len(others)) >= ENOUGH_SCORES:
                lower = share_lost(attacks, others)
                if (lower if detector.settings.higher == "attack" else 1 - lower) >= CLEARLY:
                    return True
        return False

    def worst(self) -> WorstDetection:
        found, attacked = self.found, known(self.attack)
        if not attacked.any():
            return WorstDetection(apcer=Figure.not_measurable(self._why_no_attacks()))
        rows = np.flatnonzero(attacked & self.shown if (attacked & self.shown).any() else attacked)
        place = np.repeat(range(len(found.detectors)), [len(each.rows) for each in found.detectors])
        rows = rows[weakest(place[rows], self.attack[rows], found.decision[rows], BONA_FIDE)]
        detector = found.detectors[place[rows[0]]]
        species = self.dataset.records.names.labels[self.attack[rows[0]]]
        return WorstDetection(
            species=species,
            device=detector.device or None,
            modality=detector.modality or None,
            apcer=self.rate(species, BONA_FIDE, place == place[rows[0]]),
        )

    def _why_no_attacks(self) -> str:
        return "no attack was put to a detector" if self.species else NO_ATTACKS

    @cached_property
    def ranked(self) -> Mask:
        """Presentations with a score, and those with no response, which stay in the totals."""
        found, scored = self.found, np.zeros(len(self.found.owner), bool)
        for detector in found.detectors:
            scored[detector.rows] = detector.scored
        ranked: Mask = scored & self.shown & (known(found.score) | (found.decision == NO_RESPONSE))
        return ranked

    @cached_property
    def no_curve(self) -> str | None:
        found, attacked = self.found, known(self.attack)
        if not (scored := [each for each in found.detectors if each.scored]):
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
        if not self.shown.any():
            return self.side("")[0].lacking(ALL)[0]
        if not attacked.any():
            return self._why_no_attacks()
        has_score = self.ranked & known(found.score)
        for noun, side in (("attack", attacked), ("bona fide", ~attacked)):
            if not (side & has_score).any():
                return f"no {noun} presentation has a score; log pad_score"
        for word in (ATTACK, BONA_FIDE):
            if (alike := found.decision == word).any() and not (alike & has_score).any():
                return "only one of the detector's decisions has scores; log every pad_score"
        return None

    @property
    def distance(self) -> bool:
        return any(
            each.scored and each.settings.higher == "attack" for each in self.found.detectors
        )

    @cached_property
    def span(self) -> tuple[float, float]:
        """The most lenient threshold, and one that no score passes, with bona fide turned high."""
        scores = self.found.score[self.ranked & known(self.found.score)]
        ranking = Ranking.of(scores, scores[:1], distance=self.distance)
        return float(ranking.mated[0]), ranking.beyond

    def rankings(self) -> Iterator[tuple[str, Comparisons, Comparisons, Ranking]]:
        """Of each species that met a detector with scores."""
        bona_fide = self._scores("", self.span[1])
        for name in self.species:
            attacks = self._scores(name, -np.inf)
            if len(attacks.scores):
                ranking = Ranking.of(bona_fide.scores, attacks.scores, distance=self.distance)
                yield name, bona_fide, attacks, ranking

    def _scores(self, species: str, harmless: float) -> Comparisons:
        """No response is never an error, so it gets a `harmless` score."""
        found, (estimator, wanted) = self.found, self.side(species)
        rows = np.flatnonzero(wanted & self.ranked)
        silent = found.decision[rows] == NO_RESPONSE
        scores = np.where(silent, -harmless if self.distance else harmless, found.score[rows])
        return Comparisons(scores, estimator.members.take(found.owner[rows]), self.dataset.pieces)

    def points(self) -> dict[str, DetectionPoints]:
        if self.no_curve:
            return {}
        unscored = int(np.count_nonzero(self.shown & ~self.ranked))
        caution = f"leaves out presentations with no pad_score ({unscored:,})" if unscored else None
        caution = REVERSED if self.reversed else caution
        points = {}
        for name, bona_fide, attacks, ranking in self.rankings():
            band = _DetectionBands(bona_fide, attacks, {0: ranking}, self.confidence, [caution])
            at_targets = {key: band.fnmr_at(target)[0] for key, target in APCER_TARGETS.items()}
            eer, _ = band.equal_error_rates()[0]
            points[name] = DetectionPoints(eer=eer, **at_targets)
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
