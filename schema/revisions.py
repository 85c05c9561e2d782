"""The plan as a trial stores it: every revision is kept, and the latest is in force."""

import uuid
from functools import lru_cache
from pathlib import Path

from biotrial.schema.clock import now
from biotrial.schema.database import Database
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import Plan, parse_plan

_parsed = lru_cache(maxsize=8)(parse_plan)  # every live attempt asks


def read_plan_file(path: Path) -> str:
    """The text of a sound plan."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BiotrialError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    parse_plan(text, str(path))
    return text


def plan_text(database: Database) -> str | None:
    text: str | None = database.value("SELECT text FROM plans ORDER BY recorded DESC, uid LIMIT 1")
    return text


def current_plan(database: Database) -> Plan:
    """The plan in force; an empty one if the trial has none."""
    return _parsed(plan_text(database) or "")


def store_plan(
    database: Database, text: str, *, who: str | None = None, why: str | None = None
) -> None:
    parse_plan(text)
    with database.writing():
        # It must come last even if another laptop's clock ran ahead of this one.
        latest = database.value("SELECT coalesce(max(recorded), 0) FROM plans")
        database.execute(
            "INSERT INTO plans (uid, recorded, who, why, text) VALUES (?, ?, ?, ?, ?)",
            (uuid.uuid4().hex, max(now(), latest + 1), who, why, text),
        )
