"""The wait for a first batch on screen, and the whole scan, beside a bare pass of the model.

python -m benchmarks.first_batch DATA [--cases NAME ...]

Start-up is the same wait on a project of a few items: imports, loading the model and the page.
The scan includes the trial of encoders, but no imports or downloads.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

import dlprio_core as dp
from benchmarks.everyday import CASES, Case
from benchmarks.measuring import seconds
from tests.browser.harness import CHROMIUM_FLAGS, ShellApp, find_chromium, tiles, with_token


def wait_for_batch(page: Page, source: Path, case: Case) -> float:
    """From opening the page of an unscanned project until its grid shows."""
    with tempfile.TemporaryDirectory() as scratch:
        dp.Project.create(Path(scratch) / "p", train=source, **case.options)
        with ShellApp("serve", Path(scratch) / "p") as app:
            started = time.perf_counter()
            page.goto(f"{app.url}/faults")
            tiles(page, timeout=3600)
            return time.perf_counter() - started


def whole_scan(source: Path, case: Case) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        return seconds(dp.Project.create(Path(scratch) / "p", train=source, **case.options).scan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3, help="of which the median counts")
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        page = with_token(browser.new_page())
        for name in arguments.cases:
            case = CASES[name](arguments.data)
            whole_scan(case.few, case)  # for its imports
            wait = partial(wait_for_batch, page, case=case)
            runs = [
                (
                    seconds(case.bare_pass),
                    whole_scan(case.source, case),
                    wait(case.few),
                    wait(case.source),
                )
                for _ in range(arguments.repeats)
            ]
            bare, scan, start_up, first = np.median(runs, axis=0)
            print(
                f"{name}: a bare pass {bare:.1f} s; the scan {scan / bare:.2f}x; the first batch "
                f"{(first - start_up) / bare:.2f}x, after {start_up:.1f} s of start-up",
                flush=True,
            )


if __name__ == "__main__":
    main()
