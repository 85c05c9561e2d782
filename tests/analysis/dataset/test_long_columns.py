"""Long columns are worked on a piece at a time, and must give what plain NumPy gives."""

import numpy as np
import pytest

from biotrial import api
from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.spans import Spans
from biotrial.schema.records import CHUNK, Attempts, Candidates, Names, Records, Transactions
from biotrial.schema.vocabulary import Kind

ROWS = 3 * CHUNK + 17


@pytest.mark.parametrize("size", [1, 3, 300])
def test_groups_count_and_sort_as_masks_do(size):
    random = np.random.default_rng(size)
    codes, values = random.integers(0, size, ROWS).astype(np.int16), random.random(ROWS)
    rows = (random.random(ROWS) < 0.4) & ((codes != 1) | (np.arange(ROWS) == (codes == 1).argmax()))
    rows &= codes != 2
    groups, expected = Groups(codes, size), [values[rows & (codes == n)] for n in range(size)]

    assert groups.count(rows).tolist() == [len(own) for own in expected]
    assert groups.any(rows).tolist() == [len(own) > 0 for own in expected]
    for found, own in zip(groups.sorted(values, rows), expected, strict=True):
        assert np.array_equal(found, np.sort(own))


def test_percentiles_of_spans_are_numpys():
    random, spans = np.random.default_rng(1), Spans(np.array([0, 1, 2, 0, 57, 0]))
    values = spans.sort(random.random(60))
    expected = [np.quantile(own, 0.95) if len(own) else np.nan for own in spans.split(values)]
    assert spans.percentile(values, 0.95) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_log_has_the_rejections_and_the_peak_of_a_plain_count(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 4, CHUNK + 5)
    owner = np.repeat(np.arange(len(lengths)), lengths)
    number = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner] + 1
    match = (number == lengths[owner]) & (random.random(len(owner)) < 0.8)
    starts = np.cumsum(random.exponential(20, len(lengths)).round())
    zeros = np.zeros(len(lengths))
    transactions = {"device": zeros, "caveats": zeros, "kind": zeros + Kind.VERIFY}
    transactions |= {"mated": zeros + 1, "outcome": np.bincount(owner, match)}
    records = Records(
        Transactions.of(len(lengths), started=starts * 1e6, **transactions),
        Attempts.of(len(owner), transaction=owner, number=number, decision=match),
        Candidates.of(0),
        Names(devices=[""]),
    )

    found = api.analyze(prepare(records))

    rejected = [len(lengths) - np.count_nonzero(match & (number <= n)) for n in (1, 2, 3)]
    assert [limit.frr.errors for limit in found.verification.by_attempts] == rejected
    peak = (starts.searchsorted(starts + 3600) - np.arange(len(starts))).max()
    assert found.throughput.peak_per_hour.value == peak
