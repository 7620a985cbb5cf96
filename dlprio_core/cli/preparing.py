"""The commands that make a project, and scan it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option, Typer

from dlprio_core.cli.options import (
    Device,
    HeldOut,
    Project,
    choice,
    open_session,
    option,
    whole,
)
from dlprio_core.cli.output import ProgressLine, say
from dlprio_core.configuring import source_changes
from dlprio_core.core.files import write_atomically
from dlprio_core.core.progress import duration
from dlprio_core.core.settings import SPLITS, ClassFolder, Loader
from dlprio_core.core.task import tasks
from dlprio_core.data.columns import NoSuchColumn
from dlprio_core.insights import preflight
from dlprio_core.insights.checks import FIT_SLOT, model_notes, notices_for, warnings_for
from dlprio_core.insights.status import split_status
from dlprio_core.review.storage import unfinished
from dlprio_core.session import Session
from dlprio_core.signals.mutants import MUTANTS, expected_seconds
from dlprio_core.signals.scanning import is_pending
from dlprio_core.signals.store import SignalStore

app = Typer()
Numbers = Sequence[float] | None


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("x", ",").split(",")]
    except ValueError:
        raise BadParameter(f"{text} is not numbers with commas between") from None


def _summarise(signals: SignalStore) -> None:
    describe_fit = FIT_SLOT.of(signals.dataset.task.plugin)
    for name in signals.dataset.split_names:
        split, facts = signals.dataset.split(name), split_status(signals, name)
        line = f"{name}: {facts.items:,} items ({split.format}), {facts.labelled:,} labelled"
        if describe_fit and (fit := describe_fit(signals, name)):
            line += f"\n  Model: {fit}"
        elif facts.agreement is not None:
            line += f"; predictions agree with {facts.agreement:.1%} of {facts.compared:,} labels"
        say("\n  ".join([line, *notices_for(signals, name)]))
    if classes := signals.dataset.classes:
        shown = ", ".join(f"{index}={name}" for index, name in enumerate(classes[:20]))
        say(f"{len(classes)} classes: {shown}{', ...' if len(classes) > 20 else ''}")
    for note in model_notes(signals):
        say(note)


def announce_mutants(signals: SignalStore, split: str) -> None:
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
        announce_mutants(session.ready(), "train")
    session.scan(mutants, ray)
    if held_out:
        session.vouch()
    if second_look:
        session.refine()
    _summarise(session.signals)
    if found := session.drift():
        say(f"{found.headline} {found.because}".strip())
