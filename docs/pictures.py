"""Make the manual's pictures, by running the demo and driving it in Chromium.

    python docs/pictures.py [--from DEMO]

Building the demo takes a few minutes. `--from` copies one that is built and has no verdicts.
It needs the `dev` extra, and Chromium on the path or named by $CHROMIUM. The app looks best with
the Inter font installed.
"""

import argparse
import csv
import io
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from PIL import Image
from playwright.sync_api import Page, ViewportSize, expect, sync_playwright

import dlprio_core as dp
from dlprio_core.demo import data

IMAGES = Path(__file__).parent / "images"
WINDOW = ViewportSize(width=1400, height=800)
PATIENCE_SECONDS = 1200
SETTLING_MS = 5000
ANSWERED_TILES = 15
BATCHES = 3


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_up(address: str) -> bool:
    try:
        return httpx.get(f"{address}/_stcore/health", trust_env=False).is_success
    except httpx.HTTPError:
        return False


@contextmanager
def serving(*arguments: object) -> Iterator[str]:
    """Run `dlprio demo` or `serve`, and yield the link that lets a browser in."""
    port, token = free_port(), secrets.token_hex()
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "dlprio_core.cli", *map(str, arguments)]
    command += ["--no-browser", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | {"DLPRIO_TOKEN": token}) as server:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_up(address):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("The app did not start.")
                time.sleep(0.5)
            yield f"{address}/?token={token}"
        finally:
            server.terminate()


def save(page: Page, name: str, height: int = WINDOW["height"]) -> None:
    """Save the top of the page once it has settled, in 256 colours to keep the file small."""
    page.mouse.move(0, 0)
    page.wait_for_timeout(SETTLING_MS)  # charts are drawn again once they know their width
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture = picture.crop((0, 0, picture.width, height))
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE)
    picture.save(IMAGES / f"{name}.png", optimize=True)


def open_page(page: Page, title: str, section: str = "") -> None:
    if section:
        page.get_by_test_id("stTopNavSection").filter(has_text=section, visible=True).first.click()
    page.get_by_role("menuitem" if section else "link", name=title, exact=True).first.click()
    expect(page).to_have_title(f"{title} · dlprio")
    page.wait_for_timeout(SETTLING_MS)  # the page before stays on screen for a moment


def answer_first_tiles(page: Page, truth_file: Path) -> None:
    """Give the first tiles their held-back truth by keyboard, as an annotator would."""
    with truth_file.open(newline="") as file:
        truth = {row["id"]: row["label"] for row in csv.DictReader(file)}
    page.get_by_role("button", name=re.compile(r"Confirm the rest \(\d\d seen")).wait_for()
    page.wait_for_timeout(SETTLING_MS)  # a tile takes no answer until its picture is there
    for index in range(ANSWERED_TILES):
        label = truth[page.get_by_role("gridcell").nth(index).get_attribute("data-item-id")]
        if label.lower() == "unusable":
            page.keyboard.press("x")
        else:
            page.keyboard.press("/")
            page.keyboard.type(label)
            page.keyboard.press("Enter")
        page.get_by_text(f"{index + 1} of 200 answered").wait_for()


def simulate_batches(page: Page) -> None:
    """Have the demo answer the open batch and the next ones, and stop at the last summary."""
    for batch in range(BATCHES):
        if batch:
            page.get_by_role("button", name="Next batch").click()
        page.get_by_role("gridcell").first.wait_for()
        page.get_by_role("button", name="Simulate answers").click()
        page.get_by_text("The ranking has been refitted").wait_for()
        page.wait_for_timeout(2000)


def take_pictures(page: Page, folder: Path) -> None:
    page.get_by_role("gridcell").first.wait_for()
    page.get_by_role("button", name="Cancel").wait_for(state="hidden")  # the background jobs

    open_page(page, "Classes")
    page.get_by_text("All 10 classes").wait_for()
    save(page, "classes", height=620)
    page.get_by_role("button", name="Open", exact=True).first.click()
    page.get_by_role("gridcell").first.wait_for()
    save(page, "items")

    open_page(page, "Data faults")
    page.get_by_text("Is the given label right?").wait_for()
    answer_first_tiles(page, folder / "demo" / "train-truth.csv")
    save(page, "review")
    simulate_batches(page)

    open_page(page, "Failures")
    simulate_batches(page)
    save(page, "summary", height=712)

    open_page(page, "Overview", "Inspect")
    page.get_by_text("Yield per batch").nth(1).wait_for()
    save(page, "overview", height=724)

    open_page(page, "Regions", "Inspect")
    page.locator(".js-plotly-plot").first.wait_for()
    page.get_by_role("button", name="Cancel").wait_for(state="hidden")  # a rough map comes first
    save(page, "map", height=748)
    page.get_by_role("radio", name="Regions").click()
    page.get_by_role("button", name="Show on the map").first.wait_for()
    save(page, "regions", height=658)


def labelling_project(folder: Path) -> Path:
    """Take the demo's pool without a model, and simulate its first batch."""
    pool = data.load("pool")
    sources = {"pool": {"images": pool.images}, "classes": data.CLASSES}
    queue = dp.Project.create(folder, embedder="none", **sources).queue("labels")
    ids = queue.next_batch("simulation")["id"]
    queue.record({each: data.CLASSES[pool.truth[int(each)]] for each in ids}, "simulation")
    dp.Project.open(folder).scan()
    return folder


def take_pictures_of_tasks(page: Page, scratch: Path) -> None:
    with serving("serve", labelling_project(scratch / "labelling")) as link:
        page.goto(link.replace("/?", "/labels?"))
        page.get_by_role("button", name="Confirm this row").wait_for()
        save(page, "labelling")
    for task in ("detection", "multilabel", "spans"):
        with serving("demo", "--task", task, "--dir", scratch / task) as link:
            page.goto(link.replace("/?", "/faults?"))
            page.get_by_role("gridcell").first.wait_for()
            save(page, task, height=600)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--from", dest="built", type=Path, help="a built demo with no verdicts")
    built = parser.parse_args().built
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch) / "demo"
        if built:
            shutil.copytree(built, folder)
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport=WINDOW, color_scheme="light")
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        expect.set_options(timeout=1000 * PATIENCE_SECONDS)
        with serving("demo", "--dir", folder) as link:
            page.goto(link)
            take_pictures(page, folder)
        take_pictures_of_tasks(page, Path(scratch))


if __name__ == "__main__":
    main()
