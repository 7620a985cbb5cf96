"""The form that loads data and a model, from paths or uploads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import streamlit as st
from pydantic import BaseModel
from streamlit.runtime.uploaded_file_manager import UploadedFile

from dlprio_core.core.errors import DlprioError, mends_of
from dlprio_core.core.files import key_of
from dlprio_core.core.settings import ModelSettings, Settings, SourceSettings, stored_path
from dlprio_core.core.task import tasks
from dlprio_core.models.loading.spec import stored_code
from dlprio_core.web.server import uploads
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, folders, frame, job_panel, markup, upload_field

Reader = Callable[[], dict[str, Any]]
"""Turns a part of the submitted form into settings."""
SPLIT_HELP = {
    "train": ("Training data", "Labelled. It is searched for data faults."),
    "pool": ("Pool", "New data, with few labels or none: to label, or to find failures in."),
}


def header(server: Server) -> None:
    with markup.row():
        if server.is_demo:
            markup.heading("Demo project", "Fashion-MNIST, by Zalando Research")
        elif server.has_data():
            markup.heading(server.folder.name, "Project")
        else:
            optional = "Either split may be left out, and so may the model."
            markup.heading("Load a model and data", optional)
        if server.roots.folders:
            folders.browse(server.roots)
        if server.visitors.have_accounts():
            return
        title = "Use your own data" if server.is_demo else "New or other project"
        with st.popover(title, icon=":material/create_new_folder:"):
            markup.muted(f"Open now: {server.folder}")
            about = "A folder without a project gets a new one. A bare name is one beside this."
            folder = st.text_input("Project folder", help=about)
            if st.button("Open", type="primary") and folder.strip():
                with frame.showing_errors():
                    beside = replace(server.roots, start=server.folder.parent)
                    server.switch(Path(beside.path(folder)))
                    st.rerun()


def was_refused(server: Server) -> bool:
    job = server.work.job
    return job is not None and job.name == "configure" and (job.running or job.error is not None)


def _stored(server: Server, typed: str, before: str) -> str:
    typed = uploads.typed_path(typed)
    return typed if typed in ("", before) else stored_path(server.roots.path(typed), server.folder)


def _contents(files: Sequence[UploadedFile]) -> list[uploads.Upload]:
    return [(file.name, file.getvalue()) for file in files]


def _only_one(what: str, typed: str, before: str, *uploaded: object) -> None:
    """Refuse a form in which more than one of these is given: a new path, and each upload."""
    given = [uploads.typed_path(typed) not in ("", before), *uploaded]
    if sum(map(bool, given)) > 1:
        raise DlprioError(f"{what} is given in more than one tab. Clear the path, or the upload.")


def _text_fields(now: BaseModel, key: str, **fields: tuple[str, str]) -> dict[str, str]:
    """Draw a field for each of these settings, with its label and hint. Returns their texts."""
    typed = {}
    for name, (label, hint) in fields.items():
        value = getattr(now, name)
        text = value if isinstance(value, str) else ", ".join(map(str, value))
        typed[name] = st.text_input(label, text, key=f"{key}-{name}", placeholder=hint)
    return typed


def _choice_field(now: BaseModel, key: str, name: str, label: str, about: str | None = None) -> Any:
    """Draw a menu of the values that a setting can take, and return the chosen one."""
    values = get_args(type(now).model_fields[name].annotation)
    index = values.index(getattr(now, name))
    return st.selectbox(label, values, index, key=f"{key}-{name}", help=about)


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
    hint = "folder, table, archive, .npz or IDX"
    path = by_path.text_input(f"{title} path", now.source, key=f"{key}-path", placeholder=hint)
    with by_files:
        read_files = upload_field.several(
            f"{title} files", f"{key}-files", accept_multiple_files=True
        )
    with by_folder:
        read_folder = upload_field.several(
            f"{title} folder", f"{key}-folder", accept_multiple_files="directory"
        )
    with st.expander("Columns of a table"):
        typed = _text_fields(
            now,
            key,
            input_column=("Column(s) of files or text", "detected"),
            label_column=("Column(s) of labels or targets", "detected"),
            id_column=("Id column", "detected"),
            sheet=("Sheet of a workbook", "the first"),
            labels=("A separate file of labels", "id, label"),
        )
        label = "Class, among nested folders"
        about = "The outer folder, the inner one that holds the file, or the whole path."
        typed["class_folder"] = _choice_field(now, key, "class_folder", label, about)
    with st.expander("Saved predictions of boxes or spans"):
        hint = "COCO results, YOLO files or an .npz"
        typed |= _text_fields(now, key, predictions=(f"{title} predictions", hint))
    with st.expander("Images of more than 8 bits"):
        scale = _text_fields(
            now, key, pixel_range=("Black, white", "detected; for example 0, 4095")
        )

    def read() -> dict[str, Any]:
        folder, files = read_folder(), read_files()
        uploaded = folder or files
        _only_one(title, path, now.source, folder, files)
        source = str(uploads.save_source(server.folder, _contents(uploaded))) if uploaded else path
        paths: dict[str, Any] = {"source": _stored(server, source, now.source)}
        paths["predictions"] = _stored(server, typed["predictions"], now.predictions)
        paths["pixel_range"] = _numbers(scale["pixel_range"], f"{split}.pixel_range")
        return {split: typed | paths | {"labels": _stored(server, typed["labels"], now.labels)}}

    return read


def _reading_fields(now: Settings, key: str) -> Reader:
    with st.expander("Numbered labels, missing labels and encoding"):
        left, middle, right = st.columns(3)
        with left:
            first = _choice_field(now, key, "first_label", "Numbered labels start at")
        with middle:
            hint = "for example nan, no_label"
            typed = _text_fields(now, key, unlabelled=("Labels that mean no label", hint))
        with right:
            hint = "guessed; for example cp1251 or gbk"
            typed |= _text_fields(now, key, encoding=("Encoding, if not Unicode", hint))
    words = [word.strip() for word in typed["unlabelled"].split(",") if word.strip()]
    return lambda: {
        "first_label": first,
        "unlabelled": words,
        "encoding": typed["encoding"].strip(),
    }


def _model_fields(server: Server, now: ModelSettings, key: str) -> Reader:
    st.subheader("Model", anchor=False)
    st.caption("PyTorch code and its weights. Leave it empty if your .npz holds the outputs.")
    by_path, by_upload = st.tabs(["Path", "Upload files"])
    with by_path:
        forms = "net.py:build, timm:NAME, hf:NAME or a saved model"
        spec, weights = _text_fields(
            now, key, spec=("Model", forms), weights=("Weights", ".safetensors, .pt or .pth")
        ).values()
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
        code = _text_fields(now, key, transform=("Transform", "net.py:transform"))
        names = _text_fields(
            now,
            key,
            feature_layer=("Feature layer", "the last's input"),
            weights_key=("Key of the weights in a checkpoint", "for example model_ema"),
            output=("Result that holds the scores", "a name, or a place from 0"),
        )
        numbers = _text_fields(
            now,
            key,
            size=("Size (height, width)", "for example 224, 224"),
            mean=("Mean", "for example 0.485, 0.456, 0.406"),
            std=("Standard deviation", "for example 0.229, 0.224, 0.225"),
        )
        about = (
            "torchvision reads images as ImageFolder does: as RGB, without EXIF rotation. "
            "raw hands them to your transform as Image.open does."
        )
        loader = _choice_field(now, key, "loader", "Image loader", about)
    with st.expander("Text, audio and loss"):
        code |= _text_fields(now, key, tokenizer=("Tokenizer", "net.py:tokenize or hf:NAME"))
        pair = _choice_field(now, key, "pair", "Two columns are a pair")
        losses = "cross-entropy or squared error; or net.py:loss"
        code |= _text_fields(now, key, loss=("Loss", losses))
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
        code_file, weights_file = read_code(), read_weights()
        _only_one("Model", spec, now.spec, code_file)
        _only_one("Weights", weights, now.weights, weights_file)
        given = f"{saved(code_file)}:{name.strip()}" if code_file else spec
        state = str(saved(weights_file)) if weights_file else weights
        model: dict[str, Any] = {f: _numbers(text, f"model.{f}") for f, text in numbers.items()}
        model |= {"trust": trust, "pair": pair} | {f: text.strip() for f, text in names.items()}
        model |= {field: value or 0 for field, value in audio.items()}
        model["loader"] = loader
        for field, text in {"spec": given, **code}.items():
            text = uploads.typed_path(text)
            if text != getattr(now, field):
                model |= stored_code(field, server.roots.code(field, text), server.folder)
        return {"model": {**model, "weights": _stored(server, state, now.weights)}}

    return read


def mend_buttons(server: Server, message: str, tried: dict[str, Any] | None = None) -> None:
    """Draw a button for each change that a message suggests. It adds to what was `tried`."""
    for mend in mends_of(message):
        changes = dict(tried or {})
        for name, value in mend.changes.items():
            changes[name] = changes.get(name, {}) | value if isinstance(value, dict) else value
        start = buttons.once(server.start, "configure", changes=changes)
        st.button(mend.title, key_of(message, mend), on_click=start, disabled=server.work.busy)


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
            placeholder="Needed only if your data has no labels, or orders them differently",
        )
        names = ["auto", *tasks()]
        task = middle.selectbox("Task", names, names.index(now.task), key=f"{key}-task")
        embedder = right.text_input(
            "Embedder",
            now.embedder.name,
            key=f"{key}-embedder",
            help="A pretrained encoder: auto, timm:NAME or hf:NAME. With none, or if auto "
            "cannot be fetched, the model's own features serve.",
        )
        readers.append(_reading_fields(now, key))
        markup.muted(f"A path that is not a whole one starts at {server.folder}.")
        busy = server.work.busy
        submitted = st.form_submit_button("Load and preview", type="primary", disabled=busy)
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
            mend_buttons(server, job.error, job.arguments["changes"])
        else:
            job_panel.watch(server.work)
