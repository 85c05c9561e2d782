"""Delivers a trial's messages: to each destination in order, at least once, and by itself."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from biotrial.analysis.monitoring.sitetime import DAY, SiteClock, parse_length
from biotrial.api.deployment import failures, site_names
from biotrial.api.destinations import Destination, read_destinations
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError, Busy, UsageError, quote
from biotrial.schema.sites import find_site
from biotrial.schema.store import messages
from biotrial.schema.store.database import Database
from biotrial.schema.store.lock import WriteLock
from biotrial.schema.store.rows import Values, update

LONGEST_PAUSE = 600  # seconds between tries at a destination that fails
UNANSWERED = 30  # seconds, after which one message counts as a failure while it is still tried


class Notifier:
    """Sends messages through Apprise. Keep one for as long as you watch.

    A new alert waits up to `gather` for others of its site. `watch` waits up to `patience`
    seconds for the sending, which then goes on behind it.
    """

    def __init__(
        self,
        destinations: Sequence[Destination],
        *,
        gather: timedelta | str = "1h",
        patience: float = 0,
    ) -> None:
        if len({each.name for each in destinations}) < len(destinations):
            raise UsageError("two destinations have the same name")
        for destination in destinations:
            _ = destination.service  # refuses a wrong address now, and not at the first alert
        self.destinations, self.patience = destinations, patience
        self.gather = parse_length(gather) if isinstance(gather, str) else gather
        self._senders: dict[str, threading.Thread] = {}
        self._began: dict[str, float] = {}  # when the message under way was begun
        self._next_try: dict[str, float] = {}
        self._broken: dict[str, str] = {}  # troubles that could not be stored

    @classmethod
    def from_file(cls, path: Path | str, *, patience: float = 0) -> "Notifier":
        destinations, gather = read_destinations(path)
        return cls(destinations, gather=gather or "1h", patience=patience)

    def check(self, trial: Path | str) -> None:
        """Refuses a site that the trial does not have, as its messages would never be sent."""
        with read_trial(trial) as database, database.reading():
            known = site_names(database) if any(d.sites for d in self.destinations) else set()
        for destination in self.destinations:
            for site in destination.sites:
                try:
                    find_site(site, known)
                except BiotrialError as error:
                    raise BiotrialError(f"for {quote(destination.name)}, ", error.message) from None

    def test(self, trial: Path | str, site: str | None = None) -> dict[str, str | None]:
        """Send a test message to every destination, or to a site's. Gives each one's problem."""
        self.check(trial)
        if site is not None:
            with read_trial(trial) as database, database.reading():
                site = find_site(site, site_names(database))
        if not (chosen := [to for to in self.destinations if site is None or to.takes(site)]):
            raise BiotrialError(f"no destination takes the messages of {quote(site or 'any site')}")
        problems: dict[str, str | None] = {each.name: "did not answer" for each in chosen}

        def send(to: Destination) -> None:
            sites = ", ".join(to.sites) or "every site"
            problems[to.name] = to.send(f"Test from biotrial\nAlerts of {sites} will come here.")

        threads = [threading.Thread(target=send, args=[each], daemon=True) for each in chosen]
        for thread in threads:
            thread.start()
        _join(threads, UNANSWERED)
        return dict(problems)

    def start(self, database: Database) -> None:
        """Begin to send what is due, without waiting."""
        with database.reading():
            stored = messages.destinations(database)
        names = {each.name for each in self.destinations}
        # One that was taken out of the file is failing no longer.
        dropped = [row for name, row in stored.items() if row["problem"] and name not in names]
        if dropped or not names <= stored.keys():
            with write_trial(database.path) as writable, writable.writing():
                for name in sorted(names):
                    messages.add_destination(writable, name, now() - DAY)
                for row in dropped:
                    update(writable, "destinations", row["id"], {"problem": None})
                stored = messages.destinations(writable)
        for to in self.destinations:
            busy = to.name in self._senders and self._senders[to.name].is_alive()
            if busy or time.monotonic() < self._next_try.get(to.name, 0):
                continue
            if messages.after(database, stored[to.name]["sent"]):
                job = (database.path, to, stored[to.name]["id"])
                self._senders[to.name] = threading.Thread(target=self._send, args=job, daemon=True)
                self._senders[to.name].start()

    def wait(self, database: Database, clock: SiteClock) -> Iterator[str]:
        """What is wrong with each destination, once the sending is over or patience is."""
        _join([*self._senders.values()], self.patience)
        with database.reading():
            yield from failures(database, clock)
        for name, began in [*self._began.items()]:
            if self.patience or time.monotonic() - began > UNANSWERED:
                yield f"Messages to {quote(name)} are waiting: it has not answered yet."
        for name, problem in [*self._broken.items()]:
            yield f"Messages to {quote(name)} are waiting: {problem}."

    def _send(self, trial: Path, to: Destination, id_: int) -> None:
        self._broken.pop(to.name, None)
        try:
            # Whichever monitor holds this does the sending, and the system frees it if that dies.
            lock = WriteLock(Path(f"{trial.resolve()}.to-{id_}"), trial.stat().st_mode & 0o777)
            with closing(lock), suppress(Busy), lock.held(patience=0):
                while self._send_next(trial, to):
                    pass
        except BiotrialError as error:
            self._broken[to.name] = error.message
        except Exception as error:  # its words might hold the address
            self._broken[to.name] = f"sending failed with {type(error).__name__}"
        finally:
            self._began.pop(to.name, None)

    def _send_next(self, trial: Path, to: Destination) -> bool:
        with read_trial(trial) as database, database.reading():
            row = messages.destinations(database)[to.name]
            if not (unsent := messages.after(database, row["sent"])):
                return False
        # It passes those of other sites too, which would be old news if it took them on later.
        message, problem = next((m for m in unsent if to.takes(m["site"])), unsent[-1]), None
        if to.takes(message["site"]):
            self._began[to.name] = time.monotonic()
            problem = to.send(message["text"], "success" if message["is_over"] else "failure")
        state: Values = {"problem": problem, "failing_since": None, "sent": message["created"]}
        if problem:
            state |= {"failing_since": row["failing_since"] or now(), "sent": row["sent"]}
            failed_for = (now() - state["failing_since"]) / 1e6
            self._next_try[to.name] = time.monotonic() + min(failed_for / 2, LONGEST_PAUSE)
        with write_trial(trial) as database, database.writing():
            update(database, "destinations", row["id"], state)
        return not problem


def _join(threads: Sequence[threading.Thread], seconds: float) -> None:
    until = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(until - time.monotonic(), 0))
