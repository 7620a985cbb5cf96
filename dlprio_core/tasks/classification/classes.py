"""Working out the project's list of classes, and each label's position in it."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError, Mend, did_you_mean, with_mends
from dlprio_core.data.classes import are_bits, is_index, positions, spelling
from dlprio_core.data.limits import MOST_CLASSES
from dlprio_core.data.numbers import NO_VALUE, parse
from dlprio_core.data.other_tasks import MULTI_LABEL, unsupported
from dlprio_core.data.several_labels import first_with_several
from dlprio_core.data.split import Split

UNLABELLED = -1
STARTS_AT_ONE = " These labels seem to start at 1. If so, set first_label = 1 (--first-label 1)."
COUNT_FROM_ONE = Mend("Count the labels from 1", {"first_label": 1})
AS_REGRESSION = Mend("They are numbers to predict", {"task": "regression"})
NO_LABEL = "If a word means no label, list it in `unlabelled` (--unlabelled)."
_NOT_A_NUMBER = ("nan", "<na>")
_PLACEHOLDERS = {
    *_NOT_A_NUMBER,
    *"- -- ? n/a #n/a null no_label nolabel no-label unlabelled unlabeled missing tbd todo".split(),
    "no label",
}
MOST_UNUSED, FREE_UNUSED = 10, 1000
"""Class indices may skip this many numbers for each that they use, or this many in all."""


def _marks_of_no_label(keys: set[str]) -> set[str]:
    """Return the labels that mean none: nan among numbers, and -1 unless it is one of a scale."""
    others = keys - {"", "-1", *_NOT_A_NUMBER}
    if all(map(is_index, others)) or are_bits(others):
        return {"", *_NOT_A_NUMBER} | (set() if others == {"1"} else {"-1"})
    return {""} if any(map(parse, others)) else {"", "-1"}


def unify(
    labels: Sequence[str | None], kept: Sequence[str] = ()
) -> tuple[list[str | None], list[str]]:
    """Give each class in a table's column its commonest spelling. Also returns the notices.

    `kept` are classes, though they look like marks of no label.
    """
    counts = Counter(filter(None, labels))
    groups: dict[str, list[str]] = {}
    for label, _ in counts.most_common():
        groups.setdefault(spelling(label), []).append(label)
    absent = _marks_of_no_label(set(groups)) - set(map(spelling, kept))
    chosen: dict[str | None, str | None] = {}
    notices = []
    for key, forms in groups.items():
        name = key if is_index(key) else forms[0].strip()
        chosen |= dict.fromkeys(forms, None if key in absent else name)
        if key and key in absent:
            count = sum(counts[form] for form in forms)
            notices.append(
                f'"{name}" is read as no label, in {count:,} row(s). If it is a class, list the '
                "classes in `classes` (--classes)."
            )
        elif len(forms) > 1:
            notices.append(f'{", ".join(map(repr, forms))} are read as one class, "{name}".')
    doubtful = [forms[0] for key, forms in groups.items() if key in _PLACEHOLDERS - absent]
    if doubtful:
        named = ", ".join(f'"{name}"' for name in doubtful)
        notices.append(f"The classes include {named}. {NO_LABEL}")
    return [chosen.get(label) for label in labels], notices


def _check_one_each(split: Split, known: Collection[str] = ()) -> None:
    """Refuse a column whose cells list several labels, unless those are `known` classes."""
    if split.label_kind != "text":
        return
    label = first_with_several(split.items["label"].tolist())  # a Series is slow to iterate
    if label and label not in known:
        raise unsupported(
            f'{_place_of(label, split)} holds several labels, "{label}"',
            MULTI_LABEL,
            "Give one label per item. If this is one class, list the classes in `classes` "
            '(--classes); if it is a number, set task = "regression" (--task).',
        )


def _check_binary(split: Split, count: int) -> None:
    if count > 2 and (column := split.layout.get("binary_score")):
        raise DlprioError(
            f'{split.source}: the column "{column}" is read as the score of a binary model, but '
            f"there are {count} classes. Give a column for each class, such as prob_cat; or, if "
            'this is the confidence of a prediction, rename it "confidence".'
        )


def class_list(
    configured: Sequence[str],
    splits: Sequence[Split],
    width: int | None,
    namings: Sequence[list[str]] = (),
) -> list[str]:
    """List the classes in the order of the model's `width` outputs, which it may have named."""
    if width is not None and width > MOST_CLASSES:
        raise DlprioError(
            f"The model has {width:,} outputs, and the limit is {MOST_CLASSES:,} classes. Check "
            "that the outputs have one row per item."
        )
    used = {name for split in splits for name in split.label_names}
    for split in splits:
        _check_binary(split, len(configured or set(map(spelling, used))) if width == 2 else 0)
    fitting = (names for names in namings if len(positions(used, names)) == len(used))
    configured = configured or next(fitting, [])
    declared = [split.classes for split in splits if split.classes]
    if configured or declared:
        classes = list(configured) or max(declared, key=len)
    else:
        classes = _infer(splits, width)
    is_vouched_for = bool(configured or declared) or len(classes) == width
    for split in splits:
        _check_one_each(split, classes if is_vouched_for else ())
    if len(classes) > MOST_CLASSES:
        raise DlprioError(
            f"There are {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. Check that "
            "the labels are classes, and not ids or numbers to predict."
        )
    repeated = [name for name, count in Counter(classes).items() if count > 1]
    if repeated:
        raise DlprioError(f'The class "{repeated[0]}" is listed twice. Name each class once.')
    if width is not None and len(classes) != width:
        shown = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
        raise DlprioError(
            f"The model has {width} outputs, but there are {len(classes)} classes ({shown}). "
            "Set `classes` to the model's class names, in the order of its outputs. If it "
            "returns several results, name the scores with model.output (--output)."
        )
    return classes


def _infer(splits: Sequence[Split], width: int | None) -> list[str]:
    labelled = [split for split in splits if split.label_names]
    if labelled and len(labelled[0].label_names) == width:
        labelled = labelled[:1]  # complete, so any other name is a mistake, to be reported as one
    named = [split for split in labelled if split.label_kind != "indices"]
    names: list[str] = []
    for split in named:
        known = {spelling(name) for name in names}
        names += [name for name in split.label_names if spelling(name) not in known]
    if not all(map(is_index, names)):
        return sorted(names)
    if len(names) == width and any(split.label_kind == "names" for split in named):
        return sorted(names)  # as text, which is how torchvision's ImageFolder orders folders
    numbers = {int(name) for split in labelled for name in split.label_names}
    count = max(numbers, default=-1) + 1
    if named and ((len(numbers) == width and count > width) or width is None):
        return [str(number) for number in sorted(numbers)]
    if width is None and count - len(numbers) > max(FREE_UNUSED, MOST_UNUSED * len(numbers)):
        split = next(split for split in labelled if str(count - 1) in split.label_names)
        raise DlprioError(
            f"{_place_of(str(count - 1), split)}: the label {count - 1} would make {count:,} "
            f"classes, of which only {len(numbers):,} are used. Correct it, or make it -1 for no "
            "label. If it is right, set `classes` to all their names, or save the labels as text."
        )
    return [str(index) for index in range(count if width is None else width)]


def _place_of(label: str, split: Split) -> str:
    """Return the file and row of the first item with this label."""
    row, file = int(np.argmax(split.items["label"] == label)), split.layout.get("joined")
    return f'{file}, item "{split.ids[row]}"' if file else split.where(row)


def label_indices(split: Split, classes: Sequence[str]) -> IntArray:
    """Return each item's position in `classes`, or UNLABELLED."""
    numbered = set(classes) == {str(index) for index in range(len(classes))}
    if split.label_kind == "indices" and not numbered:
        known = {name: int(name) for name in split.label_names if int(name) < len(classes)}
    else:
        known = positions(split.label_names, classes)
    for name in split.label_names:
        if name not in known:
            mends = [AS_REGRESSION] if parse(name) and not is_index(name) else []
            hint = did_you_mean(name, classes) or (
                " Correct it, or set `classes`. If these are not labels at all, set "
                f'{split.name}.label_column = "none" (--label-column); '
                'if they are numbers to predict, set task = "regression" (--task).'
            )
            if spelling(name) in (*_PLACEHOLDERS, *NO_VALUE):
                hint = f" Correct it, or set `classes`. {NO_LABEL}"
            if name == str(len(classes)) and "0" not in split.label_names:
                hint, mends = STARTS_AT_ONE, [COUNT_FROM_ONE]
            found = f'{_place_of(name, split)}: "{name}" is not one of the {len(classes)} classes.'
            raise DlprioError(with_mends(found + hint, *mends))
    codes = pd.Index(split.label_names, dtype=object).get_indexer(split.items["label"])
    return np.array([*(known[name] for name in split.label_names), UNLABELLED])[codes]
