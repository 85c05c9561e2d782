"""`serve` on a hub."""

import pytest
from fastapi.testclient import TestClient
from fleet_hub import ODD_NAME, age, build, execute, site_log
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from serving import AS_MANAGER, AS_STATION, AS_VIEWER, VIEWER_TOKEN, Server, chromium
from support import run

from benchmarks.postgres import server
from biotrial import api
from biotrial.web.fleet_app import create_fleet_app, router

GUARDED = ("/api/dashboard", "/api/monitor", "/metrics")
PASSWORD = "s3cret-word"


@pytest.fixture(scope="module")
def fleet(postgres, tmp_path_factory):
    build(tmp_path_factory.mktemp("fleet"), hub := postgres.new_database())
    age(hub, "north", 30)
    execute(hub, "INSERT INTO sites (name, revision, complete) VALUES ('new', 0, false)")
    return hub


@pytest.fixture
def client(fleet):
    with TestClient(create_fleet_app(fleet, VIEWER_TOKEN), headers=AS_VIEWER) as own:
        yield own


def test_figures_need_the_token_and_nothing_can_be_sent(client):
    assert {route.path for route in router.routes} == {*GUARDED, "/", "/dashboard", "/health"}
    assert {method for route in router.routes for method in route.methods} == {"GET"}
    for path in GUARDED:
        assert client.get(path).status_code == 200
        for headers in ({"Authorization": ""}, AS_STATION, AS_MANAGER):
            assert client.get(path, headers=headers).status_code == 401
        assert client.get(path, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert client.post("/api/attempts", json={}).status_code == 404
    shell = client.get("/dashboard", headers={"Authorization": ""})
    assert "north" not in shell.text
    assert "default-src 'none'" in shell.headers["content-security-policy"]


@pytest.mark.parametrize("period", ["1h", "48h", "90d", "last-month"])
def test_every_view_is_drawn_and_names_stay_text(client, period):
    for site in (None, "north", "new", ODD_NAME):
        for device in (None, ODD_NAME)[: 1 + (site in ("north", ODD_NAME))]:
            query = {"period": period, "site": site, "device": device}
            page = client.get("/api/dashboard", params={k: v for k, v in query.items() if v})
            assert (page.status_code, '<b>"Z' in page.text) == (200, False)
    for query in ({"site": "west"}, {"device": "A"}, {"period": "soon"}, {"site": "a\0"}):
        assert client.get("/api/dashboard", params=query).status_code == 422
    assert client.get("/api/dashboard?site=calm&device=%00").status_code == 422


def test_metrics_are_by_site_and_leave_out_what_is_not_known(client):
    def samples(**query):
        families = text_string_to_metric_families(client.get("/metrics", params=query).text)
        found = (sample for family in families for sample in family.samples)
        return {(s.name.removeprefix("biotrial_"), *s.labels.values()): s.value for s in found}

    found, figures = samples(), client.get("/api/monitor").json()
    odd = figures["sites"][ODD_NAME]
    assert found["by_site_transactions", ODD_NAME] == odd["transactions"]
    assert found["by_site_rejection_ratio", ODD_NAME] == odd["rejection_rate"]["value"]
    assert [found["by_site_sync_alert", site] for site in ("north", "new", "calm")] == [1, 1, 0]
    assert not {("by_site_transactions", "north"), ("by_site_fta_ratio", "new")} & found.keys()
    assert found["alert", "A", "rejection_rate", "north"] == 1
    assert samples(site="calm")["transactions", "A", "calm"] > 0


def test_serve_refuses_what_would_need_state_or_be_unsafe(fleet, postgres, monkeypatch):
    def refusal(*options, hub=fleet):
        done = run("serve", hub, "--port", 0, *options)
        assert done.exit_code
        return " ".join(done.stderr.split())

    monkeypatch.delenv("BIOTRIAL_VIEWER_TOKEN", raising=False)
    assert "set BIOTRIAL_VIEWER_TOKEN" in refusal()
    monkeypatch.setenv("BIOTRIAL_VIEWER_TOKEN", VIEWER_TOKEN)
    assert "give --tls-cert" in refusal("--address", "127.0.0.1")
    assert "renews none" in refusal("--new-tokens")
    assert "needs a site's own file" in refusal("--notify", "to.toml")
    assert "not set up as a hub yet" in refusal(hub=postgres.new_database())


def test_it_reads_a_replica_and_outlives_its_restart(postgres, tmp_path, capfd):
    with server("fsync = off") as main:
        hub = main.new_database()
        api.sync(site_log(tmp_path / "calm.db", failing=False), hub, site="calm")
        execute(hub, f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
        api.allow_on_hub(hub, "reader")
        with server(replica_of=main) as replica:
            address = replica.address(hub.rpartition("/")[2], f"reader:{PASSWORD}")
            with Server(address) as served, served.client(AS_VIEWER) as client:
                for step, status in ((str, 200), (replica.stop, 503), (replica.start, 200)):
                    step()
                    answers = [client.get(path) for path in (*GUARDED, "/health")]
                    assert {answer.status_code for answer in answers} == {status}
                    assert ("hub cannot be reached" in answers[0].text) == (status == 503)
                    assert PASSWORD not in "".join(answer.text for answer in answers)
                    assert "reader" not in answers[-1].text
                assert answers[1].json()["site"]["transactions"] > 0
    assert PASSWORD not in "".join(capfd.readouterr())


def test_a_phone_goes_from_the_fleet_to_a_device(fleet):
    with Server(fleet) as served, chromium() as browser:
        page, faults = browser.new_page(viewport={"width": 390, "height": 844}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.set_default_timeout(60_000)
        page.goto(f"{served.url}/dashboard#token={VIEWER_TOKEN}")
        page.wait_for_selector("#sites")
        assert page.locator("#sites tbody b").all_inner_texts() == [
            "north",
            "new",
            ODD_NAME,
            "calm",
        ]
        expect(page.locator("#alerts h2")).to_have_text("3 sites need attention")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.locator("#sites tbody a").nth(2).click()
        page.locator("#devices tbody a").first.click()
        expect(page.locator("#place h2 a")).to_have_text(["All sites", ODD_NAME], timeout=60_000)
        assert (page.locator("[data-act]").count(), faults) == (0, [])
