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


@pytest.fixture(scope="package")
def tab(chromium):
    """One tab for every test: a new one takes seconds to compile Streamlit's scripts."""
    context = chromium.new_context(
        viewport={"width": 1366, "height": 768}, ignore_https_errors=True, reduced_motion="reduce"
    )
    context.set_default_timeout(90_000)
    context.add_init_script("performance.setResourceTimingBufferSize(2000)")
    return with_token(context.new_page())


def forget(tab, origins):
    """Leave the tab as a fresh profile would be, but for the browser's cache."""
    context = tab.context
    for other in context.pages[1:]:
        other.close()
    tab.goto("about:blank")
    tab.unroute_all(behavior="ignoreErrors")
    context.set_offline(False)
    context.clear_cookies()
    tools = context.new_cdp_session(tab)
    for origin in origins:
        tools.send(
            "Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "local_storage"}
        )
    tools.detach()


@pytest.fixture
def page(tab):
    """Afterwards: no script failed, and nothing left this machine."""
    errors, requests = [], []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    crashes = tab.get_by_test_id("stException").all_inner_texts()
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    forget(tab, {"/".join(url.split("/")[:3]) for url in requests if url.startswith("http")})
    assert errors + crashes == []
    own = ("http://127.0.0.1", "https://127.0.0.1", "blob:")
    assert [url for url in requests if not url.startswith(own)] == []
