"""The Items and Classes pages, and the grid with many classes and texts."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.session import Session
from tests.browser.harness import App, tiles, visit
from tests.browser.people import sign_in, team_project
from tests.samples import INTENTS, write_intents, write_npz

pytestmark = pytest.mark.browser
CUT = """() => [...document.querySelectorAll('.dlg-text, .dlg-claim, .dlg-second')]
    .filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.textContent)"""


@pytest.fixture(scope="module")
def scanned(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("intents")
    dp.Project.create(folder / "p", write_intents(folder / "t.npz")).scan()
    return folder / "p"


@pytest.fixture
def folder(scanned, tmp_path):
    return shutil.copytree(scanned, tmp_path / "p")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def items(page, folder):
    expect(page.get_by_text("✓ Saved")).to_be_visible()
    return dp.Project.open(folder).items().set_index("id")


def count(page, words):
    expect(page.locator(".dlg-count")).to_have_text(words)
    return tiles(page)


def test_from_the_overlapping_pair_to_an_export_with_a_new_and_a_merged_class(page, folder):
    with App("serve", folder) as app:
        page.goto(app.url)
        expect(page.get_by_role("link", name="Failures")).to_have_count(0)
        page.get_by_role("button", name="See the classes").click()
        page.get_by_text(f"{INTENTS[0]} and {INTENTS[1]}: ").wait_for()
        page.get_by_role("button", name="Open", exact=True).first.click()
        count(page, "60 items")
        page.get_by_role("textbox", name="Search").fill("declined")
        press(page, "Enter")
        expect(page).to_have_url(re.compile("search=declined"))
        page.reload()
        moved = count(page, "60 items")
        page.get_by_role("gridcell").first.click()
        press(page, "Shift+ArrowRight " * 29 + "/")
        page.keyboard.type("pin delivery")
        press(page, "Enter Shift+Enter")
        expect(page.get_by_text("Answered 30 items")).to_be_visible()
        page.get_by_role("button", name="Select all").click()
        press(page, "Space")
        assert items(page, folder)["label"][moved[0]] == "pin delivery"

        visit(page, "Classes")
        page.get_by_role("button", name="Merge or rename").click()
        for name in ("intent_a", "intent_b"):
            page.get_by_role("combobox", name="Classes").fill(name)
            page.get_by_role("option", name=name).wait_for()
            press(page, "Enter")
        page.get_by_role("textbox", name="The name from").fill("ab")
        page.get_by_role("button", name="Apply").click()
        page.get_by_text('Merged "intent_a" and "intent_b" into "ab".').wait_for()
        app.kill()
        app.start()
        page.goto(f"{app.url}/export")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download", exact=True).first.click()
    labels = pd.read_csv(download.value.path())["label"].value_counts()
    assert (labels["pin delivery"], labels["ab"], "intent_a" in labels) == (30, 60, False)


def test_items_are_filtered_answered_undone_and_sent_to_review(page, folder):
    with App("serve", folder) as app:
        page.goto(f"{app.url}/items")
        count(page, "360 items")
        page.get_by_role("button", name="Filter").click()
        page.get_by_role("combobox", name="Label", exact=True).fill("top_up")
        page.get_by_role("option", name="top_up_failed").click()
        expect(page).to_have_url(re.compile("label=top_up_failed"))
        page.get_by_role("heading", name="Items").click()
        ids = count(page, "30 items")
        cells = page.get_by_role("gridcell")
        cells.first.drag_to(cells.nth(1))
        cells.nth(3).locator(".dlg-check").click()
        count(page, "30 items · 3 selected")
        press(page, "Shift+M")
        for name in ("top up", "limits card"):
            page.keyboard.type(name)
            press(page, "Enter")
        press(page, "Shift+Enter")
        assert list(items(page, folder).query("status == 'ambiguous'").index) == [*ids[:2], ids[3]]
        expect(page.get_by_role("list", name="History")).to_contain_text("ana ruled: several fit")

        page.goto(f"{app.url}/items?given=top_up_failed")
        expect(cells.first).to_contain_text(f"{INTENTS[3]} or top_up_failed")
        press(page, "z")
        page.get_by_role("button", name="Take it back").click()
        expect(cells.first).to_have_attribute("data-state", "open")
        page.get_by_role("button", name="Send to review").click()
        page.get_by_role("textbox", name="Name of the selection").fill("Top-ups")
        page.get_by_role("button", name="Review data faults").click()
        expect(page.get_by_text("Only: Top-ups")).to_be_visible()
        count(page, "0 of 30 answered · 0 faults")
        with page.expect_popup() as opened:
            page.locator(".dlg-near [role=link]").first.click()
        assert tiles(opened.value)[0] == opened.value.url.rpartition("like=")[2]


def test_the_grid_suits_many_classes_a_phone_and_a_lost_connection(page, folder):
    Session(folder).set({"review": {"batch_size": 3, "audit_share": 0}})
    dp.Project.open(folder).describe_class("top_up_failed", "Money did <b>not</b> arrive.")
    with App("serve", folder) as app:
        page.goto(f"{app.url}/faults")
        ids = tiles(page)
        third = page.locator(".dlg-likely .dlg-text").nth(2).text_content()
        press(page, "e /")
        page.keyboard.type("top up")
        expect(page.locator(".dlg-about")).to_contain_text("Money did <b>not</b> arrive.")
        expect(page.locator(".dlg-about .dlg-prose")).to_have_count(5)
        press(page, "Escape n")
        page.keyboard.type("odd")
        page.mouse.click(5, 300)
        press(page, "Enter l")
        assert items(page, folder)["label"][ids[0]] == third
        page.reload()
        expect(page.locator(".dlg[data-list] .dlg-tile[data-noted]")).to_be_visible()
        press(page, "z")
        expect(page.locator(".dlg-tile[data-noted]")).to_have_count(0)

        expect(page.get_by_text("✓ Saved")).to_be_visible()
        page.route("**/events", lambda route: route.abort())
        press(page, "x x z")
        expect(page.locator(".dlg-count")).to_contain_text("2 of 3 answered")
        page.unroute("**/events")
        assert list(items(page, folder)["status"][ids[1:]]) == ["unusable", "unreviewed"]
        assert Session(folder).store.latest_batch("ana").state == "open"
        size = page.viewport_size
        try:
            for width in (size["width"], 390):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate(CUT) == []
                assert page.locator(".dlg").evaluate("grid => grid.scrollWidth") <= width
        finally:
            page.set_viewport_size(size)


def test_the_last_of_many_items_is_reached_with_few_tiles_on_the_page(page, tmp_path):
    probs = np.random.default_rng(0).dirichlet([1, 1], 100_000)
    dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", probs=probs))
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/items")
        count(page, "100,000 items")
        press(page, "+ + + End")
        expect(page.locator(".dlg-tile[data-focus]")).to_have_attribute("data-item-id", "99999")
        expect(page.locator(".dlg-tile[data-focus]")).to_be_in_viewport(ratio=0.95)
        page.get_by_role("grid").evaluate("grid => { grid.scrollTop = grid.scrollHeight / 2 }")
        expect(page.locator("[data-item-id='50000']")).to_be_attached()
        assert len(tiles(page)) < 100


def test_an_annotator_proposes_a_class_and_an_engineer_adds_it(page, tmp_path):
    session = team_project(tmp_path)
    with App("serve", session.folder) as app:
        sign_in(page, "ana", f"{app.url}/faults")
        first = tiles(page)[0]
        press(page, "/")
        page.keyboard.type("mauve")
        page.get_by_role("button", name="Propose the class").click()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        api = f"{app.url}/api/{page.request.get(f'{app.url}/api/me').json()['token']}"
        assert page.request.post(f"{api}/classes", data={"name": "mauve"}).status == 403
        assert page.request.get(f"{api}/items/train?id={first}").status == 403
        page.get_by_role("link", name="My verdicts").click()
        page.get_by_role("heading", name="My verdicts").wait_for()
        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("button", name="Sign in").wait_for()
        page.go_back()
        page.get_by_role("button", name="Sign in").wait_for()
        sign_in(page, "eve", f"{app.url}/items?status=unsure")
        assert count(page, "1 item") == [first]
        visit(page, "Classes")
        page.get_by_role("button", name="Add it").click()
        page.get_by_text("Proposed as mauve").wait_for()
        assert count(page, "1 item") == [first]
    assert session.dataset.classes[-1] == "mauve"
