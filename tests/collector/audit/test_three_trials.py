"""Random work on three trials, beside a model made of sets and dictionaries.

Each transaction of a fixed pool carries its number as its `matching_time`, so that it can be told
under any key and any stand-in.
"""

import copy
import csv
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from random import Random

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from biotrial import api
from biotrial.collector.session.live_log import LiveLog

NOW = datetime.now(UTC).replace(microsecond=0)
ERASABLE = ["ZQ11", "ZQ22", "ZQ33"]


@dataclass(frozen=True)
class Fact:
    person: str
    old: bool
    matches: tuple[bool, ...]
    key: str | None = None
    second: int = 0
    searched: bool = False  # only the device says who it was

    def rows(self, number):
        started = NOW - timedelta(days=100 if self.old else 1, seconds=-self.second)
        for attempt, match in enumerate(self.matches, 1):
            row = {
                "device": "gate",
                "started": (started + timedelta(seconds=attempt)).isoformat(),
                "decision": "match" if match else "non-match",
                "score": 0.9 if match else 0.1,
                "matching_time": number,
            }
            if self.searched:
                row |= {"kind": "identify", "candidates": [{"id": self.person}]}
            else:
                row |= {"kind": "verify", "subject": self.person, "claimed": self.person}
            yield row | ({"transaction": self.key, "attempt": attempt} if self.key else {})


POOL = [
    Fact("ZQ11", True, (False, True), "ZQ11-1", 0),
    Fact("ZQ11", False, (False, False), "T2", 10),
    Fact("ZQ22", True, (True,), None, 20, searched=True),
    Fact("ZQ22", False, (True,), None, 30, searched=True),
    Fact("ZQ33", True, (False,), None, 40),
    Fact("KEEP1", True, (False, True), "T6", 50),
    Fact("KEEP1", False, (True,), "T7", 60),
    # Two people in one second, twice.
    Fact("KEEP1", True, (True,), None, 70),
    Fact("KEEP2", True, (True,), None, 70),
    Fact("KEEP1", False, (True,), None, 80),
    Fact("ZQ33", False, (True,), None, 80),
]


@dataclass
class Model:
    origins: dict = field(default_factory=dict)  # by fact: the imports and live logs that hold it
    acts: dict = field(default_factory=dict)  # by fact: its corrections, as (order, what, value)
    retired: set = field(default_factory=set)
    imports: list = field(default_factory=list)
    withdrawn: set = field(default_factory=set)
    erased: set = field(default_factory=set)
    buried: set = field(default_factory=set)  # facts that are known to be an erased person's
    deletes: bool = False

    def add(self, number, origins, *, retired=False):
        fact = POOL[number]
        if number in self.buried if retired else fact.person in self.erased:
            return False
        if self.deletes and fact.old:
            return False
        self.origins.setdefault(number, set()).update(origins)
        self.retired |= {number} if retired else set()
        return True

    def drop(self, numbers):
        for number in numbers:
            del self.origins[number]
            self.acts.pop(number, None)
            self.retired.discard(number)

    def withdraw(self, imports):
        self.withdrawn |= imports
        for held in self.origins.values():
            held -= self.withdrawn
        self.drop([number for number, held in self.origins.items() if not held])

    def named_and_erased(self, people):
        return {n for n in self.origins.keys() - self.retired if POOL[n].person in people}

    def purge(self):
        self.buried |= self.named_and_erased(self.erased)
        self.drop(self.buried & self.origins.keys())

    def merge(self, others):
        for other in others:
            self.erased |= other.erased
            self.buried |= other.buried
            self.imports += [each for each in other.imports if each not in self.imports]
        for other in others:
            for number in self.origins.keys() & other.origins.keys():
                if number not in other.named_and_erased(self.erased):
                    self.origins[number] |= other.origins[number]
        self.withdraw(set().union(*(other.withdrawn for other in others)))
        self.purge()
        for other in others:
            self.buried |= other.named_and_erased(self.erased)
            for number, origins in other.origins.items():
                held = origins - self.withdrawn
                if held and self.add(number, held, retired=number in other.retired):
                    self.acts.setdefault(number, set()).update(other.acts.get(number, ()))
        self.purge()

    def latest(self, number, what, otherwise):
        values = sorted(act for act in self.acts.get(number, ()) if act[1] == what)
        return values[-1][2] if values else otherwise

    def shown(self):
        return sorted(n for n in self.origins if not self.latest(n, "excluded", False))

    def rows(self):
        return sorted(
            (
                number,
                attempt,
                self.latest(number, "device", "gate"),
                "anon" if number in self.retired else POOL[number].person,
                match,
                self.latest(number, "light", ""),
            )
            for number in self.shown()
            for attempt, match in enumerate(POOL[number].matches, 1)
        )

    def frr(self):
        mated = [POOL[number] for number in self.shown() if not POOL[number].searched]
        return (sum(not any(fact.matches) for fact in mated), len(mated)) if mated else None


def exported(trial):
    api.export(trial, output := trial.with_suffix(".csv"))
    with output.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def rows_of(trial):
    def who(row):
        name = row.get("subject") or row["candidates"].rstrip(":")
        return "anon" if name.startswith("anon-") else name

    return sorted(
        (
            int(float(row["matching_time"])),
            int(row["attempt"]),
            row["device"],
            who(row),
            row["decision"] == "match",
            row.get("light", ""),
        )
        for row in exported(trial)
    )


def frr_of(trial):
    with suppress(api.BiotrialError):  # it may hold nothing
        frr = (api.analyze(trial).to_dict().get("verification") or {}).get("frr") or {}
        return (frr["errors"], frr["trials"]) if frr.get("trials") else None


def sql(trial, query, *values):
    with closing(sqlite3.connect(trial)) as connection:
        return connection.execute(query, values).fetchall()


TRIAL = st.integers(0, 2)
FACT = st.integers(0, len(POOL) - 1)


class ThreeTrials(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.trials = [self.folder / f"{name}.db" for name in "abc"]
        self.models = [Model() for _ in self.trials]
        self.serial = count(1)
        for trial in self.trials:
            api.create_trial(trial)

    def teardown(self):
        try:
            assert all(api.check(trial).passed for trial in self.trials)
            # What holds an attempt shows only once the others have let go of it.
            self.merge(0, [1, 2])
            for _ in self.models[0].imports:
                self.withdraw_import(0, 0)
        finally:
            shutil.rmtree(self.folder)

    def agrees(self, trial, model):
        assert rows_of(trial) == model.rows()
        assert frr_of(trial) == model.frr()
        stored = sum(len(POOL[number].matches) for number in model.origins)
        assert sql(trial, "SELECT count(*) FROM attempts") == [(stored,)]
        content = trial.read_bytes()
        assert not [person for person in model.erased if person.encode() in content]

    def settle(self, which):
        self.agrees(self.trials[which], self.models[which])

    def bring(self, which, suffix, text):
        """Blank lines make each file one of its own."""
        serial = next(self.serial)
        (file := self.folder / f"{serial}{suffix}").write_text(text + "\n" * serial)
        self.models[which].imports.append(serial)
        options = api.ReadOptions(as_new=True)
        return serial, api.import_files(self.trials[which], file, read=options)[0].stored

    @initialize(random=st.integers(0, 10**6).map(Random))
    def begin(self, random):
        """From trials that have been through something already, as short runs would seldom get."""
        for which in range(3):
            for _ in range(2):
                self.import_file(which, random.sample(range(len(POOL)), 5))
            self.log_live(which, random.randrange(len(POOL)))
            if random.random() < 0.4:
                self.erase(which, random.choice(ERASABLE))
            if random.random() < 0.4:
                self.retain(which, delete=False)

    @rule(which=TRIAL, numbers=st.lists(FACT, min_size=1, unique=True))
    def import_file(self, which, numbers):
        rows = [row for number in numbers for row in POOL[number].rows(number)]
        lines = (json.dumps(row | {"collection_policy": None}) + "\n" for row in rows)
        serial, _ = self.bring(which, ".jsonl", "".join(lines))
        for number in numbers:
            self.models[which].add(number, {serial})
        self.settle(which)

    @rule(which=TRIAL, number=FACT)
    def log_live(self, which, number):
        stored = self.models[which].add(number, {"live"})
        with LiveLog(self.trials[which]) as live:
            for row in POOL[number].rows(number):
                try:
                    live.add(row)
                except api.BiotrialError:
                    assert not stored
        self.settle(which)

    @rule(
        which=TRIAL,
        place=FACT,
        act=st.sampled_from(
            [("excluded", True), ("excluded", False), ("device", "lane"), ("light", "dim")]
        ),
    )
    def correct(self, which, place, act):
        trial, model = self.trials[which], self.models[which]
        if not model.origins:
            return
        number = sorted(model.origins)[place % len(model.origins)]
        query = 'SELECT "transaction" FROM attempt_log WHERE matching_time = ?'
        key, (what, value) = sql(trial, query, number)[0][0], act
        if what == "excluded":
            if model.latest(number, what, False) == value:
                return
            (api.exclude if value else api.reinstate)(trial, key, why=POOL[number].person)
        else:
            changes = ({"device": value}, {}) if what == "device" else ({}, {"light": value})
            api.amend(trial, key, changes[0], factors=changes[1], why="a slip")
        model.acts.setdefault(number, set()).add((next(self.serial), what, value))
        self.settle(which)

    @rule(which=TRIAL)
    def import_own_export(self, which):
        model = self.models[which]
        if exported(self.trials[which]):
            text = self.trials[which].with_suffix(".csv").read_text("utf-8-sig")
            serial, stored = self.bring(which, ".csv", text)
            assert stored.added == 0
            for number in model.shown():
                model.origins[number].add(serial)
            self.settle(which)

    @rule(which=TRIAL, steps=st.sampled_from([[1], [2], [1, 2], [2, 1]]))
    def merge(self, which, steps):
        others = [(which + step) % 3 for step in steps]
        api.merge(self.trials[which], *(self.trials[other] for other in others))
        self.models[which].merge([self.models[other] for other in others])
        self.settle(which)

    @rule(which=TRIAL, place=st.integers(0, 9))
    def withdraw_import(self, which, place):
        model = self.models[which]
        if standing := [serial for serial in model.imports if serial not in model.withdrawn]:
            serial = standing[place % len(standing)]
            api.withdraw_import(self.trials[which], model.imports.index(serial) + 1, why="a slip")
            model.withdraw({serial})
            self.settle(which)

    @rule(which=TRIAL, person=st.sampled_from(ERASABLE))
    def erase(self, which, person):
        api.erase(self.trials[which], person, unseen=True)
        self.models[which].erased.add(person)
        self.models[which].purge()
        self.settle(which)

    @rule(which=TRIAL, delete=st.sampled_from([False, False, False, True]))
    def retain(self, which, delete):
        model = self.models[which]
        api.apply_retention(self.trials[which], 30, delete=delete)
        old = {number for number in model.origins if POOL[number].old}
        model.retired |= old
        if delete:
            model.deletes = True
            model.drop(old)
        self.settle(which)

    @rule(order=st.permutations([0, 1, 2]))
    def merge_all_in_any_order(self, order):
        api.merge(
            whole := self.folder / f"{next(self.serial)}.db", *(self.trials[n] for n in order)
        )
        expected = Model()
        expected.merge(copy.deepcopy(self.models))  # always in the same order
        self.agrees(whole, expected)


TestThreeTrials = ThreeTrials.TestCase
TestThreeTrials.settings = settings(
    phases=["generate"],
    max_examples=20,
    stateful_step_count=15,
    suppress_health_check=list(HealthCheck),
)
