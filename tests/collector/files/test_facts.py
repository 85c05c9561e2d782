"""What a source can tell, as far as only its reader knows."""

import pytest
from reading import read
from support import ROOT

from biotrial.schema.vocabulary import Caveat

CASES = ROOT / "tests" / "data" / "cases" / "files"


def pair(name):
    return CASES / f"{name}_genuine.txt", CASES / f"{name}_impostor.txt"


@pytest.mark.parametrize("given", [{"decision": "match"}, {"Outcome": "accept"}, {"result": "ok"}])
def test_a_result_given_to_every_row_logs_no_failures(typed, given):
    assert typed("subject,device\nA,x\n", set=given)["caveats"] == [Caveat.SUCCESSES_ONLY]
    assert typed("subject,score\nA,1\n", set={"device": "x"})["caveats"] == [None]


def test_only_a_nan_shows_that_a_score_file_records_acquisitions(typed, small_chunks):
    scores = "1 0.5\n0 0.2\n" * 20
    assert {*typed(scores)["caveats"]} == {Caveat.COMPARISONS | Caveat.NO_ACQUISITIONS}
    got = typed(scores + "1 nan\n" + scores)
    assert {*got["caveats"]} == {Caveat.COMPARISONS}
    assert got["acquisition"].count("failed") == 1


def test_each_pair_of_lists_has_a_scale_whatever_is_read_with_it():
    first, second = pair("two-matchers-a"), pair("two-matchers-b")
    together = read(*first, *second)["score_scale"]
    assert together == read(*first)["score_scale"] + read(*second[::-1])["score_scale"]
    assert {*together} == {"files/two-matchers-a", "files/two-matchers-b"}
    assert {*read(*first, *second, set={"score_scale": "one"})["score_scale"]} == {"one"}
