"""No verdict is lost, doubled or given to the wrong person, whatever happens to the server."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from dlprio_core.review.storage.store import new_uid
from tests.browser.harness import App, tiles
from tests.browser.people import client, sign_in, team_project
from tests.samples import CLASSES

pytestmark = pytest.mark.browser
KILLS, EVENTS_BETWEEN_KILLS = 10, 50
CAPTIONS = """[...document.querySelectorAll('.dlg-tile')].map(
    tile => tile.dataset.state + tile.textContent
).join()"""


class Simulated:
    """An annotator who speaks to the routes as the grid does, and remembers what should stand."""

    def __init__(self, app, name):
        self.http, self.name, self.random = client(app, name), name, random.Random(name)
        self.api = f"/api/{self.http.get('/api/me').json()['token']}"
        self.acknowledged, self.standing, self.retries = [], [], 0

    def call(self, method, path, body=None):
        while True:
            try:
                return (
                    self.http.request(method, self.api + path, json=body).raise_for_status().json()
                )
            except httpx.TransportError:
                self.retries += 1
                time.sleep(0.2)

    def send(self, batch, **fields):
        event = {"uid": new_uid(), "batch": batch, **fields}
        for _ in range(self.random.choice([1, 1, 2])):  # as when a reply was lost
            assert self.call("POST", "/events", [event]) == {"refusals": [None]}
        self.acknowledged.append(event["uid"])
        return event["uid"]

    def work(self, stop):
        while not stop.is_set():
            batch = self.call("POST", "/queues/failures/lease")["batch"]
            for item in self.call("GET", f"/batches/{batch}")["items"][
                : self.random.randint(3, 20)
            ]:
                for _ in range(self.random.choice([1, 1, 2])):
                    value = self.random.choice(CLASSES)
                    entries = [{"position": item["position"], "kind": "class", "value": value}]
                    uid = self.send(batch, kind="answer", entries=entries)
                    self.standing.append((uid, item["id"], value))
                if self.random.random() < 0.2:
                    self.send(batch, kind="undo", undoes=self.standing.pop()[0])
                if stop.wait(0.1):
                    break
            self.send(batch, kind="finish")


def stored(session, name):
    verdicts = session.verdicts()
    return dict(verdicts[verdicts["annotator"] == name][["id", "answer"]].to_numpy().tolist())


def focused(tab):
    return tab.locator("[data-focus]").get_attribute("data-item-id")


def press(tab, key, standing):
    """Answer the focused tile, or undo; and note what should stand then."""
    item = focused(tab)
    tab.locator(".dlg-grid").press(key)
    if key == "z":
        standing.pop()
    else:
        standing.append((item, CLASSES[int(key)]))


def test_twenty_annotators_and_three_browsers_outlast_ten_kills(chromium, tmp_path):
    names, browsing = [f"simulated {n}" for n in range(20)], ["ana", "bo", "cy"]
    session = team_project(tmp_path, 12_000, [*names, *browsing], review={"batch_size": 60})
    session.set({"review": {"failures_method": "deepgini"}})
    stop, chance, tabs = threading.Event(), random.Random(0), {}
    typed = {name: [] for name in browsing}
    with App("serve", session.folder) as app, ThreadPoolExecutor(len(names)) as threads:
        for name in browsing:
            context = chromium.new_context()
            context.set_default_timeout(90_000)
            tabs[name] = [context.new_page() for _ in range(2 if name == "ana" else 1)]
            sign_in(tabs[name][0], name, f"{app.url}/failures")
            tiles(tabs[name][0])
        tabs["ana"][1].goto(f"{app.url}/failures")
        assert tiles(tabs["ana"][1]) == tiles(tabs["ana"][0])

        def type_a_little():
            for name, standing in typed.items():
                for _ in range(2):
                    acting = chance.choice(tabs[name])
                    # Every key changes a tile, so that it shows when the other tab knows of it.
                    now = dict(standing).get(focused(acting))
                    key = str(chance.choice([k for k in range(3) if CLASSES[k] != now]))
                    press(acting, "z" if standing and chance.random() < 0.3 else key, standing)
                    count, shown = str(len(dict(standing))), acting.evaluate(CAPTIONS)
                    for tab in tabs[name]:
                        expect(tab.locator(".dlg-count b").first).to_have_text(count)
                        if tab is not acting:
                            tab.wait_for_function(f"shown => shown == {CAPTIONS}", arg=shown)

        people = [Simulated(app, name) for name in names]
        working = [threads.submit(person.work, stop) for person in people]
        try:
            for _ in range(KILLS):
                enough = EVENTS_BETWEEN_KILLS + sum(len(person.acknowledged) for person in people)
                type_a_little()
                while sum(len(person.acknowledged) for person in people) < enough:
                    assert [work.result() for work in working if work.done()] == []
                    time.sleep(chance.random() / 5)
                app.kill()
                try:
                    type_a_little()
                finally:
                    app.start()
        finally:
            stop.set()
        for work in working:
            work.result()
        for own in tabs.values():
            for tab in own:
                expect(tab.get_by_text("✓ Saved")).to_be_visible()
            own[0].context.close()

    assert session.store.rows("PRAGMA integrity_check") == [("ok",)]
    for person in people:
        log = session.store.rows(
            "SELECT uid FROM actions WHERE annotator = ? ORDER BY seq", person.name
        )
        assert [uid for (uid,) in log] == person.acknowledged and person.retries
        assert stored(session, person.name) == {item: value for _, item, value in person.standing}
    for name, standing in typed.items():
        assert stored(session, name) == dict(standing)
        count = session.store.rows("SELECT count(*) FROM actions WHERE annotator = ?", name)
        assert count == [(4 * KILLS,)]
    assert not session.verdicts()["id"].duplicated().any()
    print(f"{sum(len(person.acknowledged) for person in people)} events over HTTP")


def test_answers_wait_out_a_disk_that_takes_no_more(page, tmp_path):
    session, standing = team_project(tmp_path), []
    with App("serve", session.folder) as app:
        sign_in(page, "ana", f"{app.url}/failures")
        tiles(page)
        server = psutil.Process(app.process.pid)
        usual = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (600, usual[1]))
        for key in "012z":
            press(page, key, standing)
        expect(page.locator(".dlg-alert")).to_contain_text("review.sqlite is full")
        expect(page.get_by_text("4 waiting")).to_be_visible()
        assert session.verdicts().empty
        server.rlimit(psutil.RLIMIT_FSIZE, usual)
        expect(page.get_by_text("✓ Saved")).to_be_visible()
    assert stored(session, "ana") == dict(standing) and len(standing) == 2


def test_answers_wait_out_an_expired_sign_in_and_another_persons(page, tmp_path):
    session, standing = team_project(tmp_path), []
    with App("serve", session.folder) as app:
        sign_in(page, "ana", f"{app.url}/failures")
        tiles(page)
        with session.store.transaction() as connection:
            connection.execute("UPDATE sign_ins SET expires_at = ?", (time.time(),))
        for key in "012z":
            press(page, key, standing)
        alert = page.locator(".dlg-alert")
        expect(alert).to_contain_text("your sign-in has expired")
        with page.context.expect_page() as opened:
            alert.get_by_role("link", name="Sign in").click()
        sign_in(other := opened.value, "bo")
        tiles(other)
        press(other, "0", own := [])
        expect(other.get_by_text("✓ Saved")).to_be_visible()
        expect(alert).to_contain_text("These answers are ana's, but bo is signed in")
        assert (stored(session, "ana"), stored(session, "bo")) == ({}, dict(own))

        page.goto("about:blank")
        sign_in(other, "ana", f"{app.url}/sign-in?next=me")  # a page with no grid
        other.wait_for_function(
            "!Object.keys(localStorage).some(k => k.startsWith('dlprio:outbox'))"
        )
    assert (stored(session, "ana"), stored(session, "bo")) == (dict(standing), dict(own))
