"""Finding wrong tags and spans through the live queue, beside cleanlab on the same probabilities.

python -m benchmarks.tags_and_spans DATA [--cases goemotions redv2 wnut] [--seeds N ...]

The probabilities are those of dlprio's own stand-in, out of fold on the labels as they are given.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.projects import project
from dlprio_core import Project
from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.core.settings import Reading
from dlprio_core.core.shapes import Span
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.numerics.odds import sigmoid
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.spans.labels import spans_in, text_of
from dlprio_core.tasks.spans.sources import conll
from dlprio_core.tasks.spans.stand_in import token_chances
from dlprio_core.tasks.spans.words import Words, tags_of

BATCHES, FAULTY, PHRASES = 6, 0.04, 12


class Case(NamedTuple):
    project: Project
    truth: list[Any]
    """Each item's right answer."""
    wrong: BoolArray
    cleanlab: FloatArray
    """Its scores, the likeliest error highest."""


def _of_tags(folder: Path, name: str, texts: list[str], given: BoolArray, truth: BoolArray) -> Case:
    from cleanlab.multilabel_classification.rank import get_label_quality_scores

    vectors = project(name, {"pool": {"texts": np.array(texts)}}).signals.get(EMBEDDINGS, "pool")
    np.savez(folder / "t.npz", embeddings=vectors, labels=given)
    made = Project.create(folder / "p", folder / "t.npz", task="multilabel")
    chances = sigmoid(Session(folder / "p").signals.get(OUTPUTS, "train").scores)
    theirs = get_label_quality_scores([np.flatnonzero(row).tolist() for row in given], chances)
    answers = [list(map(str, np.flatnonzero(row))) for row in truth]
    return Case(made, answers, (given != truth).any(axis=1), -theirs)


def goemotions(data: Path, folder: Path, seed: int) -> Case:
    """Each tag is dropped at a rate of 0, 2% or 25%, and added at one of 0 or 0.4%."""
    files = (data / "emotions" / f"goemotions-{part}.tsv" for part in ("dev", "test"))
    table = pd.concat(
        pd.read_csv(file, sep="\t", header=None, quoting=3, dtype=str) for file in files
    )
    truth, generator = table[1].str.get_dummies(",").to_numpy(bool), np.random.default_rng(seed)
    dropped, added = (generator.choice(r, truth.shape[1]) for r in ([0, 0.02, 0.25], [0, 0.004]))
    turned = generator.random(truth.shape) < np.where(truth, dropped, added)
    return _of_tags(folder, "goemotions", table[0].tolist(), truth != turned, truth)


def redv2(data: Path, folder: Path, seed: int) -> Case:
    """One rater's tags are given, and those on which two agreed are the truth."""
    table = pd.read_json(data / "emotions" / "redv2.jsonl", lines=True)
    names, rater = sorted(set(table["agreed"].sum())), f"rater{1 + seed % 3}"
    given, truth = (np.array([np.isin(names, own) for own in table[c]]) for c in (rater, "agreed"))
    return _of_tags(folder, "redv2", table["text"].tolist(), given, truth)


def _spoilt(span: Span, kind: int, words: Words, classes: list[str]) -> list[Span]:
    """Drop a span, give it another class, or move its end by a word."""
    own = words.touched(span.start, span.end)
    if kind == 1:
        return [span._replace(label=classes[classes.index(span.label) - 1])]
    last = own[-1] + (1 if len(own) == 1 else -1)
    return [span._replace(end=words.ends[last])] if kind == 2 and last < len(words.ends) else []


def _planted(
    texts: list[str], truth: list[list[Span]], generator: np.random.Generator
) -> list[list[Span]]:
    """Spoil a share of the texts in one of four ways; and a few phrases in most of their places."""
    classes, given = sorted({span.label for own in truth for span in own}), []
    counts = Counter(text[a:b] for text, own in zip(texts, truth, strict=True) for _, a, b in own)
    common = generator.permutation([phrase for phrase, count in counts.items() if count >= 4])
    repeated = {phrase: turn % 3 for turn, phrase in enumerate(common[:PHRASES].tolist())}
    for text, spans in zip(texts, truth, strict=True):
        words, kind = Words.joined(text.split(" ")), int(generator.integers(4))
        is_faulty, made = generator.random() < (FAULTY if kind == 3 else 2 * FAULTY), list[Span]()
        chosen = generator.integers(len(spans)) if spans and is_faulty and kind < 3 else -1
        for place, span in enumerate(spans):
            habit = repeated.get(text[span.start : span.end]) if generator.random() < 0.7 else None
            how = kind if place == chosen else habit
            made += [span] if how is None else _spoilt(span, how, words, classes)
        if is_faulty and kind == 3:
            word = generator.integers(len(words.starts))
            made.append(Span(str(generator.choice(classes)), words.starts[word], words.ends[word]))
        made.sort(key=lambda span: span.start)
        given.append(made if all(a.end <= b.start for a, b in pairwise(made)) else spans)
    return given


def wnut(data: Path, folder: Path, seed: int) -> Case:
    from cleanlab.token_classification.rank import get_label_quality_scores

    sources = [conll.read(path, Reading()) for path in sorted((data / "wnut17").iterdir())]
    texts = [
        t
        for s in sources
        if isinstance(s.inputs, Texts)
        for t in s.inputs.texts(np.arange(len(s.ids)))
    ]
    truth = [spans_in(label) or [] for source in sources for label in source.labels]
    given = _planted(texts, truth, np.random.default_rng(seed))
    tags = [
        tags_of(own, Words.joined(t.split(" ")), "BIIB")
        for t, own in zip(texts, given, strict=True)
    ]
    rows = ({"tokens": text.split(" "), "tags": own} for text, own in zip(texts, tags, strict=True))
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    alone = Session.create(folder / "alone", {"train": {"source": str(folder / "t.jsonl")}})
    chances, names = token_chances(alone.signals, "train", "train")
    np.savez(folder / "probs.npz", probs=chances, classes=names)
    options: dict[str, Any] = {"train_predictions": folder / "probs.npz", "embedder": "none"}
    made = Project.create(folder / "p", folder / "t.jsonl", **options)
    numbers = [list(map(names.index, own)) for own in tags]
    theirs = get_label_quality_scores(
        numbers, np.split(chances, np.cumsum(list(map(len, tags)))[:-1])
    )
    wrong = np.array([text_of(a) != text_of(b) for a, b in zip(given, truth, strict=True)])
    return Case(made, truth, wrong, -np.asarray(theirs[0]))


def measured(case: Case) -> dict[str, float]:
    """Live, the items count in the order in which they were answered, and then as last ranked."""
    queue, seen = case.project.queue("faults"), list[int]()
    first = order = queue.ranking()["id"].astype(int).tolist()
    for _ in range(min(BATCHES, len(first) // 400)):
        seen += order[:200]
        queue.record({str(row): case.truth[row] for row in order[:200]}, "simulation")
        order = queue.ranking()["id"].astype(int).tolist()
    orders = {"dlprio, first": first, "dlprio, live": seen + order}
    scores = {name: -np.argsort(each) for name, each in orders.items()} | {
        "cleanlab": case.cleanlab
    }
    found = {name: average_precision_score(case.wrong, each) for name, each in scores.items()}
    return {"wrong": case.wrong.mean()} | found


CASES: dict[str, Callable[[Path, Path, int], Case]] = {
    "goemotions": goemotions,
    "redv2": redv2,
    "wnut": wnut,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    for name in arguments.cases:
        rows = []
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(measured(CASES[name](arguments.data, Path(scratch), seed)))
            print(name, seed, {key: round(float(v), 3) for key, v in rows[-1].items()}, flush=True)
        print(pd.DataFrame(rows).mean().round(3).to_string())


if __name__ == "__main__":
    main()
