"""The console in a real browser."""

import re
import signal

from playwright.sync_api import expect

from rigs.browser import log_in
from rigs.cameras import recording, rtsp_server
from rigs.desk import NASTY, box
from rigs.product import configuration, fracas, running

SEEK = "v => new Promise(done => { v.onseeked = () => done(v.currentTime); v.currentTime = 6 })"
# A driven browser counts as touched, so its refusal to play is imitated.
BLOCK_SOUND = """{
  const Real = AudioContext;
  AudioContext = class extends Real { constructor() { super(); this.suspend() } };
}"""


def test_from_login_through_an_alarm_to_a_verdict(new_page, scene, tmp_path):
    with rtsp_server({"live": recording(scene)}) as camera:
        config = configuration(tmp_path, cameras=[{"name": NASTY, "source": f"{camera.url}/live"}])
        password = fracas("user", "add", "<b>Ana</b>", "--config", config).stdout.split()[-1]
        with running("--config", config) as service:
            desk = log_in(new_page(service.url), "admin", service.password)
            phone = log_in(
                new_page(service.url, viewport={"width": 375, "height": 700}),
                "<b>Ana</b>",
                password,
            )
            for page in (desk, phone):
                expect(page.locator("#alarm-title")).to_have_text(f"Fight on {NASTY}")
                expect(page.locator("body")).to_have_attribute("data-sound", "fight")
            expect(phone.locator("#alarm-then img")).to_have_js_property("naturalWidth", 640)
            expect(phone.locator("#acknowledge")).to_be_in_viewport()
            camera.process.send_signal(signal.SIGSTOP)  # The recording would start again.
            phone.wait_for_timeout(800)
            phone.keyboard.press("a")
            expect(desk.locator("#latest")).to_contain_text("Acknowledged by <b>Ana</b>")
            camera.process.send_signal(signal.SIGCONT)
            service.admin.post("/api/mute", json={"minutes": 5})
            expect(desk.locator("#notices")).to_contain_text("MUTED by admin")
            expect(desk.locator(".tile")).to_contain_text("NOT ALERTING")
            expect(desk.locator("body")).to_have_attribute("data-sound", "")

            desk.get_by_role("link", name="History").click()
            desk.locator("#found a").last.click()
            expect(desk.locator("#clip")).to_have_js_property("videoWidth", 640)
            assert desk.locator("#clip").evaluate(SEEK) >= 6
            desk.get_by_label("Note").fill(NASTY)
            desk.locator("#incident-title").click()
            desk.keyboard.press("r")
            expect(phone.locator("#facts")).to_contain_text(
                re.compile(f"Real fightadmin.*{re.escape(NASTY[:30])}")
            )
            assert phone.evaluate("document.documentElement.scrollWidth") <= 375

            service.process.send_signal(signal.SIGSTOP)
            try:
                expect(desk.locator("#lost")).to_be_visible()
                expect(desk.locator("body")).to_have_attribute("data-sound", "lost")
            finally:
                service.process.send_signal(signal.SIGCONT)
            expect(desk.locator("#lost")).to_be_hidden()


def test_blocked_sound_is_shown_and_a_phones_link_acknowledges(new_page, tmp_path):
    with box(tmp_path, web={"login": False}) as site:
        wall = new_page("about:blank")
        wall.add_init_script(BLOCK_SOUND)
        wall.goto(site.url)
        incident = site.fight(NASTY)
        expect(wall.locator("#alarm")).to_be_visible()
        expect(wall.locator("#blocked")).to_be_visible()
        wall.keyboard.press("Space")
        expect(wall.locator("#blocked")).to_be_hidden()
        phone = new_page(site.desk.dispatch.link(incident, "phones"))
        expect(phone.locator("#title")).to_have_text(f"Fight on {NASTY}")
        expect(wall.locator("#alarm")).to_be_visible()
        phone.get_by_role("button", name="Acknowledge").click()
        expect(wall.locator("#alarm")).to_be_hidden()
