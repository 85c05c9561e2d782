"""The queue before the collector's one writer. What waits there shares a commit."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from biotrial.api.stations import LiveTrial, Submission, Work, store_all

MOST_ROWS = 20_000  # in one commit, so that other programs get their turn to write


@dataclass(frozen=True)
class _Waiting:
    work: Work
    answer: "asyncio.Future[Any]"


class Commits:
    """Nothing waits for company: a group is whatever came while the last was being written."""

    def __init__(self, trial: LiveTrial, timezone: str | None = None) -> None:
        self.trial = trial
        self.timezone = timezone
        self._queue: deque[_Waiting] = deque()
        self._thread = ThreadPoolExecutor(1, "writer")
        self._task: asyncio.Task[None] | None = None

    def submit(self, work: Work) -> "asyncio.Future[Any]":
        """Its result, once that is on disk."""
        answer = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(work, answer))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return answer

    async def close(self) -> None:
        if self._task:
            await self._task
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            group = self._take()
            results = await loop.run_in_executor(self._thread, self._write, [w.work for w in group])
            for waiting, result in zip(group, results, strict=True):
                with suppress(asyncio.InvalidStateError):  # its request was cancelled
                    if isinstance(result, Exception):
                        waiting.answer.set_exception(result)
                    else:
                        waiting.answer.set_result(result)

    def _take(self) -> list[_Waiting]:
        group, rows = [], 0
        while self._queue and rows < MOST_ROWS:
            group.append(waiting := self._queue.popleft())
            rows += len(waiting.work.rows) if isinstance(waiting.work, Submission) else 1
        return group

    def _write(self, group: list[Work]) -> list[object]:
        try:
            with self.trial.writing() as database:
                return store_all(database, group, self.timezone)
        except Exception as error:
            return [error] * len(group)
