"""Every registered page and route, as nobody, as an annotator and as an engineer."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.team.accounts import Accounts
from dlprio_core.web.server.access import PAGES
from tests.browser.harness import TOKEN, App, free_port, pause, tiles, wait_until_drawn
from tests.browser.people import PASSWORD, client, sign_in, team_project

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]
REVIEWING = {"failures", "faults", "labels", "me"}
FOR_ENGINEERS = {f"/api/{{token}}/{path}" for path in ("items", "items/{split}", "classes")}
BODIES = {
    "events": [],
    "items": {"view": {"split": "pool"}, "visit": ""},
    "classes": {"name": "red"},
}
LIST_ROUTES = """
import app
for route in app.app._build_starlette_app().routes:
    for method in getattr(route, "methods", None) or ["GET"]:
        print(method, route.path or "/{path}")
"""


def registered_routes():
    """List them from the app itself, so that a route which anyone adds is tested unasked."""
    listed = subprocess.check_output([sys.executable, "-c", LIST_ROUTES], cwd=ROOT, text=True)
    return sorted({tuple(line.split()) for line in listed.splitlines()})


def test_every_route_admits_only_its_roles(tmp_path):
    session, routes = team_project(tmp_path), registered_routes()
    assert {"/media/{file_id:path}", "/api/{token}/events"} <= {path for _, path in routes}
    routes += [("GET", f"/{name}") for name in ("", *PAGES)]
    routes.sort(key=lambda route: route[1] == "/sign-out")
    digest, statuses = session.dataset.split("pool").hashes[0], {}
    with App("serve", session.folder) as app:
        token = client(app, "bo").get("/api/me").json()["token"]
        for name in (None, "ana", "eve"):
            http = client(app, name)
            batch = RankedBatches(session.queue(FAILURES)).open_batch(name or "bo", None).uid
            real = {"token": token, "uid": batch, "position": "0", "queue": "faults"}
            real |= {"split": "pool", "digest": digest, "form": "tile"}
            for method, path in routes:
                url = re.sub(r"\{(\w+)[^}]*\}", lambda m, real=real: real.get(m[1], "x"), path)
                body = BODIES.get(path.rpartition("/")[2])
                url += "?id=0&name=red" if path.endswith(("{split}", "examples")) else ""
                if (method, path) != ("POST", "/sign-in"):
                    statuses[name, method, path] = http.request(method, url, json=body).status_code
            assert http.get("/api/me").status_code == 401

    def admitted(name):
        return {
            key[2]
            for key, status in statuses.items()
            if key[0] == name and status not in (401, 403)
        }

    ours = {path for _, path in routes if path.startswith("/api/")}
    page = {"/", "/sign-out", "/_stcore/stream", "/_stcore/host-config"}
    assert admitted(None) == {"/sign-in", "/_stcore/health"}
    page |= {f"/{name}" for name in REVIEWING}
    assert admitted("ana") == admitted(None) | (ours - FOR_ENGINEERS) | page
    assert admitted("eve") >= admitted("ana") | {f"/{name}" for name in PAGES} | {
        "/media/{file_id:path}"
    }
    answered = {s for (name, _, path), s in statuses.items() if path in ours & admitted(name)}
    assert answered == {200}


def test_every_page_on_a_cold_server(page, tmp_path):
    assert {file.stem for file in ROOT.glob("pages/*.py")} == {"home", *PAGES}
    session = team_project(tmp_path)
    heading = page.get_by_role("heading", level=1)
    for name in (None, "ana", "eve"):
        with App("serve", session.folder) as app:
            cookies = client(app, name).cookies.items()
            page.context.clear_cookies()
            page.context.add_cookies([{"name": n, "value": v, "url": app.url} for n, v in cookies])
            for path, title in reversed(PAGES.items()):
                page.goto(f"{app.url}/{path}")
                if name is None:
                    expect(heading).to_have_text("Sign in")
                elif name == "ana" and path not in REVIEWING:
                    expect(page.get_by_role("alert")).to_have_text("This is for engineers.")
                else:
                    expect(heading).to_contain_text(
                        {"project": "team", "start": "What to do"}.get(path, title)
                    )
                    wait_until_drawn(page)
                    assert not page.locator("[data-testid=stException], .dl-notice.error").count()
            if name == "ana":
                page.goto(f"{app.url}/failures")
                tiles(page)
                assert page.get_by_role("button", name="Ranking").count() == 0
                # As the browser's Back button would, this asks the socket for a page.
                page.evaluate("history.pushState({}, '', 'export')")
                page.evaluate("dispatchEvent(new PopStateEvent('popstate'))")
                page.wait_for_timeout(1500)
                assert page.get_by_text("corrected-labels.csv").count() == 0
            page.goto("about:blank")


def test_the_name_comes_from_the_cookie_and_a_batch_is_only_its_owners(tmp_path):
    session = team_project(tmp_path)
    with App("serve", session.folder) as app:
        ana, bo = client(app, "ana"), client(app, "bo")
        api = f"/api/{ana.get('/api/me').json()['token']}"
        batch = ana.post(f"{api}/queues/failures/lease").json()["batch"]
        entries = [{"position": 0, "kind": "class", "value": "red"}]
        event = {"uid": "u" * 8, "batch": batch, "kind": "answer", "entries": entries}
        assert bo.get(f"{api}/batches/{batch}").status_code == 403
        assert bo.post(f"{api}/events", json=[event | {"annotator": "ana"}]).status_code == 403
        elsewhere = {"Origin": "http://other.test"}
        assert ana.post(f"{api}/events", json=[event], headers=elsewhere).status_code == 403
        assert client(app).get("/api/me", params={"token": TOKEN}).status_code == 401
        assert session.verdicts().empty
        ana.post(f"{api}/events", json=[event | {"annotator": "bo"}])
        assert list(session.verdicts()["annotator"]) == ["ana"]

        guesses = [{"name": "bo", "password": word} for word in [*"abcde", PASSWORD]]
        statuses = [client(app).post("/sign-in", data=guess).status_code for guess in guesses]
        assert statuses == [401] * 5 + [429]

        for name in ("ana", "bo", "eve"):
            Accounts(session.store).remove(name)
        assert bo.get("/api/me").status_code == 401
        assert bo.get("/api/me", params={"token": TOKEN}).json()["role"] == "engineer"
        for through in ({"Host": "other.test"}, {"X-Forwarded-For": "127.0.0.1"}):
            assert bo.get("/api/me", headers=through).status_code == 403


def test_an_open_page_loses_its_powers_with_its_role(page, tmp_path):
    session = team_project(tmp_path)
    accounts = Accounts(session.store)
    accounts.set_role("ana", "engineer")
    with App("serve", session.folder) as app:
        page.route("**/api/me", lambda route: route.abort())  # or the page would reload itself
        sign_in(page, "ana", f"{app.url}/team")
        page.get_by_text("Rules").click()
        page.get_by_text("Blind: hide").click()
        accounts.set_role("ana", "annotator")
        with page.expect_websocket():  # it connects again, as an annotator
            page.get_by_role("button", name="Save").click()
        expect(page.get_by_test_id("stApp")).to_have_attribute(
            "data-test-connection-state", "CONNECTED"
        )
        pause(page, 450)  # or it would be the second half of a double click
        page.get_by_role("button", name="Save").click()
        page.get_by_role("gridcell").first.wait_for(state="attached")
    assert not session.settings.team.blind


@pytest.fixture
def nginx(tmp_path):
    """Start the manual's own configuration, with a certificate made here, before a port."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("nginx is not installed")
    running = []

    def start(upstream):
        port, manual = free_port(), (ROOT / "docs/teams.md").read_text()
        (block,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
        block = block.replace("listen 443", f"listen 127.0.0.1:{port}")
        block = block.replace("8501", str(upstream)).replace("/etc/ssl", str(tmp_path))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {tmp_path}/{kind};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} "
            f"http {{ access_log off; {scratch} {block} }}"
        )
        making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -days 1"
        files = ["-keyout", "review.key", "-out", "review.pem"]
        subprocess.run([*making.split(), *files], cwd=tmp_path, check=True, capture_output=True)
        running.append(subprocess.Popen([program, "-e", "stderr", "-c", tmp_path / "nginx.conf"]))
        url = f"https://127.0.0.1:{port}/review"
        for _ in range(100):
            try:
                httpx.get(f"{url}/sign-in", verify=False, trust_env=False)
                return url
            except httpx.ConnectError:
                time.sleep(0.1)
        raise AssertionError("nginx did not start")

    yield start
    for process in running:
        process.terminate()
        process.wait()


def test_the_app_works_behind_nginx_under_a_sub_path(page, nginx, tmp_path):
    session = team_project(tmp_path)
    with App("serve", session.folder) as app:
        url, asked = nginx(app.port), []

        def note(request):
            asked.append(request.url)

        page.on("request", note)
        sign_in(page, "eve", f"{url}/faults", "a wrong one")
        expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        sign_in(page, "eve")
        first = tiles(page)[0]
        assert page.url == f"{url}/faults"
        (cookie,) = [c for c in page.context.cookies() if c["name"].startswith("dlprio")]
        assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/review", True, True)
        page.wait_for_function("document.querySelector('.dlg-tile img').naturalWidth > 0")
        page.keyboard.press("x")
        expect(page.get_by_text("✓ Saved")).to_be_visible()

        page.goto(f"{url}/export")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download", exact=True).last.click()
        assert f"train,{first},eve,unusable" in download.value.path().read_text()
        page.get_by_role("button", name="Import").click()
        table = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"split,id,label\npool,5,red"}
        page.locator("input[type=file]").set_input_files(table)
        page.get_by_role("button", name="Import the verdicts").click()
        expect(page.get_by_text("Imported 1 verdicts")).to_be_visible()

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading")).to_have_text("Sign in")
        assert Accounts(session.store).signed_in(cookie["value"]) is None
        page.remove_listener("request", note)
        assert [u for u in asked if not u.startswith((url, "blob:"))] == []
