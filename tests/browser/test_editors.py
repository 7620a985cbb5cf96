"""What every task's editor must do, and the editor of a task that brings none."""

import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from dlprio_core.core.task import tasks
from dlprio_core.web.grid import grid_script
from tests.browser.harness import App, tiles

pytestmark = pytest.mark.browser
CASES = json.loads(Path(__file__).with_name("differs.json").read_text())
IMPORT = "await import(URL.createObjectURL(new Blob([script], {type: 'text/javascript'})))"
DIFFERS = f"""async ([script, pairs]) => {{
    const editor = new ({IMPORT}).Editor({{}});
    return pairs.map(([answer, claim]) => editor.differs(answer, claim));
}}"""
MOUNT = f"""async (script) => {{
    const {{token, name}} = await (await fetch('api/me')).json();
    const lease = await fetch(`api/${{token}}/queues/faults/lease`, {{method: 'POST'}});
    const data = {{token, owner: name, batch: (await lease.json()).batch}};
    ({IMPORT}).default({{parentElement: document.body, data, setTriggerValue() {{}}}});
}}"""


@pytest.mark.parametrize("task", tasks().values(), ids=tasks())
def test_python_and_the_editor_agree_on_which_answers_refute_a_claim(page, task):
    cases = CASES[task.name]
    pairs = cases["same"] + cases["different"]
    expected = [False] * len(cases["same"]) + [True] * len(cases["different"])
    like = task.predictions(np.zeros((1, cases["width"])), cases["classes"])
    answers, claims = (like.parse(texts) for texts in zip(*pairs, strict=True))
    assert answers.present.all() and claims.present.all()
    assert answers.differs(claims).tolist() == expected
    script = f"{grid_script(task.plugin)}\nexport {{ Editor }};"
    assert page.evaluate(DIFFERS, [script, pairs]) == expected


def test_the_plain_editor_shows_labels_as_text_and_takes_a_typed_one(page, small, tmp_path):
    with App("serve", tmp_path / "small") as app:
        page.goto(f"{app.url}/favicon.png")  # a page of the server's that has no grid of its own
        page.evaluate(MOUNT, grid_script(__name__))
        ids = tiles(page)
        claims = page.locator(".dlg-claim").all_text_contents()
        assert claims == [{"v": "cat", "w": "cat", "x": "unusable", "y": "dog"}[i] for i in ids]
        typed = "dog" if claims[1] == "cat" else "cat"
        for key in ("Space", "e", *typed, "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("gridcell").nth(1)).to_contain_text(f"→ {typed}")
        expect(page.get_by_text("2 of 4 answered · 1 fault")).to_be_visible()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
    assert small.verdicts()[["id", "answer"]].to_numpy().tolist() == [
        [ids[0], claims[0]],
        [ids[1], typed],
    ]
