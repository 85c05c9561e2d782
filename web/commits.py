"""The queue before the collector's one writer. What waits there shares a commit."""

import asyncio
import threading
from queue import SimpleQueue
from typing import Any

from biotrial.api.stations import LiveTrial, Submission, Work, store_all

MOST_ROWS = 20_000  # in one commit, so that other programs get their turn to write


Waiting = tuple[Work, "asyncio.Future[Any]"]


class Commits:
    """Nothing waits for company: a group is whatever came while the last was being written."""

    def __init__(self, trial: LiveTrial, timezone: str | None = None) -> None:
        self.trial = trial
        self.timezone = timezone
        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[Waiting | None] = SimpleQueue()  # None is the last
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def submit(self, work: Work) -> "asyncio.Future[Any]":
        """Its result, once that is on disk."""
        answer = self._loop.create_future()
        self._queue.put((work, answer))
        return answer

    async def close(self) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        group: list[Waiting] = []
        rows = 0
        while waiting := self._queue.get():
            group.append(waiting)
            rows += len(waiting[0].rows) if isinstance(waiting[0], Submission) else 1
            if rows >= MOST_ROWS or self._queue.empty():
                self._write(group)
                group, rows = [], 0
        if group:
            self._write(group)

    def _write(self, group: list[Waiting]) -> None:
        try:
            with self.trial.writing() as database:
                results = store_all(database, [work for work, _ in group], self.timezone)
        except Exception as error:
            results = [error] * len(group)
        self._loop.call_soon_threadsafe(_answer, group, results)


def _answer(group: list[Waiting], results: list[object]) -> None:
    for (_, answer), result in zip(group, results, strict=True):
        if answer.cancelled():
            continue
        if isinstance(result, Exception):
            answer.set_exception(result)
        else:
            answer.set_result(result)
