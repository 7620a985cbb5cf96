"""Load a model and data, preview them, and scan."""

import streamlit as st

from dlprio_core.web import detaching_panel, preview, setup
from dlprio_core.web.server import current

server = current()
setup.header(server)
if not server.has_data():
    setup.form(server)
else:
    preview.draw(server, asking=detaching_panel.draw(server))
if server.has_data() and not server.is_demo:
    with st.expander("Change the data or the model", expanded=setup.was_refused(server)):
        setup.form(server)
