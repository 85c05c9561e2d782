import json
import random
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from operating import PLAN, make_trial
from support import WORKED_EXAMPLE, run

from biotrial import api
from biotrial.collector.audit.corrections import exclude
from biotrial.collector.session import completed_steps
from biotrial.collector.session import progress as progress_module
from biotrial.collector.session.progress import HOUR, Progress
from biotrial.collector.session.schedule import device_order
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.clock import now
from biotrial.schema.vocabulary import Kind, Outcome

TWO_DEVICES = PLAN + "[devices.kiosk]"


@given(st.integers(1, 7), st.integers(), st.integers(0, 5), st.integers(1, 3))
def test_device_order_is_counterbalanced(count, seed, block, visit):
    devices, size = list("abcdefg"[:count]), count * (1 + count % 2)
    orders = [device_order(devices, seed, block * size + place, visit) for place in range(size)]
    positions = Counter(pair for order in orders for pair in enumerate(order))
    neighbours = Counter(pair for order in orders for pair in pairwise(order))
    assert list(positions.values()) == [size // count] * count**2
    assert list(neighbours.values()) == [size // count] * (count * (count - 1))


def unroll(progress, subject, outcome=Outcome.ACCEPT, **options):
    steps = []
    while step := progress.next_step(subject, **options):
        progress.note(repr(step), step, outcome, now())
        steps.append(step)
    return steps


def pairs_of(tmp_path, seed):
    crew = [f"S{number}" for number in range(8)]
    schedule = f"non_mated = 3\nseed = {seed}"
    trial = make_trial(tmp_path, schedule=schedule, crew=" ".join(crew), plan=TWO_DEVICES)
    api.recruit(trial, "S6", consent=False)
    with read_trial(trial) as database:
        progress = Progress(database)
        for subject in crew:
            for device in progress.devices:
                step = progress.next_step(subject, device)
                progress.note(repr(step), step, Outcome(subject != "S7"), now())
        steps = [step for subject in crew[:6] for step in unroll(progress, subject)]
        assert progress.next_step("S7") is None
    return [
        [(s.subject, s.claimed) for s in steps if s.device == device and not s.is_mated]
        for device in progress.devices
    ]


def test_pairs_are_distinct_balanced_seeded_and_among_the_enrolled(tmp_path):
    gate, kiosk = pairs_of(tmp_path, 1)
    assert len(set(gate)) == 18
    assert set(gate) == set(kiosk)
    claims = Counter(claimed for _, claimed in gate)
    assert claims.keys() == {f"S{number}" for number in range(6)}
    assert max(claims.values()) - min(claims.values()) <= 2
    assert pairs_of(tmp_path, 1)[0] == gate != pairs_of(tmp_path, 2)[0]


def test_visits(tmp_path, monkeypatch):
    schedule = "visits = 3\nmated = 2\ndays_between_visits = 7\nattacks.mask = 1"
    trial = make_trial(tmp_path, schedule=schedule, plan=TWO_DEVICES)
    with read_trial(trial) as database:
        progress = Progress(database)
        titles = [step.title for step in unroll(progress, "S1", device="gate")]
        assert titles == ["Enrolment", *["Mated verification"] * 2, "Attack with mask"]
        assert len(unroll(progress, "S1", visit=1)) == 4
        step = progress.next_step("S1")
        assert step.visit == 2
        assert "asks for 7" in progress.warnings(step)[0]
        monkeypatch.setattr(progress_module, "now", lambda: now() + 165 * HOUR)
        assert progress.warnings(step) == []


def test_progress_follows_new_closed_and_excluded_transactions(tmp_path):
    trial = make_trial(tmp_path)
    with api.Recorder(trial) as recorder, write_trial(trial) as database:
        enrolment = recorder.transaction("enrol", subject="S1")
        with enrolment.attempt() as attempt:
            attempt.acquisition = "acquired"
        progress = Progress(database)

        def next_step():
            progress.refresh()
            step = progress.next_step("S1")
            return step.kind, step.number

        assert next_step() == (Kind.ENROL, 1)
        enrolment.finish()
        assert next_step() == (Kind.VERIFY, 1)
        recorder.transaction(subject="S1", claimed="S1").finish("abandoned")
        assert next_step() == (Kind.VERIFY, 2)
        exclude(database, [1], why="wrong person")
        assert next_step() == (Kind.ENROL, 1)


@pytest.mark.parametrize("seed", range(3))
def test_following_agrees_with_loading_afresh(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(completed_steps, "UNSETTLED", 2)
    trial, chance, left_open = make_trial(tmp_path), random.Random(seed), []
    with api.Recorder(trial) as recorder, write_trial(trial) as database:
        following = Progress(database)
        for count in range(1, 50):
            transaction = recorder.transaction(subject="S1", claimed=chance.choice(["S1", "S2"]))
            transaction.attempt().score = 0.9
            assert not transaction.wants_attempt
            left_open.append(transaction)
            while left_open and chance.random() < 0.6:
                left_open.pop(chance.randrange(len(left_open))).finish()
            if chance.random() < 0.1:
                exclude(database, [chance.randint(1, count)], why="test")
            following.refresh()
            assert sorted(following.completed().tolist()) == sorted(
                Progress(database).completed().tolist()
            )


@pytest.fixture
def worked(tmp_path):
    plan = "[enrolment]\nmax_transactions = 2\n[schedule]\nsubjects = 6\nmated = 3\nnon_mated = 1"
    trial = make_trial(tmp_path, crew="", plan=plan)
    api.import_files(trial, WORKED_EXAMPLE)
    return trial


def test_status_of_the_worked_example(worked):
    """Five people, of whom one never enrolled; the others made 8 mated transactions in all."""
    found = json.loads(run("status", worked, "--json").stdout)
    assert (found["subjects"], found["planned_subjects"]) == (5, 6)
    work = {each["task"]: (each["done"], each["planned"]) for each in found["work"]}
    assert work == {"enrolment": (5, 6), "mated": (8, 15), "non-mated": (4, 5)}
    assert sum(map(len, found["failed_to_enrol"].values())) == 1
    owed = [tasks["mated"] for debt in found["owing"] for tasks in debt["owes"].values()]
    assert sum(owed) == 4
    assert "5 subjects of 6 planned" in run("status", worked).stdout


def test_status_of_an_empty_trial(tmp_path):
    api.create_trial(tmp_path / "t.db")
    assert "0 subjects" in run("status", tmp_path / "t.db").stdout
