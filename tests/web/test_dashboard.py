"""The dashboard and /docs in a browser the size of a phone."""

import json
import re
import shlex
from contextlib import ExitStack
from datetime import timedelta

import pytest
from branches import ODD_DEVICE, ODD_SITE, VILLAGES, ago, client_of, copy
from deployments import planned
from playwright.sync_api import expect
from serving import AS_STATION, MANAGER_TOKEN, VIEWER_TOKEN, chromium, query
from sites import between, day, gate, stored
from support import run
from tablet import collector

from biotrial.api.views import site_wording

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser, chain):
    """No script may fail, and nothing may be asked of another server."""
    faults = []
    with ExitStack() as stack:

        def opened(path="/dashboard", trial=chain.trial, token=VIEWER_TOKEN):
            url = f"http://127.0.0.1:{stack.enter_context(collector(trial)).port}"
            page = stack.enter_context(browser.new_context(**PHONE)).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda asked: asked.url.startswith(url) or faults.append(asked.url))
            page.clock.install()
            page.goto(f"{url}{path}#token={token}")
            return page if path == "/docs" else settled(page)

        yield opened
    assert faults == []


def settled(page):
    page.wait_for_selector("main[aria-busy=false]")
    return page


def names(page, table):
    return page.locator(f"#{table} tbody tr:visible b").all_inner_texts()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == 390


def on_top(locator):
    """It is on the screen, and nothing covers it."""
    return locator.evaluate("""(element) => {
      const { x, y, width, height } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


def test_from_sites_by_need_to_one_device_with_names_as_text(visit):
    page = visit()
    assert names(page, "sites") == ["west", ODD_SITE, *VILLAGES]
    assert page.locator(".problem > summary b").all_inner_texts() == ["west", ODD_DEVICE]
    assert "2 of 3 devices" in page.inner_text(".problem")
    assert page.title().startswith("(2)")
    assert fits(page)
    page.tap("#sites tbody a >> nth=1")
    assert names(settled(page), "devices") == [ODD_DEVICE]
    page.tap("#devices tbody a")
    assert settled(page).inner_text("#place h2") == f"All sites › {ODD_SITE} › {ODD_DEVICE}"  # noqa: RUF001
    assert "<i>Lens</i> cleaned" in page.inner_text("#diary")
    assert page.locator("img, i, [data-act]").count() == 0
    assert fits(page)
    page.tap("text=See how it began")
    assert settled(page).input_value("[name=period]") == "7d"


def test_search_and_sort_outlast_a_refresh_and_a_way_back(visit, chain):
    page = visit("/dashboard?period=9d")
    page.fill("#find", "zurich")
    assert (names(page, "sites"), names(page, "devices")) == ([ODD_SITE], [ODD_DEVICE])
    page.fill("#find", "nowhere")
    expect(page.locator("#none-found")).to_be_visible()
    page.fill("#find", "west")
    page.tap("#devices th:has-text('Transactions')")
    busiest = sorted(["west-1", "west-2", "west-3"], key=lambda name: -len(chain.logs[name]))
    assert names(page, "devices") == busiest
    old = page.query_selector("#devices")
    page.clock.fast_forward(61_000)
    old.wait_for_element_state("hidden")
    assert names(page, "devices") == busiest
    page.tap("#devices tbody tr:visible a")
    settled(page).go_back()
    expect(page.locator("#devices tbody tr:visible b")).to_have_text(busiest)
    page.select_option("#sort", "time.p95")
    page.select_option("[name=period]", "dates")
    assert page.inner_text("#devices [aria-sort]:visible") == "Slow time"
    assert fits(page)


def test_headings_and_the_stale_banner_stay_in_view(visit):
    page = visit()
    page.locator("#sites tbody tr").last.scroll_into_view_if_needed()
    page.route("**/api/dashboard*", lambda route: route.abort())
    page.clock.fast_forward(61_000)
    expect(page.locator("#trouble")).to_contain_text("cannot be reached. What is shown is from")
    assert page.evaluate("scrollY") > 500
    page.wait_for_function("() => sites.tHead.rows[0].cells[0].getBoundingClientRect().y > 90")
    assert all(on_top(page.locator(each).first) for each in ("#trouble", "#place", "#sites th"))
    page.unroute("**/api/dashboard*")
    page.clock.fast_forward(61_000)
    expect(page.locator("#trouble")).to_be_hidden()


def test_a_tap_on_a_chart_gives_its_value(visit, chain):
    page = visit("/dashboard?device=west-3")
    hour = ago(hours=3).replace(minute=0, second=0, microsecond=0)
    label = f"{hour:%a} {hour.day} {hour:%b %H:%M}"
    count = chain.logs["west-3"].started.between(hour, hour + timedelta(hours=1), "left").sum()
    page.tap(f"#chart-1 [data-reading^='{label}']")
    assert page.inner_text("#chart-1 output") == f"{label}: Transactions {count}"
    assert not re.search(r"(?<!\()\b(FTA|p95)", page.inner_text("#figures"))
    names = [each.name for each in site_wording.COLUMNS.values()]
    assert page.locator("#terms dt").all_text_contents()[: len(names)] == names


def test_a_manager_acts_on_the_record(visit, chain, tmp_path):
    trial = copy(chain.trial, tmp_path)
    page = visit("/dashboard?site=west", trial, MANAGER_TOKEN)

    def act(name, why, **fields):
        page.tap(f"[data-act={name}]")
        for field, value in {"why": why, **fields}.items():
            page.fill(f"#act [name={field}]", value)
        page.tap("#act-send")

    act("acknowledge", "<i>Booked</i>", who="Ann")
    expect(page.locator(".answer")).to_contain_text("by Ann: <i>Booked</i>")
    expect(page.locator("#alerts h2")).to_have_text("Every alert has been answered")
    page.tap("#devices a:has-text('west-3')")
    act("maintenance", " ")
    expect(page.locator("#act-refusal")).to_contain_text("Why needs")
    page.fill("#act [name=why]", "Cleaning")
    page.tap("#act-send")
    expect(page.locator("#out-of-service")).to_contain_text("Ann: Cleaning")
    act("reopen", "Done")
    expect(page.locator("#out-of-service")).to_be_hidden()
    assert page.inner_text("#record li").endswith("Ann reopened west-3. Done")
    assert query(trial, "SELECT action, who, (until - since) / 3600e6 FROM acts") == [
        *[("acknowledge", "Ann", None)] * 2,
        ("maintenance", "Ann", pytest.approx(4)),
        ("reopen", "Ann", None),
    ]


def test_an_unknown_device_or_site_is_named_and_leads_back(visit):
    for kind in ("device", "site"):
        page = visit(f"/dashboard?{kind}=<i>nope")
        assert page.inner_text("#refusal h2") == f"No {kind} is named '<i>nope'"
        assert names(page, "sites") == []
        assert "Loading" not in page.inner_text("main")
    page.tap("text=Show everything")
    assert len(names(settled(page), "sites")) == 22


def test_an_empty_trial_and_signing_out(visit, tmp_path):
    run("init", tmp_path / "new.db")
    page = visit(trial=tmp_path / "new.db")
    assert "Nothing has been logged yet" in page.inner_text("#empty")
    other = page.context.new_page()
    other.goto(page.url)
    settled(other).tap("#sign-out")
    for each in (page, other):
        expect(each.locator("#sign-in")).to_be_visible()
        assert each.locator("#empty").count() == each.evaluate("localStorage.length") == 0
    page.fill("#token", MANAGER_TOKEN)
    page.press("#token", "Enter")
    expect(page.locator("#empty")).to_be_visible()


def test_docs_fit_a_phone_and_what_they_say_works(visit, tmp_path):
    run("init", trial := tmp_path / "new.db")
    page = visit("/docs", trial)
    assert fits(page)
    assert "trial.db.tokens" in page.inner_text("#tokens")
    command, answer = page.locator("#example pre").all_inner_texts()
    _, url, *_, body = shlex.split(command)
    assert page.request.post(url, data=body, headers=AS_STATION).json() == json.loads(answer)
    enough = {"decision": "match", "score": 1, "acquisition": "failed", "outcome": "accept"}
    enough |= {"candidates": [{"id": "P1"}], "pad_decision": "attack", "pad_score": 1}
    assert page.locator("#needed li").first.locator("code").all_inner_texts() == [*enough]
    for field, value in (*enough.items(), ("device", "A")):
        posted = page.request.post(url, data={field: value}, headers=AS_STATION)
        assert posted.ok == (field in enough), field


def test_what_is_left_out_or_not_yet_due_is_said_and_raises_nothing(chain, tmp_path):
    with client_of(copy(chain.trial, tmp_path)) as client:
        rows = [{"score": 1}, {"score": 1, "time": ago(days=-9).isoformat()}]
        client.post("/api/attempts", json=rows, headers=AS_STATION)
        text = client.get("/api/dashboard").text
        notes = re.search(r'id="notes">(.*?)</p>', text)[1]
        assert "no time or a reset clock" in notes
        assert "in the future: 1" in notes
        assert text.index(notes) < text.index("<table")
        metrics = client.get("/metrics").text.splitlines()
        assert {"biotrial_unclocked_attempts 1.0", "biotrial_future_attempts 1.0"} < {*metrics}
        later = client.get("/api/dashboard", params={"at": ago(days=-1).isoformat()}).text
    assert "ends in the future" in later
    assert "No transactions since" not in later
    assert "data-act" not in later


def test_a_period_with_an_outage_is_not_all_clear_and_has_no_jargon(tmp_path):
    log = gate(9).drop(columns=["acquisition", "decision"]).assign(outcome="accept")
    log.loc[::20, "outcome"] = "reject"
    trial = planned(tmp_path / "site.db", 'timezone = "UTC"')
    stored(trial, log[~between(log, day(8, 10), day(8, 12))])
    with client_of(trial) as client:
        text = client.get("/api/dashboard", params={"at": "last", "period": "7d"}).text
    tone, said = re.search(r'class="card (\w*)" id="alerts">(.*?)</p>', text).groups()
    assert (tone, "; 1 ended in it" in said) == ("", True)
    assert not re.search('id="notes"|no FTA|log acquisition', text)
    assert "does not log tries" in text
