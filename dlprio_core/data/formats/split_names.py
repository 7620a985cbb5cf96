"""Telling by their names that folders or shards are the splits of a data set."""

import re
from collections import defaultdict
from collections.abc import Iterable

SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
_SPLIT_WORDS = {*SPLIT_NAMES, "dev", "eval", "holdout"}
_HUB_SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}")


def words(name: str) -> list[str]:
    """Return a name's runs of letters, in lower case."""
    return re.findall(r"[^\W\d_]+", name.casefold())


def split_folders(names: Iterable[str]) -> list[str]:
    """Return the folders that differ only in the split that they name, as seg_train and seg_test.

    The classes "bullet train" and "test tube" differ in more.
    """
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if split := next((word for word in words(name) if word in _SPLIT_WORDS), None):
            alike[tuple(word for word in words(name) if word != split)][name] = split
    several = (group for group in alike.values() if len(set(group.values())) > 1)
    return sorted(name for group in several for name in group)


def shard_splits(stems: Iterable[str]) -> list[str]:
    """Return the splits that the names of these shards mention."""
    found: set[str] = set()
    for stem in stems:
        if numbered := _HUB_SHARD.match(stem):
            found.add(numbered[1])
        else:
            found.update([word for word in words(stem) if word in _SPLIT_WORDS][-1:])
    return sorted(found)
