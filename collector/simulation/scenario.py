"""A seeded scenario test whose true rates are known.

Scores follow a probit model: a standard normal made of a person's part, a transaction's part and
an attempt's own. So people differ and retries are correlated, while a first attempt fails at
exactly the stated rate. Failed acquisitions follow a second, independent normal.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtr, ndtri

from biotrial.collector.ingest.source import Chunk, Source
from biotrial.schema.clock import to_instant
from biotrial.schema.errors import UsageError
from biotrial.schema.log import INSTANT
from biotrial.schema.records import Floats, Ints, Mask
from biotrial.schema.vocabulary import MICROSECONDS, Caveat, Kind, Outcome

THRESHOLD, SCORE_SPREAD = 0.5, 0.08
PERSON_SHARE, TRANSACTION_SHARE = 0.25, 0.2  # of the variance
DEVICE_FACTORS = (1.0, 1.6, 0.6, 1.25, 0.8)  # on every error rate, and more weakly on time
ATTACK_RATES = {"printed photo": 0.02, "screen replay": 0.06}  # matches per acquired attempt
REASONS = ("poor quality", "no face found", "moved too soon")
AGE_BANDS = ("18-30", "31-45", "46-60", "61+")
OPENING = to_instant(datetime(2026, 3, 2, 9, tzinfo=UTC))
DAY, SHIFT, WEEK = 86_400, 8 * 3600, 7
MOST_TRANSACTIONS = 100_000_000
CHUNK_TRANSACTIONS = 200_000
PLAN = """\
name = "Simulated face gates (seed {seed})"
evaluation = "scenario"
modality = "face"
timezone = "UTC"
failure_reasons = {reasons}

[policy]
max_attempts = {max_attempts}
threshold = {threshold}

{devices}

[schedule]
subjects = {subjects}
visits = {visits}
mated = {mated}
non_mated = {non_mated}
attacks = {{ {attacks} }}

[narrative]
purpose = "A simulation with known rates. No real person or device took part."
recruitment = "People were drawn from a seeded model in which some are harder to recognise."
"""


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Counts are per subject, device and visit. Rates are the first device's."""

    subjects: int = 120
    devices: int = 3
    visits: int = 2
    mated: int = 5
    non_mated: int = 10
    attacks: int = 0  # for each species
    max_attempts: int = 3
    fte: float = 0.02
    fta: float = 0.03
    fnmr: float = 0.06
    fmr: float = 0.002
    walk_away: float = 0.08  # the chance of leaving after an unsuccessful attempt
    seed: int = 1

    def __post_init__(self) -> None:
        if self.subjects < 2 or min(self.devices, self.visits, self.max_attempts) < 1:
            raise UsageError("a simulation needs 2 subjects, a device, a visit and an attempt")
        if min(self.mated, self.non_mated, self.attacks, self.seed) < 0:
            raise UsageError("transaction counts and the seed cannot be negative")
        if not all(0 <= r <= 0.5 for r in (self.fte, self.fta, self.walk_away)) or not all(
            0 < r <= 0.5 for r in (self.fnmr, self.fmr)
        ):
            raise UsageError("rates are fractions up to 0.5, and fnmr and fmr are above 0")
        turns = self.subjects * self.devices * self.visits
        if turns * max(self.per_visit, 1) > MOST_TRANSACTIONS or self.max_attempts > 20:
            raise UsageError(f"the limits are {MOST_TRANSACTIONS:,} transactions of 20 attempts")

    @property
    def per_visit(self) -> int:
        return self.mated + self.non_mated + self.attacks * len(ATTACK_RATES)

    @property
    def device_factors(self) -> dict[str, float]:
        cycle = len(DEVICE_FACTORS)
        return {f"gate-{i + 1}": DEVICE_FACTORS[i % cycle] for i in range(self.devices)}

    @property
    def plan(self) -> str:
        devices = "\n".join(
            f'[devices.{name}]\ndescription = "Simulated, with {factor:g} times the base rates"'
            for name, factor in self.device_factors.items()
        )
        attacks = ", ".join(f'"{name}" = {self.attacks}' for name in ATTACK_RATES if self.attacks)
        made = {"devices": devices, "attacks": attacks, "reasons": list(REASONS)}
        return PLAN.format_map(vars(self) | made | {"threshold": THRESHOLD})

    def source(self) -> Source:
        return source_of(self, _Simulator(self).tables())

    def sized(self, attempts: int) -> Self:
        """This scenario with the crew that gives about so many attempts."""
        pilot = replace(self, subjects=500)
        made = sum(len(table) for table in _Simulator(pilot).tables())
        return replace(self, subjects=max(2, round(attempts * pilot.subjects / made)))

    def true_rates(self, device: str) -> dict[str, float]:
        """The population's rates. FTA, FNMR and FMR are those of first attempts."""
        factor = self.device_factors[device]
        rates = {name: getattr(self, name) * factor for name in ("fte", "fta", "fnmr", "fmr")}
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        shared = PERSON_SHARE + TRANSACTION_SHARE

        def given_shared_part(rate: float) -> Floats:
            chance: Floats = ndtr((ndtri(rate) + shared**0.5 * nodes) / (1 - shared) ** 0.5)
            return chance

        def accepted(match: Floats) -> float:
            hit = np.outer(1 - given_shared_part(rates["fta"]), match)
            again = (1 - hit) * (1 - self.walk_away)
            total = sum(hit * again**retry for retry in range(self.max_attempts))
            return float(weights @ total @ weights / weights.sum() ** 2)

        frr = 1 - accepted(1 - given_shared_part(rates["fnmr"]))
        return rates | {"frr": frr, "far": accepted(given_shared_part(rates["fmr"]))}


def source_of(scenario: object, tables: Iterator[pa.Table]) -> Source:
    digest = hashlib.sha256(repr(scenario).encode()).hexdigest()
    return Source(name="simulation", digest=digest, format="simulated", chunks=map(Chunk, tables))


class _Simulator:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.random = np.random.default_rng(scenario.seed)
        people = scenario.subjects
        self.pseudonyms = pa.array([f"S{i + 1:0{len(str(people))}d}" for i in range(people)])
        self.hard_to_match, self.hard_to_acquire, self.wolf, self.lamb, self.slow = (
            self.random.standard_normal((5, people))
        )
        # Older people are slower and harder to acquire, so that groups have something to show.
        age = 0.6 * self.hard_to_acquire + 0.6 * self.slow + 0.53 * self.random.normal(size=people)
        self.age_band = np.minimum(ndtr(age) * len(AGE_BANDS), len(AGE_BANDS) - 1).astype(np.int8)
        self.sex = self.random.integers(2, size=people, dtype=np.int8)
        self.worked = dict.fromkeys(scenario.device_factors, 0.0)  # seconds of open hours
        self.logged = 0

    def tables(self) -> Iterator[pa.Table]:
        scenario = self.scenario
        enrolled = {}
        for device, factor in scenario.device_factors.items():
            able = self.random.random(scenario.subjects) >= scenario.fte * factor
            enrolled[device] = np.flatnonzero(able)
            yield self._enrolments(device, able)
        step = max(1, CHUNK_TRANSACTIONS // max(scenario.per_visit, 1))
        for visit in range(1, scenario.visits + 1):
            next_week = (max(self.worked.values()) // (SHIFT * WEEK) + 1) * SHIFT * WEEK
            self.worked = dict.fromkeys(self.worked, next_week)
            for device, crew in enrolled.items():
                places = self.random.permutation(len(crew) if len(crew) > 1 else 0)
                for start in range(0, len(places) if scenario.per_visit else 0, step):
                    yield self._verifications(device, visit, crew, places[start : start + step])

    def _enrolments(self, device: str, able: Mask) -> pa.Table:
        people = np.arange(len(able))
        shape = (len(able), self.scenario.max_attempts)
        failed = self._failures(device, people, shape)
        failed[:, -1] = False  # with help, everyone who can enrol does
        failed[~able] = True
        taken: Mask = np.cumsum(~failed, axis=1) - ~failed == 0
        outcome = np.where(able, Outcome.ACCEPT, Outcome.REJECT)
        return self._table(device, Kind.ENROL, 1, people, taken, failed, outcome, {}, seconds=9.0)

    def _verifications(self, device: str, visit: int, crew: Ints, places: Ints) -> pa.Table:
        scenario, random, factor = self.scenario, self.random, self.scenario.device_factors[device]
        # Each turn is a mated transaction (0), a non-mated one (1) or an attack (2 and up).
        counts = [scenario.mated, scenario.non_mated, *[scenario.attacks] * len(ATTACK_RATES)]
        turn = np.tile(np.repeat(np.arange(len(counts)), counts), len(places))
        place = np.repeat(places, scenario.per_visit)
        other = (place + random.integers(1, len(crew), len(place))) % len(crew)
        people, claimed = crew[place], crew[np.where(turn == 1, other, place)]
        shape = (len(people), scenario.max_attempts)

        rates = np.array(
            [1 - scenario.fnmr * factor, scenario.fmr * factor, *ATTACK_RATES.values()]
        )
        pair = (self.wolf[people] + self.lamb[claimed]) / 2**0.5
        noise = self._normal(np.where(turn == 0, -self.hard_to_match[people], pair), shape)
        # Rounded down, which moves no score across the threshold.
        score = (
            np.floor((THRESHOLD + SCORE_SPREAD * (ndtri(rates)[turn, None] + noise)) * 1e4) / 1e4
        )
        failed = self._failures(device, people, shape)
        match = (score >= THRESHOLD) & ~failed
        stops = match | (random.random(shape) < scenario.walk_away)
        taken = np.cumsum(stops, axis=1) - stops == 0
        unaccepted = np.where(taken[:, -1], Outcome.REJECT, Outcome.ABANDONED)
        outcome = np.where((match & taken).any(axis=1), Outcome.ACCEPT, unaccepted)
        owner = np.nonzero(taken)[0]
        columns = {
            "claimed": coded(self.pseudonyms, claimed[owner]),
            "attack": coded(list(ATTACK_RATES), turn[owner] - 2, absent=turn[owner] < 2),
            "score": pa.array(score[taken], mask=failed[taken]),
            "decision": pa.array(match[taken].astype(np.int8), mask=failed[taken]),
        }
        seconds = 2.4 + 0.6 / visit  # people get quicker
        return self._table(
            device, Kind.VERIFY, visit, people, taken, failed, outcome, columns, seconds
        )

    def _normal(self, personal: Floats, shape: tuple[int, int]) -> Floats:
        shared = PERSON_SHARE**0.5 * personal + self.random.normal(
            0, TRANSACTION_SHARE**0.5, shape[0]
        )
        own = self.random.normal(0, (1 - PERSON_SHARE - TRANSACTION_SHARE) ** 0.5, shape)
        normal: Floats = shared[:, None] + own
        return normal

    def _failures(self, device: str, people: Ints, shape: tuple[int, int]) -> Mask:
        rate = self.scenario.fta * self.scenario.device_factors[device]
        failed: Mask = self._normal(self.hard_to_acquire[people], shape) > -ndtri(rate)
        return failed

    def _table(
        self,
        device: str,
        kind: Kind,
        visit: int,
        people: Ints,
        taken: Mask,
        failed: Mask,
        outcome: Ints,
        columns: dict[str, Any],
        seconds: float,
    ) -> pa.Table:
        """The rows of the attempts taken, one after another on the device's lane."""
        owner, place = np.nonzero(taken)
        person, failed, count = people[owner], failed[taken], len(owner)
        pace = seconds * self.scenario.device_factors[device] ** 0.3 * np.where(failed, 1.8, 1)
        duration = pace * np.exp(0.2 * self.slow[person] + self.random.normal(0, 0.25, count))
        pause = np.where(place == 0, 2 + self.random.exponential(5, count), 1.0)
        worked = self.worked[device] + np.cumsum(pause + duration)
        self.worked[device] = float(worked[-1])
        # A transaction stays in the day on which it began.
        day = ((worked - duration)[place == 0] // SHIFT)[owner]
        ended = worked + day * (DAY - SHIFT)
        serial = pa.array(self.logged + 1 + owner).cast(pa.string())
        self.logged += len(people)
        levels = {
            "visit": coded([str(visit)], np.zeros(count, np.int32)),
            "age_band": coded(AGE_BANDS, self.age_band[person]),
            "sex": coded(["female", "male"], self.sex[person]),
        }
        return pa.table(
            {
                "transaction": pc.binary_join_element_wise("T", pc.utf8_lpad(serial, 8, "0"), ""),
                "attempt": (place + 1).astype(np.int32),
                "kind": np.full(count, kind, np.int8),
                "subject": coded(self.pseudonyms, person),
                "device": coded([device], np.zeros(count, np.int32)),
                "started": _instants(ended - duration),
                "ended": _instants(ended),
                "acquisition": (~failed).astype(np.int8),
                "reason": coded(
                    REASONS, self.random.choice(3, count, p=(0.55, 0.3, 0.15)), ~failed
                ),
                "outcome": outcome[owner].astype(np.int8),
                "caveats": np.full(count, Caveat.SIMULATED, np.int16),
                "factors": pa.StructArray.from_arrays(list(levels.values()), list(levels)),
                **columns,
            }
        )


def coded(words: Any, codes: Ints, absent: Mask | None = None) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32), mask=absent), words)


def _instants(seconds: Floats) -> pa.Array:
    milliseconds = np.round(seconds * 1000).astype(np.int64)
    return pa.array(OPENING + milliseconds * (MICROSECONDS // 1000)).cast(INSTANT)
