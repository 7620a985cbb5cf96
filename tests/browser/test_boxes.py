import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from tests.browser.harness import App, tiles, visit, wait_until_drawn
from tests.tasks.detection import scenes
from tests.tasks.detection.scenes import TRUTH, as_texts, labels_of

pytestmark = pytest.mark.browser
ON_SCREEN = """(canvas, [x, y]) => {
    const point = new DOMPoint(x, y).matrixTransform(canvas.getScreenCTM());
    return [point.x, point.y];
}"""


def at(page, *point):
    return page.get_by_role("application").evaluate(ON_SCREEN, point)


def drag(page, start, end):
    page.mouse.move(*at(page, *start))
    page.mouse.down()
    page.mouse.move(*at(page, *end), steps=4)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def edit(page, name):
    page.locator(f'[data-item-id="{name}"]').click()
    press(page, "e")
    expect(page.get_by_role("application")).to_be_focused()


def test_each_kind_of_error_is_fixed_to_the_pixel_and_outlasts_a_kill(page, tmp_path):
    given = scenes.GIVEN | {"4.png": TRUTH["4.png"][1:]}
    source, results = scenes.write_coco(tmp_path, given), scenes.write_results(tmp_path)
    project = dp.Project.create(tmp_path / "p", source, train_predictions=results, embedder="none")
    project.scan()
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/faults")
        tiles(page)
        page.locator('[data-item-id="4.png"]').click()
        press(page, "Enter")  # takes the suggested box

        edit(page, "0.png")
        label, *corners = TRUTH["0.png"][1]
        page.mouse.move(*at(page, 150, 80))
        page.mouse.wheel(0, -30)
        drag(page, corners[:2], corners[2:])
        page.get_by_label("Class", exact=True).select_option(label)
        page.get_by_role("button", name="Save").click()

        edit(page, "1.png")  # the suspect box is selected
        press(page, "Delete", "z")
        page.mouse.click(*at(page, 97, 4))
        press(page, "Delete", "Enter")

        edit(page, "2.png")
        press(page, "/", "b", "Enter", "Enter")

        app.kill()
        edit(page, "3.png")
        _, x1, _, x2, y2 = TRUTH["3.png"][0]
        drag(page, (x1 + 40, 70), (x1 + 29, 70))
        press(page, "Control+ArrowLeft", "ArrowLeft")
        drag(page, (x2, y2), (x2 + 5, y2))
        press(page, *["Shift+ArrowLeft"] * 5, "Enter")
        expect(page.get_by_text("Your answers are kept in this browser")).to_be_visible()
        page.goto("about:blank")

        app.start()
        page.goto(f"{app.url}/faults")
        expect(page.get_by_text("5 of 40 answered · 5 faults")).to_be_visible()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        (out,) = project.export(tmp_path / "fixed.json", "manifest")
        assert labels_of(dp.Project.create(tmp_path / "q", out)) == as_texts(TRUTH)

        visit(page, "Overview")
        expect(page.get_by_text("errors by kind and class")).to_be_visible()
        visit(page, "Items")
        page.get_by_text("One class's boxes").click()
        for ticked in (1, 2):
            page.get_by_text("Select", exact=True).nth(ticked).click()
            expect(page.get_by_role("button", name=f"Delete {ticked}")).to_be_enabled()
        wait_until_drawn(page)
        page.get_by_role("button", name="Delete 2").click()
        expect(page.get_by_text("24 boxes")).to_be_visible()
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_text("26 boxes")).to_be_visible()
