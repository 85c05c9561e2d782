"""A trial at a collector, as the recorder uses it."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from biotrial.collector.session.acts import LiveTransaction
from biotrial.collector.session.admission import Standing
from biotrial.collector.session.schedule import Step
from biotrial.collector.stations.forwarding import PARTING_SECONDS, PLAN_SECONDS, Forwarder
from biotrial.collector.stations.link import CONNECT_SECONDS, Unreachable, log
from biotrial.schema.errors import BiotrialError
from biotrial.schema.vocabulary import Kind

SILENT_SECONDS = 30.0  # for which a collector that did not answer is not asked about people


class RemoteTrial(Forwarder):
    def __init__(self, url: str, token: str | None, spool: Path | str | None, station: str) -> None:
        super().__init__(url, token, spool, station)
        self._ask_after = 0.0
        self._answers: dict[tuple[str, str | None], Standing] = {}  # never on disk

    def store_together(self, rows: list[dict[str, Any]]) -> list[str]:
        return [note for row in rows for note in self.store(row)]

    def standing(self, step: Step, *, warn: bool) -> Standing:
        """As the collector last told it. Logging never stops for want of an answer."""
        people = (step.subject, step.claimed)
        if time.monotonic() >= self._ask_after:
            # The collector cannot know of an enrolment that is still in the spool.
            question = vars(step) | {"kind": step.kind.value, "warn": warn and not self._unsent}
            try:
                found = Standing(**self._get("standing", question))
            except BiotrialError as error:
                self._ask_after = time.monotonic() + SILENT_SECONDS
                log.warning("%s; meanwhile, subjects are not checked against the crew", error)
            else:
                self._answers[people] = replace(found, warnings=())
                if not (found.crew_only or found.refusal):
                    del self._answers[people]
                    self._ask_after = time.monotonic() + PLAN_SECONDS
                return found
        return self._answers.get(people) or Standing(*people, crew_only=False)

    def next_step(self, subject: str, device: str | None, visit: int | None) -> Step | None:
        """Waits until the collector has all that was logged, or it would repeat a step."""
        until = time.monotonic() + PARTING_SECONDS
        while self._unsent:
            if time.monotonic() > until:
                raise Unreachable(
                    f"{self._link.url} has not received all the attempts, so the next step is "
                    "unknown"
                )
            time.sleep(0.005)
        question = {"subject": subject, "device": device, "visit": visit}
        step = self._get("next-step", question)["step"]
        return Step(**step | {"kind": Kind(step["kind"])}) if step else None

    def ended(self, step: Step, live: LiveTransaction) -> None:
        """The collector keeps count."""

    @property
    def _unsent(self) -> int:
        return self.spool.counts()[0]

    def _get(self, name: str, question: dict[str, Any]) -> dict[str, Any]:
        query = urlencode({key: value for key, value in question.items() if value is not None})
        path, trial = f"api/recorder/{name}?{query}", self._told.get("trial")
        status, answer = self._link.request("GET", path, CONNECT_SECONDS, trial=trial)
        if status != 200:
            raise BiotrialError(f"{self._link.url} answers: {answer.get('detail', status)}")
        return answer
