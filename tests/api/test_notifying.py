"""Messages, sent to mail and chat servers on loopback."""

import json
import logging
import re
import shutil
import socket
from datetime import timedelta

import pytest
from deployments import branches, chat, mail, set_clock
from sites import day, gate, rejecting, stored
from support import run

from biotrial import api

GATES = ("gate-1", "gate-2", "gate-3")
HOSTILE = "<!channel> <at>Ann</at> @everyone <@1> *x* [a](http://example.test) :smile:"


@pytest.fixture
def room():
    with chat() as server:
        yield server


@pytest.fixture
def look(monkeypatch):
    """One run of a new monitor, as from cron. It gives the troubles."""

    def at(trial, moment, *urls, patience=20, **options):
        set_clock(monkeypatch, moment)
        to = [api.Destination(f"to-{n}", u) if type(u) is str else u for n, u in enumerate(urls)]
        troubles = []
        notifier = api.Notifier(to, patience=patience)
        api.watch(trial, notifier=notifier, on_trouble=troubles.append, **options)
        return troubles

    return at


def titles(room):
    return [body["title"] for body in room.taken]


def test_an_outage_of_a_site_is_one_message_and_its_end_another(tmp_path, look, room):
    trial = branches(tmp_path / "site.db", *GATES, end=day(8, 16))
    for minutes in range(0, 330, 15):
        assert not look(trial, day(8, 12 + minutes / 60), room.url)
    began, over = titles(room)
    assert began.startswith("leeds: No transactions at all gates (3) since Tue 10 Mar 11:5")
    assert over == f"Over: {began}"
    assert [body["type"] for body in room.taken] == ["failure", "success"]


def test_each_site_is_routed_even_when_another_is_shown(tmp_path, look, room):
    trial = branches(tmp_path / "site.db", "gate-1", "door-1")
    with mail() as box:
        dubai = api.Destination("desk", box.url, ["Dubai"])
        assert not look(trial, day(8, 15), room.url, dubai, site="leeds")
    assert sorted(title.split(":")[0] for title in titles(room)) == ["dubai", "leeds"]
    (letter,) = box.taken
    assert letter["subject"].startswith("dubai: door-1: No transactions since Tue 10 Mar 15:5")
    assert letter.get_content_type() == "text/plain"


def test_what_is_refused_is_sent_later_in_order_and_the_secret_is_kept(
    tmp_path, look, room, caplog
):
    caplog.set_level(logging.INFO)
    trial, room.status = branches(tmp_path / "site.db", "door-1", end=day(8, 16)), 503
    with mail() as box:
        box.answer = "554 No"
        troubles = look(trial, day(8, 15), room.url, box.url)
        assert len(troubles) == 2
        assert "have failed since Tue 10 Mar 15:00: it answered 503" in troubles[0]
        box.answer = "250 OK"
        assert look(trial, day(8, 17), room.url, box.url) == troubles[:1]
        assert troubles[0] in api.monitor(trial).notes
        room.status = 200
        for _ in range(2):
            assert not look(trial, day(8, 17.5), room.url, box.url)
    assert [title[:5] for title in titles(room)] == ["dubai", "Over:"]
    assert [letter["subject"] for letter in box.taken] == titles(room)
    assert "hunter2" not in f"{troubles}{caplog.text}{api.Destination('a', room.url)}"
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.glob("site.db*"))


def test_one_that_hangs_holds_up_no_other_and_a_second_monitor_does_not_double_it(
    tmp_path, look, room
):
    trial = branches(tmp_path / "site.db", "door-1")
    with chat() as slow:
        slow.awake.clear()
        look(trial, day(8, 15), slow.url + "?rto=60", patience=0)
        assert slow.asked.wait(20)
        assert not look(trial, day(8, 15), slow.url, room.url)
        assert (len(slow.taken), len(room.taken)) == (0, 1)
        slow.awake.set()
        for _ in range(3):
            look(trial, day(8, 15), slow.url, room.url)
    assert (len(slow.taken), len(room.taken)) == (1, 1)


def test_a_hang_is_reported(tmp_path, look, room):
    room.awake.clear()
    (trouble,) = look(branches(tmp_path / "site.db", "door-1"), day(8, 15), room.url + "?rto=0.1")
    assert "did not answer" in trouble


def test_a_mail_server_that_never_greets_is_reported_and_holds_up_no_other(tmp_path, look, room):
    trial = branches(tmp_path / "site.db", "door-1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"mailto://127.0.0.1:{mute.getsockname()[1]}?from=a@example.test&to=b@example.test"
        (trouble,) = look(trial, day(8, 15), url + "&cto=0.2", room.url)
    assert ("'to-0'" in trouble, len(room.taken)) == (True, 1)


def test_a_webhook_that_hangs_is_reported_and_loses_nothing(tmp_path, monkeypatch, room):
    trial, troubles = branches(tmp_path / "site.db", "door-1"), []
    set_clock(monkeypatch, day(8, 15))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hook = api.Webhook(f"http://127.0.0.1:{mute.getsockname()[1]}", timeout=0.1, pauses=())
        assert api.watch(trial, webhook=hook, on_trouble=troubles.append).alerts
    api.watch(trial, webhook=api.Webhook(room.url.replace("json", "http")))
    assert (len(troubles), [body["event"] for body in room.taken]) == (1, ["raised"])


def test_an_alert_waits_for_others_of_its_site_and_is_not_sent_once_answered(tmp_path, look, room):
    trial = branches(tmp_path / "site.db", "gate-1")
    raised = api.monitor(trial, api.When(at=day(8, 15))).alerts[0].raised
    look(trial, raised + timedelta(minutes=1), room.url)
    other = shutil.copy(trial, tmp_path / "other.db")
    api.acknowledge(other, "gate-1", why="Mine")
    look(other, raised + timedelta(hours=1), room.url)
    assert room.taken == []
    with chat() as added:
        look(trial, raised + timedelta(hours=1), room.url)
        look(trial, raised + timedelta(hours=2), room.url, added.url)
    assert len(room.taken) == 1
    assert titles(added) == titles(room)  # a new destination begins with the last day's


def test_a_snoozed_alert_is_told_again_once_and_an_acknowledged_one_is_not(tmp_path, look, room):
    trial = branches(tmp_path / "site.db", "gate-1", "door-1")
    look(trial, day(8, 15), room.url)
    api.snooze(trial, "door-1", until="1h", why="Later")
    api.acknowledge(trial, "gate-1", why="Mine")
    for hour, count in ((15.9, 2), (16.1, 3), (17, 3)):
        look(trial, day(8, hour), room.url)
        assert len(room.taken) == count
    assert titles(room)[-1].startswith("Still: dubai: door-1")


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        f"discord://{'1' * 24}/{'t' * 64}",
        "workflows://127.0.0.1:443/workflow1e/signature",
    ],
)
def test_text_makes_no_mention_or_markup_in_chat(url, room, monkeypatch):
    import requests

    send = requests.Session.send

    def on_loopback(self, request, **options):
        request.url = room.url.replace("json", "http", 1)
        return send(self, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", on_loopback)
    assert api.Destination("chat", url).send(f"A {HOSTILE}\n{HOSTILE}") is None
    sent = json.dumps(room.taken)
    assert "everyone" in sent
    for markup in ("<", "@", "http://example", '"mention"', "allow_mentions", '"mrkdwn": true'):
        assert markup not in sent
    assert url.startswith("slack") or "\\\\*x\\\\*" in sent


def test_text_adds_no_header_to_a_mail():
    with mail() as box:
        assert api.Destination("a", box.url).send("gate\rBcc: x@example.test\nBcc: y") is None
    assert "bcc" not in box.taken[0]


def test_the_test_message(tmp_path, room):
    trial, file = branches(tmp_path / "site.db"), tmp_path / "to.toml"
    file.write_text(f'[destinations.desk]\nurl = "{room.url}"\nsites = ["dubai"]\n')
    done = run("test-message", trial, "--notify", file)
    assert (done.exit_code, done.stdout, titles(room)) == (
        0,
        "desk: sent\n",
        ["Test from biotrial"],
    )
    assert (
        "no destination takes"
        in run("test-message", trial, "--notify", file, "--site", "leeds").stderr
    )
    room.status = 403
    done = run("test-message", trial, "--notify", file)
    assert (done.exit_code, done.stdout) == (1, "desk: answered 403\n")
    assert "holds secrets" in run("monitor", trial, "--once", "--notify", room.url).stderr


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[destinations.a]\nurl = json://127.0.0.1/hunter2", "is not TOML at line 2"),
        ('[destinations.a]\nurl = "nothing://hunter2"', "not an address that Apprise knows"),
        ('[destinations.a]\nurl = "slack://hunter2"', "not an address that Apprise knows"),
        ('[destinations.a]\nurl = "json://127.0.0.1/hunter2"\nsite = "x"', "may take sites"),
        ('[destinations.a]\nurl = "json://127.0.0.1/hunter2"\nsites = "x"', "must be a list"),
        ('[destinations.a]\nurl = "json://127.0.0.1/hunter2"\nsites = ["x"]', "no site is named"),
        ('[destinations."json://hunter2"]\nurl = 1', "a destination's name"),
        ('url = "json://127.0.0.1/hunter2"', "headed [destinations.NAME]"),
    ],
)
def test_a_wrong_file_is_explained_without_its_secrets(tmp_path, text, fault):
    (file := tmp_path / "to.toml").write_text(text)
    run("init", trial := tmp_path / "site.db")
    done = run("test-message", trial, "--notify", file)
    assert done.exit_code
    assert fault in " ".join(done.stderr.split())
    assert "hunter2" not in done.output


def test_a_month_that_is_over_is_neither_stored_nor_sent(tmp_path, look, room):
    trial = branches(tmp_path / "site.db")  # every device is silent at the end of March
    look(trial, day(35), room.url, when=api.When(period="last-month"))
    assert room.taken == api.stored_alerts(trial) == []


def test_a_later_message_has_the_level_of_its_own_time_and_says_how_it_ended(tmp_path, look, room):
    log = rejecting(rejecting(gate(6), 0.2, day(5)), 0.7, day(5, 12))
    trial = stored(tmp_path / "site.db", log)
    look(trial, day(5, 12), room.url)
    api.snooze(trial, "A", until="2h", why="Later")
    look(trial, day(5, 16), room.url)
    api.replace_device(trial, "A", why="New sensor")
    look(trial, day(5, 16.1), room.url)
    first, still, over = titles(room)
    levels = [float(re.search(r"to ([\d.]+)%", title)[1]) for title in (first, still)]
    assert levels == pytest.approx([20, 45], abs=6)
    assert over.startswith("Over: A: replaced at Sat 7 Mar 16:00. Rejections were at")
