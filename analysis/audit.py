"""What was changed or removed on the way to an analysis, and the verdicts without the changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import product

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import NOT_RECORDED, device_names
from biotrial.analysis.plan_changes import (
    SettingChange,
    TermsOfTest,
    differences,
    plan_digest,
    replayed,
)
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.requirements import NOT_SHOWN, Verdict, judge
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.clock import to_datetime
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import Plan, Requirement
from biotrial.schema.policy import Policy
from biotrial.schema.profiles import Profile, load_profile
from biotrial.schema.records import Ledger, known
from biotrial.schema.remarks import ReadingNote
from biotrial.schema.trail import Removals, Removed, StoredPlan, Trail
from biotrial.schema.vocabulary import Caveat, Kind

NO_REPLAY = "the records cannot be replayed under the rules of that plan"
_RULES = (
    "max_attempts",
    "threshold",
    "distance",
    "matches",
    "free_fta",
    "time_limit",
    "pad_blocks",
)
_RULES_OF_PARTS = ("must_match", "modalities", "instances")
_UNSTATED = {
    "matches": 1,
    "free_fta": False,
    "must_match": "any",
    "distance": False,
    "pad_blocks": False,
}


@dataclass(frozen=True, kw_only=True)
class LateRevision:
    """A change of plan after collection began."""

    recorded: datetime | None  # None if it holds for this analysis alone
    who: str | None = None
    why: str | None = None
    first: bool = False  # there was no plan before it
    certain: bool = True  # or else some records bear no date, and may or may not be older
    changes: list[SettingChange]

    @property
    def decisive(self) -> bool:
        return any(change.decisive for change in self.changes)


@dataclass(frozen=True, kw_only=True)
class Audit:
    plan_digest: str = ""
    collection_began: datetime | None = None
    revisions: list[LateRevision] = field(default_factory=list)
    # Under the plan as it stood when collection began, or else as it was first stored. It is None
    # unless a requirement, a profile or a policy has changed since.
    verdicts_as_planned: list[Verdict] | None = None
    removed: Removals = Removals()
    reading_notes: Sequence[ReadingNote] = ()


def with_beginning(trail: Trail, whole: Dataset) -> Trail:
    """Collection began with the earliest record or import. Simulated dates are made up."""
    if not trail.plans:
        return trail
    real = ~whole.has(Caveat.SIMULATED)
    dated = known(whole.started)
    began = whole.started.min(where=real & dated, initial=trail.first_import or np.inf)
    undated = trail.first_import is not None and bool((real & ~dated).any())
    return replace(trail, began=int(began) if began < np.inf else None, undated=undated)


def audit(
    dataset: Dataset,
    terms: TermsOfTest,
    also: Sequence[Requirement],
    policy: Policy,
    confidence: Confidence,
    asked: AnalysisOptions,
) -> Audit:
    """`terms` are those in force, and `also` the requirements that were added to them."""
    trail = dataset.trail
    terms = replace(terms, plan=trail.plan or terms.plan)
    history = [_terms(each) for each in trail.plans]
    late = _first_late(trail)
    revisions = [*_revisions(trail, history, late)]
    if history:
        own = differences(history[-1], terms)
        if any(terms.requirements.values()):
            own += replayed(terms.plan, policy)
        revisions += [LateRevision(recorded=None, changes=own)] if own else []
    verdicts = None
    if any(each.decisive and not each.first for each in revisions):
        then, *since = history[max(late - 1, 0) :]
        verdicts = [*_as_planned(dataset, then, [each.plan for each in since], confidence, asked)]
    return Audit(
        plan_digest=plan_digest(terms, also),
        collection_began=None if trail.began is None else to_datetime(trail.began),
        revisions=revisions,
        verdicts_as_planned=verdicts,
        removed=trail.removals,
        reading_notes=trail.notes,
    )


def _terms(stored: StoredPlan) -> TermsOfTest:
    """A profile of which no copy was kept is taken as it reads now."""
    if stored.profile:
        return TermsOfTest(stored.plan, Profile.model_validate_json(stored.profile))
    if not stored.plan.profile:
        return TermsOfTest(stored.plan)
    try:
        return TermsOfTest(stored.plan, load_profile(stored.plan.profile))
    except BiotrialError:
        return TermsOfTest(stored.plan)


def _is_late(stored: StoredPlan, trail: Trail) -> bool:
    return stored.late or (trail.began is not None and stored.recorded > trail.began)


def _first_late(trail: Trail) -> int:
    """The place of the first revision that came, or may have come, after collection began."""
    late = (
        n for n, each in enumerate(trail.plans) if _is_late(each, trail) or (n and trail.undated)
    )
    return next(late, len(trail.plans))


def _revisions(trail: Trail, history: Sequence[TermsOfTest], late: int) -> Iterator[LateRevision]:
    certain = False
    for place in range(late, len(history)):
        stored = trail.plans[place]
        certain = certain or _is_late(stored, trail)
        if changes := differences(
            history[place - 1] if place else TermsOfTest(Plan()), history[place]
        ):
            yield LateRevision(
                recorded=to_datetime(stored.recorded),
                who=stored.who,
                why=stored.why,
                first=not place,
                certain=certain,
                changes=changes,
            )


def _as_planned(
    dataset: Dataset,
    then: TermsOfTest,
    since: Sequence[Plan],
    confidence: Confidence,
    asked: AnalysisOptions,
) -> Iterator[Verdict]:
    """Each system is replayed under its earlier policy, if some records were made under another."""
    plans = [*since, dataset.plan]
    earlier = replace(
        dataset, plan=then.plan.model_copy(update={"timezone": dataset.plan.timezone})
    )
    devices = device_names(dataset)
    policies = {
        (device, matcher): _back_to(dataset, then.plan, plans, device, matcher)
        for device, matcher in product(devices, ["", *dataset.matchers])
    }
    texts = {system: policy.text if policy else None for system, policy in policies.items()}
    enrolment_changed = any(plan.enrolment != then.plan.enrolment for plan in plans)
    judged = {
        text: _judged(earlier, text, then, confidence, asked) for text in {"{}", *texts.values()}
    }
    for place, verdict in enumerate(judged["{}"] or ()):
        named = {NOT_RECORDED: "", None: devices[0]}.get(verdict.device, verdict.device or "")
        only = dataset.matchers[0] if len(dataset.matchers) == 1 else ""
        matcher = verdict.matcher if verdict.matcher in dataset.matchers else only
        own = judged[texts[named, matcher or ""]]
        if verdict.figure.startswith("enrolment."):  # enrolments are never replayed
            own = None if enrolment_changed else judged["{}"]
        yield own[place] if own else replace(verdict, verdict=NOT_SHOWN, reason=NO_REPLAY)


def _judged(
    dataset: Dataset,
    policy: str | None,
    then: TermsOfTest,
    confidence: Confidence,
    asked: AnalysisOptions,
) -> list[Verdict] | None:
    try:
        if policy is None:
            return None
        return judge(
            replay(dataset, Policy.from_text(policy)), confidence, asked, then.requirements
        )
    except BiotrialError:
        return None


def _back_to(
    dataset: Dataset, then: Plan, plans: Sequence[Plan], device: str, matcher: str
) -> Policy | None:
    """The rules that undo the changes; None where a replay cannot."""
    rules = (*_RULES, *_RULES_OF_PARTS)

    def settings(policy: Policy) -> list[object]:
        return [policy.stated.get(rule, _UNSTATED.get(rule)) for rule in rules]

    own = dataset.recognition & (
        dataset.transactions.device == dataset.records.names.devices.index(device)
    )
    if matcher:
        own &= dataset.matcher == dataset.matchers.index(matcher)
    planned = settings(then.policy_for(device, Kind.VERIFY, matcher))
    later = [settings(plan.policy_for(device, Kind.VERIFY, matcher)) for plan in plans]
    collected = [settings(dataset.policies[n]) for n in np.unique(dataset.collected[own]).tolist()]
    undone = {
        rule: planned[n]
        for n, rule in enumerate(rules)
        if all(any(each[n] != planned[n] for each in some) for some in (later, collected))
    }
    if None in undone.values() or "distance" in undone:
        return None
    try:
        return Policy(**undone)  # type: ignore[arg-type]
    except BiotrialError:
        return None


OF_ALL_RECORDS = (
    "The counts of what was left out or changed are of all the records, not only of those analysed."
)


def account_notes(ledger: Ledger, removed: Removals) -> Iterator[str]:
    """What is no longer among the records, in brief."""
    tallies = {
        "Excluded transactions": ledger.excluded_transactions,
        "Excluded attempts": ledger.excluded_attempts,
        "Bad rows skipped": ledger.skipped_rows,
        "People who withdrew": ledger.withdrawals,
    }
    yield from (f"{what}: {count:,}." for what, count in tallies.items() if count)
    gone = {
        "erased when people withdrew": removed.erased,
        "deleted for their age": removed.deleted,
        "removed with withdrawn imports": removed.withdrawn,
    }
    for how, some in gone.items():
        if some.transactions or not some.complete:
            yield f"Transactions {how}: {number_removed(some.transactions, some)}."


def number_removed(number: int, of: Removed) -> str:
    if of.complete:
        return f"{number:,}"
    return f"at least {number:,}" if number else "not recorded"
