"""What a sync does with a file that is not the one from which the site was last synced."""

import warnings

from biotrial.collector.audit.recovery import HubCopy, recover, removals_to_repeat
from biotrial.collector.trials.access import write_trial
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError, BiotrialWarning, DatabaseError, quote
from biotrial.schema.store.database import Database
from biotrial.schema.store.facts import has_attempts
from biotrial.schema.store.hub.documents import Account, Annex, taken_out
from biotrial.schema.store.hub.reading import SiteReader
from biotrial.schema.store.hub.sending import SiteWriter
from biotrial.schema.store.maintenance import leave_no_trace, rewriting
from biotrial.schema.trail import SiteHistory

RECOVER, REPLACE = Option("recover"), Option("replace")
UNKNOWN_ERASURES = (
    "This file knows nothing of {:,} of the site's erasures. It holds no record of those people, "
    "but importing an old log would bring them back, so erase them here too."
)


def take_over(database: Database, writer: SiteWriter, *, recovering: bool, replace: bool) -> int:
    """Refuse, or let the file take the other's place. Returns the attempts that it got back."""
    site, same = quote(writer.name), writer.trial == database.trial_uid()
    if not same and has_attempts(database):
        if not replace:
            raise BiotrialError(
                f"the hub's site {site} was synced from a different database, so nothing was "
                "changed",
                Advice(". Choose another name, or add ", REPLACE),
                Advice(" to delete that database's records from the hub"),
            )
        return 0
    if not (recovering or replace):
        other = "a newer or different copy of this database" if same else "a different database"
        raise BiotrialError(
            f"the hub's site {site} was last synced from {other}, so nothing was changed. "
            "The hub may hold records, corrections or erasures that this file lacks",
            Advice(". Sync the other file if you still have it. If it is lost, add ", RECOVER),
            Advice(", which first brings back what only the hub has"),
        )
    try:
        copy = _copy(SiteReader(writer.link, writer.name))
    except DatabaseError:  # it is damaged, which only replacing it can mend
        if recovering:
            raise
        return 0
    with database.reading():
        if due := "; ".join(removals_to_repeat(database, copy)):
            raise BiotrialError(
                f"this file still holds what has since been removed from {copy.name}, so nothing "
                f"was changed. First repeat that here: {due}"
            )
        unknown = len(copy.account.taken_out.erasures) - len(taken_out(database).erasures)
    if unknown > 0:
        warnings.warn(BiotrialWarning(UNKNOWN_ERASURES.format(unknown)), stacklevel=3)
    if not recovering:
        return 0
    with write_trial(database.path) as trial:
        with rewriting(trial):
            added = recover(trial, copy)
        leave_no_trace(trial)
    return added


def _copy(hub: SiteReader) -> HubCopy:
    return HubCopy(
        f"the hub's site {quote(hub.site)}",
        hub.records(keys=True),
        hub.document(Account),
        hub.document(Annex).audit_records(),
        hub.document(SiteHistory),
    )
