"""Reads a Hikvision terminal's events by windows of its own wall clock.

Neither times nor serial numbers give the order of its log, so nothing here rests on an order.
Events that a wrong clock dated before the cursor show as a rise in the count of those before it.
"""

import re
import time
import uuid
from collections.abc import AsyncIterator
from copy import deepcopy
from datetime import UTC, datetime, tzinfo
from typing import Any

import httpx

from biotrial.collector.polling.connection import (
    AUDIT_SECONDS,
    LAST_SECOND,
    Answer,
    Cursor,
    LoginRefused,
    Page,
    SourceConnection,
)
from biotrial.collector.polling.sources import PollSource
from biotrial.schema.errors import BiotrialError

PAGE = 100  # asked for; the terminal gives fewer
WINDOW = 600  # events; a fuller window is halved, so that little is read again after a failure
OVERLAP = 120  # seconds for which an event may be late in the log
CLOCK_STEP = 45  # seconds; after a greater change, the whole log is read again
SMALL_LOG, DAY = 3000, 86_400  # a larger log that is full is read again once a day at most
YEAR_2000 = 946_684_800


class IsapiClient:
    def __init__(self, source: PollSource, connection: SourceConnection) -> None:
        self.source, self.connection = source, connection
        self.auth: httpx.DigestAuth | None = None
        self.has_logged_in = False
        self.offset: tzinfo = UTC
        self.audited = 0.0
        self.recent: set[str] = set()  # events that the next window will bring again

    async def pages(self, cursor: Cursor, interrupted: bool) -> AsyncIterator[Page]:
        """The cursor's `windows` are still to be read, and so is all from its `edge` on."""
        # With an old challenge, a changed password would be tried twice.
        self.auth, self.has_logged_in = None, self.has_logged_in or "edge" in cursor
        wall, now = await self._clock(), time.time()
        edge, skew = wall - OVERLAP, wall - now
        stepped = abs(skew - cursor.get("skew", 1e18)) > CLOCK_STEP or edge < cursor["edge"] - 5
        if interrupted or stepped or now - self.audited > AUDIT_SECONDS:
            whole = stepped or await self._lacks_older(cursor, interrupted, now)
            before = await self._count(edge)
            if whole:
                cursor.update(windows=[[0, LAST_SECOND]], swept=now, unsure=False)
            elif not cursor["windows"] or cursor["windows"][-1][1] < LAST_SECOND:
                cursor["windows"].append([cursor["edge"], LAST_SECOND])
            else:  # it may start after the edge, since when more may have been logged
                cursor["windows"][-1][0] = min(cursor["windows"][-1][0], cursor["edge"])
            cursor.update(edge=edge, before=before, skew=skew)
            self.audited, self.recent = now, set()
        else:
            entries = await self._window(cursor["edge"], wall + OVERLAP, split=False) or []
            edge = max(edge, cursor["edge"])
            cursor["before"] += sum(cursor["edge"] <= _wall(each) < edge for each in entries)
            cursor.update(edge=edge, skew=skew)
            new = [each for each in entries if repr(each) not in self.recent]
            self.recent = set(map(repr, entries))
            yield Page(new, deepcopy(cursor))
        while windows := cursor["windows"]:
            start, end = windows[0]
            if (found := await self._window(start, end, split=end - start > 2)) is None:
                middle = wall + OVERLAP if start < wall < end - DAY else (start + end) // 2
                windows[:1] = [start, middle], [middle, end]
            else:
                del windows[0]
                yield Page(found, deepcopy(cursor))

    async def _lacks_older(self, cursor: Cursor, interrupted: bool, now: float) -> bool:
        count = await self._count(cursor["edge"])
        # A full log drops its oldest events, which can hide a rise.
        cursor["full"] = cursor.get("full") or count < cursor["before"]
        cursor["unsure"] |= cursor["full"] and interrupted
        is_due = count <= SMALL_LOG or now - cursor["swept"] > DAY
        return bool(count > cursor["before"] or (cursor["unsure"] and is_due))

    async def _clock(self) -> int:
        text = (await self._ask("GET", "/ISAPI/System/time")).text()
        found = re.search(r'localTime"?\s*[>:]\s*"?([^<"\s]+)', text)
        moment = datetime.fromisoformat(found[1] if found else "")
        if not moment.tzinfo:  # as in CST-8:00:00, whose sign is POSIX's
            zone = re.search(r"timeZone>\s*[A-Za-z]*([+-]?)(\d+):(\d\d)", text)
            if not zone:
                raise BiotrialError("its clock does not give its offset from UTC")
            sign = "+" if zone[1] == "-" else "-"
            moment = datetime.fromisoformat(f"{moment.isoformat()}{sign}{zone[2]:0>2}:{zone[3]}")
        self.offset = moment.tzinfo or UTC
        return int(moment.replace(tzinfo=UTC).timestamp())

    async def _count(self, before: int) -> int:
        return int((await self._search(0, before - 1, size=1)).get("totalMatches") or 0)

    async def _window(self, start: int, end: int, *, split: bool) -> list[Any] | None:
        """Its events, or None if it should be split. Places shift if the log changes meanwhile."""
        for _ in range(3):
            search = uuid.uuid4().hex[:20]
            first = page = await self._search(start, end, search)
            if split and int(first.get("totalMatches") or 0) > WINDOW:
                return None
            entries = list(page["InfoList"])
            while page["responseStatusStrg"] == "MORE":
                page = await self._search(start, end, search, len(entries))
                if not page["InfoList"] or page["InfoList"] == first["InfoList"]:
                    break
                entries += page["InfoList"]
            else:
                again = first if page is first else await self._search(start, end)
                if again["InfoList"] == first["InfoList"]:
                    return entries
        if split:
            return None
        raise BiotrialError("its pages of events do not follow on from each other")

    async def _search(
        self, start: int, end: int, search: str = "", position: int = 0, size: int = PAGE
    ) -> dict[str, Any]:
        if end < start:
            return {"InfoList": [], "responseStatusStrg": "NO MATCH"}
        since, until = (
            datetime.fromtimestamp(max(at, 0), UTC).replace(tzinfo=self.offset).isoformat()
            for at in (start, end)
        )
        wanted = {
            "searchID": search or uuid.uuid4().hex[:20],
            "searchResultPosition": position,
            "maxResults": size,
            "major": 0,
            "minor": 0,
            "startTime": since,
            "endTime": until,
        }
        path = "/ISAPI/AccessControl/AcsEvent?format=json"
        answer = await self._ask("POST", path, json={"AcsEventCond": wanted})
        if answer.status == 400 and start < YEAR_2000:  # its calendar may begin there
            return await self._search(YEAR_2000, end, search, position, size)
        page: dict[str, Any] = answer.json()["AcsEvent"]
        listed = page.get("InfoList") or []
        page["InfoList"] = listed if isinstance(listed, list) else [listed]
        is_whole = len(page["InfoList"]) == int(page.get("numOfMatches", len(page["InfoList"])))
        if not is_whole or page["responseStatusStrg"] not in ("MORE", "OK", "NO MATCH"):
            raise BiotrialError("its search for events failed")
        return page

    async def _ask(self, method: str, path: str, **options: Any) -> Answer:
        for is_last in (False, True):
            self.auth = self.auth or httpx.DigestAuth(self.source.user, self.source.password)
            answer = await self.connection.ask(method, path, auth=self.auth, **options)
            if answer.status != 401:
                self.has_logged_in |= answer.status == 200
                return answer
            self.auth, challenge = None, answer.headers.get("www-authenticate", "")
            if answer.had_login and not re.search(r'stale="?true', challenge, re.I):
                # A bare 401 ends a long session, and says nothing of the password.
                is_bare = not challenge and not re.search(rb"retryLogin|lockStatus", answer.body)
                if is_last or not (is_bare and self.has_logged_in):
                    raise LoginRefused
        raise BiotrialError("it does not complete digest authentication")


def _wall(entry: Any) -> float:
    try:
        return datetime.fromisoformat(entry["time"]).replace(tzinfo=UTC).timestamp()
    except (KeyError, TypeError, ValueError):
        return -1
