"""Acts over HTTP, and who may make them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from branches import ODD_DEVICE, client_of, copy
from serving import AS_STATION, AS_VIEWER, query

from biotrial import api
from biotrial.web.routes.dashboard import pause_after

SIGNED = {"who": "Ann", "why": "Engineer booked"}
RECORD = "SELECT action, who, why FROM acts ORDER BY id"


@pytest.fixture
def trial(chain, tmp_path):
    return copy(chain.trial, tmp_path)


@pytest.fixture
def client(trial):
    with client_of(trial) as opened:
        yield opened


def act(client, name, **body):
    return client.post(f"/api/acts/{name}", json=SIGNED | body)


def test_alerts_are_answered_on_the_record(client, trial):
    (incident,) = client.get("/api/monitor").json()["incidents"]
    made = act(client, "acknowledge", target=incident["id"]).json()["acts"]
    assert {each["device"] for each in made} == {"west-1", "west-2"}
    assert act(client, "snooze", target="west-2", until="8h").status_code == 200
    assert act(client, "accept", target=ODD_DEVICE).status_code == 200
    alerts = {each["device"]: each for each in client.get("/api/monitor").json()["alerts"]}
    assert set(alerts) == {"west-1", "west-2"}
    assert alerts["west-1"]["acknowledged"]["who"] == alerts["west-2"]["snoozed"]["who"] == "Ann"
    actions = ["acknowledge", "acknowledge", "snooze", "accept"]
    assert query(trial, RECORD) == [(action, *SIGNED.values()) for action in actions]


def test_devices_are_taken_out_of_service_and_brought_back(client):
    def out():
        found = client.get("/api/monitor?period=1s").json()["out_of_service"]
        return [(each["action"], each["device"] or each["site"]) for each in found]

    (window,) = act(client, "maintenance", device="west-3", until="2h").json()["acts"]
    act(client, "close", site="Village-1")
    act(client, "retire", device="door-2")
    assert out() == [("maintenance", "west-3"), ("close", "village-1"), ("retire", "door-2")]
    act(client, "reopen", closure=window["id"])
    act(client, "reopen", site="village-1")
    act(client, "replace", device="door-2")
    act(client, "close", all=True)
    assert out() == [("close", None)]


def test_a_wrong_act_names_its_fault_and_records_nothing(client, trial):
    for name, body, cause in (
        ("close", {}, "give one of device, site, all"),
        ("close", {"all": True, "site": "west"}, "give one of"),
        ("close", {"device": "west-1", "untill": "2h"}, "untill"),
        ("close", {"device": "west-1", "until": "2020-01-01"}, "not after"),
        ("close", {"site": "east"}, "no site is named"),
        ("close", {"site": ""}, "no site is named"),
        ("retire", {"device": "west-9"}, "no device is named"),
        ("retire", {"device": "west-1", "who": None}, "who"),
        ("retire", {"device": "west-1", "who": " "}, "who"),
        ("retire", {"device": "west-1", "why": ""}, "why"),
        ("reopen", {"closure": "abc"}, "no closure"),
        ("snooze", {"target": "west-1"}, "until"),
        ("acknowledge", {"target": "west-3"}, "nor a device that has an alert"),
    ):
        answer = act(client, name, **body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True), body
    for text in ("[]", '{"\\ud800": 1}', '{"device": "\\ud800", "who": "A", "why": "B"}'):
        assert client.post("/api/acts/retire", content=text).status_code == 422
    assert query(trial, RECORD) == []


def test_only_a_manager_on_this_site_may_act(client, trial):
    body = SIGNED | {"device": "west-1"}
    other_sites = {"Origin": "http://other.test"}, {"Sec-Fetch-Site": "cross-site"}
    for headers in (AS_VIEWER, AS_STATION, *other_sites):
        assert client.post("/api/acts/retire", json=body, headers=headers).status_code == 403
    assert client.get("/api/acts/retire", params=body).status_code == 405
    assert client.post("/api/attempts", json={"score": 1}).status_code == 403
    assert query(trial, RECORD) == []


def test_an_act_that_is_sent_twice_is_recorded_once(client, trial):
    def close(key):
        body = SIGNED | {"device": "west-1"}
        return client.post("/api/acts/close", json=body, headers={"Idempotency-Key": key}).json()

    with ThreadPoolExecutor(2) as taps:
        first, second = taps.map(close, ["", ""])
    assert first == second
    act(client, "reopen", device="west-1")
    again = close("k")  # which is no repeat, as it was reopened meanwhile
    act(client, "retire", device="west-3")
    assert close("k") == again != first
    assert [row[0] for row in query(trial, RECORD)] == ["close", "reopen", "close", "retire"]


def test_slow_judgements_hold_up_the_next_by_a_minute_at_most():
    assert [pause_after(*costs) for costs in ((36, 0.1), (0.1, 36), (2, 2), (36, 36))] == [
        15,
        15,
        40,
        60,
    ]


def test_access_with_a_name_and_a_site_signs_and_reaches_no_further(trial):
    token = api.add_token(trial, "Bea", role="manager", site="west")
    with client_of(trial) as client:
        client.headers["Authorization"] = f"Bearer {token}"
        for path in ("/api/monitor", "/api/dashboard", "/metrics"):
            assert "village" not in (text := client.get(path).text)
            assert "west-3" in text
            for beyond in ("site=village-1", "device=door-1", "device=nobody"):
                answer = client.get(f"{path}?{beyond}")
                assert (answer.status_code, "door-2" in answer.text) == (422, False)
        for name, body in (
            ("retire", {"device": "door-1"}),
            ("close", {"site": "village-1"}),
            ("accept", {"target": ODD_DEVICE}),
        ):
            assert act(client, name, **body).status_code == 422
        act(client, "acknowledge", target="west-1")
        assert act(client, "close", all=True).json()["acts"][0]["site"] == "west"
    assert [who for _, who, _ in query(trial, RECORD)] == ["Bea", "Bea"]
