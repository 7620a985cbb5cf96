"""The form that loads data and a model, from paths or uploads."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.settings import ModelSettings, Settings, SourceSettings, stored_path
from dlprio_core.core.task import tasks
from dlprio_core.models.loading.spec import stored_code
from dlprio_core.web.server import uploads
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import folders, frame, job_panel, markup, upload_field

Reader = Callable[[], dict[str, Any]]
"""Turns a part of the submitted form into settings."""
SPLIT_HELP = {
    "train": ("Training data", "Labelled. It is searched for data faults."),
    "pool": ("Pool", "New data, with few labels or none. It is searched for model failures."),
}


def header(server: Server) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if server.is_demo:
            markup.heading("Demo project", "Fashion-MNIST, by Zalando Research")
        elif server.has_data():
            markup.heading(server.folder.name, "Project")
        else:
            markup.heading(
                "Load a model and data", "Either split may be left out, and so may the model."
            )
        if server.roots.folders:
            folders.browse(server.roots)
        if server.has_accounts():
            return
        title = "Use your own data" if server.is_demo else "New or other project"
        with st.popover(title, icon=":material/create_new_folder:"):
            markup.muted(f"Open now: {server.folder}")
            folder = st.text_input(
                "Project folder", help="A folder without a project gets a new one."
            )
            if st.button("Open", type="primary") and folder.strip():
                with frame.showing_errors():
                    server.switch(Path(server.roots.path(folder)))
                    st.rerun()


def was_refused(server: Server) -> bool:
    job = server.work.job
    return job is not None and job.name == "configure" and (job.running or job.error is not None)


def _stored(server: Server, typed: str, before: str) -> str:
    typed = uploads.typed_path(typed)
    return typed if typed in ("", before) else stored_path(server.roots.path(typed), server.folder)


def _contents(files: Sequence[UploadedFile]) -> list[uploads.Upload]:
    return [(file.name, file.getvalue()) for file in files]


def _only_one(what: str, *given: bool) -> None:
    if sum(given) > 1:
        raise DlprioError(f"{what} is given in more than one tab. Clear the path, or the upload.")


def _numbers(text: str, what: str) -> list[float]:
    try:
        return [float(part) for part in text.lower().replace("x", " ").replace(",", " ").split()]
    except ValueError:
        raise DlprioError(f'{what} is "{text}", but must be numbers with commas between.') from None


def _source_fields(server: Server, split: str, now: SourceSettings, key: str) -> Reader:
    title, about = SPLIT_HELP[split]
    st.subheader(title, anchor=False)
    st.caption(about)
    by_path, by_files, by_folder = st.tabs(["Path", "Upload files", "Upload a folder"])
    path = by_path.text_input(
        f"{title} path",
        now.source,
        key=f"{key}-path",
        placeholder="folder, table, archive, .npz or IDX",
    )
    with by_files:
        read_files = upload_field.several(
            f"{title} files", f"{key}-files", accept_multiple_files=True
        )
    with by_folder:
        read_folder = upload_field.several(
            f"{title} folder", f"{key}-folder", accept_multiple_files="directory"
        )
    with st.expander("Columns of a table"):
        columns = {
            name: st.text_input(
                label, getattr(now, name), key=f"{key}-{name}", placeholder="detected"
            )
            for name, label in (
                ("input_column", "Column(s) of files or text"),
                ("label_column", "Column(s) of labels or targets"),
                ("id_column", "Id column"),
            )
        }
        labels = st.text_input(
            "A separate file of labels", now.labels, key=f"{key}-labels", placeholder="id, label"
        )

    def read() -> dict[str, Any]:
        folder, files = read_folder(), read_files()
        uploaded = folder or files
        _only_one(
            title, bool(folder), bool(files), uploads.typed_path(path) not in ("", now.source)
        )
        source = str(uploads.save_source(server.folder, _contents(uploaded))) if uploaded else path
        paths = {"source": _stored(server, source, now.source)}
        return {split: {**paths, "labels": _stored(server, labels, now.labels), **columns}}

    return read


def _model_fields(server: Server, now: ModelSettings, key: str) -> Reader:
    st.subheader("Model", anchor=False)
    st.caption("PyTorch code and its weights. Leave it empty if your .npz holds the outputs.")
    by_path, by_upload = st.tabs(["Path", "Upload files"])
    spec = by_path.text_input(
        "Model",
        now.spec,
        key=f"{key}-spec",
        placeholder="net.py:build, timm:NAME, hf:NAME or a saved model",
    )
    weights = by_path.text_input(
        "Weights", now.weights, key=f"{key}-weights", placeholder=".safetensors, .pt or .pth"
    )
    trust = by_path.checkbox(
        "I trust this saved model",
        now.trust,
        key=f"{key}-trust",
        help="A whole pickled model, TorchScript or .pt2 file runs its own code when it is loaded.",
    )
    with by_upload:
        read_code = upload_field.single(
            "Model code", f"{key}-code", type="py", help="It runs on this machine, as you."
        )
        name = st.text_input("Class or function that builds it", "build", key=f"{key}-name")
        read_weights = upload_field.single("Weights file", f"{key}-state")
    with st.expander("Preprocessing"):
        st.caption("Without any, a library's model gets its own, and yours floats from 0 to 1.")
        transform = st.text_input(
            "Transform", now.transform, key=f"{key}-transform", placeholder="net.py:transform"
        )
        layer = st.text_input(
            "Feature layer", now.feature_layer, key=f"{key}-layer", placeholder="the last's input"
        )
        typed = {
            field: st.text_input(
                label,
                ", ".join(map(str, getattr(now, field))),
                key=f"{key}-{field}",
                placeholder=hint,
            )
            for field, label, hint in (
                ("size", "Size (height, width)", "for example 224, 224"),
                ("mean", "Mean", "for example 0.485, 0.456, 0.406"),
                ("std", "Standard deviation", "for example 0.229, 0.224, 0.225"),
            )
        }

    with st.expander("Text, audio and loss"):
        named = {
            field: st.text_input(label, getattr(now, field), key=f"{key}-{field}", placeholder=hint)
            for field, label, hint in (
                ("tokenizer", "Tokenizer", "net.py:tokenize or hf:NAME"),
                ("loss", "Loss", "cross-entropy or squared error; or net.py:loss"),
            )
        }
        audio = {
            field: st.number_input(
                label, value=getattr(now, field) or None, key=f"{key}-{field}", placeholder=hint
            )
            for field, label, hint in (
                ("sample_rate", "Sample rate, Hz", "the clips' commonest"),
                ("seconds", "Clip length, seconds", "each clip's own"),
            )
        }

    def saved(file: UploadedFile) -> Path:
        return uploads.save(server.folder, _contents([file]))[0]

    def read() -> dict[str, Any]:
        code, weights_file = read_code(), read_weights()
        _only_one("Model", bool(code), uploads.typed_path(spec) not in ("", now.spec))
        _only_one(
            "Weights", bool(weights_file), uploads.typed_path(weights) not in ("", now.weights)
        )
        given = f"{saved(code)}:{name.strip()}" if code else uploads.typed_path(spec)
        state = str(saved(weights_file)) if weights_file else weights
        model: dict[str, Any] = {f: _numbers(text, f"model.{f}") for f, text in typed.items()}
        model |= {"trust": trust, "feature_layer": layer.strip()}
        model |= {field: value or 0 for field, value in audio.items()}
        for field, text in {"spec": given, "transform": transform, **named}.items():
            text = uploads.typed_path(text)
            if text != getattr(now, field):
                model |= stored_code(field, server.roots.code(field, text), server.folder)
        return {"model": {**model, "weights": _stored(server, state, now.weights)}}

    return read


def form(server: Server) -> None:
    now = server.session.settings if server.exists() else Settings()
    # Fields keep what was typed until the settings really change, so a refusal loses nothing.
    key = key_of(server.folder, now.model_dump(exclude={"review", "team"}))
    with st.form(key, border=False):
        train, pool, model = st.columns(3, border=True)
        with train:
            readers = [_source_fields(server, "train", now.train, f"{key}-train")]
        with pool:
            readers.append(_source_fields(server, "pool", now.pool, f"{key}-pool"))
        with model:
            readers.append(_model_fields(server, now.model, f"{key}-model"))
        left, middle, right = st.columns([3, 1, 2])
        classes = left.text_area(
            "Class names, one per line, in the order of the model's outputs",
            "\n".join(now.classes),
            height=68,
            key=f"{key}-classes",
            placeholder="Optional: by default, the names in your data",
        )
        names = ["auto", *tasks()]
        task = middle.selectbox("Task", names, names.index(now.task), key=f"{key}-task")
        embedder = right.text_input(
            "Embedder",
            now.embedder.name,
            key=f"{key}-embedder",
            help="A pretrained encoder: auto, timm:NAME or hf:NAME. With none, or with no "
            "network, the model's own features serve.",
        )
        submitted = st.form_submit_button(
            "Load and preview", type="primary", disabled=server.work.busy
        )
    if submitted:
        with frame.showing_errors():
            changes = {name: value for read in readers for name, value in read().items()}
            changes["classes"] = [name.strip() for name in classes.splitlines() if name.strip()]
            changes["embedder"] = {"name": embedder.strip() or "none"}
            if embedder != now.embedder.name:
                server.roots.code("spec", f"hf:{embedder.strip().removeprefix('hf:') or 'none'}")
            changes["task"] = task
            if not (changes["train"]["source"] or changes["pool"]["source"]):
                raise DlprioError("Give training data, a pool, or both.")
            now.changed(changes)
            if not server.exists():
                server.switch(server.folder)
            server.start("configure", changes=changes)
            st.rerun()
    elif was_refused(server) and (job := server.work.job):
        if job.error:
            markup.notice(f"{job.error} Nothing was changed.", "error")
        else:
            job_panel.watch(server.work)
