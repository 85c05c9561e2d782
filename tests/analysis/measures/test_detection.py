import io
import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from logs import sample_of, tally
from reports import html_report
from support import ROOT, analyze_json, counts, run

from biotrial import api

PAD = ROOT / "tests" / "data" / "cases" / "lab" / "pad.csv"
SCORED = '[pad]\nhigher = "attack"\nthreshold = 0.5'


def presented(word, times=1, attack="", **more):
    """By so many people. An empty `word` is a blank cell."""
    row = {"attack": attack, "pad_decision": word, "acquisition": "acquired", "decision": "match"}
    return [row | {"subject": f"S{n}", "claimed": f"S{n}"} | more for n in range(times)]


def scored(scores, attack="", **more):
    return [presented("", attack=attack, pad_score=each, **more)[0] for each in scores]


def pad_of(rows, plan=""):
    return api.analyze(sample_of(rows, plan)).pad


def saved(rows, folder):
    pd.DataFrame(rows).to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def test_the_lab_case():
    found = analyze_json(PAD)
    pad = found["pad"]
    assert (counts(pad["apcer"]["silicone"]), counts(pad["bpcer"])) == ((2, 3), (1, 2))
    assert (counts(pad["apnrr"]["silicone"]), counts(pad["bpnrr"])) == ((0, 3), (0, 2))
    assert counts(found["attacks"]["silicone"]) == (1, 3)
    assert pad["higher"] == "attack"  # as its decisions show


def test_non_responses_stay_in_the_denominators_and_failed_acquisitions_are_such():
    failed = {"acquisition": "failed", "decision": ""}
    rows = presented("bona fide", 5) + presented("attack", 2) + presented("no response")
    rows += presented("", 2, **failed) + presented("attack", **failed)
    rows += presented("bona fide", 1, "mask") + presented("", 3, "mask", **failed)
    found = pad_of(rows + presented("", 2, "photo", **failed))
    assert (tally(found.bpcer), tally(found.bpnrr)) == ((3, 0, 11), (3, 0, 11))
    assert (tally(found.apcer["mask"]), tally(found.apnrr["mask"])) == ((1, 0, 4), (3, 0, 4))
    assert (tally(found.apcer["photo"]), tally(found.apnrr["photo"])) == ((0, 0, 2), (2, 0, 2))


def test_presentations_are_counted_and_not_transactions():
    words = ("attack", "attack", "bona fide")
    rows = [presented(word, 1, "mask", transaction="T")[0] for word in words]
    assert tally(pad_of(rows).apcer["mask"]) == (1, 0, 3)


def test_a_blank_is_undetermined_and_blanks_alone_give_no_figure():
    rows = presented("attack", 3, "mask") + presented("", 1, "mask") + presented("", 4)
    found = pad_of(rows + presented("", acquisition="failed", decision=""))
    apcer = found.apcer["mask"]
    assert (apcer.value, apcer.at_least, apcer.at_most) == (None, 0, 0.25)
    assert (found.bpcer.measurable, found.bpnrr.measurable) == (False, False)


def test_only_what_met_a_detector_is_counted():
    rows = presented("bona fide", 3, device="a") + presented("attack", device="a")
    rows += presented("", 9, device="b") + presented("", 2, "mask", device="b")
    enrolments = {"kind": "enrol", "claimed": "", "decision": ""}
    found = pad_of(rows + presented("", 5, device="a", **enrolments))
    assert (tally(found.bpcer), "leaves out" in found.bpcer.caution) == ((1, 0, 4), True)
    assert (found.apcer["mask"].measurable, found.worst.apcer.measurable) == (False, False)
    rows += presented("bona fide", 2, "mask", device="a", **enrolments)
    assert tally(pad_of(rows).apcer["mask"]) == (2, 0, 2)


def test_a_log_of_successes_gives_no_rate(tmp_path):
    rows = [{"subject": who, "pad_decision": "bona fide"} for who in "ABC"]
    found = analyze_json(saved(rows, tmp_path), "--set", "decision=match")["pad"]
    assert "successes only" in found["bpcer"]["reason"]


@pytest.mark.parametrize("rows_with_words", ["ab", "b"])
def test_several_matchers_do_not_double_the_presentations(rows_with_words):
    rows = [
        presented(word * (matcher in rows_with_words), transaction=f"T{n}", attempt=1)[0]
        | {"matcher": matcher}
        for n, word in enumerate(["attack", "bona fide", "bona fide"])
        for matcher in "ab"
    ]
    found = api.analyze(sample_of(rows), require=["bpcer=50%,judge=estimate"])
    assert tally(found.pad.bpcer) == (1, 0, 3)
    assert [each.verdict for each in found.requirements] == ["met"]


def test_scores_alone_need_a_direction_and_a_threshold(tmp_path):
    log = saved(scored([0.1, 0.2, 0.5, 0.7]) + scored([0.5, 0.9, 0.95], "mask"), tmp_path)
    assert "--pad-threshold" in analyze_json(log)["pad"]["bpcer"]["reason"]
    found = analyze_json(log, "--pad-threshold", 0.5)["pad"]
    assert "--pad-higher" in found["bpcer"]["reason"] == found["eer"]["reason"]
    for higher, flagged, missed in (("attack", 1, 1), ("Bona-Fide", 2, 3)):
        found = analyze_json(log, "--pad-threshold", 0.5, "--pad-higher", higher)["pad"]
        assert (found["bpcer"]["errors"], found["apcer"]["mask"]["errors"]) == (flagged, missed)
    assert run("analyze", log, "--pad-higher", "up").exit_code == 2
    assert run("analyze", log, "--pad-threshold", "nan").exit_code == 2


def test_scores_with_no_acquisitions_cannot_show_a_non_response(tmp_path):
    rows = [{"subject": "A", "claimed": "A", "decision": "match", "pad_score": 0.1}]
    found = api.analyze(saved(rows, tmp_path), pad_higher="attack", pad_threshold=0.5).pad
    assert (found.bpcer.value, found.bpnrr.measurable) == (0, False)


def test_the_plans_threshold_fills_blanks_and_the_option_overrules_decisions(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text("[pad]\nthreshold = 0.15")
    assert counts(analyze_json(PAD, "--plan", plan)["pad"]["apcer"]["silicone"]) == (2, 3)
    assert counts(analyze_json(PAD, "--pad-threshold", 0.15)["pad"]["apcer"]["silicone"]) == (0, 3)
    found = analyze_json(PAD, "--pad-threshold", 0.15, "--pad-higher", "bona fide")["pad"]
    assert "contradicts" in found["bpcer"]["reason"]


def test_each_device_has_its_own_scale(tmp_path):
    rows = scored([0.1, 0.6], device="a") + scored([0.9], "mask", device="a")
    rows += scored([90, 80], device="b") + scored([60, 10], "mask", device="b")
    own = '\n[devices.b.pad]\nhigher = "bona fide"\nthreshold = 50'
    found = api.analyze(sample_of(rows, SCORED + own))
    assert (tally(found.pad.bpcer), tally(found.pad.apcer["mask"])) == ((1, 0, 4), (1, 0, 3))
    assert (found.pad.eer.measurable, found.devices["b"].pad.eer.value) == (False, 0)
    options = ["--pad-threshold", 0.5, "--pad-higher", "attack"]
    assert "different scales" in run("analyze", saved(rows, tmp_path), *options).stderr


def test_a_direction_at_odds_with_the_truth_is_pointed_out():
    found = pad_of(scored([0.9] * 10) + scored([0.1] * 10, "mask"), SCORED)
    assert "check which is higher" in found.bpcer.caution


@pytest.fixture
def one_bad_device(tmp_path):
    rows = []
    for device in ("a", "b", "c", "d"):
        bad = device == "c"
        rows += presented("bona fide", 6, device=device)
        rows += presented("attack", 5, "photo", device=device, decision="non-match")
        rows += presented(
            "bona fide" if bad else "attack",
            5,
            "mask",
            device=device,
            decision="match" if bad else "non-match",
        )
    return saved(rows, tmp_path)


def test_the_headline_is_the_worst_species_on_the_worst_device(one_bad_device, tmp_path):
    found = analyze_json(one_bad_device, "--by", "subject")
    assert found["attacks"]["mask"]["value"] == 0.25
    for figures, attacks in ((found, 5), (found["groups"]["subject"]["S1"], 1)):
        for worst, key in ((figures["worst_attack"], "iapar"), (figures["pad"]["worst"], "apcer")):
            assert (worst["species"], worst["device"]) == ("mask", "c")
            assert counts(worst[key]) == (attacks, attacks)
    assert "Worst APCER: mask on c" in run("analyze", one_bad_device).stdout
    first_page = html_report(tmp_path, one_bad_device).text.partition("The test")[0]
    assert "(mask on c), 5 (100%) were accepted" in first_page
    assert "(mask on c), 5 (100%) were taken for a real person" in first_page


def test_the_headline_is_of_one_matcher():
    rows = [
        presented("", 1, "mask", transaction=f"T{n}", attempt=1, matcher=matcher)[0]
        | {"decision": "match" if matcher == "lax" else "non-match"}
        for n in range(3)
        for matcher in ("lax", "strict")
    ]
    worst = api.analyze(sample_of(rows)).worst_attack
    assert (worst.matcher, tally(worst.iapar)) == ("lax", (3, 0, 3))


def test_requirements_and_comparisons_take_them(one_bad_device):
    def failing(requirement):
        found = api.analyze(one_bad_device, require=[f"{requirement},judge=estimate"]).requirements
        return len(found), [(v.figure, v.device) for v in found if v.verdict != "met"]

    assert failing("apcer=10%") == (8, [("pad.apcer.mask", "c")])
    assert failing("apcer.Photo=10%") == failing("bpcer=1%") == (4, [])
    assert len(failing("apcer.wax=10%")[1]) == 4
    compared = json.loads(run("compare", one_bad_device, "--between", "c", "a", "--json").stdout)
    difference = compared["figures"]["pad.apcer.mask"]["difference"]
    assert (difference["value"], "paired" in difference["method"]) == (1, True)


@pytest.mark.parametrize("seed", range(12))
def test_the_curve_and_its_points_agree_with_a_plain_loop(seed, tmp_path):
    random, sign = np.random.default_rng(seed), (-1) ** seed
    sides = {
        name: [None if random.random() < 0.1 else int(x) for x in random.normal(mean, 4, size)]
        for name, mean, size in (("", 0, 40), ("mask", 4 * sign, 25), ("photo", 8 * sign, 30))
    }
    rows = [
        presented("no response" * (score is None), 1, name, pad_score=score)[0]
        for name, scores in sides.items()
        for score in scores
    ]

    def rates(threshold):
        """BPCER, and the APCER of each curve."""
        flagged = {
            name: [sign * score > sign * threshold for score in own if score is not None]
            for name, own in sides.items()
        }
        apcer = {n: Fraction(flagged[n].count(False), len(sides[n])) for n in ("mask", "photo")}
        return Fraction(sum(flagged[""]), 40), apcer | {"(worst)": max(apcer.values())}

    log, higher = saved(rows, tmp_path), "attack" if sign > 0 else "bona fide"
    curve = pd.read_csv(io.StringIO(run("curve", log, "--pad", "--pad-higher", higher).stdout))
    for point in curve.itertuples():
        bpcer, apcer = rates(point.threshold)
        assert (point.bpcer, point.apcer) == pytest.approx((bpcer, apcer[point.species]))
    everywhere = [rates(threshold) for threshold in range(-40, 40)]
    assert len(curve[curve.species == "(worst)"].drop_duplicates(["apcer", "bpcer"])) == len(
        {(bpcer, apcer["(worst)"]) for bpcer, apcer in everywhere}
    )
    found = api.analyze(log, pad_higher=higher).pad
    for name, points in (*found.by_species.items(), ("(worst)", found)):
        for key, target in (("bpcer10", "0.1"), ("bpcer20", "0.05"), ("bpcer100", "0.01")):
            lowest = min(bpcer for bpcer, apcer in everywhere if apcer[name] <= Fraction(target))
            figure = getattr(points, key)
            assert figure.value == pytest.approx(lowest)
            assert rates(figure.threshold)[1][name] <= Fraction(target)
        pairs = [sorted((bpcer, apcer[name])) for bpcer, apcer in everywhere]
        assert (
            max(low for low, _ in pairs) / 2 <= points.eer.value <= min(h for _, h in pairs) + 1e-9
        )


def test_the_chart_and_the_report(tmp_path):
    random = np.random.default_rng(0)
    rows = scored(random.normal(0.2, 0.2, 40))
    rows += scored(random.normal(0.6, 0.2, 30), "mask") + scored(random.normal(1, 0.2, 30), "=cmd")
    log, options = saved(rows, tmp_path), ["--pad-higher", "attack", "--pad-threshold", 0.5]
    page = html_report(tmp_path, log, *options)
    for words in (
        "(DET) of the attack detector",
        "BPCER at APCER 5%",
        "30107-3",
        "--pad-higher attack",
    ):
        assert words in page.text
    axes = api.plot("det-pad", log, pad_higher="attack").axes[0]
    assert ("APCER" in axes.get_xlabel(), len(axes.lines)) == (True, 4)
    assert '"\'=cmd"' in run("curve", log, "--pad", "--points", 10, *options).stdout


def test_a_test_of_a_detector_alone_gets_the_scenario_report(tmp_path):
    rows = [{"attack": attack, "pad_decision": "attack"} for attack in ("", "mask")]
    assert api.report(saved(rows, tmp_path), output=tmp_path / "report.html").kind == "scenario"
