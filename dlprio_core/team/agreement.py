"""How much each person does, and how far people agree."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.review.verdicts import SplitVerdicts

LONGEST_PAUSE = 300
"""Seconds between two answers that still count as work."""


def krippendorff_alpha(items: IntArray, answers: IntArray) -> float | None:
    """Measure agreement on nominal answers (Krippendorff 2011), given as two arrays (opinions,).

    None if no item has two opinions, or if all of those are the same answer.
    """
    opinions = pd.DataFrame({"item": items, "answer": answers})
    size = opinions.groupby("item")["item"].transform("size")
    opinions, size = opinions[size > 1], size[size > 1]
    alike = opinions.groupby(["item", "answer"])["item"].transform("size")
    count = len(opinions)
    by_chance = count**2 - np.square(opinions["answer"].value_counts()).sum()
    seen = ((size - alike) / (size - 1)).sum()
    return float(1 - (count - 1) * seen / by_chance) if by_chance else None


def _per_hour(times: FloatArray) -> float:
    """Count verdicts per hour, without pauses and those after one, which took an unknown while."""
    moments, counts = np.unique(times, return_counts=True)
    gaps = np.diff(moments)
    working = gaps < LONGEST_PAUSE
    seconds = gaps[working].sum()
    return float(3600 * counts[1:][working].sum() / seconds) if seconds >= 10 else np.nan


def opinions(splits: Sequence[SplitVerdicts]) -> pd.DataFrame:
    """List each person's current verdicts, with a number per `item`, and whether each `agrees`.

    Agreement is with the consensus, and is NaN unless that rests on somebody else too.
    """
    parts, offset = [], 0
    for verdicts in splits:
        current = verdicts.opinions
        rows, sure = current["row"].to_numpy(), current["said"] != Said.UNSURE
        settled = verdicts.decided[verdicts.decided["said"] != Said.UNSURE].set_index("row")["vote"]
        consensus = settled.reindex(rows).to_numpy()
        compared = sure.groupby(rows).transform("sum") > 1
        compared &= sure & ~current["ruling"] & ~np.isnan(consensus)
        agrees = (current["vote"] == consensus).astype(float).where(compared)
        parts.append(current.assign(item=rows + offset, agrees=agrees, unsure=~sure))
        offset += len(verdicts.split)
    return pd.concat(parts, ignore_index=True).astype({"at": float})


def team_alpha(said: pd.DataFrame) -> tuple[float | None, int]:
    """Return the alpha and its count of items. Rulings are not independent, and stay out."""
    votes = said[~said["unsure"] & ~said["ruling"]]
    alpha = krippendorff_alpha(votes["item"].to_numpy(), votes["vote"].to_numpy())
    return alpha, int((votes["item"].value_counts() > 1).sum())


def people(said: pd.DataFrame) -> pd.DataFrame:
    """Return a row per annotator, with their pace and their agreement."""
    since, rows = time.time() - 86_400, []
    for name, own in said.groupby("annotator"):
        by_hand = own["at"][(own["origin"] == "person") & own["batch"].notna()].to_numpy()
        counts = len(own), int((own["at"] > since).sum()), _per_hour(by_hand)
        shares = own["unsure"].mean(), own["agrees"].mean(), int(own["agrees"].count())
        rows.append((name, *counts, *shares))
    columns = ["name", "verdicts", "last_day", "per_hour", "unsure", "agreement", "compared"]
    return pd.DataFrame(rows, columns=columns)
