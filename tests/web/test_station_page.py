"""The station page, in a real browser."""

import re
import time

import pytest
from playwright.sync_api import expect
from serving import STATION_TOKEN, Server, chromium, query
from support import analyze_json, counts, run
from tablet import tablet

PLAN = """
name = "Door <i>trial</i>"
failure_reasons = ["wet finger", "<img src=x onerror=alert(1)>"]
devices.door = {}
policy.max_attempts = 3
enrolment = { max_attempts = 1, max_transactions = 2 }
schedule = { mated = 2, non_mated = 1 }
factors.light = ["bright", "dim"]
"""
LOG = "SELECT subject, kind, attempt, acquisition, decision, outcome FROM attempt_log"
# This name is the test's own server too, but to the browser it is no secure context.
INSECURE = "tablet.test"


@pytest.fixture(scope="module")
def browser():
    with chromium(f"--host-resolver-rules=MAP {INSECURE} 127.0.0.1", "--no-proxy-server") as opened:
        yield opened


@pytest.fixture
def operator(request, browser, tmp_path):
    (tmp_path / "plan.toml").write_text(getattr(request, "param", PLAN))
    trial = tmp_path / "t.db"
    assert run("init", trial, "--plan", tmp_path / "plan.toml").exit_code == 0
    for subject in ("S1", "S2", "S3"):
        assert run("recruit", trial, "--id", subject, "--consent").exit_code == 0
    with Server(trial) as server, tablet(browser, server) as opened:
        yield opened


def test_a_trial_is_stored_once_through_an_outage_and_a_reload(operator):
    page = operator.page
    operator.open()
    assert "token" not in page.url
    operator.pick("s2")
    operator.tap("Start attempt", "Enrolled", "Next subject")
    operator.pick("S1")
    operator.tap("Start attempt", "Enrolled", "Start attempt", "Non-match")
    operator.sees("attempt-line", "Next: attempt 2 of 3")
    operator.sees("sync", "All sent")

    page.evaluate("navigator.serviceWorker.ready")
    page.context.set_offline(True)
    operator.server.kill()
    operator.tap("Start attempt", "Failed to acquire", "<img src=x onerror=alert(1)>")
    operator.tap("Start attempt")
    operator.sees("attempt-line", "Attempt 3 of 3 is running")
    page.reload()
    operator.sees("sync", "Offline, 1 unsent")
    operator.tap("Match")
    operator.sees("latest", "S1 accepted")
    operator.keys(" m")
    operator.sees("instruction", "SOMEONE ELSE: S2")
    operator.keys(" n n n")
    operator.sees("instruction", "Nothing more")
    operator.keys("s")
    operator.pick("S3")
    operator.keys(" m m m")  # the tablet knew of nobody to impersonate, until it enrolled two
    operator.sees("instruction", re.compile("SOMEONE ELSE: S[12]"))
    operator.sees("sync", "Offline, 9 unsent")
    assert len(query(operator.trial, LOG)) == 3

    operator.server.start()
    page.context.set_offline(False)
    operator.sees("sync", "All sent")
    assert query(operator.trial, LOG + " ORDER BY started") == [
        ("S2", "enrol", 1, "acquired", None, "accept"),
        ("S1", "enrol", 1, "acquired", None, "accept"),
        ("S1", "verify", 1, "acquired", "non-match", "accept"),
        ("S1", "verify", 2, "failed", None, "accept"),
        ("S1", "verify", 3, "acquired", "match", "accept"),
        ("S1", "verify", 1, "acquired", "match", "accept"),
        *(("S1", "verify", n, "acquired", "non-match", "reject") for n in (1, 2, 3)),
        ("S3", "enrol", 1, "acquired", None, "accept"),
        *[("S3", "verify", 1, "acquired", "match", "accept")] * 2,
    ]
    figures = analyze_json(operator.trial)["verification"]
    assert (counts(figures["frr"]), counts(figures["far"])) == ((0, 4), (0, 1))
    assert query(operator.trial, "SELECT sum(caveats) FROM transactions") == [(0,)]
    assert page.locator("img, i").count() == 0


def test_over_plain_http_a_lost_answer_an_undo_and_a_note_are_each_stored_once(operator):
    page, lost = operator.page, set()

    def lose_first_answer(route):
        if route.request.method == "POST" and (body := route.request.post_data) not in lost:
            lost.add(body)
            path = route.request.url.partition(str(operator.server.port))[2]
            with operator.server.client() as client:
                assert client.post(path, content=body).status_code == 200
            route.abort()
            page.evaluate("dispatchEvent(new Event('online'))")
        else:
            route.continue_()

    operator.open(INSECURE, ask_score=True)
    assert page.evaluate("isSecureContext") is False
    page.route("**/api/*", lose_first_answer)
    operator.pick("S1")
    operator.keys(" m n")
    page.get_by_label("Score", exact=True).fill("0,25")
    page.keyboard.press("Enter")
    operator.sees("attempt-line", "Next: attempt 2")
    operator.keys(" m")
    expect(page.get_by_label("Score", exact=True)).to_be_focused()  # keys wait their turn
    page.keyboard.press("Enter")
    operator.sees("step", "Mated verification 2 of 2")
    operator.keys("uf")  # it was no match, but a failure
    operator.sees("attempt-line", "Why?")
    operator.keys("1a1d")
    page.get_by_role("textbox", name="Note for the diary").fill("sensor <b>cleaned</b>")
    page.keyboard.press("Enter")
    operator.sees("latest", "S1 abandoned")
    for _ in range(3000):  # until the note, which is last, has lost its first answer
        if any("cleaned" in body for body in lost):
            break
        page.wait_for_timeout(20)
    assert operator.exported("attempt", "decision", "score", "reason", "outcome")[1:] == [
        (1, "non-match", 0.25, None, "abandoned"),
        (2, None, None, "wet finger", "abandoned"),
    ]
    assert query(operator.trial, "SELECT who, action FROM corrections") == [("Kim", "exclude")]
    notes = query(operator.trial, "SELECT text FROM diary WHERE transaction_id IS NOT NULL")
    assert notes == [("sensor <b>cleaned</b>",)]
    # The result that was given again has the times of the one undone.
    times = query(operator.trial, "SELECT started, ended FROM attempts WHERE number = 2")
    assert times[0] == times[1]


SEARCHES = """
policy = { max_attempts = 2, time_limit = 600 }
schedule = { kind = "identify", enrol = false, mated = 4 }
"""


@pytest.mark.parametrize("operator", [SEARCHES], indirect=True, ids=["searches"])
def test_searches_time_limits_and_interruptions_go_by_the_tablets_clock(operator):
    page = operator.page
    page.clock.set_system_time(time.time() - 86_400)
    operator.open()
    operator.sees("clock-warning", "behind the collector's")
    operator.pick("S1")
    operator.keys(" w n")
    operator.sees("attempt-line", "Next: attempt 2")
    page.clock.fast_forward(3_600_000)
    operator.sees("latest", "timed out")
    operator.keys(" n")
    operator.sees("attempt-line", "Next: attempt 2")
    page.clock.fast_forward(300_000)
    page.reload()
    operator.tap("Close, outcome unknown")
    operator.sees("step", "Mated search 3 of 4")
    assert operator.exported("outcome", "caveats") == [
        ("accept", None),
        ("timeout", None),
        (None, "unfinished"),
    ]
    rows = query(operator.trial, "SELECT started, ended FROM transactions")
    assert rows[0][0] / 1e6 == pytest.approx(time.time() - 86_400, abs=300)
    assert (rows[1][1] - rows[1][0]) / 1e6 == 600
    assert counts(
        analyze_json(operator.trial, "--where", "outcome=accept")["identification"]["fnir"]
    ) == (1, 1)


@pytest.mark.parametrize("operator", ['name = "Ad hoc"'], indirect=True, ids=["no plan"])
def test_with_no_plan_the_operator_names_the_subject_the_step_and_the_end(operator):
    page = operator.page
    operator.open(show_totals=True)
    page.get_by_label("Subject", exact=True).fill("<u>Zoë</u>")
    operator.tap("Go", "Log <u>Zoë</u> anyway", "Other step")
    page.locator("#other-step").select_option(label="Non-mated verification")
    page.get_by_label("Claiming to be").fill("$& {subject}")
    operator.tap("Choose", "Claim $& {subject} anyway")
    expect(page.locator("#work")).to_be_focused()
    operator.sees("instruction", "SOMEONE ELSE: $& {subject}")
    operator.keys(" n n")
    page.keyboard.press("Shift+U")  # a scanner's letter, and no undo
    operator.keys("e")
    operator.sees("totals", "0 accepted, 1 rejected")
    operator.sees("announcement", "<u>Zoë</u> rejected")
    assert operator.exported("subject", "claimed", "attempt", "outcome") == [
        ("<u>Zoë</u>", "$& {subject}", number, "reject") for number in (1, 2)
    ]


def test_a_typed_token_failed_enrolments_and_attempts_held_for_another_trial(operator, tmp_path):
    page = operator.page
    page.goto(f"{operator.server.url}/station")
    for token in ("wrong", STATION_TOKEN):
        page.get_by_role("textbox", name="The station token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#sign-in-hint")).to_contain_text("not this collector's")
    page.get_by_label("Operator").fill("Kim")
    page.get_by_label("light").select_option("dim")
    operator.tap("Save")
    operator.pick("S1")
    operator.keys(" f1")
    operator.sees("step", "Enrolment 2 of 2")
    operator.sees("sync", "All sent")
    operator.server.kill()
    operator.keys(" f\n1")
    operator.sees("instruction", "Nothing more")

    first, operator.server.trial = operator.trial, tmp_path / "other.db"
    operator.server.start()
    operator.sees("sync", "1 refused")
    assert query(operator.server.trial, LOG) == []
    page.locator("#sync").click()
    operator.sees("unsent", re.compile("S1, attempt 1.*a different database"))
    with page.expect_download() as download:
        operator.tap("Save them as files")
    download.value.save_as(tmp_path / "unsent.jsonl")
    assert run("import", first, tmp_path / "unsent.jsonl").exit_code == 0
    assert counts(analyze_json(first, "--where", "light=dim")["enrolment"]["fte"]) == (1, 1)
    assert len(query(first, LOG)) == 2

    page.context.new_page().goto(page.url)
    expect(page.get_by_role("alert")).to_contain_text("another tab")
