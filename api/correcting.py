"""Corrections to a trial, and its diary."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.dataset.levels import select
from biotrial.api.correction_doubts import abandoned, against_scores, now_abandoned
from biotrial.collector.audit import corrections, diary, matcher_copies
from biotrial.collector.audit import history as events
from biotrial.collector.audit.amendments import read_changes, read_moment
from biotrial.collector.audit.history import Event
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.collector.truth.trials import with_scanned_subjects
from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.matchers import judgements
from biotrial.schema.records import Attempts, known
from biotrial.schema.spelling import FIELDS
from biotrial.schema.store.corrections import attempt_numbers, is_excluded, last_recorded
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_records, load_with_ids
from biotrial.schema.store.plans import current_plan
from biotrial.schema.vocabulary import UNKNOWN, Kind, Outcome


@dataclass(frozen=True)
class Selection:
    """Transactions by name, or else all that meet the conditions, excluded ones too."""

    transactions: Sequence[str] = ()
    device: str | None = None
    where: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    since: datetime | str | None = None  # they started at or after this
    until: datetime | str | None = None  # and before this
    timezone: str | None = None  # of local times; by default, the plan's


def amend(
    trial: Path | str,
    which: Selection | str,
    changes: Mapping[str, object],
    *,
    why: str,
    who: str | None = None,
    attempt: int | None = None,
    factors: Mapping[str, object] | None = None,
    on_doubt: Callable[[str], object] | None = None,
) -> list[Event]:
    """Give columns or known factors new values; None empties one. `factors` may add new ones.

    `on_doubt` is told of a score and a decision that now contradict each other.
    """
    with _correcting(trial, which) as act:
        new = read_changes(act.database, changes, factors or {}, act.which.timezone)
        act.ids = matcher_copies.to_amend(act.database, act.ids, new, attempt)
        if own := [name for name in new if name in FIELDS and FIELDS[name][0] is Attempts]:
            _check_attempt(act.database, act.ids, attempt, own[0])
        with _still_consistent(act, stated=new):
            corrections.amend(act.database, act.ids, new, attempt, why=why, who=who)
        made = act.events()
    if on_doubt and new.keys() & {"score", "decision"}:
        with read_trial(trial) as database, database.reading():  # so that no station waits
            for doubt in against_scores(database, act.ids):
                on_doubt(doubt)
    return made


def exclude(
    trial: Path | str,
    which: Selection | str,
    *,
    why: str,
    who: str | None = None,
    attempt: int | None = None,
    outcome: str | None = None,
    on_doubt: Callable[[str], object] | None = None,
) -> list[Event]:
    """Keep transactions, or one attempt of each, out of every figure.

    `outcome` is the transaction's outcome without that attempt, where the recorded one would be
    contradicted; "" leaves it to the attempts. `on_doubt` is told if that makes it abandoned.
    """
    return _toggle(trial, which, why, who, attempt, outcome, excluded=True, on_doubt=on_doubt)


def reinstate(
    trial: Path | str,
    which: Selection | str,
    *,
    why: str,
    who: str | None = None,
    attempt: int | None = None,
    outcome: str | None = None,
) -> list[Event]:
    """Undo `exclude`."""
    return _toggle(trial, which, why, who, attempt, outcome, excluded=False)


def note(
    trial: Path | str,
    text: str,
    *,
    who: str | None = None,
    at: datetime | str | None = None,
    device: str | None = None,
    transaction: str | None = None,
    timezone: str | None = None,
) -> None:
    """Add a diary entry about the site, a device or a transaction. `at` is when it happened."""
    with write_trial(trial) as database, database.writing():
        id_ = corrections.find_transaction(database, transaction, device) if transaction else None
        happened = read_moment(database, at, timezone) if at else None
        diary.note(database, text, who=who, happened=happened, device=device, transaction_id=id_)


class _Act:
    """One command's corrections."""

    def __init__(self, database: Database, which: Selection | str) -> None:
        self.database = database
        self.which = Selection([which]) if isinstance(which, str) else which
        self.ids = _find(database, self.which)
        self._latest = last_recorded(database)

    def events(self) -> list[Event]:
        return events.in_site_zone(
            self.database, [*events.corrections(self.database, after=self._latest)]
        )


@contextmanager
def _correcting(trial: Path | str, which: Selection | str) -> Iterator[_Act]:
    with write_trial(trial) as database, database.writing():
        yield _Act(database, which)


def _toggle(
    trial: Path | str,
    which: Selection | str,
    why: str,
    who: str | None,
    attempt: int | None,
    outcome: str | None,
    *,
    excluded: bool,
    on_doubt: Callable[[str], object] | None = None,
) -> list[Event]:
    if outcome is not None and attempt is None:
        raise UsageError(
            *(Option("outcome"), " goes with ", Option("attempt"), "; "),
            *(Command("amend"), " changes an outcome alone"),
        )
    with _correcting(trial, which) as act:
        database, ids = act.database, act.ids
        change = corrections.exclude if excluded else corrections.reinstate
        if attempt is None:
            change(database, ids, why=why, who=who)
            return act.events()
        new = {} if outcome is None else read_changes(database, {"outcome": outcome}, {})
        before = abandoned(database, ids)
        with _still_consistent(act, stated=new, amending=False):
            if change(database, ids, attempt, why=why, who=who) and new:
                corrections.amend(database, ids, new, why=why, who=who)
        if on_doubt and (cut_short := abandoned(database, ids) - before):
            on_doubt(now_abandoned(cut_short))
        return act.events()


def _find(database: Database, which: Selection) -> list[int]:
    conditions = which.where or which.since or which.until
    if bool(which.transactions) == bool(conditions):
        raise UsageError(
            "either name transactions, or choose them with ",
            *(Option("where"), ", ", Option("since"), " and ", Option("until")),
        )
    if which.transactions:
        keys = [which.transactions] if isinstance(which.transactions, str) else which.transactions
        found = (corrections.find_copies(database, key, which.device) for key in keys)
        return sorted(set().union(*found))
    records, ids = load_with_ids(database, "amended")
    records = with_scanned_subjects(database, records)
    where = {**which.where, **({} if which.device is None else {"device": which.device})}
    if any(name.rstrip("!") == "transaction" for name in where):
        raise UsageError("name transactions directly, not with ", Option("where"))
    dataset = select(prepare(records, current_plan(database)), where)
    wanted = np.ones(len(dataset.transactions), bool)
    if which.since:
        wanted &= dataset.started >= read_moment(database, which.since, which.timezone)
    if which.until:
        wanted &= dataset.started < read_moment(database, which.until, which.timezone)
    if not wanted.any():
        raise BiotrialError("no transaction meets those conditions")
    chosen = dataset.records.keep_transactions(wanted)
    return list(ids[matcher_copies.stored_rows(records, chosen, where)].tolist())


def _check_attempt(database: Database, ids: list[int], attempt: int | None, column: str) -> None:
    for id_ in ids:
        numbers = attempt_numbers(database, id_)
        if attempt is None and len(numbers) > 1:
            raise UsageError(f"{column} belongs to one attempt; choose it with ", Option("attempt"))
        if attempt and is_excluded(database, id_, attempt):
            raise BiotrialError(
                f"attempt {attempt} is excluded. Here attempts keep the numbers under which they "
                f"were logged: {', '.join(map(str, numbers[:20]))}"
            )


@contextmanager
def _still_consistent(
    act: _Act, stated: corrections.Changes, *, amending: bool = True
) -> Iterator[None]:
    """A recorded outcome or ground truth that a correction leaves behind would outweigh it."""
    before = set(_contradicted(act))
    yield
    for column, _, key in sorted(set(_contradicted(act)) - before):
        if column in stated:
            continue
        one, other = (
            Option("changes", (column, word))
            if amending or column == "mated"
            else Option(column, word)
            for word in (("accept", "reject") if column == "outcome" else ("yes", "no"))
        )
        raise BiotrialError(
            f"transaction {quote(key)} would then contradict its recorded {column}, so nothing "
            "was changed.",
            Advice(" Say what that should be, with ", one, " or ", other),
        )


def _contradicted(act: _Act) -> Iterator[tuple[str, str, str]]:
    """The column, device and key of each recorded value that the rest of its record denies."""
    records = load_records(act.database, transaction_ids=act.ids)
    records = judged.records if (judged := judgements(records)) else records
    t = records.transactions
    if t.key is None or not len(t):
        return
    blank = np.full(len(t), UNKNOWN, np.int8)
    bare = replace(records, transactions=replace(t, outcome=blank, mated=blank))
    shown = prepare(bare, current_plan(act.database))
    accept = Outcome.ACCEPT.value
    outcome = (
        known(t.outcome)
        & known(shown.outcome)
        & ((t.outcome == accept) != (shown.outcome == accept))
    )
    mated = known(t.mated) & known(shown.mated) & (t.mated != shown.mated)
    for column, rows in (("outcome", outcome), ("mated", mated & (t.kind == Kind.VERIFY.value))):
        for row in np.flatnonzero(rows).tolist():
            yield column, records.names.devices[t.device[row]], t.key[row].as_py()
