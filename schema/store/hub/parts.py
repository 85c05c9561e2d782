"""Cuts prepared records into the parts that a hub holds, each of which is replaced as a whole."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biotrial.schema.hours import HourlySums
from biotrial.schema.records import Floats, Ints, Mask, Records, known
from biotrial.schema.store.hub import copying
from biotrial.schema.store.hub.copying import CopyRows
from biotrial.schema.store.hub.packing import pack
from biotrial.schema.store.layout import BLOCK_ROWS
from biotrial.schema.vocabulary import UNKNOWN

# Transactions by id. The last part is sent again at each sync, so it is small; an analysis
# unpacks them one by one, so they are not smaller.
PART_ROWS = 2_048
PARTS_IN_BLOCK = BLOCK_ROWS // PART_ROWS


@dataclass(frozen=True, kw_only=True)
class Judged:
    """Records with what the analysis makes of them. See `Dataset` for the columns."""

    records: Records
    part: Ints  # of each transaction, ascending
    mated: Ints
    outcome: Ints
    started: Floats
    day: Floats
    seconds: Floats
    counted: Mask
    acquired: Ints
    counted_attempts: Mask
    hours: HourlySums


@dataclass(frozen=True, kw_only=True)
class Part:
    number: int
    records: bytes
    keys: bytes
    sizes: tuple[int, ...]  # its transactions, attempts and candidates
    started: Floats  # of each transaction in `rows`
    unclocked: int
    rows: memoryview  # for COPY
    hours: memoryview

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for data in (self.records, self.keys, self.rows, self.hours):
            digest.update(data)
        return digest.digest()


@dataclass(frozen=True)
class Batch:
    """All that now stands in some runs of parts. A part that it lacks is empty."""

    numbers: list[int]
    parts: dict[int, Part]
    row_columns: list[str]
    hour_columns: list[str]


def batch_of(site: str, numbers: list[int], stored: Records, part: Ints, judged: Judged) -> Batch:
    """`part` is of the `stored` transactions, which the analysis may have regrouped."""
    rows, hours = _attempt_rows(site, judged), _hour_rows(site, judged)
    owners = judged.records.attempts.transaction

    def spans(of: Ints) -> Iterator[tuple[int, int]]:
        firsts, ends = of.searchsorted(numbers), of.searchsorted(numbers, "right")
        return zip(firsts.tolist(), ends.tolist(), strict=True)

    parts = {}
    each = numbers, spans(part), spans(judged.part), spans(judged.part[owners])
    for number, own, seen, attempts, sums in zip(*each, spans(judged.hours.part), strict=True):
        if own[0] < own[1] or seen[0] < seen[1]:
            records, keys, sizes = pack(stored, *own)
            parts[number] = Part(
                number=number,
                records=records,
                keys=keys,
                sizes=sizes,
                started=judged.started[slice(*seen)],
                unclocked=int(np.isnan(judged.started[owners[slice(*attempts)]]).sum()),
                rows=rows.between(*attempts),
                hours=hours.between(*sums),
            )
    return Batch(numbers, parts, rows.columns, hours.columns)


def _attempt_rows(site: str, judged: Judged) -> CopyRows:
    t, attempts, names = judged.records.transactions, judged.records.attempts, judged.records.names
    owner, numbers, named = attempts.transaction, copying.numbers, copying.named
    opens = np.diff(owner, prepend=UNKNOWN) != 0
    seconds = judged.seconds[owner]
    return CopyRows.of(
        {
            "site": copying.constant(site),
            "part": numbers(judged.part[owner], "i4"),
            "device": named(t.device[owner], names.devices),
            "transaction": copying.strings(judged.records.keys).take(owner),
            "kind": numbers(t.kind[owner], "i2"),
            "subject": named(t.subject[owner], names.subjects),
            "claimed": named(t.claimed[owner], names.subjects),
            "mated": numbers(judged.mated[owner], "i2"),
            "attack": named(t.attack[owner], names.labels),
            "transaction_started": copying.instants(judged.started[owner]),
            "day": copying.days(np.where(opens, judged.day[owner], np.nan)),
            "seconds": numbers(seconds, "f8", opens & known(seconds)),
            "attempts": numbers(np.bincount(owner)[owner], "i4", opens),
            "outcome": numbers(judged.outcome[owner], "i2"),
            "transaction_counted": copying.flags(judged.counted[owner]),
            "attempt": numbers(attempts.number, "i4"),
            "started": copying.instants(attempts.started),
            "ended": copying.instants(attempts.ended),
            "acquired": numbers(judged.acquired, "i2"),
            "reason": named(attempts.reason, names.labels),
            "decision": numbers(attempts.decision, "i2"),
            "factors": named(attempts.factors, names.factors),
            "counted": copying.flags(judged.counted_attempts),
            **{
                name: numbers(getattr(attempts, name), "f8")
                for name in ("duration", "quality", "score", "matching_time")
            },
        }
    )


def _hour_rows(site: str, judged: Judged) -> CopyRows:
    hours = judged.hours
    return CopyRows.of(
        {
            "site": copying.constant(site),
            "part": copying.numbers(hours.part, "i4"),
            "whole": copying.flags(~known(hours.device)),
            "device": copying.named(hours.device, judged.records.names.devices),
            "start": copying.instants(hours.start),
            "latest": copying.instants(hours.latest),
            "day": copying.days(hours.day),
            "seconds": copying.numbers(hours.seconds, "f8"),
            "times": copying.strings(hours.times),
            **{name: copying.numbers(own, "i4") for name, own in hours.counts.items()},
        }
    )
