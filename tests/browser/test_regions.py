import numpy as np
import pytest
from filelock import FileLock
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.insights.wording import shares
from dlprio_core.signals.map import MAP
from tests.browser.harness import App, click_point, on_screen, tiles
from tests.samples import clustered, write_npz

pytestmark = pytest.mark.browser
CLASSES = ["ant", "bee", "<a href='x'>cat</a>", "dog"]


@pytest.fixture(scope="module")
def served(chromium, tmp_path_factory):
    folder, (pool, truth) = tmp_path_factory.mktemp("regions"), clustered(600, seed=0)
    pool = write_npz(
        folder / "pool.npz", classes=CLASSES, site=np.array(list("NNNS"))[truth], **pool
    )
    project = dp.Project.create(folder / "p", pool=pool)
    project.scan()
    queue = project.queue("failures")
    queue.record({i: CLASSES[truth[int(i)]] for i in queue.next_batch("ana")["id"]}, "ana")
    with App("serve", folder / "p") as app:
        yield app, project


def shown(page):
    return page.locator(".dl-gallery figure").evaluate_all("all => all.map(f => +f.title)")


def test_a_click_shows_an_item_and_a_lasso_sends_its_items_to_review(page, served):
    app, project = served
    queue = project._session.queue(FAILURES)
    stalled = queue.signals.entry(MAP, "pool").folder
    stalled.mkdir(parents=True)
    with FileLock(stalled / "lock"):
        page.goto(f"{app.url}/regions")
        page.get_by_text("Items lie roughly").wait_for()
        page.locator(".nsewdrag").wait_for()
    page.get_by_text("Similar items lie together").wait_for()
    places = queue.signals.lookup(MAP, "pool")
    gaps = np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(len(places))
    lonely = int(gaps.min(axis=1).argmax())
    click_point(page, places[lonely])
    expect(page.get_by_role("heading", name=f"Item {lonely}", exact=True)).to_be_visible()
    assert shown(page) == [lonely]

    middle, reach = np.median(places, axis=0), 0.9 * places.max(axis=0)
    triangle = np.array([middle, [reach[0], middle[1]], [middle[0], reach[1]]])
    first, *others = on_screen(page, triangle)
    page.mouse.move(*first)
    page.mouse.down()
    for corner in [*others, first]:
        page.mouse.move(*corner, steps=6)
    page.mouse.up()
    expect(page.get_by_role("heading", name="Selection on the map")).to_be_visible()
    across = (places - middle) / (reach - middle)
    depth = np.minimum(across.min(axis=1), 1 - across.sum(axis=1))
    page.get_by_role("button", name="Review ").click()
    waiting, batch = queue.verdicts().answers.missing, set(map(int, tiles(page)))
    assert (
        set(np.flatnonzero(waiting & (depth > 0.03))) <= batch <= set(np.flatnonzero(depth > -0.03))
    )
    expect(page.get_by_text("Only: Selection on the map")).to_be_visible()
    page.get_by_role("button", name="Back to the whole queue").click()
    expect(page.get_by_role("gridcell")).to_have_count(200)


def test_a_cell_and_a_bar_open_their_items(page, served):
    app, project = served
    queue = project._session.queue(FAILURES)
    page.goto(f"{app.url}/regions")
    page.get_by_role("radio", name="Confusions").click()
    expect(page.locator(".xtick text").nth(2)).to_have_text("<a href='x'>cat</a>")
    click_point(page, (1, 1))
    expect(page.get_by_role("heading", name="bee, predicted bee")).to_be_visible()
    answers, predicted = queue.verdicts().answers.labels.texts(), queue.claims().texts()
    rows = np.flatnonzero((answers == "bee") & (predicted == "bee"))
    expect(page.locator(".dl-gallery figure")).to_have_count(len(rows))
    assert shown(page) == list(rows)
    with page.expect_popup() as opened:
        page.locator(".dl-gallery a").first.click()
    assert tiles(opened.value)[0] == str(rows[0])
    opened.value.close()
    page.get_by_role("button", name=f"Open {len(rows)}").click()
    expect(page.locator(".dlg-count")).to_have_text(f"{len(rows)} items")
    page.goto(f"{app.url}/regions")
    page.get_by_role("radio", name="Slices").click()
    expect(page.get_by_role("heading", name="site: S")).to_be_visible()
    click_point(page, (0.005, 1))
    expect(page.get_by_role("heading", name="site: N")).to_be_visible()
    for view, text in (("Regions", "Mainly dog taken for ant"), ("Kinds", "finds which kind")):
        page.get_by_role("radio", name=view).click()
        expect(page.get_by_text(text).first).to_be_visible()


def test_a_version_is_added_and_compared(page, served, tmp_path):
    app, project = served
    write_npz(tmp_path / "perfect.npz", logits=np.eye(4)[clustered(600, seed=0)[1]])
    page.goto(f"{app.url}/regions")
    page.get_by_role("radio", name="Versions").click()
    page.get_by_role("textbox", name="Or its outputs").fill(str(tmp_path / "perfect.npz"))
    page.get_by_role("button", name="Add", exact=True).click()
    fixed = page.locator(".dl-figure", has_text="Fixed").locator("b")
    expect(fixed).to_have_text("0")
    page.get_by_role("button", name="It was not trained on them").click()
    expect(fixed).to_have_text(str(project.queue("failures").estimate().found))


def test_the_overview_shows_the_estimates_and_gives_the_report(page, served):
    app, project = served
    page.goto(f"{app.url}/overview")
    value, interval = shares(project.accuracy())
    expect(page.locator(".dl-figure").first).to_contain_text(f"{value}{interval}")
    with page.expect_download() as download:
        page.get_by_role("button", name="Report").click()
    assert interval in download.value.path().read_text()
    page.get_by_role("button", name="Audits").click()
    page.get_by_role("spinbutton").fill("25")
    page.get_by_role("button", name="Use from the next batch").click()
    expect(page.get_by_text("Saved. It applies")).to_be_visible()
    assert project._session.signals.settings.review.audit_share == 0.25
