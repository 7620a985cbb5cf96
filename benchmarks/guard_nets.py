"""The guard's text models, loadable as `guard_nets.py:name`."""

import re
import zlib

from torch import nn

BUCKETS, CLASSES = 8192, 37


def tokenize(text: str) -> list[int]:
    """Hash each word. 0 is left for padding."""
    return [1 + zlib.crc32(word.encode()) % BUCKETS for word in re.findall(r"\w+", text.lower())]


def words() -> nn.Module:
    """Classify the mean of a text's word vectors."""
    table = nn.EmbeddingBag(1 + BUCKETS, 64, padding_idx=0)
    nn.init.normal_(table.weight, std=0.1)
    return nn.Sequential(table, nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, CLASSES))


def head() -> nn.Module:
    """Classify MiniLM's vectors."""
    return nn.Linear(384, CLASSES)
