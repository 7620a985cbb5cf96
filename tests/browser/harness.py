"""A real server and a real Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time

import httpx
import numpy as np

COMMAND = (sys.executable, "-m", "dlprio_core.cli")
TOKEN = "the-tests-own"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
ON_SCREEN = """(chart, points) => {
    const {xaxis, yaxis} = chart._fullLayout, box = chart.getBoundingClientRect();
    return points.map(([x, y]) => [
        box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)
    ]);
}"""


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class App:
    """`dlprio ARGUMENTS` on a port of its own, which it keeps when restarted."""

    def __init__(self, *arguments, command=COMMAND, cwd=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, *map(str, arguments), "--port", str(self.port), "--no-browser"]
        self.link = f"{self.url}/?token={TOKEN}"
        self.options = {"cwd": cwd, "env": os.environ | {"DLPRIO_TOKEN": TOKEN}}

    @staticmethod
    def run(*arguments):
        subprocess.run([*COMMAND, *map(str, arguments)], check=True)

    def start(self):
        self.process = subprocess.Popen(self.command, **self.options)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                httpx.get(f"{self.url}/_stcore/health", trust_env=False).raise_for_status()
                return self
            except httpx.HTTPError:
                time.sleep(0.1)
        self.kill()
        raise AssertionError("the server did not start")

    def kill(self):
        """As `kill -9` does."""
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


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
    """The ids in the grid, once it shows."""
    cells = page.get_by_role("gridcell")
    cells.first.wait_for(timeout=timeout * 1000)
    return cells.evaluate_all("cells => cells.map(cell => cell.dataset.itemId)")


def on_screen(page, points):
    chart = page.locator(".js-plotly-plot").first
    chart.locator(".nsewdrag").wait_for()
    page.wait_for_timeout(1500)  # it lays itself out again once it knows its width
    return chart.evaluate(ON_SCREEN, np.asarray(points, float).tolist())


def click_point(page, point):
    ((x, y),) = on_screen(page, [point])
    page.mouse.move(x, y, steps=3)
    page.locator(".hovertext").first.wait_for()
    page.wait_for_timeout(500)  # a click goes to the point that was hovered last
    page.mouse.click(x, y, delay=50)
