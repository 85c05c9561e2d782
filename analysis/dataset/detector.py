"""What the attack detectors made of each presentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import ValidationError

from biotrial.analysis.dataset.dataset import Dataset, repeats
from biotrial.analysis.dataset.direction import CLEARLY, share_lost
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.pad_readings import pad_readings
from biotrial.analysis.dataset.scales import UNLIKE_SPREAD
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.pad import PadDecision
from biotrial.schema.plan import DetectorSettings, Plan
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import UNKNOWN, Kind

BONA_FIDE, ATTACK, NO_RESPONSE = (each.value for each in PadDecision)
NO_DIRECTION = Message(
    "it is not stated what a higher pad_score points to; ",
    Advice("give ", Option("pad_higher", "attack"), " or bona-fide, or "),
    "set higher under [pad] in the plan",
)
NO_THRESHOLD = Message(
    "no threshold judges pad_score; ",
    Advice("give ", Option("pad_threshold"), ", or "),
    "set threshold under [pad] in the plan, or log pad_decision",
)
CONTRADICTED = "pad_decision contradicts the stated direction of pad_score; check which is higher"


@dataclass(frozen=True, kw_only=True)
class AttackDetector:
    """That of one device and modality, as one group shows it."""

    group: int
    device: str
    modality: str
    settings: DetectorSettings  # with the direction that its decisions show, if none is stated
    rows: Ints  # its presentations, by their places in `Presentations`
    scored: bool
    doubt: str | None  # why its scores cannot be read


@dataclass(frozen=True, kw_only=True)
class Presentations:
    """The attempts that were put to a detector, group by group."""

    attempts: Ints
    owner: Ints  # the transaction of each
    decision: Ints  # a PadDecision, or UNKNOWN
    score: Floats
    logged: Mask  # it has a word or a score of its own
    groups: Groups
    worded: Mask  # the groups that have decisions, and not scores alone
    detectors: Sequence[AttackDetector]
    left_out: Mask  # those in which other verifications or searches met no detector


_KNOWN: WeakKeyDictionary[Dataset | Groups, Presentations | None] = WeakKeyDictionary()


def presentations(dataset: Dataset, groups: Groups | None = None) -> Presentations | None:
    """None where the log holds nothing from a detector. `groups` are of its transactions."""
    if (key := groups or dataset) not in _KNOWN:
        _KNOWN[key] = _found(dataset, groups or Groups.one(len(dataset.transactions)))
    return _KNOWN[key]


def _found(dataset: Dataset, groups: Groups) -> Presentations | None:
    if not (readings := pad_readings(dataset.records)):
        return None
    decision, score = readings
    owner, modality = dataset.runs.owner, dataset.parts.modality
    logged = known(decision) | known(score)
    enrolling = dataset.transactions.kind == Kind.ENROL.value
    made = ((dataset.recognition | enrolling) & ~dataset.bare)[owner] & (dataset.presented | logged)
    if dataset.repeated.any():  # the detector's word may stand in only one matcher's row
        acquisition = dataset.presentation[owner].astype(np.int64) << 32 | dataset.attempts.number
        made &= ~repeats(acquisition, ~logged, -dataset.acquired, dataset.matcher[owner])
    device = dataset.transactions.device[owner].astype(np.int64)
    device += groups.where(owner).codes * np.int64(len(dataset.records.names.devices))
    unit = device * (len(modality.names) + 1) + modality.codes + 1
    # A device may run its detector in recognition and not in enrolment, or the other way round.
    job = unit * 2 + enrolling[owner]
    watched = made & np.isin(job, np.unique(job[made & logged]))
    rows = np.flatnonzero(watched)
    if not len(rows):
        return None
    rows = rows[np.argsort(unit[rows], kind="stable")]
    decision, score, logged = decision[rows], score[rows], logged[rows]
    of_rows = groups.where(owner[rows])
    worded = of_rows.any(known(decision))
    decision[~logged & (dataset.acquired[rows] == 0)] = NO_RESPONSE
    detectors = []
    for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(unit[rows])) + 1):
        group = int(of_rows.codes[own[0]])
        detector = _detector(dataset, group, rows[own[0]], own, decision[own], score[own])
        decision[own] = _judged(detector, decision[own], score[own])
        detectors.append(detector)
    for _, some in groupby(detectors, attrgetter("group")):
        _check_one_scale([*some], score)
    return Presentations(
        attempts=rows,
        owner=owner[rows],
        decision=decision,
        score=score,
        logged=logged,
        groups=of_rows,
        worded=worded,
        detectors=detectors,
        left_out=groups.any(made & ~watched & ~enrolling[owner], owner),
    )


def _detector(
    dataset: Dataset, group: int, first: int, rows: Ints, decision: Ints, score: Floats
) -> AttackDetector:
    device = dataset.records.names.devices[dataset.transactions.device[dataset.runs.owner[first]]]
    modality = [*dataset.parts.modality.names, ""][dataset.parts.modality.codes[first]]
    settings, shown = dataset.plan.detector(device, modality), None
    flagged, passed = (score[known(score) & (decision == word)] for word in (ATTACK, BONA_FIDE))
    if len(flagged) and len(passed):
        lower = share_lost(flagged, passed)
        shown = "bona fide" if lower >= CLEARLY else "attack" if 1 - lower >= CLEARLY else None
    higher, doubt = settings.higher or shown, None
    if not higher or higher != (shown or higher):
        doubt = CONTRADICTED if higher else NO_DIRECTION
    return AttackDetector(
        group=group,
        device=device,
        modality=modality,
        settings=_directed(settings, higher),
        rows=rows,
        scored=bool(known(score).any()),
        doubt=doubt,
    )


@lru_cache
def _directed(settings: DetectorSettings, higher: str | None) -> DetectorSettings:
    return settings.model_copy(update={"higher": higher})


def _judged(detector: AttackDetector, decision: Ints, score: Floats) -> Ints:
    """Its decisions, with those that a threshold adds or overrules."""
    threshold = detector.settings.threshold
    if threshold is None:
        return decision
    if detector.settings.rejudge:
        decision = np.where(decision == NO_RESPONSE, decision, UNKNOWN)
    if detector.doubt:
        return decision
    flagged = detector.settings.flags(score)
    return np.where(known(decision) | ~known(score), decision, np.where(flagged, ATTACK, BONA_FIDE))


def _check_one_scale(detectors: list[AttackDetector], score: Floats) -> None:
    """To judge several detectors anew by one threshold is to say that they share a scale."""
    anew = [each for each in detectors if each.settings.rejudge and each.scored and not each.doubt]
    if len(anew) < 2 or len({each.settings.threshold for each in anew}) > 1:
        return
    sizes = [np.nanmax(abs(score[each.rows])) for each in anew]
    opposite = len({each.settings.higher for each in anew}) > 1
    if opposite or max(sizes) > UNLIKE_SPREAD * max(min(sizes), 1):
        raise BiotrialError(
            "One threshold cannot judge all the attack detectors, because their scores "
            f"{'run in opposite directions' if opposite else 'lie on different scales'}.",
            Advice(" Choose one with ", Option("where"), ", or give each its own in the plan."),
        )


def with_detector(plan: Plan, threshold: float | None, higher: str | None) -> Plan:
    """The plan, with these in place of what it says of any detector."""
    if threshold is None and higher is None:
        return plan
    given: dict[str, Any] = {"threshold": threshold, "higher": higher}
    try:
        settings = DetectorSettings(**given, rejudge=threshold is not None or None)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("higher",):
            raise UsageError(Option("pad_higher"), " is attack or bona-fide") from None
        raise UsageError(Option("pad_threshold"), " must be a finite number") from None

    def overruled(section: Any, **more: Any) -> Any:
        own = section.pad and section.pad.model_copy(update=settings.model_dump(exclude_none=True))
        return section.model_copy(update={"pad": own, **more})

    changed: Plan = overruled(
        plan,
        devices={name: overruled(own) for name, own in plan.devices.items()},
        modalities={name: overruled(own) for name, own in plan.modalities.items()},
    )
    return changed
