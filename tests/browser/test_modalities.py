import numpy as np
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.data.tables import to_csv
from tests.browser.harness import App, tiles
from tests.learning.test_repair import correct, create
from tests.samples import POINT_NET, dotted, sentences, write_net, write_npz, write_tone

pytestmark = pytest.mark.browser
NASTY = "<img src=x onerror=alert(1)> **x** :smile:"


def test_texts_stay_text_and_a_conflict_is_settled_in_one_click(page, tmp_path):
    topics = ["food", "sport"] * 20
    long = f"{NASTY} {'goal ' * 400}end"
    rows = [*zip(sentences(topics), topics, strict=True), (long, "sport"), (long, NASTY)]
    (tmp_path / "t.csv").write_text(to_csv(["text", "label"], rows))
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.csv", embedder="none")
    project.scan()
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/faults")
        page.locator('[data-item-id="41"]').click()
        expect(page.locator(".dlg-top")).to_contain_text(NASTY)
        page.keyboard.press("f")
        expect(page.get_by_role("dialog")).to_have_text(long)
        page.goto(f"{app.url}/duplicates")
        expect(page.locator("figure")).to_have_count(2)
        expect(page.get_by_role("button", name=f"All are {NASTY[:40]}")).to_be_visible()
        assert page.locator("img[src=x]").count() == 0
        page.get_by_role("button", name="All are sport").click()
        expect(page.get_by_text("No group of this kind is open")).to_be_visible()
        assert list(project.verdicts()["answer"]) == ["sport", "sport"]
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("figure")).to_have_count(2)
        assert project.verdicts().empty


def test_p_plays_the_focused_clip_and_only_heard_clips_can_be_confirmed(page, tmp_path):
    for index in range(6):
        write_tone(tmp_path / "tones" / "ab"[index % 2] / f"{index}.flac", 400 + 700 * (index % 2))
    project = dp.Project.create(tmp_path / "p", tmp_path / "tones", embedder="none")
    project.scan()
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/faults")
        ids = tiles(page)
        clips = "performance.getEntriesByType('resource').filter(r => r.name.endsWith('/full'))"
        page.wait_for_function(f"{clips}.length == 6")
        page.route("**/full", lambda route: route.abort())  # they have been fetched ahead
        page.keyboard.press("ArrowRight")
        page.keyboard.press("p")
        page.get_by_role("button", name="Confirm the rest (1 heard)").click()
        expect(page.get_by_text("1 of 6 answered")).to_be_visible()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        assert list(project.verdicts()["id"]) == [ids[1]]


def test_landmarks_lie_on_the_image_and_can_be_dragged(page, tmp_path):
    images, targets = dotted(40)
    targets[3, 0] += 8
    train = write_npz(tmp_path / "t.npz", images=images, targets=targets)
    model = write_net(tmp_path, POINT_NET)
    project = dp.Project.create(tmp_path / "p", train, model=model, embedder="none")
    project.scan()
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/faults")
        ids = tiles(page)
        assert ids[0] == "3"
        page.keyboard.press("e")
        frame = page.locator("dialog .dlg-input").bounding_box()
        pixel = frame["width"] / 24  # the image is centred in a square, 4 pixels down
        page.mouse.move(
            frame["x"] + targets[3, 0] * pixel, frame["y"] + (targets[3, 1] + 4) * pixel
        )
        page.mouse.down()
        page.mouse.move(frame["x"] + 6 * pixel, frame["y"] + 11 * pixel)
        page.mouse.up()
        for key in ("Enter", "Space", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_text("3 of 40 answered · 2 faults")).to_be_visible()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
    moved, right, wrong = project.verdicts()["answer"]
    np.testing.assert_allclose(moved, [6, 7, *targets[3, 2:]], atol=0.1)
    assert (right, wrong) == (list(targets[int(ids[1])]), dp.WRONG)


def test_the_repair_button_and_the_search_of_a_labelled_pool(page, tmp_path):
    project = create(tmp_path)
    correct(project)
    project.scan()
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/repair")
        page.get_by_role("button", name="Repair the model").click()
        expect(page.get_by_text("+33.3 points")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the weights").click()
        assert download.value.suggested_filename.endswith(".safetensors")
        page.get_by_role("link", name="Data faults").click()
        page.get_by_text("Pool", exact=True).click()
        assert len(tiles(page)) == 31
