import random

import pytest
from logs import sample_of, tally
from support import analyze_json, counts, run, shared

from biotrial import api
from biotrial.api import Policy


def search(subject, candidates, mated="yes", **more):
    return {
        "kind": "identify",
        "subject": subject,
        "mated": mated,
        "candidates": candidates,
        **more,
    }


def identified(rows, plan="", rank=1, **policy):
    return api.analyze(sample_of(rows, plan), policy=Policy(**policy), rank=rank).identification


SEARCHES = [
    search("A", "A:0.9|B:0.3|C:0.1"),
    search("B", "A:0.8|B:0.7|C:0.1"),  # someone else comes first
    search("C", "C:0.4|A:0.2|B:0.1"),  # under the threshold
    search("A", "A:0.6|B:0.6|C:0.1"),  # a tie
    search("B", None, acquisition="failed"),
    search("X", "A:0.5|B:0.2|C:0.1", "no"),
    search("Y", "A:0.49|B:0.2|C:0.1", "no"),
    search("Z", "none", "no"),
]


def test_bobs_published_cmc():
    file = shared("bob-bio-base/scores-cmc-4col.txt")
    found = analyze_json(file, "--format", "bob-search")["identification"]
    assert found["cmc"][:5] == pytest.approx([0.76, 0.89, 0.96, 0.98, 1.0])
    assert (counts(found["cir"]), found["gallery_size"]) == ((76, 100), 20)
    assert found["fpir"]["value"] is found["rejection_rate"]["value"] is None


def test_rates_counted_by_hand():
    found = identified(SEARCHES, threshold=0.5)
    assert (tally(found.cir), tally(found.fnir)) == ((1, 0, 5), (4, 0, 5))
    assert (tally(found.fpir), tally(found.fta)) == ((1, 0, 3), (1, 0, 8))
    assert tally(found.rejection_rate) == (2, 0, 5)
    assert found.causes == {"wrong identity": 2, "failed acquisition": 1, "non-match": 1}
    assert found.cmc == [0.4, 0.8, 0.8]
    assert (found.gallery_size, found.rank, found.threshold) == (3, 1, 0.5)
    assert (found.cir.low, found.cir.high) == (1 - found.fnir.high, 1 - found.fnir.low)


def test_the_mate_must_pass_the_threshold_at_any_rank():
    assert tally(identified(SEARCHES, rank=2, threshold=0.5).cir) == (3, 0, 5)
    assert tally(identified(SEARCHES, rank=2, threshold=0.75).cir) == (1, 0, 5)


def test_distances_rank_the_other_way():
    rows = [
        search("A", "A:1|B:5|C:9"),
        search("B", "A:2|B:3|C:9"),
        search("X", "A:4|B:7|C:9", "no"),
    ]
    found = api.analyze(sample_of(rows, distance=True), policy=Policy(threshold=3)).identification
    assert (found.cmc, tally(found.fnir), tally(found.fpir)) == ([0.5, 1, 1], (1, 0, 2), (0, 0, 1))
    with pytest.raises(api.BiotrialError, match="distance=True"):
        sample_of(rows)


def test_several_mates_count_once():
    assert identified([search("A", "B:0.9|A:0.8|A:0.8|C:0.1")]).cmc == [0, 1, 1, 1]


def test_a_withdrawn_candidate_keeps_their_place():
    assert identified([search("A", ":0.9|A:0.8")]).cmc == [0, 1]


def test_ranks_past_the_stored_list_are_undetermined():
    rows = [search("A", "A:0.9|B:0.8"), search("C", "A:0.9|B:0.8"), search("C", "A:0.9|B:0.2")]
    assert tally(identified(rows, rank=2, threshold=0.5).fnir) == (2, 0, 3)
    assert tally(identified(rows, rank=5, threshold=0.5).fnir) == (1, 1, 3)
    short = identified([search("A", "B:0.9|A:0.8|C:0.1"), search("C", "A:0.9")])
    assert (short.cmc, tally(short.by_rank["2"])) == ([0], (1, 1, 2))


def test_lists_with_no_threshold_give_no_fpir():
    found = identified([search("A", "A:0.9|B:0.1"), search("X", "A:0.2|B:0.1", "no")])
    assert found.fpir.reason == "the log has no decisions; log decision"
    assert "rank alone" in found.cir.caution


def test_an_empty_list_says_nothing_of_a_more_lenient_threshold():
    rows, plan = [search("A", "A:0.9"), search("X", "none", "no")], "[policy]\nthreshold = 0.5"
    assert tally(identified(rows, plan, threshold=0.6).fpir) == (0, 0, 1)
    assert tally(identified(rows, plan, threshold=0.4).fpir) == (0, 1, 1)


def test_a_wrong_identity_ends_the_transaction():
    plan = "[policy]\nthreshold = 0.5\nmax_attempts = 3"
    rows = [
        search("A", "B:0.45|A:0.3", transaction="1"),
        search("A", "A:0.9|B:0.3", transaction="1"),
        search("B", "A:0.7|B:0.3", transaction="2"),
    ]
    assert tally(identified(rows, plan).fnir) == (1, 0, 2)
    assert tally(identified(rows, plan, max_attempts=3).fnir) == (1, 0, 2)
    assert tally(identified(rows, plan, max_attempts=1).fnir) == (2, 0, 2)
    assert tally(identified(rows, plan, threshold=0.4).fnir) == (2, 0, 2)
    assert tally(identified(rows, plan, threshold=0.8).fnir) == (0, 1, 2)


def test_unless_the_log_shows_that_it_went_on():
    rows = [search("A", "B:0.7", transaction="1"), search("A", "A:0.9", transaction="1")]
    assert tally(identified(rows, threshold=0.5).fnir) == (0, 0, 1)
    assert tally(identified(rows).fnir) == (0, 0, 1)


def test_decisions_alone_do_not_show_who_was_found():
    found = identified(
        [search("A", None, decision="match"), search("B", None, decision="no match")]
    )
    assert "candidates" in found.fnir.reason
    assert tally(found.rejection_rate) == (1, 0, 2)


def test_first_attempts_equal_a_plain_loop():
    rng, people = random.Random(4), "ABCDEFGH"
    lists = [
        (who, sorted(((rng.randint(0, 9) + 3 * (p == who), p) for p in people), reverse=True))
        for who in rng.choices(people + "XY", k=300)
    ]
    rows = [
        search(who, "|".join(f"{p}:{s}" for s, p in listed), "yes" if who in people else "no")
        for who, listed in lists
    ]
    mates = [
        (sum(s >= own for s, _ in listed), own)
        for who, listed in lists
        for own, p in listed
        if p == who
    ]
    found = identified(rows, rank=3, threshold=8)
    assert found.cmc == pytest.approx(
        [sum(rank <= r for rank, _ in mates) / len(mates) for r in range(1, 9)]
    )
    assert found.cir.errors == sum(rank <= 3 and own >= 8 for rank, own in mates)
    assert found.fpir.errors == sum(listed[0][0] >= 8 for who, listed in lists if who in "XY")
    rng.shuffle(rows)
    assert identified(rows, rank=3, threshold=8) == found


def test_predictions_from_verification_rates():
    found = analyze_json(shared("worked-example/attempts.csv"), "--predict", 10)
    (prediction,) = found["identification"]["predictions"]
    assert prediction["fnir"]["value"] == pytest.approx(8 / 26 + 18 / 26 * 6 / 11)
    assert prediction["fpir"]["value"] == pytest.approx(18 / 26 * (1 - (6 / 7) ** 10))
    assert "prediction" in prediction["fpir"]["method"]
    assert found["identification"]["fpir"]["value"] is None


def test_predictions_from_searches():
    rows = [row for row in SEARCHES if row["candidates"]]
    found = api.analyze(
        sample_of(rows), policy=Policy(threshold=0.5), gallery_size=50, predict=[100]
    )
    assert found.identification.predictions[0].fpir.value == pytest.approx(1 - (2 / 3) ** 2)


def test_the_terminal_states_gallery_rank_and_threshold():
    file = shared("bob-bio-base/scores-nonorm-openset-dev")
    shown = run("analyze", file, "--format", "bob-search", "--distance", "--threshold", 4000)
    assert "gallery of 10 or more, rank 1, threshold 4000" in shown.stdout
    assert len(shown.stdout.splitlines()) <= 24


def test_a_search_before_enrolment_is_non_mated():
    def at(hour):
        return {"time": f"2026-01-01T{hour}:00:00Z"}

    rows = [{"kind": "enrol", "subject": who, "outcome": "accept", **at(11)} for who in "AB"]
    rows += [search("A", "none", None, **at(10)), search("A", "none", None, **at(12))]
    rows += [search("B", "B:0.9", None, **at(10))]  # so this one was enrolled already
    found = identified(rows)
    assert (tally(found.fpir), tally(found.fnir)) == ((0, 0, 1), (1, 0, 2))
