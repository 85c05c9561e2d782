"""The tables, who may see their rows, and the views."""

from alembic import op

revision, down_revision = "0001", None

TABLES = """
CREATE SCHEMA biotrial_sites;
CREATE TABLE hub (uid varchar PRIMARY KEY);
INSERT INTO hub VALUES (gen_random_uuid());
CREATE TABLE sites (
    id serial PRIMARY KEY, name varchar NOT NULL UNIQUE, trial varchar, lineage varchar UNIQUE,
    token varchar, revision bigint NOT NULL, complete boolean NOT NULL, synced timestamptz,
    late_after float8, timezone varchar, unclocked bigint, simulated boolean, progress jsonb);
CREATE TABLE access (
    id serial PRIMARY KEY, role varchar NOT NULL, site varchar, writes boolean NOT NULL);
CREATE TABLE parts (
    site varchar, part int, earliest timestamptz, latest timestamptz, transactions int NOT NULL,
    attempts int NOT NULL, unclocked int NOT NULL, candidates int NOT NULL, digest bytea NOT NULL,
    rows_size bigint NOT NULL, rows_digest bytea NOT NULL, records bytea NOT NULL,
    keys bytea NOT NULL, PRIMARY KEY (site, part)) PARTITION BY LIST (site);
ALTER TABLE parts ALTER records SET STORAGE EXTERNAL, ALTER keys SET STORAGE EXTERNAL;
CREATE TABLE attempts (
    transaction_started timestamptz, started timestamptz, ended timestamptz, seconds float8,
    duration float8, quality float8, score float8, matching_time float8, part int NOT NULL,
    attempt int NOT NULL, attempts int, day date, kind smallint NOT NULL, mated smallint,
    outcome smallint, acquired smallint, decision smallint, transaction_counted boolean NOT NULL,
    counted boolean NOT NULL, site varchar NOT NULL, device varchar, transaction varchar NOT NULL,
    subject varchar, claimed varchar, attack varchar, reason varchar, factors varchar
) PARTITION BY LIST (site);
CREATE INDEX attempts_of_part ON attempts (part);
CREATE TABLE hours (
    start timestamptz NOT NULL, latest timestamptz NOT NULL, seconds float8 NOT NULL,
    part int NOT NULL, day date NOT NULL, transactions int NOT NULL, attempts int NOT NULL,
    fallbacks int NOT NULL, counted int NOT NULL, rejected int NOT NULL, undetermined int NOT NULL,
    presentations int NOT NULL, failures int NOT NULL, untold int NOT NULL, timed int NOT NULL,
    unacquired int NOT NULL, unstated int NOT NULL, samples int NOT NULL, judged int NOT NULL,
    whole boolean NOT NULL, site varchar NOT NULL, device varchar, times bytea NOT NULL
) PARTITION BY LIST (site);
CREATE INDEX hours_by_day ON hours (whole, day);
CREATE INDEX hours_of_part ON hours (part);
CREATE TABLE alerts (
    site varchar, id varchar, raised timestamptz NOT NULL, cleared timestamptz,
    alert jsonb NOT NULL, PRIMARY KEY (site, id)) PARTITION BY LIST (site);
CREATE TABLE documents (
    site varchar, name varchar, digest bytea NOT NULL, data bytea NOT NULL,
    PRIMARY KEY (site, name)) PARTITION BY LIST (site);
"""

# The planner's statistics hold common values, which would outlast a person's erasure.
KEEP_NO_SAMPLES = """
CREATE FUNCTION keep_no_samples(attempts regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'ALTER TABLE ONLY ' || attempts || ' ALTER subject SET STATISTICS 0, '
        'ALTER claimed SET STATISTICS 0, ALTER transaction SET STATISTICS 0, '
        'ALTER reason SET STATISTICS 0, ALTER factors SET STATISTICS 0';
END $$;
SELECT keep_no_samples('attempts')
"""

# A site's role owns nothing, so it asks for each new month. Attaching holds up no reader of
# another site or month, as creating the table in place would.
ADD_MONTH = """
CREATE FUNCTION add_month(site_id int, month date) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent text := 'biotrial_sites.attempts_' || site_id;
    child text := parent || to_char(month, '_YYYY_MM');
    first timestamp := date_trunc('month', month::timestamp);
BEGIN
    IF NOT has_table_privilege(session_user, parent, 'INSERT') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for that site';
    END IF;
    IF to_regclass(child) IS NULL AND month BETWEEN '2000-01-01' AND '2099-12-31' THEN
        EXECUTE 'CREATE TABLE ' || child || ' (LIKE ' || parent || ')';
        PERFORM biotrial.keep_no_samples(child);
        EXECUTE 'ALTER TABLE ' || parent || ' ATTACH PARTITION ' || child || ' FOR VALUES FROM ('
            || quote_literal(first AT TIME ZONE 'UTC') || ') TO ('
            || quote_literal((first + interval '1 month') AT TIME ZONE 'UTC') || ')';
    END IF;
END $$
"""

KIND = "(ARRAY['enrol', 'verify', 'identify', 'fallback'])[kind + 1] AS kind"
OUTCOME = "(ARRAY['reject', 'accept', 'abandoned', 'timeout', 'error'])[outcome + 1] AS outcome"
VIEWS = {
    "corrected_transactions": f"""SELECT site, device, transaction, {KIND}, subject, claimed, mated,
        attack, transaction_started AS started, day, seconds, attempts, {OUTCOME},
        transaction_counted::int AS counted FROM attempts WHERE attempts IS NOT NULL""",
    "corrected_attempts": f"""SELECT site, device, transaction, attempt, {KIND}, subject, claimed,
        mated, attack, transaction_started, started, ended, duration, acquired, reason, quality,
        score, (ARRAY['non-match', 'match'])[decision + 1] AS decision, matching_time, factors,
        {OUTCOME}, counted::int AS counted FROM attempts""",
    "device_days": """SELECT site, device, day, sum(transactions) AS transactions,
        sum(fallbacks) AS fallbacks, sum(counted) AS counted, sum(rejected) AS rejected,
        sum(undetermined) AS undetermined,
        CASE WHEN sum(undetermined) = 0
            THEN sum(rejected)::float8 / nullif(sum(counted), 0) END AS rejection_rate,
        sum(presentations) AS presentations, sum(failures) AS failures_to_acquire,
        CASE WHEN sum(untold) = 0
            THEN sum(failures)::float8 / nullif(sum(presentations), 0) END AS fta,
        sum(seconds) / nullif(sum(timed), 0) AS mean_seconds
        FROM hours WHERE NOT whole GROUP BY site, device, day""",
}


def _policy(table: str, name: str, action: str, condition: str) -> None:
    op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
    op.execute(f"CREATE POLICY {name} ON {table} FOR {action} USING ({condition})")


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(KEEP_NO_SAMPLES)
    op.execute(ADD_MONTH)
    own_roles = "SELECT rolname FROM pg_roles WHERE pg_has_role(oid, 'USAGE')"
    _policy("access", "own", "SELECT", f"role IN ({own_roles})")
    readable = "EXISTS (SELECT FROM access WHERE site IS NULL) OR {} IN (SELECT site FROM access)"
    for table in ("parts", "attempts", "hours", "alerts", "documents"):
        _policy(table, "readable", "SELECT", readable.format("site"))
    _policy("sites", "readable", "SELECT", readable.format("name"))
    _policy("sites", "writable", "UPDATE", "name IN (SELECT site FROM access WHERE writes)")
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} WITH (security_invoker) AS {query}")
