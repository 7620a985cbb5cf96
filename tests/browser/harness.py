"""A real server and a real Chromium."""

import multiprocessing
import os
import runpy
import shutil
import socket
import subprocess
import sys
import time

import httpx
import numpy as np
from playwright.sync_api import expect

from dlprio_core.cli import main
from dlprio_core.web.server.access import PAGES
from dlprio_core.web.server.navigation import SECTIONS

COMMAND = (sys.executable, "-m", "dlprio_core.cli")
TOKEN = "the-tests-own"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PRELOADED = [
    __name__,
    "anyio._backends._asyncio",
    "dlprio_core.web.server.routes",
    "jinja2",
    "pandas.io.formats.style",
    "plotly.graph_objects",
    "pyarrow.dataset",
    "scipy.optimize",
    "scipy.stats",
    "streamlit.web.cli",
    "streamlit.web.server.starlette.starlette_app",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
]
"""Importing these is most of a server's start."""
ON_SCREEN = """(chart, points) => {
    const {xaxis, yaxis} = chart._fullLayout, box = chart.getBoundingClientRect();
    return points.map(([x, y]) => [
        box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)
    ]);
}"""
FITTED = """() => {
    const chart = document.querySelector('.js-plotly-plot');
    return Math.abs(chart?._fullLayout?.width - chart?.parentNode.clientWidth) <= 2;
}"""


def find_chromium():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def free_port(wanted=0):
    """Return the wanted port, or any other if that is taken."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", wanted))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


USUAL_PORT = free_port()
"""Servers take turns on one port, so that the browser need not fetch Streamlit's scripts anew."""


class App:
    """`dlprio ARGUMENTS` on a port that it keeps when restarted."""

    def __init__(self, *arguments, port=USUAL_PORT):
        self.port = free_port(port)
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = [*map(str, arguments), "--port", str(self.port), "--no-browser"]
        self.link = f"{self.url}/?token={TOKEN}"

    def spawn(self):
        """Fork a process that has done its imports already."""
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(PRELOADED)
        process = forks.Process(target=_run_command, args=(self.arguments, dict(os.environ)))
        process.start()
        return process

    def is_alive(self):
        return self.process.is_alive()

    def start(self):
        self.process = self.spawn()
        deadline = time.monotonic() + 120
        with httpx.Client(trust_env=False, verify=False) as http:
            while self.is_alive() and time.monotonic() < deadline:
                try:
                    http.get(f"{self.url}/_stcore/health").raise_for_status()
                    return self
                except httpx.HTTPError:
                    time.sleep(0.05)
        self.kill()
        raise AssertionError("the server did not start")

    def kill(self):
        """Stop it as `kill -9` does."""
        self.process.kill()
        while self.is_alive():
            time.sleep(0.01)

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


def _run_command(arguments, environment):
    """Run `dlprio`, but go on to Streamlit in this interpreter, which has its imports."""

    def run_module(_python, command):
        module, *_ = sys.argv = command[command.index("-m") + 1 :]
        runpy.run_module(module, run_name="__main__")

    os.environ.update(environment, DLPRIO_TOKEN=TOKEN)
    os.execv = run_module
    main(arguments)


class ShellApp(App):
    """The same, started from nothing as a shell would. The `options` are those of `Popen`."""

    def __init__(self, *arguments, command=COMMAND, **options):
        super().__init__(*arguments, port=0)
        self.command = [*command, *self.arguments]
        self.options = {"env": os.environ | {"DLPRIO_TOKEN": TOKEN}, **options}

    @staticmethod
    def run(*arguments):
        subprocess.run([*COMMAND, *map(str, arguments)], check=True)

    def spawn(self):
        return subprocess.Popen(self.command, **self.options)

    def is_alive(self):
        return self.process.poll() is None


def with_token(page):
    """Have the page visit each address of an `App` as its printed link would: with the token."""
    visit = page.goto

    def goto(url, **options):
        if url.startswith("http://127.0.0.1"):
            url = str(httpx.URL(url).copy_add_param("token", TOKEN))
        return visit(url, **options)

    page.goto = goto
    return page


def tiles(page, timeout=180):
    """Return the ids in the grid, once it shows."""
    cells = page.get_by_role("gridcell")
    cells.first.wait_for(timeout=timeout * 1000)
    return cells.evaluate_all("cells => cells.map(cell => cell.dataset.itemId)")


def wait_until_drawn(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def pause(page, milliseconds):
    """Wait by the page's own timers, so that its shorter ones fire first on any machine."""
    page.evaluate("time => new Promise(done => setTimeout(done, time))", milliseconds)


def on_screen(page, points):
    """Return where the chart's points lie, once it has laid itself out again for its width."""
    chart, points = page.locator(".js-plotly-plot").first, np.asarray(points, float).tolist()
    chart.locator(".nsewdrag").wait_for()
    wait_until_drawn(page)
    page.wait_for_function(FITTED)
    before = None
    while (places := chart.evaluate(ON_SCREEN, points)) != before:
        before = places
        pause(page, 300)
    return places


def click_point(page, point):
    ((x, y),) = on_screen(page, [point])
    page.mouse.move(x, y, steps=3)
    page.locator(".hovertext").first.wait_for()
    pause(page, 200)  # a click goes to the point that was hovered last
    page.mouse.click(x, y, delay=50)


def visit(page, title):
    """Go to a page by the menu, opening its section if it is in one."""
    name = next(name for name, own in PAGES.items() if own == title)
    if section := next(section for section, names in SECTIONS.items() if name in names):
        page.get_by_test_id("stTopNavSection").filter(has_text=section, visible=True).first.click()
    page.get_by_role("menuitem" if section else "link", name=title, exact=True).first.click()
