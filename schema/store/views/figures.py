"""The views that docs/reference/views.md describes, and the list of all a trial's views."""

from biotrial.schema.store.views import corrected, judged
from biotrial.schema.store.views.judged import ONCE, RECOGNITION, UNFOLLOWED, has
from biotrial.schema.store.views.logged import ATTEMPT_LOG, as_time, as_word
from biotrial.schema.vocabulary import SITE, Caveat, Decision, Kind, Outcome
from biotrial.schema.words import NOBODY


def _followed(**columns: str) -> str:
    """Columns that are NULL throughout a trial whose rows the analysis regroups."""
    return ",\n    ".join(f"iif(followed, {sql}, NULL) AS {name}" for name, sql in columns.items())


# As `site_timezone`.
_ZONE = """(SELECT coalesce((SELECT timezone FROM planned_devices),
    iif(count(DISTINCT timezone) = 1, min(timezone), NULL)) FROM sources WHERE withdrawn IS NULL)"""
# Days since 1970. One is added and taken away, since the division rounds towards zero.
_DAY = f"""(t.started / 1000000 + coalesce((SELECT seconds FROM zone_offsets
    WHERE timezone = {_ZONE} AND since <= t.started ORDER BY since DESC), 0) + 86400) / 86400 - 1"""
_SPELLINGS = ", ".join(
    f"json_extract(factors, '$.{h}')" for h in (SITE, SITE.title(), SITE.upper())
)
_SITE = f"""coalesce(t.site, (SELECT logged FROM (SELECT coalesce({_SPELLINGS}) AS logged
        FROM _attempts WHERE transaction_id = t.id ORDER BY place {ONCE})
    WHERE lower(logged) NOT IN {tuple(sorted(NOBODY))}),
    (SELECT site FROM planned_devices WHERE device IS NULL))"""
_SHOWS_ERRORS = f"NOT {has(Caveat.SUCCESSES_ONLY | Caveat.UNKNOWN_CODES)}"
_COUNTED = f"t.presented AND {_SHOWS_ERRORS}"
# A row that only says that the person gave up is no presentation.
_TELLS_ACQUISITION = f"""NOT {has(Caveat.NO_ACQUISITIONS)}
    AND (a.acquired NOT NULL OR coalesce(t.recorded, 0) < {Outcome.ABANDONED:d})"""
_WHO = f"""{as_word("t.kind", Kind)} AS kind, t.subject, t.claimed,
    {_followed(mated="t.mated")}, t.attack"""


def _date(day: str) -> str:
    return f"date(({day}) * 86400, 'unixepoch')"


def _attempts(where: str = "1") -> str:
    return f"(SELECT count(*) FROM _attempts a WHERE transaction_id = t.id AND {where})"


_TRANSACTIONS = f"""SELECT {_SITE} AS site, nullif(t.device, '') AS device, t.key AS "transaction",
    {_WHO},
    {_followed(started=as_time("t.started"), day=_date(_DAY), seconds="t.seconds")},
    {_followed(attempts=_attempts(), outcome=as_word("t.outcome", Outcome), counted=_COUNTED)}
FROM _judged t"""

_ATTEMPTS = f"""SELECT t.site, nullif(t.device, '') AS device, t.key AS "transaction",
    {_followed(attempt="a.number")}, {_WHO},
    {_followed(transaction_started=as_time("t.started"))},
    {as_time("a.started")} AS started, {as_time("a.ended")} AS ended, a.duration, a.acquired,
    a.reason, a.quality, a.score, {as_word("a.decision", Decision)} AS decision, a.matching_time,
    a.factors,
    {_followed(outcome=as_word("t.outcome", Outcome))},
    {_followed(counted=f"{_COUNTED} AND {_TELLS_ACQUISITION}")}
FROM (SELECT {_SITE} AS site, id, key, device, kind, subject, claimed, mated, attack, started,
    outcome, recorded, caveats, presented, followed FROM _judged t {ONCE}) t
    CROSS JOIN _attempts a ON a.transaction_id = t.id"""

# As `traffic_of`. A recorded outcome needs no walk, which only tells what sort of rejection it is.
_BIOMETRIC = f"t.presented AND t.kind IN {RECOGNITION}"
_TOLD = f"{_BIOMETRIC} AND {_SHOWS_ERRORS} AND NOT {has(Caveat.NO_ACQUISITIONS)}"
_TRAFFIC = f"""SELECT {_SITE} AS site, device, {_DAY} AS day, seconds, all_attempts, followed,
    {_BIOMETRIC} AS biometric,
    kind = {Kind.FALLBACK:d} AND attack IS NULL AS fallback,
    {_BIOMETRIC} AND mated IS NOT 0 AS timed,
    {_SHOWS_ERRORS} AS shows_errors,
    {has(Caveat.UNFINISHED)} AS left_open,
    coalesce(recorded, outcome) AS outcome,
    iif({_TOLD}, {_attempts(_TELLS_ACQUISITION)}, 0) AS presentations,
    iif({_TOLD}, (SELECT iif(max(acquired IS NULL AND {_TELLS_ACQUISITION}), NULL,
        sum(acquired IS 0)) FROM _attempts a WHERE transaction_id = t.id), 0) AS failures
FROM _judged t WHERE started NOT NULL {ONCE}"""

_JUDGED = f"NOT max(counted AND outcome IS {UNFOLLOWED})"
_SUMS = f"""SELECT site, device, day, followed, sum(biometric) AS transactions,
    sum(fallback) AS fallbacks, sum(counted) AS counted,
    iif({_JUDGED}, sum(counted AND (outcome <> {Outcome.ACCEPT:d}) IS 1), NULL) AS rejected,
    iif({_JUDGED}, sum(counted AND outcome IS NULL), NULL) AS undetermined,
    sum(presentations) AS presentations,
    sum(coalesce(failures, 0)) AS failures, max(failures IS NULL) AS untold,
    iif(max(timed AND (all_attempts OR left_open AND outcome = {UNFOLLOWED})), NULL,
        avg(iif(timed AND NOT (left_open AND outcome IS NULL), seconds, NULL))) AS mean_seconds
FROM (SELECT *, timed AND shows_errors AS counted FROM ({_TRAFFIC})) GROUP BY day, device, site"""

_DAYS = f"""SELECT site, nullif(device, '') AS device, {_date("day")} AS day,
    {_followed(transactions="transactions", fallbacks="fallbacks", counted="counted")},
    {_followed(rejected="rejected", undetermined="undetermined")},
    {_followed(rejection_rate="iif(undetermined = 0, 1.0 * rejected / counted, NULL)")},
    {_followed(presentations="presentations", failures_to_acquire="failures")},
    {_followed(fta="iif(untold, NULL, 1.0 * failures / presentations)")},
    {_followed(mean_seconds="mean_seconds")}
FROM ({_SUMS})"""

VIEWS = {
    "attempt_log": ATTEMPT_LOG,
    "_exclusions": corrected.EXCLUSIONS,
    "_transactions": corrected.TRANSACTIONS,
    "_attempts": corrected.ATTEMPTS,
    "_rules": judged.RULES,
    "_empty_lists": judged.EMPTY_LISTS,
    "_timed": judged.TIMED,
    "_judged": judged.JUDGED,
    "corrected_transactions": _TRANSACTIONS,
    "corrected_attempts": _ATTEMPTS,
    "device_days": _DAYS,
}
