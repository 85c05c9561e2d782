"""Logs small enough to count by hand, on which a guard or a default could mislead."""

import pytest
from logs import sample_of, tally

from biotrial import api
from biotrial.api import Policy


def scored(mated, non_mated, **more):
    sides = (("yes", mated), ("no", non_mated))
    return [{"mated": truth, "score": s, **more} for truth, scores in sides for s in scores]


def search(subject, candidates, **more):
    return {"kind": "identify", "subject": subject, "candidates": candidates, **more}


def enrolment(subject, outcome="accept", **more):
    return {"kind": "enrol", "subject": subject, "outcome": outcome, **more}


def analyzed(rows, plan="", **policy):
    return api.analyze(sample_of(rows, plan), policy=Policy(**policy))


@pytest.mark.parametrize("blank", [{"acquisition": "acquired"}, {"decision": "non-match"}])
@pytest.mark.parametrize("policy", [{}, {"threshold": 0.5}])
def test_a_blank_list_returned_nobody(blank, policy):
    rows = [enrolment("A"), enrolment("B"), search("A", "A:0.9"), search("B", "", **blank)]
    rows += [search("X", "A:0.6"), search("Y", "", **blank), search("Z", "", **blank)]
    found = analyzed(rows, **policy).identification
    assert (tally(found.fnir), tally(found.fpir)) == ((1, 0, 2), (1, 0, 3))


def test_a_blank_list_that_was_accepted_is_not_a_miss():
    rows = [search("A", "A:0.9", mated="yes")]
    rows += [search("B", "", mated="yes", acquisition="acquired", outcome="accept")]
    assert tally(analyzed(rows, threshold=0.5).identification.fnir) == (0, 1, 2)


def test_a_lane_that_returns_someone_has_them_in_its_gallery():
    rows = [enrolment("A", "reject", device="a"), enrolment("A", device="b")]
    rows += [search("A", "A:0.9", device="a"), search("A", "none", device="a")]
    found = analyzed(rows).identification
    assert (tally(found.fnir), found.fpir.value) == ((1, 0, 2), None)


def test_a_late_enrolment_clock_does_not_hide_misses():
    def at(hour):
        return {"time": f"2026-01-01T{hour}:00:00Z"}

    rows = [search("A", "none", **at(10)), search("A", "A:0.9", **at(11))]
    rows += [search("A", "none", **at(12)), enrolment("A", **at(13))]
    found = analyzed(rows)
    assert tally(found.identification.fnir) == (1, 0, 2)
    assert tally(found.identification.fpir) == (0, 0, 1)
    assert any(note.endswith("later or elsewhere: 1.") for note in found.notes)


def test_a_non_mated_search_that_finds_its_subject_is_noted():
    notes = analyzed([enrolment("A"), search("X", "X:0.9"), search("Y", "none")]).notes
    assert any(note.endswith("may be unlogged: 1.") for note in notes)


def test_a_group_does_not_count_the_people_whom_its_impostors_claimed():
    rows = [
        {"subject": subject, "claimed": claimed, "sex": sex, "decision": "non-match"}
        for subject, sex in (("A", "f"), ("B", "m"), ("C", "m"))
        for claimed in "ABC"
    ]
    groups = api.analyze(sample_of(rows), by="sex").groups["sex"]
    assert (groups["f"].counts.subjects, groups["m"].counts.subjects) == (1, 2)


def test_one_false_accept_does_not_make_scores_distances():
    found = analyzed(scored([0.6, 0.7], [0.9]), threshold=0.5).verification
    assert (tally(found.frr), tally(found.far)) == ((0, 0, 2), (1, 0, 1))
    with pytest.raises(api.BiotrialError, match=r"distance=True.*distance=False"):
        analyzed(scored([0.1, 0.2], [0.8, 0.9]), threshold=0.5)


def test_one_threshold_judges_like_devices_that_were_set_differently():
    plan = "[devices.a]\nthreshold = 0.5\n[devices.b]\nthreshold = 0.7\n"
    rows = scored([0.9, 0.55], [0.1], device="a") + scored([0.8, 0.65], [0.6], device="b")
    found = analyzed(rows, plan, threshold=0.6).verification
    assert (tally(found.frr), tally(found.far)) == ((1, 0, 4), (1, 0, 2))


def test_a_device_with_no_impostors_is_not_on_another_scale():
    rows = scored([0.9, 0.91] * 5, [], device="a") + scored([0.4, 0.95] * 3, [0.1] * 4, device="b")
    assert tally(analyzed(rows, threshold=0.5).verification.frr) == (3, 0, 16)


def test_a_few_scores_on_unlike_scales_are_not_pooled():
    rows = scored([0.8, 0.9], [0.1, 0.2], device="a") + scored([80, 90], [10, 20], device="b")
    assert "different scales" in analyzed(rows).scores.eer.reason


def test_one_threshold_does_not_judge_two_sources_on_unlike_scales():
    first, like = (sample_of(scored([0.8, low], [0.1, 0.2])) for low in (0.9, 0.4))
    found = api.compare(first, like, policy=Policy(threshold=0.5))
    assert found.figures["verification.frr"].difference.value == -0.5
    with pytest.raises(api.BiotrialError, match="One threshold cannot judge both"):
        api.compare(first, sample_of(scored([80, 90], [10, 20])), policy=Policy(threshold=0.5))


def test_a_closed_set_predicts_nothing_for_a_larger_gallery():
    rows = [search("A", "A:0.9|B:0.1", mated="yes"), search("B", "A:0.9|B:0.1", mated="yes")]
    found = api.analyze(sample_of(rows), predict=[1000]).identification
    assert (found.fnir.value, found.predictions[0].fnir.value) == (0.5, None)


def test_a_pace_kept_up_for_a_minute_is_marked():
    rows = [{"time": f"2026-01-01T09:00:{s}Z", "decision": "match"} for s in (10, 20, 30)]
    found = analyzed(rows).throughput
    assert (found.observed_per_hour.value, found.peak_per_hour.value) == (360, 3)
    assert "bursts" in found.observed_per_hour.caution


def test_scores_alone_do_not_show_why_a_transaction_stopped():
    rows = scored([0.2, 0.8], [], transaction="1") + scored([0.4], [], transaction="2")
    frr = analyzed(rows, threshold=0.5).verification.frr
    assert (tally(frr), "log outcome" in frr.reason) == ((0, 1, 2), True)
    assert tally(analyzed(rows, "[policy]\nthreshold = 0.5").verification.frr) == (1, 0, 2)


def test_a_group_pools_the_devices_that_the_whole_does():
    rows = [row for d in "ab" for row in scored([0.9], [0.1], device=d, site="x")]
    rows += scored([0.05], [0.01], device="a", site="y") + scored(
        [0.9], [0.02], device="b", site="y"
    )
    sample = sample_of(rows, "[policy]\nthreshold = 0.5")
    assert api.analyze(sample, by="site").groups["site"]["y"].scores.eer.value == 0


def test_a_time_that_replay_cuts_at_an_untimed_attempt_is_counted_as_left_out():
    def whole(key, seconds):
        times = f"2026-01-01T09:0{key}:00Z", f"2026-01-01T09:0{key}:{seconds}Z"
        return {"transaction": key, "transaction_started": times[0], "transaction_ended": times[1]}

    rows = [whole("1", 30) | {"decision": word} for word in ("non-match", "match")]
    found = analyzed([*rows, whole("2", 10) | {"decision": "match"}], max_attempts=1)
    assert (found.times["verify"].count, found.times["verify"].undetermined) == (1, 1)
    assert "leaves out 1" in found.throughput.capacity_per_hour.caution


def test_scores_that_hardly_separate_are_not_called_distances():
    # Of 10,000 pairs, 5,950 are in the wrong order; of the second log's, all are.
    with pytest.raises(api.BiotrialError, match=r"hardly tell.*columns or labels") as stopped:
        analyzed(scored(range(100), range(10, 110)))
    assert "distance" not in str(stopped.value)
    with pytest.raises(api.BiotrialError, match="If they are distances"):
        analyzed(scored(range(100), range(100, 200)))


def test_names_sort_as_people_count():
    names = ["2.5", "10", "gate-2", "gate-10", "lobby"]
    rows = [{"mated": "yes", "decision": "match", "device": name} for name in names[::-1]]
    assert [*analyzed(rows).devices] == names
    gates = api.compare(sample_of(rows[1:3]))
    assert (gates.first.name, gates.second.name) == ("gate-2", "gate-10")
