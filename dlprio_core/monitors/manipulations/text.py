"""Changes to one text. Any strength above 0 changes at least one place, if there is one."""

import math
import random
import re
import unicodedata
from collections.abc import Callable

WORD = re.compile(r"[^\W\d_]+")


def _edited(
    text: str, places: list[re.Match[str]], share: float, seed: int, edit: Callable[[str], str]
) -> str:
    chosen = random.Random(f"{seed}{text!r}").sample(places, math.ceil(share * len(places)))
    for place in sorted(chosen, key=lambda place: -place.start()):
        text = text[: place.start()] + edit(place[0]) + text[place.end() :]
    return text


def lowercase(text: str, strength: float, seed: int) -> str:
    places = [word for word in WORD.finditer(text) if word[0] != word[0].lower()]
    return _edited(text, places, strength, seed, str.lower)


def punctuation(text: str, strength: float, seed: int) -> str:
    """Drop marks. Those inside a word or a number, as in don't and 1.5, stay."""
    marks = re.finditer(r"(?<![A-Za-z0-9])[^\w\s]|[^\w\s](?![A-Za-z0-9])", text)
    places = [mark for mark in marks if unicodedata.category(mark[0]).startswith("P")]
    bare = _edited(text, places, strength, seed, lambda mark: "")
    return bare if bare.strip() else text


def spacing(text: str, strength: float, seed: int) -> str:
    return _edited(text, list(re.finditer(" ", text)), strength, seed, lambda space: 2 * space)


def typos(text: str, strength: float, seed: int) -> str:
    def swapped(word: str) -> str:
        at = random.Random(f"{seed}{word!r}").randrange(1, len(word) - 2)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

    places = [word for word in WORD.finditer(text) if len(word[0]) > 3]
    return _edited(text, places, strength, seed, swapped)


def repetition(text: str, strength: float, seed: int) -> str:
    return _edited(text, list(WORD.finditer(text)), strength, seed, lambda word: f"{word} {word}")


def reordering(text: str, strength: float, seed: int) -> str:
    pairs = list(re.finditer(f"{WORD.pattern} {WORD.pattern}", text))
    return _edited(text, pairs, strength, seed, lambda pair: " ".join(pair.split()[::-1]))
