import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.browser.harness import App, click_point
from tests.monitors.test_guard import (
    BLACK,
    LEFT_NET,
    POOL,
    built,
    scanned,  # noqa: F401
)
from tests.samples import CLASSES, encoded

pytestmark = pytest.mark.browser


def test_the_monitors_page_from_verdicts_to_a_guard(page, scanned, tmp_path):  # noqa: F811
    session = Session(shutil.copytree(scanned, tmp_path / "p"))
    dp.Project.open(session.folder).queue("failures").record(
        {str(row): CLASSES[2] for row in range(6)}, "ana"
    )
    with App("serve", session.folder) as app:
        page.goto(f"{app.url}/monitors")
        expect(page.locator(".dl-scores tbody tr").first).to_contain_text("Rejected60100%")
        expect(page.get_by_text("Along a line")).to_be_visible()

        page.get_by_role("radio", name="Monitor boxes").click()
        page.get_by_text("Click an item").wait_for()
        logits = session.signals.get(OUTPUTS, "pool").scores
        rows = np.flatnonzero(logits.argmax(axis=1) == 0)
        axes, row = np.argsort(-logits[rows].mean(axis=0))[:2], rows[logits[rows, 0].argmax()]
        other = np.flatnonzero(logits.argmax(axis=1) == 1)[0]
        for typed, predicted in ((other, CLASSES[1]), (rows[rows != row][0], CLASSES[0])):
            page.get_by_role("textbox", name="Item").fill(str(typed))
            page.keyboard.press("Enter")
            expect(page.get_by_role("combobox", name="Predicted class")).to_have_value(predicted)
        click_point(page, logits[row, axes])
        expect(page.get_by_role("heading", name=str(row), exact=True)).to_be_visible()

        page.get_by_role("radio", name="Relations").click()
        expect(page.locator(".dl-pair").first).to_have_text("original greenfollow-up red")

        page.get_by_role("radio", name="Try an input").click()
        for content, said in ((b"no image", "cannot be used"), (encoded(POOL[0]), "Broken: ")):
            upload = {"name": "new.png", "mimeType": "image/png", "buffer": content}
            page.locator("input[type=file]").set_input_files(upload)
            expect(page.get_by_text(said)).to_be_visible()

        page.get_by_role("button", name="Guard").click()
        page.get_by_role("button", name="Make the file").click()
        expect(page.get_by_text("not known, since the pool has too few")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert dp.Guard(download.value.path(), built(LEFT_NET)[0])(BLACK[0]).verdict == "reject"
