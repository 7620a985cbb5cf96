"""Sends a visitor to where they left off."""

import streamlit as st

from dlprio_core.web.server.navigation import landing_page
from dlprio_core.web.server.state import current

st.switch_page(f"pages/{landing_page(current())}.py")
