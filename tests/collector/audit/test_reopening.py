"""What the console's undo rests on."""

import pytest

from biotrial.api import BadInput, Policy, Recorder
from biotrial.collector.audit import corrections
from biotrial.collector.trials.access import write_trial
from biotrial.schema.store.loading import load_records
from biotrial.schema.vocabulary import UNKNOWN, Caveat, Outcome


@pytest.fixture
def database(tmp_path):
    with Recorder(tmp_path / "trial.db", policy=Policy(max_attempts=3)) as recorder:
        transaction = recorder.transaction(subject="A", claimed="A", key="t")
        for score, decision in ((0.1, "non-match"), (0.2, "non-match"), (0.9, "match")):
            with transaction.attempt() as attempt:
                attempt.score, attempt.decision = score, decision
        transaction.finish()
    with write_trial(tmp_path / "trial.db") as opened:
        yield opened


def test_an_excluded_attempt_closes_its_gap(database):
    corrections.exclude(database, [1], 2, why="slip")
    records = load_records(database)
    assert records.attempts.number.tolist() == [1, 2]
    assert records.attempts.score.tolist() == [0.1, 0.9]
    assert (records.ledger.excluded_transactions, records.ledger.excluded_attempts) == (0, 1)
    assert len(load_records(database, version="original").attempts) == 3


def test_a_transaction_with_no_attempt_left_is_excluded(database):
    for number in (1, 2, 3):
        corrections.exclude(database, [1], number, why="slip")
    records = load_records(database, keys=True)
    assert (len(records.transactions), records.names.subjects) == (0, [])
    assert (records.ledger.excluded_transactions, records.ledger.excluded_attempts) == (1, 3)


def test_an_ending_is_taken_back_and_given_again(database):
    corrections.reopen(database, 1, why="undo")
    reopened = load_records(database).transactions
    assert (reopened.outcome[0], reopened.caveats[0]) == (UNKNOWN, Caveat.UNFINISHED)
    corrections.conclude(database, 1, Outcome.REJECT, None)
    ended = load_records(database).transactions
    assert (ended.outcome[0], ended.caveats[0]) == (Outcome.REJECT, 0)
    assert database.value("SELECT outcome FROM transactions") == Outcome.ACCEPT


def test_an_impossible_amendment_is_not_stored(database):
    with pytest.raises(BadInput, match="a failed acquisition cannot be a match"):
        corrections.amend(database, [1], {"acquisition": "failed"}, 3, why="x")
    assert database.value("SELECT count(*) FROM corrections") == 0
