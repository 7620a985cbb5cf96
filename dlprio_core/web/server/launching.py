"""Printing the app's link when the server starts, and opening it in a browser."""

import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path
from urllib.parse import urlencode

import streamlit as st

FORWARDING_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={link}">
<title>dlprio</title>
<a href="{link}">Open dlprio</a>
"""
PAGE_SECONDS = 120
"""How long the forwarding page waits on disk for a browser that is slow to start."""


def _link(token: str | None) -> str:
    address = f"http://{st.get_option('browser.serverAddress')}:{st.get_option('server.port')}"
    return f"{address}/?{urlencode({'token': token})}" if token else address


def _has_browser() -> bool:
    """Return whether there is a desktop. Without one, a browser would start in the terminal."""
    return sys.platform != "linux" or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )


def _write_forwarding_page(link: str) -> Path:
    """Write a file that leads to the link, and that only this user can read."""
    # A browser that is a snap, as on Ubuntu, sees neither /tmp nor hidden folders.
    folder = Path.home() if (Path.home() / "snap").is_dir() else None
    descriptor, name = tempfile.mkstemp(".html", "dlprio-open-", folder)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(FORWARDING_PAGE.format(link=escape(link)))
    return Path(name)


def _open_in_browser(link: str, stopping: threading.Event) -> None:
    """Hand the browser a file and not the link, because every user can read a command line."""
    with suppress(OSError, RuntimeError):  # the printed link still serves
        page = _write_forwarding_page(link)
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        stopping.wait(PAGE_SECONDS)
        page.unlink()


@contextmanager
def announced(token: str | None) -> Iterator[None]:
    """Print the link, and open it unless the server is headless. The server runs in the block."""
    link, stopping = _link(token), threading.Event()
    print(f"dlprio is at {link} (Ctrl-C stops it)", file=sys.stderr, flush=True)
    if st.get_option("server.headless") or not _has_browser():
        yield
        return
    opening = threading.Thread(target=_open_in_browser, args=(link, stopping), daemon=True)
    opening.start()
    try:
        yield
    finally:
        stopping.set()
        opening.join()
