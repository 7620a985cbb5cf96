import numpy as np
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.session import Session
from tests.browser.harness import App, pause, tiles
from tests.samples import clustered, write_npz

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def served(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (train, labels), (pool, truth) = clustered(400, seed=1), clustered(500, seed=0)
    np.save(folder / "truth.npy", truth)
    train = write_npz(folder / "train.npz", labels=labels, **train)
    dp.Project.create(folder / "p", train, write_npz(folder / "pool.npz", **pool)).scan()
    with App("serve", folder / "p") as app:
        yield app, Session(folder / "p")


def test_a_replay_shows_a_curve_and_a_score_per_method(page, served):
    app, session = served
    page.goto(f"{app.url}/compare")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("no labels to replay against")
    page.get_by_role("textbox", name="Truth file").fill(str(session.folder.parent / "truth.npy"))
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.locator(".dl-scores tbody tr")).to_have_count(7)
    expect(page.locator(".scatterlayer .trace")).to_have_count(7)
    best = session.simulate("failures", truth=session.folder.parent / "truth.npy").table().iloc[0]
    expect(page.locator(".dl-scores tbody tr").first).to_contain_text(
        f"Combined{100 * best.atrc:.1f}"
    )
    assert session.store.revision() == 0


def test_the_monitor_verdict_is_a_badge_and_a_filter(page, served):
    app, session = served
    names = np.array(MONITOR_VERDICTS)[session.signals.get(BOX_VERDICTS, "pool").verdicts]
    page.goto(f"{app.url}/failures")
    shown = list(map(int, tiles(page)))
    badges = page.locator(".dlg-tile .dlg-badge")
    assert [text.split()[1] for text in badges.all_text_contents()] == list(names[shown])
    page.get_by_role("combobox", name="Monitor verdict").click()
    page.get_by_role("option", name="accepted").click()
    expect(badges).to_have_text(["● accepted"] * min(200, list(names).count("accepted")))
    assert set(names[list(map(int, tiles(page)))]) == {"accepted"} != set(names[shown])


def test_a_cost_for_any_true_class_is_saved(page, served):
    app, session = served
    page.goto(f"{app.url}/failures")
    page.get_by_role("button", name="Ranking").click()
    editor = page.get_by_test_id("stDataFrame")
    editor.hover()
    page.get_by_role("button", name="Add row").click()
    option = page.get_by_role("option", name="2", exact=True)
    for _ in range(60):  # the editor is a canvas, with no element to wait for
        if option.count():
            break
        editor.click(position={"x": 90, "y": 52})
        page.wait_for_timeout(700)
    option.click()
    pause(page, 1000)  # it hands its changes to the form after a pause
    page.get_by_role("button", name="Use from the next batch").click()
    expect(page.get_by_text("Saved. It applies")).to_be_visible()
    assert [rule.model_dump() for rule in session.settings.costs] == [
        {"predicted": "2", "true": "", "cost": 10}
    ]
