"""A station's link to a collector: empties a spool into it."""

import json
import logging
import os
import re
import socket
import ssl
import time
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote as percent_encoded

import httpx
from platformdirs import user_data_path

from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.store.spool import Spool, Spooled
from biotrial.schema.vocabulary import MATCHER

TOKEN_VARIABLE = "BIOTRIAL_STATION_TOKEN"
BATCH_ROWS = 500
CONNECT_SECONDS = 3.0
ANSWER_SECONDS = 180.0  # an import may hold the trial for minutes
_ROW_FAULTS = (400, 409, 412, 413, 422)

log = logging.getLogger("biotrial")


class Unreachable(BiotrialError):
    """The collector may well answer later."""


def address(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.userinfo or parsed.query or parsed.fragment:  # not quoted, as it may be the token
        raise UsageError(f"give the collector's address alone, and its token in {TOKEN_VARIABLE}")
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise UsageError("a collector's address is written like https://collector.example:8000")
    return parsed


def spool_path(url: str, given: Path | str | None = None) -> Path:
    """By default one for each collector, wherever the harness is started from."""
    if given is not None:
        return Path(given)
    parsed, folder = address(url), user_data_path("biotrial", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    name = re.sub(r"[^\w.]+", "-", f"{parsed.netloc.decode()}{parsed.path}").strip("-")
    return folder / f"spool-{name}.db"


class Link:
    def __init__(self, url: str, token: str | None = None, station: str = "") -> None:
        self.url = address(url)
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise UsageError(f"the collector needs its station token: set {TOKEN_VARIABLE}")
        headers = {
            "Authorization": f"Bearer {token}",
            "Biotrial-Station": percent_encoded(station or socket.gethostname()),
            "Content-Type": "application/json",
        }
        self._client = httpx.Client(
            base_url=self.url,
            headers=headers,
            verify=self.url.scheme == "https" and ssl.create_default_context(),
            trust_env=False,  # the site's web proxy has no business with the token
        )

    def close(self) -> None:
        self._client.close()

    def plan(self) -> dict[str, Any]:
        """The collector's `trial` and `plan`."""
        status, answer = self.request("GET", "api/plan", CONNECT_SECONDS)
        if status != 200 or "plan" not in answer:
            raise BiotrialError(f"{self.url} is not a biotrial collector")
        return answer

    def send_next(self, spool: Spool) -> int:
        """Settle the oldest rows, as stored or refused. Returns how many."""
        rows = spool.rows(most=BATCH_ROWS)
        batch = list(takewhile(lambda row: row.trial == rows[0].trial, rows))
        if batch:
            self._send(spool, batch)
        return len(batch)

    def _send(self, spool: Spool, batch: Sequence[Spooled]) -> None:
        body = json.dumps(latest([spooled.row for spooled in batch]))
        status, answer = self.request("POST", "api/attempts", ANSWER_SECONDS, body, batch[0].trial)
        if status == 200 and "added" in answer:
            spool.remove(batch)
            if answer["withdrawn"]:
                log.warning("attempts of a person who has withdrawn were not stored")
        elif status not in _ROW_FAULTS:
            raise BiotrialError(f"{self.url} is not a biotrial collector")
        elif len(batch) > 1 and status != 412:  # one bad row must not hold back the others
            self._send(spool, batch[: len(batch) // 2])
            self._send(spool, batch[len(batch) // 2 :])
        else:
            spool.refuse(batch, str(answer.get("detail")))
            log.warning("kept in %s, as it was refused: %r", spool.path, answer.get("detail"))

    def request(
        self, method: str, path: str, wait: float, body: str | None = None, trial: str | None = None
    ) -> tuple[int, dict[str, Any]]:
        headers = {"Biotrial-Clock": f"{time.time():.3f}"}
        if trial:
            headers["Biotrial-Trial"] = trial
        timeout = httpx.Timeout(wait, connect=CONNECT_SECONDS)
        try:
            reply = self._client.request(
                method, path, content=body, headers=headers, timeout=timeout
            )
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "name its issuer's certificate in SSL_CERT_FILE"
                raise BiotrialError(f"{self.url} is not trusted ({error}); {advice}") from None
            raise Unreachable(f"{self.url} does not answer ({error})") from None
        try:
            answer = dict(reply.json())
        except (ValueError, TypeError):
            answer = {}
        if reply.status_code in (401, 403):
            raise BiotrialError(f"{self.url} does not accept this station token")
        if reply.status_code in (408, 429) or reply.is_server_error:
            raise Unreachable(
                f"{self.url} cannot store attempts at the moment: "
                f"{answer.get('detail', 'it failed')}"
            )
        return reply.status_code, answer


def _transaction(row: dict[str, Any]) -> tuple[object, ...]:
    """Each matcher's judgement is a transaction of its own."""
    return row["device"], row["transaction"], row.get("factors", {}).get(MATCHER)


def latest(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A transaction's ending repeats its last attempt. In one request, it must take its place."""
    finished = {_transaction(row) for row in rows if "caveats" not in row}
    kept: list[dict[str, Any]] = []
    places: dict[tuple[object, ...], int] = {}
    for row in rows:
        if _transaction(row) in finished:
            row = {name: value for name, value in row.items() if name != "caveats"}
        place = places.setdefault((*_transaction(row), row["attempt"]), len(kept))
        if place < len(kept) and kept[place].items() <= row.items():
            kept[place] = row
        else:
            kept.append(row)
    return kept
