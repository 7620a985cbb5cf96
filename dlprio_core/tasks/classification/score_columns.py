"""A model's outputs in a table: one column of probabilities or logits per class."""

import re
from collections.abc import Sequence

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.classes import spelling
from dlprio_core.data.columns import COORDINATE, Table, plain
from dlprio_core.data.numbers import parse, plain_numbers
from dlprio_core.data.outputs import as_logits, output_kind

_PREFIX = re.compile(r"(p|prob|proba|probs|probability|logit|score|pred)[\W_]+(.+?)\)?", re.I)
_SUFFIX = re.compile(r"(.+?)[\W_]+(prob|proba|probability|logit|score)", re.I)
SAMPLE = 200
ROUNDED = 0.02
"""The share of scores that rounding may have moved across a threshold."""
NO_CLASS = "class label id idx index score max min mean sum top conf confidence prob margin".split()
"""Columns such as pred_class and prob_max describe the prediction."""
_LONE = re.compile(
    r"(y|pred|predicted|ypred)?(prob|proba|probs|probability|logit)(1|true|pos|positive)?|p1|yscore"
)
"""The plain names of a binary model's one score, which is for its second class."""


def _numbers(cells: Sequence[str]) -> FloatArray:
    """Read each cell as one number, or else NaN. 40% is 0.4."""
    bare = plain_numbers([cell.removesuffix("%").strip() for cell in cells])
    parsed = [parse(cell.replace(",", ".")) or [] for cell in bare]
    scales = [100 if cell.endswith("%") else 1 for cell in cells]
    return np.array([v[0] if len(v) == 1 else np.nan for v in parsed]) / scales


def _marked(name: str) -> tuple[str, str] | None:
    """Return the word that marks a column as scores, and its class."""
    if found := _PREFIX.fullmatch(name):
        return found[1].casefold(), found[2]
    found = _SUFFIX.fullmatch(name)
    return (found[2].casefold(), found[1]) if found else None


def _is_marked(name: str) -> bool:
    mark = _marked(name)
    return mark is not None and mark[0] != "pred"


def _mostly_nan(cells: Sequence[str]) -> bool:
    """Return whether it holds numbers, apart from any outputs that are missing or not finite."""
    given = [cell for cell in cells if cell.casefold().lstrip("+-") not in ("", "nan", "inf")]
    return bool(given) and bool(np.isfinite(_numbers(given[:SAMPLE])).mean() > 0.5)


def _values(cells: Sequence[str]) -> set[str]:
    return set(map(spelling, set(cells))) - {"", "nan", "-1"}


def _two_classes(table: Table, column: int) -> list[str]:
    """Return the two labels, with the one that a column such as prob_spam names last."""
    mark, label = _marked(table.header[column]), table.column("label")
    if not mark or label is None or not _is_marked(table.header[column]):
        return []
    names = {spelling(name): name for name in sorted(set(table.cells[label]) - {""})}
    named = names.pop(spelling(mark[1]), None)
    return [*names.values(), named] if named and len(names) == 1 and not parse(named) else []


def _parts_classes(scores: FloatArray, predicted: Sequence[str]) -> bool:
    """Return whether a threshold on the scores gives the predictions, unlike on confidences."""
    known = np.isfinite(scores) & (np.array(predicted) != "")
    in_order = np.array(predicted)[known][np.argsort(scores[known])]
    if len({*in_order}) < 2:
        return bool(np.nanmin(scores) < 0.5)
    changes = (in_order[1:] != in_order[:-1]).sum()
    return bool(np.nanmin(scores) < 0.5 and changes <= 1 + ROUNDED * len(in_order))


def _lone(table: Table, free: list[int]) -> list[int]:
    """Return the one column that holds a binary model's score, unless it is a confidence."""
    names = list(map(plain, table.header))
    found = [c for c in free if _LONE.fullmatch(names[c]) or _two_classes(table, c)]
    if len(found) != 1 or not _mostly_nan(table.cells[found[0]]):
        return []
    label, scores = table.column("label"), _numbers(table.cells[found[0]])
    predicted = [c for c in free if c not in found and names[c].startswith(("pred", "ypred"))]
    if any(len(_values(table.cells[c])) > 2 for c in (label, *predicted) if c is not None):
        return []
    if "logit" in names[found[0]]:
        return found
    is_share = np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1.001
    agrees = all(_parts_classes(scores, table.cells[column]) for column in predicted)
    return found if is_share and agrees else []


def among(table: Table, free: list[int]) -> list[int]:
    """Return the `free` columns named like prob_cat, else those that sum to 1, else one."""
    header, cells = table.header, table.cells
    free = [c for c in free if _is_marked(header[c]) or not COORDINATE.fullmatch(header[c])]
    samples = {column: _numbers(cells[column][:SAMPLE]) for column in free}
    numeric = [column for column in free if np.isfinite(samples[column]).mean() > 0.5]
    numeric = [c for c in free if c in numeric or (_is_marked(header[c]) and _mostly_nan(cells[c]))]
    numeric = [c for c in numeric if (_marked(header[c]) or ("", ""))[1].casefold() not in NO_CLASS]
    marks = {column: mark[0] for column in numeric if (mark := _marked(header[column]))}
    for word in dict.fromkeys(marks.values()):
        if len(alike := [column for column in marks if marks[column] == word]) > 1:
            return alike
    numeric = [column for column in numeric if np.isfinite(samples[column]).any()]
    shares = [c for c in numeric if np.nanmin(samples[c]) >= 0 and np.nanmax(samples[c]) <= 1.001]
    # Hard predictions, or a column of confidences, may stand beside the probabilities.
    soft = [c for c in shares if not np.isin(samples[c], (0, 1)).all()]
    for some in (soft, shares, *([c for c in soft if c != odd] for odd in soft[:20])):
        sums = np.sum([samples[column] for column in some], axis=0)
        if len(some) > 1 and soft and (np.abs(sums - 1) < 0.03).mean() > 0.6:
            return some
    return _lone(table, free)


def read(table: Table, chosen: list[int]) -> tuple[list[str], FloatArray]:
    """Return the class names, and the logits."""
    names = [table.header[column] for column in chosen]
    if len(chosen) == 1:
        score = _numbers(table.cells[chosen[0]])[:, None]
        logits = as_logits(score, "one logit" if "logit" in plain(names[0]) else "one prob")
        return _two_classes(table, chosen[0]), logits
    marks = [_marked(name) for name in names]
    if all(marks):
        names = [mark[1] for mark in marks if mark]
    scores = np.column_stack([_numbers(table.cells[column]) for column in chosen])
    word, kind = marks[0][0] if marks[0] else "p", output_kind(scores)
    if word in ("p", "prob", "proba", "probs", "probability"):
        if np.nanmin(scores) < 0 and abs(np.nanmedian(np.exp(scores).sum(axis=1)) - 1) > 0.05:
            raise DlprioError(
                f"{table.path}: its probabilities go below 0. Call logits logit_NAME."
            )
        kind = "probs" if np.nanmin(scores) >= 0 else "logits"
    return names, as_logits(scores, kind)
