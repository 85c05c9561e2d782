"""What an assessor would query in a trial's records. Only a contradiction fails the check."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.schema.errors import plural
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import (
    MICROSECONDS,
    STAND_IN,
    Caveat,
    Decision,
    Kind,
    Mated,
    Outcome,
)

EXAMPLES = 20
SLACK = MICROSECONDS  # many logs keep whole seconds
LONGEST_SECONDS = 600
ODD_RATIO = 20  # to the median time on the same device
CLOCK_OFF_SECONDS = 5
CLOCK_DRIFT_SECONDS = 2


@dataclass(frozen=True)
class Example:
    name: str  # of a transaction, a subject or a station
    device: str | None = None


@dataclass(frozen=True)
class Finding:
    code: str
    fails: bool
    count: int
    message: str
    examples: Sequence[Example] = ()


class Query(NamedTuple):
    code: str
    transactions: Mask
    message: str
    fails: bool = False


def findings(dataset: Dataset, now: int, refusers: Iterable[str] = ()) -> Iterator[Finding]:
    """`dataset` must have its keys. `refusers` are the subjects recorded as not consenting."""
    if not len(dataset.attempts):
        return
    for queries in (_results, _counts, _identities, _characteristics, _clocks, _durations):
        yield from found(dataset, queries(dataset))
    refused = set(refusers)
    codes = [code for code, name in enumerate(dataset.records.names.subjects) if name in refused]
    unconsented = np.isin(dataset.transactions.subject, codes)
    future = dataset.started > now + 3600 * MICROSECONDS
    yield from found(
        dataset,
        [
            Query("no-consent", unconsented, "made by someone recorded as not consenting"),
            Query("future-time", future, "dated in the future; the time zone may be wrong"),
        ],
    )
    yield from _lookalikes(dataset.records.names.subjects)


def found(dataset: Dataset, queries: Iterable[Query]) -> Iterator[Finding]:
    keys, devices = dataset.transactions.key, dataset.records.names.devices
    assert keys is not None
    for code, transactions, message, fails in queries:
        if count := int(np.count_nonzero(transactions)):
            examples = [
                Example(keys[row].as_py(), devices[dataset.transactions.device[row]] or None)
                for row in np.flatnonzero(transactions)[:EXAMPLES].tolist()
            ]
            text = f"{plural(count, 'transaction')} {message}"
            yield Finding(code, fails, count, text, examples)


def decisions_against_scores(dataset: Dataset) -> Iterator[Query]:
    codes = ("decision-against-score", "no-single-threshold")
    return (query for query in _results(dataset) if query.code in codes)


def _results(dataset: Dataset) -> Iterator[Query]:
    runs, rules, decision = dataset.runs, dataset.rules(Policy()), dataset.attempts.decision
    judged = known(decision) & known(dataset.score)
    judged &= runs.each_attempt(dataset.transactions.kind != Kind.ENROL.value)
    threshold, matched = runs.each_attempt(rules.threshold), decision == Decision.MATCH.value
    # A score logged on the threshold may have been rounded to it, so either decision may stand.
    above = (dataset.score > threshold) != runs.each_attempt(rules.distance)
    wrong = judged & ~np.isnan(threshold) & (dataset.score != threshold) & (above != matched)
    message = "with a decision that its score and the threshold contradict"
    yield Query("decision-against-score", runs.count(wrong) > 0, message, fails=True)
    crossed = _crossed(dataset, np.flatnonzero(judged & np.isnan(threshold)), matched)
    message = "with a decision against its score: no one threshold explains the device's decisions"
    yield Query("no-single-threshold", runs.count(crossed) > 0, message)
    hopeless = runs.count(dataset.matches() != Decision.NON_MATCH.value) == 0
    accepted = dataset.transactions.outcome == Outcome.ACCEPT.value
    baseless = accepted & hopeless & dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)
    yield Query("accept-without-match", baseless, "accepted though every attempt failed", True)
    message = "with an outcome that the policy would not give to those attempts"
    yield Query("outcome-against-policy", dataset.mismatch & ~baseless, message)


def _groups(
    dataset: Dataset, transactions: Ints, *, by_kind: bool, scale: Ints | int = 0
) -> Iterator[Ints]:
    """Places in `transactions`, in their order, for each device or each device and kind."""
    group = dataset.transactions.device[transactions] * len(Kind)
    group += dataset.transactions.kind[transactions] * by_kind
    group = group + scale * len(Kind) * len(dataset.records.names.devices)
    order = np.argsort(group, kind="stable")
    return filter(len, np.split(order, np.flatnonzero(np.diff(group[order])) + 1))


def _crossed(dataset: Dataset, rows: Ints, matched: Mask) -> Mask:
    """Attempts on the wrong side of the threshold that best explains their device's decisions."""
    crossed = np.zeros(len(matched), bool)
    owner, modality = dataset.runs.owner[rows], dataset.parts.modality
    scale = (dataset.matcher[owner] + 1) * (len(modality.names) + 1) + modality.codes[rows] + 1
    for places in _groups(dataset, owner, by_kind=True, scale=scale):
        some, sides = rows[places], []
        for sign in (1, -1):
            order = some[np.lexsort((matched[some], sign * dataset.score[some]))]
            cut = np.append(0, np.cumsum(np.where(matched[order], 1, -1))).argmin()
            sides.append(order[matched[order] != (np.arange(len(order)) >= cut)])
            if not len(sides[-1]):
                break
        crossed[min(sides, key=len)] = True
    return crossed


def _counts(dataset: Dataset) -> Iterator[Query]:
    runs, collected = dataset.runs, dataset.collected
    limit = np.array([policy.max_attempts for policy in dataset.policies])[collected]
    free = np.array([bool(policy.free_fta) for policy in dataset.policies])[collected]
    numbered = dataset.attempts.number[runs.last]
    used = numbered - free * runs.count(dataset.acquired == 0)
    yield Query("over-attempt-limit", used > limit, "with more attempts than the policy allows")
    yield Query("missing-attempts", numbered > runs.last - runs.first + 1, "with attempts missing")
    yield Query("unfinished", dataset.unfinished, "left unfinished, with no outcome")


def _identities(dataset: Dataset) -> Iterator[Query]:
    t, verifies = dataset.transactions, dataset.of_kind(Kind.VERIFY)
    named = verifies & known(t.subject) & known(t.claimed)
    impostor = named & (t.mated == Mated.YES.value) & (t.subject != t.claimed)
    yield Query("mated-impostor", impostor, "marked mated, but claiming someone else", fails=True)
    own = named & (t.mated == Mated.NO.value) & (t.subject == t.claimed)
    yield Query("non-mated-self", own, "marked non-mated, but claiming the subject's own identity")
    claims = verifies & known(t.claimed)
    enrolments = dataset.of_kind(Kind.ENROL)
    if not enrolments.any():
        if dataset.plan.evaluation != "operational":
            yield Query("no-enrolment", claims, "of verification, in a log with no enrolments")
        return
    enrolled = enrolments & (dataset.outcome == Outcome.ACCEPT.value)
    who = np.where(known(t.subject), t.subject, t.claimed)[enrolled]
    since = np.full(len(dataset.records.names.subjects) + 1, np.inf)
    np.minimum.at(since, who, np.nan_to_num(dataset.started[enrolled]))
    never = np.isinf(since[t.claimed])
    yield Query("no-enrolment", claims & never, "claiming someone who was never enrolled")
    early = claims & ~never & (dataset.started < since[t.claimed] - SLACK)
    yield Query("before-enrolment", early, "claiming someone who was only enrolled later")


def _characteristics(dataset: Dataset) -> Iterator[Query]:
    """An attempt or an enrolment that leaves its instance or modality out may be of any."""
    levels, t, owner = (
        (dataset.parts.modality, dataset.parts.instance),
        dataset.transactions,
        dataset.runs.owner,
    )
    if not any(each.names for each in levels):
        return
    enrols, acquired = dataset.of_kind(Kind.ENROL), dataset.acquired == 1
    held = (enrols & (dataset.outcome == Outcome.ACCEPT.value))[owner]
    held &= acquired | (dataset.runs.count(acquired) == 0)[owner]
    who = np.where(dataset.of_kind(Kind.VERIFY) & known(t.claimed), t.claimed, dataset.people)
    # Someone's other finger against their own reference is a non-mated trial by design.
    has_reference = (dataset.mated != 0) | (known(t.claimed) & (t.claimed != t.subject))
    asks = dataset.presentations(Kind.VERIFY, Kind.IDENTIFY) & has_reference & known(who)
    rows = np.flatnonzero((asks & np.isin(who, who[owner[held]]))[owner] & dataset.presented)

    def keys(rows: Ints | Mask, unnamed: int, instead: int) -> Ints:
        """Each part as it is named, and as the other side would have it if that named none."""
        codes = (each.codes[rows].astype(np.int64) for each in levels)
        ways = (
            (np.where(known(own), own + 2, unnamed), np.full(len(own), instead)) for own in codes
        )
        size = max(len(each.names) for each in levels) + 2
        person = who[owner[rows]].astype(np.int64)
        return np.array([(person * size + one) * size + other for one, other in product(*ways)])

    enrolled = np.isin(keys(rows, 1, 0), keys(held, 0, 1)).any(axis=0)
    lacking = np.zeros(len(t), bool)
    lacking[owner[rows[~enrolled]]] = True
    message = "with an instance or a modality that the person never enrolled"
    yield Query("no-instance-enrolment", lacking, message)


def _clocks(dataset: Dataset) -> Iterator[Query]:
    started, ended, attempts = dataset.started, dataset.ended, dataset.attempts
    overlapping, back = np.zeros((2, len(started)), bool)
    timed = np.flatnonzero(known(started) & ~dataset.repeated)
    if dataset.matchers:  # back in the order in which they were stored
        timed = timed[np.argsort(dataset.presentation[timed], kind="stable")]
    for places in _groups(dataset, timed, by_kind=False):
        rows = timed[places]
        steps = rows[1:][ended[rows[1:]] < started[rows[:-1]] - SLACK]
        # Where it happens often, the log was sorted by something other than time.
        back[steps] = len(steps) <= max(3, len(rows) // 100)
        rows = rows[np.argsort(started[rows], kind="stable")]
        busy_until = np.maximum.accumulate(ended[rows])[:-1]
        overlapping[rows[1:]] = started[rows[1:]] <= busy_until - SLACK
    yield Query("overlap", overlapping, "begun while another was under way on the same device")
    moment = np.fmin(attempts.started, attempts.ended)
    earlier = np.diff(moment, prepend=np.nan) < 0
    earlier[dataset.runs.first] = False
    back |= dataset.runs.count(earlier) > 0
    message = "timed before the attempt stored just ahead: the clock may have stepped back"
    yield Query("clock-steps-back", back, message)
    reset = dataset.has(Caveat.CLOCK_RESET) & (dataset.runs.count(known(moment)) > 0)
    yield Query("clock-reset", reset, "logged after a clock reset, and kept out of time series")


def _durations(dataset: Dataset) -> Iterator[Query]:
    seconds, timed = dataset.seconds, np.flatnonzero(known(dataset.seconds))
    usual: Floats = np.full(len(seconds), np.nan)
    for places in _groups(dataset, timed, by_kind=True):
        usual[timed[places]] = np.median(seconds[timed[places]])
    long = (seconds > LONGEST_SECONDS) | ((seconds > usual * ODD_RATIO) & (seconds > 60))
    message = (
        f"implausibly long: over {LONGEST_SECONDS // 60} minutes, or {ODD_RATIO} times the usual"
    )
    yield Query("too-long", long, message)
    short = (seconds < usual / ODD_RATIO) & (usual > 1) & (dataset.outcome <= Outcome.ACCEPT.value)
    yield Query("too-short", short, f"implausibly short: under 1/{ODD_RATIO} of the usual")


def _lookalikes(subjects: Sequence[str]) -> Iterator[Finding]:
    spellings = defaultdict(list)
    for name in subjects:
        spellings[name.casefold().lstrip("0")].append(name)
    if alike := [
        Example(" and ".join(names[:5])) for names in spellings.values() if len(names) > 1
    ]:
        message = (
            "Some pseudonyms differ only in case or leading zeros, and count as different people"
        )
        yield Finding("lookalike-subjects", False, len(alike), message, alike[:EXAMPLES])


def strangers(dataset: Dataset, crew: Container[str]) -> Iterator[Finding]:
    """Subjects who were never recruited. Those whom retention has renamed cannot be judged."""
    subjects, names = dataset.transactions.subject, dataset.records.names.subjects
    came = (names[code] for code in np.flatnonzero(np.bincount(subjects[known(subjects)])).tolist())
    if outside := [name for name in came if name not in crew and not name.startswith(STAND_IN)]:
        message = f"{plural(len(outside), 'subject')} never recruited, but counted in the figures"
        examples = [Example(name) for name in outside[:EXAMPLES]]
        yield Finding("not-recruited", False, len(outside), message, examples)


def clock_findings(offsets: Mapping[str, Sequence[float]]) -> Iterator[Finding]:
    """`offsets` holds each station's clock less the collector's, in seconds, oldest first."""
    for station, seconds in offsets.items():
        if max(seconds) - min(seconds) > CLOCK_DRIFT_SECONDS:
            code = "station-clock-drifts"
            state = f"drifts, between {min(seconds):+.0f} s and {max(seconds):+.0f} s from"
        elif abs(seconds[-1]) > CLOCK_OFF_SECONDS:
            code = "station-clock-off"
            state = f"is {abs(seconds[-1]):,.0f} s {'ahead of' if seconds[-1] > 0 else 'behind'}"
        else:
            continue
        yield Finding(
            code, False, 1, f"A station's clock {state} the collector's", [Example(station)]
        )
