import json
from contextlib import closing
from http.client import HTTPConnection

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.session import Session
from tests.browser.harness import TOKEN, App, tiles, visit
from tests.samples import coloured, write_npz

pytestmark = pytest.mark.browser
NASTY = "<img src=x onerror=alert(1)> **x** :smile:"
CLASSES = [NASTY, *(f"class {number}" for number in range(1, 1000))]


@pytest.fixture(scope="module")
def served(chromium, tmp_path_factory):
    """Every item is labelled NASTY, and its best other class is "class 1"."""
    folder = tmp_path_factory.mktemp("grid")
    logits = np.zeros((600, 1000), np.float32)
    logits[:, 1] = np.linspace(9, 1, 600)
    arrays = {"logits": logits, "labels": [0] * 600, "classes": CLASSES}
    train = write_npz(folder / "t.npz", images=coloured(np.arange(600) % 3), **arrays)
    dp.Project.create(folder / "p", train, embedder="none").scan()
    Session(folder / "p").set(
        {"review": {"pinned": ["class 7", "class 9"], "faults_method": "loss"}}
    )
    with App("serve", folder / "p") as app:
        yield app, folder / "p"


class Grid:
    def __init__(self, page, folder):
        self.page, self.folder, self.ids = page, folder, tiles(page)

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def stored(self):
        """Answers by position in the batch, once the outbox is empty."""
        expect(self.page.get_by_text("✓ Saved")).to_be_visible()
        verdicts = dp.Project.open(self.folder).verdicts().itertuples()
        return {self.ids.index(v.id): v.answer for v in verdicts if v.id in self.ids}


@pytest.fixture
def grid(page, served):
    app, folder = served
    queue = Session(folder).queue(FAULTS)
    RankedBatches(queue).open_batch("ana", replacing=RankedBatches(queue).held_batch("ana"))
    page.goto(f"{app.url}/faults")
    return Grid(page, folder)


def test_every_answer_key_and_undo_across_a_reload(grid, page):
    grid.press("Space Enter 1 x m s /")
    page.keyboard.type("ss 987")
    grid.press("Enter . ArrowRight Space")
    specials = [dp.UNUSABLE, dp.AMBIGUOUS, dp.UNSURE]
    expected = dict(enumerate([NASTY, "class 1", "class 9", *specials, "class 987", "class 987"]))
    assert grid.stored() == expected | {9: NASTY}
    page.get_by_role("gridcell").first.click()
    grid.press("0")
    assert grid.stored()[0] == "class 7"
    page.reload()
    tiles(page)
    grid.press("z z")
    assert grid.stored() == expected


def test_an_answer_covers_the_selection_and_a_held_key_answers_once(grid, page):
    grid.press("Shift+ArrowRight Shift+ArrowRight x")
    assert grid.stored() == dict.fromkeys(range(3), dp.UNUSABLE)
    grid.press("z")
    for _ in range(5):
        page.keyboard.down("Space")
    page.keyboard.up("Space")
    assert grid.stored() == {0: NASTY}


def test_a_double_click_answers_once(grid, page):
    unusable = page.get_by_role("button", name="Unusable")
    unusable.dblclick()
    page.get_by_role("button", name="Search").dblclick()
    page.get_by_role("option", name="class 5", exact=True).dblclick()  # with a tile beneath it
    unusable.hover()
    page.mouse.down(), page.mouse.up(), page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    assert grid.stored() == {0: dp.UNUSABLE, 1: "class 5", 2: dp.UNUSABLE}
    page.get_by_role("button", name="Undo").dblclick()
    assert grid.stored() == {0: dp.UNUSABLE, 1: "class 5"}


def test_an_answer_goes_only_to_tiles_that_were_picked_and_are_in_sight(grid, page):
    def pick(*indices):
        for index in indices:
            page.get_by_role("gridcell").nth(index).click(modifiers=["Control"])

    pick(2, 4, 6)
    grid.press("x")
    assert set(grid.stored()) == {2, 4, 6}
    pick(10, 150, 151)
    grid.press("x")
    assert set(grid.stored()) == {2, 4, 6, 150, 151}
    expect(page.locator(".dlg-hint")).to_contain_text("out of sight")
    expect(page.locator("[data-focus]")).to_be_in_viewport()
    grid.press("x")
    page.locator(".dlg-grid").evaluate("grid => grid.scrollTop = grid.scrollHeight")
    grid.press("x")
    assert set(grid.stored()) == {2, 4, 6, 150, 151, 10}


def test_the_whole_batch_is_fetched_ahead_and_a_tile_without_a_picture_takes_no_answer(grid, page):
    loaded = "[...document.querySelectorAll('.dlg-tile img')].filter(i => i.naturalWidth).length"
    page.route(
        lost := page.locator(".dlg-tile img").first.get_attribute("src"), lambda r: r.abort()
    )
    page.reload()
    page.wait_for_function(f"{loaded} == 199")
    tiles(page)
    grid.press("x")
    expect(page.locator(".dlg-hint")).to_contain_text("picture or clip has not arrived")
    page.get_by_role("button", name="Confirm the rest").click()
    assert 0 not in (confirmed := grid.stored()) and 1 in confirmed
    page.unroute(lost)
    page.wait_for_function(f"{loaded} == 200")
    grid.press("Home x")
    assert grid.stored()[0] is dp.UNUSABLE


def test_confirm_the_rest_covers_only_tiles_that_were_seen(grid, page):
    grid.press("x")
    page.wait_for_function("[...document.querySelectorAll('.dlg-tile img')][20].naturalWidth > 0")
    page.get_by_role("button", name="Confirm the rest").click()
    stored = grid.stored()
    assert stored.pop(0) is dp.UNUSABLE
    assert set(stored.values()) == {NASTY}
    assert 10 < len(stored) <= max(stored) < 50
    grid.press("z")
    assert grid.stored() == {0: dp.UNUSABLE}


def test_a_second_tab_sees_the_answers_and_z_undoes_from_the_summary(grid, page):
    other = page.context.new_page()
    other.goto(page.url)
    tiles(other)
    grid.press("x Enter")
    expect(other.get_by_text("2 of 200 answered")).to_be_visible()
    other.close()
    page.get_by_role("button", name="Finish batch").click()
    expect(page.get_by_role("button", name="Next batch")).to_be_visible()
    grid.press("z")
    expect(page.get_by_text("1 of 200 answered")).to_be_visible()
    assert grid.stored() == {0: dp.UNUSABLE}


def test_typing_in_a_dialog_answers_nothing(grid, page):
    grid.press("n")
    page.keyboard.type("x marks 1 spot")
    grid.press("Enter ? x Escape f")
    expect(page.get_by_role("dialog", name="Full resolution")).to_be_visible()
    grid.press("f")
    expect(page.get_by_text("✎ x marks 1 spot")).to_be_visible()
    assert grid.stored() == {}
    assert list(Session(grid.folder).store.notes("train")["text"]) == ["x marks 1 spot"]


def test_a_batch_can_end_early_and_users_text_stays_text(grid, page):
    expect(page.locator(".dlg-near img")).not_to_have_count(0)
    assert page.locator(".dlg-claim").first.text_content() == NASTY
    grid.press("Enter")
    page.get_by_role("button", name="Finish batch").click()
    expect(page.locator("figcaption")).to_contain_text(NASTY)
    page.get_by_role("button", name="Back to this batch").click()
    expect(page.get_by_text("1 of 200 answered")).to_be_visible()
    page.get_by_role("button", name="Finish batch").click()
    page.get_by_role("button", name="Next batch").click()
    second = set(tiles(page))
    assert grid.ids[0] not in second and len(second & set(grid.ids)) >= 179  # all but the audit
    visit(page, "Project")
    expect(page.locator(".dl-chips")).to_contain_text(NASTY)
    assert page.locator("img[src=x]").count() == 0


def test_the_server_listens_on_loopback_and_answers_only_its_own_pages(grid, page, served):
    app = served[0]
    listening = [c.laddr for c in psutil.Process(app.process.pid).net_connections() if not c.raddr]
    assert listening == [("127.0.0.1", app.port)]
    image = page.locator(".dlg-tile img").first.get_attribute("src")
    events = image.split("inputs/")[0] + "events"
    foreign = [{"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}]
    with httpx.Client(trust_env=False) as client:
        client.get(app.link)
        for method, url in (("GET", image), ("POST", events), ("GET", app.url)):
            assert client.request(method, url, json=[]).status_code == 200
            for headers in [*foreign, {"Sec-Fetch-Site": "cross-site"}]:
                assert client.request(method, url, json=[], headers=headers).status_code == 403
        assert client.post(events, content="{").status_code == 400
        assert client.post(f"{app.url}/api/other/events", json=[]).status_code == 409


def test_a_request_beyond_a_limit_is_refused_and_stores_nothing(served):
    app, folder = served
    store = Session(folder).store
    with httpx.Client(base_url=app.url, trust_env=False, timeout=60) as client:
        api = f"/api/{client.get('/api/me', params={'token': TOKEN}).json()['token']}"
        batch, before = client.post(f"{api}/queues/faults/lease").json()["batch"], store.revision()
        cookie = "; ".join(map("=".join, client.cookies.items()))

        def status_without_a_body(path, cookie):
            """The 200 MB are promised and never sent, so an answer shows that none was awaited."""
            with closing(HTTPConnection("127.0.0.1", app.port, timeout=60)) as connection:
                connection.request(
                    "POST", path, None, {"Content-Length": 2 * 10**8, "Cookie": cookie}
                )
                return connection.getresponse().status

        assert status_without_a_body(f"{api}/events", "") == 401
        assert status_without_a_body("/api/other/events", cookie) == 409
        assert status_without_a_body(f"{api}/events", cookie) == 413

        def reply_to(content):
            return client.post(f"{api}/events", content=content).text

        def answer(value, count=1):
            entries = [{"position": 0, "kind": "class", "value": value}] * count
            return json.dumps(
                [{"uid": "u" * 8, "batch": batch, "kind": "answer", "entries": entries}]
            )

        assert "at most 8,000,000 bytes" in reply_to(answer("x" * 2 * 10**7))
        assert "at most 8,000,000 bytes" in reply_to(
            iter([b" " * 10**6] * 9)
        )  # of no stated length
        assert "at most 2,000 characters" in reply_to(answer("x" * 2001))
        assert "at most 2000 items" in reply_to(answer("x", 2001))
        assert "at most 1,000 events" in reply_to(json.dumps([{}] * 1001))
        assert "not a valid event" in reply_to(answer("half an emoji \ud83d"))
        for depth in (17, 100_000):
            assert "at most 16 deep" in reply_to("[" * depth + "]" * depth)
    assert store.revision() == before
