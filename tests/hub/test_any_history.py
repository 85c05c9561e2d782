"""After any changes and broken syncs, each site's figures in the hub are its own."""

import random
import sqlite3
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psycopg
import pytest
from hubs import (
    PEOPLE,
    START,
    STYLES,
    everything_in,
    figures,
    import_rows,
    query,
    rows_of,
    set_plan,
    use_small_blocks,
)
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from biotrial import api
from biotrial.schema.vocabulary import Outcome

SITES = st.sampled_from(["north", "north", "south"])
SEEDS = st.integers(0, 999)
PLANS = (
    'timezone = "Europe/Berlin"',
    'timezone = "Asia/Kolkata"\n[policy]\nthreshold = 0.6\nmax_attempts = 5',
    "[policy]\nthreshold = 0.5\ntime_limit = 9",
)


class Fleet(RuleBasedStateMachine):
    server = None

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.hub = self.stack.enter_context(self.server.database())
        self.folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.logged, self.erased = Counter(), {"north": set(), "south": set()}

    def trial(self, site):
        return Path(self.folder, f"{site}.db")

    def pick(self, site, seed):
        with closing(sqlite3.connect(self.trial(site))) as trial:
            keys = trial.execute("SELECT key FROM transactions").fetchall()
        return random.Random(seed).choice(keys or [("none",)])[0]

    @initialize(seed=SEEDS)
    def begin(self, seed):
        for site in self.erased:
            self.log(site, seed, "decisions", 30)
            self.sync(site)
            self.back_up(site)

    @rule(site=SITES, seed=SEEDS, style=st.sampled_from(STYLES), count=st.sampled_from([1, 3, 25]))
    def log(self, site, seed, style, count):
        rows = rows_of(random.Random(seed), count, style, self.logged[site])
        with suppress(api.BadInput):  # such as a search under a limit that it passes
            import_rows(self.trial(site), rows)
        self.logged[site] += count

    @rule(site=SITES, seed=SEEDS, act=st.integers(0, 8))
    def change(self, site, seed, act):
        trial, key, why = self.trial(site), self.pick(site, seed), {"why": "a slip", "who": "lab"}
        person = PEOPLE[seed % len(PEOPLE)]
        acts = [
            lambda: api.amend(trial, key, {"subject": person}, **why),
            lambda: api.amend(trial, key, {}, factors={"light": "dark"}, **why),
            lambda: api.exclude(trial, key, **why),
            lambda: api.exclude(trial, key, attempt=1, **why),
            lambda: api.reinstate(trial, key, **why),
            lambda: api.withdraw_import(trial, 1 + seed % 3, **why),
            lambda: api.note(trial, f"{person} wore gloves", who="lab"),
            lambda: set_plan(trial, PLANS[seed % len(PLANS)]),
            lambda: import_rows(
                trial, [{"transaction": key, "device": "gate-1", "attempt": 6, "decision": "match"}]
            ),
        ]
        with suppress(api.BiotrialError):
            acts[act]()

    @rule(site=SITES, person=st.sampled_from(PEOPLE))
    def erase(self, site, person):
        api.erase(self.trial(site), person, unseen=True)
        self.erased[site].add(person)

    @rule(site=SITES, hours=st.integers(0, 150), delete=st.booleans())
    def retention(self, site, hours, delete):
        days = (datetime.now(UTC) - START).days - hours // 24
        with suppress(api.BiotrialError):
            api.apply_retention(self.trial(site), days=days, delete=delete)

    @rule(site=SITES)
    def back_up(self, site):
        (backup := Path(self.folder, f"backup-{site}.db")).unlink(missing_ok=True)
        api.backup(self.trial(site), backup)

    @rule(site=SITES)
    def lose_the_file(self, site):
        def counts():
            columns = "device, subject, claimed, kind, mated, outcome, acquired, score"
            listed = f"SELECT {columns} FROM corrected_attempts WHERE site = %s"
            return Counter(query(self.hub, listed, site))

        self.sync(site)
        trial, before = self.trial(site), counts()
        for file in trial.parent.glob(f"{trial.name}*"):
            file.unlink()
        api.restore(trial, Path(self.folder, f"backup-{site}.db"))
        api.sync(trial, self.hub, site=site, recover=True)
        assert counts() == before

    @rule(site=SITES, after=st.integers(8, 60))
    def broken_sync(self, site, after):
        calls, execute = iter(range(after, -999, -1)), psycopg.Cursor.execute

        def failing(cursor, *arguments, **options):
            if next(calls) == 0:
                execute(cursor, "SELECT pg_terminate_backend(pg_backend_pid())")
            return execute(cursor, *arguments, **options)

        with pytest.MonkeyPatch.context() as patch, suppress(api.HubUnreachable):
            patch.setattr(psycopg.Cursor, "execute", failing)
            api.sync(self.trial(site), self.hub, site=site)
        twice = "SELECT 1 FROM attempts GROUP BY site, device, transaction, attempt"
        assert query(self.hub, f"{twice} HAVING count(*) > 1") == []

    @rule(site=SITES)
    def sync(self, site):
        done = api.sync(self.trial(site), self.hub, site=site)
        own = api.load(self.trial(site), keys=True)
        assert done.attempts == len(own.attempts)
        assert figures(api.Hub(self.hub, [site]), by="kind") == figures(self.trial(site), by="kind")
        words = [*(outcome.word for outcome in Outcome), None]
        expected = zip(own.records.keys.to_pylist(), own.outcome, own.mated, strict=True)
        listed = "SELECT transaction, outcome, coalesce(mated, -1) FROM corrected_transactions"
        assert Counter(query(self.hub, f"{listed} WHERE site = %s", site)) == Counter(
            (key, words[outcome], mated) for key, outcome, mated in expected
        )
        recognised = own.recognition & ~np.isnan(own.started)
        for whole in (True, False):
            hours = (
                "SELECT coalesce(sum(transactions), 0) FROM hours WHERE site = %s AND whole = %s"
            )
            assert query(self.hub, hours, site, whole) == [(recognised.sum(),)]
        assert not api.sync(self.trial(site), self.hub, site=site).changed

    def teardown(self):
        for site in self.erased:
            if self.trial(site).exists():
                self.sync(site)
        if gone := self.erased["north"]:
            api.remove_from_hub(self.hub, "south")
            assert not [name for name in gone if name.encode() in everything_in(self.hub)]
        self.stack.close()


@pytest.mark.filterwarnings("ignore:The database was missing", "ignore:This file had missed")
def test_each_site_has_its_own_figures_in_the_hub(postgres, monkeypatch):
    use_small_blocks(monkeypatch)
    monkeypatch.setattr(Fleet, "server", postgres)
    limits = settings(
        max_examples=12,
        stateful_step_count=16,
        suppress_health_check=[*HealthCheck],
        phases=[Phase.generate],
    )
    run_state_machine_as_test(Fleet, settings=limits)
