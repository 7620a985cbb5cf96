"""The commands that train a model, and that accept the head's labels."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Option, Typer

from dlprio_core.cli.options import AsJson, Device, Project, accuracy, open_session, option, whole
from dlprio_core.cli.output import CheckFailed, print_table, say
from dlprio_core.core.errors import DlprioError
from dlprio_core.learning import rounds as stored
from dlprio_core.review.labelling import accepted, accepting
from dlprio_core.team.accounts import sole_engineer

app = Typer()


@app.command()
def train(
    project: Project,
    epochs: Annotated[int | None, whole("default: 3 to 10, by the number of labels")] = None,
    control: Annotated[
        bool, Option("--control", help="also train on train as given, and compare with that")
    ] = False,
    adopt: Annotated[
        bool, Option("--adopt", help="then use it, unless it is shown to be worse")
    ] = False,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Fine-tune a model on every label so far, and store it as a round."""
    session = open_session(project, device)
    made = session.train(epochs, control)
    say(" ".join([f"Round {made.number} is in {made.folder}.", made.conclusion, *made.notes]))
    if adopt and not made.is_worse:
        session.adopt(made.number)
    table = stored.table(session.folder, session.settings)
    print_table(table[table["number"] == made.number].round(4), as_json)
    if adopt and made.is_worse:
        raise CheckFailed(f"It was not adopted. To do so anyway: rounds --adopt {made.number}")


@app.command()
def rounds(
    project: Project,
    adopt: Annotated[int | None, whole("make this round the model; 0 goes back", 0)] = None,
    drop: Annotated[int | None, whole("delete this round")] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """List the trained models; adopt or drop one."""
    session = open_session(project, device)
    if adopt is not None and drop is not None:
        raise DlprioError("Give --adopt or --drop, not both.")
    if adopt is not None:
        session.adopt(adopt or None)
    if drop is not None:
        session.drop(drop)
    print_table(stored.table(session.folder, session.settings).round(4), as_json)


@app.command()
def accept(
    project: Project,
    precision: Annotated[
        float, option("SHARE", "how many of them must be right", parser=accuracy)
    ] = 0.95,
    withdraw: Annotated[bool, Option("--withdraw", help="take the accepted labels back")] = False,
    device: Device = None,
) -> None:
    """Accept the suggested labels that the audits vouch for, as model-labelled."""
    session, engineer = open_session(project, device), sole_engineer().name
    if withdraw:
        accepted.withdraw(session.store, engineer)
        say("No item is model-labelled now.")
        return
    offer = accepting.accept(session.labelling(), precision, engineer)
    if not offer.count:
        raise CheckFailed(offer.words)
    say(f"{offer.words} Those are now model-labelled.")


@app.command()
def repair(
    project: Project,
    truth: Annotated[
        Path | None,
        option("FILE", "a table of id and held-out label for the pool; default: its own"),
    ] = None,
    epochs: Annotated[int | None, whole("default: mutants.epochs")] = None,
    out: Annotated[Path | None, option("FILE", "a new .safetensors; default: in repairs/")] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Fine-tune a copy on the corrected labels."""
    result = open_session(project, device).repair(truth, epochs, out)
    say(f"{result.conclusion} Wrote {result.weights}")
    table = pd.DataFrame([asdict(result)])
    print_table(table.round(4) if result.measure == "accuracy" else table, as_json)
