import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.harness import CHROMIUM_FLAGS, find_chromium, with_token

expect.set_options(timeout=90_000)


@pytest.fixture(scope="package")
def chromium():
    path = find_chromium()
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Chromium is not installed; put it on PATH, or name it in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(chromium):
    """A fresh profile. Afterwards: no script failed, and nothing left this machine."""
    context = chromium.new_context(
        viewport={"width": 1366, "height": 768}, ignore_https_errors=True
    )
    context.set_default_timeout(90_000)
    page, errors, requests = with_token(context.new_page()), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    crashes = page.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert errors + crashes == []
    own = ("http://127.0.0.1", "https://127.0.0.1", "blob:")
    assert [url for url in requests if not url.startswith(own)] == []
