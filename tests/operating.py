"""A small planned trial, and an operator at its console."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from biotrial import api
from biotrial.cli.console.keys import KeyHandler
from biotrial.collector.session.operator_session import OperatorSession
from biotrial.collector.trials.access import read_trial
from biotrial.schema.clock import now
from biotrial.schema.spelling import spell_cell
from biotrial.schema.store.loading import load_records

PLAN = """
failure_reasons = ["wet finger", "too slow"]
[devices.gate]
threshold = 0.5
[enrolment]
max_attempts = 2
[policy]
max_attempts = 3
{policy}
[schedule]
{schedule}
"""
NAMED_KEYS = {"space", "enter", "escape", "tab", "backspace", "up", "down"}


def make_trial(folder, policy="", schedule="mated = 2", crew="S1 S2 S3", plan=PLAN):
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "plan.toml").write_text(plan.format(policy=policy, schedule=schedule))
    api.create_trial(folder / "trial.db", folder / "plan.toml")
    for name in crew.split():
        api.recruit(folder / "trial.db", name, consent=True)
    return folder / "trial.db"


def key_presses(script):
    """Words name keys; anything else is typed a character at a time."""
    for word in script.split():
        yield from [word] if word in NAMED_KEYS or word.startswith("ctrl+") else word


class Operator:
    """Presses keys a second apart, by a clock of its own. A scanner is quicker."""

    def __init__(self, trial, **options):
        self.time = now()
        self.session = OperatorSession(
            trial, who="tester", stopwatch=lambda: _Watch(self), **options
        )
        self.keys = KeyHandler(self.session)

    def press(self, script, gap=1.0):
        for key in key_presses(script):
            self.time += int(gap * 1e6)
            self.keys.press(key, {"space": " "}.get(key, key if len(key) == 1 else None))

    def wait(self, seconds):
        self.time += int(seconds * 1e6)
        self.keys.tick()


class _Watch:
    def __init__(self, operator):
        self.started, self.now = operator.time, lambda: operator.time


@contextmanager
def operating(trial, **options):
    operator = Operator(trial, **options)
    with operator.session as session:
        yield operator
        assert session.outbox.drained(20)
        assert not session.outbox.refused


def stored(trial, *columns):
    """For each transaction as corrected: its outcome, and these columns of its attempts."""
    with read_trial(trial) as database:
        records = load_records(database)
    names, attempts = records.names, records.attempts
    return [
        (
            spell_cell(names, records.transactions, "outcome", owner),
            [
                " ".join(filter(None, (spell_cell(names, attempts, c, row) for c in columns)))
                for row in (attempts.transaction == owner).nonzero()[0]
            ],
        )
        for owner in range(len(records.transactions))
    ]
