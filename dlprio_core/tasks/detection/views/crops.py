"""One class's boxes side by side, to relabel or delete many at once."""

import io
from typing import Any

import numpy as np
import streamlit as st
from PIL import ImageDraw

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.data.modalities.images import Images
from dlprio_core.review.audits import exposure
from dlprio_core.review.batches import in_place
from dlprio_core.review.recording import verdicts_on
from dlprio_core.review.storage.store import IN_PLACE, RULING, Action, new_uid
from dlprio_core.tasks.detection.geometry import Pairs, areas, best_of
from dlprio_core.tasks.detection.labels import Boxes, as_boxes
from dlprio_core.tasks.detection.signals import CROP_GUESSES
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, markup

PER_PAGE, SIDE, LEAST_SIDE, SURROUNDINGS = 40, 120, 48, 1.3


def _oddness(catalogue: Catalogue, labels: Boxes) -> FloatArray:
    """Return how unlike its class each box looks; 0 for one that a person has drawn or changed."""
    now, given = labels.flat, as_boxes(catalogue.given).flat
    if (crops := catalogue.signals.lookup(CROP_GUESSES, catalogue.name)) is None:
        return 1 / (1 + areas(now.corners))

    def worth(pairs: Pairs) -> FloatArray:
        is_same = pairs.same_class() & (pairs.overlap() > 0.99)
        return np.where(is_same, -np.nan_to_num(crops.own[pairs.j]), 0)

    return best_of(now, given, worth)


def _picture(images: Images, row: int, corners: FloatArray) -> bytes:
    """Show a box in the square around it."""
    side = max(LEAST_SIDE, SURROUNDINGS * float((corners[2:] - corners[:2]).max()))
    start, buffer = np.tile(corners[:2] + corners[2:] - side, 2) / 2, io.BytesIO()
    square = images.open(row).convert("RGB").crop(tuple(start + np.array([0, 0, side, side])))
    square = square.resize((2 * SIDE, 2 * SIDE))
    inside = (corners - start) * 2 * SIDE / side
    ImageDraw.Draw(square).rectangle(inside.tolist(), outline="#ffb020", width=3)
    square.save(buffer, "jpeg", quality=88)
    return buffer.getvalue()


def _fix(catalogue: Catalogue, labels: Boxes, boxes: list[int], into: str | None, by: str) -> None:
    """Relabel these boxes, or delete them, in one ruling on their images."""
    store, flat = catalogue.session.store, labels.flat
    rows, classes = np.unique(flat.images[boxes]), flat.classes.copy()
    now = as_boxes(Catalogue(catalogue.session, catalogue.name).labels)
    if len(now) != len(labels) or (now.take(rows).texts() != labels.take(rows).texts()).any():
        raise DlprioError(
            "Some of those images have just been changed. Look at them, and try again."
        )
    classes[boxes] = -1 if into is None else labels.classes.index(into)
    fixed = Boxes.of(
        flat._replace(classes=classes).take(classes >= 0), labels.present, labels.classes
    )
    if catalogue.name == "pool":
        exposure.meet_own(catalogue.signals, store)
    verdicts = verdicts_on(catalogue.dataset, catalogue.name, rows, fixed.take(rows).texts())
    store.append(Action(IN_PLACE + new_uid(), RULING, by), verdicts)


def _undo(server: Server, last: dict[str, Any]) -> None:
    undo = Action(IN_PLACE + new_uid(), "undo", server.annotator, undoes=IN_PLACE + last["uid"])
    server.session.store.append(undo)


def draw(server: Server, catalogue: Catalogue) -> None:
    labels, images = as_boxes(catalogue.labels), catalogue.split.inputs
    classes = catalogue.dataset.classes
    assert isinstance(images, Images)
    flat, bar = labels.flat, st.container(horizontal=True, vertical_alignment="bottom")
    name = bar.selectbox("Class", classes, key="boxes-class", width=220)
    own = np.flatnonzero(flat.classes == classes.index(name))
    own = own[np.argsort(-_oddness(catalogue, labels)[own], kind="stable")]
    page = bar.number_input(
        "Page", 1, max(1, -(-len(own) // PER_PAGE)), key=f"boxes-page-{name}", width=120
    )
    markup.muted(
        f"{len(own):,} boxes, the least typical first. Changing one is a verdict on its whole "
        "image, which then leaves the queue."
    )
    chosen, state = [], key_of(catalogue.name, labels.key())
    with st.container(horizontal=True):
        for box in own[(page - 1) * PER_PAGE :][:PER_PAGE].tolist():
            with st.container(width=SIDE, gap="xxsmall"):
                st.image(_picture(images, int(flat.images[box]), flat.corners[box]), width=SIDE)
                chosen += [box] if st.checkbox("Select", key=f"box-{state}-{box}") else []
    with bar:
        into = st.selectbox(
            "Really", [c for c in classes if c != name], None, key="boxes-into", width=220
        )
        for title, label in ((f"Relabel {len(chosen)}", into), (f"Delete {len(chosen)}", None)):
            act = buttons.once(_fix, catalogue, labels, chosen, label, server.annotator)
            is_ready = chosen and (into or title.startswith("Delete"))
            st.button(title, disabled=not is_ready, on_click=act)
        for last in in_place.undoable(server.session.store, catalogue.name, server.annotator)[-1:]:
            st.button("Undo", key=f"undo-{last['uid']}", on_click=buttons.once(_undo, server, last))
