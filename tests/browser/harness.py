"""A real server and a real Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time

import httpx

COMMAND = (sys.executable, "-m", "dlprio_core.cli")
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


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
        self.cwd = cwd

    @staticmethod
    def run(*arguments):
        subprocess.run([*COMMAND, *map(str, arguments)], check=True)

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.cwd)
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


def tiles(page, timeout=180):
    """The ids in the grid, once it shows."""
    cells = page.get_by_role("gridcell")
    cells.first.wait_for(timeout=timeout * 1000)
    return cells.evaluate_all("cells => cells.map(cell => cell.dataset.itemId)")
