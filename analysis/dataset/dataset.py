"""Records made ready for analysis, with every default of the attempt log worked out.

What depends on the whole source, such as the attempt limit or who enrolled, is settled here, so
that it does not change when a data set is filtered or split into groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, Self

import numpy as np

from biotrial.analysis.dataset.candidates import (
    ABSENT,
    Lists,
    describe_lists,
    identified,
    is_uncut,
    read_lists,
    with_empty_lists,
)
from biotrial.analysis.dataset.clock import TransactionTimes
from biotrial.analysis.dataset.defaults import bare_comparisons, collection_policies, truth
from biotrial.analysis.dataset.groups import tally
from biotrial.analysis.dataset.limits import (
    ACCEPTED,
    REJECTED,
    UNDETERMINED,
    AttemptIndex,
    ReplayRules,
    Setting,
    walk,
)
from biotrial.analysis.dataset.numbers import NumericFactors
from biotrial.analysis.dataset.pad_readings import flagged_attempts
from biotrial.analysis.dataset.parts import Parts, parts_of
from biotrial.analysis.dataset.pieces import Pieces
from biotrial.analysis.dataset.species import with_species_joined
from biotrial.schema.factors import Levels
from biotrial.schema.matchers import judgements
from biotrial.schema.pad import has_pad_result
from biotrial.schema.plan import Plan
from biotrial.schema.policy import Policy
from biotrial.schema.records import (
    Attempts,
    Candidates,
    Floats,
    Ints,
    Mask,
    Records,
    Transactions,
    blank,
    gathered,
    is_blank,
    known,
    take,
)
from biotrial.schema.trail import Trail
from biotrial.schema.vocabulary import Caveat, Kind, Outcome

_UNSTATED = {
    "max_attempts": 1,
    "threshold": np.nan,
    "distance": False,
    "matches": 1,
    "free_fta": False,
    "time_limit": np.inf,
    "all_attempts": False,
    "pad_blocks": False,
}
_COUNTS = ("max_attempts", "matches")
_OF_ATTEMPTS = ("acquired", "score", "floor", "mate_rank", "mate_score", "flagged")


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    records: Records
    runs: AttemptIndex
    times: TransactionTimes
    plan: Plan
    policies: Sequence[Policy]  # under which transactions were collected; each has a limit
    lists: Lists
    parts: Parts
    matchers: Sequence[str]
    numeric: NumericFactors
    scored: bool  # the source has some scores
    trail: Trail = field(default_factory=Trail)
    whole: "Dataset | None" = None  # where it was loaded with conditions, and may be reported
    offline: object = None  # see `offline_scores_of`; the whole's, which every part shares

    # For each attempt.
    acquired: Ints  # 1, 0 or UNKNOWN
    score: Floats  # of acquired attempts; a search's is its best candidate's
    floor: Floats  # the worst score in its candidate list
    mate_rank: Ints  # ABSENT, or UNKNOWN with no list or no subject
    mate_score: Floats
    flagged: Mask  # an attack detector classed it as an attack

    # For each transaction.
    collected: Ints  # its place in `policies`
    matcher: Ints  # its place in `matchers`
    presentation: Ints  # shared by several matchers' judgements of it; blank with no matchers
    mated: Ints  # 1, 0 or UNKNOWN
    outcome: Ints  # as recorded or as its attempts show; UNKNOWN if neither settles it
    mismatch: Mask  # replaying its collection policy contradicts its recorded outcome
    stopped: Mask  # rejected in fewer attempts than others took, under no stated limit
    bare: Mask  # a comparison beside real presentations, for FMR, FNMR and the scores alone
    identified: Ints  # whom an accepted search named, where the log has no ground truth
    partial: Mask  # a filter or a group has left out some of its attempts

    @cached_property
    def accepted_within(self) -> Floats:
        """The time limit under which each transaction was recorded as accepted; else infinite."""
        accepted = self.transactions.outcome == Outcome.ACCEPT.value
        return np.where(accepted, self.collection.time_limit, np.inf)

    @property
    def transactions(self) -> Transactions:
        return self.records.transactions

    @property
    def attempts(self) -> Attempts:
        return self.records.attempts

    @property
    def started(self) -> Floats:
        return self.times.started

    @property
    def ended(self) -> Floats:
        return self.times.ended

    @property
    def seconds(self) -> Floats:
        return self.times.seconds

    @property
    def elapsed(self) -> Floats:
        return self.times.elapsed

    def has(self, caveat: Caveat) -> Mask:
        return (self.transactions.caveats & np.int16(caveat)).astype(bool)

    @property
    def unfinished(self) -> Mask:
        """Left open, and not settled by the attempts that were logged."""
        return self.has(Caveat.UNFINISHED) & ~known(self.outcome)

    @cached_property
    def shows_errors(self) -> Mask:
        """Transactions from a log in which passes and failures alike would have been read."""
        return ~self.has(Caveat.SUCCESSES_ONLY | Caveat.UNKNOWN_CODES)

    def presentations(self, *kinds: Kind) -> Mask:
        """`of_kind`, less the bare comparisons, and once however many matchers judged it."""
        return self.of_kind(*kinds) & ~(self.bare | self.repeated)

    @cached_property
    def several_matchers(self) -> bool:
        if is_blank(self.matcher):
            return False
        return len(np.unique(self.matcher[self.recognition | known(self.matcher)])) > 1

    @cached_property
    def repeated(self) -> Mask:
        """Further judgements of a presentation. The device's own, or the longest, stands for it."""
        if is_blank(self.presentation):
            return np.broadcast_to(False, len(self.presentation))
        lengths = self.attempts.number[self.runs.last]
        return repeats(self.presentation, known(self.matcher), -lengths, self.matcher)

    @cached_property
    def repeated_attempts(self) -> Mask:
        """The same of acquisitions. One that any matcher could use did not fail."""
        if not self.repeated.any():
            return np.broadcast_to(False, len(self.attempts))
        owner = self.runs.owner
        acquisition = self.presentation[owner].astype(np.int64) << 32 | self.attempts.number
        return repeats(acquisition, -self.acquired, self.matcher[owner])

    def of_kind(self, *kinds: Kind) -> Mask:
        """Bona fide transactions of these kinds: attacks enter IAPAR alone."""
        wanted: Mask = reduce(or_, (self.transactions.kind == kind.value for kind in kinds))
        return wanted & self._bona_fide

    @cached_property
    def detector_alone(self) -> Mask:
        """Tests of an attack detector that were put to no matcher, beside others that were."""
        alone = self.recognition & ~known(self.outcome)
        if not alone.any():
            return alone
        alone &= (self.runs.count(self.compared) == 0) & self.compared.any()
        return alone & (self.runs.count(has_pad_result(self.records)) > 0) if alone.any() else alone

    @property
    def compared(self) -> Mask:
        return _with_a_result(self.attempts)

    @cached_property
    def _bona_fide(self) -> Mask:
        return ~known(self.transactions.attack)

    @cached_property
    def people(self) -> Ints:
        """Who presented. Where that is unknown, the identity claimed is the best guide."""
        subject, claimed = self.transactions.subject, self.transactions.claimed
        named = known(subject)
        return subject if named.all() else np.where(named | (self.mated == 0), subject, claimed)

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.records.names.subjects)

    @cached_property
    def first_acquired(self) -> Ints:
        """The row of each transaction's first attempt that gave a sample, or a later row."""
        rows = self.runs.first.copy()
        later = np.flatnonzero(gathered(self.acquired, rows) != 1)
        if len(later):
            sampled = self.acquired == 1
            resumed = np.append(np.flatnonzero(sampled[1:] > sampled[:-1]) + 1, len(sampled))
            rows[later] = resumed[resumed.searchsorted(rows[later])]
        return rows

    def rules(self, override: Policy) -> ReplayRules:
        """The collection policy of each transaction, overridden. Enrolments are never replayed."""
        stated: dict[str, Any] = {
            name: np.int32(value) if name in _COUNTS else np.array(value)[()]
            for name, value in override.stated.items()
            if name in _UNSTATED
        }
        if override.modalities or override.must_match:
            # Without the counts, which `replay` checks with advice of its own.
            own, *collected = (
                replace(each, matches=None, max_attempts=None)
                for each in (override, *self.policies)
            )
            stated |= self._by_part([*map(own.over, collected)])
        return replace(self.collection, **stated) if stated else self.collection

    def _by_part(self, policies: Sequence[Policy]) -> dict[str, Setting]:
        settings: dict[str, Setting] = {"parts": 1, "part": None}
        if any(policy.modalities for policy in policies) and self.recognition.any():
            # Enrolments have no say in whether one value will do for all.
            places = np.where(self.recognition, self.collected, self.policies_in_use[0])
            settings |= self.parts.scales(policies, places[self.runs.owner])
        if any(policy.must_match == "all" for policy in policies):
            settings |= self.parts.needed(policies, self.collected, self.records)
        return settings

    @cached_property
    def collection(self) -> ReplayRules:
        in_use, settings = self.policies_in_use.tolist(), {}
        for name, unstated in _UNSTATED.items():
            given = [policy.stated.get(name, unstated) for policy in self.policies]
            values = np.array(given, np.int32 if name in _COUNTS else None)
            alike = len({given[place] for place in in_use}) == 1
            settings[name] = values[in_use[0]] if alike else values[self.collected]
        return ReplayRules(**settings | self._by_part(self.policies))

    @cached_property
    def policies_in_use(self) -> Ints:
        """The places in `policies` of those behind verifications and searches, or of the first."""
        if len(self.policies) == 1 or not self.recognition.any():
            return np.zeros(1, np.int64)
        return np.flatnonzero(tally(self.collected, len(self.policies), self.recognition))

    @cached_property
    def recognition(self) -> Mask:
        """Verifications and searches, attacks included."""
        kind = self.transactions.kind
        recognition: Mask = (kind == Kind.VERIFY.value) | (kind == Kind.IDENTIFY.value)
        return recognition

    def matches(self, threshold: Setting | None = None, pad_blocks: bool | None = None) -> Ints:
        """Each attempt's verdict: the device's, or its score's against another `threshold`."""
        match, decision = self._compared(threshold), self.attempts.decision
        if not self.flagged.any():
            return match
        blocked = self.flagged & self.runs.each_attempt(self.collection.pad_blocks)
        blocked &= decision != ACCEPTED  # a logged match shows that the detector let it through
        if pad_blocks is False:  # a non-match that may be the detector's says nothing of the score
            in_force = self.collection.threshold if threshold is None else threshold
            return np.where(blocked & ~self._void, self.against(self.score, in_force), match)
        return np.where(self.flagged if pad_blocks else blocked, np.int8(REJECTED), match)

    def _compared(self, threshold: Setting | None) -> Ints:
        if threshold is None:
            return self._as_collected
        match = self.against(self.score, threshold)
        match[self._void] = REJECTED
        if known(match).all():
            return match
        # With no score, a decision holds at its own threshold, and at any further from the score.
        collected, lenient = self._as_collected, self.leniency(threshold)
        holds = lenient == 0
        if self.scored:
            holds = holds | np.where(collected == ACCEPTED, lenient > 0, lenient < 0)
        holds = holds | (self.attempts.returned == 0) & ~(lenient > 0)
        return np.where(~known(match) & holds, collected, match)

    @cached_property
    def _as_collected(self) -> Ints:
        attempts, match = self.attempts, self.attempts.decision.copy()
        if not np.isnan(self.collection.threshold).all() and not known(match)[~self._void].all():
            own = self.against(self.score, self.collection.threshold)
            match = np.where(known(match), match, own)
        if not is_blank(attempts.returned) and not self.lists.uncut:
            match = np.where(known(match), match, np.minimum(attempts.returned, 1)).astype(np.int8)
        match[self._void] = REJECTED
        return match

    @cached_property
    def _void(self) -> Mask:
        """Attempts that cannot have matched."""
        void: Mask = self.acquired == 0
        return void | ~self.presented

    @cached_property
    def presented(self) -> Mask:
        """All but the rows which only say that the person gave up."""
        presented = known(self.acquired)
        if not presented.all():
            presented |= (self.transactions.outcome < Outcome.ABANDONED.value)[self.runs.owner]
        return presented

    @property
    def tell_acquisition(self) -> Mask:
        """The attempts that FTA is counted over."""
        untold = self.has(Caveat.NO_ACQUISITIONS)
        told = self.presented & ~untold[self.runs.owner] if untold.any() else self.presented
        return told & ~self.repeated_attempts if self.repeated.any() else told

    def against(self, scores: Floats, threshold: Setting) -> Ints:
        """Whether each attempt's score matches; UNKNOWN with no score or no threshold."""
        threshold, distance = map(self.runs.each_attempt, (threshold, self.collection.distance))
        above, below = scores >= threshold, scores <= threshold
        passes = np.where(distance, below, above) if np.ndim(distance) or distance else above
        verdict: Ints = passes.astype(np.int8) - ~(above | below)
        return verdict

    def is_distance(self, attempt: int) -> bool:
        distance = self.collection.distance
        if not np.ndim(distance):
            return bool(distance)
        by_attempt = len(distance) == len(self.attempts)
        return bool(distance[attempt if by_attempt else self.runs.owner[attempt]])

    def leniency(self, threshold: Setting) -> Setting:
        """For each attempt, how far this eases the collection threshold; NaN if that is unknown."""
        settings = self.collection.threshold, threshold, self.collection.distance
        collected, asked, distance = map(self.runs.each_attempt, settings)
        return (collected - asked) * np.where(distance, -1, 1)

    @cached_property
    def without_candidates(self) -> Self:
        """Quicker to take subsets of. All that the figures need of the lists is worked out."""
        if not len(self.records.candidates):
            return self
        return replace(self, records=replace(self.records, candidates=Candidates.of(0)))

    def subset(self, rows: Ints, starts: Ints | None = None) -> Self:
        """The data set of these attempts, which must ascend.

        With `starts`, it is several such subsets end to end, which begin at those places.
        """
        records, kept = self.records.take_attempts(rows, starts)
        columns: dict[str, Any] = {
            each.name: take(column, rows if each.name in _OF_ATTEMPTS else kept)
            for each in fields(self)
            if isinstance(column := getattr(self, each.name), np.ndarray)
        }
        runs = AttemptIndex(records.attempts.transaction)
        columns["partial"] |= runs.last - runs.first < self.runs.last[kept] - self.runs.first[kept]
        columns |= {"runs": runs, "times": TransactionTimes(records, runs)}
        if columns["partial"].any():
            columns["times"].copy_from(self.times, rows, kept)
        if starts is not None and not is_blank(self.presentation):
            part = starts.searchsorted(runs.first, "right")
            apart = part << 32 | columns["presentation"]
            columns["presentation"] = np.unique(apart, return_inverse=True)[1]
        return replace(self, records=records, parts=self.parts.take(rows), **columns)


def _with_a_result(attempts: Attempts) -> Mask:
    return known(attempts.score) | known(attempts.decision) | known(attempts.returned)


def repeats(keys: Ints, *preferences: Any) -> Mask:
    """All but the row of each key that is lowest by these, in turn."""
    order = np.lexsort((*preferences[::-1], keys))
    later = np.zeros(len(keys), bool)
    later[order[1:]] = keys[order[1:]] == keys[order[:-1]]
    return later


def prepare(records: Records, plan: Plan | None = None, *, distance: bool | None = None) -> Dataset:
    """`distance` overrides the score direction that the plan and the records declare."""
    nothing = blank(np.dtype(np.int32), len(records.transactions))
    presentation, matcher = nothing, Levels(nothing, [])
    if judged := judgements(records):
        records, presentation, matcher = judged.records, judged.presentation, judged.matcher
    plan, attempts = plan or Plan(), records.attempts
    records = with_species_joined(records, plan)
    runs = AttemptIndex(attempts.transaction)
    shown = _with_a_result(attempts)
    acquired = np.where(known(attempts.acquisition), attempts.acquisition, shown * np.int8(2) - 1)
    records = with_empty_lists(records, runs)
    bare = bare_comparisons(records.transactions)
    single = (records.transactions.caveats & np.int16(Caveat.UNGROUPED) != 0) & ~bare
    policies, collected, limited = collection_policies(
        records, plan, runs, distance, single, matcher
    )
    parts = parts_of(records, plan)
    lists = read_lists(records, lambda: parts.scales(policies, collected[runs.owner])["distance"])
    score, best = attempts.score, lists.pop("best")
    if not is_blank(best):
        score = np.where(known(score), score, best)
    if (known(score) & (acquired == 0)).any():
        score = np.where(acquired == 0, np.nan, score)
    unsettled = Dataset(
        records=records,
        runs=runs,
        times=TransactionTimes(records, runs),
        plan=plan,
        policies=policies,
        lists=Lists(uncut=is_uncut(records)),
        parts=parts,
        matchers=matcher.names,
        matcher=matcher.codes,
        presentation=presentation,
        numeric=NumericFactors(records.names),
        scored=bool(known(score).any()),
        acquired=acquired,
        score=score,
        flagged=flagged_attempts(records, plan, parts.modality, presentation),
        collected=collected,
        mated=records.transactions.mated,
        outcome=records.transactions.outcome,
        mismatch=np.zeros(len(collected), bool),
        stopped=np.zeros(len(collected), bool),
        bare=bare,
        identified=records.transactions.subject,
        partial=np.zeros(len(collected), bool),
        **lists,
    )
    outcome, mismatch, stopped = _outcomes(unsettled, limited)
    listed = np.zeros(len(outcome), bool)
    if not is_blank(unsettled.mate_rank):
        listed[runs.owner[unsettled.mate_rank > ABSENT]] = True
    enrolled = records.transactions.subject[unsettled.of_kind(Kind.ENROL) & (outcome == ACCEPTED)]
    mated = truth(records, outcome, unsettled.times, listed)
    return replace(
        unsettled,
        outcome=outcome,
        mismatch=mismatch,
        stopped=stopped,
        mated=mated,
        identified=identified(records, (outcome == ACCEPTED) & ~known(mated)),
        lists=describe_lists(records, enrolled),
    )


def _outcomes(dataset: Dataset, limited: Mask) -> tuple[Ints, Mask, Mask]:
    """Outcomes, with walk-aways and time-outs told from rejections; `mismatch`; and `stopped`.

    `limited` marks transactions with a stated limit. Only they can show an attempt left unused.
    """
    recorded, runs, rules = dataset.transactions.outcome, dataset.runs, dataset.collection
    match = dataset.matches()
    elapsed = dataset.elapsed if rules.has_time_limit else None
    walked = walk(runs, dataset.attempts.number, match, dataset.acquired == 0, elapsed, rules)
    finished = known(recorded) | ~dataset.has(Caveat.UNFINISHED)
    verdict = walked.verdicts(rules.max_attempts, gave_up=finished)
    enrolment = dataset.transactions.kind == Kind.ENROL.value
    if enrolment.any():
        enrolled = dataset.first_acquired <= runs.last
        unenrolled = np.where(finished, np.int8(REJECTED), np.int8(UNDETERMINED))
        verdict = np.where(enrolment, np.where(enrolled, np.int8(ACCEPTED), unenrolled), verdict)
    mismatch = known(recorded) & known(verdict) & ((recorded == ACCEPTED) != (verdict == ACCEPTED))
    outcome = np.where(known(recorded), recorded, verdict)
    cut_short = (outcome == REJECTED) & (verdict != ACCEPTED) & ~enrolment
    in_reach = walked.possibly <= rules.max_attempts
    unused = (walked.used < rules.max_attempts) & known(gathered(dataset.acquired, runs.last))
    stopped = cut_short & in_reach & unused
    outcome[stopped & limited] = Outcome.ABANDONED
    outcome[cut_short & walked.timed_out] = Outcome.TIMEOUT
    return outcome, mismatch & ~enrolment, stopped & ~limited
