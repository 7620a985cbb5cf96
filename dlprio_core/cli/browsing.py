"""The commands that list a project's items, and list or change its classes."""

from typing import Annotated

from typer import Option, Typer

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import rows_of
from dlprio_core.browsing.view import View
from dlprio_core.cli.options import AsJson, Device, Project, choice, open_session, option, whole
from dlprio_core.cli.output import print_table, say
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import SPLITS
from dlprio_core.insights import classes as insight
from dlprio_core.review import class_editing, class_notes
from dlprio_core.review.changes import class_log
from dlprio_core.signals.quality import QUALITY
from dlprio_core.team.accounts import sole_engineer

app = Typer()
Names = list[str] | None


@app.command()
def items(
    project: Project,
    split: Annotated[str | None, choice(SPLITS, "default: train, if there is one")] = None,
    search: Annotated[str, option("WORDS", "only items with these words, the best first")] = "",
    meaning: Annotated[str, option("WORDS", "the items nearest to this description first")] = "",
    like: Annotated[str, option("ID", "this item first, then those most like it")] = "",
    label: Annotated[Names, option("CLASS", "only this label; it can be repeated")] = None,
    predicted: Annotated[Names, option("CLASS", "only this prediction")] = None,
    status: Annotated[Names, option("STATUS", "such as unreviewed or corrected")] = None,
    flag: Annotated[Names, option("FLAW", "such as blurry, dark, empty or silent")] = None,
    sort: Annotated[str, option("SCORE", "such as faults or confidence, the highest first")] = "",
    top: Annotated[int | None, whole("only the first N items", 0)] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Print a split's items, or search them."""
    if search and meaning:
        raise DlprioError("Give --search or --meaning, not both.")
    session = open_session(project, device)
    catalogue = Catalogue(session, split or next(iter(session.dataset.split_names), "train"))
    if flag:
        catalogue.signals.get(QUALITY, catalogue.name)
    filters = {"label": label, "predicted": predicted, "status": status, "mark": flag}
    view = View.of(search=meaning or search, by="meaning" if meaning else "words", like=like)
    view = view.changed(sort=sort, **{name: each or () for name, each in filters.items()})
    print_table(catalogue.table(rows_of(catalogue, view)[:top]), as_json)


@app.command()
def classes(
    project: Project,
    add: Annotated[str | None, option("NAME", "add a class")] = None,
    merge: Annotated[Names, option("A,B,...", "merge these classes, or rename one")] = None,
    into: Annotated[str | None, option("NAME", "the class that they become")] = None,
    undo: Annotated[bool, Option("--undo", help="undo the latest change")] = False,
    overlap: Annotated[bool, Option("--overlap", help="print the pairs that overlap")] = False,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Print the classes, or add, rename or merge some."""
    if (merge is None) != (into is None):
        raise DlprioError("--merge and --into go together.")
    if sum((add is not None, merge is not None, undo)) > 1:
        raise DlprioError("Make one change at a time: --add, --merge or --undo.")
    session, user = open_session(project, device), sole_engineer().name
    signals, store = session.settled(), session.store
    if add is not None:
        class_editing.add(signals, store, add, user)
    elif merge and into is not None:
        known = signals.dataset.classes  # a name may have a comma of its own
        names = [n for text in merge for n in ([text] if text in known else text.split(","))]
        class_editing.merge(
            signals, store, [n if n in known else n.strip() for n in names], into, user
        )
    elif undo:
        say(f"Undone: {class_editing.undo(signals, store, user).words}.")
    if add is not None or merge:
        say(f"{class_log.standing(store)[-1].words}.")
    signals = session.settled()
    if overlap:
        print_table(insight.overlap(signals, store)[["a", "b", "share"]], as_json)
        return
    table, texts = insight.sizes(signals, store), class_notes.descriptions(signals.dataset, store)
    print_table(table.assign(description=table["class"].map(texts)), as_json)
