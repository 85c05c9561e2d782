"""Inner views that work out the log's defaults, as `analysis/dataset` does.

A query that ends in ONCE is not merged into the one that uses it, which would work out each
column again wherever it is named. A subquery about the whole trial runs once, if it is reached.
"""

from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.vocabulary import MATCHER, Caveat, Kind, Outcome

ONCE = "LIMIT -1 OFFSET 0"
UNFOLLOWED = -1  # a verdict or an outcome that rests on rules which these views do not apply
ENROL, VERIFY, IDENTIFY = (f"{kind:d}" for kind in (Kind.ENROL, Kind.VERIFY, Kind.IDENTIFY))
RECOGNITION = f"({VERIFY}, {IDENTIFY})"
_LOG = "_transactions t CROSS JOIN _attempts a ON a.transaction_id = t.id"


def has(caveats: Caveat) -> str:
    return f"(t.caveats & {caveats:d} > 0)"


def _names_matcher(header: str) -> str:
    """In any case, and with any punctuation around it."""
    return f"""{header} LIKE '%{MATCHER}%'
        AND replace(lower({header}), '{MATCHER}', '') NOT GLOB '*[a-z0-9]*'"""


# Scans and matchers regroup the rows into other transactions.
_FOLLOWED = f"""NOT EXISTS (SELECT 1 FROM scans
    UNION ALL SELECT 1 FROM corrections WHERE {_names_matcher("field")}
    UNION ALL SELECT 1 FROM factors, json_each(name)
        WHERE name LIKE '%{MATCHER}%' AND {_names_matcher("key")})"""

RULES = f"""SELECT name,
    json_extract(name, '$.max_attempts') AS max_attempts,
    json_extract(name, '$.threshold') AS threshold,
    json_extract(name, '$.distance') AS distance,
    json_extract(name, '$.matches') AS matches,
    json_extract(name, '$.free_fta') AS free_fta,
    round(json_extract(name, '$.time_limit') * 1e6) AS time_limit,
    json_extract(name, '$.pad_blocks') AS pad_blocks,
    json_extract(name, '$.all_attempts') AS all_attempts,
    json_extract(name, '$.must_match') = 'all' AS all_must_match,
    EXISTS (SELECT 1 FROM json_each(name, '$.modalities') WHERE value <> '{{}}') AS own_scales
FROM (SELECT name FROM policies UNION SELECT policy FROM planned_devices
    UNION SELECT value FROM corrections WHERE field = 'collection_policy') {ONCE}"""

# As `with_empty_lists`: the searches that returned nobody.
EMPTY_LISTS = f"""SELECT a.id FROM {_LOG}
WHERE a.acquisition IS NOT 0 AND coalesce(a.returned = 0,
    t.kind = {IDENTIFY} AND a.score IS NULL
    AND t.device IN (SELECT t.device FROM {_LOG} WHERE a.returned NOT NULL)
    AND coalesce(a.decision = 0, t.recorded = {Outcome.REJECT:d} OR a.acquisition = 1 AND (
        t.recorded IS NOT {Outcome.ACCEPT:d}
        OR EXISTS (SELECT 1 FROM _attempts WHERE transaction_id = t.id AND place > a.place))))"""


def _added(up_to: str) -> str:
    """The durations of the attempts so far, if all have one."""
    return f"""(SELECT iif(count(length) = count(*), sum(length), NULL) FROM _attempts
        WHERE transaction_id = t.id AND place <= {up_to})"""


def _end(order: str) -> str:
    return f"(SELECT id FROM _attempts WHERE transaction_id = t.id ORDER BY place {order})"


# As `clock` and `bare_comparisons`, with each transaction's policy.
TIMED = f"""SELECT t.*, coalesce(t.started, first.starts) AS began,
    coalesce(t.ended, last.ends) AS finished,
    last.place AS last_place, last.acquired AS last_acquired,
    {has(Caveat.COMPARISONS)} AND EXISTS (SELECT 1 FROM {_LOG}
        WHERE t.kind IN {RECOGNITION} AND NOT {has(Caveat.COMPARISONS)}) AS bare
FROM _transactions t
    CROSS JOIN _attempts first ON first.id = {_end("ASC")}
    CROSS JOIN _attempts last ON last.id = {_end("DESC")} {ONCE}"""

_SPAN = f"iif(t.finished >= t.began, t.finished - t.began, {_added('t.last_place')})"
_ELAPSED = f"""coalesce(iif(a.ends >= t.began, a.ends - t.began, {_added("a.place")}),
    iif(a.place = t.last_place, {_SPAN}, NULL))"""

# As `collection_policies`. A row that stands alone is one attempt, whatever the device allowed.
_ALONE = f"{has(Caveat.UNGROUPED)} AND NOT t.bare"
_UNFINISHED = f"t.recorded IS NULL AND {has(Caveat.UNFINISHED)}"
_LONGEST = f"""json_extract((SELECT json_group_object(kind || '', longest) FROM (
    SELECT t.kind, max(a.number) AS longest FROM {_LOG} GROUP BY 1)), '$.' || t.kind)"""
_RULED = f"""SELECT t.*, r.threshold, r.distance, r.time_limit, r.pad_blocks, r.own_scales,
    r.all_attempts, iif(p.device IS NULL, NULL, p.site) AS site, {_FOLLOWED} AS followed,
    iif({_ALONE}, 1, coalesce(r.matches, 1)) AS matches,
    iif({_ALONE}, 0, r.free_fta) AS free_fta,
    iif({_ALONE}, 0, r.all_must_match) AS all_must_match,
    {_ALONE} OR r.max_attempts NOT NULL AS limited,
    CASE WHEN {_ALONE} THEN 1 WHEN r.max_attempts THEN r.max_attempts
        WHEN {_UNFINISHED} OR r.time_limit THEN max({_LONGEST}, coalesce(r.matches, 1))
        ELSE {MOST_ATTEMPTS} END AS max_attempts,
    iif(r.time_limit IS NULL, NULL, (SELECT min(place) FROM _attempts a
        WHERE transaction_id = t.id AND {_ELAPSED} > r.time_limit)) AS first_late,
    iif(r.time_limit IS NULL, t.last_place, (SELECT coalesce(max(place), 0) FROM _attempts a
        WHERE transaction_id = t.id AND {_ELAPSED} <= r.time_limit)) AS last_timely
FROM _timed t
    LEFT JOIN planned_devices p
        ON p.device IS (SELECT device FROM planned_devices WHERE device = t.device)
    LEFT JOIN _rules r ON r.name = coalesce(t.policy, iif(t.kind IN {RECOGNITION}, p.policy, NULL))
{ONCE}"""

# As `Dataset.matches`. SQLite may read a threshold wrong in its last bit.
_SCORE = "coalesce(a.score, iif(t.distance, a.lowest, a.highest))"
_MATCH = f"""CASE WHEN a.acquired = 0 THEN 0
    WHEN a.decision NOT NULL THEN a.decision
    WHEN t.own_scales OR t.pad_blocks AND a.factors NOT NULL THEN {UNFOLLOWED}
    WHEN t.threshold NOT NULL AND {_SCORE} NOT NULL THEN (
        SELECT iif(lead <> 0 AND abs(lead) < abs(t.threshold) * 3e-16, {UNFOLLOWED}, lead >= 0)
        FROM (SELECT ({_SCORE} - t.threshold) * iif(t.distance, -1, 1) AS lead {ONCE}))
    WHEN a.id IN _empty_lists THEN 0
    WHEN a.returned > 0 AND (EXISTS (SELECT 1 FROM _empty_lists)
        OR NOT EXISTS (SELECT 1 FROM _attempts WHERE highest NOT NULL)) THEN 1 END"""

# As `walk` and `_outcomes`.
_STEPS = f"""SELECT {_MATCH} AS verdict, a.place <= t.last_timely AS timely,
    coalesce(a.place >= t.first_late, 0) AS late, t.free_fta IS 1 AND a.acquired IS 0 AS free,
    a.number - iif(t.free_fta, (SELECT count(*) FROM _attempts
        WHERE transaction_id = t.id AND place <= a.place AND acquired = 0), 0) AS used
FROM _attempts a WHERE transaction_id = t.id {ONCE}"""
_WALK = f"""SELECT min(verdict) = {UNFOLLOWED} AS unfollowed,
    max(used) AS used, max(late) AS late, sum(hit) AS hits, sum(miss) AS misses,
    sum(miss AND NOT late) AS timely_misses,
    sum(hit AND used <= t.max_attempts) >= t.matches AS accepted,
    sum(miss AND used <= t.max_attempts) > t.max_attempts - t.matches AS out_of_reach
FROM (SELECT *, verdict IS 1 AND timely AND NOT late AS hit,
    (verdict IS 0 OR late) AND NOT free AS miss FROM ({_STEPS}))"""
_ENROLMENT = f"""coalesce(t.recorded, CASE
    WHEN EXISTS (SELECT 1 FROM _attempts WHERE transaction_id = t.id AND acquired)
    THEN {Outcome.ACCEPT:d} WHEN NOT {has(Caveat.UNFINISHED)} THEN {Outcome.REJECT:d} END)"""
# The analysis lends a fallback any rule that all verifications share. This holds under most.
_FALLBACK = f"""iif(t.recorded IS NULL
    AND EXISTS (SELECT 1 FROM _attempts WHERE transaction_id = t.id AND number = 1 AND decision)
    AND NOT EXISTS (SELECT 1 FROM _rules WHERE time_limit OR matches > 1),
    {Outcome.ACCEPT:d}, {UNFOLLOWED})"""
_OUTCOME = f"""CASE WHEN t.kind = {ENROL} THEN {_ENROLMENT}
    WHEN t.recorded <> {Outcome.REJECT:d} THEN t.recorded
    WHEN t.all_must_match THEN {UNFOLLOWED}
    WHEN t.kind = {Kind.FALLBACK:d} THEN {_FALLBACK}
    ELSE (SELECT CASE WHEN unfollowed THEN {UNFOLLOWED}
        WHEN accepted THEN coalesce(t.recorded, {Outcome.ACCEPT:d})
        WHEN t.recorded IS NULL AND NOT out_of_reach
            AND (used - misses >= t.matches OR NOT late AND {has(Caveat.UNFINISHED)}) THEN NULL
        WHEN late AND hits < t.matches AND timely_misses <= t.max_attempts - t.matches
            THEN {Outcome.TIMEOUT:d}
        WHEN t.limited AND used < t.max_attempts AND NOT out_of_reach AND t.last_acquired NOT NULL
            THEN {Outcome.ABANDONED:d}
        ELSE {Outcome.REJECT:d} END FROM ({_WALK})) END"""

_STARTED = f"iif({has(Caveat.CLOCK_RESET | Caveat.STOPWATCH)}, NULL, coalesce(t.began, t.finished))"

# As `truth`: the searches for someone who was in that device's gallery at the time.
_ENROLS = f"t.kind = {ENROL} AND t.subject NOT NULL AND t.attack IS NULL"
_MATED_SEARCHES = f"""SELECT id FROM (SELECT id,
    iif(max(tried) OVER here AND NOT max(found) OVER here,
        max(enrolled) OVER here, max(enrolled) OVER anywhere) AS in_gallery,
    started < min(CASE WHEN enrolled THEN coalesce(started, 0) WHEN found THEN started END)
        OVER anywhere AS early
    FROM (SELECT id, subject, device, {_STARTED} AS started, kind = {ENROL} AS tried,
            kind = {ENROL} AND {_ENROLMENT} IS {Outcome.ACCEPT:d} AS enrolled,
            kind = {IDENTIFY} AND EXISTS (SELECT 1 FROM _attempts, json_each(listed)
                WHERE transaction_id = t.id AND value = t.subject) AS found
        FROM _timed t WHERE {_ENROLS} OR kind = {IDENTIFY} AND subject NOT NULL {ONCE})
    WINDOW here AS (PARTITION BY subject, device), anywhere AS (PARTITION BY subject))
WHERE in_gallery AND early IS NOT 1"""

JUDGED = f"""SELECT id, key, site, device, kind, subject, claimed, attack, caveats, recorded,
    all_attempts, followed,
    coalesce(mated, CASE WHEN kind = {VERIFY} THEN subject = claimed
        WHEN kind = {IDENTIFY} AND subject NOT NULL
            AND EXISTS (SELECT 1 FROM {_LOG} WHERE {_ENROLS})
        THEN id IN ({_MATED_SEARCHES}) END) AS mated,
    {_STARTED} AS started,
    {_SPAN} / 1e6 AS seconds,
    {_OUTCOME} AS outcome,
    attack IS NULL AND NOT bare AS presented
FROM ({_RULED}) t"""
