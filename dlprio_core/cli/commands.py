"""The commands that work on a project and then end."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Context, Option, Typer

from dlprio_core.cli.options import (
    AsJson,
    Device,
    HeldOut,
    Project,
    choice,
    open_session,
    option,
    whole,
)
from dlprio_core.cli.output import ProgressLine, print_table, say
from dlprio_core.configuring import source_changes
from dlprio_core.core.files import write_atomically
from dlprio_core.core.progress import duration
from dlprio_core.core.queue_kinds import FAILURES, QUEUE_KINDS, SEARCHES, queue_kind
from dlprio_core.core.settings import SPLITS, ClassFolder, Loader
from dlprio_core.core.task import tasks
from dlprio_core.data.columns import NoSuchColumn
from dlprio_core.exchange import exporters_of
from dlprio_core.insights import preflight
from dlprio_core.insights.checks import model_notes, notices_for, warnings_for
from dlprio_core.insights.status import split_status
from dlprio_core.ranking.registry import DEFAULT_METHOD, rankers_of
from dlprio_core.review.queues.tables import ranking_table, with_inputs
from dlprio_core.review.storage import unfinished
from dlprio_core.session import Session
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import MUTANTS, expected_seconds
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.scanning import is_pending
from dlprio_core.signals.store import SignalStore

app = Typer()
FORMATS = list(exporters_of(*tasks().values()))
FORMAT_HELP = f"{', '.join(FORMATS)}; default: by the suffix of --out, else csv"
SearchedSplit = Annotated[
    str | None, choice(SPLITS, "pool searches a labelled test set for faults")
]
Numbers = Sequence[float] | None


def _share(given: str | float) -> float:
    text = str(given)
    with suppress(ValueError):
        if 0 <= (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) < 1:
            return share
    raise BadParameter(f"{text} is not a share below 1, such as 0.2")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("x", ",").split(",")]
    except ValueError:
        raise BadParameter(f"{text} is not numbers with commas between") from None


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


def _summarise(signals: SignalStore) -> None:
    for name in signals.dataset.split_names:
        split, facts = signals.dataset.split(name), split_status(signals, name)
        line = f"{name}: {facts.items:,} items ({split.format}), {facts.labelled:,} labelled"
        if facts.agreement is not None:
            line += f"; predictions agree with {facts.agreement:.1%} of {facts.compared:,} labels"
        say("\n  ".join([line, *notices_for(signals, name)]))
    if classes := signals.dataset.classes:
        shown = ", ".join(f"{index}={name}" for index, name in enumerate(classes[:20]))
        say(f"{len(classes)} classes: {shown}{', ...' if len(classes) > 20 else ''}")
    for note in model_notes(signals):
        say(note)


def _announce_mutants(signals: SignalStore, split: str) -> None:
    if is_pending(signals, MUTANTS, split):
        say(f"The mutants will take about {duration(expected_seconds(signals, split))}.")


@app.command()
def init(
    project: Project,
    train: Annotated[str | None, option("SRC", "labelled data, searched for faults")] = None,
    pool: Annotated[str | None, option("SRC", "new data, searched for failures")] = None,
    model: Annotated[
        str | None, option("SPEC", "file.py:name, timm:NAME, hf:NAME, ... or a saved model")
    ] = None,
    weights: Annotated[str | None, option("FILE", "a .safetensors file or a state dict")] = None,
    embedder: Annotated[
        str, option("NAME", "timm:NAME, hf:NAME, byol or none; default: one that suits the inputs")
    ] = "",
    classes: Annotated[str, option("A,B,...", "names, in the model's output order")] = "",
    first_label: Annotated[Literal[0, 1], Option(help="the first class, in numbered labels")] = 0,
    train_labels: Annotated[str | None, option("FILE", "id and label, if train lacks them")] = None,
    pool_labels: Annotated[str | None, option("FILE", "id and label, if pool lacks them")] = None,
    train_predictions: Annotated[
        str | None, option("PATH", "saved boxes, or tokens' probabilities")
    ] = None,
    pool_predictions: Annotated[str | None, option("PATH", "the same for the pool")] = None,
    trust: Annotated[
        bool, Option("--trust", help="load a saved model, which runs its code")
    ] = False,
    size: Annotated[Numbers, option("H[,W]", "stretch images to this", parser=_numbers)] = None,
    mean: Annotated[
        Numbers, option("M[,M,M]", "subtract from pixels in 0..1", parser=_numbers)
    ] = None,
    std: Annotated[Numbers, option("S[,S,S]", "then divide by this", parser=_numbers)] = None,
    transform: Annotated[
        str | None, option("SPEC", "file.py:name, from PIL image to tensor")
    ] = None,
    loader: Annotated[
        Loader, Option(help="torchvision: images as from ImageFolder; raw: as from Image.open")
    ] = "upright",
    pixel_range: Annotated[
        Numbers, option("[BLACK,]WHITE", "of images of more than 8 bits", parser=_numbers)
    ] = None,
    feature_layer: Annotated[
        str, option("NAME", "the layer whose output is the features; default: the last one's input")
    ] = "",
    weights_key: Annotated[
        str, option("KEY", "which of a checkpoint's sets of weights, such as model_ema")
    ] = "",
    output: Annotated[
        str, option("KEY", "which of the model's results is its scores: a name, or a place from 0")
    ] = "",
    pair: Annotated[
        str, choice(("auto", "yes", "no"), "give a Hugging Face tokenizer two columns as a pair")
    ] = "auto",
    id_column: Annotated[str, option("NAME", "a table's column of ids; default: detected")] = "",
    input_column: Annotated[str, option("A,B,...", "of files or text; default: detected")] = "",
    label_column: Annotated[str, option("A,B,...", "of labels or targets; default: detected")] = "",
    pool_label_column: Annotated[str, option("A,B,...", "the pool's, if another; or none")] = "",
    class_folder: Annotated[
        ClassFolder, Option(help="which of a file's nested folders names its class")
    ] = "auto",
    unlabelled: Annotated[str, option("A,B,...", "labels that mean no label, such as nan")] = "",
    encoding: Annotated[str, option("NAME", "of text that is not Unicode; default: guessed")] = "",
    sheet: Annotated[str, option("NAME", "a workbook's sheet; default: the first")] = "",
    pool_sheet: Annotated[str, option("NAME", "the pool's sheet, if it is another")] = "",
    task: Annotated[str, choice(("auto", *tasks()), "what the model predicts")] = "auto",
    tokenizer: Annotated[str | None, option("SPEC", "for text: file.py:name or hf:NAME")] = None,
    loss: Annotated[str | None, option("SPEC", "file.py:name of loss(outputs, targets)")] = None,
    sample_rate: Annotated[
        int | None, whole("for audio: what the model takes; default: the commonest", metavar="HZ")
    ] = None,
    seconds: Annotated[float, option("S", "for audio: cut or pad clips to this; 0 does not")] = 0,
    device: Device = None,
) -> None:
    """Create a project; with no flags, an empty one."""
    paths = {"train": train, "pool": pool, "train_labels": train_labels, "pool_labels": pool_labels}
    paths |= {"model": model, "weights": weights, "transform": transform}
    paths |= {"train_predictions": train_predictions, "pool_predictions": pool_predictions}
    paths |= {"tokenizer": tokenizer, "loss": loss}
    columns = {"input_column": input_column, "label_column": label_column, "id_column": id_column}
    with unfinished.creating(project):
        changes = source_changes(project, paths)
        changes |= {"task": task, "first_label": first_label, "encoding": encoding}
        changes["unlabelled"] = [word.strip() for word in unlabelled.split(",") if word.strip()]
        for split in SPLITS:
            changes[split] |= columns | {"class_folder": class_folder}
            changes[split]["pixel_range"] = pixel_range or []
        changes["pool"]["label_column"] = pool_label_column or label_column
        changes["model"]["loader"] = loader
        changes["train"]["sheet"], changes["pool"]["sheet"] = sheet, pool_sheet or sheet
        changes["model"] |= {"size": size or [], "mean": mean or [], "std": std or []}
        changes["model"] |= {"feature_layer": feature_layer, "trust": trust}
        changes["model"] |= {"weights_key": weights_key, "output": output, "pair": pair}
        changes["model"] |= {"sample_rate": sample_rate or 0, "seconds": seconds}
        if embedder:
            changes["embedder"] = {"name": embedder}
        if classes:
            changes["classes"] = [name.strip() for name in classes.split(",")]
        try:
            session = Session.create(project, changes, ProgressLine(), device)
        except NoSuchColumn:
            if pool_label_column or not (train and pool and label_column):
                raise
            changes["pool"]["label_column"] = ""  # a pool need not have labels
            session = Session.create(project, changes, ProgressLine(), device)
        _check_new_project(session.signals, project)
    say(f"Created {project}. Next: dlprio serve {project}")


def _check_new_project(signals: SignalStore, folder: Path) -> None:
    _summarise(signals)
    for warning in warnings_for(signals):
        say(f"warning: {warning}")
    if seen := preflight.seen(signals):
        write_atomically(signals.dataset.cache / "seen.png", seen[1])
        say(f"{seen[0]} {folder / 'cache' / 'seen.png'} shows a few.")
    if signals.dataset.split_names:
        preflight.time_embedder(signals)
        if trial := preflight.encoder_trial(signals):
            say(f"{trial[0]}\n{trial[1].to_string(index=False)}")
        say(preflight.forecast(signals))


@app.command()
def scan(
    project: Project,
    mutants: Annotated[
        bool, Option("--mutants", help="also train DFauLo's mutants (slow)")
    ] = False,
    second_look: Annotated[
        bool, Option("--second-look", help="have another encoder check doubtful labels (slow)")
    ] = False,
    keep_by_id: Annotated[
        bool, Option("--keep-by-id", help="keep the verdicts of items whose input or class changed")
    ] = False,
    detach: Annotated[
        bool, Option("--detach", help="go on without the verdicts that a change detaches")
    ] = False,
    ray: Annotated[
        str | None,
        option("ADDRESS", "spread the work over Ray at HOST:PORT, or auto; needs its extra"),
    ] = None,
    held_out: HeldOut = False,
    device: Device = None,
) -> None:
    """Read the sources and compute the signals."""
    session = open_session(project, device)
    session.decide(keep_by_id, detach)
    if mutants:
        _announce_mutants(session.ready(), "train")
    session.scan(mutants, ray)
    if held_out:
        session.vouch()
    if second_look:
        session.refine()
    _summarise(session.signals)
    if found := session.drift():
        say(f"{found.headline} {found.because}".strip())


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
        _announce_mutants(ranked.signals, ranked.split)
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
