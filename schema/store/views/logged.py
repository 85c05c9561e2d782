"""The view of the records as they were logged, and how every view spells a code or a time."""

from biotrial.schema.vocabulary import Acquisition, Decision, Kind, Mated, Outcome, Term


def as_word(column: str, term: type[Term]) -> str:
    return f"CASE {column} {' '.join(f'WHEN {code:d} THEN {code.word!r}' for code in term)} END"


def as_time(column: str) -> str:
    seconds = f"strftime('%Y-%m-%dT%H:%M:%S', {column} / 1000000, 'unixepoch')"
    return f"{seconds} || printf('.%06dZ', {column} % 1000000)"


ATTEMPT_LOG = f"""SELECT
    t.key AS "transaction",
    a.number AS attempt,
    {as_word("t.kind", Kind)} AS kind,
    (SELECT name FROM subjects WHERE id = t.subject_id) AS subject,
    (SELECT name FROM subjects WHERE id = t.claimed_id) AS claimed,
    {as_word("t.mated", Mated)} AS mated,
    (SELECT nullif(name, '') FROM devices WHERE id = t.device_id) AS device,
    {as_time("a.started")} AS started,
    {as_time("a.ended")} AS ended,
    a.duration,
    {as_time("t.started")} AS transaction_started,
    {as_time("t.ended")} AS transaction_ended,
    {as_word("a.acquisition", Acquisition)} AS acquisition,
    (SELECT name FROM labels WHERE id = a.reason_id) AS reason,
    a.quality,
    a.score,
    {as_word("a.decision", Decision)} AS decision,
    {as_word("t.outcome", Outcome)} AS outcome,
    (SELECT group_concat(candidate, '|') FROM (
        SELECT coalesce(s.name, '') || coalesce(':' || c.score, '') AS candidate
        FROM candidates c LEFT JOIN subjects s ON s.id = c.subject_id
        WHERE c.attempt_id = a.id ORDER BY c.rank)) AS candidates,
    (SELECT name FROM labels WHERE id = t.attack_id) AS attack,
    a.matching_time,
    (SELECT name FROM factors WHERE id = a.factors_id) AS factors
FROM attempts a JOIN transactions t ON t.id = a.transaction_id"""
