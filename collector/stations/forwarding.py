"""Lets a recorder log to a collector: onto the local disk at once, and onward when it can."""

import atexit
import json
import random
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from biotrial.collector.ingest.entries import AttemptEntry, TransactionEntry, checked_records
from biotrial.collector.stations.link import Link, Unreachable, latest, log, spool_path
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.output import private_output
from biotrial.schema.plan import Plan
from biotrial.schema.spelling import spell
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

    def store(self, transaction: TransactionEntry, attempt: AttemptEntry) -> None:
        """In the spool, on disk, when it returns."""
        checked_records(transaction, attempt)  # here, where the harness can still hear of a fault
        self.spool.add(self._told.get("trial"), _row(transaction, attempt))
        self._wake.set()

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
                command = f"biotrial forward {self._link.url} --spool {self.spool.path}"
                log.warning("%d rows are not yet at the collector; `%s` sends them", left, command)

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


def _row(transaction: TransactionEntry, attempt: AttemptEntry) -> dict[str, Any]:
    result = attempt.result
    listed = result.candidates
    row = {
        "kind": transaction.kind.word,
        "subject": _text(transaction.subject),
        "claimed": _text(transaction.claimed),
        "mated": spell("mated", transaction.mated),
        "attack": _text(transaction.attack),
        "transaction_started": spell("started", transaction.started),
        "transaction_ended": spell("ended", transaction.ended),
        "outcome": spell("outcome", transaction.outcome),
        "caveats": None if transaction.finished else "unfinished",
        "started": spell("started", attempt.started),
        "ended": spell("ended", attempt.ended),
        "acquisition": spell("acquisition", result.acquisition),
        "decision": spell("decision", result.decision),
        "score": _number(result.score),
        "candidates": None
        if listed is None
        else [{"id": _text(name), "score": _number(score)} for name, score in listed],
        "reason": _text(attempt.reason),
        "quality": _number(attempt.quality),
        "matching_time": _number(attempt.matching_time),
        "factors": _given({name: _text(level) for name, level in attempt.factors.items()}) or None,
    }
    return {
        "device": transaction.device,
        "transaction": transaction.key,
        "attempt": attempt.number,
        # Even when empty: it tells the reader that the names here are exact.
        "collection_policy": transaction.policy.text if transaction.policy.stated else None,
        **_given(row),
    }


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "")}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _number(value: float | None) -> float | None:
    return None if value is None or value != value else float(value)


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
                f"{refused:,} of {sent:,} rows were refused, and stay in the spool. "
                "--output FILE.jsonl moves them out, to be mended and imported"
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
