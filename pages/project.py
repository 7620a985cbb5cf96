"""Load a model and data, preview them, and scan."""

import streamlit as st

from dlprio_core.web.pages.project import preview, setup
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import detaching_panel

server = current()
setup.header(server)
if not server.has_data():
    setup.form(server)
else:
    preview.draw(server, asking=detaching_panel.draw(server))
if server.has_data() and not server.is_demo:
    with st.expander("Change the data or the model", expanded=setup.was_refused(server)):
        setup.form(server)
