"""The digest follows what the records say, and nothing else."""

import pandas as pd
import pytest
from support import WORKED_EXAMPLE

from biotrial import api
from biotrial.analysis.report.digest import digest

LOG = pd.DataFrame(
    {
        "transaction": ["a", "a", "b", "b", "c"],
        "attempt": [1, 2, 1, 2, 1],
        "kind": ["verify"] * 4 + ["identify"],
        "subject": ["ann", "ann", "ann", "ann", "bob"],
        "device": ["x", "x", "x", "x", "y"],
        "score": [0.1, 0.2, 0.3, 0.4, None],
        "candidates": [None] * 4 + ["bob:0.9|ann:0.2"],
        "light": ["dim", "dim", "sun", "sun", "sun"],
    }
)


def digest_of(source, **options):
    return digest(api.load(source, **options).records)


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_and_columns_does_not_matter(seed):
    shuffled = LOG.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    assert digest_of(shuffled) == digest_of(LOG)


def test_a_log_and_its_trial_agree(tmp_path):
    api.import_files(tmp_path / "trial.db", WORKED_EXAMPLE)
    assert digest_of(tmp_path / "trial.db") == digest_of(WORKED_EXAMPLE)


def test_records_filtered_out_leave_no_trace():
    assert digest_of(LOG, where={"device": "x"}) == digest_of(LOG[:4])


@pytest.mark.parametrize(
    "change",
    [
        {"score": [0.1, 0.2, 0.3, 0.4000000001, None]},
        {"score": [0.1, 0.4, 0.3, 0.2, None]},  # the same attempts, in other transactions
        {"score": [0.2, 0.1, 0.3, 0.4, None]},
        {"subject": ["amy"] * 4 + ["bob"]},
        {"candidates": [None] * 4 + ["ann:0.9|bob:0.2"]},
        {"light": ["sun", "sun", "dim", "dim", "sun"]},
    ],
)
def test_any_change_changes_it(change):
    assert digest_of(LOG.assign(**change)) != digest_of(LOG)
