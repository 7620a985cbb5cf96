import random
import shutil
import sqlite3
import time
from contextlib import closing

import psutil
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core import demo
from dlprio_core.session import Session
from tests.browser.harness import App, ShellApp, tiles

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def built(chromium, tmp_path_factory):
    """The demo after a real first launch, with its mutants cut to one epoch."""
    folder = tmp_path_factory.mktemp("demo") / "demo"
    demo.prepare(folder)
    Session(folder).set({"mutants": {"epochs": 1}})
    opened = chromium.new_page(reduced_motion="reduce")
    with ShellApp("demo", "--dir", folder) as app, opened as page:
        page.goto(app.link)
        expect(page.get_by_text("we labelled 240 ankle boots as sneakers")).to_be_visible()
        expect(page.get_by_role("progressbar")).to_be_visible()
        assert len(tiles(page)) == 200
        expect(page.get_by_role("button", name="Cancel")).to_be_hidden(timeout=300_000)
        page.goto(f"{app.url}/traces")
        expect(page.get_by_text("Size shows a state")).to_be_visible()
    for name in ("review.sqlite", "review.id"):
        (folder / name).unlink()
    return folder


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "demo")


def answer(page, ids):
    """Press a digit for each tile, 20 to 50 ms apart. Returns what must now be stored."""
    generator, given = random.Random(len(ids)), {}
    part = demo.data.load("pool")
    for item in ids:
        due = time.monotonic() + generator.uniform(0.02, 0.05)
        digit = part.truth[part.ids.index(item)]
        page.keyboard.press(str(digit))
        given[item] = demo.data.CLASSES[digit]
        time.sleep(max(0, due - time.monotonic()))
    return given


def check_stored_once_and_refitted(page, folder, given):
    expect(page.get_by_text("has been refitted on 200 verdicts")).to_be_visible()
    verdicts = dp.Project.open(folder).verdicts()
    assert dict(zip(verdicts["id"], verdicts["answer"], strict=True)) == given
    with closing(sqlite3.connect(folder / "review.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM verdicts").fetchone() == (200,)
    expect(page.get_by_role("gridcell")).to_have_count(0)  # it takes the keys until it has gone
    page.keyboard.press("Enter")
    second = tiles(page)
    assert len(set(second) - set(given)) == 200
    expect(page.get_by_text("refitted on 200 verdicts")).to_be_visible()
    return second


def test_two_hundred_keys_store_two_hundred_verdicts_and_refit(page, folder):
    unlearnt = list(dp.Project.open(folder).queue("failures").ranking()["id"][200:400])
    with App("demo", "--dir", folder) as app:
        page.goto(app.url)
        second = check_stored_once_and_refitted(page, folder, answer(page, tiles(page)))
    refitted = list(dp.Project.open(folder).queue("failures").ranking()["id"][:200])
    assert second != unlearnt
    assert len(set(second) & set(refitted)) >= 172  # of 180 ranked, by other threads


def test_killing_the_server_midway_loses_and_doubles_nothing(page, folder):
    with App("demo", "--dir", folder) as app:
        page.goto(f"{app.url}/failures")
        ids = tiles(page)
        given = answer(page, ids[:90])
        workers = psutil.Process(app.process.pid).children()
        app.kill()
        given |= answer(page, ids[90:130])
        expect(page.get_by_text("Your answers are kept in this browser")).to_be_visible()
        page.goto("about:blank")  # the tab's memory is gone before the server is back
        assert len(dp.Project.open(folder).verdicts()) <= 90
        app.start()
        page.goto(f"{app.url}/failures")
        assert tiles(page) == ids
        expect(page.get_by_text("130 of 200 answered")).to_be_visible()
        check_stored_once_and_refitted(page, folder, given | answer(page, ids[130:]))
        assert not [w for w in workers if w.is_running() and w.status() != psutil.STATUS_ZOMBIE]


def test_a_presenter_can_simulate_a_batch_and_reset(page, folder):
    with App("demo", "--dir", folder) as app:
        page.goto(f"{app.url}/faults")
        first = tiles(page)
        page.get_by_role("button", name="Simulate answers").click()
        expect(page.get_by_text("200 of them simulated")).to_be_visible()
        assert set(Session(folder).store.verdicts("train")["origin"]) == {"simulated"}
        assert dp.Project.open(folder).queue("faults").estimate().found > 60  # chance: 12
        (folder / "review-before-reset.sqlite").write_text("from an earlier reset")
        page.get_by_role("button", name="Demo").click()
        page.get_by_role("button", name="Reset the demo").dblclick(delay=60)
        expect(page.get_by_role("dialog").last).to_contain_text("review-before-reset-2.sqlite")
        assert len(dp.Project.open(folder).verdicts()) == 200
        page.get_by_role("button", name="Yes, reset it").dblclick(delay=60)
        assert tiles(page) == first
        assert dp.Project.open(folder).verdicts().empty
    second, earlier = sorted(folder.glob("review-before-reset*"))
    assert earlier.read_text() == "from an earlier reset"
    with closing(sqlite3.connect(second)) as connection:
        assert connection.execute("SELECT count(*) FROM verdicts").fetchone() == (200,)
