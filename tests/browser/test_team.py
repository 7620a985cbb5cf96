import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.team.accounts import Accounts
from tests.browser.harness import App, tiles
from tests.browser.people import PASSWORD, sign_in, team_project

pytestmark = pytest.mark.browser
GUIDELINES = "<b>Teal</b> is *green*."


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def switch_to(page, name, url):
    page.get_by_role("button", name="Sign out", exact=True).click()
    page.get_by_role("heading", name="Sign in").wait_for()
    sign_in(page, name, url)


def test_from_working_alone_to_adjudicating_a_blind_team(page, tmp_path):
    session = team_project(tmp_path, annotators=(), review={"batch_size": 3, "audit_share": 0})
    Accounts(session.store).remove("eve")

    def answers():
        every = SplitVerdicts.read(session.dataset, session.store, "pool").answers.as_given()
        return [every[int(item)] for item in ids]

    def add(name):
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_label("Password", exact=True).fill(PASSWORD)
        page.get_by_label("The password again", exact=True).fill(PASSWORD)
        page.get_by_role("button", name="Add", exact=True).click()

    with App("serve", session.folder) as app:
        page.goto(f"{app.url}/team")
        page.get_by_text("Rules", exact=True).click()
        page.get_by_label("Opinions per item").fill("2")
        page.get_by_text("Blind: hide").click()
        page.get_by_role("textbox", name="Guidelines").fill(GUIDELINES)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved. Blind mode")).to_be_visible()
        page.get_by_text("Accounts", exact=True).click()
        add("eve")
        page.get_by_role("heading", name="Sign in").wait_for()
        sign_in(page, "eve", f"{app.url}/team")
        page.get_by_text("Accounts", exact=True).click()
        for name in ("ana", "bo"):
            add(name)
            expect(page.get_by_text(f"Added {name} as an annotator.")).to_be_visible()

        for name, keys in (("ana", " 012"), ("bo", "02s")):
            switch_to(page, name, f"{app.url}/failures")
            ids = tiles(page)
            expect(page.locator(".dlg-guide p")).to_have_text(GUIDELINES)
            expect(page.get_by_role("gridcell")).to_have_text(["✎Class?"] * 3)
            for key in keys:
                page.keyboard.press(key)
            expect(page.get_by_text("This batch is saved.")).to_be_visible()
        assert answers() == ["blue", dp.UNSURE, dp.UNSURE]  # as a tie counts, too

        page.get_by_role("link", name="My verdicts").click()
        assert tiles(page) == ids
        page.get_by_role("gridcell").last.click()
        page.keyboard.press("2")
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        assert answers()[2] == "red"

        switch_to(page, "eve", f"{app.url}/team")
        alpha = page.locator(".dl-figure", has_text="Krippendorff").locator("b")
        expect(alpha).to_have_text("0.55")  # 1 - 5 * 2 / 22
        page.get_by_text("Adjudicate", exact=True).click()
        page.get_by_role("button", name="Adjudicate 1 in pool").click()
        assert tiles(page) == ids[1:2]
        expect(page.locator(".dlg-reason")).to_have_text("ana: green; bo: red.")
        page.keyboard.press("0")
        expect(page.get_by_text("No item is disputed")).to_be_visible()
        assert answers() == ["blue", "blue", "red"]

        page.get_by_text("People", exact=True).click()
        choose(page, "Person", "bo")
        page.get_by_role("button", name="Withdraw their verdicts").click()
        page.get_by_role("button", name="Yes, withdraw them").click()
        expect(
            page.get_by_text("The verdicts that bo gave until now are withdrawn.")
        ).to_be_visible()
        assert answers() == [None, "blue", None]

        page.goto(f"{app.url}/export")
        page.get_by_role("button", name="Other formats").click()
        page.get_by_label("Write to").fill(str(tmp_path / "outside"))
        page.keyboard.press("Enter")
        expect(page.get_by_text("is outside the allowed folders")).to_be_visible()
