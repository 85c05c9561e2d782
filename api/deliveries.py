"""How far a log is known, where its records arrive in files some time after the event."""

from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.results import Operations
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, SiteClock
from biotrial.analysis.monitoring.wording import BY_FILES, when
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import now
from biotrial.schema.plan import Plan
from biotrial.schema.store.deliveries import imported_at, last_import, only_imported
from biotrial.schema.store.periods import Periods, latest_time

NEXT_FILE_WITHIN = 30 * HOUR  # a day, and some slack
FOLLOWED_WITHIN = 28 * DAY


def known_until(periods: Periods, plan: Plan, clock: SiteClock) -> int | None:
    """The midnight before the newest record was imported, if that record is of an earlier day.

    Such a file can say nothing of today. It is None once the next file is overdue, so that a
    log which has stopped still raises alerts, and None if anything reports as it happens.
    """
    database, recently = periods.database, now() - NEXT_FILE_WITHIN
    if last_import(database) < recently or not _by_files(periods):
        return None
    if (last := latest_time(database)) is None:
        return None
    imported = imported_at(database, periods.transactions_with_time(last))
    if imported is None or not max(recently, last + HOUR) <= imported <= now():
        return None
    clocks = map(Deployment(plan, clock, {}).clock_of, plan.sites or [None])
    midnights = [each.midnight(imported) for each in clocks]
    return max(min(midnights), last) if last < max(midnights) else None


def _by_files(periods: Periods) -> bool:
    return only_imported(periods.database, now() - FOLLOWED_WITHIN)


def notes_on_files(periods: Periods, result: Operations, until: int | None) -> list[str]:
    """What a silence does or does not mean in such a log."""
    if until is not None:
        moment = SiteClock.of(result.timezone).moment(until)
        return [
            f"{BY_FILES}, so silence is judged only up to {when(moment)}. It will be judged up to "
            f"the present if no newer records arrive within {NEXT_FILE_WITHIN // HOUR} hours of "
            "the last file."
        ]
    silent = [alert for alert in result.alerts if alert.measure == "silence"]
    last = result.site.last_seen
    if not (last and any(alert.raised > last for alert in silent) and _by_files(periods)):
        return []
    return [
        Message(
            f"{BY_FILES}, and the last is from {when(last)}. A silence since then may only mean "
            "that the next file has not been imported.",
            Advice(" To judge the devices up to that record, give ", Option("at", "last"), "."),
        )
    ]
