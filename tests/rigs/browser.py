"""A real browser, in which any script error, dialog or outside request fails the test."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=40_000)


@contextmanager
def browsing():
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=shutil.which("chromium")), []

        def opened(url, **options):
            page = browser.new_context(**options).new_page()
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on(
                "request",
                lambda r: (
                    "//127.0.0.1:" in r.url or r.url.startswith("data:") or faults.append(r.url)
                ),
            )
            page.goto(url)
            return page

        yield opened
        assert faults == []


def log_in(page, name, password):
    page.locator("#login").get_by_label("Name").fill(name)
    page.locator("#login").get_by_label("Password").fill(password)
    page.keyboard.press("Enter")
    expect(page.locator("#user")).to_have_text(name)
    return page
