import json

import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.demo import other_tasks
from tests.browser.harness import App, tiles, visit
from tests.browser.test_boxes import press

pytestmark = pytest.mark.browser


def answers(folder):
    return dict(dp.Project.open(folder).verdicts()[["id", "answer"]].to_numpy())


def test_tags_are_fixed_by_one_key_by_digits_and_in_a_list(page, tmp_path):
    other_tasks.prepare(tmp_path / "p", "multilabel")
    project = dp.Project.open(tmp_path / "p")
    ranked = project.queue("faults").ranking().set_index("id")
    with App("demo", "--task", "multilabel", "--dir", tmp_path / "p") as app:
        page.goto(f"{app.url}/faults")
        ids = tiles(page)
        press(page, "Enter", "0", "e", *"siz", "Enter")
        page.get_by_role("dialog").get_by_role("button", name="praise").click()
        press(page, "Enter", "Space", "z")
        expect(page.get_by_text("3 of 200 answered · 3 faults")).to_be_visible()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        visit(page, "Overview")
        expect(page.get_by_text("Faults found")).to_be_visible()
    given = [set(json.loads(ranked["label"][each])) for each in ids]
    wanted = [
        json.loads(ranked["suggested"][ids[0]]),
        given[1] ^ {"billing"},
        given[2] ^ {"size", "praise"},
    ]
    assert answers(tmp_path / "p") == dict(zip(ids, map(sorted, wanted), strict=False))


def test_spans_are_dragged_with_right_offsets_in_any_script(page, tmp_path):
    texts = ["👩🏽‍🚀 Zoe\u0308 met Ada King", "שלום 😀 תל אביב היום", "la " * 900 + "in Oslo"]
    rows = [{"text": text, "spans": []} for text in texts]
    rows[0]["spans"] = [[10, 13, "LOC"]]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dp.Project.create(
        tmp_path / "p", tmp_path / "t.jsonl", classes=["PER", "LOC"], embedder="none"
    ).scan()
    sheet = page.get_by_role("application")

    def edit(item):
        page.locator(f'[data-item-id="{item}"]').click()
        press(page, "e")

    def drag(first, last):
        sheet.get_by_text(first, exact=True).hover()
        page.mouse.down()
        sheet.get_by_text(last, exact=True).hover()
        page.mouse.up()

    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/faults")
        tiles(page)
        edit(0)
        drag("King", "Ada")
        press(page, "1", "Home", "ArrowRight", "2", "z", "1")
        sheet.get_by_text("met", exact=True).click()
        press(page, "Delete", "Enter")
        edit(1)
        drag("תל", "אביב")
        press(page, "2", "Enter")
        edit(2)
        press(page, "End", "2", "Enter")
        expect(page.get_by_text("3 of 3 answered")).to_be_visible()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
    stored = answers(tmp_path / "p")
    found = [[(name, text[a:b]) for name, a, b in stored[str(n)]] for n, text in enumerate(texts)]
    assert found == [
        [("PER", "Zoe\u0308"), ("PER", "Ada King")],
        [("LOC", "תל אביב")],
        [("LOC", "Oslo")],
    ]


@pytest.mark.parametrize("task", ["detection", "spans", "regression"])
def test_each_demo_builds_itself(task, tmp_path):
    other_tasks.prepare(tmp_path / "p", task)
    scores = dp.Project.open(tmp_path / "p").queue("faults").ranking()["score"]
    assert scores.iloc[10] > 5 * scores.median()
