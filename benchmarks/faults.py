"""Kills writers at random moments while others write and analyse, then audits the trial.

Needs a POSIX system. Every attempt carries a serial number of its own as its `quality`.
"""

import multiprocessing
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from multiprocessing.connection import wait
from pathlib import Path

from biotrial import api
from biotrial.collector.session.live_log import LiveLog

BATCH = 500  # attempts in an imported file
SERIALS = 10**7  # for each process
PRELOADED = [
    "benchmarks.faults",
    "biotrial.api.analyzing",
    "biotrial.api.importing",
    "biotrial.collector.importing.sources",
    "biotrial.collector.files.objects",
    "biotrial.collector.session.recorder",
    "pandas",
]


@dataclass
class Audit:
    kills: int = 0
    analyses: int = 0
    acknowledged: set[int] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)  # that any process was given
    longest_wait: float = 0.0  # for one live attempt
    stored: int = 0
    lost: int = 0
    doubled: int = 0
    torn_imports: int = 0
    sound: bool = False


def recording(trial, first, _):
    with api.Recorder(trial, device=f"lane-{first // SERIALS % 8}") as recorder:
        for serial in count(first, 2):
            with recorder.transaction(subject="S1", claimed="S1") as transaction:
                for own, decision in ((serial, "non-match"), (serial + 1, "match")):
                    with transaction.attempt() as attempt:
                        attempt.quality, attempt.decision = own, decision
                    yield [own]


def logging(trial, first, unanswered):
    """Like a station, it first sends again the row that was in flight when it died."""
    with LiveLog(trial) as live:
        for serial in count(unanswered or first):
            live.add({"transaction": f"t{serial}", "attempt": 1, "quality": serial, "score": 0.5})
            yield [serial]


def importing(trial, first, _, batch=BATCH):
    file = trial.with_name(f"{first}.csv")
    for start in count(first, batch):
        serials = range(start, start + batch)
        rows = "".join(f"file{start}-{serial},{serial},0.5\n" for serial in serials)
        file.write_text(f"transaction,quality,score\n{rows}")
        api.import_files(trial, file)
        yield list(serials)


def analysing(trial, *_):
    seen = 0
    while True:
        attempts = api.analyze(trial).counts.attempts
        assert attempts >= seen, f"an analysis saw {attempts} attempts, after {seen}"
        seen = attempts
        yield []


def _work(job, pipe, *arguments):
    try:
        for serials in job(*arguments):
            pipe.send(serials)
    except Exception as error:
        pipe.send(f"{job.__name__}: {error!r}")


class Worker:
    numbers = count(1)

    def __init__(self, job, trial, unanswered=None, *more):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self.job, self.last, self.heard = job, None, None
        self.pipe, theirs = context.Pipe(duplex=False)
        arguments = (job, theirs, trial, next(self.numbers) * SERIALS, unanswered, *more)
        self.process = context.Process(target=_work, args=arguments, daemon=True)
        self.process.start()
        theirs.close()

    def listen(self, audit):
        try:
            while self.pipe.poll():
                self._take(self.pipe.recv(), audit)
        except (EOFError, OSError):  # killed, perhaps in mid-sentence
            pass

    def _take(self, said, audit):
        if isinstance(said, str):
            audit.errors.append(said)
            return
        if self.heard and len(said) == 1:
            audit.longest_wait = max(audit.longest_wait, time.monotonic() - self.heard)
        self.heard, self.last = time.monotonic(), max(said, default=None)
        audit.acknowledged.update(said)
        audit.analyses += not said

    def kill(self, audit):
        self.process.kill()
        self.process.join()
        self.listen(audit)
        self.pipe.close()


def _listen(workers, audit, seconds):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and not audit.errors:
        wait([worker.pipe for worker in workers], left)
        for worker in workers:
            worker.listen(audit)


def _await(workers, audit, done):
    deadline = time.monotonic() + 300
    while not (done() or audit.errors):
        _listen(workers, audit, 0.02)
        if time.monotonic() > deadline:
            audit.errors.append("no progress")


def _begin(trial):
    with LiveLog(trial) as live:
        live.add({"quality": 0, "score": 0.5})
    return Audit(acknowledged={0})


def kill_writers(trial: Path, kills: int, seed: int) -> Audit:
    """Eight processes write and one analyses. One writer after another is killed and replaced."""
    draw, audit = random.Random(seed), _begin(trial)
    jobs = [recording] * 4 + [logging] * 3 + [importing, analysing]
    workers = [Worker(job, trial) for job in jobs]
    try:
        while audit.kills < kills and not audit.errors:
            victim = workers[place := draw.randrange(8)]
            _await(workers, audit, lambda victim=victim: victim.heard)  # so that it dies at work
            _listen(workers, audit, draw.uniform(0, 0.1))
            victim.kill(audit)
            workers[place] = Worker(victim.job, trial, victim.last and victim.last + 1)
            audit.kills += 1
        _await(workers, audit, lambda: audit.analyses)
    finally:
        for worker in workers:
            worker.kill(audit)
    return _audited(trial, audit, BATCH)


def import_beside_logging(trial: Path, attempts: int) -> Audit:
    """Two stations log while a file of this many attempts is imported."""
    return _audited(trial, _beside_logging(trial, importing, attempts), attempts)


def _beside_logging(trial, job, argument):
    audit = _begin(trial)
    workers = [Worker(recording, trial), Worker(logging, trial)]
    try:
        _await(workers, audit, lambda: all(worker.heard for worker in workers))
        workers.append(bulk := Worker(job, trial, None, argument))
        _await(workers, audit, lambda: bulk.heard)
        workers.pop().kill(audit)
        _await(workers, audit, lambda: all(worker.heard > bulk.heard for worker in workers))
    finally:
        for worker in workers:
            worker.kill(audit)
    return audit


def merging(trial, _first, _unanswered, other):
    api.merge(trial, other)
    yield []


def merge_beside_logging(trial: Path, attempts: int) -> Audit:
    """Two stations log while a trial of this many attempts is merged."""
    other = trial.with_name("other.db")
    serials = next(importing(other, 99 * SERIALS, None, attempts))
    audit = _beside_logging(trial, merging, other)
    audit.acknowledged.update(serials)
    return _audited(trial, audit, attempts)


def _within(trial, first, _, job, size):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # Python ignores the signal
    yield from job(trial, first, None)


def fill_disk(trial: Path, job, size: int = 2**20) -> Audit:
    """One writer goes on until no file of its may grow."""
    audit = _begin(trial)
    worker = Worker(_within, trial, None, job, size)
    try:
        _await([worker], audit, lambda: False)
    finally:
        worker.kill(audit)
    return _audited(trial, audit, BATCH)


def _audited(trial, audit, batch):
    checked = api.check(trial)  # first, as any command empties the inbox of killed writers
    with closing(sqlite3.connect(trial)) as connection:
        stored = Counter(int(q) for (q,) in connection.execute("SELECT quality FROM attempts"))
        files = "SELECT count(*) FROM attempts WHERE source_id IS NOT NULL GROUP BY source_id"
        audit.torn_imports = sum(size != batch for (size,) in connection.execute(files))
    audit.stored = stored.total()
    audit.lost = len(audit.acknowledged - stored.keys())
    audit.doubled = audit.stored - len(stored)
    audit.sound = checked.passed and checked.attempts == audit.stored
    return audit
