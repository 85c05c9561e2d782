"""Seeded trials that mix every sort of record, policy and correction, and their SQL views."""

import csv
import json
import random
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

from biotrial import api
from biotrial.schema.errors import BiotrialError

PEOPLE = ["ann", "bo", "007", "7"]
DEVICES = ["north", "south", ""]
SCORES = [0.1, 0.3, 0.4217, 0.5, 0.7, 0.9]
CAVEATS = ["unfinished"] * 4 + ["successes-only", "clock-reset", "no-acquisitions", "unknown-codes"]
CAVEATS += ["ungrouped", "comparisons", "joined"]
OUTCOMES = ["accept", "reject", "reject", "reject", "abandoned", "timeout", "error"]
START = datetime(2026, 3, 28, 12, tzinfo=UTC)  # Europe's clocks change that night
VIEW_KEYS = {
    "corrected_transactions": ("device", "transaction"),
    "corrected_attempts": ("device", "transaction", "attempt"),
    "device_days": ("site", "device", "day"),
}


def view(trial, name):
    with closing(sqlite3.connect(trial)) as connection:
        rows = connection.execute(f"SELECT * FROM {name}")
        columns = [column for column, *_ in rows.description]
        return [dict(zip(columns, row, strict=True)) for row in rows]


def write_log(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


class VariedTrial:
    """An `unusual` one also has rules that SQLite's views do not follow.

    With a `site`, all its records are there, as a hub takes them to be.
    """

    def __init__(self, seed, *, unusual=False, site=None):
        self.random, self.unusual, self.site = random.Random(seed), unusual, site
        self.pick = self.random.choice
        self.distance = self.random.random() < 0.25
        self.cut_lists = self.random.random() < 0.5

    def maybe(self, share, *choices):
        return self.pick(choices) if self.random.random() < share else None

    def policy(self):
        rules = {
            "max_attempts": self.maybe(0.7, 2, 3, 4),
            "threshold": self.maybe(0.75, 0.5, 0.4217),
            "distance": self.distance,
            "matches": self.maybe(0.25, 2),
            "free_fta": self.maybe(0.3, True),
            "time_limit": self.maybe(0.4, 4, 7.5),
        }
        if self.unusual:
            rules["pad_blocks"] = self.maybe(0.3, True)
            rules["all_attempts"] = rules["max_attempts"] and self.maybe(0.2, True)
        return {name: value for name, value in rules.items() if value is not None}

    def own_policy(self):
        parts = [
            {"must_match": "all", "instances": ["left", "right"], "max_attempts": 4},
            {"modalities": {"face": {"threshold": 0.8}}},
        ]
        return json.dumps(self.policy() | (self.maybe(0.5 * self.unusual, *parts) or {}))

    def plan(self):
        def section(settings):
            return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())

        zone = self.maybe(0.7, "Europe/Berlin", "Pacific/Auckland", "America/St_Johns")
        text = section({"timezone": zone} if zone else {}) + f"[policy]\n{section(self.policy())}"
        for device in DEVICES[: self.pick([0, 1, 2])]:
            own = self.policy() | {"site": self.site or f"{device} hall"}
            text += f"[devices.{device}]\n{section(own)}"
        return text

    def candidates(self):
        if self.cut_lists and self.random.random() < 0.3:
            return "none"
        count = self.pick([1, 2])
        scores = sorted(self.random.sample(SCORES, count), reverse=not self.distance)
        return "|".join(map("{}:{}".format, self.random.sample(PEOPLE, count), scores))

    def moment(self):
        return START + timedelta(microseconds=self.random.randrange(3 * 86_400 * 10**6))

    def transaction(self, key):
        kind = self.pick(["verify"] * 5 + ["identify"] * 3 + ["enrol", "fallback"])
        timing, moment = self.pick(["clock", "clock", "duration", "whole", "mixed"]), self.moment()
        shared = {
            "transaction": key,
            "device": self.pick(DEVICES),
            "kind": kind,
            "subject": self.maybe(0.8, *PEOPLE),
            "claimed": self.maybe(0.8 * (kind == "verify"), *PEOPLE),
            "attack": self.maybe(0.08, "mask"),
            "outcome": self.maybe(0.35, *OUTCOMES),
            "caveats": self.maybe(0.3, *CAVEATS),
            "collection_policy": self.maybe(0.3, self.own_policy()),
            "site": self.site or self.maybe(0.3, "annex"),
        }
        if timing == "whole":
            shared["transaction_started"] = moment.isoformat()
            shared["transaction_ended"] = (
                moment + timedelta(seconds=self.pick([3, 9]))
            ).isoformat()
        number = 0
        for _ in range(self.pick([1, 1, 2, 2, 3, 4])):
            number += self.pick([1] * 12 + [2])
            seconds = self.pick([1.25, 2, 4])
            times = {"started": moment.isoformat(), "duration": seconds}
            times["ended"] = (moment := moment + timedelta(seconds=seconds)).isoformat()
            kept = {"clock": ["started", "ended"], "duration": ["duration"], "whole": []}
            names = kept.get(timing, self.random.sample(list(times), self.pick([0, 1, 2])))
            yield shared | {"attempt": number} | {n: times[n] for n in names} | self.result(kind)

    def result(self, kind):
        if self.random.random() < 0.2:
            return {"acquisition": "failed", "reason": self.maybe(0.5, "blur")}
        result = {"acquisition": self.maybe(0.7, "acquired"), "quality": self.maybe(0.2, 61.5)}
        if kind != "enrol":
            result["decision"] = self.maybe(0.4, "match", "non-match")
            result["score"] = self.maybe(0.8 if kind == "verify" else 0.1, *SCORES)
        if kind == "identify":
            result["candidates"] = self.maybe(0.7 if self.cut_lists else 1, self.candidates())
        if self.unusual:
            result["pad_decision"] = self.maybe(0.2, "attack")
            result["instance"] = self.pick(["left", "right"])
        return result

    def correct(self, trial, key):
        number = self.pick([1, 1, 2])
        of_transaction = {
            "device": self.pick([*DEVICES, "west"]),
            "kind": self.pick(["verify", "identify", "enrol"]),
            "subject": self.maybe(0.7, *PEOPLE, "newcomer"),
            "claimed": self.maybe(0.7, *PEOPLE),
            "mated": self.maybe(0.7, "yes", "no"),
            "attack": self.maybe(0.5, "photo"),
            "outcome": self.maybe(0.5, *OUTCOMES),
            "caveats": self.maybe(0.7, *CAVEATS),
            "collection_policy": self.maybe(0.7, self.own_policy()),
            "transaction_started": self.maybe(0.7, "2026-03-27T23:30:00Z"),
            "transaction_ended": self.maybe(0.7, "2026-04-02T00:00:00.25Z"),
            "site": self.site or self.maybe(0.7, "yard"),
        }
        of_attempt = {
            "started": self.maybe(0.7, self.moment().isoformat()),
            "ended": self.maybe(0.7, self.moment().isoformat()),
            "duration": self.maybe(0.7, 3.5),
            "acquisition": self.maybe(0.7, "failed", "acquired"),
            "reason": self.maybe(0.7, "glare"),
            "quality": self.maybe(0.7, 12),
            "score": self.maybe(0.7, *SCORES),
            "decision": self.maybe(0.7, "match", "non-match"),
            "matching_time": 0.02,
            "candidates": self.maybe(0.7, self.candidates()),
        }
        name, value = self.pick([*of_transaction.items(), *of_attempt.items()])
        which = {"attempt": self.maybe(0.7, number), "why": "a test"}
        with suppress(BiotrialError):  # it would contradict the record
            match self.pick(["amend"] * 10 + ["factor", "exclude", "exclude", "reinstate"]):
                case "amend":
                    attempt = number if name in of_attempt else None
                    api.amend(trial, key, {name: value}, attempt=attempt, why="a test")
                case "factor":
                    api.amend(trial, key, {}, factors={"light": self.maybe(0.7, "dim")}, **which)
                case "exclude":
                    api.exclude(trial, key, **which)
                case "reinstate":
                    api.exclude(trial, key, **which)
                    api.reinstate(trial, key, **which)

    def stored(self, folder, transactions=150, corrections=50):
        trial, plan = folder / "varied.db", folder / "plan.toml"
        plan.write_text(self.plan())
        api.create_trial(trial, plan)
        rows = [row for number in range(transactions) for row in self.transaction(f"T{number}")]
        api.import_files(trial, write_log(folder / "log.csv", rows), skip_bad=True)
        for _ in range(corrections):
            self.correct(trial, f"T{self.random.randrange(corrections // 2)}")
        return trial
