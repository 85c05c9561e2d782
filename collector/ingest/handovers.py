"""A transaction that passes from one device to another, such as from the face to a finger.

Each device has keys of its own, so its parts would count as two transactions, and the first as a
false rejection. Which device's figures it belongs to is for the user to say.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from biotrial.collector.ingest import fingerprints
from biotrial.collector.ingest.assembly import LONGEST_PAUSE
from biotrial.schema import keys
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BadInput, Problem, quote
from biotrial.schema.factors import standard_levels
from biotrial.schema.matcher_keys import logged_key, logged_keys, matchers_of
from biotrial.schema.matchers import first_of_key
from biotrial.schema.plan import Plan
from biotrial.schema.records import Ints, Mask, Records, Transactions, known
from biotrial.schema.store import lookup
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.names import names_in
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.upsert import find_ids
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import MODALITY, SITE, UNKNOWN, Caveat, Decision, Outcome

LOOKED_UP = 200  # transactions of a batch; where devices hand over, they do so often
LISTED = 5


@dataclass(frozen=True)
class _Side:
    """Some transactions of these records."""

    records: Records
    rows: Ints

    @cached_property
    def _ends(self) -> tuple[Ints, Ints]:
        """Their first and last attempts, of all that the log gave the key, whatever the matcher."""
        attempts, rows = self.records.attempts, self.rows.astype(np.int32)
        if not matchers_of(self.records):
            owner = attempts.transaction
            return owner.searchsorted(rows), owner.searchsorted(rows + 1) - 1
        whole = first_of_key(self.records)
        owner = whole[attempts.transaction]
        order = np.lexsort((attempts.decision, attempts.number, owner))
        first, after = (owner[order].searchsorted(whole[rows] + step) for step in (0, 1))
        return order[first], order[after - 1]

    @property
    def first(self) -> Ints:
        return self._ends[0]

    @property
    def last(self) -> Ints:
        return self._ends[1]

    @property
    def devices(self) -> NDArray[np.str_]:
        codes = self.records.transactions.device[self.rows]
        names: NDArray[np.str_] = np.array(self.records.names.devices)[codes]
        return names

    def sites(self, plan: Plan) -> NDArray[np.str_]:
        logged = standard_levels(self.records, SITE)
        stated = ([*logged.names, ""][code] for code in logged.codes[self.first])
        places = zip(self.devices.tolist(), stated, strict=True)
        return np.array([folded(plan.site_of(device) or site) for device, site in places], str)

    @property
    def who(self) -> keys.Hashes:
        t = self.records.transactions.take(self.rows)
        return fingerprints.of_columns(self.records, t, ["kind", "subject", "claimed"])

    @property
    def accepted(self) -> Mask:
        outcome = self.records.transactions.outcome[self.records.attempts.transaction[self.last]]
        matched = self.records.attempts.decision[self.last] == Decision.MATCH.value
        accepted: Mask = np.where(known(outcome), outcome == Outcome.ACCEPT.value, matched)
        return accepted


def _follows(head: _Side, tail: _Side) -> Mask:
    """Whether the same person may have gone straight on to another device."""
    before, after = head.records.attempts.take(head.last), tail.records.attempts.take(tail.first)
    pause = np.fmin(after.started, after.ended) - np.fmin(before.started, before.ended)
    apart = (pause < 0) | (pause > LONGEST_PAUSE)
    follows: Mask = (head.who == tail.who) & (head.devices != tail.devices) & ~apart
    return follows


def _continues(head: _Side, tail: _Side) -> Mask:
    numbers = head.records.attempts.number[head.last], tail.records.attempts.number[tail.first]
    whole = tail.records.transactions.caveats[tail.rows] & Caveat.UNFINISHED.value == 0
    continues: Mask = _follows(head, tail) & (numbers[0] + 1 == numbers[1]) & whole
    return continues


def refuse_within(
    records: Records, lines: Ints, source: str, column: str = "", *, doubting: bool = False
) -> None:
    """With `doubting`, also where each device counts the attempts from 1."""
    given = records.transactions.key
    if given is None or len(records.names.devices) < 2:
        return
    order = np.arange(len(given))
    if matchers_of(records):  # each has a key of its own, and one will stand for them all
        order = np.unique(first_of_key(records))
        given = logged_keys(given).take(order)
    codes = given.dictionary_encode().indices.fill_null(UNKNOWN).to_numpy()
    by_key = codes.argsort(kind="stable")
    order, codes = order[by_key], codes[by_key]
    shared = np.flatnonzero((codes[1:] == codes[:-1]) & known(codes[1:]))
    if not len(shared):
        return
    rows, others = order[shared], order[shared + 1]
    one, other = _Side(records, rows), _Side(records, others)
    number = records.attempts.number
    places = number.astype(np.int64) << 32 | lines
    swapped = places[one.first] > places[other.first]
    head, tail = (_Side(records, np.where(s, others, rows)) for s in (swapped, ~swapped))
    restarts = number[tail.first] == 1
    # Devices that number alike share keys between people, or between accepted transactions.
    retried = _follows(head, tail) & ~head.accepted & known(records.transactions.subject[rows])
    if not retried[restarts].all():
        return
    # Where they mostly count from 1, a first attempt is more likely to be in another file.
    if (found := _continues(head, tail)).sum() >= max(restarts.sum(), 1):
        problems = _problems(head, tail, found, lines[tail.first], column)
        raise BadInput(source, [*problems], _remedy(column))
    unshared = len(given) - len(np.union1d(rows, others))
    if not (known(records.attempts.decision).any() or known(records.transactions.outcome).any()):
        # Scores alone show no rejection, so the rest must be plainer.
        doubting &= unshared >= len(rows) and (lines[tail.first] == lines[head.last] + 1).all()
    if doubting and unshared and restarts.any():
        problems = _problems(head, tail, restarts, lines[tail.first], column)
        apart = " If each device has transactions of its own, add ", _mapped("device", column), "."
        raise BadInput(source, [*problems], _remedy(column), Advice(*apart))


def refuse_with_stored(database: Database, records: Records, lines: Ints, source: str) -> None:
    """Where the other part came in another file or request."""
    t, count = records.transactions, len(records.transactions)
    if t.key is None or (count == 1 and records.attempts.number[0] == 1):
        return
    coming = _Side(records, np.arange(min(count, 100 * LOOKED_UP)))
    opens = records.attempts.number[coming.first] == 1
    rows = np.flatnonzero(~opens)
    if count > 1 and {*names_in(database, "devices").values()} - {*records.names.devices}:
        rows = np.append(rows, np.flatnonzero(opens & ~coming.accepted))
    # Where nobody is named, it is as likely that two devices have reached the same number.
    if not len(rows := rows[known(t.subject[rows]) | known(t.claimed[rows])]):
        return
    # Most retries follow their first attempt on one device, and need no search of all the others.
    rows = rows[:LOOKED_UP]
    own = {"device": lookup.device_ids(database, records)[rows], "key": records.keys.take(rows)}
    with_attempts, _ = lookup.attempt_ids_of(database, find_ids(database, Transactions, own))
    if not len(rows := np.delete(rows, with_attempts)):
        return
    given = records.keys.take(rows)
    sought = pc.unique(pa.concat_arrays([given, logged_keys(given)])).drop_null()
    if not (ids := lookup.on_any_device(database, sought.to_pylist())):
        return
    stored = load_with_ids(database, "original", ids)[0]
    held = logged_keys(stored.keys)
    ours = _Side(records, rows[pc.index_in(held, logged_keys(given)).to_numpy()])
    theirs = _Side(stored, np.arange(len(stored.transactions)))
    begun = pa.array(ours.devices == theirs.devices)  # on its own device, so it is no new part
    new = ~np.asarray(pc.is_in(held, held.filter(begun)))
    # Nobody goes straight on to another site, whose devices a refusal must not name either.
    plan = current_plan(database)
    new &= ours.sites(plan) == theirs.sites(plan)
    for head, tail in ((theirs, ours), (ours, theirs)):
        if (found := _continues(head, tail) & new).any():
            problems = _problems(head, tail, found, lines[ours.first], "")
            raise BadInput(source, [*problems], _remedy(""))


def _problems(head: _Side, tail: _Side, found: Mask, lines: Ints, column: str) -> Iterator[Problem]:
    for row in np.flatnonzero(found)[:LISTED].tolist():
        key = quote(logged_key(head.records.keys[head.rows[row]].as_py()))
        first = quote(str(head.devices[row]))
        message = f"transaction {key} seems to pass from device {first} to "
        yield Problem(message + quote(str(tail.devices[row])), int(lines[row]), column or None)


def _mapped(name: str, column: str) -> Option:
    return Option("map", (name, column))


def _remedy(column: str) -> Message:
    return Message(
        "A transaction has one `device`, or it would count twice. Log the parts of one system as "
        "its `modality` or `instance`",
        Advice(": add ", _mapped(MODALITY, column)) if column else "",
        ".",
    )
