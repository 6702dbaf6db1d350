"""Many boxes in one console, through a real broker with TLS and the shipped access rules."""

import json
import re
import shutil
import signal
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from broker import CONSOLE, Broker
from fracas.config.fleet import FleetBroker, FleetSettings
from fracas.config.loading import parse_settings, sections_of
from fracas.errors import ConfigError
from fracas.fleet import wire
from fracas.notify.broker import Connection
from rigs.browser import log_in
from rigs.cameras import BARS, rtsp_server
from rigs.desk import NASTY, box
from rigs.fleet import fleet_console, folder_for
from rigs.product import ROOT, configuration, ffmpeg, running, wait_for
from rigs.receivers import webhook
from rigs.troubles import damage


def acknowledge(page, title):
    expect(page.locator("#alarm-title")).to_have_text(title)
    page.wait_for_timeout(700)
    page.locator("#acknowledge").click()


def test_three_services_in_one_console_while_a_box_and_the_broker_die(new_page, scene, tmp_path):
    fight = ffmpeg("-i", scene, "-ss", 2, "-t", 7, "-preset", "ultrafast", tmp_path / "fight.mp4")
    broker = Broker(tmp_path, names := ["north", "south", "west"])
    with ExitStack() as stack:
        server = stack.enter_context(rtsp_server({"live": BARS}))
        door = [{"name": "door", "source": f"{server.url}/live"}]

        def started(name):
            config = configuration(
                folder_for(tmp_path, name), cameras=door, fleet=broker.login(name)
            )
            return stack.enter_context(running("--config", config))

        def play_fight(service):
            added = service.admin.post(
                "/api/setup/cameras", json=[{"name": NASTY, "source": str(fight)}]
            )
            added.raise_for_status()
            return wait_for(lambda: service.events("incident.started"))[0]["data"]["id"]

        with broker:
            north, south, west = map(started, names)
            console = stack.enter_context(fleet_console(tmp_path, broker))
            page = log_in(new_page(console.url), "admin", console.password)
            expect(page.locator(".tile img[src]")).to_have_count(3)
            expect(page.get_by_role("link", name="Setup")).to_be_hidden()
            wait_for(lambda: north.metric("fracas_audience") == 1)
            first = play_fight(north)
            expect(page.locator("#alarm-then img")).to_have_js_property("naturalWidth", 640)
            acknowledge(page, f"Fight on north / {NASTY}")
            expect(page.locator("#clip")).to_have_js_property("videoWidth", 640)
            page.get_by_role("button", name="Real fight").click()
            (judged,) = wait_for(lambda: north.events("incident.judged"))
            assert (judged["data"]["id"], judged["data"]["by"]) == (first, "admin (fleet)")

            west.process.kill()
            acknowledge(page, "west has gone silent")
            expect(page.locator("#notices")).to_contain_text("west / door")
            page.get_by_role("link", name="System").click()
            expect(page.locator("#boxes")).to_contain_text("SILENT")

        second = play_fight(south)
        assert "not reaching the fleet's console" in south.get("/healthz").text
        acknowledge(page, "The broker is offline")
        with broker:
            started("west")
            acknowledge(page, f"Fight on south / {NASTY}")
            wait_for(lambda: south.events("incident.acknowledged"))
            wait_for(lambda: console.get("/healthz").status_code == 200)
            wait_for(
                lambda: all(r["ended"] for r in console.get("/api/incidents?kind=blind").json())
            )
            fights, blind = (
                console.get(f"/api/incidents?kind={k}").json() for k in ("fight", "blind")
            )
    assert [record["id"] for record in fights] == [f"south.{second}", f"north.{first}"]
    assert [(r["camera"], bool(r["ended"])) for r in blind if r["kind"] != "stopped"] == [
        ("The broker", True),
        ("west", True),
    ]


def test_history_and_orders_survive_either_side_being_away(tmp_path):
    def listed(client):
        records = client.get("/api/incidents").json()
        return sorted((r["id"][-32:], r["verdict"], r["note"], r["clip"]) for r in records)

    with Broker(tmp_path, ["a"]) as broker, webhook() as hook:
        folder = folder_for(tmp_path, "a")
        own = {"fleet": broker.login("a"), "destinations": [hook.settings]}
        with box(folder, **own) as site:
            now = site.desk.ledger.remembered(first := site.fight(ends=True)).started
            for number in range(2 * wire.MOST_CAUGHT_UP):
                about = {"kind": "fight", "box": "a", "camera": "door", "silenced": "muted"}
                site.desk.ledger.create(id=f"{number:032x}", started=now, ended=now, **about)
            wait_for(lambda: site.desk.ledger.remembered(first).clip == "ready")
            with fleet_console(tmp_path, broker) as console:
                wait_for(lambda: listed(console.admin) == listed(site.admin))
                console.admin.post("/api/mute", json={"camera": "a / door", "minutes": 5})
                assert site.desk.silences.reason("door") == "muted"
                assert console.admin.post("/api/mute", json={"minutes": 5}).status_code == 404
            site.admin.delete(f"/api/incidents/{0:032x}")
        with fleet_console(tmp_path, broker) as console:
            path = f"/api/incidents/a.{first}"
            for judgement in ({"verdict": "false"}, {"verdict": "real", "note": NASTY}):
                console.admin.post(f"{path}/verdict", json=judgement).raise_for_status()
            assert console.get(f"{path}/clip.mp4").status_code == 503
            console.process.kill()
        with fleet_console(tmp_path, broker) as console:
            with box(folder, **own) as site:
                wait_for(lambda: (first, "real", NASTY, "ready") in listed(site.admin))
                wait_for(lambda: listed(console.admin) == listed(site.admin))
                kept = listed(site.admin)
                clip = site.admin.get(f"/api/incidents/{first}/clip.mp4").content
                assert console.get(f"{path}/clip.mp4").content == clip
                assert console.get("/api/boxes").json()[0]["orders_waiting"] == 0
            shutil.rmtree(folder / "data")  # The box is replaced.
            with box(folder, **own) as site:
                fresh = site.fight()
                wait_for(lambda: len(listed(console.admin)) == len(kept) + 1)
                time.sleep(2 * wire.PULSE_SECONDS)
                assert [row for row in listed(console.admin) if row[0] != fresh] == kept
    assert len(kept) == 2 * wire.MOST_CAUGHT_UP
    assert [e["data"]["verdict"] for e in hook.taken if e["type"] == "incident.judged"] == [
        "false",
        "real",
    ]


def test_a_console_whose_store_is_damaged_copies_the_history_again_and_trims_its_journal(tmp_path):
    small = (
        "from fracas.desk import upkeep; from fracas.storage import repository; "
        "repository.REMEMBERED = repository.JOURNAL_ENTRIES = 2; upkeep.SWEEP_SECONDS = 1"
    )

    def count(path):
        answer = console.admin.get(path)
        return answer.is_success and len(answer.json())

    with Broker(tmp_path, ["a"]) as broker:
        with fleet_console(tmp_path, broker, prelude=small) as console:
            with box(folder_for(tmp_path, "a"), fleet=broker.login("a")) as site:
                for _ in range(5):
                    site.fight(ends=True)
                wait_for(lambda: count("/api/incidents") == 5 and count("/api/boxes"))
                damage(tmp_path / "fleet/fleet.db")
                wait_for(lambda: count("/api/incidents") and [*tmp_path.glob("fleet/damaged-*")])
                wait_for(lambda: count("/api/incidents") == 5)
            for _ in range(6):
                console.admin.get("/api/incidents.csv")
            wait_for(lambda: count("/api/journal") == 3)
        with fleet_console(tmp_path, broker) as console:
            assert [each["name"] for each in console.get("/api/boxes").json()] == ["a"]


def test_a_box_speaks_only_for_itself_and_nonsense_harms_nothing(tmp_path):
    def connected(login, topics=("#",)):
        heard = []
        line = Connection(FleetBroker.model_validate(login), "", topics, heard.append)
        line.start()
        stack.callback(line.close)
        assert line.tried.wait(10)
        return line, heard

    with ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path, ["a", "b"]))
        console = stack.enter_context(fleet_console(tmp_path, broker))
        site = stack.enter_context(box(folder_for(tmp_path, "a"), fleet=broker.login("a")))
        assert "refused" in connected(broker.login("b") | {"password": "wrong"})[0].problem
        assert "not trusted" in connected(broker.login("b") | {"ca": None})[0].problem
        other, heard = connected(broker.login("b"))
        incident = site.fight()
        wait_for(lambda: console.get("/api/incidents").json())
        erasure = wire.Change(id=incident, store=1, version=0, record=None).model_dump_json()
        for topic in (wire.up("a", "change"), wire.up("b", "change")):
            other.client.publish(topic, erasure)
        other.client.publish(wire.up("b", "change"), erasure.replace(incident, "../x"))
        other.client.publish(wire.up("b", "pulse"), json.dumps({"format": 2}))
        wait_for(lambda: "b is not understood" in console.get("/healthz").text)
        assert console.get(f"/api/incidents/a.{incident}").status_code == 200
        assert {message.topic for message in heard} <= {wire.CONSOLE_TOPIC}

        broker.process.send_signal(signal.SIGSTOP)
        (alarm,) = wait_for(lambda: console.get("/api/incidents?kind=blind").json())
        broker.process.send_signal(signal.SIGCONT)
        assert (alarm["camera"], "passes nothing on" in alarm["reason"]) == ("The broker", True)

        paths = console.get("/api/openapi.json").json()["paths"]
        routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
        on_a_box, _, own = (ROOT / "docs/api.md").read_text().partition("## The fleet")
        shared = re.findall(r"^\| `(\w+ \S+)` \| \w+ \|", on_a_box, re.M)
        assert routes == {*shared, *re.findall(r"^\| `(\w+ \S+)`", own, re.M)}


def test_the_example_names_every_setting_and_plain_mqtt_stays_on_loopback(monkeypatch):
    monkeypatch.setenv("FLEET_PASSWORD", "x")
    content = (path := ROOT / "deploy/fleet/fleet.yaml").read_bytes()
    settings = parse_settings(content, path, FleetSettings)
    assert (dict(settings), settings.broker.username) == (
        dict(FleetSettings(broker=settings.broker)),
        CONSOLE,
    )
    sections = [FleetSettings, *sections_of(FleetSettings).values()]
    assert set(re.findall(r"(\w+):", content.decode())) >= {
        n for s in sections for n in s.model_fields
    }
    with pytest.raises(ConfigError, match=r"line 5: broker.url: .* use mqtts"):
        parse_settings(content.replace(b"mqtts", b"mqtt"), path, FleetSettings)
