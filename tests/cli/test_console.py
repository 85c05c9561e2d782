import asyncio
import json
import sqlite3

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from operating import PLAN, key_presses, make_trial, operating, stored
from serving import query
from support import analyze_json, counts, run
from textual.events import Key

from biotrial import api
from biotrial.cli.console import settle, views
from biotrial.cli.console.app import ConsoleApp
from biotrial.collector.session import outbox
from biotrial.collector.session.operator_session import OperatorSession
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.errors import BiotrialError

ENROLLED = "mated = 2\nenrol = false"


def on_screen(trial, scenario, **options):
    """Run `scenario(app, press, screen)` against the real screen at 80×24."""

    async def go():
        with OperatorSession(trial, who="tester") as session:
            app = ConsoleApp(session, **options)
            async with app.run_test(size=(80, 24)) as pilot:

                async def press(script):
                    for key in key_presses(script):
                        app.post_message(Key(key, " " if key == "space" else None))
                    await pilot.pause()

                def screen():
                    strips = app.screen._compositor.render_strips()
                    return "\n".join(strip.text for strip in strips)

                await scenario(app, press, screen)
            assert session.outbox.drained(20)
            assert not session.outbox.refused

    asyncio.run(go())


async def until(condition):
    """The outbox's thread tells the screen in its own time."""
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_a_whole_small_trial(tmp_path):
    trial = make_trial(tmp_path, schedule="subjects = 4\nmated = 2\nnon_mated = 1")

    async def scenario(app, press, screen):
        assert "Scan a badge" in screen()
        await press("S1 enter")
        assert "Enrol them as S1" in screen()
        await press("space m  space 0.9 m  space f 1 space n space m")
        assert "wait for others" in screen()
        await press("s2 enter space f 2 space m  space n space n space n  space m")
        assert "SOMEONE ELSE: S1" in screen()
        await press("space n space n space 0.6 m")
        assert "finished the trial" in screen()
        await press("S3 enter space f space f enter")
        assert "Failed to enrol on gate" in screen()
        await press("ctrl+a 1 space m  space n escape 1  space m  space n space n space n")
        await press("S1 enter space n space n space n  ctrl+n wiped enter")
        assert "mated rejected 2/6" in screen()
        await press("ctrl+t")
        assert "2/6" not in screen()
        await until(lambda: "all saved" in screen())

    on_screen(trial, scenario)
    figures = analyze_json(trial)
    assert counts(figures["enrolment"]["fte"]) == (1, 4)
    assert counts(figures["verification"]["frr"]) == (2, 6)
    assert counts(figures["verification"]["far"]) == (1, 3)
    assert counts(figures["verification"]["fta"]) == (1, 19)
    assert figures["times"]["verify"]["count"] == 6
    progress = api.status(trial)
    assert (progress.complete, progress.owing, progress.open_transactions) == (4, [], 0)
    assert stored(trial, "reason", "score")[1:4] == [
        ("accept", ["0.9"]),
        ("accept", ["wet finger", "", ""]),
        ("accept", ["too slow", ""]),
    ]
    with read_trial(trial) as database:
        assert database.value("SELECT text FROM diary WHERE transaction_id NOT NULL") == "wiped"


def test_during_an_import_what_is_shown_is_on_disk(tmp_path):
    trial = make_trial(tmp_path, schedule=ENROLLED)

    async def scenario(app, press, screen):
        with write_trial(trial) as importer, importer.writing():
            await press("S1 enter space n space m  space m  S2 enter space m  S1 enter")
            assert "finished the trial" in screen()
            assert "all saved" in screen()
            assert query(f"{trial}.inbox", "SELECT count(*) FROM attempts") == [(4,)]

    on_screen(trial, scenario)
    assert [attempts for _, attempts in stored(trial, "decision")] == [
        ["non-match", "match"],
        ["match"],
        ["match"],
    ]


def test_markup_stays_text_and_blind_stays_blind(tmp_path):
    plan = 'name = "[b]\\u001b[2J"\n' + PLAN.replace("devices.gate", 'devices."[/red]"')
    trial = make_trial(tmp_path, schedule=ENROLLED, crew="[/]S1", plan=plan)

    async def scenario(app, press, screen):
        await press("S1 enter space m ctrl+t")
        assert all(text in screen() for text in ("[b]\\x1b[2J", "At [/red]", "[/]S1", "blind"))
        assert "0/1" not in screen()

    on_screen(trial, scenario, blind=True)


def test_a_wrong_key_is_undone_and_the_attempt_keeps_its_time(tmp_path):
    trial = make_trial(tmp_path, schedule=ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space m ctrl+z n space n space n")
    assert stored(trial, "number", "decision") == [
        ("reject", ["1 non-match", "2 non-match", "3 non-match"])
    ]
    assert analyze_json(trial)["times"]["verify"]["mean"] == 7  # seven keys after the first


def test_a_late_undo_leaves_the_time_out(tmp_path):
    trial = make_trial(tmp_path, "time_limit = 10", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space m")
        operator.wait(60)
        operator.press("ctrl+z n")
        operator.wait(1)
        operator.press("space m")
    assert stored(trial, "decision") == [("accept", ["non-match", "match"])]
    assert analyze_json(trial)["times"]["verify"]["count"] == 0


def test_the_time_limit_ends_a_transaction(tmp_path):
    trial = make_trial(tmp_path, "time_limit = 10", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space n")
        operator.wait(60)
        operator.press("space")
        operator.wait(60)
        assert "TIME IS UP" in views.banner(operator.keys)[1].plain
        operator.press("m")
    assert stored(trial, "decision") == [("timeout", ["non-match"]), ("timeout", ["match"])]
    assert analyze_json(trial)["times"]["verify"]["mean"] == (10 + 61) / 2


def test_every_attempt_is_taken_and_an_accept_stands(tmp_path):
    trial = make_trial(tmp_path, "all_attempts = true", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space 0.6 m space 0.2 n space 0.9 m  space 0,7 m escape 1")
    assert stored(trial, "score") == [("accept", ["0.6", "0.2", "0.9"]), ("accept", ["0.7"])]


@pytest.mark.parametrize(
    ("keys", "outcomes", "frr"),
    [
        ("1 enter space m", ["accept"], {"value": 0.0}),
        ("2 enter", [""], {"value": None, "undetermined": 1}),
        ("3 enter", ["abandoned"], {"value": 1.0}),
        ("4 enter", [], None),
    ],
)
def test_after_a_crash(tmp_path, keys, outcomes, frr):
    trial = make_trial(tmp_path, "time_limit = 30", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space m ctrl+z n space")
    with operating(trial) as operator:
        operator.press("P-7K3M-2XD3 enter escape", gap=0.01)  # a scan chooses nothing
    assert api.status(trial).open_transactions == 1
    with operating(trial) as operator:
        operator.wait(3600)
        operator.press(keys)
    assert [outcome for outcome, _ in stored(trial)] == outcomes
    assert api.status(trial).open_transactions == 0
    if frr:
        assert analyze_json(trial)["verification"]["frr"].items() >= frr.items()


def test_slips_and_stray_scans_record_nothing(tmp_path):
    trial = make_trial(tmp_path, schedule=ENROLLED, crew="S1 S20")
    with operating(trial) as operator:
        operator.press("space m escape S1 enter space m m space")
        operator.press("P-FMN2-MMMM enter", gap=0.01)
        operator.press("1.2.3 n n space m")
        operator.press("S2 enter")
        assert operator.session.person.pseudonym == "S1"  # S2 is not S20
        operator.press("escape S9 enter space m")
    assert stored(trial, "decision", "score") == [
        ("accept", ["match"]),
        ("accept", ["non-match", "match"]),
    ]


def test_it_warns_of_consent_enrolment_and_an_early_return(tmp_path):
    trial = make_trial(tmp_path, schedule="visits = 2")
    api.recruit(trial, "S4")
    with operating(trial) as operator:
        operator.press("S4 enter")
        operator.press("1011 enter", gap=0.01)
        assert "no consent" in operator.keys.prompt.title
        operator.press("3 enter tab 2")
        assert operator.session.warnings == [
            "S4 has no consent.",
            "S4 is not enrolled on this device.",
        ]
        operator.press("S4 enter 1 enter space m space m")
        operator.press("S4 enter")
        assert "not due" in operator.keys.prompt.title
    assert api.crew(trial)[-1].consent


def test_a_score_against_the_decision_is_queried(tmp_path):
    with operating(make_trial(tmp_path, schedule=ENROLLED)) as operator:
        operator.press("S1 enter space 0.4 m")
        assert "other side of the threshold" in operator.keys.message


def test_searches(tmp_path):
    trial = make_trial(tmp_path, schedule='kind = "identify"\nmated = 4\nnon_mated = 1')
    with operating(trial) as operator:
        operator.press("S1 enter space m  space 0.9 m  space w s2 enter  space w enter")
        operator.press("space n space m  space n space n space n")
    figures = analyze_json(trial)["identification"]
    assert (counts(figures["fnir"]), counts(figures["fpir"])) == ((2, 4), (0, 1))


def test_conditions_are_stored_with_attempts(tmp_path):
    plan = PLAN + '[factors]\nlight = ["dim", "bright"]'
    trial = make_trial(tmp_path, schedule=ENROLLED, plan=plan)
    with operating(trial) as operator:
        operator.press("ctrl+f 2 S1 enter space m")
    assert json.loads(stored(trial, "factors")[0][1][0]) == {
        "light": "bright",
        "operator": "tester",
        "visit": "1",
    }


def test_a_full_disk_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_SECONDS", 0.01)
    trial, failures = make_trial(tmp_path, schedule=ENROLLED), [1, 2]

    def full(_):
        if failures and failures.pop():
            error = sqlite3.OperationalError("full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error

    with operating(trial) as operator:
        operator.session.outbox.send("", full)
        operator.press("S1 enter space m")
    assert (failures, stored(trial)) == ([], [("accept", [""])])


def test_what_cannot_be_stored_is_printed_for_log(tmp_path, capsys):
    trial = make_trial(tmp_path, schedule=ENROLLED)
    with operating(trial) as operator:
        box = operator.session.outbox
        with box.trial.writing():  # as a disk that hangs
            operator.press("S1 enter space f 1 space 0.7 m")
            waited, box.drained = box.drained, lambda _: (_ for _ in ()).throw(KeyboardInterrupt)
            with pytest.raises(BiotrialError, match="could not be saved to the database"):
                settle(box)
            box.drained = waited
    other = make_trial(tmp_path, schedule=ENROLLED)
    assert run("log", other, stdin=capsys.readouterr().out).exit_code == 0
    columns = ("started", "ended", "reason", "score", "decision", "factors")
    assert stored(other, *columns) == stored(trial, *columns)
    assert stored(other, "reason") == [("accept", ["wet finger", ""])]


ACTIONS = ["space", "space m", "space n", "space f 1", "m", "n", "f", "ctrl+z", "ctrl+z", "ctrl+l"]
ACTIONS += ["escape 1", "escape 5 enter", "escape", "tab 2", "S2 enter", "ctrl+n x enter", "wait"]


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    actions=st.lists(st.sampled_from(ACTIONS), min_size=10, max_size=40),
    policy=st.sampled_from(["", "time_limit = 20", "all_attempts = true\nmatches = 2"]),
)
def test_whatever_is_pressed_the_trial_holds_what_the_screen_showed(tmp_path, actions, policy):
    trial = make_trial(tmp_path, policy, "mated = 50", crew="S1 S2")
    with operating(trial) as operator:
        for action in ["S1 enter", *actions]:
            operator.wait(30) if action == "wait" else operator.press(action)
            assert views.main(operator.keys, 13)[1].plain
    session = operator.session
    shown = [
        (
            "" if transaction.entry.outcome is None else transaction.entry.outcome.word,
            [
                "" if a.result.decision is None else a.result.decision.word
                for a in transaction.attempts
            ]
            or [""],
        )
        for transaction in (*session.finished, session.transaction)
        if transaction and transaction.last_row
    ]
    assert stored(trial, "decision") == shown


@pytest.mark.parametrize(("keys", "kept"), [("m", "match 65"), ("7 m", "match 7"), ("f", "")])
def test_an_undone_attempt_keeps_its_score_until_another_is_typed(tmp_path, keys, kept):
    trial = make_trial(tmp_path, schedule=ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space 65 n ctrl+z")
        assert "score 65" in views.banner(operator.keys)[1].plain
        operator.press(keys)
        operator.press("space 1e-3 n ctrl+z ctrl+z space n")  # a dropped one takes its score along
    attempts = [each for _, some in stored(trial, "decision", "score") for each in some]
    assert [each.removesuffix(".0") for each in attempts] == [kept, "non-match"]


def test_a_correction_during_which_the_limit_passes_causes_no_time_out(tmp_path):
    trial = make_trial(tmp_path, "time_limit = 10", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space m ctrl+z")
        operator.wait(11)
        operator.press("n")
        operator.wait(1)
        operator.press("space m")
    assert stored(trial, "decision") == [("accept", ["non-match", "match"])]


def test_undo_takes_back_a_wrong_subject_or_step_and_nothing_else(tmp_path):
    trial = make_trial(tmp_path, schedule=ENROLLED)
    with operating(trial) as operator:
        session = operator.session
        operator.press("S1 enter space m escape ctrl+z")
        assert session.person.pseudonym == "S1"
        operator.press("S3 enter tab up enter mask enter")
        assert session.step.title == "Attack with mask"
        operator.press("space m ctrl+z ctrl+z")
        assert session.step.title == "Attack with mask"
        operator.press("ctrl+z")
        assert session.step.title == "Mated verification"
        operator.press("ctrl+z ctrl+z")
        assert session.person is None
    assert stored(trial, "decision") == [("accept", ["match"])]


def test_long_conditions_and_reasons_are_shown_whole(tmp_path):
    long = "daylight through the east windows with the blinds half down and the lamps on"
    plan = PLAN.replace("too slow", "finger lifted before the capture had ended")
    plan += f'[factors]\nlight = ["{long} (A)", "{long} (B)"]\nnoise = ["a loud fan"]'

    async def scenario(app, press, screen):
        await press("ctrl+f")
        assert all(text in screen() for text in ("(A)", "(B)"))
        await press("2 1 S1 enter space f")
        assert f"light: {long} (B) · noise: a loud fan" in " ".join(screen().split())
        assert all(text in screen() for text in ("had ended", "Ctrl+Q quit"))

    on_screen(make_trial(tmp_path, schedule=ENROLLED, plan=plan), scenario)


@pytest.mark.parametrize("name", ["KM", "anna01"])
def test_erasing_a_subject_leaves_an_operator_of_the_same_name(tmp_path, name):
    trial = make_trial(tmp_path, schedule=ENROLLED, crew=f"S1 {name}")
    with operating(trial) as operator:
        operator.session.who = name
        operator.press(f"S1 enter space m {name} enter space m")
        assert operator.session.outbox.drained(20)
        erased = run("erase", trial, "--subject", name, "--yes")
        operator.press("S1 enter space m")
    assert (erased.exit_code, "operator" in erased.stderr) == (0, False)
    assert [json.loads(row)["operator"] for _, (row,) in stored(trial, "factors")] == [name] * 2


def test_someone_who_is_erased_in_mid_transaction_is_dropped(tmp_path):
    trial = make_trial(tmp_path, schedule=ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space n space")
        assert operator.session.outbox.drained(20)
        api.erase(trial, "S1")
        operator.press("m")
        assert operator.session.outbox.drained(20)
        operator.wait(0.1)
        assert "S1 has withdrawn" in operator.keys.message
        assert operator.session.step is None
        operator.press("S2 enter space m")
    assert stored(trial, "decision") == [("accept", ["match"])]


def test_a_second_scan_keeps_a_chosen_attack_and_none_is_no_species(tmp_path):
    trial = make_trial(tmp_path, schedule=ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter tab up enter none enter")
        assert "no attack" in operator.keys.message
        operator.press("escape tab up enter mask enter s1 enter space m")
    assert counts(analyze_json(trial)["attacks"]["mask"]) == (1, 1)


@pytest.mark.parametrize(("delay", "outcome"), [(0.5, "timeout"), (3, "accept")])
def test_slow_typing_does_not_use_up_the_time_limit(tmp_path, delay, outcome):
    trial = make_trial(tmp_path, "time_limit = 8", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space 0", gap=0.1)
        operator.wait(delay)
        operator.press("n space", gap=0.1)
        operator.wait(8)
        operator.press("m")
    assert stored(trial)[0][0] == outcome


def test_a_transaction_that_lost_its_clock_still_replays_under_its_own_limit(tmp_path):
    trial = make_trial(tmp_path, "time_limit = 8", ENROLLED)
    with operating(trial) as operator:
        operator.press("S1 enter space 0.2 n", gap=0.2)
        operator.wait(9)
        operator.press("ctrl+z space 0.9 m")
    replayed = analyze_json(trial, "--threshold", 0.55)["verification"]["frr"]
    sooner = analyze_json(trial, "--time-limit", 5)["verification"]["frr"]
    assert (replayed["value"], sooner["undetermined"]) == (0, 1)


LAB = """
modalities.face.threshold = 0.5
modalities.finger = {{ threshold = 40, instances = ["left", "right"] }}
devices.gate = {{ {policy} }}
policy.max_attempts = 4
[schedule]
{schedule}
"""


def levels(trial, *names):
    attempts = (json.loads(row) for _, rows in stored(trial, "factors") for row in rows)
    return [tuple(map(each.get, names)) for each in attempts]


def test_all_parts_are_offered_and_judged_on_their_own_scales_even_after_a_crash(tmp_path):
    trial = make_trial(tmp_path, 'must_match = "all"', ENROLLED, plan=LAB)
    with operating(trial) as operator:
        operator.press("S1 enter space 0.7 m")
        assert not operator.keys.alarmed
    with operating(trial) as operator:
        operator.session.who = "another"
        operator.press("1 enter")
        assert "FINGER: LEFT" in views.banner(operator.keys)[1].plain
        operator.press("space 0.7 m")
        assert "threshold, 40" in operator.keys.message
        operator.press("ctrl+z n ctrl+e 2 space 55 m")
    assert [outcome for outcome, _ in stored(trial)] == ["accept"]
    assert levels(trial, "modality", "instance", "operator") == [
        ("face", None, "tester"),
        ("finger", "left", "tester"),
        ("finger", "right", "tester"),
    ]


def test_typed_samples_and_the_detector(tmp_path):
    trial = make_trial(tmp_path, 'sample_ids = "typed", attack_detector = true', ENROLLED, plan=LAB)
    with operating(trial) as operator:
        operator.press("S1 enter space n a1 enter 2  space f 3 escape  space m a1 tab")
        assert "already logged" in operator.keys.message
        operator.press("a2 enter 4 ctrl+z m enter 1")
    assert levels(trial, "sample", "pad_decision") == [
        ("a1", "attack"),
        (None, "no response"),
        ("a2", "bona fide"),
    ]


def test_a_generated_sample_id_is_shown_and_kept_through_an_undo(tmp_path):
    trial = make_trial(tmp_path, 'sample_ids = "generated"', ENROLLED, plan=LAB)
    with operating(trial) as operator:
        operator.press("S1 enter space")
        shown = views.banner(operator.keys)[1].plain.split()[-1]
        operator.press("m ctrl+z n space f")
    assert levels(trial, "sample") == [(shown,), (None,)]
