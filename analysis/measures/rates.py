"""Counts errors among chosen attempts or transactions, and says when that cannot be done."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property
from hashlib import sha256
from itertools import compress
from typing import Any, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED, UNDETERMINED, Setting
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.reasons import Reasons, first_of, unless, where, with_cautions
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.clusters import SubjectClusters
from biotrial.analysis.uncertainty.intervals import Confidence, rates_in
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.records import Ints, Mask, gathered, known
from biotrial.schema.vocabulary import Caveat, Kind

LIMITS_LISTED = 10
NO_TRUTH = "the log does not say who really presented; log subject and claimed, or mated"
NO_SEARCH_TRUTH = (
    "the log does not say who really presented and whether they were enrolled; "
    "log subject, and mated or the enrolments"
)
SUCCESSES_ONLY = "the log records successes only; export the device's failures too"
NONE_STATED = (
    "No attempt states its acquisition. If failed ones go unlogged, the rates are too low."
)
UNKNOWN_CODES = Message(
    "the log has event codes of unknown meaning",
    Advice("; read it again with ", Option("map", ("code:CODE", "MEANING"))),
)
NO_ACQUISITIONS = "the log cannot show a failed acquisition; log acquisition"
OF_ACQUIRED = "counts only acquired samples, because the log cannot show a failed acquisition"
UNGROUPED = "each row of the log is one attempt; log transaction to tell which are retries"
BARE = "the score file's comparisons belong to no transaction; log these trials at the device"
NO_VERDICTS = Message(
    "the log has no decisions; ",
    Advice("give ", Option("threshold"), " to judge its scores, or "),
    "log decision",
)
NO_SCORES = "the log has no scores to judge at another threshold; log score"
JUDGED_TWICE = Message(
    "several matchers judged the same attempts",
    Advice("; use ", Option("by", "matcher"), " or ", Option("where", ("matcher", "NAME"))),
)
FLAGGED = "the attack detector had flagged {:,} of the transactions that were accepted"
POOLS_UNLIKE = "pools unlike systems"
_NOUNS = {Kind.ENROL: "enrolments", Kind.VERIFY: "verifications", Kind.IDENTIFY: "searches"}
T = TypeVar("T")


class TrialSet(Enum):
    """Which transactions a rate counts, by their ground truth."""

    ALL = "all"
    MATED = "mated"
    NON_MATED = "non-mated"
    GENUINE_OR_UNKNOWN = "not known to be non-mated"


ALL, MATED, NON_MATED, GENUINE_OR_UNKNOWN = TrialSet


@dataclass(frozen=True)
class RateEstimator:
    """The rates of one kind of bona fide transaction, in all the groups of a replay at once.

    A list holds one item for each group, so an undivided replay gives lists of one.
    """

    replay: Replay
    kind: Kind
    confidence: Confidence = Confidence()
    with_bare: bool = False  # see `comparing`

    @cached_property
    def logged(self) -> Mask:
        return self.replay.dataset.of_kind(self.kind) & ~self.replay.detector_alone

    @cached_property
    def all(self) -> Mask:
        """The transactions whose failures would have been logged."""
        dataset = self.replay.dataset
        shown = self.logged & dataset.shows_errors
        return shown if self.with_bare else shown & ~dataset.bare

    @property
    def comparing(self) -> Self:
        """With the bare comparisons too, which count in FMR, FNMR and the score figures."""
        return replace(self, with_bare=True) if self.replay.dataset.bare.any() else self

    @cached_property
    def mated(self) -> Mask:
        return self.all & np.equal(self.replay.dataset.mated, 1)

    @cached_property
    def non_mated(self) -> Mask:
        return self.all & np.equal(self.replay.dataset.mated, 0)

    @cached_property
    def genuine_or_unknown(self) -> Mask:
        return self.all & ~self.non_mated

    @cached_property
    def people(self) -> Ints:
        return self.replay.dataset.people

    @property
    def members(self) -> Members:
        return self.replay.members

    @property
    def groups(self) -> Groups:
        return self.replay.groups

    @property
    def in_use(self) -> bool:
        """Whether the device did this job at all."""
        return bool(self.logged.any())

    @property
    def users(self) -> TrialSet:
        """Those that should have been accepted, as nearly as the log tells."""
        return MATED if self.mated.any() else GENUINE_OR_UNKNOWN

    @property
    def users_of_each(self) -> Mask:
        """The transactions of each group's `users`."""
        unlabelled = self.groups.each_row(~self.has(MATED))
        return np.asarray(self.mated | self.genuine_or_unknown & unlabelled)

    def mask(self, trials: TrialSet) -> Mask:
        return cast(Mask, getattr(self, trials.name.lower()))

    def has(self, trials: TrialSet) -> Mask:
        """The groups that have any of these."""
        return self.groups.any(self.mask(trials))

    def attempts_of(self, trials: TrialSet) -> Mask:
        return self._kept(self._spread, trials)

    def _spread(self, trials: TrialSet) -> Mask:
        if not self.mask(trials).any():
            return np.zeros(len(self.replay.dataset.attempts), bool)
        return self.replay.dataset.runs.spread(self.mask(trials))

    def lacking(self, trials: TrialSet) -> Reasons:
        """Why these transactions give no rate, where there are none."""
        return self._kept(self._lacking, trials)

    def _lacking(self, trials: TrialSet) -> Reasons:
        if not (none := ~self.has(trials)).any():
            return [None] * len(none)
        noun, groups, nothing = _NOUNS[self.kind], self.groups, ~self.has(ALL)
        dataset, left_out = self.replay.dataset, self.logged & ~self.all
        reasons: Reasons = [None] * len(none)
        if left_out.any():
            if trials in (MATED, NON_MATED):
                left_out &= np.equal(dataset.mated, trials == MATED) | groups.each_row(nothing)
            reasons = first_of(
                where(groups.any(left_out & dataset.has(Caveat.SUCCESSES_ONLY)), SUCCESSES_ONLY),
                where(groups.any(left_out & dataset.has(Caveat.UNKNOWN_CODES)), UNKNOWN_CODES),
                where(groups.any(left_out), BARE),
            )
        no_truth = NO_SEARCH_TRUTH if self.kind == Kind.IDENTIFY else NO_TRUTH
        reasons = first_of(
            reasons,
            where(nothing, f"the log has no {noun}"),
            where(~(self.has(MATED) | self.has(NON_MATED)), no_truth),
            where(none, f"the log has no {'non-mated' if trials == NON_MATED else 'mated'} {noun}"),
        )
        return where(none, reasons)

    def lacking_at(self, trials: TrialSet, limit: int | None) -> Reasons:
        """The same under an attempt limit, which rows that stand alone can tell nothing of."""
        reasons = first_of(self.lacking(trials), self.judged_twice)
        if (limit or 1) == 1 or self.kind == Kind.ENROL:
            return reasons
        return first_of(reasons, self._kept(self._ungrouped, trials))

    def _ungrouped(self, trials: TrialSet) -> Reasons:
        return where(~self.groups.any(self.mask(trials) & self.grouped), UNGROUPED)

    @cached_property
    def judged_twice(self) -> Reasons:
        """Each matcher's verdicts are its own, so they give no rate together."""
        if not (dataset := self.replay.dataset).matchers:
            return [None] * self.groups.size
        of_its_kind = dataset.recognition != (self.kind == Kind.ENROL)
        return where(self.groups.any(dataset.repeated & of_its_kind), JUDGED_TWICE)

    @property
    def grouped(self) -> Mask:
        return ~self.replay.dataset.has(Caveat.UNGROUPED)

    @cached_property
    def unjudged(self) -> Reasons:
        """Why no acquired attempt has a verdict, where none has."""
        replay = self.replay
        acquired = self.attempts_of(ALL) & (replay.dataset.acquired != 0)
        none = replay.any_attempt(acquired) & ~replay.any_attempt(acquired & known(replay.match))
        return where(none, NO_SCORES if replay.policy.has_threshold else NO_VERDICTS)

    def of_transactions(
        self,
        wanted: TrialSet,
        verdict: Ints,
        error: int,
        among: Mask | None = None,
        *,
        limit: int | None = None,
    ) -> list[Figure]:
        """The share of the wanted transactions whose verdict is `error`.

        `limit` is the attempt limit behind the verdicts, if it is not that of the replay.
        """
        if all(reasons := self.lacking_at(wanted, limit or self.replay.policy.max_attempts)):
            return unless(reasons)
        rows = self.mask(wanted) if among is None else self.mask(wanted) & among
        paired = wanted == NON_MATED
        clusters = self.clusters_of(wanted) if among is None else self.clusters(rows, paired=paired)
        reasons, own = first_of(reasons, self._no_attempts(clusters)), gathered(verdict, rows)
        if self.kind != Kind.ENROL and own.min(initial=0) == UNDETERMINED:
            reasons = first_of(reasons, where(clusters.count(~known(own)) > 0, self.unjudged))
        if all(reasons):
            return unless(reasons)
        figures = self.share(own, error, clusters, lambda: self._why_open(rows & ~known(verdict)))
        if self.kind != Kind.ENROL and self.replay.dataset.flagged.any():
            passed = clusters.count(self.replay.ends_flagged[rows] & (own == ACCEPTED)).tolist()
            figures = with_cautions(figures, [FLAGGED.format(n) if n else None for n in passed])
        return unless(reasons, self.if_acquired_only(figures, wanted))

    def if_acquired_only(self, figures: list[Figure], trials: TrialSet) -> list[Figure]:
        """A rate of these transactions says so, if their failed acquisitions may be missing."""
        return with_cautions(figures, self._kept(self._untold, trials))

    def _untold(self, trials: TrialSet) -> Reasons:
        dataset = self.replay.dataset
        untold = self.mask(trials) & dataset.has(Caveat.NO_ACQUISITIONS)
        if self.kind == Kind.ENROL or not untold.any():
            return [None] * self.groups.size
        # A log of outcomes alone counts a failed acquisition among its rejections.
        untold &= ~dataset.has(Caveat.SCANNED) & (dataset.acquired[dataset.runs.first] == 1)
        return where(self.groups.any(untold), OF_ACQUIRED)

    def clusters_of(self, wanted: TrialSet) -> SubjectClusters:
        """The people behind these transactions."""
        return self._kept(self._clusters_of, wanted)

    def _clusters_of(self, wanted: TrialSet) -> SubjectClusters:
        return self.clusters(self.mask(wanted), paired=wanted == NON_MATED)

    def _kept(self, work: Callable[[TrialSet], T], trials: TrialSet) -> T:
        """Many figures share one set of transactions, so what is worked out for it is kept."""
        if (key := (work.__name__, trials)) not in self._memory:
            self._memory[key] = work(trials)
        return cast(T, self._memory[key])

    @cached_property
    def _memory(self) -> dict[tuple[str, TrialSet], Any]:
        return {}

    def clusters(self, owners: Ints | Mask, *, paired: bool = False) -> SubjectClusters:
        """`owners` are the trials' transactions; `paired` trials rest on the claimed person too."""
        members = self.members.take(owners, paired=paired and self.kind == Kind.VERIFY)
        return SubjectClusters(members, self.replay.dataset.pieces)

    def of_attempts(
        self, trials: TrialSet, wanted: Mask, verdict: Ints, error: int, why_open: Reasons
    ) -> list[Figure]:
        """The share of the wanted attempts of these transactions whose verdict is `error`."""
        if all(reasons := self.lacking(trials)):
            return unless(reasons)
        rows = self.attempts_of(trials) & wanted
        owners, verdict = gathered(self.replay.dataset.runs.owner, rows), gathered(verdict, rows)
        clusters = self.clusters(owners, paired=trials == NON_MATED)
        reasons = first_of(reasons, self._no_attempts(clusters))
        unsettled = clusters.count(~known(verdict)) == clusters.trials
        if all(reasons := first_of(reasons, where(unsettled, why_open))):
            return unless(reasons)
        return unless(reasons, self.share(verdict, error, clusters, lambda: why_open))

    def share(
        self,
        verdict: Ints,
        error: int,
        clusters: SubjectClusters,
        why_open: Callable[[], Reasons] | str,
    ) -> list[Figure]:
        """With undetermined trials, the interval runs from none of them being errors to all."""
        errors, unsettled = verdict == error, verdict == UNDETERMINED
        figures = self._rates(clusters, errors)
        if unsettled.any():
            at_worst, counts = self._rates(clusters, errors | unsettled), clusters.count(unsettled)
            reasons = where(counts > 0, why_open if isinstance(why_open, str) else why_open())
            figures = list(map(bounded, figures, at_worst, counts.tolist(), reasons))
        return with_cautions(figures, self._cautions)

    def _rates(self, clusters: SubjectClusters, errors: Mask) -> list[Figure]:
        """Neighbouring limits and thresholds often make the very same errors."""
        found, key = self._found.setdefault(clusters, {}), sha256(np.packbits(errors).data).digest()
        if key not in found:
            found[key] = rates_in(clusters, errors, self.confidence)
        return found[key]

    @cached_property
    def _found(self) -> WeakKeyDictionary[SubjectClusters, dict[bytes, list[Figure]]]:
        return WeakKeyDictionary()

    def fta(self, trials: TrialSet, *, first: bool = False) -> list[Figure]:
        dataset, groups, mask = self.replay.dataset, self.groups, self.mask(trials)
        if not mask.any():
            return unless(self.lacking(trials))
        untold = dataset.has(Caveat.NO_ACQUISITIONS)
        partly = groups.any(mask & untold)
        if all(reasons := where(partly & ~groups.any(mask & ~untold), NO_ACQUISITIONS)):
            return unless(reasons)
        told = dataset.tell_acquisition
        wanted = told & (dataset.attempts.number == 1) if first else told
        reason = "the log does not say whether samples were acquired; log acquisition"
        figures = self.of_attempts(trials, wanted, dataset.acquired, 0, [reason] * groups.size)
        caution = where(partly, "leaves out the logs that cannot show a failed acquisition")
        return unless(reasons, with_cautions(figures, caution))

    def fta_reasons(self) -> list[dict[str, int]]:
        dataset = self.replay.dataset
        failed = self.attempts_of(ALL) & (dataset.acquired == 0) & ~dataset.repeated_attempts
        names = [*dataset.records.names.labels, "not recorded"]
        rows = np.flatnonzero(failed)
        return self.groups.tallies(dataset.attempts.reason[rows], dataset.runs.owner[rows], names)

    def limits(self) -> list[list[int]]:
        """The attempt limits worth listing: the first few, and the one in force."""
        rules, listed = self.replay.rules, cache(_listed_limits)
        columns = self.highest(rules.needed), self.highest(rules.max_attempts)
        each = zip(*columns, self.has(ALL).tolist(), self.judged_twice, strict=True)
        return [
            listed(least, most) if has and not twice else [] for least, most, has, twice in each
        ]

    def of_its_attempts(self, setting: Setting) -> Setting:
        each = self.replay.dataset.runs.each_attempt(setting)
        return each[self.attempts_of(ALL)] if np.ndim(each) else each

    def highest(self, setting: Setting) -> list[int]:
        if np.ndim(setting):
            return cast(list[int], self.groups.highest(setting, self.all).tolist())
        return [int(setting)] * self.groups.size

    def rejects(self, trials: TrialSet) -> list[Figure]:
        return self.of_transactions(trials, self.replay.verdict, REJECTED)

    def accepts(self, trials: TrialSet) -> list[Figure]:
        return self.of_transactions(trials, self.replay.verdict, ACCEPTED)

    def matches(self, trials: TrialSet) -> list[Figure]:
        return self._compared(trials, self.replay.dataset.acquired == 1, ACCEPTED)

    def non_matches(self, trials: TrialSet, *, first: bool = False) -> list[Figure]:
        dataset, acquired = self.replay.dataset, self.replay.dataset.acquired == 1
        wanted = acquired & (dataset.attempts.number == 1) if first else acquired
        return self._compared(trials, wanted, REJECTED)

    def _compared(self, trials: TrialSet, wanted: Mask, error: int) -> list[Figure]:
        if all(reasons := self.lacking_at(trials, 1)):
            return unless(reasons)
        lack = ["some attempts lack the decision or score needed"] * len(reasons)
        why_open = first_of(self.unjudged, lack)
        return unless(reasons, self.of_attempts(trials, wanted, self.replay.match, error, why_open))

    @cached_property
    def _cautions(self) -> Reasons:
        def of(rows: Mask, caveat: Caveat, caution: str) -> Reasons:
            return where(self.groups.any(rows & self.replay.dataset.has(caveat)), caution)

        joined = "an estimate: attempts were joined into transactions by a retry window"
        unread = "leaves out the readers with event codes of unknown meaning"
        return first_of(
            of(self.all, Caveat.JOINED, joined),
            of(
                self.logged, Caveat.SUCCESSES_ONLY, "leaves out the logs that record successes only"
            ),
            of(self.logged, Caveat.UNKNOWN_CODES, unread),
            [POOLS_UNLIKE if self.replay.pools_unlike else None] * self.groups.size,
        )

    def _no_attempts(self, clusters: SubjectClusters) -> Reasons:
        if not (none := clusters.trials == 0).any():
            return [None] * len(none)
        stated = self.replay.any_attempt(known(self.replay.dataset.acquired))
        return first_of(
            where(none & stated, "none of these attempts gave a sample"),
            where(none, "the log gives outcomes only; log each attempt's acquisition and decision"),
        )

    def _why_open(self, rows: Mask) -> Reasons:
        dataset, short = self.replay.dataset, self.replay.walk.short
        whole = rows & ~dataset.partial
        rest = whole & ~dataset.unfinished
        causes = {
            "some transactions lie only partly in this group": rows & dataset.partial,
            "some transactions are unfinished": whole & dataset.unfinished,
            "this policy depends on attempts that never took place": rest & short,
            "if people gave up, log outcome, or state the device's threshold in a plan": (
                rest & short & ~known(dataset.outcome)
            ),
            "some attempts are missing, or lack the decision, score or time needed": rest & ~short,
        }
        apply = zip(*(self.groups.any(own).tolist() for own in causes.values()), strict=True)
        return ["; ".join(compress(causes, own)) for own in apply]


def _listed_limits(needed: int, highest: int) -> list[int]:
    return sorted({*range(needed, min(highest, needed + LIMITS_LISTED - 1) + 1), highest})


def bounded(at_best: Figure, at_worst: Figure, undetermined: int, reason: str | None) -> Figure:
    if not undetermined:
        return at_best
    return Figure(
        errors=at_best.errors,
        undetermined=undetermined,
        trials=at_best.trials,
        at_least=at_best.value,
        at_most=at_worst.value,
        low=at_best.low,
        high=at_worst.high,
        method=at_worst.method,
        reason=reason,
    )


def busier(replay: Replay, confidence: Confidence) -> RateEstimator:
    """Of verifications or of searches, whichever are more."""
    estimators = (RateEstimator(replay, kind, confidence) for kind in (Kind.VERIFY, Kind.IDENTIFY))
    return max(estimators, key=lambda each: np.count_nonzero(each.logged & ~replay.dataset.bare))
