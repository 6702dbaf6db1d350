"""Alerts reach real receivers, through outages and restarts."""

import json
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from broker import MOSQUITTO, free_port
from fracas.config.loading import load_settings
from fracas.errors import ConfigError
from fracas.notifications import outbox
from fracas.notify.message import Message
from fracas.notify.mqtt import slug
from fracas.notify.webhook import Webhook
from rigs.desk import CAMERAS, NASTY, box
from rigs.product import ROOT, client, configuration, wait_for
from rigs.receivers import program, subscriber, webhook


def test_a_webhook_hears_an_incident_from_start_to_verdict(tmp_path):
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        incident = site.fight(NASTY, ends=True)
        wait_for(lambda: len(hook.taken) == 2)
        site.admin.post(f"/api/incidents/{incident}/verdict", json={"verdict": "real"})
        site.admin.post("/api/test-alert", json={"destination": "hook"})
        wait_for(lambda: len(hook.taken) == 5)
    types = [kind.removeprefix("incident.") for kind in hook.types() if kind != "test"]
    assert types == ["started", "ended", "acknowledged", "judged"]
    assert (hook.taken[0]["data"]["camera"], hook.taken[0]["late_seconds"]) == (NASTY, 0)


def test_an_alert_outlives_a_restart_keeps_its_id_and_says_it_is_late(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(outbox, "LATE_SECONDS", 1)
    with webhook() as hook:
        hook.status = 503
        with box(tmp_path, destinations=[hook.settings]) as site:
            incident = site.fight()
            wait_for(lambda: len(hook.refused) >= 3)
            shown = "".join(
                site.admin.get(path).text for path in ("/api/state", "/healthz", "/metrics")
            )
        hook.status = 204
        with box(tmp_path, destinations=[hook.settings]) as site:
            wait_for(lambda: len(hook.taken) == 2)
            assert [record["id"] for record in site.admin.get("/api/state").json()["waiting"]] == [
                incident
            ]
        with box(tmp_path, destinations=[hook.settings]):
            time.sleep(0.3)
    assert hook.types() == ["incident.started", "incident.ended"]
    assert {event["id"] for event in hook.refused} == {hook.taken[0]["id"]}
    assert hook.taken[0]["late_seconds"] >= 1
    assert "not reaching hook: it answered 503" in shown
    assert "m4rker" not in shown + caplog.text


def test_a_destination_that_hangs_delays_no_other(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute, webhook() as hook:
        hung = hook.settings | {"name": "hung", "url": f"http://127.0.0.1:{mute.getsockname()[1]}"}
        with box(tmp_path, destinations=[hung, hook.settings]) as site:
            site.fight(), site.fight(NASTY)
            wait_for(lambda: len(hook.taken) == 2, 5)
            assert site.desk.dispatch.outboxes["hung"].waiting == 2
            mute.close()


def test_only_what_nobody_acknowledges_escalates(tmp_path):
    with (
        webhook("boss", after_seconds=1.5) as boss,
        box(tmp_path, destinations=[boss.settings]) as site,
    ):
        site.admin.post(f"/api/incidents/{site.fight()}/acknowledge")
        ignored = site.fight(NASTY, ends=True)
        assert boss.taken == []
        wait_for(lambda: boss.taken)
        time.sleep(0.5)
    assert [(event["data"]["id"], event["data"]["escalated"]) for event in boss.taken] == [
        (ignored, True)
    ]


def test_a_mute_records_ends_by_itself_and_then_a_fight_under_way_alerts(tmp_path):
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        assert site.admin.post("/api/mute", json={"minutes": 481}).status_code == 422
        site.admin.post("/api/mute", json={"minutes": 2 / 60, "camera": "door"})
        over, going_on, elsewhere = site.fight(ends=True), site.fight(), site.fight(NASTY)
        state = site.admin.get("/api/state").json()
        assert ([r["id"] for r in state["waiting"]], state["mutes"][0]["by"]) == (
            [elsewhere],
            "a admin",
        )
        wait_for(lambda: len(hook.taken) == 2)
        assert [event["data"]["id"] for event in hook.taken] == [elsewhere, going_on]
        assert site.admin.get(f"/api/incidents/{over}").json()["silenced"] == "muted"


def test_a_failing_store_stops_no_alert_and_catches_up(tmp_path):
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        site.desk.ledger.writer.wait(5)
        database = site.desk.ledger.store.database
        path = database.path
        (tmp_path / "file").touch()
        object.__setattr__(database, "path", tmp_path / "file" / "no folder")
        incident = site.fight()
        wait_for(lambda: hook.taken, 5)
        assert site.admin.post(f"/api/incidents/{incident}/acknowledge").status_code == 200
        assert "not being stored" in site.admin.get("/healthz").text
        object.__setattr__(database, "path", path)
        (stored,) = wait_for(lambda: site.admin.get("/api/incidents").json())
        assert stored["acknowledged"]["by"] == "a admin"


def test_the_heartbeat_stops_when_the_box_is_not_watching(tmp_path):
    with webhook() as hook, box(tmp_path, heartbeat={"url": hook.url, "seconds": 1}) as site:
        wait_for(lambda: len(hook.taken) == 2)
        site.desk.watch.phase = "building"
        time.sleep(2.2)
        assert len(hook.taken) == 2


def test_field_23_mosquitto_and_home_assistant_are_told_again_after_either_restarts(tmp_path):
    port, topic = free_port(), f"fracas/gate/{slug(NASTY)}"
    broker = port, MOSQUITTO, "-p", port
    config = f"homeassistant/binary_sensor/fracas_gate_{slug(NASTY)}_fight/config"
    with box(tmp_path, destinations=[{"name": "mq", "url": f"mqtt://127.0.0.1:{port}"}]) as site:
        wait_for(lambda: "broker does not answer" in site.admin.get("/healthz").text)
        with program(*broker), subscriber(port) as (_, heard):
            wait_for(lambda: heard.get("fracas/gate/available") == "online")
            incident = site.fight(NASTY)
            wait_for(lambda: heard[f"{topic}/fight"] == "ON")
            assert heard["fracas/gate/events"]["data"]["id"] == incident
            assert (heard[config]["device"]["name"], heard[config]["state_topic"]) == (
                NASTY,
                f"{topic}/fight",
            )
        with program(*broker), subscriber(port) as (home_assistant, heard):
            wait_for(lambda: heard.get("fracas/gate/available") == "online")
            del heard[config]
            home_assistant.publish("homeassistant/status", "online")
            wait_for(lambda: config in heard and site.admin.get("/healthz").status_code == 200)
            site.desk.dispatch.outboxes["mq"]._destination._client.socket().shutdown(
                socket.SHUT_RDWR
            )
            wait_for(lambda: heard["fracas/gate/available"] == "offline")


def test_ntfy_gets_the_camera_a_snapshot_and_a_link_that_acknowledges(tmp_path):
    if not (ntfy := shutil.which("ntfy", path=f"{ROOT}/.venv-tools/bin:{os.environ['PATH']}")):
        pytest.skip("needs ntfy, from conda-forge")
    place = f"127.0.0.1:{(port := free_port())}"
    options = [
        "--listen-http",
        place,
        "--base-url",
        f"http://{place}",
        "--attachment-cache-dir",
        tmp_path / "files",
    ]
    phones = {"name": "phones", "url": f"ntfy://{place}/fights", "snapshot": True}
    with (
        program(port, ntfy, "serve", *options),
        box(tmp_path, destinations=[phones], web={"url": "http://box.test"}) as site,
    ):
        incident, other = site.fight(NASTY), site.fight()
        lines = wait_for(
            lambda: client(f"http://{place}").get("/fights/json?poll=1").text.splitlines()
        )
        message = json.loads(lines[0])
        assert (message["title"], message["priority"]) == (f"Fight on {NASTY}", 5)
        assert message["attachment"]["type"] == "image/jpeg"
        assert message["click"].startswith(f"http://box.test/alert.html#{incident}/")
        phone = client(site.url)
        phone.headers["Authorization"] = f"Bearer {message['click'].rpartition('/')[2]}"
        for path in (f"/api/incidents/{other}", "/api/incidents", "/api/state", "/metrics"):
            assert phone.get(path).status_code == 403
        acknowledged = phone.post(f"/api/incidents/{incident}/acknowledge").json()["acknowledged"]
        assert acknowledged["by"] == "someone on phones"


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ({"url": "https://hook.test/m4rker"}, "needs a `secret`"),
        ({"url": "https://hook.test", "secret": "m4rker"}, "needs a `secret`"),
        ({"url": "mqtt://u:m4rker#@broker.test"}, "Percent-encode"),
        ({"url": "ntfy://phone.test/a", "password": "m4rker"}, "does not apply"),
    ],
)
def test_a_bad_destination_is_explained_without_its_secret(destination, message, tmp_path):
    with pytest.raises(ConfigError, match=message) as raised:
        load_settings(
            configuration(tmp_path, cameras=CAMERAS, destinations=[{"name": "a"} | destination])
        )
    assert "m4rker" not in str(raised.value)


@pytest.mark.parametrize(("promised", "lines"), [(2, 1), (9, 3)])
def test_alerts_share_a_connection_and_an_unfinished_answer_holds_none_up(promised, lines):
    ports = []

    class Receiver(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            ports.append(self.client_address[1])
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\nok" % promised)

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with closing(Webhook(f"http://127.0.0.1:{server.server_port}", b"key")) as hook:
            sent = ThreadPoolExecutor(1).map(hook.send, [Message({"id": "a"})] * 3, timeout=10)
            assert len(list(sent)) == len(ports) == 3
        server.shutdown()
    assert len(set(ports)) == lines
