"""What batches found, by the claims that they showed, and how many audit items that calls for."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.core.settings import FIRST_AUDIT_SHARE
from dlprio_core.data.targets import parse, value_code
from dlprio_core.ranking.contract import NO_ANSWER, is_open
from dlprio_core.review.changes.renaming import codes_today
from dlprio_core.review.findings import is_dropped
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import Ledger

RECENT, FEWEST = 100, 30
"""The yield is that of the last RECENT ranked items, once there are FEWEST."""
SHARES_BELOW = ((0.02, 0.8), (0.05, 0.5), (0.1, 0.25))
"""Under each yield, the share of a batch that is better spent on audit items."""


def _found(store: Store, ledger: Ledger, served: pd.DataFrame, classes: list[str]) -> BoolArray:
    """Mark the items whose answer differs from the claim that they were served with."""
    answers = served["answer"].to_numpy()
    if classes:
        return (answers >= 0) & (
            answers != codes_today(store, served["claim"], served["opened_at"], classes)
        )
    values = ledger.decided.set_index("row")["value"].reindex(served["row"])
    said = zip(answers.tolist(), values.tolist(), served["claim"].tolist(), strict=True)
    return np.array([a >= 0 and value_code(v, np.array(parse(c))) > 0 for a, v, c in said], bool)


def _found_before_going(
    store: Store, ledger: Ledger, served: pd.DataFrame, queue: str, classes: list[str]
) -> FloatArray:
    found, gone = np.full(len(served), np.nan), served[served["row"] < 0]
    if gone.empty or not classes:
        return found
    name = ["item_id", "input_hash"]
    said = ledger.log[ledger.log["row"] < 0].drop_duplicates(name, keep="last")
    answers = gone.merge(said, "left", name)["code"].fillna(NO_ANSWER).to_numpy(np.int64)
    differs = (answers >= 0) & (
        answers != codes_today(store, gone["claim"], gone["opened_at"], classes)
    )
    finds = differs | (is_dropped(answers) & (queue == "faults"))
    found[gone.index] = np.where(is_open(answers), np.nan, finds)
    return found


def served_items(
    store: Store, ledger: Ledger, queue: str, classes: list[str], last_batches: int = -1
) -> pd.DataFrame:
    """List every item of a queue's batches, as it was served and with these columns more.

    `row` is today's, or -1. An item that is `answered` is `judged` too, unless the answer says
    nothing of the claim; it is a `find` by the claim of its time, whatever has changed since.
    `gone_find` is 1 or 0 for an item that had such an answer before it went, and else NaN.
    `latest` marks an item's last serving.
    """
    served = store.query(
        "SELECT batch, selection, model_version, opened_at, position, item_id, input_hash, audit, "
        "chance, draw_probability, "
        "CASE queue WHEN 'faults' THEN label ELSE predicted END AS claim "
        "FROM served JOIN batches ON uid = batch WHERE batches.rowid IN "
        "(SELECT rowid FROM batches WHERE queue = ? AND split = ? ORDER BY rowid DESC LIMIT ?) "
        "ORDER BY batches.rowid, position",
        queue,
        ledger.split.name,
        last_batches,
    ).astype({"position": int, "audit": bool, "chance": float, "draw_probability": float})
    rows = ledger.split.locate(served["item_id"], served["input_hash"])
    answers = np.where(rows >= 0, ledger.answers[rows], NO_ANSWER)
    served = served.assign(row=rows, answer=answers)
    faulty = is_dropped(answers) & (queue == "faults")
    chosen = pd.Series(rows)[served["draw_probability"] > 0]  # not for a further opinion
    return served.assign(
        answered=(answers != NO_ANSWER) & ~np.isin(rows, ledger.rows_in("disputed")),
        judged=~is_open(answers) & ((answers >= 0) | faulty),
        find=_found(store, ledger, served, classes) | faulty,
        gone_find=_found_before_going(store, ledger, served, queue, classes),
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
