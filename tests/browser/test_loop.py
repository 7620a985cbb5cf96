import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.cli import main
from tests.browser.harness import App, tiles, visit
from tests.samples import WORDS, clustered, write_encoder, write_npz

pytestmark = pytest.mark.browser
TOPICS = WORDS | {
    "music": "song choir piano drum tune album band violin".split(),
    "weather": "rain wind storm cloud frost snow fog heat".split(),
}
WITHOUT_DLPRIO = """
import sys
sys.modules["dlprio_core"] = None
from transformers import pipeline
model = pipeline("text-classification", "model")
print(*(each["label"] for each in model(["fog rain", "rice soup"])))
"""


def test_from_texts_and_class_names_to_weights_that_load_without_dlprio(page, tmp_path):
    generator, names = np.random.default_rng(0), list(TOPICS) * 80
    texts = [" ".join(generator.choice(TOPICS[name], 6)) for name in names]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "texts.csv", index=False)
    encoder = write_encoder(tmp_path, TOPICS)
    assert main(["init", str(tmp_path / "p")]) == 0
    with App("serve", tmp_path / "p") as app:
        page.goto(app.url)
        page.get_by_label("Pool path").fill(str(tmp_path / "texts.csv"))
        page.get_by_label("Class names").fill("\n".join(TOPICS))
        page.get_by_role("textbox", name="Embedder").fill(encoder)
        page.get_by_role("button", name="Load and preview").click()
        page.get_by_role("button", name="Scan").click()
        page.get_by_role("link", name="Label items").click()
        ids, cells = tiles(page), page.get_by_role("gridcell")
        assert cells.locator(".dlg-claim").all_inner_texts() == [names[int(each)] for each in ids]
        expect(page.get_by_role("button", name="Confirm the rest")).to_be_enabled()
        tops = cells.evaluate_all("cells => cells.map(cell => cell.offsetTop)")
        page.keyboard.press("a")
        expect(page.get_by_text(f"{tops.count(tops[0])} of 200 answered")).to_be_visible()
        for _ in range(200 - tops.count(tops[0])):
            page.keyboard.press("Space")
        expect(page.get_by_text("from 20 audit items")).to_be_visible()
        expect(page.get_by_text("has been refitted on 180 labels")).to_be_visible()
        page.get_by_label("Share that must be right").fill("75")
        page.keyboard.press("Tab")
        page.get_by_role("button", name="Accept 120").dblclick()
        expect(page.get_by_text("120 more are model-labelled")).to_be_visible()
        visit(page, "Retrain")
        page.get_by_role("button", name="Train a model").dblclick()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / "got")
        expect(page.get_by_text("on 180 items")).to_be_visible()
    run = [sys.executable, "-c", WITHOUT_DLPRIO]
    assert subprocess.check_output(run, cwd=tmp_path / "got", text=True) == "weather food\n"
    assert len(dp.Project.open(tmp_path / "p").rounds()) == 1


def test_the_items_that_drifted_are_offered_for_review(page, tmp_path):
    arrays, pool = clustered(500, 0)[0], tmp_path / "pool.npz"
    write_npz(pool, **{name: values[:300] for name, values in arrays.items()})
    (project := dp.Project.create(tmp_path / "p", pool=pool)).scan()
    arrays["embeddings"][450:, 8] += 9
    write_npz(pool, **arrays)
    project.scan()
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/overview")
        expect(page.get_by_text("The 200 new items differ from the earlier pool")).to_be_visible()
        page.get_by_role("button", name=f"Review {len(project.drift().ids)}").click()
        assert set(tiles(page)) == set(project.drift().ids)
