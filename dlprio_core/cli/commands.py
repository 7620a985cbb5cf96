"""The commands that work on a project and then end."""

from argparse import Namespace
from dataclasses import asdict

import pandas as pd

from dlprio_core.analysis import preflight
from dlprio_core.analysis.checks import warnings_for
from dlprio_core.analysis.status import split_status
from dlprio_core.cli.output import ProgressLine, print_table, say
from dlprio_core.data.columns import NoSuchColumn
from dlprio_core.files import write_atomically
from dlprio_core.progress import duration
from dlprio_core.review import unfinished
from dlprio_core.session import PATHS, Session, source_changes
from dlprio_core.settings import SPLITS
from dlprio_core.signals.mutants import expected_seconds
from dlprio_core.signals.workspace import Workspace

COLUMNS = ("input_column", "label_column", "id_column")


def open_session(arguments: Namespace) -> Session:
    return Session(arguments.project, ProgressLine(), arguments.device)


def _summarise(workspace: Workspace) -> None:
    for name in workspace.split_names:
        split, facts = workspace.split(name), split_status(workspace, name)
        line = f"{name}: {facts.items:,} items ({split.format}), {facts.labelled:,} labelled"
        if facts.agreement is not None:
            line += f"; predictions agree with {facts.agreement:.1%} of {facts.compared:,} labels"
        say("\n  ".join([line, *split.notices]))
    if classes := workspace.classes:
        shown = ", ".join(f"{index}={name}" for index, name in enumerate(classes[:20]))
        say(f"{len(classes)} classes: {shown}{', ...' * (len(classes) > 20)}")


def _announce_mutants(workspace: Workspace, split: str) -> None:
    if not workspace.obstacle("mutants", split) and workspace.find("mutants", split) is None:
        say(f"The mutants will take about {duration(expected_seconds(workspace, split))}.")


def init(arguments: Namespace) -> None:
    with unfinished.creating(arguments.project):
        _create_and_check(arguments)
    say(f"Created {arguments.project}. Next: dlprio serve {arguments.project}")


def _create_and_check(arguments: Namespace) -> None:
    folder = arguments.project
    changes = source_changes(folder, {name: getattr(arguments, name) for name in PATHS})
    changes |= {"task": arguments.task, "first_label": arguments.first_label}
    for split in SPLITS:
        changes[split] |= {name: getattr(arguments, name) for name in COLUMNS}
    plain = ("size", "mean", "std", "feature_layer", "trust", "sample_rate", "seconds")
    changes["model"] |= {name: getattr(arguments, name) for name in plain}
    if arguments.embedder:
        changes["embedder"] = {"name": arguments.embedder}
    if arguments.classes:
        changes["classes"] = [name.strip() for name in arguments.classes.split(",")]
    try:
        workspace = Session.create(folder, changes, ProgressLine(), arguments.device).workspace
    except NoSuchColumn:
        if not (arguments.train and arguments.pool and arguments.label_column):
            raise
        changes["pool"]["label_column"] = ""  # a pool need not have labels
        workspace = Session.create(folder, changes, ProgressLine(), arguments.device).workspace
    _summarise(workspace)
    for warning in warnings_for(workspace):
        say(f"warning: {warning}")
    if seen := preflight.seen(workspace):
        write_atomically(workspace.cache / "seen.png", seen[1])
        say(f"{seen[0]} {folder / 'cache' / 'seen.png'} shows a few.")
    if workspace.split_names:
        preflight.time_embedder(workspace)
        say(preflight.forecast(workspace))


def scan(arguments: Namespace) -> None:
    session = open_session(arguments)
    session.decide(arguments.keep_by_id, arguments.detach)
    if arguments.mutants:
        _announce_mutants(session.workspace, "train")
    session.scan(arguments.mutants, arguments.ray)
    if arguments.held_out:
        session.vouch()
    _summarise(session.workspace)


def rank(arguments: Namespace) -> None:
    desk = open_session(arguments).desk(arguments.queue, arguments.split, arguments.method)
    if "mutants" in desk.ranker.requires:
        _announce_mutants(desk.workspace, desk.split)
    rows, fit = desk.ranked()
    if fit.ranking.note:
        say(fit.ranking.note)
    print_table(desk.table(rows[: arguments.top], fit.ranking), arguments.json)


def simulate(arguments: Namespace) -> None:
    methods = [name.strip() for names in arguments.method for name in names.split(",")]
    where = (arguments.queue, arguments.split, arguments.truth)
    session = open_session(arguments)
    result = session.simulate(*where, methods, arguments.labelled, arguments.budget)
    say(f"{result.reviews:,} simulated reviews per method, against {result.setting}.")
    print_table(result.table().round(4), arguments.json)


def repair(arguments: Namespace) -> None:
    result = open_session(arguments).repair(arguments.truth, arguments.epochs, arguments.out)
    say(f"{result.conclusion} Wrote {result.weights}")
    table = pd.DataFrame([asdict(result)])
    print_table(table.round(4) if result.measure == "accuracy" else table, arguments.json)


def export(arguments: Namespace) -> None:
    what = (arguments.split, arguments.queue, arguments.top)
    for path in open_session(arguments).export(
        arguments.out, arguments.format, arguments.force, *what
    ):
        say(f"Wrote {path}")


def import_answers(arguments: Namespace) -> None:
    session = open_session(arguments)
    result = session.import_answers(arguments.file, arguments.split, arguments.annotator)
    say(f"Imported {result.added:,} verdicts; {result.already_there:,} were there already.")
