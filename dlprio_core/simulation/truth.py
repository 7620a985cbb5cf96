"""What a simulated annotator knows, and what the rankers are allowed to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dlprio_core.core.answers import CODES
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.labels import positions, spelling
from dlprio_core.data.targets import parse, value_code
from dlprio_core.data.truth import NO_CLASS, read_truth
from dlprio_core.ranking.contract import NO_ANSWER, WRONG_CODE
from dlprio_core.signals.outputs import teacher_of
from dlprio_core.signals.workspace import Workspace


@dataclass(frozen=True)
class Truth:
    answers: IntArray
    """Each item's right answer, with NO_ANSWER where none is known."""
    labels: IntArray
    """The labels that the rankers see."""


def answers_in(path: Path, workspace: Workspace, split: str) -> IntArray:
    source = read_truth(path, split, workspace.regression)
    data, classes = workspace.split(split), workspace.classes
    given: dict[str, str] = {}
    for item, name in zip(source.ids, source.labels, strict=True):
        if name and given.setdefault(item, name) != name:
            raise DlprioError(f'{path} gives "{item}" both "{given[item]}" and "{name}". Keep one.')
    names = set(given.values())
    codes = {name: CODES[spelling(name)] for name in names if spelling(name) in NO_CLASS}
    codes |= {name: NO_ANSWER for name in names if spelling(name) == "-1"}
    if workspace.regression:
        codes |= {name: WRONG_CODE for name in names if spelling(name) == "wrong"}
        codes |= {name: 0 for name in names if spelling(name) == "right" or parse(name)}
    elif source.label_kind == "indices":
        codes |= {name: int(name) for name in names if int(name) < len(classes)}
    else:
        codes |= positions(names, classes)
    for item, name in given.items():
        if name not in codes:
            wanted = f"one of the {len(classes)} classes" if classes else "numbers, right or wrong"
            raise DlprioError(
                f'{path}, item "{item}": "{name}" is not {wanted}.{did_you_mean(name, classes)}'
            )
    rows = data.ids.get_indexer(pd.Index(list(given), dtype=object))
    if not (rows >= 0).any():
        example = f'ids are like "{next(iter(given))}"' if given else "rows have no labels"
        raise DlprioError(
            f"{path} gives a class to no item of the {split} split. Its {example}, and the "
            f'split\'s ids are like "{data.ids[0]}".'
        )
    answers = np.full(len(data), NO_ANSWER)
    answers[rows[rows >= 0]] = np.array([codes[name] for name in given.values()])[rows >= 0]
    for row, name in zip(rows, given.values(), strict=True):
        if workspace.regression and row >= 0 and parse(name):
            answers[row] = value_code(name, data.given["targets"][row])
    return answers


def find_truth(
    workspace: Workspace, queue: str, split: str, path: Path | None, labelled: float
) -> Truth:
    """From a file; or, for failures, from the pool's own labels, which are then hidden.

    A random share `labelled` of a pool's truth is shown to the rankers from the start.
    """
    labels = workspace.labels(split)
    if queue == "faults":
        if path is None:
            raise DlprioError(
                "Replaying the faults queue needs a truth file: a table of id and true label."
            )
        if labelled:
            raise DlprioError("A share labelled at the start applies only to the failures queue.")
        return Truth(answers_in(path, workspace, split), labels)
    if path is not None:
        answers = answers_in(path, workspace, split)
    elif not (labels >= 0).any():
        raise DlprioError(
            "The pool has no labels to replay against. Give a truth file: a table of id and label."
        )
    elif teacher_of(workspace, split) == split:
        raise DlprioError(
            "The stand-in model is trained on the pool's labels, so they cannot be hidden from "
            "it. Give a model, a train split or a truth file."
        )
    else:
        answers, labels = labels, np.full(len(labels), -1)
    hidden = np.flatnonzero((answers >= 0) & (labels < 0))
    generator = np.random.default_rng([workspace.settings.seed, 0x7A0E])
    shown = generator.permutation(hidden)[: round(labelled * len(hidden))]
    labels = labels.copy()
    labels[shown] = answers[shown]
    return Truth(answers, labels)
