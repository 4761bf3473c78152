"""The console in a real browser. conftest.py gives its fixtures to every test file."""

import os
import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import HEADER, PASSWORD

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 60_000
POSITIONS = """GROWTH,2024-01-30,ACME,100,4000
GROWTH,2024-01-31,ACME,100,4500
GROWTH,2024-01-31,BOLT,50,1500
GROWTH,2024-02-01,ACME,100,4600
INCOME,2024-01-31,BOLT,100,3000
INCOME,2024-02-01,BOLT,100,9007199254740993.01
"""
WRITE_BUTTONS = re.compile("^(Build…|Close…|Restate…|Waive…|Load|Run now)$")

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


class Console:
    def __init__(self, page, project):
        self.page, self.project, self.server = page, project, None
        self.errors, self.requests = [], []
        # The browser logs each refusal as an error. A test lists the statuses that it means to cause.
        self.refusals = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url.removeprefix("blob:")))

    def go(self, place="", **state):
        self.server = self.server or self.project.serve()
        self.page.goto(f"{self.server.url}/#/{place}?{urlencode(state)}")

    def log_in(self, user, password=PASSWORD):
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password").fill(password)
        self.page.keyboard.press("Enter")

    def log_out(self):
        # A request that is still on its way is then refused.
        self.refusals.append(401)
        self.button("Log out").click()

    def open(self, place="", role="admin", **state):
        self.project.add_user("maria", role)
        self.go(place, **state)
        self.log_in("maria")
        expect(self.button("Log out")).to_be_visible()
        return self.page

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def rows(self, table):
        return self.page.get_by_role("table", name=table, exact=True).locator("tbody tr")

    def expect_cursor(self, text):
        expect(self.page.locator(".description")).to_have_text(text)


@pytest.fixture
def console(browser, project):
    """Two funds, built, with January closed. Every test also proves that the page logs no error and stays at home."""
    project.load("securities.csv", "security_id,name,sector\nACME,Acme,Industrials\nBOLT,Bolt,Utilities\n")
    project.load("positions.csv", HEADER + POSITIONS)
    project.run("build")
    project.run("close", "--through", "2024-01-31")
    context = browser.new_context(viewport={"width": 1400, "height": 850})
    console = Console(context.new_page(), project)
    yield console
    context.close()
    meant = tuple(f"Failed to load resource: the server responded with a status of {s}" for s in console.refusals)
    assert [error for error in console.errors if not error.startswith(meant)] == []
    assert [url for url in console.requests if not url.startswith(console.server.url + "/")] == []


def correct(project, row):
    project.load("positions_corrected.csv", HEADER + row + "\n", "--mode", "upsert")
