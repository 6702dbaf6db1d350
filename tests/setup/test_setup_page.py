"""The Setup page in a browser: rotation, and what it shows after a change of user."""

import re

import pytest
from playwright.sync_api import expect

from fracas.access.accounts import Accounts
from fracas.access.roles import Role
from fracas.config.loading import load_settings
from rigs.browser import log_in
from rigs.cameras import BARS, rtsp_server
from rigs.product import configuration, running

READ_PAGE = """() => document.body.textContent
    + [...document.querySelectorAll("input, textarea")].map((field) => field.value)"""


def test_the_next_user_sees_nothing_of_an_admins_ended_session(new_page, tmp_path):
    with running("--config", configuration(tmp_path, cameras=[])) as service:
        page = log_in(new_page(f"{service.url}/#setup"), "admin", service.password)
        guard_password = Accounts(tmp_path / "data").put("guard", Role.GUARD)
        page.locator("#add-camera").get_by_label("Password").fill("m4rker")
        form = page.locator("#add-destination")
        form.get_by_label("Name", exact=True).fill("private-hook")
        form.get_by_label("Address").fill(f"{service.url}/unused")
        form.get_by_role("button", name="Add destination").click()
        expect(form.locator("output")).to_contain_text("whsec_")
        assert "m4rker" in page.evaluate(READ_PAGE)

        page.evaluate("fetch('api/logout', {method: 'POST'})")
        expect(page.locator("#login")).to_be_visible()
        assert not re.search("m4rker|whsec_", page.evaluate(READ_PAGE))
        log_in(page, "guard", guard_password)
        expect(page.locator("#wall")).to_be_visible()
        expect(page.locator("#setup")).to_be_hidden()
        assert "private-hook" not in page.locator("#setup").text_content()


@pytest.mark.slow
def test_rotation_in_setup_rotates_the_picture_and_its_shapes(new_page, tmp_path):
    with rtsp_server({"live": BARS}) as server:
        shapes = {"region": [0.1, 0.2, 0.9, 1], "masks": [[[0, 0], [0.5, 0], [0, 0.25]]]}
        camera = {"name": "door", "source": f"{server.url}/live"} | shapes
        config = configuration(tmp_path, cameras=[camera])
        with running("--config", config) as service:
            page = log_in(new_page(f"{service.url}/#setup"), "admin", service.password)
            page.get_by_role("button", name="Edit door").click()
            editor = page.locator("#editor")
            editor.get_by_label("Rotate").select_option("90")
            editor.get_by_role("button", name="Save").click()
            expect(page.locator("#canvas img")).to_have_js_property("naturalWidth", 180)

            form = page.locator("#add-camera")
            form.get_by_label("Address").fill(camera["source"])
            form.get_by_label("Rotate").select_option("270")
            form.get_by_role("button", name="Show its picture").click()
            expect(form.locator("output")).to_contain_text("180x320")
    (saved,) = load_settings(config).cameras
    assert (saved.rotate, saved.region) == (90, (0, 0.1, 0.8, 0.9))
    assert saved.masks == (((1, 0), (1, 0.5), (0.75, 0)),)
