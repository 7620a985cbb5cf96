"""One HTML file that tells a project's results to people who never open the app."""

import base64
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.core.plugins import Slot
from dlprio_core.data.dataset import Dataset
from dlprio_core.insights import slices
from dlprio_core.insights.checks import warnings_for
from dlprio_core.insights.drift import Drift
from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.insights.outlook import outlook
from dlprio_core.insights.rates import Rates
from dlprio_core.insights.regions import regions, stands_out
from dlprio_core.insights.wording import shares
from dlprio_core.learning import versions
from dlprio_core.review.displays import displays
from dlprio_core.review.labelling.queue import LabellingQueue
from dlprio_core.review.queues.ranked import ReviewQueue

MARK = b'<meta name="generator" content="dlprio">'
REGIONS, EXAMPLES, FINDS, ROWS = 5, 8, 16, 8


class TaskFindings(NamedTuple):
    """What a task adds to a queue's part of the report."""

    confusions: Sequence[tuple[str, str, int]] = ()
    """The true class, the claimed one, and how often; the commonest first."""
    finds: IntArray | None = None
    """The rows of the finds in the order in which to show them, under this title and remark."""
    title: str = ""
    remark: str = ""


REPORT_SLOT = Slot[Callable[[Rates], TaskFindings]]("exports", "REPORT")


class Findings(NamedTuple):
    searches: Sequence[ReviewQueue]
    labelling: LabellingQueue | None = None
    drift: Drift | None = None


def _cards(rates: Rates, rows: Sequence[int]) -> list[dict[str, Any]]:
    return _shown(rates.queue.dataset, rates.queue.split, rows, rates.captions(rows))


def _shown(
    dataset: Dataset, split: str, rows: Sequence[int], captions: Sequence[dict[str, str]]
) -> list[dict[str, Any]]:
    inputs, cards = dataset.split(split).inputs, displays(dataset, split, rows)
    for row, card, lines in zip(rows, cards, captions, strict=True):
        card["lines"] = {key: dataset.task.caption(text) for key, text in lines.items()}
        if inputs and "text" not in card and inputs.still_holds(row, card["hash"]):
            with suppress(DlprioError):
                content, kind = inputs.render(row, "tile")
                card["picture"] = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return cards


def _section(queue: ReviewQueue) -> dict[str, Any]:
    rates, of_task = Rates.of(queue), REPORT_SLOT.of(queue.dataset.task.plugin)
    added = of_task(rates) if of_task else TaskFindings()
    shown = [(group, rates.examples(group.rows, EXAMPLES)) for group in regions(rates)[:REGIONS]]
    finds = np.flatnonzero(rates.finds) if added.finds is None else added.finds
    own = queue.dataset.split(queue.split).metadata
    sliced = [
        (name, group)
        for name, cells in slices.columns(rates).items()
        if name in own
        for group in slices.slices(rates, cells)
        if stands_out(group, rates)
    ]
    return {
        "outlook": outlook(queue),
        "regions": [(group, _cards(rates, examples)) for group, examples in shown],
        "slices": sorted(sliced, key=lambda pair: -pair[1].rate.value)[:ROWS],
        "confusions": added.confusions[:ROWS],
        "finds_title": added.title or f"Some confirmed {queue.name}",
        "finds_remark": added.remark,
        "finds": _cards(rates, finds[:FINDS].tolist()),
        "versions": versions.table(queue).to_dict("records") if queue.kind.judges_model else [],
    }


def render(findings: Findings) -> bytes:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"n": "{:,}".format, "percent": "{:.1%}".format, "shares": shares}
    searches, labelling, drift = findings
    queues = [*searches, *([labelling] if labelling else [])]
    signals, different = queues[0].signals, drift.rows[:FINDS].tolist() if drift else []
    model = signals.settings.model
    verdict_counts = {queue.split: len(queue.verdicts().current) for queue in queues}
    page = templates.get_template("report.html").render(
        name=signals.dataset.folder.name,
        date=time.strftime("%Y-%m-%d"),
        model=Path(model.weights or model.spec).name,
        version=queues[0].model_version()[:8],
        verdicts=sum(verdict_counts.values()),
        splits=signals.dataset.splits,
        warnings=warnings_for(signals),
        sections=[_section(queue) for queue in searches],
        labelling=labelling and labelling_outlook(labelling),
        drift=drift,
        different=different and _shown(signals.dataset, "pool", different, [{}] * len(different)),
    )
    return page.encode(errors="backslashreplace")


def write(findings: Findings, out: Path) -> Path:
    """Write the report, which may replace an earlier one but no other file."""
    out = out / "report.html" if out.is_dir() else out
    if out.exists():
        with out.open("rb") as file:
            if MARK not in file.read(1000):
                raise DlprioError(f"{out} exists, and is not a report. Choose another name.")
    write_atomically(out, render(findings))
    return out
