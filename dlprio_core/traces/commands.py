"""`dlprio traces`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from typer import Option, Typer

from dlprio_core.cli.options import AsJson, Device, Project, choice, open_session, option, whole
from dlprio_core.cli.output import print_record, print_table, say
from dlprio_core.core.settings import GENERATED, SPLITS
from dlprio_core.traces import jobs, reports
from dlprio_core.traces.fuzzing import Guide
from dlprio_core.traces.signals.detection import DETECTION
from dlprio_core.traces.traced_model import public_chain

app = Typer(name="traces", help="Study a recurrent model as a Markov chain.")
COMMANDS = [app]


@app.command()
def build(
    project: Project,
    k: Annotated[int | None, whole("principal axes; at first 3", 1, 8, "K")] = None,
    m: Annotated[int | None, whole("intervals per axis; at first 10", metavar="M")] = None,
    prism: Annotated[Path | None, option("OUT", "also write OUT.tra, .sta and .lab")] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Profile the model, and trace every item."""
    signals = jobs.build_traces(open_session(project, device), k, m)
    print_record(reports.summary(signals), as_json)
    if prism:
        for path in public_chain(signals).export_prism(prism):
            say(f"Wrote {path}")


@app.command()
def coverage(
    project: Project,
    split: Annotated[str | None, choice(SPLITS, "default: the pool, if there is one")] = None,
    boundary: Annotated[int, whole("count cells this near to profiled ones as boundary", 1, 5)] = 1,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Print how much of the chain a split visits."""
    signals = jobs.ready_to_trace(open_session(project, device))
    split = split or ["train", *signals.dataset.split_names][-1]
    print_record(reports.coverage(signals, split, boundary), as_json)


@app.command()
def detect(
    project: Project,
    top: Annotated[int | None, whole("print the N most adversarial items instead", 0)] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Fit and score the adversarial detector."""
    signals = jobs.ready_to_trace(open_session(project, device))
    table = reports.detection_table(signals).round(4)
    if top is not None:
        scores = signals.get(DETECTION, "train").scores
        rows = np.argsort(-scores, kind="stable")[:top]
        ids = signals.dataset.split(signals.dataset.split_names[-1]).ids[rows]
        table = pd.DataFrame({"id": ids, "score": scores[rows]})
    print_table(table, as_json)


@app.command()
def fuzz(
    project: Project,
    seconds: Annotated[int, whole("how long to run", metavar="S")] = 60,
    seeds: Annotated[int, whole("how many items to start from", 1, 10_000)] = 100,
    guide: Annotated[Guide, Option(help="the coverage to raise")] = "transitions",
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Run coverage-guided testing."""
    session = open_session(project, device)
    first, *_, last = jobs.fuzz(session, seconds, seeds, guide)
    print_table(pd.DataFrame([first, last]).round(4), as_json)
    if last["pairs"]:
        say(f"The tests are in {session.folder / GENERATED}. Review them on the Traces page.")
