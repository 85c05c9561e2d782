"""A trial held open by a station, whose writes never wait for a long one."""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import pyarrow as pa

from biotrial.collector.trials import inbox
from biotrial.collector.trials.access import create_if_absent, deliver, read_trial
from biotrial.schema.advice import Advice, Command, Message
from biotrial.schema.errors import BiotrialWarning, Busy, DatabaseError, Displaced, plural
from biotrial.schema.plan import Plan
from biotrial.schema.store.database import Database
from biotrial.schema.store.inbox import inbox_of, reclaim_inbox, waiting_attempts
from biotrial.schema.store.opening import open_for_writing
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.trial_file import holds_anything

PATIENCE = 0.15  # seconds for which a write waits for its turn, before it goes to the inbox
IDLE_SECONDS = 0.02  # after which the commits are put in the trial's own file
BUSY_SECONDS = 0.25  # between checkpoints while the writes keep coming
PARTING_SECONDS = 3.0  # for which a station that closes tries to deliver its inbox


class LiveTrial:
    """Threads may share it. A thread of its own empties the inbox and makes the checkpoints."""

    def __init__(self, path: Path | str, *, create: bool = True) -> None:
        path = Path(path)
        if create:
            create_if_absent(path)
        reclaim_inbox(path)
        with ExitStack() as undo:
            self._trial, self._tidier = (undo.enter_context(open_for_writing(path)) for _ in "ab")
            self._opened = undo.pop_all()
        for trial in (self._trial, self._tidier):
            trial.wait_at_most(PATIENCE)
            trial.checkpoints = False
        self.uid = self._trial.trial_uid()
        self._inbox = inbox_of(self._trial)
        self._turn = threading.Lock()
        self._written = 0.0
        self._waiting = False  # whether the last write went to the inbox
        self._untidy = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_tidy, daemon=True)
        self._thread.start()
        if self.has_inbox:
            self._untidy.set()
        pa.array([""])  # its first call is slow, and would hold up the first attempt

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives a `BiotrialWarning` if what it stored must stay behind in the inbox."""
        with self._turn:
            if self._closing:
                return
            self._closing = True
            self._untidy.set()
            self._thread.join()
            with self._opened:
                if not self._written:
                    return
                until = time.monotonic() + PARTING_SECONDS
                while not self._tidy(empty=True) and self._left_waiting:
                    if time.monotonic() > until:
                        break
                    time.sleep(IDLE_SECONDS)
        if self._left_waiting and (renamed := self._trial.new_name()):
            with suppress(DatabaseError):  # only now, as a file must not be open under two names
                read_trial(renamed).close()
        if self._left_waiting:
            warnings.warn(BiotrialWarning(self._what_waits()), stacklevel=3)

    @property
    def _left_waiting(self) -> bool:
        return self._waiting and self.has_inbox

    def _what_waits(self) -> Message:
        count = waiting_attempts(self._inbox)
        what = plural(count, "attempt") if count else "The latest changes"
        return Message(
            f"{what} {'waits' if count == 1 else 'wait'} in {self._inbox} until the next command "
            "opens the database. Until then, keep that file with the database",
            Advice("; if they have been separated, run ", Command("merge", f"TRIAL {self._inbox}")),
            ".",
        )

    @property
    def has_inbox(self) -> bool:
        """Whether records are on disk that readers of the trial cannot see yet."""
        return holds_anything(self._inbox)

    def plan(self) -> Plan:
        with self._turn, self._trial.reading():
            return current_plan(self._trial)

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """All or nothing, and on disk when the block ends: in the trial, or in its inbox."""
        with self._turn:
            try:
                with ExitStack() as stack:
                    yield self._begin(stack)
            except Displaced as error:
                if self._untidy.is_set():
                    self._trial.checkpoint()  # what was acknowledged goes with the file
                if self.has_inbox:
                    raise Displaced(error.message, ". ", self._what_waits()) from None
                raise
            self._written = time.monotonic()
            if not self._untidy.is_set():
                self._untidy.set()

    def _begin(self, stack: ExitStack) -> Database:
        trial = self._trial
        try:
            # If there is an inbox, the long write is probably still going on.
            stack.enter_context(trial.lock.held(0 if self._left_waiting else PATIENCE))
            if self.has_inbox:
                deliver(trial)
            stack.enter_context(trial.writing())
        except Busy:
            stack.close()
            self._waiting = True
            return stack.enter_context(inbox.writing(trial))
        self._waiting = False
        return trial

    def _keep_tidy(self) -> None:
        tidied = time.monotonic()
        while self._untidy.wait() and not self._closing:
            time.sleep(IDLE_SECONDS)
            written, now = self._written, time.monotonic()
            idle = now - written >= IDLE_SECONDS
            if idle or now - tidied >= BUSY_SECONDS:
                if self._tidy(empty=idle) and idle:
                    self._untidy.clear()
                    if self._written != written or self._closing:
                        self._untidy.set()
                elif idle:
                    time.sleep(PATIENCE)
                tidied = time.monotonic()

    def _tidy(self, *, empty: bool) -> bool:
        """Whether nothing is left to do."""
        try:
            deliver(self._tidier)
        except Displaced:
            pass
        except DatabaseError:
            return False
        return self._tidier.checkpoint(empty=empty)
