"""Brings a hub's copy of a trial up to date."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from biotrial.analysis.dataset.witnesses import SIMULATED
from biotrial.analysis.monitoring.sitetime import parse_length
from biotrial.analysis.serialize import Serializable, to_plain
from biotrial.api.alert_history import alerts_since
from biotrial.api.sync_batches import Backlog
from biotrial.collector.trials.access import read_migrated, write_trial
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError, Busy, HubUnreachable, UsageError, quote
from biotrial.schema.hub import Hub
from biotrial.schema.sites import named
from biotrial.schema.store import syncs
from biotrial.schema.store.database import Database
from biotrial.schema.store.hub import owning
from biotrial.schema.store.hub.connection import (
    GIVE_RIGHTS,
    Link,
    begin,
    check_revision,
    connected,
    revision_of,
)
from biotrial.schema.store.hub.documents import documents_of
from biotrial.schema.store.hub.parts import Batch
from biotrial.schema.store.hub.sending import SiteWriter, hub_uid, refuse_a_second_name
from biotrial.schema.store.plans import site_timezone

EVERY = timedelta(minutes=1)
# With no sync for this long, the fleet has an alert. One that runs by itself may run nightly.
LATE_AFTER, LATE_WHEN_FOLLOWING = timedelta(hours=26), timedelta(hours=1)


@dataclass(frozen=True, kw_only=True)
class Synced(Serializable):
    site: str
    attempts: int  # that the hub now holds for the site
    added: int  # less those that were taken out
    changed: bool  # whether any record, plan or note differed
    recovered: int  # attempts that the trial got back from the hub


def sync(
    trial: Path | str,
    hub: Hub | str,
    *,
    site: str,
    late_after: timedelta | str = LATE_AFTER,
    replace: bool = False,
    recover: bool = False,
) -> Synced:
    """Send what has changed since the last sync. If it is cut short, the next one finishes it.

    It refuses a trial that is not the one last synced as `site`, or that is an older copy of it,
    unless it is to `recover` what only the hub has, or to `replace` that and so lose it.
    """
    hub, name, late = Hub.of(hub), owning.checked_name(site), _seconds(late_after, "late_after")
    if recover and replace:
        raise UsageError("choose either ", Option("recover"), " or ", Option("replace"))
    with read_migrated(trial) as database, connected(hub) as link:
        # The lock comes first, or an older reading of the trial might follow a newer one.
        writer = SiteWriter(link, _enter(link, hub, name, database))
        before, recovered = writer.attempts(), 0
        if _is_another_file(database, writer):
            from biotrial.api.sync_recovery import take_over

            recovered = take_over(database, writer, recovering=recover, replace=replace)
            replace = True
        if replace:
            writer.clear()
        with database.reading():
            began = now()
            changed = _send(database, writer)
            due = writer.progress.alerts_due
            writer.put_alerts(due, to_plain(alerts_since(database, due)))
            writer.progress.alerts_due, held = began, writer.attempts()
            simulated = SIMULATED in writer.progress.witnesses
            writer.finish(site_timezone(database), late, simulated=simulated)
    if changed:
        with write_trial(trial) as marked:
            marked.checkpoint()  # so that a plain copy of the file has the token
    added = held - before
    return Synced(
        site=writer.name, attempts=held, added=added, changed=changed, recovered=recovered
    )


def keep_synced(
    trial: Path | str,
    hub: Hub | str,
    *,
    site: str,
    every: timedelta | str = EVERY,
    late_after: timedelta | str | None = None,
    on_trouble: Callable[[str], object] = print,
) -> Iterator[Synced]:
    """`sync` without end. It waits out a hub that is away or busy, and tells `on_trouble` once."""
    pause, told = _seconds(every, "every"), None
    late = late_after or max(LATE_WHEN_FOLLOWING, timedelta(seconds=3 * pause))
    if _seconds(late, "late_after") <= pause:
        raise UsageError(Option("late_after"), " must be longer than ", Option("every"))
    while True:
        try:
            yield sync(trial, hub, site=site, late_after=late)
            told = None
        except (HubUnreachable, Busy) as error:
            if told != (told := error.message):
                on_trouble(Message(told, ". Sync keeps trying, and nothing is lost meanwhile."))
        time.sleep(pause)


def _seconds(length: timedelta | str, name: str) -> float:
    seconds = (parse_length(length) if isinstance(length, str) else length).total_seconds()
    if seconds <= 0:
        raise UsageError(Option(name), " must be longer than 0 seconds")
    return seconds


def _enter(link: Link, hub: Hub, name: str, database: Database) -> str:
    """Begin the transaction. The owner's first sync sets up what it needs."""
    if revision_of(link) is None:
        owning.migrate(hub)
    begin(link)
    check_revision(link, hub)
    if found := named(name, sites := owning.site_ids(link)):
        return found
    if not owning.owns(link):
        allowed = f"; it has {', '.join(map(quote, sorted(sites)))}" * bool(sites)
        raise BiotrialError(
            f"the hub has no site {quote(name)} that this role may see{allowed}",
            Advice(". The hub's owner adds one with ", GIVE_RIGHTS, " and ", Option("write")),
        )
    link.rollback()
    owning.begin_as_owner(link, hub)
    refuse_a_second_name(link, name, syncs.lineage(database, hub_uid(link)))
    name = owning.add_site(link, name)
    link.commit()
    begin(link)
    return name


def _is_another_file(database: Database, writer: SiteWriter) -> bool:
    """Than the one that was last synced, or a later copy of that."""
    return bool(writer.token) and not syncs.has_token(database, writer.token)


def _send(database: Database, writer: SiteWriter) -> bool:
    """Whether anything differed."""
    uid = database.trial_uid()

    @cache
    def mark() -> None:
        # After the reading began, so that any copy with this token has all that is sent.
        with write_trial(database.path) as trial:
            trial.checkpoints = False  # it would wait for that reading
            lineage, token = syncs.add_token(trial, writer.hub, writer.token)
        writer.mark(uid, lineage, token)

    def put(batch: Batch, marks: dict[str, str]) -> None:
        # Once what the hub held is right, each batch only adds to it.
        if batch.numbers[0] > writer.last_part and writer.has_sent:
            writer.pause()
        if changed := writer.changed(batch):
            mark()
            writer.put(batch, changed)
        writer.progress.marks |= marks

    backlog = Backlog(database, writer.progress, writer.last_part)
    documents = writer.unsent_documents(documents_of(database, backlog.truth))
    if documents:
        mark()
        writer.put_documents(documents)
    # The server takes in one batch while the next is worked out.
    with ThreadPoolExecutor(1) as sender:
        sending: Future[None] = sender.submit(lambda: None)
        for work in backlog.batches(writer.name):
            sending.result()
            sending = sender.submit(put, *work)
        sending.result()
    return bool(mark.cache_info().currsize)
