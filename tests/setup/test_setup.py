"""Setting a box up in its console and its file, while it runs."""

import json
import re
from threading import Event, Thread
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from broker import MOSQUITTO, free_port
from fracas.access.roles import Role
from fracas.config.loading import load_settings
from fracas.setup.keeper import Keeper
from rigs.browser import log_in
from rigs.cameras import BARS, rtsp_server
from rigs.desk import NASTY, box
from rigs.onvif_camera import onvif_camera
from rigs.product import configuration, fracas, json_lines, logged_in, running, wait_for
from rigs.receivers import program, subscriber, webhook

PASSWORD = "m4rker ${HOME}#'\""


def filled(form, **values):
    for name, value in values.items():
        form.locator(f"[name={name}]").fill(value)
    return form


def press(form, button, answer):
    form.get_by_role("button", name=button, exact=True).click()
    expect(form.locator("output")).to_contain_text(answer)


def drag(page, tool, start, end):
    page.get_by_label(tool).check()
    page.locator("#drawing").scroll_into_view_if_needed()
    area = page.locator("#drawing").bounding_box()
    for (x, y), act in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])
        act()


def test_from_an_empty_box_to_a_drill_in_the_console(new_page, tmp_path):
    (config := tmp_path / "fracas.yaml").write_text("# Ours.\ncameras: []\n\n# Here.\ndata: data\n")
    mounts = dict.fromkeys(["sub", "Streaming/Channels/102", "Streaming/Channels/302"], BARS)
    with (
        rtsp_server(mounts, login=("admin", PASSWORD)) as server,
        onvif_camera(server.place.split(":")[1], PASSWORD) as (_, probes, pointed),
        webhook() as hook,
        running("--config", config, prelude=pointed) as service,
    ):
        page = log_in(new_page(service.url), "admin", service.password)
        expect(page.locator("#notices")).to_contain_text("No camera is set up")
        page.get_by_role("link", name="Setup").click()
        adding = page.locator("#add-camera")
        for source, password, why in (
            (f"{server.url}/sub", "wrong", "refused the login"),
            (f"{server.url}/other", PASSWORD, "no stream at that path"),
            (f"rtsp://127.0.0.1:{free_port()}/sub", PASSWORD, "nothing listens"),
        ):
            press(
                filled(adding, source=source, username="admin", password=password),
                "Show its picture",
                why,
            )

        assert probes == []
        press(page.locator("#search"), "Search the network", "Choose one")
        page.get_by_role("button", name="Front door M1").click()
        press(filled(adding, password="wrong"), "List ONVIF streams", "refused the login")
        press(
            filled(adding, password=PASSWORD, name=NASTY), "List ONVIF streams", "Choose a stream"
        )
        expect(adding.locator("[name=profile]")).to_have_value("sub")
        press(adding, "Show its picture", re.compile("320x180 at about 1[3-7] FPS"))
        expect(page.locator("#preview")).to_have_js_property("naturalWidth", 320)
        press(adding, "Add camera", "Added")

        recorder = {"name": "nvr", "host": server.place, "username": "admin", "password": PASSWORD}
        press(filled(page.locator("#add-recorder"), **recorder), "Save recorder", "Saved")
        press(channels := filled(page.locator("#channels"), count="3"), "Show channels", "Tick")
        expect(channels.locator("img[src]")).to_have_count(2)
        channels.get_by_label("Channel 3", exact=True).check()
        press(channels, "Add the ticked", "Added 1")
        expect(page.locator("#setup-cameras .good")).to_have_count(2)

        page.get_by_role("button", name="Edit nvr 3").click()
        expect(page.locator("#canvas img")).to_have_js_property("naturalWidth", 320)
        drag(page, "Drag a mask", (0.5, 0.25), (0.75, 0.5))
        drag(page, "Drag the region", (0.9, 0.9), (0.1, 0.2))
        (editor := page.locator("#editor")).get_by_label("Sensitivity").select_option("high")
        press(
            filled(editor, schedule="weekdays"),
            "Save",
            "Nothing was saved. cameras.schedule: write",
        )
        press(filled(editor, schedule="Mon-Fri 22:00-06:00"), "Save", "in force")
        wait_for(lambda: service.metric("fracas_threshold_ratio", camera="nvr 3") < 0.8)
        page.wait_for_timeout(4000)
        press(editor, "Calibrate", "too little footage")

        sending = filled(
            page.locator("#add-destination"), name="vms", url=hook.url, after_seconds="600"
        )
        press(filled(sending, secret=hook.settings["secret"]), "Add destination", "Added")
        page.get_by_role("button", name="Send a test").last.click()
        expect(page.locator("#setup-destinations")).to_contain_text("1 delivered")
        page.locator("#drill select").select_option("nvr 3")
        page.get_by_role("button", name="Run a drill").click()
        expect(page.locator("#alarm-title")).to_have_text("DRILL: Fight on nvr 3")
        wait_for(lambda: len(hook.taken) == 3)
        shown = page.content() + service.get("/api/setup").text + service.get("/api/journal").text
    assert [(e["type"], e["data"].get("drill")) for e in hook.taken[1:]] == [
        ("incident.started", True),
        ("incident.ended", True),
    ]
    assert len(service.events("camera.online", NASTY)) == 1
    assert "m4rker" not in shown + "".join(service.log + service.output)
    assert re.fullmatch(
        r"# Ours.\ncameras:\n.*\n\n# Here.\ndata: data\n.*", config.read_text(), re.S
    )
    assert config.stat().st_mode & 0o007 == 0
    door, channel = load_settings(config).cameras
    assert (door.address.password, channel.address.password) == (PASSWORD, PASSWORD)
    assert channel.region == pytest.approx((0.1, 0.2, 0.9, 0.9), abs=0.01)
    assert channel.masks[0][2] == pytest.approx((0.75, 0.5), abs=0.01)


def test_edits_by_hand_take_effect_and_a_bad_one_stops_nothing_even_after_a_power_cut(tmp_path):
    with rtsp_server({"live": BARS}) as server, webhook() as wrong, webhook() as right:
        door, yard = ({"name": name, "source": f"{server.url}/live"} for name in ("door", "yard"))
        dead = yard | {"source": f"{server.url}/other"}
        wrong.status, kept = 503, {"blind_seconds": 3, "verifier": "none"}
        config = configuration(
            tmp_path, cameras=[door, dead], destinations=[wrong.settings], **kept
        )
        with running("--config", config) as service:
            wait_for(lambda: wrong.refused)
            kept["destinations"] = [right.settings]
            configuration(tmp_path, cameras=[yard, door], **kept)
            wait_for(lambda: right.types()[-1:] == ["camera.recovered"])
            configuration(tmp_path, cameras=[door], box="new", **kept)
            wait_for(lambda: "yard" not in service.get("/metrics").text)
            health = service.get("/healthz").json()
            assert (health["status"], health["warnings"]) == (
                "ok",
                ["Restart the service for the new box."],
            )
            good = config.read_text()
            config.write_text("cameras:\n  - name: door\n    sauce: x\n")
            wait_for(lambda: "line 3: `sauce`" in service.get("/healthz").text)
            assert service.admin.delete("/api/setup/cameras?name=door").status_code == 422
            service.process.kill()
        assert len(service.events("camera.online", "door")) == 1
        assert right.types()[0] == "camera.lost"
        assert fracas("check", "--config", config).returncode == 1
        with running("--config", config) as service:
            wait_for(lambda: service.events("camera.online", "door"))
            assert "from before the last edit" in service.get("/api/state").text
            config.write_text(good)
            wait_for(lambda: service.get("/healthz").status_code == 200)
    assert [path.read_text() for path in tmp_path.glob(".*")] == [good]


def test_a_stored_password_does_not_follow_a_new_address(tmp_path):
    with rtsp_server({"live": BARS}) as server:
        camera = {
            "name": "a",
            "source": f"{server.url}/live",
            "username": "u",
            "password": "m4rker",
        }
        with running("--config", config := configuration(tmp_path, cameras=[camera])) as service:
            moved = {"source": f"{server.url}/other"}
            service.admin.patch("/api/setup/cameras?name=a", json=moved).raise_for_status()
    assert "m4rker" not in config.read_text()


def test_check_tries_cameras_and_with_a_drill_destinations(tmp_path):
    mounts, port = {"cam/realmonitor": BARS}, free_port()
    with (
        rtsp_server(mounts, login=("admin", "0123")) as server,
        webhook() as hook,
        program(port, MOSQUITTO, "-p", port),
        subscriber(port) as (_, heard),
    ):
        nvr = {
            "name": "nvr",
            "make": "Dahua",
            "host": server.place,
            "username": "admin",
            "password": "0123",
        }
        destinations = [hook.settings, {"name": "mq", "url": f"mqtt://127.0.0.1:{port}"}]
        cameras = [{"name": "../a", "recorder": "nvr", "channel": 2}]
        config = configuration(
            tmp_path, recorders=[nvr], cameras=cameras, destinations=destinations, box="b"
        )
        quiet = fracas("check", "--config", config, "--pictures", tmp_path / "seen")
        assert (quiet.returncode, hook.taken, len(list(tmp_path.glob("seen/*.jpg")))) == (0, [], 1)
        lines = json_lines(fracas("check", "--config", config, "--drill", "--json").stdout)
        assert [line["verdict"] for line in lines] == ["ok", "warn", "ok", "ok", "ok"]
        assert lines[1]["link"] == "verifier"
        assert hook.taken[0]["data"]["drill"] and heard["fracas/b/events"]["data"]["drill"]
        assert "fracas/b/available" not in heard
        hook.status = 500
        assert "FAIL hook: it answered 500" in fracas("check", "--config", config, "--drill").stdout
    assert load_settings(config).cameras[0].address.location.endswith("?channel=2&subtype=1")


def test_a_back_up_of_a_running_box_restores_on_another(tmp_path):
    old, new, archive = tmp_path / "old", tmp_path / "new/fracas.yaml", tmp_path / "box.zip"
    (old / "keys").mkdir(parents=True)
    (old / "keys/door").write_text("m4rker")
    cameras = [
        {"name": "door", "source": __file__, "username": "u", "password": "${file:keys/door}"}
    ]
    with box(old, cameras=cameras) as site:
        path = f"/api/incidents/{site.fight(ends=True)}"
        wait_for(lambda: site.admin.get(path).json()["clip"] == "ready")
        record = site.admin.post(f"{path}/verdict", json={"verdict": "real"}).json()
        clip, password = (
            site.admin.get(f"{path}/clip.mp4").content,
            site.gate.accounts.put("Ana", Role.GUARD),
        )
        (old / "data/damaged-1-incidents.db").write_text("not a database" * 100)
        assert fracas("backup", archive, "--config", old / "fracas.yaml").returncode == 0
    assert archive.stat().st_mode & 0o077 == 0
    assert "already exists" in fracas("backup", archive, "--config", old / "fracas.yaml").stderr

    (torn := tmp_path / "torn.zip").write_bytes(archive.read_bytes().replace(b"m4rker", b"marker"))
    assert "is damaged" in fracas("restore", torn, "--config", new).stderr
    with ZipFile(newer := tmp_path / "newer.zip", "w") as file:
        file.writestr("fracas-backup.json", json.dumps({"format": 2}))
    assert "newer release" in fracas("restore", newer, "--config", new).stderr
    assert not new.exists()

    for _ in range(2):
        assert fracas("restore", archive, "--config", new).returncode == 0
    assert len(list(tmp_path.glob("new/data/before-restore-*/evidence/*.mp4"))) == 1
    assert load_settings(new).cameras[0].address.password == "m4rker"
    with box(new.parent) as site:
        ana = logged_in(site.url, "Ana", password)
        assert (ana.get(path).json(), ana.get(f"{path}/clip.mp4").content) == (record, clip)


def test_an_edit_that_trips_a_library_is_refused_like_any_other(tmp_path):
    keeper, stop = Keeper(config := configuration(tmp_path, cameras=[])), Event()
    keeper.prepare = lambda _: int("m4rker")
    (follower := Thread(target=keeper.follow, args=[stop])).start()
    try:
        config.write_text("cameras: []\nskip_still: false\n")
        assert "(ValueError)" in wait_for(lambda: keeper.problem, 10)
        assert (follower.is_alive(), keeper.settings.skip_still) == (True, True)
    finally:
        stop.set()
