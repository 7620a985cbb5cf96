import json
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.harness import App, pause, wait_until_drawn
from tests.samples import write_npz

pytestmark = pytest.mark.browser


def test_jsonl_tables_hold_every_split_and_an_import_says_what_it_kept(page, small, tmp_path):
    small.queue("faults").record({"w": "dog"}, annotator="ana")
    small.queue("failures").record({"a": "dog"}, annotator="ana")
    (old,) = small.export(tmp_path / "old.csv")
    small.queue("faults").record({"w": "cat"}, annotator="ana")
    with App("serve", tmp_path / "small") as app:
        page.goto(f"{app.url}/export")
        page.get_by_role("button", name="Import").click()
        page.locator("input[type=file]").set_input_files(old)
        page.get_by_role("button", name="Import the verdicts").click()
        expect(page.get_by_text("keep their later verdicts")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Other formats").click()
        page.get_by_role("combobox", name="Format").click()
        page.get_by_role("option", name="JSONL tables").click()
        expect(page.get_by_role("combobox", name="Split")).to_have_value("All")
        page.get_by_role("button", name="Export", exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download it").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            ids = {
                name: [json.loads(line)["id"] for line in archive.read(name).splitlines()]
                for name in archive.namelist()
            }
    assert ids["confirmed-failures.jsonl"] == ["a"] and ids["verdicts.jsonl"] == ["w", "w", "a"]


def test_the_first_download_after_a_restart_arrives(page, small, tmp_path):
    with App("serve", tmp_path / "small") as app:
        page.goto(f"{app.url}/export")
        button = page.locator(".st-key-get-verdicts").get_by_role("button")
        button.wait_for()
        wait_until_drawn(page)
        app.kill()
        small.queue("failures").record({"a": "dog"}, annotator="ana")
        app.start()
        expect(page.locator(".dl-figure", has_text="verdicts.csv")).to_contain_text("1")
        wait_until_drawn(page)
        with page.expect_download() as download:
            button.click()
        assert list(pd.read_csv(download.value.path())["id"]) == ["a"]


def test_a_download_redraws_the_page_only_to_say_why_it_failed(page, small, tmp_path):
    """A redraw can discard the server's reply to the click, and the file then never arrives."""
    small.queue("failures").record({"a": "dog"}, annotator="ana")
    with App("serve", tmp_path / "small") as app:
        page.goto(f"{app.url}/export")
        button = page.locator(".st-key-get-verdicts").get_by_role("button")
        figure = page.locator(".dl-figure", has_text="verdicts.csv")
        wait_until_drawn(page)
        button.wait_for()
        drawn = figure.inner_text()
        small.queue("failures").record({"b": "cat"}, annotator="ana")
        with page.expect_download() as download:
            button.click()
        assert list(pd.read_csv(download.value.path())["id"]) == ["a", "b"]
        pause(page, 500)
        wait_until_drawn(page)
        assert figure.inner_text() == drawn

        write_npz(tmp_path / "pool.npz", ids=["f"], probs=[[1, 0, 0]], classes=small.classes)
        (tmp_path / "small/project.toml").touch()  # the server then reads the sources again
        button.click()
        expect(page.get_by_text("needs a scan")).to_be_visible()
