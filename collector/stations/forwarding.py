"""Lets a recorder log to a collector: onto the local disk at once, and onward when it can."""

import atexit
import json
import random
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from biotrial.collector.ingest.live_rows import LiveRows, naming
from biotrial.collector.stations.link import Link, Unreachable, latest, log, spool_path
from biotrial.schema.advice import Advice, Command, Option, on_the_command_line
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.output import private_output
from biotrial.schema.plan import Plan
from biotrial.schema.store.spool import Spool

PLAN_SECONDS = 10.0  # between looks at the plan, which also tell the collector our clock
LONGEST_PAUSE = 5.0  # between tries
PARTING_SECONDS = 10.0


class Forwarder:
    """Only opening and closing wait for the network, and briefly."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        spool: Path | str | None = None,
        station: str = "",
    ) -> None:
        with ExitStack() as undo:
            self._link = undo.enter_context(closing(Link(url, token, station)))
            self.spool = undo.enter_context(closing(Spool(spool_path(url, spool))))
            self._take(self.spool.remembered())
            try:
                self._ask()  # a wrong token is best found now, before anything is logged
            except Unreachable as error:
                lack = "" if self._told else ", and its plan's policy is unknown until it does"
                log.warning("%s; attempts will wait in %s%s", error, self.spool.path, lack)
            self._cleanup = undo.pop_all()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="biotrial forwarder", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def plan(self) -> Plan:
        """As it was when the collector last answered."""
        return self._plan

    def store(self, row: dict[str, Any]) -> list[str]:
        """In the spool, on disk, when it returns. Returns notes on how it was read."""
        read = LiveRows([row], planned=self._plan.factors)
        with naming(row) as name:
            read.assembled(name)  # here, where the harness can still hear of a fault
        if "factors" in row:
            row = row | {"factors": read.attempts[0]["factors"] or {}}  # without personal details
        self.spool.add(self._told.get("trial"), row)
        self._wake.set()
        return [*read.notes]

    def close(self) -> None:
        """Send what is left, if the collector answers. The rest waits for the next recorder."""
        if self._closing.is_set():
            return
        atexit.unregister(self.close)
        self._closing.set()
        self._wake.set()
        with self._cleanup:
            before = None
            while self._thread.is_alive() and before != (before := self.spool.counts()):
                self._thread.join(PARTING_SECONDS)  # and again, for as long as rows are leaving
            if left := sum(self.spool.counts()):
                # Python has no function for this, so the harness's log names the command.
                spool = on_the_command_line(Option("spool", self.spool.path))
                how = on_the_command_line(Command("forward", f"{self._link.url} {spool}"))
                log.warning("%d rows are not yet at the collector; %s sends them", left, how)

    def _take(self, told: dict[str, Any]) -> None:
        self._plan, self._told = Plan.model_validate(told.get("plan", {})), told

    def _ask(self) -> None:
        if (told := self._link.plan()) != self._told:
            self._take(told)
            self.spool.remember(told)

    def _run(self) -> None:
        pause, asked = 0.0, time.monotonic() if self._told else -PLAN_SECONDS
        while True:
            self._wake.clear()
            last_try = self._closing.is_set()
            try:
                if not last_try and (pause or time.monotonic() - asked >= PLAN_SECONDS):
                    self._ask()
                    asked = time.monotonic()
                sent, pause = self._link.send_next(self.spool), 0.0
            except Exception as error:  # whatever it is, the rows are safe and may go later
                if last_try:
                    return
                if not pause and not self._closing.is_set():
                    log.warning("%s; attempts are waiting in %s", error, self.spool.path)
                pause = min(2 * pause or 0.1, LONGEST_PAUSE)
                self._closing.wait(pause * random.uniform(0.5, 1))
                continue
            if not sent:
                if last_try:
                    return
                self._wake.wait(PLAN_SECONDS)


def _existing_spool(url: str, given: Path | None) -> Spool:
    if not (path := spool_path(url, given)).is_file():
        raise BiotrialError(f"there is no spool at {path}; write the URL as the recorder had it")
    return Spool(path)


def forward_spool(url: str, spool: Path | None = None) -> int:
    """Send all that a spool holds, and return how many rows that was."""
    with closing(Link(url)) as link, closing(_existing_spool(url, spool)) as waiting:
        waiting.forget_refusals()
        sent = sum(iter(lambda: link.send_next(waiting), 0))
        if refused := waiting.counts()[1]:
            raise BiotrialError(
                f"{refused:,} of {sent:,} rows were refused, and stay in the spool",
                Advice(". ", Option("output", "FILE.jsonl")),
                Advice(" moves them out, to be mended and imported"),
            )
    return sent


def unload_spool(url: str, spool: Path | None, output: Path) -> int:
    """Move all that a spool holds to a JSON Lines file, and return how many rows that was."""
    if output.exists():
        raise UsageError(f"{output} already exists, and may be the only copy of earlier rows")
    with closing(_existing_spool(url, spool)) as waiting:
        rows = waiting.rows(refused=True)
        lines = (f"{json.dumps(row)}\n" for row in latest([spooled.row for spooled in rows]))
        with private_output(output) as draft, draft.open("w") as file:
            file.writelines(lines)
        waiting.remove(rows)
    return len(rows)
