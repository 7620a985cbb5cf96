import numpy as np
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from tests.browser.harness import App, visit
from tests.samples import clustered, write_npz

pytestmark = pytest.mark.browser


def test_an_engineer_keeps_detached_verdicts_and_vouches_for_a_new_model(page, tmp_path):
    (arrays, truth), pool = clustered(600, seed=0), tmp_path / "pool.npz"
    project = dp.Project.create(tmp_path / "p", pool=write_npz(pool, logits=arrays["logits"]))
    (tmp_path / "p/project.toml").open("a").write("\n[review]\naudit_share = 0.75\n")
    queue = project.queue("failures", "deepgini")
    queue.record({i: str(truth[int(i)]) for i in queue.next_batch("ana")["id"]}, "ana")
    write_npz(pool, logits=np.random.default_rng(1).normal(size=(600, 4)))
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/project")
        page.get_by_role("button", name="Scan").click()
        expect(page.get_by_text("detaches 200 verdict(s) on pool")).to_be_visible()
        visit(page, "Export")
        expect(page.get_by_role("heading", name="Export")).to_be_visible()
        expect(page.get_by_role("button", name="Scan again")).to_have_count(0)
        expect(page.get_by_role("button", name="Download all")).to_have_count(0)
        page.get_by_role("button", name="Keep them").click()
        page.get_by_role("button", name="They are the same").dblclick()
        expect(page.get_by_role("button", name="Download all")).to_be_visible()
        visit(page, "Overview")
        accuracy = page.locator(".dl-figure", has_text="Accuracy on the pool")
        expect(accuracy).to_contain_text("Not known yet")
        page.get_by_role("button", name="It was not trained on them").dblclick()
        expect(accuracy).to_contain_text("from 150 audit verdicts")
        page.reload()
        expect(accuracy).to_contain_text("from 150 audit verdicts")
        page.get_by_role("button", name="Take that back").click()
        expect(accuracy).to_contain_text("Not known yet")
    assert len(dp.Project.open(tmp_path / "p").verdicts()) == 200
