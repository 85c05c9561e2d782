"""States what each import of format 1 could tell, as far as its stored rows show."""

import sqlite3

# The bits as format 2 has them, whatever the vocabulary gains later.
JOINED, NO_ACQUISITIONS, UNGROUPED, COMPARISONS = 8, 64, 128, 256
SCORE_FILES = "('bob', 'bob-search', 'labelled-scores', 'score-lists')"
DEVICE_LOGS = "('zkteco', 'hikvision', 'suprema')"
# Rows that named no transaction were keyed by microseconds and a hash, or by series and place.
MADE_UP_KEY = f"""(
    t.key GLOB '{"[0-9]" * 14}*-[0-9]*' AND t.key NOT GLOB '*[^0-9-]*'
    OR t.key GLOB '{"[0-9a-f]" * 12}-{"[0-9]" * 8}'
)"""

STEPS = f"""
CREATE TEMP VIEW origins AS
    SELECT transaction_id, source_id, number, acquisition FROM attempts
    UNION ALL
    SELECT a.transaction_id, r.source_id, a.number, a.acquisition
    FROM repeats r JOIN attempts a ON a.id BETWEEN r.first_attempt AND r.last_attempt;

CREATE TEMP TABLE source_gaps (id INTEGER PRIMARY KEY, gaps INTEGER, scale TEXT);

INSERT INTO source_gaps
SELECT s.id,
    CASE
        WHEN s.format IN {SCORE_FILES} OR s.format IN {DEVICE_LOGS}
        THEN {NO_ACQUISITIONS} * NOT max(o.acquisition IS 0)
        ELSE {NO_ACQUISITIONS} * NOT max(o.acquisition NOT NULL AND t.kind <> 0)
    END
    | CASE
        WHEN s.format IN {DEVICE_LOGS} THEN {UNGROUPED} * NOT max(t.caveats & {JOINED})
        ELSE {UNGROUPED} * min(o.number = 1 AND {MADE_UP_KEY})
    END
    | {COMPARISONS} * (s.format IN {SCORE_FILES}),
    CASE WHEN s.format IN {SCORE_FILES} THEN s.name || ' (import ' || s.id || ')' END
FROM origins o JOIN sources s ON s.id = o.source_id JOIN transactions t ON t.id = o.transaction_id
WHERE s.format NOT IN ('objects', 'simulated')
GROUP BY s.id;

INSERT OR IGNORE INTO labels (name) SELECT scale FROM source_gaps WHERE scale NOT NULL;

CREATE TEMP TABLE transaction_gaps (id INTEGER PRIMARY KEY, gaps INTEGER, scale TEXT);

-- A gap stays only if every record of the transaction has it. One logged live has none.
INSERT INTO transaction_gaps
SELECT o.transaction_id,
    min(coalesce(g.gaps, 0) & {NO_ACQUISITIONS} * (t.kind <> 0 OR o.acquisition IS NULL))
    | min(coalesce(g.gaps, 0) & {UNGROUPED})
    | min(coalesce(g.gaps, 0) & {COMPARISONS}),
    min(g.scale)
FROM origins o JOIN transactions t ON t.id = o.transaction_id
    LEFT JOIN source_gaps g ON g.id = o.source_id
GROUP BY o.transaction_id HAVING max(g.gaps) > 0;

-- Format 1 marked every Hikvision event, even in a log that held a failed acquisition.
UPDATE transactions SET caveats = caveats & ~{NO_ACQUISITIONS}
WHERE caveats & {NO_ACQUISITIONS} AND id IN (
    SELECT o.transaction_id FROM origins o JOIN sources s ON s.id = o.source_id
    WHERE s.format = 'hikvision'
);

UPDATE transactions SET (caveats, score_scale_id) = (
    SELECT transactions.caveats | g.gaps, (SELECT id FROM labels WHERE name = g.scale)
    FROM transaction_gaps g WHERE g.id = transactions.id
) WHERE id IN (SELECT id FROM transaction_gaps);

DROP TABLE transaction_gaps;
DROP TABLE source_gaps;
DROP VIEW origins
"""


def state_facts(connection: sqlite3.Connection) -> None:
    """Call once `score_scale_id` is there, and while the keys are still those of format 1."""
    for step in STEPS.split(";"):  # `executescript` would commit the migration half done
        connection.execute(step)
