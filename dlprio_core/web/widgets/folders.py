"""Looking through the server's allowed folders, for an engineer who is not at that machine."""

from itertools import islice
from pathlib import Path

import pandas as pd
import streamlit as st

from dlprio_core.web.server.roots import Roots
from dlprio_core.web.widgets import frame

MOST_ENTRIES = 2000


def browse(roots: Roots) -> None:
    with st.popover("Server files", icon=":material/folder_open:"), frame.showing_errors():
        place: Path = st.selectbox("Allowed folder", roots.folders, width=460)
        while True:
            entries = sorted(filter(roots.allows, islice(place.iterdir(), MOST_ENTRIES)))
            names = [entry.name for entry in entries if entry.is_dir()]
            if not names:
                break
            name = st.selectbox("Folder inside", names, None, key=f"inside-{place}")
            if name is None:
                break
            place /= name
        st.code(str(place), None, wrap_lines=True)
        if files := [str(entry) for entry in entries if entry.is_file()]:
            st.dataframe(pd.DataFrame({"Files": files}), hide_index=True)
