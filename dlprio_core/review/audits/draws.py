"""Storing the frame of each audit, so that it still holds when items come and go."""

import zlib
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.data.split import Split
from dlprio_core.review.audits.estimator import Frame
from dlprio_core.review.storage.store import Store


def save(store: Store, batch: str, split: Split, rows: IntArray, frame: Frame) -> None:
    members = np.zeros(len(split), bool)
    members[rows] = True
    bits = zlib.compress(np.packbits(members).tobytes())
    key = split.roster.population
    with store.transaction():
        if not store.rows("SELECT 1 FROM populations WHERE key = ?", key):
            fingerprints = split.fingerprints.astype("<i8").tobytes()
            store.write("INSERT INTO populations VALUES (?, ?)", key, fingerprints)
        store.write(
            "INSERT INTO draws VALUES (?, ?, ?, ?, ?, ?, ?)", batch, key, bits, *astuple(frame)
        )


def load(store: Store, queue: str, split: Split) -> Iterator[tuple[str, Frame, BoolArray]]:
    """Yield in order each audited batch's uid, its frame, and today's items that were in it."""
    draws = store.query(
        "SELECT draws.* FROM draws JOIN batches ON uid = batch WHERE queue = ? AND split = ? "
        "ORDER BY draws.rowid",
        queue,
        split.name,
    )
    today: dict[str, IntArray] = {}
    for batch, population, bits, *facts in draws.itertuples(index=False):
        drawable = np.unpackbits(np.frombuffer(zlib.decompress(bits), np.uint8)).view(bool)
        if population == split.roster.population:
            yield batch, Frame(*facts), drawable[: len(split)]
            continue
        if population not in today:
            stored = store.query("SELECT fingerprints FROM populations WHERE key = ?", population)
            today[population] = split.rows_of(np.frombuffer(stored.iat[0, 0], "<i8"))
        rows, members = today[population], np.zeros(len(split), bool)
        members[rows[drawable[: len(rows)] & (rows >= 0)]] = True
        yield batch, Frame(*facts), members
