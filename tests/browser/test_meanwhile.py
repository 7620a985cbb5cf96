"""A page stays right while others act, and while its own buttons are pressed twice."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.cli import main
from tests.browser.harness import App, tiles
from tests.browser.people import client, team_project

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def served(chromium, tmp_path_factory):
    """Train has three conflicts, and two of its images are in the pool too."""
    copies = {"train": {1: 0, 4: 3, 7: 6}, "pool": {58: 30, 59: 33}}
    session = team_project(tmp_path_factory.mktemp("meanwhile"), copies=copies)
    session.set({"review": {"failures_method": "deepgini", "audit_share": 0, "batch_size": 10}})
    with App("serve", session.folder) as app:
        yield app, session, dp.Project.open(session.folder)


def visit(page, app, name, path):
    cookies = client(app, name).cookies.items()
    page.context.add_cookies([{"name": n, "value": v, "url": app.url} for n, v in cookies])
    page.goto(f"{app.url}/{path}")


def button(page, name):
    return page.get_by_role("button", name=name)


def answers_of(project, name):
    verdicts = project.verdicts()
    return dict(verdicts[verdicts["annotator"] == name][["id", "answer"]].to_numpy().tolist())


def test_a_group_is_ruled_on_once_and_taken_back_after_a_reload(page, served):
    app, _, project = served
    visit(page, app, "eve", "duplicates")
    button(page, "Not copies").first.hover()
    page.mouse.down(), page.mouse.up()
    expect(page.get_by_text("Open conflicts: 2.")).to_be_visible()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)  # now over the next group
    page.get_by_role("radio", name="Leaks").click()
    button(page, "Drop all 2").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("2 pool items will be ruled unusable")
    assert project.verdicts().empty
    button(page, "Yes, drop them").dblclick()
    expect(page.get_by_text("Open conflicts: 2. Open leaks: 0.")).to_be_visible()

    page.reload()
    page.get_by_role("radio", name="Rulings").click()
    expect(button(page, "Take back")).to_have_count(2)
    expect(page.locator("figcaption").last).to_contain_text("not a copy")
    button(page, "Take back").last.dblclick()
    expect(page.get_by_text("Open conflicts: 3. Open leaks: 0.")).to_be_visible()
    button(page, "Undo").click()
    expect(page.get_by_text("Open conflicts: 3. Open leaks: 2.")).to_be_visible()
    assert project.verdicts().empty


def test_an_annotator_is_told_that_the_batch_has_gone_and_loses_no_answer(chromium, page, served):
    app, session, project = served
    visit(page, app, "ana", "failures")
    alert, given = page.locator(".dlg-alert"), {}

    def answer():
        given[page.locator("[data-focus]").get_attribute("data-item-id")] = dp.UNUSABLE
        page.keyboard.press("x")

    def check_told_and_stopped(reason):
        expect(alert).to_contain_text(reason)
        page.keyboard.press("x")
        expect(alert).to_contain_text("Those that you gave are stored")
        expect(page.locator(".dlg-saved")).to_be_empty()
        expect(page.locator(".dlg-count b").first).to_have_text("1")
        assert answers_of(project, "ana") == given
        button(page, "Go on").click()
        expect(page.get_by_text("0 of 10 answered")).to_be_visible()

    first = tiles(page)
    with session.store.transaction() as connection:
        connection.execute("UPDATE batches SET touched_at = 0")
    expect(alert).to_contain_text("others may be given its items")
    page.route("**/events", lambda route: route.abort())
    answer()
    assert set(first[1:]) & set(project.queue("failures").next_batch("bo")["id"])
    expect(alert).to_contain_text("It takes no more answers")
    page.unroute("**/events")
    check_told_and_stopped("others have been given its items")

    answer()
    with chromium.new_page() as engineer:
        engineer.set_default_timeout(90_000)
        visit(engineer, app, "eve", "team")
        engineer.get_by_role("combobox", name="Person").click()
        engineer.get_by_role("option", name="ana").click()
        button(engineer, "Return their batch").click()
        button(engineer, "Yes, return it").click()
        check_told_and_stopped("has returned your batch")

    page.route("**/events", lambda route: route.abort())
    answer()
    assert main(["user", "withdraw", str(session.folder), "ana"]) == 0
    page.unroute("**/events")
    given.clear()
    check_told_and_stopped("has withdrawn your verdicts")


def test_a_ruling_outranks_only_the_opinions_that_were_shown(page, served, tmp_path):
    app, _, project = served
    queue, ids = project.queue("faults"), ["20", "21", "22", "23"]
    for name, said in (("cy", "red"), ("di", "green")):
        queue.record(dict.fromkeys(ids, said), name)

    def labels():
        (path,) = project.export(tmp_path / "items.csv", overwrite=True)
        table = pd.read_csv(path, dtype=str).query("split == 'train'").set_index("id")
        return list(table["label"][ids])

    visit(page, app, "eve", "team")
    page.get_by_text("Adjudicate", exact=True).click()
    button(page, "Adjudicate 4 in train").click()
    assert tiles(page) == ids
    cells, hint = page.get_by_role("gridcell"), page.locator(".dlg-hint")
    expect(cells.last).to_contain_text("cy: red; di: green.")

    queue.record({"20": "blue", "21": "red"}, "di")
    expect(cells.nth(0)).to_contain_text("cy: red; di: blue.")
    expect(cells.nth(1)).to_contain_text("Settled")
    page.keyboard.press("1")
    expect(hint).to_contain_text("have just changed")
    page.keyboard.press("1")
    expect(page.get_by_text("✓ Saved")).to_be_visible()
    expect(page.locator("[data-focus]")).to_have_attribute("data-item-id", "22")

    page.context.set_offline(True)
    queue.record({"22": "red"}, "di")
    page.keyboard.press("1")
    page.context.set_offline(False)
    expect(hint).to_contain_text("It counts as one more opinion")
    expect(cells.nth(2)).to_contain_text("Settled")
    page.keyboard.press("1")
    expect(page.get_by_text("On 1 of the items in your last batch")).to_be_visible()
    assert labels() == ["green", "red", "red", "green"]
    assert answers_of(project, "eve") == dict.fromkeys(["20", "22", "23"], "green")

    page.reload()
    page.get_by_role("radio", name="Rulings").click()
    page.get_by_role("textbox", name="Item id").fill("20")
    page.keyboard.press("Enter")
    expect(button(page, "Take back")).to_have_count(1)
    button(page, "Take back").click()
    expect(page.get_by_text("No ruling stands on that item")).to_be_visible()
    assert set(answers_of(project, "eve")) == {"22", "23"}
