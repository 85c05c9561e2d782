"""Peers' score files, and the answers published or computed for them."""

import pytest
from reading import read, refused
from support import analyze_json, counts, shared


def test_bob_measure():
    rates = analyze_json(shared("bob-measure/dev-1.txt"), "--threshold=-0.008025286")
    names = ("fmr", "fnmr", "fta", "frr", "far")
    assert [counts(rates["verification"][name]) for name in names] == [
        (31, 495), (28, 451), (54, 1000), (56, 479), (31, 521),
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["dev-4col.txt", "dev-5col.txt"])
def test_bob_columns(name):
    rates = analyze_json(shared(f"bob-bio-base/{name}"), "--threshold", 0)["verification"]
    assert (rates["fnmr"]["trials"], rates["fmr"]["trials"]) == (390, 520)


def test_bob_csv():
    figures = analyze_json(shared("bob-bio-base/scores-dev.csv"), "--threshold", 0)
    assert [figures["verification"][name]["trials"] for name in ("fnmr", "fmr")] == [5000, 5000]
    assert figures["attacks"]["pai"]["trials"] == 5000


@pytest.mark.parametrize("name", ["scores-cmc-4col.txt", "scores-cmc-5col.txt"])
def test_bob_search(name):
    figures = analyze_json(shared(f"bob-bio-base/{name}"), "--format", "bob-search")
    assert figures["identification"]["cmc"][:5] == pytest.approx([0.76, 0.89, 0.96, 0.98, 1])


def test_pyeer():
    scores = analyze_json(shared("pyeer/exp1_false.txt"), shared("pyeer/exp1_true.txt"))["scores"]
    names = ("eer", "fmr100", "fmr1000", "zero_fmr", "zero_fnmr")
    assert [scores[name]["value"] for name in names] == pytest.approx(
        [0.080862, 0.128894, 0.291443, 0.319012, 0.955758], abs=1e-6
    )


def test_lists_need_their_order_told_or_named(saved):
    first, second = saved("# scores\na b 0,5\n\n 1\n", "one.txt"), saved("2\nnan\n", "two.txt")
    with refused("MATED NON_MATED"):
        read(second, second)
    got = read(first, second, format="score-lists")
    assert (got["mated"], got["score"]) == (["yes", "yes", "no", "no"], [0.5, 1, 2, None])
    assert (got["line"], got["acquisition"][-1]) == ([2, 4, 1, 2], "failed")


def test_damaged_lines_are_named(typed):
    got = typed("1 0.5\n" * 30 + "2 0.5\n1\n0 x\n")
    assert (got.format, got.faults) == (
        "labelled-scores",
        [(31, "mated", "2"), (32, None, "1"), (33, "score", "x")],
    )


def test_searches_know_their_truth_and_their_failures(typed):
    got = typed("A A p 1\nB A p 2\nA C p 3\nB C p nan\nA B p nan\n", format="bob-search")
    assert got["mated"] == ["yes", "no", "no"]
    assert got["acquisition"] == ["acquired", "acquired", "failed"]
    assert got["candidates"][0] == [{"id": "B", "score": 2}, {"id": "A", "score": 1}]
    with refused("one label"):
        typed("A A x 1\nA B x 2\nA B x 3\n", format="bob-search")
