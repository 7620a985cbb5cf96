"""Sends a visitor to where they left off."""

import streamlit as st

from dlprio_core.web.server import current

st.switch_page(f"pages/{current().landing_page()}.py")
