"""What a simulated annotator knows, and what the rankers are allowed to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dlprio_core.core.answers import UNSURE, WRONG, Answers, Said
from dlprio_core.core.arrays import places_of_rows
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.core.settings import Reading
from dlprio_core.data.classes import spelling
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.truth import read_truth
from dlprio_core.signals.outputs import teacher_of


@dataclass(frozen=True)
class Truth:
    answers: Answers
    """Each item's right answer, where it is known."""
    given: Labels
    """The labels that the rankers see."""
    about: str = ""
    """Where it comes from, in words."""


def answers_in(path: Path, dataset: Dataset, split: str) -> Answers:
    """Read each item's right answer from a file."""
    how, task = Reading(encoding=dataset.settings.encoding), dataset.task
    source = read_truth(path, split, task.name, how)
    data, given, classes = dataset.split(split), dataset.labels(split), dataset.class_map.source
    stated: dict[str, str] = {}
    for item, text in zip(source.ids, source.labels, strict=True):
        if text and stated.setdefault(item, text) != text:
            raise DlprioError(
                f'{path} gives "{item}" both "{stated[item]}" and "{text}". Keep one.'
            )
    texts = pd.Series(list(stated.values()), dtype=object)
    rows = data.ids.get_indexer(pd.Index(list(stated), dtype=object))
    words = texts.map(spelling)
    if source.label_kind == "indices":
        texts = texts.replace({str(index): name for index, name in enumerate(classes)})
    # Where a label can be called wrong without being corrected, it can also be called right.
    keeps = (words == "right").to_numpy() & (WRONG in task.specials)
    labels = given.parse(dataset.present_names(texts.tolist())).or_else(
        given.take(rows).only(keeps)
    )
    kinds = {
        special.value: Said[special.name] for special in task.specials if special is not UNSURE
    }
    said = np.where(labels.present, Said.LABEL, words.map(kinds).fillna(Said.NOTHING).astype(int))
    for place in np.flatnonzero((said == Said.NOTHING) & (words != "-1") & ~keeps):
        try:
            given.encode(texts[place])
        except DlprioError as error:
            raise DlprioError(f'{path}, item "{list(stated)[place]}": {error}') from None
    if not (rows >= 0).any():
        example = f'ids are like "{next(iter(stated))}"' if stated else "rows have no labels"
        raise DlprioError(
            f"{path} gives a class to no item of the {split} split. Its {example}, and the "
            f'split\'s ids are like "{data.ids[0]}".'
        )
    return Answers(said, labels).take(places_of_rows(rows, len(data)))


def truth_of(
    dataset: Dataset, kind: QueueKind, split: str, path: Path | None, labelled: float
) -> Truth:
    """Take the truth from a file; or, to judge a model, from the split's labels, which are hidden.

    A random share `labelled` of a pool's truth is shown to the rankers from the start.
    """
    given, about = dataset.labels(split), path.name if path else "the pool's own labels"
    if not kind.judges_model:
        if path is None:
            raise DlprioError(
                f"Replaying the {kind.name} queue needs a truth file: a table of id and true label."
            )
        if labelled:
            raise DlprioError("A share labelled at the start applies only to the failures queue.")
        return Truth(answers_in(path, dataset, split), given, about)
    if path is not None:
        answers = answers_in(path, dataset, split)
    elif not given.present.any():
        raise DlprioError(
            "The pool has no labels to replay against. Give a truth file: a table of id and label."
        )
    elif teacher_of(dataset, split) == split:
        raise DlprioError(
            "The stand-in model is trained on the pool's labels, so they cannot be hidden from "
            "it. Give a model, a train split or a truth file."
        )
    else:
        answers, given = Answers.of(given), given.only(np.zeros(len(given), bool))
    hidden = np.flatnonzero(answers.labels.present & ~given.present)
    generator = np.random.default_rng([dataset.settings.seed, 0x7A0E])
    shown = generator.permutation(hidden)[: round(labelled * len(hidden))]
    given = given.or_else(answers.labels.only(places_of_rows(shown, len(given)) >= 0))
    about += f", with {labelled:.0%} labelled at the start" if labelled else ""
    return Truth(answers, given, about)
