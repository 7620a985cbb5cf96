"""Sends a visitor to where they left off."""

import streamlit as st

from dlprio_core.web.server.state import current

st.switch_page(f"pages/{current().landing_page()}.py")
