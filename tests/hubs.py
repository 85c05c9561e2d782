"""What the hub's tests share: small logs written out as rows, and ways to look into a hub."""

import csv
import sys
import uuid
from datetime import UTC, datetime, timedelta

import psycopg
from psycopg.sql import SQL, Identifier

from biotrial import api
from biotrial.schema.store import layout
from biotrial.schema.store.hub.packing import expanded

START = datetime(2026, 3, 28, 22, tzinfo=UTC)
PEOPLE = [f"P{n:04}X" for n in range(7)]
STYLES = ("decisions", "scores", "outcomes", "searches", "enrolments", "open", "undated")


def transaction(random, key, style, at):
    """The rows of one. Each style leaves other things for the analysis to settle."""
    person = random.choice(PEOPLE)
    shared = {"transaction": key, "device": random.choice(["gate-1", "gate-2"])}
    if style == "searches":
        shared |= {"kind": "identify", "subject": person if random.random() < 0.2 else ""}
    elif style == "enrolments":
        shared |= {"kind": "enrol", "subject": person}
    else:
        claimed = random.choice([person, person, *PEOPLE[:2]])
        shared |= {"kind": "verify", "subject": person, "claimed": claimed}
    for number in range(1, random.choice([1, 1, 1, 2, 2, 3, 5]) + 1):
        started, score = at + timedelta(seconds=4 * number), random.random()
        score = round(score**0.5 if shared.get("claimed", person) == person else score * 0.7, 3)
        row = shared | {"attempt": number, "light": random.choice(["dim", "bright"])}
        if style != "undated":
            row |= {"started": started, "ended": started + timedelta(seconds=1 + 2 * score)}
        row["acquisition"] = "failed" if score < 0.15 else "acquired"
        matched = score > 0.6
        if score < 0.15:
            row["reason"] = random.choice(["wet", "too dark"])
        elif style == "searches":
            row["candidates"] = f"{person}:{score}" if score > 0.3 else ""
        elif style == "scores":
            row["score"] = score
        elif style != "enrolments":
            row |= {"score": score, "decision": "match" if matched else "non-match"}
        if style == "open":
            row["caveats"] = "unfinished"
        if style == "outcomes" and matched:
            row["outcome"] = "accept"
        yield row
        if matched:
            return


def rows_of(random, count, style="decisions", first=0):
    return [
        row
        for number in range(first, first + count)
        for row in transaction(random, f"T{number}", style, START + timedelta(hours=3 * number))
    ]


def import_rows(trial, rows):
    path = trial.with_name(f"{uuid.uuid4().hex}.csv")
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*{name: None for row in rows for name in row}])
        writer.writeheader()
        writer.writerows(rows)
    api.import_files(trial, path)
    return trial


def set_plan(trial, text):
    (path := trial.with_suffix(".toml")).write_text(text)
    if trial.exists():
        api.amend_plan(trial, path, why="a new plan", who="lab")
    else:
        api.create_trial(trial, path)
    return trial


def use_small_blocks(monkeypatch):
    """So that a few dozen transactions cross many blocks, parts and batches."""
    import biotrial.api.hub_loading
    import biotrial.api.syncing  # noqa: F401

    for name, statement in layout.TRIGGERS.items():
        monkeypatch.setitem(layout.TRIGGERS, name, statement.replace(f"{layout.BLOCK_ROWS}", "8"))
    sizes = {"BLOCK_ROWS": 8, "PART_ROWS": 4, "PARTS_IN_BLOCK": 2, "BLOCKS_IN_BATCH": 2}
    for module in [own for name, own in sys.modules.items() if name.startswith("biotrial.")]:
        for name in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, sizes[name])


def query(address, text, *values):
    with psycopg.connect(address, autocommit=True, options="-c search_path=biotrial") as link:
        found = link.execute(text, values or None)
        return found.fetchall() if found.description else None


def new_role(hub, password="pass:w@rd/1"):
    """Its name, and the hub's address for it."""
    role = f"role {uuid.uuid4().hex[:8]}"
    query(hub, SQL("CREATE ROLE {} LOGIN PASSWORD {}").format(Identifier(role), password))
    escaped = "".join(f"%{byte:02x}" for byte in password.encode())
    return role, hub.replace("owner@", f"{role.replace(' ', '%20')}:{escaped}@")


def everything_in(hub):
    """The bytes of every row of every table, unpacked."""
    tables = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'biotrial'"
    rows = [query(hub, f"SELECT t::text FROM {table} t") for (table,) in query(hub, tables)]
    packed = query(hub, "SELECT records FROM parts UNION SELECT keys FROM parts")
    packed += query(hub, "SELECT data FROM documents")
    return repr(rows).encode() + b"".join(expanded(data) for (data,) in packed)


def figures(source, **options):
    return api.analyze(source, **options).to_dict()
