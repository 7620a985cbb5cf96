"""Without accounts, only the printed link lets a browser in."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.harness import ShellApp, tiles

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]


def as_a_user_starts_it(app, home):
    """With no token chosen, and a "browser" that prints what it is given."""
    environment = {**os.environ, "HOME": str(home), "TMPDIR": str(home), "BROWSER": "echo %s"}
    environment.pop("DLPRIO_TOKEN", None)
    app.options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return app


def printed(app, pattern):
    lines = (line.decode() for line in app.process.stdout)
    return next(found[0] for line in lines if (found := re.search(pattern, line)))


def test_the_link_opens_its_own_server_and_a_tab_outlasts_a_restart(chromium, small, tmp_path):
    served = as_a_user_starts_it(ShellApp("serve", tmp_path / "small"), tmp_path)
    served.command.remove("--no-browser")
    plain = as_a_user_starts_it(ShellApp(), tmp_path)
    flags = [f"--server.port={plain.port}", "--server.headless=true", "--", tmp_path / "small"]
    plain.command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", *flags]
    with served, plain, chromium.new_context() as context:
        context.set_default_timeout(90_000)
        links = [printed(app, r"http://\S+") for app in (served, plain)]
        assert [link.split("/?token=")[0] for link in links] == [served.url, plain.url]
        token, opened = links[0].partition("=")[2], printed(served, r"file://\S+")
        assert token not in opened + " ".join(psutil.Process(served.process.pid).cmdline())
        for secret in (Path(unquote(urlsplit(opened).path)), tmp_path / ".dlprio/cookie-key"):
            assert secret.stat().st_mode & 0o077 == 0

        page, other = context.new_page(), context.new_page()
        page.goto(f"{served.url}/failures?token=wrong")
        expect(page.get_by_role("alert")).to_contain_text("Open the link that dlprio printed")
        page.goto(opened)
        expect(page.get_by_role("heading", name="What to do next")).to_be_visible()
        assert "token" not in page.url
        (cookie,) = [c for c in context.cookies() if c["name"].startswith("dlprio")]
        assert cookie["httpOnly"] and token not in cookie["value"]

        renamed = {cookie["name"].replace(str(served.port), str(plain.port)): cookie["value"]}
        with httpx.Client(base_url=plain.url, cookies=renamed, trust_env=False) as stranger:
            for path in ("/", "/api/me", "/_stcore/stream", "/_stcore/upload_file/a/b"):
                assert stranger.get(path, params={"token": token}).status_code == 401
        other.goto(links[1].replace("/?", "/me?"))
        expect(other.get_by_role("heading", name="My verdicts")).to_be_visible()
        assert other.url == f"{plain.url}/me"

        page.get_by_role("link", name="Failures", exact=True).click()
        first = tiles(page)[0]
        served.kill()
        page.keyboard.press("x")
        expect(page.get_by_text("1 waiting")).to_be_visible()
        served.start()
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        assert list(small.verdicts()["id"]) == [first]
        assert printed(served, r"http://\S+") != links[0]
        assert other.evaluate("fetch('api/me').then((reply) => reply.status)") == 200
