"""Stores polled events through `ingest`, those of many sources together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from biotrial.collector.devices.events import DeviceEvent
from biotrial.collector.devices.logs import event_source
from biotrial.collector.files import cells as raw
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.ingest.ingestion import ingest
from biotrial.collector.ingest.polled_copies import copies
from biotrial.collector.ingest.validation import Validation
from biotrial.collector.ingest.writer import Conflict, Writer
from biotrial.collector.polling.decoding import AHEAD, Decoded, instant_of, set_aside
from biotrial.collector.polling.readers import ReaderLog
from biotrial.collector.polling.sources import PollSource
from biotrial.schema.errors import BiotrialError, DatabaseError, Problem
from biotrial.schema.records import Transactions, known
from biotrial.schema.store import polling
from biotrial.schema.store.blocks import last_id, seal
from biotrial.schema.store.database import Database

Event = tuple[PollSource, DeviceEvent]


class _AlreadyImported(Conflict):
    """A file brought these events, under another device or other keys."""


class EventStore:
    """After an error, roll back and drop it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.readers: dict[str, ReaderLog] = {}

    def store(self, pages: Sequence[tuple[PollSource, Decoded]]) -> Counter[str]:
        """Call within a write. Returns the attempts added, by the names of their sources."""
        database, newest = self.database, last_id(self.database, Transactions)
        alike: dict[object, dict[object, Event]] = defaultdict(dict)
        touched: dict[str, list[polling.LoggedEvent]] = defaultdict(list)
        for source, page in pages:
            polling.set_aside(database, source.digest, page.set_aside)
            for device in {each.device for each in page.set_aside if each.code}:
                touched.update({name: [] for name in ([device] if device else self.readers)})
            own = alike[source.format, repr(source.codes), bool(source.site)]
            for event in page.attempts:
                own.setdefault((event.device, event.transaction), (source, event))
        ids, owners = list[int](), dict[object, str]()
        for group in filter(None, alike.values()):
            events = list(self._keyed(group.values()))
            ids += self._ingest(sorted(events, key=lambda pair: pair[1].serial))
            owners |= {event.device: source.name for source, event in events}
        added = Counter[str]()
        for device, logged in polling.events_with(database, ids):
            touched[device].append(logged)
            added[owners.get(device, "")] += logged.id > newest
        for device, written in touched.items():
            self.readers.setdefault(device, ReaderLog(device)).update(database, written, newest)
        if touched:
            seal(database, Transactions, most=1)
        return added

    def _keyed(self, events: Iterable[Event]) -> Iterable[Event]:
        """As in a file, Suprema's key has the time only if another event had the number first."""
        first: dict[tuple[str, str], int] = {}
        for source, event in events:
            if source.format == "suprema":
                device, short, at = str(event.device), f"#{event.serial}", instant_of(event)
                held = polling.time_of(self.database, device, short)
                is_first = first.setdefault((device, short), at if held is None else held) == at
                if is_first and polling.time_of(self.database, device, event.transaction) is None:
                    event = event._replace(transaction=short)
            yield source, event

    def _ingest(self, events: list[Event]) -> list[int]:
        """The ids of their transactions. An event that is refused holds back no other."""
        if not events:
            return []
        try:
            with self.database.writing():
                return self._write(events)
        except DatabaseError:
            raise
        except Conflict as conflict:  # what the trial holds stands
            lines = {problem.line for problem in conflict.problems}
            cause = polling.IMPORTED if isinstance(conflict, _AlreadyImported) else polling.DIFFERS
            self._refuse([e for n, e in enumerate(events, 1) if n in lines], cause)
            rest = [e for n, e in enumerate(events, 1) if n not in lines]
            if len(rest) == len(events):
                raise
            return self._ingest(rest)
        except BiotrialError:
            if half := len(events) // 2:
                return self._ingest(events[:half]) + self._ingest(events[half:])
            self._refuse(events, polling.DAMAGED)
            return []

    def _write(self, events: list[Event]) -> list[int]:
        first = events[0][0]
        rows = [
            (e.transaction, e.time, e.device or None, e.user, e.code, s.site) for s, e in events
        ]
        cells = raw.from_rows((*DeviceEvent._fields[1:], "site"), rows, range(1, len(rows) + 1), [])
        if not first.site:
            cells = replace(cells, columns={k: v for k, v in cells.columns.items() if k != "site"})
        options = ReadOptions(values={"code": first.codes})
        intake = Validation(event_source(cells, first.format, options, first.name, ""))
        writer, ids, newest = Writer(self.database), [], last_id(self.database, Transactions)
        line_of: dict[int, int] = {}
        for assembled in intake.batches():
            written, lines = ingest(writer, assembled, first.name, lambda records: records)
            ids += written.transaction_ids[known(written.transaction_ids)].tolist()
            owners = written.transaction_ids[assembled.records.attempts.transaction]
            line_of.update(zip(owners.tolist(), lines.tolist(), strict=True))
        exported = polling.last_vendor_import(self.database)
        early = exported and min(instant_of(event) for _, event in events) < exported + AHEAD
        if early and (found := copies(self.database, [i for i in ids if i > newest], polled=True)):
            problems = [Problem(polling.IMPORTED, line_of[event.id]) for event, _ in found]
            raise _AlreadyImported(first.name, problems)
        self._refuse([events[line - 1] for line in intake.skipped if line], polling.DAMAGED)
        return ids

    def _refuse(self, events: list[Event], cause: str) -> None:
        for source, event in events:
            polling.set_aside(self.database, source.digest, [set_aside(source, event, cause)])
