"""What the attempt log means where it is silent: its policies, its times and its ground truth."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from biotrial.analysis.dataset.clock import TransactionTimes
from biotrial.analysis.dataset.groups import narrowest, numbered
from biotrial.analysis.dataset.limits import ACCEPTED, AttemptIndex
from biotrial.schema.factors import Levels
from biotrial.schema.plan import Plan
from biotrial.schema.policy import Policy
from biotrial.schema.records import (
    Ints,
    Mask,
    Records,
    Transactions,
    gathered,
    known,
)
from biotrial.schema.vocabulary import UNKNOWN, Caveat, Kind


def bare_comparisons(transactions: Transactions) -> Mask:
    """Rows of score files, where another source holds what people really did at the device."""
    compared: Mask = transactions.caveats & np.int16(Caveat.COMPARISONS) != 0
    if not compared.any():
        return compared
    kind = transactions.kind[~compared]
    presented = ((kind == Kind.VERIFY.value) | (kind == Kind.IDENTIFY.value)).any()
    return compared if presented else np.zeros_like(compared)


def collection_policies(
    records: Records,
    plan: Plan,
    runs: AttemptIndex,
    distance: bool | None,
    single: Mask,
    matcher: Levels,
) -> tuple[list[Policy], Ints, Mask]:
    """The policies, each transaction's place among them, and whether its limit was stated.

    A transaction has its own policy, else the plan's; with no limit, the longest of its kind.
    `single` marks the rows that are one attempt each, whatever the device allowed.
    """
    transactions, names = records.transactions, records.names
    lengths = gathered(records.attempts.number, runs.last)
    longest = [int((lengths * (transactions.kind == kind.value)).max(initial=1)) for kind in Kind]
    shape = (
        len(names.policies) + 1,
        max(len(names.devices), 1),
        len(Kind),
        2,
        len(matcher.names) + 1,
    )
    columns = transactions.policy, transactions.device, transactions.kind, single, matcher.codes
    combination = np.zeros(len(single), narrowest(math.prod(shape)))
    for size, column, unknown in zip(shape, columns, (1, 0, 0, 0, 1), strict=True):
        if size > 1:
            combination *= size
            combination += column
            combination += unknown
    present, combination = numbered(combination)
    places: dict[Policy, int] = {}
    code = np.zeros(len(present), narrowest(len(present)))
    stated = np.zeros(len(code), bool)

    @cache  # thousands of devices may share one policy
    def completed(policy: Policy, kind: int, alone: int) -> tuple[bool, int]:
        if alone:
            policy = replace(policy, max_attempts=1, matches=None, must_match=None, free_fta=None)
        limit = policy.max_attempts or max(longest[kind], policy.needed)
        whole = Policy(max_attempts=limit, distance=distance).over(policy)
        return policy.max_attempts is not None, places.setdefault(whole, len(places))

    combinations = np.column_stack(np.unravel_index(present, shape))
    for number, (own, device, kind, alone, judge) in enumerate(combinations.tolist()):
        if own:
            policy = Policy.from_text(names.policies[own - 1])
        else:
            policy = plan.policy_for(names.devices[device], Kind(kind), ["", *matcher.names][judge])
        stated[number], code[number] = completed(policy, kind, alone)
    policies = list(places) or [Policy(max_attempts=1)]
    return policies, gathered(code, combination), gathered(stated, combination)


def truth(records: Records, outcome: Ints, times: TransactionTimes, listed: Mask) -> Ints:
    """Ground truth as given, else as the identities show it. It is never assumed.

    `listed` marks the searches that returned their own subject.
    """
    t = records.transactions
    named = known(t.subject) & known(t.claimed) & (t.kind == Kind.VERIFY.value)
    shown = np.where(named, t.subject == t.claimed, np.int8(UNKNOWN))
    searches = (t.kind == Kind.IDENTIFY.value) & known(t.subject)
    enrolments = (t.kind == Kind.ENROL.value) & known(t.subject) & ~known(t.attack)
    if searches.any() and enrolments.any():
        started = times.started
        # Lanes often share a gallery, so any enrolment counts unless the person tried this one's.
        enrolled = enrolments & (outcome == ACCEPTED)
        pair = t.device.astype(np.int64) << 32 | t.subject
        here = np.isin(pair[searches], pair[enrolled])
        anywhere = np.isin(t.subject[searches], t.subject[enrolled])
        tried_here = np.isin(pair[searches], pair[enrolments])
        tried_here &= ~np.isin(pair[searches], pair[searches & listed])  # it is shared after all
        # Searching for people before they enrol is a usual way to get non-mated searches.
        since = np.full(len(records.names.subjects), np.inf)
        np.minimum.at(since, t.subject[enrolled], np.nan_to_num(started[enrolled], nan=-np.inf))
        found = searches & listed & known(started)
        np.minimum.at(since, t.subject[found], started[found])
        early = started[searches] < since[t.subject[searches]]
        shown[searches] = np.where(tried_here, here, anywhere) & ~early
    return np.where(known(t.mated), t.mated, shown)
