"""A durable attempt through the recorder, and a key press in a trial of a million attempts."""

import asyncio
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sqlmodel import Field, Session, SQLModel, create_engine
from textual.events import Key

from benchmarks.harness import BIOTRIAL, WORK, Run, compare, heading, measure, row
from biotrial import api
from biotrial.cli.console.app import ConsoleApp
from biotrial.collector.session.operator_session import OperatorSession

ATTEMPTS, ROUNDS = 300, 7
SUBJECTS_AT_CONSOLE = 10


class PlainAttempt(SQLModel, table=True):
    id: int | None = Field(default=None, primary_key=True)
    transaction: str
    attempt: int
    subject: str
    claimed: str
    device: str
    started: float
    ended: float
    score: float
    decision: str


def with_recorder(trial: Path, *, ending: bool) -> Callable[[int], None]:
    """Transactions of two attempts. Ending one is a third commit, which the baseline lacks."""
    recorder = api.Recorder(trial, device="gate", policy=api.Policy(max_attempts=3))

    def log(number: int) -> None:
        name = f"S{number % 50}"
        transaction = recorder.transaction(subject=name, claimed=name)
        for score, decision in ((0.3, "non-match"), (0.8, "match")):
            with transaction.attempt() as attempt:
                attempt.score, attempt.decision = score, decision
        if ending:
            transaction.finish()

    return log


def with_sqlmodel(folder: Path) -> Callable[[int], None]:
    engine = create_engine(f"sqlite:///{folder / 'plain.db'}")
    SQLModel.metadata.create_all(engine)
    session = Session(engine)

    def log(number: int) -> None:
        name = f"S{number % 50}"
        for attempt, score, decision in ((1, 0.3, "non-match"), (2, 0.8, "match")):
            times = {"started": time.time(), "ended": time.time()}
            names = {"transaction": str(number), "subject": name, "claimed": name, "device": "gate"}
            session.add(
                PlainAttempt(attempt=attempt, score=score, decision=decision, **times, **names)
            )
            session.commit()

    return log


def each_attempt(*loggers: Callable[[int], None]) -> list[Run]:
    """They take turns, so that the disk's moods fall on all alike."""
    times: list[list[float]] = [[] for _ in loggers]
    for _ in range(ROUNDS):
        for log, taken in zip(loggers, times, strict=True):
            start = time.perf_counter()
            for number in range(ATTEMPTS // 2):
                log(number)
            taken.append((time.perf_counter() - start) / ATTEMPTS)
    return [Run(statistics.median(taken)) for taken in times]


class Watched(ConsoleApp):
    """Notes when a frame is painted in which all that was entered is shown as saved."""

    painted: asyncio.Event

    def post_display_hook(self) -> None:
        if "all saved" in str(self.parts["saving"].content) and hasattr(self, "painted"):
            self.painted.set()


async def key_presses(session: OperatorSession, subjects: list[str]) -> dict[str, list[float]]:
    app, taken = Watched(session), dict[str, list[float]]()
    async with app.run_test(size=(80, 24)):

        async def press(key: str, what: str) -> None:
            await asyncio.sleep(0.03)
            start, handled = time.perf_counter(), asyncio.Event()
            app.post_message(Key(key, " " if key == "space" else None))
            app.call_later(handled.set)
            await asyncio.wait_for(handled.wait(), 10)
            app.painted = asyncio.Event()
            app.parts["saving"].refresh()  # so that there is a frame even if nothing changed
            await asyncio.wait_for(app.painted.wait(), 10)
            assert not session.outbox.waiting
            taken.setdefault(what, []).append(time.perf_counter() - start)

        for subject in subjects:
            for sign in subject:
                await press(sign, "A character of a pseudonym")
            await press("enter", "Enter picks the subject")
            while session.step and len(session.finished) < 15 * (subjects.index(subject) + 1):
                await press("space", "Space starts an attempt")
                await press("m", "M ends it: on disk, and the next step shown")
    return taken


def main() -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        heading("A durable attempt")
        ours, ended, theirs = each_attempt(
            with_recorder(folder / "open.db", ending=False),
            with_recorder(folder / "ended.db", ending=True),
            with_sqlmodel(folder),
        )
        baseline = "SQLModel `add` + `commit`"
        compare("`Recorder`", ours, baseline, theirs, "2× as fast")
        compare("With a commit to end every second one", ended, baseline, theirs, "")

        trial = folder / "million.db"
        simulate = [*BIOTRIAL, "simulate", trial, "--attempts", "1000000"]
        subprocess.run(simulate, check=True, capture_output=True)
        subjects = [api.recruit(trial, consent=True).pseudonym for _ in range(SUBJECTS_AT_CONSOLE)]
        start = time.perf_counter()
        with OperatorSession(trial) as session:
            opening = Run(time.perf_counter() - start)
            taken = asyncio.run(key_presses(session, subjects))
        title = "From a key press to a painted screen, among a million attempts"
        heading(title, "Key", "Presses", "Median", "95th percentile", "Slowest", "Target")
        for what, times in taken.items():
            p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
            cells = (Run(statistics.median(times)), Run(p95), Run(max(times)))
            row(what, len(times), *cells, "50 ms")
        heading("Reading a million attempts", "Work", "Time")
        row("The console loads the trial", opening)
        row("`status`", measure([*BIOTRIAL, "status", trial]))
