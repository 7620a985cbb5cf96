"""How soon the grid shows a key and the next batch, idle and during a scan; beside native widgets.

python -m benchmarks.grid DATA
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks import datasets, nets
from benchmarks.subjects import SUBJECTS
from dlprio_core.session import Session
from tests.browser.harness import CHROMIUM_FLAGS, TOKEN, ShellApp, find_chromium, tiles

BATCHES, CLICKS = 4, 10
WATCH_KEYS = """() => {
    window.delays = [];
    const note = (at) => delays.push(performance.now() - at);
    const painted = (at) => requestAnimationFrame(() => setTimeout(note, 0, at));
    addEventListener("keydown", (event) => painted(event.timeStamp), true);
}"""
NATIVE = """
import numpy as np, streamlit as st
images = st.cache_resource(np.load)({path!r})
for start in range(0, 200, 10):
    for index, column in enumerate(st.columns(10), start):
        column.image(images[index])
        if column.button("Right", f"right-{{index}}"):
            column.write(f"Answered {{index}}")
"""


def review(page: Page) -> tuple[float, float]:
    """The 95th percentile of a key's delay, and the median wait for a batch, in seconds."""
    waits = []
    page.evaluate("window.delays.length = 0")
    for _ in range(BATCHES):
        for _ in range(60):
            page.keyboard.press("Space")
            page.wait_for_timeout(100)
        page.get_by_role("button", name="Finish batch").click()
        page.get_by_text("Finds against reviews").wait_for()
        page.wait_for_timeout(1000)
        started = time.perf_counter()
        page.get_by_role("button", name="Next batch").dispatch_event("click")
        page.wait_for_function("document.querySelector('.dlg:not([data-loading]) .dlg-tile')")
        waits.append(time.perf_counter() - started)
    return float(np.quantile(page.evaluate("delays"), 0.95)) / 1000, float(np.median(waits))


def native(page: Page, images: np.ndarray, folder: Path) -> tuple[float, float]:
    """The same two figures for 200 images with a button each."""
    np.save(folder / "native.npy", images[:200])
    (folder / "native.py").write_text(NATIVE.format(path=str(folder / "native.npy")))
    app = ShellApp()
    flags = [f"--server.port={app.port}", "--server.address=127.0.0.1", "--server.headless=true"]
    app.command = [sys.executable, "-m", "streamlit", "run", str(folder / "native.py"), *flags]
    with app:
        buttons, delays = page.get_by_role("button", name="Right"), []
        for _ in range(2):
            page.goto(app.url)
            page.get_by_test_id("stApp").wait_for()
            started = time.perf_counter()
            page.locator(".st-key-right-199 button").wait_for()
            painted = time.perf_counter() - started
        for index in range(CLICKS):
            page.wait_for_timeout(1500)
            button, started = buttons.nth(index).element_handle(), time.perf_counter()
            button.dispatch_event("click")
            page.wait_for_function(f"document.body.textContent.includes('Answered {index}')")
            delays.append(time.perf_counter() - started)
    return float(np.quantile(delays, 0.95)), painted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    subject, cifar = SUBJECTS["cifar-even"](data), datasets.cifar10(data)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        np.savez(folder / "train.npz", images=cifar.images[:20_000], labels=cifar.labels[:20_000])
        model = {"spec": f"{nets.__file__}:colour", "weights": str(subject.weights())}
        given = {"train": {"source": str(folder / "train.npz")}, "model": model}
        session = Session.create(folder / "p", given | {"embedder": {"name": "none"}})
        session.scan()
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(120_000)
        found = {}
        with ShellApp("serve", session.folder) as app:
            page.goto(f"{app.url}/faults?token={TOKEN}")
            tiles(page)
            page.evaluate(WATCH_KEYS)
            found["Idle"] = review(page)
            page.get_by_role("button", name="Train the mutants").click()
            expect(cancel := page.get_by_role("button", name="Cancel")).to_be_visible()
            page.get_by_role("gridcell").first.click()
            found["While the worker runs"] = review(page)
            expect(cancel).to_be_visible()
        shutil.rmtree(session.folder, ignore_errors=True)
        found["200 native widgets"] = native(page, cifar.images, folder)
    for name, (key, batch) in found.items():
        print(f"{name}: a key in {1000 * key:.0f} ms, a batch in {batch:.2f} s")


if __name__ == "__main__":
    main()
