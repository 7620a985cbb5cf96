"""Download corrected labels and confirmed failures."""

from functools import partial

import pandas as pd
import streamlit as st

from dlprio_core.data.exported import FINGERPRINT, SNAPSHOT
from dlprio_core.exchange import results
from dlprio_core.web.pages import exchange
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import buttons, detaching_panel, markup

ABOUT = {
    "corrected-labels.csv": "Every label, with the verdicts applied.",
    "confirmed-failures.csv": "Pool items that the model got wrong.",
    "dropped-and-unsure.csv": "Dropped, unsure and unsettled items.",
    "verdicts.csv": "Who said what, and when.",
    results.OTHER_NOTES: "Notes that no other table holds.",
}

server = current()
session = server.session


def tables() -> dict[str, pd.DataFrame]:
    session.check_exportable()  # a download comes later than its page
    return results.offered(session.signals, session.store)


def csv_of(name: str) -> bytes:
    return results.csv_bytes(tables()[name])


header = markup.row()
with header:
    markup.heading("Export", "Under your own ids. Your source files are never changed.")
if detaching_panel.draw(server):
    st.stop()
with header:
    exchange.importing(server)
    exchange.other_formats(server)
    shown = results.previews(session.signals, session.store, session.memo)
    buttons.download(
        "Download all",
        lambda: results.zip_bytes(tables()),
        "dlprio-export.zip",
        session.check_exportable,
        type="primary",
        icon=":material/download:",
    )
if detached := results.detached_count(session.dataset, session.store):
    markup.notice(
        f"{detached:,} verdict(s) are only in verdicts.csv: their item or class has gone."
    )
for column, (name, (count, _)) in zip(st.columns(len(shown)), shown.items(), strict=True):
    with column.container(border=True, height="stretch"):
        markup.figure(name, f"{count:,}", ABOUT[name])
        make, key = partial(csv_of, name), f"get-{name[:-4]}"
        buttons.download("Download", make, name, session.check_exportable, mime="text/csv", key=key)
for tab, (_, first) in zip(st.tabs(list(shown)), shown.values(), strict=True):
    readable = first.drop(columns=[FINGERPRINT, SNAPSHOT], errors="ignore")
    tab.dataframe(readable, hide_index=True, height=400)
st.caption("The previews show up to 1,000 rows, with changed labels first.")
