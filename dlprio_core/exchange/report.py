"""One HTML file that tells a project's results to people who never open the app."""

import base64
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.core.wording import shares
from dlprio_core.insights import mistakes, slices
from dlprio_core.insights.checks import warnings_for
from dlprio_core.insights.outlook import outlook
from dlprio_core.insights.rates import Rates
from dlprio_core.insights.regions import regions, stands_out
from dlprio_core.learning import versions
from dlprio_core.review.displays import looks
from dlprio_core.review.queues.ranked import Desk

MARK = b'<meta name="generator" content="dlprio">'
REGIONS, EXAMPLES, FINDS, ROWS = 5, 8, 16, 8


def _cards(rates: Rates, rows: Sequence[int]) -> list[dict[str, Any]]:
    desk = rates.desk
    inputs, cards = desk.workspace.split(desk.split).inputs, looks(desk.workspace, desk.split, rows)
    for row, card, lines in zip(rows, cards, rates.captions(rows), strict=True):
        card["lines"] = lines
        if inputs and "text" not in card and inputs.still_holds(row, card["hash"]):
            with suppress(DlprioError):
                content, kind = inputs.render(row, "tile")
                card["picture"] = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return cards


def _section(desk: Desk) -> dict[str, Any]:
    rates, classes = Rates.of(desk), desk.workspace.classes
    found = regions(rates)[:REGIONS]
    pairs = mistakes.confusions(rates).query("true != claimed").head(ROWS if classes else 0)
    own = desk.workspace.split(desk.split).metadata
    sliced = [
        (name, group)
        for name, cells in slices.columns(rates).items()
        if name in own
        for group in slices.slices(rates, cells)
        if stands_out(group, rates)
    ]
    section = {
        "outlook": outlook(desk),
        "regions": [
            (group, _cards(rates, rates.examples(group.rows, EXAMPLES))) for group in found
        ],
        "slices": sorted(sliced, key=lambda pair: -pair[1].rate.value)[:ROWS],
        "confusions": [(classes[t], classes[c], n) for t, c, n in pairs.itertuples(index=False)],
        "finds": _cards(rates, np.flatnonzero(rates.finds)[:FINDS].tolist()),
    }
    if desk.queue == "failures":
        placed = mistakes.Mistakes.of(rates)
        kinds = np.bincount(placed.kinds, minlength=3)
        section["kinds"] = {"boundary": kinds[1], "centroid": kinds[0] + kinds[2]}
        section["confident"] = len(placed.confident)
        surest = placed.rows[np.argsort(-placed.confidence, kind="stable")]
        section["finds"] = _cards(rates, surest[:FINDS].tolist())
        section["versions"] = versions.table(desk).to_dict("records")
    return section


def render(desks: Sequence[Desk]) -> bytes:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"n": "{:,}".format, "percent": "{:.1%}".format, "shares": shares}
    workspace = desks[0].workspace
    model = workspace.settings.model
    page = templates.get_template("report.html").render(
        name=workspace.folder.name,
        date=time.strftime("%Y-%m-%d"),
        model=Path(model.weights or model.spec).name,
        version=desks[0].model_version()[:8],
        verdicts=sum(len(desk.ledger().current) for desk in {d.split: d for d in desks}.values()),
        splits=[workspace.split(name) for name in workspace.split_names],
        warnings=warnings_for(workspace),
        sections=[_section(desk) for desk in desks],
    )
    return page.encode(errors="backslashreplace")


def write(desks: Sequence[Desk], out: Path) -> Path:
    """An earlier report is replaced, and no other file."""
    out = out / "report.html" if out.is_dir() else out
    if out.exists():
        with out.open("rb") as file:
            if MARK not in file.read(1000):
                raise DlprioError(f"{out} exists, and is not a report. Choose another name.")
    write_atomically(out, render(desks))
    return out
