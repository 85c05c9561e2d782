"""Inner views of the rows with their corrections, as `corrector` applies them.

SQLite merges each into the query that uses it. So only the columns that are asked for are worked
out, and a transaction with no correction costs one look into an index.
"""

from biotrial.schema.records import Transactions
from biotrial.schema.spelling import FIELDS
from biotrial.schema.vocabulary import TERMS, Caveat

# With one max() in a query, its other columns are those of the row that has the maximum.
_LATEST = "max(printf('%020d', recorded) || uid)"
_OF_TRANSACTION = "corrections WHERE transaction_id = t.id"
_OF_ATTEMPT = (
    "corrections WHERE transaction_id = a.transaction_id AND coalesce(attempt, a.number) = a.number"
)
# The first test is there for speed: unlike a subquery, it keeps its index open from row to row.
_ANY_CORRECTION = """LEFT JOIN corrections c ON c.id = iif(
    {0} IN (SELECT transaction_id FROM corrections),
    (SELECT id FROM corrections WHERE transaction_id = {0}), NULL)"""
# From the text of an amendment to the form in which the log is stored.
_NUMBER = "CAST(value AS REAL)"
_INSTANT = (
    "strftime('%s', substr(value, 1, 19)) * 1000000"
    " + iif(substr(value, 20, 1) = '.', substr(value, 21, 6), 0)"
)
_CAVEATS = " + ".join(
    f"{each:d} * (value NOT NULL AND instr(value, '{each.words}') > 0)" for each in Caveat
)


def _amended(field: str, stored: str, amendment: str = "value") -> str:
    rows = _OF_TRANSACTION if FIELDS[field][0] is Transactions else _OF_ATTEMPT
    return f"""iif(c.id IS NULL, {stored}, (
        SELECT iif({_LATEST} IS NULL, {stored}, {amendment}) FROM {rows} AND field = '{field}'))"""


def _coded(field: str, stored: str) -> str:
    codes = " ".join(f"WHEN '{code.word}' THEN {code:d}" for code in TERMS[field])
    return _amended(field, stored, f"CASE value {codes} END")


def _name(table: str, id_: str) -> str:
    return f"iif({id_} IS NULL, NULL, (SELECT name FROM {table} WHERE id = {id_}))"


def _of_list(summary: str) -> str:
    """`summary` is an aggregate of `{who}` and `{score}` over an attempt's candidates."""
    stored = summary.format(who=_name("subjects", "subject_id"), score="score")
    typed = summary.format(
        who="json_extract(entry.value, '$[0]')", score="json_extract(entry.value, '$[1]')"
    )
    return _amended(
        "candidates",
        f"(SELECT {stored} FROM candidates WHERE attempt_id = a.id)",
        f"(SELECT {typed} FROM json_each(corrections.value) entry)",
    )


EXCLUSIONS = """SELECT transaction_id, attempt FROM corrections c
WHERE action = 'exclude' AND NOT EXISTS (
    SELECT 1 FROM corrections WHERE transaction_id = c.transaction_id AND attempt IS c.attempt
    AND action <> 'amend' AND (recorded, uid) > (c.recorded, c.uid))"""

# An excluded transaction is here, and has no attempts.
TRANSACTIONS = f"""SELECT t.id, t.key,
    {_amended("device", _name("devices", "t.device_id"), "coalesce(value, '')")} AS device,
    {_coded("kind", "t.kind")} AS kind,
    {_amended("subject", _name("subjects", "t.subject_id"))} AS subject,
    {_amended("claimed", _name("subjects", "t.claimed_id"))} AS claimed,
    {_coded("mated", "t.mated")} AS mated,
    {_amended("attack", _name("labels", "t.attack_id"))} AS attack,
    {_amended("transaction_started", "t.started", _INSTANT)} AS started,
    {_amended("transaction_ended", "t.ended", _INSTANT)} AS ended,
    {_coded("outcome", "t.outcome")} AS recorded,
    {_amended("collection_policy", _name("policies", "t.policy_id"))} AS policy,
    {_amended("caveats", "t.caveats", _CAVEATS)} AS caveats
FROM transactions t {_ANY_CORRECTION.format("t.id")}"""

_FACTORS = _name("factors", "a.factors_id")

# `place` is the number as it was logged, which is in the index.
ATTEMPTS = f"""SELECT *,
    coalesce(acquisition, iif(coalesce(score, decision, returned) IS NULL, NULL, 1)) AS acquired,
    CAST(round(duration * 1e6) AS INTEGER) AS length,
    coalesce(started, ended - CAST(round(duration * 1e6) AS INTEGER)) AS starts,
    coalesce(ended, started + CAST(round(duration * 1e6) AS INTEGER)) AS ends
FROM (SELECT a.id, a.transaction_id, a.number AS place,
    a.number - iif(c.id IS NULL, 0, (SELECT count(*) FROM _exclusions
        WHERE transaction_id = a.transaction_id AND attempt < a.number)) AS number,
    {_amended("started", "a.started", _INSTANT)} AS started,
    {_amended("ended", "a.ended", _INSTANT)} AS ended,
    {_amended("duration", "a.duration", _NUMBER)} AS duration,
    {_coded("acquisition", "a.acquisition")} AS acquisition,
    {_amended("reason", _name("labels", "a.reason_id"))} AS reason,
    {_amended("quality", "a.quality", _NUMBER)} AS quality,
    {_amended("score", "a.score", _NUMBER)} AS score,
    {_coded("decision", "a.decision")} AS decision,
    {_amended("matching_time", "a.matching_time", _NUMBER)} AS matching_time,
    {_amended("candidates", "a.returned", "json_array_length(value)")} AS returned,
    {_of_list("max({score})")} AS highest,
    {_of_list("min({score})")} AS lowest,
    {_of_list("json_group_array({who})")} AS listed,
    iif(c.id IS NULL, {_FACTORS}, nullif(json_patch(coalesce({_FACTORS}, '{{}}'), (
        SELECT json_group_object(field, nullif(value, '')) FROM (
            SELECT field, value, {_LATEST} FROM {_OF_ATTEMPT}
            AND field NOT IN {tuple(FIELDS)} GROUP BY field))), '{{}}')) AS factors
    FROM attempts a {_ANY_CORRECTION.format("a.transaction_id")}
    WHERE c.id IS NULL OR NOT EXISTS (SELECT 1 FROM _exclusions
        WHERE transaction_id = a.transaction_id AND coalesce(attempt, a.number) = a.number))"""
