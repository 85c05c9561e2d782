"""Posting to a webhook."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from biotrial.schema.errors import BiotrialError, UsageError


@dataclass(frozen=True)
class Webhook:
    """An address that is sent a JSON object when an alert is raised and when it is cleared."""

    url: str
    pauses: Sequence[float] = (1, 3)  # seconds before each retry
    timeout: float = 5

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or not self.url.isprintable():
            raise UsageError("the webhook must be an http:// or https:// address")

    def post(self, body: dict[str, Any]) -> None:
        import httpx

        for pause in (0, *self.pauses):
            time.sleep(pause)
            try:
                with httpx.stream("POST", self.url, json=body, timeout=self.timeout) as answer:
                    if answer.is_success:
                        return
                    fault = f"answered {answer.status_code}"
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                fault = f"could not be reached ({type(error).__name__})"
        # The rest of the address is often a secret.
        raise BiotrialError(f"the webhook at {urlsplit(self.url).hostname} {fault}")
