import json
import zipfile

import pytest
from playwright.sync_api import expect

from tests.browser.harness import App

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
