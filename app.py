"""Navigation and routes. Start it with `dlprio serve PROJECT`, or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from dlprio_core.web.server import routes, sign_in, state
from dlprio_core.web.server.access import ANNOTATORS_PAGES, PAGES
from dlprio_core.web.server.access_control import AccessControl
from dlprio_core.web.widgets import frame


def main() -> None:
    """Register only the pages that the visitor may run, and run the chosen one."""
    visitor = state.current().visitors.account(st.context.cookies)
    names = list(PAGES if visitor.is_engineer else ANNOTATORS_PAGES) if visitor else []
    # No Material icons here: Streamlit would fetch them from Google to use as the tab's icon.
    home = st.Page("pages/home.py", title="dlprio", default=True, visibility="hidden")
    pages = [st.Page(f"pages/{name}.py", title=PAGES[name], url_path=name) for name in names]
    page = st.navigation([home, *pages], position="top")
    with frame.page(page.title):
        if visitor is None:
            frame.ask_to_sign_in()
            return
        frame.greet(visitor)
        page.run()


# A callable, not a script: with a script, a first visit to a page would skip this file.
app = st.App(
    main,
    routes=[*sign_in.ROUTES, *routes.ROUTES],
    middleware=[Middleware(AccessControl)],
    lifespan=state.lifespan,
)
