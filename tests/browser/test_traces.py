import shutil

import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from tests.browser.harness import App, tiles
from tests.traces.test_traces import built  # noqa: F401

pytestmark = pytest.mark.browser


def test_a_trace_plays_and_a_generated_test_is_reviewed_beside_its_seed(page, built, tmp_path):  # noqa: F811
    project = dp.Project.open(shutil.copytree(built, tmp_path / "p"))
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/traces")
        expect(page.get_by_text(f"{len(project.chain().states()) - 1} states and")).to_be_visible()

        page.get_by_role("radio", name="One trace").click()
        path = page.locator(".subplot.x2y2 .scatterlayer .trace").last.locator(".point")
        expect(path).to_have_count(8)
        page.get_by_text("▶ Play").click()
        page.wait_for_function(
            "document.querySelector('.js-plotly-plot')._fullData.at(-2).x.length < 8"
        )
        expect(path).to_have_count(8)
        expect(page.locator(".imagelayer image, .im image").first).to_be_visible()

        page.get_by_role("radio", name="Coverage").click()
        page.get_by_role("spinbutton", name="Seconds").fill("3")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_text("distinct tests with another prediction")).to_be_visible()
        expect(page.get_by_role("button", name="Start")).to_be_enabled()

        page.get_by_role("radio", name="Generated tests").click()
        page.get_by_role("button", name="Review").click()
        first = tiles(page)[0]
        seed_class = page.locator(".dlg-seed b").inner_text()
        page.wait_for_function("document.querySelector('.dlg-seed img').naturalWidth == 8")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Finish batch").click()
        expect(page.locator(".dl-figure", has_text="Failures").locator("b")).to_have_text("1")
    assert project.verdicts().to_numpy().tolist() == [["finds", first, "ana", seed_class]]


def test_a_project_without_a_recurrent_model_gets_an_explanation(page, colours):
    with App("serve", colours) as app:
        page.goto(f"{app.url}/traces")
        expect(page.get_by_role("status")).to_contain_text("the model has no nn.LSTM")
