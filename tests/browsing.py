"""A real server and Chromium, for the page's tests."""

import json
import os
import shutil
import socket

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=45_000)


@pytest.fixture(scope="session")
def server(small_pack):
    from adapt.serving.service import Service
    from adapt.ui.page import Page

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    app = Page(Service([small_pack]))
    app.address = app.launch(port=port)
    yield app
    app.blocks.close()


@pytest.fixture(scope="session")
def browser():
    """CHROMIUM, or one on the PATH, or Playwright's own."""
    found = [
        os.environ.get("CHROMIUM"),
        *map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]),
    ]
    flags = [
        "--disable-background-networking",
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=next(filter(None, found), None), args=flags
        )


@pytest.fixture
def visit(server, browser):
    context, problems = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(45_000)
    own = (server.address, "data:", "blob:")
    context.on("request", lambda r: r.url.startswith(own) or problems.append(r.url))
    context.on("weberror", lambda error: problems.append(error.error))

    def open_page(query=""):
        page = context.new_page()
        page.goto(server.address + query)
        if "tab=folder" in query:
            expect(page.locator("#folder-summary .found")).to_be_visible()
        return page

    yield open_page
    context.close()
    for page in list(server.visitors.by_page):
        server.visitors.forget(page)
    assert not problems


def choose(page, label, option):
    page.get_by_role("combobox", name=label).filter(visible=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def downloaded(page, text):
    with page.expect_download() as download:
        page.get_by_role("link", name=text).click()
    return download.value.path()


def saved_run(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save this run").filter(visible=True).click()
    return json.loads(download.value.path().read_text())


def finished_run(page):
    page.click("#folder-run")
    expect(page.locator(".stale")).to_have_count(0)
    expect(page.locator("#folder-status")).to_contain_text("Finished")
    return json.loads(downloaded(page, "The run (JSON)").read_text())
