"""Which of a transaction's copies, one for each matcher, a correction is meant for."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from biotrial.collector.ingest import fingerprints
from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError, quote
from biotrial.schema.groups import in_any
from biotrial.schema.headers import standard_factor
from biotrial.schema.matcher_keys import matchers_of, presentation_keys
from biotrial.schema.matchers import first_of_key
from biotrial.schema.records import Attempts, Mask, Records, known
from biotrial.schema.spelling import FIELDS
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.vocabulary import MATCHER, Acquisition

# What each matcher says for itself. All else is true of the presentation, and so of every copy.
_OF_ONE_MATCHER = {"score", "decision", "candidates", "matching_time", "score_scale", MATCHER}
_OF_ONE_MATCHER |= {"outcome", "collection_policy"}


def to_amend(
    database: Database, ids: list[int], changes: Collection[str], attempt: int | None
) -> list[int]:
    """A judgement is amended in one copy: the one that names no matcher, or else the only one."""
    own = [name for name in changes if (standard_factor(name) or name) in _OF_ONE_MATCHER]
    of_attempt = [name for name in changes if name in FIELDS and FIELDS[name][0] is Attempts]
    if not (own or of_attempt) or len(ids) < 2:
        return ids
    records, stored = load_with_ids(database, "amended", ids)
    if not (matcher := matchers_of(records)):
        return ids
    attempts, first = records.attempts, first_of_key(records)
    opening = records.first_attempts().number[first]
    if of_attempt and attempt is None and (attempts.number != opening[attempts.transaction]).any():
        cause = f"{of_attempt[0]} belongs to one attempt; choose it with "
        raise UsageError(cause, Option("attempt"))
    if not own:
        return ids
    meant = (attempts.number == attempt) | (attempt is None)
    judged = meant & (attempts.acquisition != Acquisition.FAILED.value)
    copies, keys = defaultdict(list), records.keys.to_pylist()
    for row in np.unique(attempts.transaction[judged]).tolist():
        copies[int(first[row])].append(row)
    wanted = ~np.isin(first, [*copies])
    for rows in copies.values():
        rows = [row for row in rows if not known(matcher.codes[row])] or rows
        if len(rows) > 1:
            choices = " or ".join(quote(keys[row]) for row in rows[:5])
            raise UsageError(f"each matcher has its own {own[0]}; name {choices}")
        wanted[rows] = True
    return list(stored[wanted].tolist())


def stored_rows(stored: Records, chosen: Records, conditions: Collection[str]) -> Mask:
    """Those behind a data set's transactions: every copy, unless a matcher was asked for."""
    these, those = fingerprints.of_places((stored, stored.keys), (chosen, chosen.keys))
    found = np.isin(these, those)
    if not (matcher := matchers_of(stored)):
        return found
    first, named = first_of_key(stored), known(matcher.codes)
    if all(standard_factor(name) != MATCHER for name in conditions):
        sides = ((side, presentation_keys(side.keys)) for side in (stored, chosen))
        these, those = fingerprints.of_places(*sides)
        return np.isin(these, those)
    # A record with no matcher goes once no matcher is left to share its failures.
    judged = np.zeros(len(first), bool)
    judged[stored.attempts.transaction[stored.attempts.acquisition != Acquisition.FAILED]] = True
    spare = ~named & ~judged & in_any(first, found) & ~in_any(first, named & ~found)
    return found | spare
