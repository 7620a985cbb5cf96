"""What batches found, by the claims that they showed, and how many audit items that calls for."""

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers, Said
from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.core.settings import FIRST_AUDIT_SHARE
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts

RECENT, FEWEST = 100, 30
"""The yield is that of the last RECENT ranked items, once there are FEWEST."""
SHARES_BELOW = ((0.02, 0.8), (0.05, 0.5), (0.1, 0.25))
"""Under each yield, the share of a batch that is better spent on audit items."""


def _refuted(kind: QueueKind, answers: Answers, claims: Labels) -> BoolArray:
    """Mark the finds by the claims of their time. Any label refutes one whose class has gone."""
    against_any = answers.labels.present | (answers.dropped & kind.dropped_are_finds)
    return np.where(claims.present, kind.finds(answers, claims), against_any)


def _found_before_going(
    verdicts: SplitVerdicts, served: pd.DataFrame, kind: QueueKind, claims: Labels
) -> FloatArray:
    found, gone = np.full(len(served), np.nan), served[served["row"] < 0]
    if gone.empty:
        return found
    name = ["item_id", "input_hash"]
    said = verdicts.log[verdicts.log["row"] < 0].drop_duplicates(name, keep="last")
    place = pd.MultiIndex.from_frame(said[name]).get_indexer(pd.MultiIndex.from_frame(gone[name]))
    answers = verdicts.answers_in(said).take(place)
    finds = _refuted(kind, answers, claims.take(gone.index.to_numpy()))
    found[gone.index] = np.where(answers.open, np.nan, finds)
    return found


def served_items(
    store: Store, verdicts: SplitVerdicts, kind: QueueKind, last_batches: int = -1
) -> pd.DataFrame:
    """List every item of a queue's batches, as it was served and with these columns more.

    `row` is today's, or -1. An item that is `answered` is `judged` too, unless the answer says
    nothing of the claim; it is a `find` by the claim of its time, whatever has changed since.
    `gone_find` is 1 or 0 for an item that had such an answer before it went, and else NaN.
    `latest` marks an item's last serving.
    """
    served = store.query(
        "SELECT batch, selection, model_version, opened_at, position, item_id, input_hash, audit, "
        f"chance, draw_probability, {kind.claim} AS claim "
        "FROM served JOIN batches ON uid = batch WHERE batches.rowid IN "
        "(SELECT rowid FROM batches WHERE queue = ? AND split = ? ORDER BY rowid DESC LIMIT ?) "
        "ORDER BY batches.rowid, position",
        kind.name,
        verdicts.split.name,
        last_batches,
    ).astype({"position": int, "audit": bool, "chance": float, "draw_probability": float})
    rows = verdicts.split.locate(served["item_id"], served["input_hash"])
    said = np.where(verdicts.mended, Said.WRONG, verdicts.answers.said)
    served, answers = served.assign(row=rows), Answers(said, verdicts.answers.labels).take(rows)
    claims = labels_today(store, served["claim"], served["opened_at"], verdicts.given)
    finds = _refuted(kind, answers, claims)
    chosen = pd.Series(rows)[served["draw_probability"] > 0]  # not for a further opinion
    return served.assign(
        answered=~answers.missing & ~np.isin(rows, verdicts.rows_in("disputed")),
        judged=answers.labels.present | finds,
        find=finds,
        gone_find=_found_before_going(verdicts, served, kind, claims),
        latest=served.index.isin(chosen.drop_duplicates(keep="last").index),
    )


def ranked_items(served: pd.DataFrame, model_version: str) -> pd.DataFrame:
    """Keep those that came from the top of the whole queue, under this model."""
    ours = (served["model_version"] == model_version) & (served["selection"] == "")
    return served[ours & served["latest"] & ~served["audit"] & (served["row"] >= 0)]


def audit_share(served: pd.DataFrame, model_version: str) -> float:
    """Raise the share as the ranking runs dry, since only audits can justify stopping."""
    ranked = ranked_items(served, model_version)
    recent = ranked["find"][ranked["judged"]].tail(RECENT)
    if len(recent) < FEWEST:
        return FIRST_AUDIT_SHARE
    shares = (share for below, share in SHARES_BELOW if recent.mean() < below)
    return next(shares, FIRST_AUDIT_SHARE)
