"""What must hold of every measure in the table, so that a new one is tested too."""

import json
import re

import pytest
from reports import html_report
from support import WORKED_EXAMPLE, run

from biotrial import api
from biotrial.analysis.measures.measure import DETAIL, SCREEN
from biotrial.analysis.measures.rates import GENUINE_OR_UNKNOWN, MATED, NON_MATED
from biotrial.analysis.measures.table import MEASURES, SITE, TIMES, listed, measure_at, repeats
from biotrial.analysis.report.document import Table
from biotrial.analysis.report.site_screen import site_screen
from biotrial.analysis.serialize import figures_in

RATES = [each for each in MEASURES.values() if not (each.naming or each.optional)]
each_rate = pytest.mark.parametrize("measure", RATES, ids=lambda each: each.key)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Every kind of transaction. Mated ones are made by 6 people, and non-mated ones by 4."""
    rows = ["kind,subject,claimed,mated,attack,acquisition,decision,score,candidates,duration"]
    for who in "ABCDEF":
        score, decision = (0.3, "non-match") if who == "A" else (0.9, "match")
        rows += [f"enrol,{who},,,,acquired,,,,5", f"verify,{who},{who},yes,,failed,,,,2"]
        rows += [f"verify,{who},{who},yes,,acquired,{decision},{score},,2"] * 2
        rows += [f"identify,{who},,yes,,acquired,match,,B:0.9,3"]
    for who in "WXYZ":
        rows += [f"verify,{who},A,no,,acquired,non-match,0.4,,2"]
        rows += [f"identify,{who},,no,,acquired,match,,B:0.8,3"]
    rows += ["verify,W,A,,mask,acquired,match,0.9,,2"]
    detected = [
        ",attack,0.9" if "W" in row or "enrol,A" in row else ",bona fide,0.2" for row in rows
    ]
    rows = [rows[0] + ",pad_decision,pad_score", *map(str.__add__, rows[1:], detected[1:])]
    path = tmp_path_factory.mktemp("table") / "log.csv"
    path.write_text("\n".join(rows))
    return path


@pytest.fixture(scope="module")
def analysis(log):
    return api.analyze(log, at_fmr=[0.25])


def test_every_figure_is_declared_under_a_name_of_its_own(analysis):
    paths = [path for path, _ in figures_in(analysis) if not path.startswith("throughput.")]
    assert len({measure_at(path).name for path in paths}) == len(paths)
    assert {each.key for each in RATES} <= set(paths)
    for each in (*MEASURES.values(), *TIMES.values(), *SITE):
        assert each.meaning
        assert {*each.instead_of, each.usually} - {""} <= MEASURES.keys()


@each_rate
def test_a_rate_agrees_with_its_counts_and_its_trials(measure, analysis):
    figure = measure.of(analysis)
    assert 0 <= figure.low <= figure.value <= figure.high <= 1
    if figure.trials is not None:
        assert figure.value == pytest.approx(figure.errors / figure.trials)
        people = {MATED: 6, GENUINE_OR_UNKNOWN: 6, NON_MATED: 4}.get(measure.trials, 1)
        assert figure.trials % people == 0


@each_rate
def test_with_none_of_its_trials_a_rate_is_not_measurable(measure, log):
    others = {MATED: {"mated": "no"}, NON_MATED: {"mated": "yes"}}.get(measure.trials)
    kind = "verify" if measure.kind.word == "enrol" else "enrol"
    if measure.key in ("pad.bpcer", "pad.bpnrr"):
        others = {"attack": "mask"}
    figure = measure.of(api.analyze(log, where=others or {"kind": kind}))
    assert (figure.value, bool(figure.reason)) == (None, True)


@each_rate
def test_every_rate_takes_a_limit_on_its_worse_side(measure, log, analysis):
    (verdict,) = api.analyze(log, require={measure.key: 0.5}).requirements
    assert verdict.estimate.value == measure.of(analysis).value
    assert verdict.side == ("minimum" if measure.higher_is_better else "maximum")


def test_every_view_lists_every_measure(log, analysis, tmp_path):
    screen = run("analyze", log, "--detail", "--at-fmr", 0.25).stdout
    page = html_report(tmp_path, log, "--at-fmr", 0.25)
    for each in listed(analysis, DETAIL):
        assert each.name in screen
        assert each.member or repeats(each, analysis) or each.name in page.text


def test_every_view_of_a_site_gives_a_measure_one_name(tmp_path):
    site = tmp_path / "site.db"
    run("simulate-site", site, "--devices", 2, "--days", 3, "--per-day", 100)
    screen = site_screen(api.monitor(site), width=200)
    table = next(b for part in screen.sections for b in part.blocks if isinstance(b, Table))
    names = [each.name for each in SITE if SCREEN in each.shown]
    assert table.headings[2:] == names
    report = html_report(tmp_path, site, "--period", "1d").text
    left_out = {"Tries", "Per hour in use", "Busy", "Busy at peak"}
    assert {name for name in names if name not in report} <= left_out


def test_only_the_command_line_is_given_its_advice(tmp_path):
    log = tmp_path / "scores.csv"
    log.write_text("mated,score\nyes,0.9\nyes,0.8\nno,0.1\nno,0.2\n")
    assert "give --threshold" in " ".join(run("analyze", log).stdout.split())
    frr = json.loads(run("analyze", log, "--json").stdout)["verification"]["frr"]
    assert "give --threshold" in frr["reason"]
    text = html_report(tmp_path, log).text
    assert "has no decisions" in text
    assert not re.search("--[a-z]", text)


def test_a_report_spells_the_command_that_reproduces_it(tmp_path):
    options = ["--count-fta", "--max-attempts", 2, "--similarity", "--title", "A b"]
    text = html_report(tmp_path, WORKED_EXAMPLE, *options, "--where", "subject!=D").text
    assert (
        "biotrial report SOURCE -o FILE --where 'subject!=WITHHELD' --max-attempts 2 --count-fta "
        "--title 'A b' --similarity"
    ) in text
