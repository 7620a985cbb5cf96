"""The whole job on CIFAR-10N through the browser, with verdicts simulated from the true labels.

python -m benchmarks.in_browser DATA
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks import datasets
from benchmarks.subjects import Subject, cifar_crowd
from dlprio_core.session import Session
from tests.browser.harness import CHROMIUM_FLAGS, ShellApp, find_chromium, tiles, visit

BATCHES = 5
HOUR = 3_600_000
PICTURED = "[...document.querySelectorAll('.dlg-tile img')].every((img) => img.naturalWidth)"


def write_sources(data: Path, subject: Subject, folder: Path) -> dict[str, dict[str, str]]:
    """Parquet files as a user would have them. Returns each split's true labels by id."""
    table = pa.concat_tables(
        [pq.read_table(data / "cifar10" / f"{part}.parquet") for part in ("train", "test")]
    )
    ids = [cell["path"] for cell in table["image"].to_pylist()]
    train = table.take(subject.train_rows)
    train = train.set_column(1, train.field("label"), pa.array(subject.train_labels))
    pq.write_table(train, folder / "train.parquet")
    pq.write_table(table.take(subject.pool_rows).drop_columns("label"), folder / "pool.parquet")
    cifar = datasets.cifar10(data)
    return {
        queue: {ids[row]: cifar.classes[cifar.labels[row]] for row in rows}
        for queue, rows in (("faults", subject.train_rows), ("failures", subject.pool_rows))
    }


def load_and_scan(page: Page, subject: Subject, folder: Path) -> None:
    page.get_by_label("Training data path").fill(str(folder / "train.parquet"))
    page.get_by_label("Pool path").fill(str(folder / "pool.parquet"))
    page.get_by_role("textbox", name="Model", exact=True).fill(subject.model)
    page.get_by_role("textbox", name="Weights", exact=True).fill(str(subject.weights()))
    page.get_by_role("button", name="Load and preview").click()
    started = time.monotonic()
    page.get_by_role("button", name="Scan").click(timeout=HOUR)
    offer = page.get_by_text("That takes about").inner_text(timeout=HOUR)
    print(f"Loading and scanning took {time.monotonic() - started:.0f} s. {offer}", flush=True)
    started = time.monotonic()
    page.get_by_role("button", name="Train the mutants").click()
    page.get_by_role("button", name="Cancel").wait_for()
    page.get_by_text("Scanned and ready").wait_for(timeout=HOUR)
    print(f"The mutants took {time.monotonic() - started:.0f} s.", flush=True)


def review(page: Page, truth: dict[str, str], classes: list[str]) -> list[int]:
    """Answer by the digit keys. Returns the finds of each batch."""
    finds = []
    for batch in range(BATCHES):
        page.get_by_text(f"Batch {batch + 1},").wait_for()
        ids = tiles(page)
        page.wait_for_function(PICTURED)  # these keys come faster than pictures can
        claims = page.locator(".dlg-claim").all_inner_texts()
        for item in ids:
            page.keyboard.press(str(classes.index(truth[item])))
        finds.append(sum(truth[item] != claim for item, claim in zip(ids, claims, strict=True)))
        expect(page.get_by_text("has been refitted")).to_be_visible(timeout=HOUR)
        if batch + 1 < BATCHES:
            page.get_by_role("button", name="Next batch").click()
    return finds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the project")
    arguments = parser.parse_args()
    subject = cifar_crowd(arguments.data)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        truth = write_sources(arguments.data, subject, folder)
        ShellApp.run("init", folder / "cifar")
        Session(folder / "cifar").set({"review": {"audit_share": 0}})
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        with ShellApp("serve", folder / "cifar") as app:
            page.goto(app.link)
            load_and_scan(page, subject, folder)
            finds = {}
            for queue, link in (("failures", "Failures"), ("faults", "Data faults")):
                page.get_by_role("link", name=link, exact=True).click()
                finds[queue] = review(page, truth[queue], subject.dataset.classes)
            visit(page, "Export")
            with page.expect_download() as download:
                page.get_by_role("button", name="Download all").click()
            print("Downloaded", download.value.suggested_filename)
        ShellApp.run("export", folder / "cifar", "--out", folder / "all.csv")
        items = pd.read_csv(folder / "all.csv").set_index("id")
    for queue, claim in (("failures", "predicted"), ("faults", "given_label")):
        true = pd.Series(truth[queue])
        by_chance = (items[claim][true.index] != true).mean() * 200 * BATCHES
        found = sum(finds[queue])
        assert found == items[queue[:-1]][true.index].sum(), "the export disagrees with the grid"
        print(
            f"{queue}: {found} found {finds[queue]}; random order finds {by_chance:.0f}; "
            f"{found / by_chance:.2f}x"
        )


if __name__ == "__main__":
    main()
