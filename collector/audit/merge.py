"""Brings other trial databases into one. The order does not matter, and a repeat adds nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.audit import carrying
from biotrial.collector.privacy import admission
from biotrial.collector.privacy.erasure import purge
from biotrial.collector.writer import Conflict, Stored, Writer
from biotrial.schema.database import Database, is_database, open_database, storing
from biotrial.schema.errors import BadInput, DatabaseError, Problem, UsageError, quote
from biotrial.schema.loading import load_with_ids
from biotrial.schema.records import Ints, Mask, Records
from biotrial.schema.revisions import plan_text
from biotrial.schema.upkeep import leave_no_trace, rewriting
from biotrial.schema.vocabulary import UNKNOWN

OnConflict = Literal["refuse", "keep", "both"]
REMEDY = (
    "Nothing was merged. Add --on-conflict keep to merge the rest and keep what this trial holds, "
    "or --on-conflict both if they are different transactions that share a name."
)


@dataclass
class Merged:
    """What one database brought."""

    name: str
    attempts: Stored = field(default_factory=Stored)
    corrections: int = 0
    diary: int = 0
    crew: int = 0
    plans: int = 0
    withdrawals: int = 0
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def merge(
    trial: Path | str, *others: Path | str, on_conflict: OnConflict = "refuse"
) -> list[Merged]:
    """Merge all of `others` or none. The trial is created if need be; the others are only read."""
    if on_conflict not in get_args(OnConflict):
        raise UsageError(f"--on-conflict {quote(on_conflict)} is not refuse, keep or both")
    trial = Path(trial)
    with ExitStack() as stack:
        sources = []
        for other in map(Path, others):
            if other.is_file() and not is_database(other):
                raise DatabaseError(
                    f"{other} is not a trial database; `biotrial import` reads logs"
                )
            sources.append(source := stack.enter_context(open_database(other)))
            stack.enter_context(source.reading())
        # So that `merge all.db *.db` can be run again.
        sources = [s for s in sources if not (trial.exists() and trial.samefile(s.path))]
        if not sources:
            raise UsageError("name another trial database to merge")
        is_new = not is_database(trial)
        with _writing(trial, is_new) as target:
            erases = _withdrawals_differ(target, sources)
            merged = merge_into(target, sources, on_conflict)
    if erases:
        with open_database(trial, write=True) as target:
            leave_no_trace(target)
    return merged


@contextmanager
def _writing(trial: Path, is_new: bool) -> Iterator[Database]:
    if is_new:
        with storing(trial) as database:
            yield database
    else:
        with open_database(trial, write=True) as database, rewriting(database):
            yield database


def _withdrawals_differ(target: Database, sources: Sequence[Database]) -> bool:
    query = "SELECT digest FROM withdrawals UNION ALL SELECT uid FROM erased_transactions"
    return len({frozenset(each.execute(query)) for each in (target, *sources)}) > 1


def merge_into(
    target: Database, sources: Sequence[Database], on_conflict: OnConflict = "refuse"
) -> list[Merged]:
    """Call within a write to `target`, which must roll back if this raises."""
    erases = _withdrawals_differ(target, sources)
    results = [Merged(str(source.path)) for source in sources]
    for source, merged in zip(sources, results, strict=True):
        merged.withdrawals = carrying.copy(target, source, "withdrawals", "digest")
        carrying.copy(target, source, "erased_transactions", "uid")
        merged.notes += carrying.withdraw_imports(target, source)
    if erases:
        purge(target)  # first, so that keys here are redacted as those coming in will be
    for source, merged in zip(sources, results, strict=True):
        _merge_one(target, source, merged, on_conflict)
    if erases:
        purge(target)
    return results


def _merge_one(target: Database, source: Database, merged: Merged, on_conflict: OnConflict) -> None:
    records, ids = load_with_ids(source, "original")
    imports = carrying.imports(target, source)[_imports_of(source, records)]
    records = _without_mistaken_names(target, source, records)
    admitted = admission.admit(target, records)
    records, ids = admitted.records, ids[admitted.transactions]
    imports, owners = imports[admitted.attempts], records.attempts.transaction
    if (named_here := _named_here(target, records)).any():
        merged.notes.append("Retention has run on it, but this trial still names those records.")
    wanted = (imports != carrying.WITHDRAWN) & ~named_here[owners]
    try:
        stored = _write(target, records, imports, wanted)
        problems = []
    except Conflict as conflict:
        problems, clashing = conflict.problems, np.isin(np.arange(len(ids)), conflict.transactions)
        if on_conflict == "refuse":
            raise BadInput(merged.name, problems, REMEDY) from None
        if on_conflict == "both":
            records = _renamed(records, clashing, source.value("SELECT uid FROM trial")[:6])
        else:
            wanted &= ~clashing[owners]
        stored = _write(target, records, imports, wanted)
    repeated = admitted.retired + int(named_here[owners].sum())
    merged.attempts = stored + Stored(withdrawn=admitted.withdrawn, repeated=repeated)

    annotated = np.isin(ids, carrying.annotated(source))[owners] & wanted
    some, rows = records.take_attempts(np.flatnonzero(annotated))
    here = admission.stored_ids(target, some, some.transactions.key)
    places = dict(zip(ids[rows].tolist(), here.tolist(), strict=True))
    merged.notes += carrying.rival_amendments(target, source, places)
    merged.corrections = carrying.copy(target, source, "corrections", "uid", transactions=places)
    merged.diary = carrying.copy(target, source, "diary", "uid", transactions=places)
    merged.crew, differences = carrying.crew(target, source)
    if differences and on_conflict == "refuse":
        raise BadInput(merged.name, differences, REMEDY)
    merged.conflicts = list(map(str, [*problems, *differences]))
    plans = {plan_text(target), plan_text(source)} - {None}
    merged.plans = carrying.copy(target, source, "plans", "uid")
    if merged.plans and len(plans) > 1:
        whose = "its plan" if plan_text(target) == plan_text(source) else "this trial's plan"
        merged.notes.append(f"The plans differ; {whose} is the later, and is in force.")
    carrying.copy(target, source, "retentions", "uid")
    carrying.copy(target, source, "clock_offsets", "station", "measured")


def _imports_of(source: Database, records: Records) -> Ints:
    """Each attempt's import, or 0 if it was logged live."""
    if not source.value("SELECT 1 FROM sources"):
        return np.zeros(len(records.attempts), np.int32)
    query = "SELECT coalesce(source_id, 0) FROM attempts ORDER BY transaction_id, number"
    return np.fromiter(source.execute(query), [("id", "i4")])["id"]


def _without_mistaken_names(target: Database, source: Database, records: Records) -> Records:
    """A transaction logged under a withdrawn person's name and amended since is not theirs."""
    gone = admission.withdrawn_among(target, records.names.subjects)
    if not gone or not source.value("SELECT 1 FROM corrections WHERE action = 'amend'"):
        return records
    amended = load_with_ids(source, "amended")[0]
    still = admission.withdrawn_among(target, amended.names.subjects)
    theirs = np.isin(amended.transactions.subject, still) | np.isin(
        amended.transactions.claimed, still
    )
    logged = records.transactions
    subject, claimed = (
        np.where(np.isin(role, gone) & ~theirs, UNKNOWN, role)
        for role in (logged.subject, logged.claimed)
    )
    return replace(records, transactions=replace(logged, subject=subject, claimed=claimed))


def _named_here(target: Database, records: Records) -> Mask:
    """Transactions that come without identifiers, and that the target holds with them."""
    keys = records.transactions.key
    assert keys is not None
    if not pc.any(pc.starts_with(keys, admission.RETIRED)).as_py():
        return np.zeros(len(keys), bool)
    own = load_with_ids(target, "original")[0]
    devices = (own.names.devices[code] for code in own.transactions.device.tolist())
    held = set(zip(devices, admission.retired_keys(own), strict=True))
    coming = zip(records.transactions.device.tolist(), keys.to_pylist(), strict=True)
    return np.array([(records.names.devices[code], key) in held for code, key in coming])


def _renamed(records: Records, clashing: Mask, suffix: str) -> Records:
    keys = records.transactions.key
    keys = pc.if_else(pa.array(clashing), pc.binary_join_element_wise(keys, suffix, "@"), keys)
    return replace(records, transactions=replace(records.transactions, key=keys))


def _write(target: Database, records: Records, imports: Ints, wanted: Mask) -> Stored:
    """Each import's attempts in turn. If any clash, none is stored, and all clashes are named."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(imports[rows], kind="stable")]
    stored, problems, clashing = Stored(), list[Problem](), list[Ints]()
    with target.writing():
        writer = Writer(target, as_logged=True)
        for some in filter(len, np.split(rows, np.flatnonzero(np.diff(imports[rows])) + 1)):
            part, transactions = records.take_attempts(some)
            try:
                stored += writer.write(part, source_id=int(imports[some[0]]) or None)
            except Conflict as conflict:
                problems += conflict.problems
                clashing.append(transactions[conflict.transactions])
        if problems:
            raise Conflict("", problems, np.concatenate(clashing))
    return stored
