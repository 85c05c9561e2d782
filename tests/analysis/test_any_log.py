"""Whatever columns a log has, every output is made, and none depends on the order of rows."""

import json
import random
from dataclasses import replace

import pytest
from logs import sample_of

from biotrial import api
from biotrial.analysis.analyze import figures
from biotrial.analysis.dataset.levels import split
from biotrial.analysis.thresholds.tradeoff import success_by_time
from biotrial.cli.show import show_analysis

POLICIES = [
    {},
    {"threshold": 5},
    {"max_attempts": 2, "free_fta": True},
    {"threshold": 3, "matches": 2, "max_attempts": 3, "time_limit": 4},
]


def random_log(rng):
    """Each column is always there, never there, or there at times."""
    odds = {}

    def has(column):
        return rng.random() < odds.setdefault(column, rng.choice([0, 0.6, 1, 1]))

    kinds = rng.sample(["enrol", "verify", "verify", "identify", "identify"], rng.randint(1, 3))
    for key in range(rng.choice([1, 3, 25])):
        who, kind = rng.choice("ABCD"), rng.choice(kinds)
        shared = {"subject": who, "device": rng.choice("xy"), "visit": rng.choice("12")}
        shared |= {"outcome": rng.choice(["accept", "reject", "abandoned"])}
        shared |= {
            "verify": {"claimed": rng.choice([who, "A"])},
            "identify": {"mated": who < "D"},
        }.get(kind, {})
        shared |= {"attack": rng.choice([None, None, None, "mask"])}
        shared = {name: value for name, value in shared.items() if has(name)}
        for number in range(1, rng.randint(1, 3) + 1):
            score = rng.randint(0, 6) + 3 * (shared.get("claimed", "D") == who or who < "C")
            row = {"duration": rng.randint(1, 3), "matching_time": rng.random()}
            row["time"] = f"2026-01-01T09:{key:02}:{number * 10}Z"
            if rng.random() < 0.2:
                row["acquisition"] = "failed"
            elif kind != "enrol":
                row["decision"] = "match" if score >= 5 else "non-match"
                listed = f"{rng.choice([who, 'B'])}:{score}|C:0" if score > 1 else "none"
                row |= {"score": score} if kind == "verify" else {"candidates": listed}
            row = {name: value for name, value in row.items() if has(name)}
            if not (
                row.keys() & {"acquisition", "decision", "score", "candidates"}
                or "outcome" in shared
            ):
                row["acquisition"] = "acquired"
            yield {"transaction": key, "attempt": number, "kind": kind, **shared, **row}


def outputs(rows, policy, show):
    sample = sample_of(rows, distance=False)
    found = api.analyze(
        sample,
        policy=policy,
        by=["kind", "attempt"],
        detail=True,
        rank=2,
        predict=[9],
        profile="fido-1",
    )
    for detail in (False, True) if show else ():
        show_analysis(found, detail=detail)
    curves = [api.transaction_curves(sample, policy=policy, kind=k) for k in ("verify", "identify")]
    made = [found.to_dict(), repr(curves), repr(success_by_time(sample, policy))]
    try:
        made.append(api.policies(sample, policy=policy, target_far=0.9).to_dict())
    except api.BiotrialError as error:
        made.append(str(error))
    return json.dumps(made, allow_nan=False)


@pytest.mark.parametrize("seed", range(16))
def test_any_log(seed):
    rng = random.Random(seed)
    rows, policy = list(random_log(rng)), api.Policy(**rng.choice(POLICIES))
    expected = outputs(rows, policy, show=True)
    rng.shuffle(rows)
    assert outputs(rows, policy, show=False) == expected


@pytest.mark.parametrize("seed", range(16))
def test_a_group_has_the_figures_that_it_would_have_alone(seed):
    rng = random.Random(seed)
    rows = [*random_log(rng)]
    rows += [row | {"transaction": f"b{row['transaction']}"} for row in random_log(rng)]
    sample, policy = sample_of(rows, distance=False), api.Policy(**rng.choice(POLICIES))
    confidence = api.Confidence(sides=rng.choice([1, 2]))
    found = api.analyze(sample, policy=policy, confidence=confidence, by=["subject", "attempt"])
    for name, groups in found.groups.items():
        alone = {level: figures(part, policy, confidence) for level, part in split(sample, name)}
        assert list(groups) == list(alone)
        for level, own in groups.items():
            # Whether scores may be pooled is for the whole to say.
            assert replace(own, scores=None) == replace(alone[level], scores=None)
            assert own.scores == alone[level].scores or not alone[level].scores.eer.measurable
