"""The Export page's other formats, and importing."""

import io
import tempfile
import zipfile
from pathlib import Path

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.exchange import TABLES, exporters_of
from dlprio_core.web.server import uploads
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import frame, markup

MOST_DOWNLOADED = 10**9


def _packed(server: Server, name: str, split: str | None) -> tuple[str, bytes]:
    """Export, and return the name and content of the one file, or of a zip of several."""
    with tempfile.TemporaryDirectory(dir=server.session.dataset.cache) as scratch:
        out, buffer = Path(scratch) / "out", io.BytesIO()
        server.session.export(out, name, split=split)
        files = sorted(path for path in out.rglob("*") if path.is_file())
        if sum(file.stat().st_size for file in files) > MOST_DOWNLOADED:
            raise DlprioError("That is more than 1 GB. Give a path to write it to.")
        if len(files) == 1:
            return files[0].name, files[0].read_bytes()
        with zipfile.ZipFile(buffer, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(out))
        return f"{split or 'dlprio'}-{name}.zip", buffer.getvalue()


def other_formats(server: Server) -> None:
    with st.popover("Other formats", icon=":material/drive_file_move:"), frame.showing_errors():
        every = exporters_of(server.session.dataset.task).values()
        titles = {exporter.name: exporter.title for exporter in every if exporter.title}
        name = st.selectbox("Format", list(titles), format_func=titles.__getitem__)
        splits = server.session.dataset.split_names
        offered = [None, *splits] if name in (*TABLES, "training-set") else splits
        split = st.selectbox("Split", offered, format_func=lambda split: split or "All")
        path = server.roots.path(st.text_input("Write to", placeholder="Empty: download it"))
        overwrite = st.checkbox("Replace what is there")
        if not st.button("Export", type="primary"):
            return
        with st.spinner("Exporting"):
            if path:
                written = server.session.export(path, name, overwrite, split)
                markup.notice(f"Wrote {', '.join(map(str, written))}", "success")
            else:
                file, content = _packed(server, name, split)
                st.download_button("Download it", content, file, on_click="ignore")


def importing(server: Server) -> None:
    with st.popover("Import", icon=":material/upload:"), frame.showing_errors():
        file = st.file_uploader("A table of id and label, or a Label Studio export")
        splits = [None, *server.session.dataset.split_names]
        split = st.selectbox("Into", splits, 0, lambda name: name or "Whichever split has the ids")
        if st.button("Import the verdicts", type="primary", disabled=file is None) and file:
            (path,) = uploads.save(server.folder, [(file.name, file.getvalue())])
            result = server.session.import_answers(path, split)
            known = f"{result.already_there:,} were there already."
            markup.notice(f"Imported {result.added:,} verdicts; {known}", "success")
            for notice in result.notices:
                markup.notice(notice, "warning")
