"""Stores attempts given as rows of the log, one commit each, as they happen."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

from biotrial.collector.files.objects import read_objects
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.site_zone import in_site_zone
from biotrial.collector.ingest.ingestion import Ingestion
from biotrial.collector.ingest.writer import Writer
from biotrial.collector.trials.live_trial import LiveTrial
from biotrial.schema.clock import now, to_datetime
from biotrial.schema.errors import BadInput, BiotrialError


class LiveLog:
    def __init__(self, trial: Path, timezone: str | None = None) -> None:
        self.trial = LiveTrial(trial)
        self.options = in_site_zone(ReadOptions(timezone=timezone), self.trial.plan())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.trial.close()

    def add(self, row: Mapping[str, object], *, stamp: bool = False) -> str:
        """Store a row, and say what became of it.

        `stamp` gives it the present time, unless it has one, or has a full key and so may be a
        repeat that must stay equal to its original.
        """
        names = row.keys()
        if (
            stamp
            and not names & {"time", "started", "ended"}
            and not {"transaction", "attempt"} <= names
        ):
            row = {**row, "ended": to_datetime(now()).isoformat()}
        # A digest of its own: with no key and no time, an equal row is another attempt.
        source = replace(read_objects([row], self.options, name=""), digest=uuid.uuid4().hex)
        try:
            with self.trial.writing() as database:
                stored = Ingestion(source).store(Writer(database), live=True)
                newest = database.execute(
                    "SELECT number, key FROM attempts a JOIN transactions t "
                    "ON t.id = transaction_id ORDER BY a.id DESC LIMIT 1"
                ).fetchone()
        except BadInput as error:
            faults = (str(replace(problem, line=None)) for problem in error.problems)
            raise BiotrialError("; ".join(faults)) from None
        stored.refuse_if_left_out("the attempt")
        if not stored.added + stored.repeated:
            raise BiotrialError("the row is empty")
        if not stored.added:
            return "already stored"
        return f"stored attempt {newest[0]} of transaction {' '.join(newest[1].splitlines())}"
