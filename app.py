"""Navigation and routes. Start it with `dlprio serve PROJECT`, or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from dlprio_core.web import frame, routes, server
from dlprio_core.web.guard import LocalOnly

PAGES = (
    ("project", "Project", ":material/folder_open:"),
    ("failures", "Failures", ":material/troubleshoot:"),
    ("faults", "Data faults", ":material/label_off:"),
    ("export", "Export", ":material/download:"),
)


def main() -> None:
    home = st.Page("pages/home.py", title="dlprio", default=True, visibility="hidden")
    pages = [
        st.Page(f"pages/{name}.py", title=title, icon=icon, url_path=name)
        for name, title, icon in PAGES
    ]
    page = st.navigation([home, *pages], position="top")
    with frame.page(page.title):
        page.run()


# A callable, not a script: with a script, a first visit to a page would skip this file.
app = st.App(
    main, routes=routes.ROUTES, middleware=[Middleware(LocalOnly)], lifespan=server.lifespan
)
