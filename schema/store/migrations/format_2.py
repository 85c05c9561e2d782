"""From format 1 to format 2."""

import hashlib
import os
import sqlite3
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.schema import keys
from biotrial.schema.records import Attempts, known
from biotrial.schema.store.migrations.source_facts import state_facts
from biotrial.schema.text import tidy

_LAYOUT = (
    "ALTER TABLE transactions ADD COLUMN score_scale_id INTEGER REFERENCES labels (id)",
    "ALTER TABLE sources ADD COLUMN timezone VARCHAR",
    "ALTER TABLE sources ADD COLUMN opening VARCHAR",
    "ALTER TABLE sources ADD COLUMN uid VARCHAR NOT NULL DEFAULT ''",
    "ALTER TABLE trial ADD COLUMN file_uid VARCHAR NOT NULL DEFAULT ''",
    "ALTER TABLE trial ADD COLUMN revision BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE trial ADD COLUMN secret BLOB NOT NULL DEFAULT x''",
    "ALTER TABLE withdrawals ADD COLUMN variants BOOLEAN NOT NULL DEFAULT 0",
    "ALTER TABLE withdrawals ADD COLUMN unmistakable BOOLEAN NOT NULL DEFAULT 0",
    # Names were rewritten for these, and the same must happen to a file that is imported again.
    "UPDATE withdrawals SET unmistakable = distinctive",
    "ALTER TABLE retentions ADD COLUMN deleted BOOLEAN NOT NULL DEFAULT 0",
    "ALTER TABLE retentions ADD COLUMN merged BOOLEAN NOT NULL DEFAULT 0",
    "ALTER TABLE retentions ADD COLUMN attempts BIGINT",
    "ALTER TABLE withdrawals ADD COLUMN counted BOOLEAN NOT NULL DEFAULT 0",
    "ALTER TABLE sources ADD COLUMN removed_transactions BIGINT",
    "ALTER TABLE sources ADD COLUMN removed_attempts BIGINT",
    "ALTER TABLE plans ADD COLUMN profile VARCHAR",
    "ALTER TABLE plans ADD COLUMN late BOOLEAN",
    """CREATE TABLE erased_attempts (id INTEGER NOT NULL PRIMARY KEY, uid VARCHAR NOT NULL,
        opens BOOLEAN NOT NULL, UNIQUE (uid))""",
    """CREATE TABLE remarks (id INTEGER NOT NULL PRIMARY KEY,
        source_id INTEGER NOT NULL REFERENCES sources (id), code VARCHAR NOT NULL,
        number FLOAT NOT NULL, search VARCHAR, events BLOB, covered_by VARCHAR NOT NULL)""",
    "CREATE INDEX ix_remarks_source_id ON remarks (source_id)",
    "ALTER TABLE repeats RENAME TO old_repeats",
    """CREATE TABLE repeats (id INTEGER NOT NULL PRIMARY KEY,
        source_id INTEGER REFERENCES sources (id), logged_in VARCHAR,
        first_attempt INTEGER NOT NULL, last_attempt INTEGER NOT NULL)""",
    "INSERT INTO repeats SELECT id, source_id, NULL, first_attempt, last_attempt FROM old_repeats",
    "DROP TABLE old_repeats",
    "CREATE INDEX ix_repeats_source_id ON repeats (source_id)",
    """CREATE TABLE comparisons (id INTEGER NOT NULL PRIMARY KEY,
        source_id INTEGER NOT NULL REFERENCES sources (id), matcher VARCHAR NOT NULL,
        repeats BOOLEAN NOT NULL, first_probe INTEGER NOT NULL, probes INTEGER NOT NULL,
        pairs INTEGER NOT NULL, checksum BIGINT NOT NULL, data BLOB NOT NULL)""",
    """CREATE TABLE scans (id INTEGER NOT NULL PRIMARY KEY,
        source_id INTEGER NOT NULL REFERENCES sources (id),
        device_id INTEGER NOT NULL REFERENCES devices (id), time BIGINT NOT NULL,
        is_exit BOOLEAN NOT NULL, subject_id INTEGER NOT NULL REFERENCES subjects (id),
        claimed_id INTEGER REFERENCES subjects (id), mated INTEGER,
        factors_id INTEGER REFERENCES factors (id), longest_passage FLOAT, clock_offset FLOAT,
        UNIQUE (source_id, device_id, time, is_exit, subject_id),
        CONSTRAINT mated CHECK (mated BETWEEN 0 AND 1))""",
    "ALTER TABLE alerts ADD COLUMN site VARCHAR",
    "ALTER TABLE alerts ADD COLUMN told INTEGER",
    "ALTER TABLE alerts ADD COLUMN told_at BIGINT",
    """CREATE TABLE acts (id INTEGER NOT NULL PRIMARY KEY, uid VARCHAR NOT NULL,
        action VARCHAR NOT NULL, recorded BIGINT NOT NULL, who VARCHAR NOT NULL,
        why VARCHAR NOT NULL, device VARCHAR, site VARCHAR, measure VARCHAR,
        since BIGINT NOT NULL, until BIGINT, reopens VARCHAR, UNIQUE (uid))""",
    """CREATE TABLE messages (id INTEGER NOT NULL PRIMARY KEY, created BIGINT NOT NULL,
        site VARCHAR, is_over BOOLEAN NOT NULL, text VARCHAR NOT NULL, UNIQUE (created))""",
    """CREATE TABLE destinations (id INTEGER NOT NULL PRIMARY KEY, name VARCHAR NOT NULL,
        sent BIGINT NOT NULL, problem VARCHAR, failing_since BIGINT, UNIQUE (name))""",
    """CREATE TABLE polled_sources (id INTEGER NOT NULL PRIMARY KEY, digest VARCHAR NOT NULL,
        codes BLOB NOT NULL, cursor BLOB, refused_login BLOB, UNIQUE (digest))""",
    """CREATE TABLE polled_set_aside (id INTEGER NOT NULL PRIMARY KEY, digest VARCHAR NOT NULL,
        uid VARCHAR NOT NULL, device VARCHAR NOT NULL, time BIGINT, code VARCHAR,
        cause VARCHAR NOT NULL, UNIQUE (uid))""",
    "CREATE INDEX ix_polled_set_aside_device ON polled_set_aside (device)",
    "CREATE INDEX ix_polled_set_aside_digest ON polled_set_aside (digest)",
    """CREATE TABLE heartbeats (id INTEGER NOT NULL PRIMARY KEY, device VARCHAR NOT NULL,
        site VARCHAR, since BIGINT NOT NULL, until BIGINT NOT NULL, reach VARCHAR NOT NULL,
        problem VARCHAR, UNIQUE (device, since))""",
    """CREATE TABLE planned_devices (id INTEGER NOT NULL PRIMARY KEY, device VARCHAR, site VARCHAR,
        policy VARCHAR NOT NULL, timezone VARCHAR, UNIQUE (device))""",
    """CREATE TABLE zone_offsets (id INTEGER NOT NULL PRIMARY KEY, timezone VARCHAR NOT NULL,
        since BIGINT NOT NULL, seconds BIGINT NOT NULL, UNIQUE (timezone, since))""",
    """CREATE TABLE syncs (id INTEGER NOT NULL PRIMARY KEY, hub VARCHAR NOT NULL,
        token VARCHAR NOT NULL, recorded BIGINT NOT NULL, UNIQUE (token))""",
    "UPDATE sources SET series_sample = NULL, series = NULL WHERE withdrawn IS NOT NULL",
)
_NAMES = {
    "devices": "transactions.device_id diary.device_id alerts.device_id",
    "subjects": "transactions.subject_id transactions.claimed_id candidates.subject_id",
    "labels": "transactions.attack_id attempts.reason_id",
    "factors": "attempts.factors_id",
}
_FACTS = ("started", "ended", "duration", "quality", "score", "acquisition", "decision")


def migrate(connection: sqlite3.Connection) -> None:
    for statement in _LAYOUT:
        connection.execute(statement)
    connection.execute(
        "UPDATE trial SET file_uid = ?, secret = ?", (uuid.uuid4().hex, os.urandom(32))
    )
    # Format 1 knew an import in another copy of the trial by these two.
    imports = connection.execute("SELECT digest || imported, id FROM sources").fetchall()
    connection.executemany(
        "UPDATE sources SET uid = ? WHERE id = ?",
        [(hashlib.sha256(mark.encode()).hexdigest()[:32], id_) for mark, id_ in imports],
    )
    _tidy_names(connection)
    state_facts(connection)
    _rekey(connection)


def _tidy_names(connection: sqlite3.Connection) -> None:
    """Readers now make odd spaces plain, and a file that is imported again must match its rows."""
    connection.create_function("tidy", 1, lambda text: text and tidy(text))
    odd = "{0} GLOB '*[^ -~]*' AND tidy({0}) <> {0}".format
    connection.execute(f"UPDATE OR IGNORE transactions SET key = tidy(key) WHERE {odd('key')}")
    connection.execute(f"UPDATE corrections SET value = tidy(value) WHERE {odd('value')}")
    for table, references in _NAMES.items():
        connection.execute(f"UPDATE OR IGNORE {table} SET name = tidy(name) WHERE {odd('name')}")
        # The rest have a twin. A transaction whose key the twin device has too stays where it is.
        twins = connection.execute(
            f"SELECT (SELECT id FROM {table} WHERE name = tidy(t.name)), id FROM {table} t "
            f"WHERE {odd('name')}"
        ).fetchall()
        for owner, column in (reference.split(".") for reference in references.split()):
            update = f"UPDATE OR IGNORE {owner} SET {column} = ? WHERE {column} = ?"
            connection.executemany(update, twins)


def _rekey(connection: sqlite3.Connection) -> None:
    """Replace the keys from which an identity could be worked out."""
    facts = ", ".join(f"a.{name}" for name in _FACTS[:5])
    rows = connection.execute(
        f"""SELECT t.key, t.id, t.device_id, t.kind, t.started, {facts},
        coalesce(a.acquisition, -1), coalesce(a.decision, -1), min(a.number)
        FROM transactions t JOIN attempts a ON a.transaction_id = t.id
        WHERE (t.key GLOB '[0-9]*-*[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
        OR t.key GLOB '{keys.RETIRED}*') GROUP BY t.id"""
    ).fetchall()
    if not rows:
        return
    old = pa.array([row[0] for row in rows], pa.string())
    ids, devices, kinds, started, *columns, _ = np.array([row[1:] for row in rows], float).T
    first = Attempts.of(len(rows), **dict(zip(_FACTS, columns, strict=True)))
    moment, retired = keys.moments(first, started), keys.are_retired(old)
    due = np.flatnonzero(known(moment) & (retired | keys.are_from_format_1(old, first, started)))
    new = keys.timed_keys(kinds.astype(int), first, moment)
    new = pc.if_else(retired, pc.binary_join_element_wise(keys.RETIRED, new, ""), new).take(due)
    numbers = keys.occurrences(keys.key_codes(new, devices[due].astype(int))) + 1
    connection.executemany(
        "UPDATE transactions SET key = ? WHERE id = ?",
        zip(keys.numbered(new, numbers).to_pylist(), ids[due].tolist(), strict=True),
    )
