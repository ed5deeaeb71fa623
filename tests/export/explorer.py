"""The real Model Explorer: its server on loopback, and its page in Chromium."""

import os
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import programs

#: The `model-explorer` program, less its search of the internet for a newer version.
PROGRAM = """
import sys

def stay_on_loopback(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        assert host == "127.0.0.1", host

sys.addaudithook(stay_on_loopback)
sys.modules["torch"] = None  # It is optional, and slow to import.
from model_explorer import cmdline, server

assert server._check_new_version
server._check_new_version = lambda *_: {"version": "", "runningVersion": ""}
cmdline.main()
"""
CHROMIUM_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU.
]
#: Labels are then drawn as SVG text, which a test can read.
SETTINGS = """localStorage.model_explorer_settings =
    JSON.stringify({show_welcome_card: false, use_svg_text_renderer: true})"""
PATIENCE_MS = 60_000


@contextmanager
def serving(command):
    """Run a `model-explorer` command line, and yield the address that it would open."""
    program, *arguments = shlex.split(command)
    assert program == "model-explorer"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments += ["--host=127.0.0.1", f"--port={port}", "--no_open_in_browser"]
    environment = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    with subprocess.Popen(
        [sys.executable, "-u", "-c", PROGRAM, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
    ) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http://"))
        finally:
            server.kill()


@contextmanager
def opened(command, settings=SETTINGS):
    """Yield the page that a command opens. It can reach only its own server, and must not fail."""
    with serving(command) as address, sync_playwright() as playwright:
        origin = address.partition("?")[0]
        browser = playwright.chromium.launch(
            executable_path=programs.chromium(), args=CHROMIUM_FLAGS
        )
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        errors = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.add_init_script(settings)
        page.goto(address)
        yield ExplorerPage(page)
        browser.close()
    assert errors == []


class ExplorerPage:
    def __init__(self, page):
        self.page = page

    def labels(self):
        """The text that is drawn on the graph."""
        return self.page.locator(".model-graph-vis-svg-text-renderer text")

    def open_layers(self):
        self.page.locator("div.expand-all").click()

    def click(self, label):
        text = self.labels().get_by_text(label, exact=True).first
        text.element_handle().wait_for_element_state("stable")
        box = text.bounding_box()
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def attribute(self, key):
        """A value in the side panel."""
        name = self.page.locator("td.key").get_by_text(key, exact=True)
        return self.page.locator("info-panel .info-attrs tr", has=name).locator(".one-line-text")

    def overlays(self):
        return self.page.locator("node-data-provider-summary-panel .run-name")

    def table(self, first_cell):
        """The cells after the first such cell in the side panel's tables of overlays."""
        cell = self.page.get_by_role("cell", name=first_cell, exact=True)
        rows = self.page.locator("node-data-provider-summary-panel tr", has=cell)
        return rows.last.locator("td.value-col")

    def choose_graph(self, name):
        self.page.locator("graph-selector .graph-selector-label").click()
        self.page.locator("graph-selector-panel").get_by_text(name, exact=True).click()
