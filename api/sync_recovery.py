"""What a sync does with a file that is not the one from which the site was last synced."""

import warnings

from biotrial.api.records import record_ground_truth
from biotrial.collector.audit import missed_removals
from biotrial.collector.audit.recovery import HubCopy, Recovery, refuse_unjoined
from biotrial.collector.privacy.erasure import purge
from biotrial.collector.trials.access import write_trial
from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.errors import BiotrialError, BiotrialWarning, DatabaseError, plural, quote
from biotrial.schema.store import withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.facts import has_attempts
from biotrial.schema.store.hub.documents import Account, Annex, SealedErasures, TakenOut
from biotrial.schema.store.hub.reading import SiteReader
from biotrial.schema.store.hub.sending import SiteWriter
from biotrial.schema.store.maintenance import leave_no_trace, rewriting
from biotrial.schema.store.withdrawals import Erasures
from biotrial.schema.trail import SiteHistory

RECOVER, REPLACE = Option("recover"), Option("replace")
INTO_A_NEW_FILE = Advice("recover into a file that has no attempts yet")
UNKNOWN_ERASURES = (
    "The site has erased {}, and a new file cannot tell who. Erase them here too, or they will "
    "come back with any old log or database that you import or merge."
)


def take_over(database: Database, writer: SiteWriter, *, recovering: bool, replace: bool) -> int:
    """Refuse, or let the file take the other's place. Returns the attempts that it got back."""
    site, same = quote(writer.name), writer.trial == database.trial_uid()
    if not same and has_attempts(database):
        if replace:
            return 0
        raise BiotrialError(
            f"the hub's site {site} was synced from a different database, so nothing was changed",
            Advice(". If that one is lost, ", INTO_A_NEW_FILE, ", erase there anyone whom the "),
            Advice("site has ever erased, and then ", Command("merge"), " this one into it. "),
            Advice("Otherwise choose another name, or add ", REPLACE),
            Advice(" to delete that database's records from the hub"),
        )
    if not (recovering or replace):
        other = "a newer or different copy of this database" if same else "a different database"
        raise BiotrialError(
            f"the hub's site {site} was last synced from {other}, so nothing was changed. "
            "The hub may hold records, corrections or erasures that this file lacks",
            Advice(". Sync the other file if you still have it. If it is lost, add ", RECOVER),
            Advice(", which first brings back what only the hub has"),
        )
    if not (recovering or same):
        return 0
    try:
        reader = SiteReader(writer.link, writer.name)
        copy, sealed = _copy(reader), reader.document(SealedErasures)
    except DatabaseError:  # it is damaged, which only replacing it can mend
        if recovering:
            raise
        return 0
    erasures = sealed.opened_by(database)
    if erasures is None and has_attempts(database):
        raise BiotrialError(
            f"this file cannot read the erasures of {copy.name}, and may hold those people, so "
            "nothing was changed",
            Advice(". Use a later backup, or ", INTO_A_NEW_FILE),
        )
    with write_trial(database.path) as trial:
        with rewriting(trial):
            added, repeated = _catch_up(trial, copy, erasures, recovering=recovering)
        leave_no_trace(trial)
    if erasures is None:
        _warn(UNKNOWN_ERASURES.format(plural(sealed.people, "subject")))
    if repeated and same:
        _warn(f"This file had missed {' and '.join(repeated)}, which the sync has repeated in it.")
    return added


def _catch_up(
    trial: Database, copy: HubCopy, erasures: Erasures | None, *, recovering: bool
) -> tuple[int, list[str]]:
    """Returns the attempts that came back, and the removals that were repeated."""
    withdrawn = missed_removals.repeat_withdrawals(trial, copy)
    runs = missed_removals.note_retentions(trial, copy)
    recovery, added = Recovery(trial, copy) if recovering else None, 0
    if recovery and erasures and erasures.people and has_attempts(trial):
        recovery.update_what_is_stored()
        missed_removals.repeat_deletion(trial, runs, recovery.held)  # or they would count as erased
    erased = withdrawals.adopt(trial, erasures) if erasures else 0
    if erases := withdrawals.anyone_withdrew(trial):
        purge(trial)  # first, so that what stays is redacted as it is in the hub
    if recovery:
        added = recovery.add_the_rest()
        if erases:
            purge(trial)  # what came back may name someone whom only this file has erased
    if runs:
        record_ground_truth(trial)
        missed_removals.repeat_retention(trial, runs, recovery)
        if erases:
            purge(trial)  # a record that was erased after retention is known by its new name
    if recovery:
        missed_removals.retire_what_came_back(recovery)
        refuse_unjoined(trial, copy)
    counts = {
        "withdrawn import": withdrawn,
        "erasure": erased,
        "retention run": sum(not run["merged"] for run in runs),
    }
    return added, [plural(count, what) for what, count in counts.items() if count]


def _warn(text: str) -> None:
    warnings.warn(BiotrialWarning(text), stacklevel=4)


def _copy(hub: SiteReader) -> HubCopy:
    return HubCopy(
        f"the hub's site {quote(hub.site)}",
        hub.records(keys=True),
        hub.document(Account),
        hub.document(Annex).audit_records(),
        hub.document(SiteHistory),
        hub.document(TakenOut),
    )
