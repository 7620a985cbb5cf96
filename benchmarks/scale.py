"""Time and memory from 100,000 to a million items, and at 1,000 classes; pages; manifests.

python -m benchmarks.scale [--part scans|pages|manifests] [--cases NAME ...]
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks import synthetic
from benchmarks.measuring import apart, peak_gigabytes
from benchmarks.reviewing import answer_rows
from dlprio_core import UNUSABLE
from dlprio_core.review.public import Queue
from dlprio_core.review.recording import record
from dlprio_core.session import Session
from dlprio_core.signals.scanning import scan
from dlprio_core.web.server.access import PAGES
from dlprio_core.web.server.navigation import useless_pages
from dlprio_core.web.server.state import Server
from tests.browser.harness import CHROMIUM_FLAGS, TOKEN, ShellApp, find_chromium, tiles, visit

CASES = {
    "faults-100k": ("faults", 100_000, 128, 10),
    "faults-1m": ("faults", 1_000_000, 128, 10),
    "failures-100k": ("failures", 100_000, 128, 10),
    "failures-1m": ("failures", 1_000_000, 128, 10),
    "classes": ("failures", 50_000, 128, 1000),
}
BATCHES, WAIT = 3, 300_000
MANIFEST_ROWS = 10_000, 40_000
WRITERS = {
    ".csv": partial(pd.DataFrame.to_csv, index=False),
    ".jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    ".parquet": pd.DataFrame.to_parquet,
}


def scan_and_review(name: str) -> tuple[float, float, int]:
    """Seconds from the files to the end of the scan, seconds per batch, and the finds."""
    queue_name, *shape = CASES[name]
    shutil.rmtree(synthetic.folder(queue_name, *shape), ignore_errors=True)
    started = time.perf_counter()
    queue, truth = synthetic.queue(queue_name, *shape)
    scan(queue.signals)
    scanned, public = time.perf_counter() - started, Queue(lambda: queue)
    for _ in range(BATCHES):
        started = time.perf_counter()
        ids = public.next_batch("simulation")["id"]
        taken = time.perf_counter() - started
        rows = ids.to_numpy().astype(int)
        answer_rows(queue, rows, truth[rows])
    return scanned, taken, public.estimate().found


def _visit(page: Page, title: str, grid: bool) -> float:
    """From a click on its link until it is drawn. A job that it starts is then waited for."""
    started = time.perf_counter()
    visit(page, title)
    heading = {"Project": "synthetic", "Start": "What to do next"}.get(title, title)
    page.locator("h1").filter(has_text=heading).wait_for()
    app = page.get_by_test_id("stApp")
    expect(app).to_have_attribute("data-test-script-state", "notRunning", timeout=WAIT)
    if grid:
        tiles(page)
    if title == "Regions":
        page.locator(".js-plotly-plot .nsewdrag").wait_for()
    drawn, cancel = time.perf_counter() - started, page.get_by_role("button", name="Cancel")
    if cancel.count():
        expect(cancel).to_have_count(0, timeout=WAIT)
        print(f"{title}: its job ended after {time.perf_counter() - started:.1f} s")
    if page.get_by_test_id("stException").count():
        raise RuntimeError(page.get_by_test_id("stException").inner_text())
    return drawn


def pages(name: str) -> None:
    queue, *shape = CASES[name]
    with ShellApp("serve", synthetic.folder(queue, *shape)) as app, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(WAIT)
        page.goto(f"{app.url}/me?token={TOKEN}")
        useless = useless_pages(Server(synthetic.folder(queue, *shape), None))
        grids, shown = {queue, "faults", "items"}, [path for path in PAGES if path not in useless]
        rounds = [{p: _visit(page, PAGES[p], p in grids) for p in shown} for _ in range(3)]
        for path in shown:
            first, *later = (times[path] for times in rounds)
            print(f"{name} {path}: first {first:.1f} s, then {np.mean(later):.2f} s")
        print(f"{name}: the server's peak is {peak_gigabytes(app.process.pid):.2f} GB", flush=True)


def manifest(suffix: str, rows: int) -> tuple[float, float]:
    """CPU seconds to read a table of texts, and to export it with a fifth of its rows changed.

    Each row of a workbook has an empty cell in the last column, and so has the last row of all.
    """
    table = pd.DataFrame({"text": [f"text {row}" for row in range(rows)]})
    table["label"] = np.resize(["x", "y"], rows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table{suffix}")
        if suffix == ".xlsx":
            with pd.ExcelWriter(path, engine="openpyxl") as writer:
                table.to_excel(writer, index=False)
                for line in (*range(1, rows + 2), 2**20):
                    writer.book.active[f"XFD{line}"].number_format = "0.0"
        else:
            WRITERS[suffix](table, path)
        started = time.process_time()
        settings = {"train": {"source": str(path)}, "embedder": {"name": "none"}}
        session = Session.create(path.with_name("project"), settings)
        read = time.process_time() - started
        answers = {str(row): "x" if row % 2 else UNUSABLE for row in range(0, rows, 5)}
        record(session.signals, session.store, "train", answers, "simulation", "simulated")
        started = time.process_time()
        session.export(path.with_name("out"), "manifest")
        return read, time.process_time() - started


def manifests() -> None:
    for suffix in (".xlsx", *WRITERS):
        for rows in MANIFEST_ROWS:
            (read, exported), peak = apart(manifest, suffix, rows)
            times = f"read {read:.1f} s, export {exported:.1f} s"
            print(f"{rows:,} rows of {suffix}: {times}, {peak:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("scans", "pages", "manifests"))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    if arguments.part in (None, "manifests"):
        manifests()
    if arguments.part in (None, "scans"):
        for name in arguments.cases:
            apart(synthetic.sources, *CASES[name])
            (scanned, batch, found), peak = apart(scan_and_review, name)
            times = f"scan {scanned:.0f} s, next batch {batch:.2f} s"
            print(f"{name}: {times}, {peak:.2f} GB, {found} finds", flush=True)
    if arguments.part in (None, "pages"):
        for name in arguments.cases:
            pages(name)


if __name__ == "__main__":
    main()
