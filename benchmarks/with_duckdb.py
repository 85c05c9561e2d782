"""What an analyst would write with DuckDB: the main figures, from a database file of its own.

    with_duckdb.py store DATABASE LOG
    with_duckdb.py analyze DATABASE [COLUMN]

It prints JSON, for the whole log or for each value of a column. A rate comes with the sums over
people that a cluster-robust interval needs. The script knows the benchmark's log: every field is
filled in, one match accepts, three attempts are allowed, and each device scores on its own scale.
"""

import json
import sys

import duckdb

LIMITS = (1, 2, 3)

TRANSACTIONS = """
CREATE TEMP TABLE transactions AS
SELECT {group} AS grp, subject,
       any_value(subject = claimed) AS mated,
       min(CASE WHEN decision = 'match' THEN attempt END) AS matched_at,
       epoch_ms(min(started)) AS started,
       (epoch_ms(max(ended)) - epoch_ms(min(started))) / 1000 AS seconds
FROM attempts WHERE kind = 'verify' GROUP BY transaction, grp, subject
"""
# The rows that rates count, with each rate's condition for a trial and for an error.
RATES = {
    """(SELECT {group} AS grp, subject, device, bool_or(outcome = 'accept') AS enrolled
        FROM attempts WHERE kind = 'enrol' GROUP BY ALL)""": {"fte": ("true", "NOT enrolled")},
    """(SELECT {group} AS grp, subject, subject = claimed AS mated,
               acquisition = 'acquired' AS acquired, decision = 'match' AS matched
        FROM attempts WHERE kind = 'verify')""": {
        "fta": ("true", "NOT acquired"),
        "fnmr": ("mated AND acquired", "NOT matched"),
        "fmr": ("NOT mated AND acquired", "matched"),
    },
    "transactions": {
        **{f"frr_{n}": ("mated", f"coalesce(matched_at > {n}, true)") for n in LIMITS},
        **{f"far_{n}": ("NOT mated", f"matched_at <= {n}") for n in LIMITS},
    },
}
EER = """
WITH scores AS (
    SELECT {group} AS grp, device, score,
           count_if(subject = claimed) AS mated, count_if(subject <> claimed) AS non_mated
    FROM attempts WHERE kind = 'verify' AND score IS NOT NULL GROUP BY ALL
), curve AS (
    SELECT grp, device, score,
           (sum(mated) OVER rising - mated) / sum(mated) OVER scale AS fnmr,
           1 - (sum(non_mated) OVER rising - non_mated) / sum(non_mated) OVER scale AS fmr
    FROM scores
    WINDOW scale AS (PARTITION BY grp, device),
           rising AS (PARTITION BY grp, device ORDER BY score ROWS UNBOUNDED PRECEDING)
), points AS (
    SELECT grp, device, least(arg_max(fnmr + fmr, score) FILTER (fnmr <= fmr),
                              arg_min(fnmr + fmr, score) FILTER (fnmr >= fmr)) / 2 AS eer
    FROM curve GROUP BY ALL
)
SELECT grp, map(list(device), list(eer)) AS eer FROM points GROUP BY grp
"""
TIMES = """
SELECT grp, {'count': count(*), 'mean': avg(seconds),
             'quantiles': quantile_cont(seconds, [0.5, 0.95])} AS times
FROM transactions WHERE mated GROUP BY grp
"""
# A window with a RANGE of an hour says the same, and takes ten times as long.
PEAK = """
WITH starts AS MATERIALIZED (
    SELECT grp, started, count(*) OVER (PARTITION BY grp ORDER BY started) AS so_far
    FROM transactions
)
SELECT late.grp, max(late.so_far - coalesce(early.so_far, 0)) AS peak_per_hour
FROM starts late ASOF LEFT JOIN starts early
     ON late.grp = early.grp AND late.started - 3600000 >= early.started
GROUP BY late.grp
"""


def by_person(rows: str, rates: dict[str, tuple[str, str]]) -> str:
    counts = ", ".join(
        f"count_if({trial}) AS n_{name}, coalesce(count_if({trial} AND {error}), 0) AS e_{name}"
        for name, (trial, error) in rates.items()
    )
    sums = ", ".join(
        f"{{'errors': sum({e}), 'trials': sum({n}), 'people': count_if({n} > 0), "
        f"'ee': sum({e} * {e}), 'en': sum({e} * {n}), 'nn': sum({n} * {n})}} AS {name}"
        for name, e, n in ((name, f"e_{name}", f"n_{name}") for name in rates)
    )
    people = f"SELECT grp, {counts} FROM {rows} GROUP BY grp, subject"
    return f"SELECT grp, {sums} FROM ({people}) GROUP BY grp"


def store(database: str, log: str) -> None:
    with duckdb.connect(database) as connection:
        types = {"started": "TIMESTAMP", "ended": "TIMESTAMP", "attempt": "TINYINT"}
        connection.read_csv(log, dtype=types).create("attempts")


def analyze(database: str, group: str = "0") -> None:
    queries = [by_person(rows.format(group=group), rates) for rows, rates in RATES.items()]
    queries += [EER.format(group=group), TIMES, PEAK]
    figures: dict[str, dict[str, object]] = {}
    with duckdb.connect(database, read_only=True) as connection:
        connection.execute(TRANSACTIONS.format(group=group))
        for query in queries:
            names = [column[0] for column in connection.execute(query).description[1:]]
            for level, *values in connection.fetchall():
                figures.setdefault(level, {}).update(zip(names, values, strict=True))
    print(json.dumps(figures))


if __name__ == "__main__":
    {"store": store, "analyze": analyze}[sys.argv[1]](*sys.argv[2:])
