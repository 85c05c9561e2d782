"""The vectorised replay against a plain loop written from the definitions."""

import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import read_objects

from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.measures.timing import times
from biotrial.analysis.replay.replay import replay
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.ingest.validation import Validation
from biotrial.collector.session.rules import AttemptResult, state_after
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import Acquisition, Kind, Outcome

COLLECTION_THRESHOLD = 5

attempts = st.tuples(st.none() | st.integers(0, 9), st.integers(1, 4))  # score, tenths of a second
transactions = st.tuples(
    st.lists(attempts, min_size=1, max_size=5),
    st.sampled_from(["accept", "reject", "abandoned", "timeout", "error"]),
)


@st.composite
def policies(draw):
    limit = draw(st.integers(1, 6))
    return Policy(
        max_attempts=limit,
        threshold=draw(st.none() | st.integers(0, 10)),
        matches=draw(st.integers(1, min(limit, 3))),
        free_fta=draw(st.booleans()),
        time_limit=draw(st.none() | st.integers(1, 12).map(lambda tenths: tenths / 10)),
    )


def as_collected(log):
    """Only a transaction with a match can have been accepted, and only one without rejected."""
    for tries, outcome in log:
        matched = any(score is not None and score >= COLLECTION_THRESHOLD for score, _ in tries)
        yield (
            tries,
            ("accept" if matched else "reject") if outcome in ("accept", "reject") else outcome,
        )


def sample_of(log, distance):
    sign = -1 if distance else 1
    rows = [
        {
            "transaction": f"T{key}",
            "attempt": number,
            "mated": "yes",
            "duration": tenths / 10,
            "outcome": outcome if number == len(tries) else None,
            "acquisition": "failed" if score is None else "acquired",
            "score": None if score is None else sign * score,
            "decision": score and ("match" if score >= COLLECTION_THRESHOLD else "non-match"),
        }
        | ({"decision": "non-match"} if score == 0 else {})
        for key, (tries, outcome) in enumerate(log)
        for number, (score, tenths) in enumerate(tries, 1)
    ]
    records = Validation(read_objects(rows, ReadOptions(), name="log")).records()
    return prepare(records, distance=distance)


def plain_loop(tries, outcome, policy, collection_limit):
    """The verdict (None if undetermined), and the tenths of a second that it took."""
    threshold = COLLECTION_THRESHOLD if policy.threshold is None else policy.threshold
    matches = used = elapsed = 0
    for score, tenths in tries:
        elapsed += tenths
        if policy.time_limit is not None and elapsed > round(policy.time_limit * 10):
            return False, elapsed
        if score is None and policy.free_fta:
            continue
        used += 1
        matches += score is not None and score >= threshold
        if matches == policy.matches:
            return True, elapsed
        if matches + policy.max_attempts - used < policy.matches:
            return False, elapsed
    # With no stated limit, the log shows only that as many as its longest were on offer.
    walked_away = outcome == "reject" and len(tries) < collection_limit >= policy.max_attempts
    if walked_away or outcome in ("abandoned", "timeout", "error"):
        return False, elapsed
    return None, None


@settings(max_examples=300)
@given(st.lists(transactions, min_size=1, max_size=8), policies(), st.booleans())
def test_replay_equals_the_plain_loop(log, policy, distance):
    log = list(as_collected(log))
    longest = max(len(tries) for tries, _ in log)
    expected = [plain_loop(tries, outcome, policy, longest) for tries, outcome in log]
    if distance and policy.threshold is not None:
        policy = Policy(threshold=-policy.threshold).over(policy)

    replayed = replay(sample_of(log, distance), policy)

    assert [{1: True, 0: False, -1: None}[v] for v in replayed.verdict] == [v for v, _ in expected]
    taken = [tenths / 10 for _, tenths in expected if tenths]
    (measured,) = times(replayed, Kind.VERIFY)
    assert (measured.count, measured.undetermined) == (len(taken), len(log) - len(taken))
    assert measured.mean == (pytest.approx(statistics.mean(taken)) if taken else None)


@given(st.lists(attempts, min_size=1, max_size=5), policies())
def test_live_rules_agree_with_replay(tries, policy):
    policy = policy.over(Policy(threshold=COLLECTION_THRESHOLD))
    results, tenths_so_far = [], 0
    for score, tenths in tries:
        tenths_so_far += tenths
        acquisition = Acquisition.FAILED if score is None else None
        results.append(
            AttemptResult(acquisition=acquisition, score=score, elapsed=tenths_so_far / 10)
        )

    live = state_after(Kind.VERIFY, policy, results).outcome
    replayed = replay(sample_of([(tries, None)], distance=False), policy)

    assert replayed.outcome[0] == (-1 if live is None else Outcome(live))
