"""A form's field for files, which refuses to go on with fewer than were chosen."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from dlprio_core.core.errors import DlprioError
from dlprio_core.web import static_component

MOST_NAMED = 3


def _check_complete(title: str, chosen: list[str], arrived: set[str]) -> None:
    """Compare the counts, and not the names: a browser sends a quote in a name as %22."""
    if len(arrived) >= len(chosen):
        return
    missing = [name for name in chosen if name.replace('"', "%22") not in arrived]
    named = ", ".join(missing[:MOST_NAMED]) + (", …" if len(missing) > MOST_NAMED else "")
    raise DlprioError(
        f"{title}: {len(chosen) - len(arrived):,} of {len(chosen):,} files did not arrive "
        f"({named}), so nothing was loaded. Choose the same files or folder again, which fills "
        "the gaps; or remove the failed files from the list, to go on without them."
    )


def single(title: str, key: str, **options: Any) -> Callable[[], UploadedFile | None]:
    """Draw a field for one file. Returns the way to read it, once the form has been submitted."""
    read = several(title, key, **options)
    return lambda: next(iter(read()), None)


def several(title: str, key: str, **options: Any) -> Callable[[], list[UploadedFile]]:
    """Draw the field. Returns the way to read its files, once the form has been submitted."""
    given = st.file_uploader(title, key=key, **options)
    with st.container(key=f"unseen-{key}"):
        listed = static_component("upload_list")(
            data={"uploader": key}, key=f"{key}-chosen", on_chosen_change=lambda: None
        )

    def read() -> list[UploadedFile]:
        files = [given] if isinstance(given, UploadedFile) else given or []
        _check_complete(title, listed.get("chosen") or [], {file.name for file in files})
        # A file that was chosen again, and arrived both times, is one file.
        return list({(file.name, file.getvalue()): file for file in files}.values())

    return read
