"""Records made ready for analysis, with every default of the attempt log worked out.

What depends on the whole source, such as the attempt limit or who enrolled, is settled here, so
that it does not change when a sample is filtered or split into groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from biotrial.analysis.walk import ACCEPTED, REJECTED, UNDETERMINED, Rules, Runs, Setting, walk
from biotrial.schema.plan import Plan
from biotrial.schema.policy import Policy
from biotrial.schema.records import (
    Attempts,
    Floats,
    Ints,
    Mask,
    Records,
    Transactions,
    is_blank,
    known,
    take,
)
from biotrial.schema.vocabulary import MICROSECONDS, UNKNOWN, Caveat, Kind, Outcome

_UNSTATED = {
    "threshold": np.nan,
    "distance": False,
    "matches": 1,
    "free_fta": False,
    "time_limit": np.inf,
    "all_attempts": False,
}
_OF_ATTEMPTS = ("acquired", "score", "elapsed")


@dataclass(frozen=True, kw_only=True)
class Sample:
    records: Records
    plan: Plan
    policies: Sequence[Policy]  # under which transactions were collected; each has a limit

    # For each attempt.
    acquired: Ints  # 1, 0 or UNKNOWN
    score: Floats  # of acquired attempts; a search's is its best candidate's
    elapsed: Floats  # microseconds from the start of its transaction to its end

    # For each transaction.
    collected: Ints  # its place in `policies`
    mated: Ints  # 1, 0 or UNKNOWN
    started: Floats  # NaN where the clock was missing or wrong
    ended: Floats
    seconds: Floats  # as recorded
    outcome: Ints  # as recorded or as its attempts show; UNKNOWN if neither settles it
    mismatch: Mask  # replaying its collection policy contradicts its recorded outcome
    partial: Mask  # a filter or a group has left out some of its attempts

    @property
    def transactions(self) -> Transactions:
        return self.records.transactions

    @property
    def attempts(self) -> Attempts:
        return self.records.attempts

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.attempts.transaction)

    def has(self, caveat: Caveat) -> Mask:
        return (self.transactions.caveats & np.int8(caveat)).astype(bool)

    def of_kind(self, *kinds: Kind) -> Mask:
        """Bona fide transactions of these kinds: attacks enter IAPAR alone."""
        wanted: Mask = np.logical_or.reduce([self.transactions.kind == k.value for k in kinds])
        return wanted & ~known(self.transactions.attack)

    def rules(self, override: Policy) -> Rules:
        """The collection policy of each transaction, overridden. Enrolments are never replayed."""
        in_use = self.policies_in_use
        stated = [policy.stated | override.stated for policy in self.policies]
        settings = {}
        for name, unstated in (_UNSTATED | {"max_attempts": 1}).items():
            values = np.array([each.get(name, unstated) for each in stated])
            values = values.astype(np.int32) if name in ("max_attempts", "matches") else values
            alike = len({str(value) for value in values[in_use]}) == 1
            settings[name] = values[in_use[0]] if alike else values[self.collected]
        return Rules(**settings)

    @cached_property
    def policies_in_use(self) -> Ints:
        """The places in `policies` of those behind verifications and searches, or of the first."""
        kind = self.transactions.kind
        recognition = (kind == Kind.VERIFY.value) | (kind == Kind.IDENTIFY.value)
        return np.flatnonzero(
            np.bincount(self.collected[recognition] if recognition.any() else [0])
        )

    def matches(self, collection: Rules, threshold: float | None = None) -> Ints:
        """Each attempt's verdict: the device's, or its score's against another `threshold`."""
        attempts, each = self.attempts, self.runs.each_attempt
        match = attempts.decision.copy()
        if not np.isnan(collection.threshold).all():
            own = self._against(each(collection.threshold), each(collection.distance))
            match = np.where(known(match), match, own)
        if not is_blank(attempts.returned):
            match = np.where(known(match), match, np.minimum(attempts.returned, 1)).astype(np.int8)
        if threshold is not None:
            # With no score, a decision holds only at the threshold at which it was made.
            unscored = np.where(each(collection.threshold == threshold), match, np.int8(UNKNOWN))
            scored = self._against(threshold, each(collection.distance))
            match = np.where(known(scored), scored, unscored)
        match[self.acquired == 0] = REJECTED
        if not known(self.acquired).all():
            # A row that only says that the person gave up is not an attempt that may have matched.
            gave_up = each(self.transactions.outcome >= Outcome.ABANDONED.value)
            match[gave_up & ~known(self.acquired)] = REJECTED
        return match

    def _against(self, threshold: Setting, distance: Setting) -> Ints:
        above, below = self.score >= threshold, self.score <= threshold
        verdict: Ints = np.where(distance, below, above).astype(np.int8) - ~(above | below)
        return verdict

    def subset(self, rows: Ints) -> Self:
        """The sample of these attempts, which must ascend."""
        records, kept = self.records.take_attempts(rows)
        columns: dict[str, Any] = {
            field.name: take(column, rows if field.name in _OF_ATTEMPTS else kept)
            for field in fields(self)
            if isinstance(column := getattr(self, field.name), np.ndarray)
        }
        lengths = np.bincount(records.attempts.transaction, minlength=len(kept))
        columns["partial"] |= lengths <= self.runs.last[kept] - self.runs.first[kept]
        return replace(self, records=records, **columns)


def prepare(records: Records, plan: Plan | None = None, *, distance: bool | None = None) -> Sample:
    """`distance` overrides the score direction that the plan and the records declare."""
    plan, attempts = plan or Plan(), records.attempts
    runs = Runs(attempts.transaction)
    shown = known(attempts.score) | known(attempts.decision) | known(attempts.returned)
    acquired = np.where(known(attempts.acquisition), attempts.acquisition, shown * np.int8(2) - 1)
    score = _scores(records)
    if (known(score) & (acquired == 0)).any():
        score = np.where(acquired == 0, np.nan, score)
    policies, collected = _collection(records, plan, runs, distance)
    unsettled = Sample(
        records=records,
        plan=plan,
        policies=policies,
        acquired=acquired,
        score=score,
        collected=collected,
        mated=records.transactions.mated,
        outcome=records.transactions.outcome,
        mismatch=np.zeros(len(collected), bool),
        partial=np.zeros(len(collected), bool),
        **_clock(records, runs),
    )
    outcome, mismatch = _outcomes(unsettled)
    return replace(unsettled, outcome=outcome, mismatch=mismatch, mated=_truth(records, outcome))


def _scores(records: Records) -> Floats:
    candidates, score = records.candidates, records.attempts.score
    if len(candidates):
        best = np.full(len(score), np.nan)
        top = candidates.rank == 1
        best[candidates.attempt[top]] = candidates.score[top]
        return np.where(known(score), score, best)
    return score


def _collection(
    records: Records, plan: Plan, runs: Runs, distance: bool | None
) -> tuple[list[Policy], Ints]:
    """Each transaction's own policy, else the plan's; with no limit, the longest of its kind."""
    transactions, names = records.transactions, records.names
    devices, kinds = max(len(names.devices), 1), len(Kind)
    lengths = records.attempts.number[runs.last]
    longest = [int(lengths[transactions.kind == kind.value].max(initial=1)) for kind in Kind]
    combination = ((transactions.policy + 1) * devices + transactions.device) * kinds
    combination += transactions.kind
    present = np.flatnonzero(np.bincount(combination))
    places: dict[Policy, int] = {}
    code = np.zeros(present.max(initial=0) + 1, np.int32)
    for number in present.tolist():
        own, device, kind = number // kinds // devices, number // kinds % devices, number % kinds
        if own:
            policy = Policy.from_text(names.policies[own - 1])
        else:
            policy = plan.policy_for(names.devices[device], Kind(kind))
        limit = policy.max_attempts or max(longest[kind], policy.matches or 1)
        policy = Policy(max_attempts=limit, distance=distance).over(policy)
        code[number] = places.setdefault(policy, len(places))
    return list(places) or [Policy(max_attempts=1)], code[combination]


def _clock(records: Records, runs: Runs) -> dict[str, Any]:
    """Times by the clock where there is one, else by adding up the attempts' durations."""
    transactions, attempts = records.transactions, records.attempts
    starts, ends = attempts.started, attempts.ended
    if not is_blank(attempts.duration):
        duration = np.round(attempts.duration * MICROSECONDS)
        starts = np.where(known(starts), starts, ends - duration)
        ends = np.where(known(ends), ends, starts + duration)
    started, ended = starts[runs.first], ends[runs.last]
    if not is_blank(transactions.started):
        started = np.where(known(transactions.started), transactions.started, started)
    if not is_blank(transactions.ended):
        ended = np.where(known(transactions.ended), transactions.ended, ended)
    elapsed, span = ends - started[runs.owner], ended - started
    # A clock that stepped back in mid-transaction measures nothing.
    elapsed[elapsed < 0], span[span < 0] = np.nan, np.nan
    if not is_blank(attempts.duration):
        total = runs.running(np.nan_to_num(duration).astype(np.int64))
        added = np.where(runs.running(np.isnan(duration)) > 0, np.nan, total)
        elapsed = np.where(known(elapsed), elapsed, added)
        span = np.where(known(span), span, added[runs.last])
    # With no duration, a transaction still happened at some moment.
    started = np.where(known(started), started, ended)
    ended = np.fmax(np.fmax(ended, starts[runs.last]), started)
    reset = transactions.caveats & np.int8(Caveat.CLOCK_RESET) != 0
    started[reset], ended[reset] = np.nan, np.nan
    return {"started": started, "ended": ended, "elapsed": elapsed, "seconds": span / MICROSECONDS}


def _outcomes(sample: Sample) -> tuple[Ints, Mask]:
    """Outcomes, with walk-aways and time-outs told from rejections; and the mismatches."""
    recorded, runs, rules = sample.transactions.outcome, sample.runs, sample.rules(Policy())
    match = sample.matches(rules)
    walked = walk(runs, sample.attempts, match, sample.acquired == 0, sample.elapsed, rules)
    finished = known(recorded) | ~sample.has(Caveat.UNFINISHED)
    verdict = walked.verdicts(rules.max_attempts, gave_up=finished)
    enrolment = sample.transactions.kind == Kind.ENROL.value
    if enrolment.any():
        enrolled = runs.count(sample.acquired == 1) > 0
        unenrolled = np.where(finished, np.int8(REJECTED), np.int8(UNDETERMINED))
        verdict = np.where(enrolment, np.where(enrolled, np.int8(ACCEPTED), unenrolled), verdict)
    mismatch = known(recorded) & known(verdict) & ((recorded == ACCEPTED) != (verdict == ACCEPTED))
    outcome = np.where(known(recorded), recorded, verdict)
    cut_short = (outcome == REJECTED) & (verdict != ACCEPTED) & ~enrolment
    in_reach = walked.possibly <= rules.max_attempts
    unused = (walked.used < rules.max_attempts) & known(sample.acquired[runs.last])
    outcome[cut_short & in_reach & unused] = Outcome.ABANDONED
    outcome[cut_short & walked.timed_out] = Outcome.TIMEOUT
    return outcome, mismatch & ~enrolment


def _truth(records: Records, outcome: Ints) -> Ints:
    """Ground truth as given, else as the identities show it. It is never assumed."""
    t = records.transactions
    named = known(t.subject) & known(t.claimed) & (t.kind == Kind.VERIFY.value)
    shown = np.where(named, t.subject == t.claimed, np.int8(UNKNOWN))
    searches = (t.kind == Kind.IDENTIFY.value) & known(t.subject)
    enrolments = (t.kind == Kind.ENROL.value) & known(t.subject) & ~known(t.attack)
    if searches.any() and enrolments.any():
        # Lanes often share a gallery, so any enrolment counts unless the person tried this one's.
        enrolled = enrolments & (outcome == ACCEPTED)
        pair = t.device.astype(np.int64) << 32 | t.subject
        here = np.isin(pair[searches], pair[enrolled])
        anywhere = np.isin(t.subject[searches], t.subject[enrolled])
        tried_here = np.isin(pair[searches], pair[enrolments])
        shown[searches] = np.where(tried_here, here, anywhere)
    return np.where(known(t.mated), t.mated, shown)
