"""Navigation and routes. Start it with `dlprio serve PROJECT`, or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware
from streamlit.navigation.page import StreamlitPage

from dlprio_core.web.server import navigation, routes, sign_in, state
from dlprio_core.web.server.access import PAGES
from dlprio_core.web.server.access_control import AccessControl
from dlprio_core.web.widgets import frame


def _page(name: str, is_hidden: bool) -> StreamlitPage:
    return st.Page(
        f"pages/{name}.py",
        title=PAGES[name],
        url_path=name,
        visibility="hidden" if is_hidden else "visible",
    )


def main() -> None:
    """Register only the pages that the visitor may run, and run the chosen one."""
    server = state.current()
    visitor = server.visitors.account(st.context.cookies)
    sections = navigation.sections_for(visitor) if visitor else {"": ()}
    useless = navigation.useless_pages(server)
    # No Material icons here: Streamlit would fetch them from Google to use as the tab's icon.
    pages = {
        section: [_page(name, name in useless) for name in names]
        for section, names in sections.items()
    }
    pages[""].append(st.Page("pages/home.py", title="dlprio", default=True, visibility="hidden"))
    page = st.navigation(pages, position="top")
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
