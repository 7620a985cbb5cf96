"""A project in one small table, which a notebook shows in its place."""

from html import escape

from dlprio_core.core.errors import DlprioError
from dlprio_core.review.statuses import statuses
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.session import Session

HEADER = ("Split", "Items", "Labelled", "Reviewed", "Corrected", "Source")
MOST_CLASSES = 12


def _row(cells: tuple[object, ...], tag: str) -> str:
    texts = (f"{cell:,}" if isinstance(cell, int) else escape(str(cell)) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"


def _facts(session: Session) -> str:
    dataset, rows = session.dataset, [_row(HEADER, "th")]
    for split in dataset.splits:
        verdicts = SplitVerdicts.read(dataset, session.store, split.name)
        status = statuses(verdicts)
        marked = verdicts.given.present, status != "unreviewed", status == "corrected"
        counts = (int(each.sum()) for each in marked)
        rows.append(_row((split.name, len(split), *counts, split.source), "td"))
    classes, model = dataset.classes, dataset.settings.model.spec
    more = ", …" if len(classes) > MOST_CLASSES else ""
    about = f"The task is {dataset.task.title}" + (f", with the model {model}." if model else ".")
    if classes:
        about += f" {len(classes):,} classes: {', '.join(classes[:MOST_CLASSES])}{more}"
    return f"<table>{''.join(rows)}</table><p>{escape(about)}</p>"


def as_html(session: Session) -> str:
    """Describe the project from its cache alone, so that showing it never starts any work."""
    try:
        body = _facts(Session(session.folder, passive=True))
    except DlprioError as error:
        body = f"<p>{escape(str(error))}</p>"
    return f"<div><b>dlprio project</b> <code>{escape(str(session.folder))}</code>{body}</div>"
