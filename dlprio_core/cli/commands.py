"""The commands that rank a queue, replay it, and exchange labels."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Context, Option, Typer

from dlprio_core.cli.options import AsJson, Device, Project, choice, open_session, option, whole
from dlprio_core.cli.output import print_table, say
from dlprio_core.cli.preparing import announce_mutants
from dlprio_core.core.queue_kinds import FAILURES, QUEUE_KINDS, SEARCHES, queue_kind
from dlprio_core.core.settings import SPLITS
from dlprio_core.core.task import tasks
from dlprio_core.exchange import exporters_of
from dlprio_core.ranking.registry import DEFAULT_METHOD, rankers_of
from dlprio_core.review.queues.tables import ranking_table, with_inputs
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS

app = Typer()
FORMATS = list(exporters_of(*tasks().values()))
FORMAT_HELP = f"{', '.join(FORMATS)}; default: by the suffix of --out, else csv"
SearchedSplit = Annotated[
    str | None, choice(SPLITS, "pool searches a labelled test set for faults")
]


def _share(given: str | float) -> float:
    text = str(given)
    with suppress(ValueError):
        if 0 <= (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) < 1:
            return share
    raise BadParameter(f"{text} is not a share below 1, such as 0.2")


def _describe_methods() -> str:
    lines = ["\b"]  # keeps Typer from wrapping the lines again
    for kind in QUEUE_KINDS.values():
        lines.append(f"methods for {kind.name}:")
        for ranker in rankers_of(kind, *tasks().values()).values():
            needs = [signal.title for signal in ranker.requires if signal not in (OUTPUTS, LOSSES)]
            lines.append(f"  {ranker.name:17}{ranker.summary}")
            lines += [f"  {'':17}(needs {', '.join(needs)})"] if needs else []
    return "\n".join(lines)


def _method_names(context: Context) -> list[str]:
    """Return the methods to complete: those of the queue on the command line, or else all."""
    kinds = [
        kind for name, kind in QUEUE_KINDS.items() if context.params.get("queue") in (None, name)
    ]
    return sorted({name for kind in kinds for name in rankers_of(kind, *tasks().values())})


@app.command(epilog=_describe_methods())
def rank(
    project: Project,
    queue: Annotated[str, choice(QUEUE_KINDS, "which queue")],
    method: Annotated[
        str, option("NAME", "how to rank", autocompletion=_method_names)
    ] = DEFAULT_METHOD,
    split: SearchedSplit = None,
    top: Annotated[int | None, whole("only the first N items", 0)] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Print a queue, most suspicious first."""
    ranked = open_session(project, device).queue(queue_kind(queue), split, method)
    if MUTANTS in ranked.ranker.requires:
        announce_mutants(ranked.signals, ranked.split)
    rows, fit = ranked.ranked()
    if fit.ranking.note:
        say(fit.ranking.note)
    table = ranking_table(ranked, rows[:top], fit.ranking)
    print_table(with_inputs(ranked, table, rows[:top]), as_json)


@app.command(epilog=_describe_methods())
def simulate(
    project: Project,
    queue: Annotated[str, choice(SEARCHES, "which queue")] = FAILURES.name,
    split: SearchedSplit = None,
    truth: Annotated[
        Path | None, option("FILE", "a table of id and label; default: the pool's own, hidden")
    ] = None,
    method: Annotated[
        list[str] | None,
        option("NAME,...", "default: all that are ready and quick", autocompletion=_method_names),
    ] = None,
    labelled: Annotated[
        float,
        option("SHARE", "the share of the pool's truth that rankers start with", parser=_share),
    ] = 0,
    budget: Annotated[
        int | None, whole("reviews per method; default: as many as finds, or a fifth for faults", 0)
    ] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Score methods against known truth."""
    methods = [name.strip() for names in method or [] for name in names.split(",")]
    result = open_session(project, device).simulate(queue, split, truth, methods, labelled, budget)
    say(f"{result.reviews:,} simulated reviews per method, against {result.setting}.")
    print_table(result.table().round(4), as_json)


@app.command()
def export(
    project: Project,
    out: Annotated[Path, option("PATH", "a folder, or one file")],
    format: Annotated[
        str | None, option("NAME", FORMAT_HELP, autocompletion=lambda: FORMATS)
    ] = None,
    split: Annotated[
        str | None, choice(SPLITS, "default: both, or train for a format that holds one")
    ] = None,
    queue: Annotated[str | None, choice(QUEUE_KINDS, "for label-studio: which queue")] = None,
    top: Annotated[int | None, whole("for label-studio: the first N")] = None,
    force: Annotated[bool, Option("--force", help="overwrite files that exist")] = False,
    device: Device = None,
) -> None:
    """Write corrected labels and confirmed failures."""
    for path in open_session(project, device).export(out, format, force, split, queue, top):
        say(f"Wrote {path}")


@app.command("import")
def import_answers(
    project: Project,
    file: Annotated[Path, Argument(metavar="FILE", help="ids and labels, or Label Studio's JSON")],
    split: Annotated[str | None, choice(SPLITS, "default: the one that has the ids")] = None,
    annotator: Annotated[str | None, option("NAME", "default: as the file says")] = None,
    device: Device = None,
) -> None:
    """Take in labels as verdicts."""
    result = open_session(project, device).import_answers(file, split, annotator)
    say(f"Imported {result.added:,} verdicts; {result.already_there:,} were there already.")
