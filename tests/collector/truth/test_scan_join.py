"""The join of scans to a gate's log, on cases that are counted by hand."""

import json
import random

import pandas as pd
import pytest
from gates import PASSAGES, clock, events, gate_log, rate, scan_log, write
from support import analyze_json, counts, run

from biotrial import api


def joined(folder, *options, gate=None, scans=None):
    return analyze_json(gate or gate_log(folder), "--truth", scans or scan_log(folder), *options)


def refusal(gate, scans, *options):
    result = run("analyze", gate, "--truth", scans, *options)
    assert result.exit_code == 1, result.stdout
    return " ".join(result.stderr.split())


def tallies(result):
    return [result["truth"][key] for key in ("joined", "unmatched_scans", "unmatched_events")]


@pytest.mark.parametrize("offset", [0, 17, -95.5, 598, -600])
def test_passages_become_transactions_whatever_the_offset(tmp_path, offset):
    result = joined(tmp_path, gate=gate_log(tmp_path, offset=offset))
    assert counts(result["verification"]["frr"]) == (3, 12)  # cy, ed and jo
    assert tallies(result) == [11, 1, 0]
    assert result["truth"]["devices"][""]["offset"] == pytest.approx(offset, abs=2)


def test_policies_replay_on_the_joined_transactions(tmp_path):
    assert counts(joined(tmp_path, "--max-attempts", 1)["verification"]["frr"]) == (5, 12)
    assert counts(joined(tmp_path, "--max-attempts", 2)["verification"]["frr"]) == (4, 12)
    assert counts(joined(tmp_path, "--time-limit", 6)["verification"]["frr"]) == (4, 12)


def test_the_order_of_rows_does_not_matter(tmp_path):
    expected = joined(tmp_path)
    for name in ("gate.csv", "scans.csv"):
        header, *rows = (tmp_path / name).read_text().splitlines()
        random.Random(1).shuffle(rows)
        write(tmp_path / name, header, [[row] for row in rows])
    assert joined(tmp_path, gate=tmp_path / "gate.csv", scans=tmp_path / "scans.csv") == expected


def test_an_event_after_a_missed_scan_is_not_given_to_the_person_before(tmp_path):
    came = sorted([*PASSAGES, (137, "unscanned", "--"), (470, "unscanned too", "+")])
    result = joined(tmp_path, gate=gate_log(tmp_path, came))
    assert counts(result["verification"]["frr"]) == (3, 12)
    assert tallies(result) == [11, 1, 3]


def test_an_exit_scan_ends_a_passage_and_gives_its_time(tmp_path):
    exits = [(at + 3 * len(marks) + 1, who, "exit") for at, who, marks in PASSAGES if who != "lou"]
    came = sorted([*PASSAGES, (442, "unscanned", "+")])  # when jo might have tried again
    gate, scans = gate_log(tmp_path, came, offset=-200), scan_log(tmp_path, more=exits)
    result = joined(tmp_path, gate=gate, scans=scans)
    assert counts(result["verification"]["frr"]) == (3, 12)
    times = result["times"]["verify"]
    assert (times["count"], times["mean"]) == (11, pytest.approx(56 / 11))


def test_the_window_ends_a_passage(tmp_path):
    result = joined(tmp_path, "--truth-window", 6)
    assert counts(result["verification"]["frr"]) == (4, 12)  # gus passed after 8 s
    assert tallies(result) == [11, 1, 2]


def test_a_double_read_is_one_passage(tmp_path):
    again = [(0.5, "ann", "entry"), (44, "bob", "entry"), (243, "flo", "entry")]
    result = joined(tmp_path, scans=scan_log(tmp_path, more=again))
    assert counts(result["verification"]["frr"]) == (3, 12)
    assert result["truth"]["double_reads"] == 3


def test_a_passage_that_the_log_does_not_cover_is_no_failure(tmp_path):
    before_and_after = [(-50, "early", "entry"), (600, "late", "entry"), (90_000, "next", "entry")]
    outage = [(700 + 23 * n, f"p{n}", "entry") for n in range(12)]
    came = [*PASSAGES, (1100, "max", "+")]
    scans = scan_log(tmp_path, came, more=before_and_after + outage)
    result = joined(tmp_path, gate=gate_log(tmp_path, came), scans=scans)
    assert counts(result["verification"]["frr"]) == (3, 13)
    assert (result["truth"]["unmatched_scans"], result["truth"]["failed_acquisitions"]) == (16, 1)


def test_a_log_of_successes_gives_no_error_rate(tmp_path):
    passes = [[time] for time, _, decision in events() if decision == "match"]
    result = joined(
        tmp_path, "--set", "decision=match", gate=write(tmp_path / "g.csv", "time", passes)
    )
    assert result["verification"]["frr"]["value"] is None
    assert result["verification"]["fta"]["value"] is None
    assert (result["truth"]["joined"], result["truth"]["failed_acquisitions"]) == (9, 0)


def bare_scans(folder, passages=PASSAGES):
    return write(folder / "bare.csv", "time,subject", [(clock(at), who) for at, who, _ in passages])


def test_mated_is_not_assumed(tmp_path):
    result = joined(tmp_path, scans=bare_scans(tmp_path))
    assert result["verification"]["frr"]["value"] is None
    assert counts(result["verification"]["rejection_rate"]) == (3, 12)
    assert "`mated`" in result["truth"]["notes"][0]
    told = joined(tmp_path, "--set", "mated=yes", scans=bare_scans(tmp_path))
    assert counts(told["verification"]["frr"]) == (3, 12)


def test_the_claim_tells_who_is_an_impostor(tmp_path):
    gate = write(tmp_path / "g.csv", "time,claimed,decision", events())
    assert rate(gate, "--truth", bare_scans(tmp_path)) == (3, 12)
    claims = [(at, {"cy": "ann", "di": "bob"}.get(who, who), said) for at, who, said in events()]
    gate = write(tmp_path / "g.csv", "time,claimed,decision", claims)
    result = joined(tmp_path, gate=gate, scans=bare_scans(tmp_path))["verification"]
    assert counts(result["far"]) == (1, 2)
    assert (*counts(result["frr"]), result["frr"]["undetermined"]) == (1, 10, 1)  # ed made no claim


def hikvision(folder, offset=0, mistaken=()):
    entries = [
        {
            "major": 5,
            "minor": 75 if said == "match" else 76,
            "time": at,
            "serialNo": n,
            "cardReaderNo": 1,
        }
        | ({"employeeNoString": dict(mistaken).get(who, who)} if said == "match" else {})
        for n, (at, who, said) in enumerate(events(offset=offset), 1)
    ]
    (path := folder / "events.json").write_text(json.dumps({"AcsEvent": {"InfoList": entries}}))
    return path


def test_a_search_counts_a_wrong_identity_and_a_stranger_let_in(tmp_path):
    rows = [(clock(at), who, "no" if who in ("cy", "hal") else "yes") for at, who, _ in PASSAGES]
    scans = write(tmp_path / "s.csv", "Scan time,Wristband,Enrolled", rows)
    gate = hikvision(tmp_path, offset=-310, mistaken={"di": "ann", "hal": "bob"})
    result = joined(tmp_path, gate=gate, scans=scans)["identification"]
    assert counts(result["fnir"]) == (3, 10)  # di, ed and jo
    assert counts(result["fpir"]) == (1, 2)


def test_searches_are_mated_only_if_the_gate_has_named_everyone(tmp_path):
    result = joined(tmp_path, gate=hikvision(tmp_path), scans=bare_scans(tmp_path))
    assert result["identification"]["fnir"]["value"] is None
    again = [
        (at, {"cy": "ann", "ed": "bob", "jo": "di"}.get(who, who), 0) for at, who, _ in PASSAGES
    ]
    result = joined(tmp_path, gate=hikvision(tmp_path), scans=bare_scans(tmp_path, again))
    assert counts(result["identification"]["fnir"]) == (3, 12)


def test_two_names_for_each_person_are_refused(tmp_path):
    bands = [(at, f"band-{who}", marks) for at, who, marks in PASSAGES]
    assert "no person's name in common" in refusal(hikvision(tmp_path), scan_log(tmp_path, bands))


def test_a_card_after_failures_is_a_rejection_and_a_card_alone_is_no_failure(tmp_path):
    rows = [(at, "verify", said, "") for at, _, said in events()]
    rows += [(clock(at), "fallback", "", "accept") for at in (160, 443)]
    result = joined(tmp_path, gate=write(tmp_path / "g.csv", "time,kind,decision,outcome", rows))
    assert counts(result["verification"]["frr"]) == (2, 11)
    assert result["counts"]["kinds"]["fallback"] == 2


def test_a_log_that_has_transactions_of_its_own(tmp_path):
    rows = [(f"t{ord(who[0])}", at, said) for at, who, said in events(offset=77)]
    gate = write(tmp_path / "g.csv", "transaction,time,decision", rows)
    assert rate(gate, "--truth", scan_log(tmp_path)) == (3, 12)


def test_factors_of_both_files_and_of_the_exit_scan_make_groups(tmp_path):
    rows = [
        (clock(at), who, "in", "yes", "yes" if who < "e" else "no", "") for at, who, _ in PASSAGES
    ]
    rows += [
        (clock(at + 12), who, "out", "", "", "good" if "+" in m else "bad")
        for at, who, m in PASSAGES
    ]
    scans = write(tmp_path / "s.csv", "time,badge,direction,mated,glasses,mood", rows)
    groups = joined(tmp_path, "--by", "glasses", "--by", "mood", "--set", "light=dim", scans=scans)[
        "groups"
    ]
    assert counts(groups["glasses"]["yes"]["verification"]["frr"]) == (1, 4)
    assert counts(groups["mood"]["bad"]["verification"]["frr"]) == (3, 3)


def on_devices(folder, gates, lanes):
    gate = [
        (name, at, said) for n, name in enumerate(gates) for at, _, said in events(offset=100 * n)
    ]
    scans = [(name, clock(at), who, "yes") for name in lanes for at, who, _ in PASSAGES]
    return (
        write(folder / "g.csv", "device,time,decision", gate),
        write(folder / "s.csv", "lane,time,subject,mated", scans),
    )


@pytest.mark.parametrize(
    ("gates", "lanes", "passages"),
    [
        (["a"], [""], 12),
        ([""], ["a"], 12),
        (["Gate-1", "b"], ["gate 1", "b"], 24),
        (["a"], ["a", "b"], 12),
    ],
)
def test_devices_that_agree(tmp_path, gates, lanes, passages):
    gate, scans = on_devices(tmp_path, gates, lanes)
    assert rate(gate, "--truth", scans) == (passages // 4, passages)


@pytest.mark.parametrize(
    ("gates", "lanes", "cause"),
    [
        (["a", "b"], [""], "the scans name no device"),
        ([""], ["a", "b"], "the log names no device"),
        (["a"], ["north"], "'north', where the log has 'a'"),
        (["a", "b"], ["a", "c"], "'c', where the log has 'b'"),
    ],
)
def test_devices_that_do_not_agree(tmp_path, gates, lanes, cause):
    assert cause in refusal(*on_devices(tmp_path, gates, lanes))


def test_scans_of_another_day_or_too_few_are_refused(tmp_path):
    gate = gate_log(tmp_path, offset=200)
    assert "another day" in refusal(
        gate_log(tmp_path, offset=86_400, name="g.csv"), scan_log(tmp_path)
    )
    assert "too few" in refusal(gate, scan_log(tmp_path, PASSAGES[:2]))


def test_a_metronome_is_refused_until_the_offset_is_stated(tmp_path):
    came = [(10 * n, f"p{n}", "-" if n % 10 == 3 else "+") for n in range(200)]
    gate, scans = gate_log(tmp_path, came, offset=130), scan_log(tmp_path, came)
    assert "--truth-offset" in refusal(gate, scans)
    assert rate(gate, "--truth", scans, "--truth-offset", 130) == (20, 200)


@pytest.mark.parametrize(
    "options", [("--truth-window", 0), ("--truth-window", "nan"), ("--truth-offset", "inf")]
)
def test_senseless_options_are_wrong_usage(tmp_path, options):
    assert (
        run("analyze", gate_log(tmp_path), "--truth", scan_log(tmp_path), *options).exit_code == 2
    )
    assert run("analyze", gate_log(tmp_path), options[0], 5).exit_code == 2


def test_the_screen_the_report_and_the_list_say_what_joined(tmp_path):
    came = sorted([*PASSAGES, (137, "unscanned", "+")])
    named = [(at, "=ed" if who == "ed" else who, marks) for at, who, marks in PASSAGES]
    sources = gate_log(tmp_path, came, offset=-60), "--truth", scan_log(tmp_path, named)
    screen = " ".join(run("analyze", *sources).stdout.split())
    assert "11 passages joined to 16 events" in screen
    assert "59.0 s behind" in screen
    assert run("unmatched", *sources).stdout.splitlines()[1:] == [
        "event,,2026-03-02T09:01:19.000000Z,,in no passage",
        'entry,,2026-03-02T09:02:38.000000Z,\'=ed,"with no event, counted as failed acquisitions"',
    ]
    assert run("report", *sources, "-o", tmp_path / "r.html").exit_code == 0
    page = (tmp_path / "r.html").read_text()
    assert "Ground truth from scans" in page
    assert "--truth scans.csv" in page


def test_data_frames(tmp_path):
    gate, scans = (
        pd.read_csv(p, parse_dates=["time"]) for p in (gate_log(tmp_path), scan_log(tmp_path))
    )
    analysis = api.analyze(gate, truth=scans)
    assert (analysis.verification.frr.errors, analysis.truth.joined) == (3, 11)
    assert analysis.truth.unmatched_frame()["subject"].tolist() == ["ed"]


@pytest.mark.parametrize("headway", [10, 60])
def test_a_few_regular_scans_will_do_where_the_clocks_agree(tmp_path, headway):
    came = [(headway * n, f"p{n}", marks) for n, marks in enumerate(["+", "-+", "", "--", "+"])]
    assert rate(gate_log(tmp_path, came), "--truth", scan_log(tmp_path, came)) == (2, 5)


def test_an_event_in_no_passage_is_no_genuine_transaction_by_itself(tmp_path):
    gate = gate_log(tmp_path, sorted([*PASSAGES, (470, "unscanned", "--+")]))
    assert rate(gate, "--truth", bare_scans(tmp_path), "--set", "mated=yes") == (3, 12)


def test_a_log_too_busy_for_one_lane_is_refused(tmp_path):
    crowd = [(0, f"p{n}", "+") for n in range(400)]
    assert "300 events in a minute" in refusal(gate_log(tmp_path, crowd), scan_log(tmp_path, crowd))


def test_fta_needs_a_log_that_can_show_a_failed_acquisition(tmp_path):
    result = joined(tmp_path)["verification"]
    assert result["fta"]["value"] is None
    assert "acquired samples" not in (result["frr"].get("caution") or "")  # ed is counted
    rows = [(time, "acquired", said) for time, _, said in events()]
    gate = write(tmp_path / "g.csv", "time,acquisition,decision", rows)
    assert rate(gate, "--truth", scan_log(tmp_path), figure="verification.fta") == (1, 17)


def limited(folder):
    (folder / "plan.toml").write_text("[policy]\nmax_attempts = 3\n")
    return "--plan", folder / "plan.toml"


def test_a_stated_limit_ends_a_passage(tmp_path):
    gate = gate_log(tmp_path, sorted([*PASSAGES, (76, "just when cy might go on", "-+")]))
    result = joined(tmp_path, *limited(tmp_path), gate=gate)
    found = result["verification"]
    assert counts(found["frr"]) == counts(found["by_attempts"][-1]["frr"]) == (3, 12)
    assert (tallies(result), found["mismatches"]) == ([11, 1, 2], 0)


@pytest.mark.parametrize("names_accepts", [False, True])
def test_the_retries_of_unscanned_people_are_no_rejections(tmp_path, names_accepts):
    came = sorted([*PASSAGES, (190, "x", "--+"), (350, "y", "---"), (470, "z", "-+")])
    rows = [(at, who * (names_accepts and said == "match"), said) for at, who, said in events(came)]
    gate = write(tmp_path / "g.csv", "time,subject,decision", rows)
    result = joined(tmp_path, *limited(tmp_path), "--set", "mated=yes", gate=gate)
    assert counts(result["verification"]["frr"]) == (3, 12)
    assert counts(result["verification"]["rejection_rate"]) == (4, 15)
    assert "as 3 transactions" in " ".join(result["truth"]["notes"])


def test_stating_the_limit_in_force_keeps_the_time_to_the_exit(tmp_path):
    exits = [(at + 12, who, "exit") for at, who, _ in PASSAGES]
    options, scans = limited(tmp_path), scan_log(tmp_path, more=exits)
    for stated in (), ("--max-attempts", 3):
        assert joined(tmp_path, *options, *stated, scans=scans)["times"]["verify"]["mean"] == 12
