"""A part of a trial has the outcomes that it has in the whole, whatever comes later."""

import pytest
from hubs import import_rows, query, use_small_blocks

from biotrial import api


def filler(first):
    return [
        {"transaction": f"F{n}", "kind": "fallback", "device": "pad", "outcome": "accept"}
        for n in range(first, first + 40)
    ]


SEARCH = {"kind": "identify", "device": "gate", "acquisition": "acquired"}
OPEN = {"decision": "non-match", "caveats": "unfinished"}
# The first transaction, what comes later, a column, and its value before and after.
CASES = {
    "a longer transaction raises the limit": (
        OPEN,
        [OPEN | {"attempt": 1}, OPEN | {"attempt": 2}],
        ("outcome", "reject", None),
    ),
    "a list shows that a blank one was empty": (
        SEARCH,
        [SEARCH | {"candidates": "ann"}],
        ("outcome", None, "reject"),
    ),
    "an empty list shows that lists are cut at a threshold": (
        SEARCH | {"candidates": "ann:0.9"},
        [SEARCH],
        ("outcome", None, "accept"),
    ),
    "an enrolment shows that a search is non-mated": (
        SEARCH | {"subject": "bob", "decision": "non-match"},
        [{"kind": "enrol", "subject": "ann", "outcome": "accept"}],
        ("mated", None, 0),
    ),
    "a presentation shows that a comparison is none": (
        {"decision": "match", "caveats": "comparisons"},
        [{"decision": "match"}],
        ("counted", 1, 0),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_later_record_changes_an_early_one_until_it_is_withdrawn(
    tmp_path, hub, monkeypatch, case
):
    use_small_blocks(monkeypatch)
    first, later, (column, before, after) = CASES[case]
    trial = import_rows(tmp_path / "site.db", [first | {"transaction": "first"}, *filler(0)])

    def synced():
        api.sync(trial, hub, site="north")
        return query(
            hub, f"SELECT {column} FROM corrected_transactions WHERE transaction = 'first'"
        )

    assert synced() == [(before,)]
    import_rows(trial, [row | {"transaction": "later"} for row in later])
    import_rows(trial, filler(40))
    assert synced() == [(after,)]
    api.withdraw_import(trial, 2, why="the wrong file", who="lab")
    assert synced() == [(before,)]
