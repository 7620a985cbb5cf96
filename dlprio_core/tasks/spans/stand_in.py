"""In place of a model: a linear head on each word's state in a text encoder, out of fold."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks
from dlprio_core.core.labels import Labels
from dlprio_core.numerics.probe import FOLDS
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.store import SignalStore
from dlprio_core.tasks.spans.candidates import Scheme, Slots, as_scores
from dlprio_core.tasks.spans.words import Sentences

MOST_OUTSIDE, MOST_INSIDE, STEPS = 40_000, 60_000, 60
"""Of the words that are learnt; and of the solver."""
SHAPE_WIDTH, SPELLING_WIDTH, STATE_LENGTH, C = 128, 2**14, 6.0, 1.0


def _shape(word: str) -> str:
    kinds = "".join(
        "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in word[:12]
    )
    return re.sub(r"(.)\1+", r"\1\1", kinds)[:3]


def _traits(sentences: Sentences, spelt: bool) -> Iterator[list[str]]:
    """Yield each word's shape and its neighbours'; and, if `spelt`, their letters."""
    for text, words in zip(sentences.texts, sentences.words, strict=True):
        padded = ["", *(text[start:end] for start, end in zip(*words, strict=True)), ""]
        shapes, lower = list(map(_shape, padded)), [word.casefold() for word in padded]
        for at in range(1, len(padded) - 1):
            traits = [f"{side}:{shapes[at + side]}" for side in (-1, 0, 1)]
            letters = [f"{side}={lower[at + side]}" for side in (-1, 0, 1)]
            yield (
                [*traits, *letters, f"<{lower[at][:3]}", f"{lower[at][-3:]}>"] if spelt else traits
            )


def _states(signals: SignalStore, split: str, sentences: Sentences) -> FloatArray:
    from dlprio_core.models.embedders import library_of
    from dlprio_core.models.loading import hub
    from dlprio_core.numerics.device import choose
    from dlprio_core.tasks.spans.windows import by_word

    name = library_of(encoder_of(signals.dataset).name)[1]
    net, tokenizer = hub.backbone(name, "text", choose(signals.device)), hub.tokenizer(name)
    net = net.get_encoder() if net.config.is_encoder_decoder else net
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    states: dict[int, FloatArray] = {}
    for rows in chunks(np.argsort(list(map(len, sentences.texts))), 32):
        signals.progress(f"Reading the words of {split}", len(states), len(sentences.texts))
        texts, words = (
            [every[row] for row in rows] for every in (sentences.texts, sentences.words)
        )
        found = by_word(net, tokenizer, lambda result: result.last_hidden_state, texts, words)
        states |= {row: own.astype(np.float16) for row, own in zip(rows, found, strict=True)}
    return np.concatenate([states[row] for row in range(len(states))])


class _Features:
    """Of all of a split's words. Without an encoder, those are their spellings."""

    def __init__(self, signals: SignalStore, split: str, has_encoder: bool) -> None:
        from sklearn.feature_extraction import FeatureHasher

        self.sentences = Sentences(signals.dataset.split(split))
        hasher = FeatureHasher(
            SHAPE_WIDTH if has_encoder else SPELLING_WIDTH, input_type="string", dtype=np.float32
        )
        self._traits = hasher.transform(_traits(self.sentences, not has_encoder))
        self._states = _states(signals, split, self.sentences) if has_encoder else None
        counts = [len(words.starts) for words in self.sentences.words]
        self.items = np.repeat(np.arange(len(counts)), counts)

    def of(self, words: IntArray) -> Any:
        if self._states is None:
            return self._traits[words]
        states = self._states[words].astype(np.float32)
        states *= STATE_LENGTH / np.linalg.norm(states, axis=1, keepdims=True).clip(1e-6)
        return np.hstack([states, self._traits[words].toarray()])


def _tag_numbers(sentences: Sentences, labels: Labels) -> IntArray:
    """Return 0 for O, and then two numbers for each class: its B and its I. -1 has no label."""
    parts = []
    for words, marks, is_labelled in zip(
        sentences.words, labels.values, labels.present, strict=True
    ):
        parts.append(numbers := np.full(len(words.starts), 0 if is_labelled else -1))
        for start, end, index in marks if is_labelled else ():
            own = words.touched(start, end)
            numbers[own] = 2 * index + 2
            numbers[own[:1]] -= 1
    return np.concatenate(parts)


def token_chances(signals: SignalStore, split: str, teacher: str) -> tuple[FloatArray, list[str]]:
    """Return the probabilities of all the split's words by tags, and those tags."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    dataset, generator = signals.dataset, np.random.default_rng(signals.settings.seed)
    has_encoder = (
        not signals.obstacle(EMBEDDINGS, teacher)
        and "embeddings" not in dataset.split(teacher).given
    )
    known = _Features(signals, teacher, has_encoder)
    asked = known if split == teacher else _Features(signals, split, has_encoder)
    tags = ["O", *(f"{prefix}-{name}" for name in dataset.classes for prefix in "BI")]
    numbers = _tag_numbers(known.sentences, dataset.labels(teacher))
    outside, inside = (
        generator.permutation(np.flatnonzero(own)) for own in (numbers == 0, numbers > 0)
    )
    taught = np.r_[outside[:MOST_OUTSIDE], inside[:MOST_INSIDE]]
    weights = np.where(
        numbers[taught] == 0, max(1, len(outside) / MOST_OUTSIDE), max(1, len(inside) / MOST_INSIDE)
    )
    folds = generator.permutation(len(known.sentences.texts))[known.items] % FOLDS
    chances = np.zeros((len(asked.items), len(tags)), np.float32)
    for fold in range(FOLDS) if asked is known else [-1]:
        signals.progress(f"Learning the labels, to predict {split}", max(fold, 0), FOLDS)
        kept = folds[taught] != fold
        words = np.flatnonzero(folds == fold) if fold >= 0 else np.arange(len(chances))
        if len(set(numbers[taught[kept]])) < 2:
            chances[words, 0] = 1
            continue
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            head = LogisticRegression(C=C if has_encoder else 3 * C, max_iter=STEPS)
            head.fit(known.of(taught[kept]), numbers[taught[kept]], weights[kept])
        for some in chunks(words, 20_000):
            chances[some[:, None], head.classes_] = head.predict_proba(asked.of(some))
    return chances, tags


def stand_in(signals: SignalStore, split: str, teacher: str) -> FloatArray:
    chances, tags = token_chances(signals, split, teacher)
    every = Sentences(signals.dataset.split(split)).words
    parts = np.split(chances, np.cumsum([len(words.starts) for words in every])[:-1])
    return as_scores(list(map(Slots(Scheme.of(tags)).of, parts, every)))
