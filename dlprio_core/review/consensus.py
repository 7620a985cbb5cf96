"""From opinions to one answer per item: who has won, and where to ask again."""

import numpy as np
import pandas as pd
from numpy.linalg import norm

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.settings import TeamSettings
from dlprio_core.data.targets import parse
from dlprio_core.ranking.contract import UNSURE_CODE, WRONG_CODE

CLEAR_LEAD = 2


def first_asked(team: TeamSettings) -> int:
    """How many opinions an item is sure to need."""
    return max(1, team.quorum) if team.adaptive else team.overlap


def value_votes(opinions: pd.DataFrame, targets: FloatArray) -> pd.DataFrame:
    """A regression's opinions, with a `vote` of its own for each correction that is unlike others.

    Two are alike if they are nearer to each other than half the smaller one's distance from the
    label. "Wrong" sides with the first correction.
    """
    votes, verdicts = opinions["vote"].copy(), opinions["verdict"].copy()
    changed = opinions[opinions["code"].isin((1, WRONG_CODE)) & ~opinions["ruling"]]
    for row, said in changed[changed["row"].duplicated(keep=False)].groupby("row"):
        corrections, camps = said[said["code"] == 1], list[FloatArray]()
        for index, text in corrections["value"].items():
            moved = np.array(parse(text)) - targets[row]
            camps.append(moved)
            alike = [2 * norm(moved - other) <= min(norm(moved), norm(other)) for other in camps]
            votes[index] = 1 + alike.index(True)
        if len(corrections):
            wrong = said.index[said["code"] == WRONG_CODE]
            votes[wrong], verdicts[wrong] = 1, corrections.index[0]
    return opinions.assign(vote=votes, verdict=verdicts)


def _count(opinions: pd.DataFrame) -> pd.DataFrame:
    """Per row: the opinions `given`, and the votes of the `top` answer and of the `second`.

    `verdict` is the latest for the top answer; among equals, that is the one that was given first.
    """
    votes = (
        opinions.assign(first=opinions.index)
        .groupby(["row", "vote"], as_index=False)
        .agg(
            top=("first", "size"),
            first=("first", "min"),
            verdict=("verdict", "max"),
            foreseen=("foreseen", "any"),
        )
    )
    given = votes.groupby("row")["top"].sum()
    votes.loc[votes["vote"] == UNSURE_CODE, "top"] = 0
    votes = votes.sort_values(["top", "first"], ascending=[False, True])
    place = votes.groupby("row").cumcount()
    count = votes[place == 0].set_index("row").sort_index()
    second = votes[place == 1].set_index("row")["top"].reindex(count.index, fill_value=0)
    return count.assign(given=given, second=second)


def tally(opinions: pd.DataFrame, team: TeamSettings) -> pd.DataFrame:
    """A line per row that has opinions: its `state`, its `verdict`, and how many are `wanted`.

    `opinions` have a rising index, and `row`, `vote`, the `verdict` that it is for, `ruling`,
    `imported`, and whether the ranker had `foreseen` it. That can spare an opinion, but is no vote.
    The state is "pending", "settled", "disputed" or "unsure"; or "ruled" by an engineer.
    """
    count = _count(opinions)
    top, lead = count["top"], count["top"] - count["second"]
    left, needed = (
        (team.overlap - count["given"]).clip(lower=0),
        team.quorum or min(2, team.overlap),
    )
    agreed, wanted = (top >= needed) & (lead > 0), left
    if team.adaptive:
        alone = (count["given"] == 1) & count["foreseen"] & (not team.quorum)
        clear = alone | (agreed & ((lead > left) | (lead >= CLEAR_LEAD) | (team.quorum > 0)))
        agreed |= alone
        wanted = (
            (needed - top).clip(1, None).clip(None, left).mask(clear | (top + left < needed), 0)
        )
    cases = [wanted > 0, top == 0, agreed | (team.ties == "first")]
    state = np.select(cases, ["pending", "unsure", "settled"], "disputed").astype(object)
    result = count[["verdict"]].assign(state=state, wanted=wanted)
    if team.overlap == 1:  # between a file and a person, the later one is a correction
        sure = opinions[opinions["vote"] != UNSURE_CODE].groupby("row")
        latest = sure["verdict"].last()[sure["imported"].nunique() > 1]
        latest = latest[lead[latest.index] == 0]
        result.loc[latest.index, "verdict"], result.loc[latest.index, "state"] = latest, "settled"
    rulings = opinions[opinions["ruling"]].drop_duplicates("row", keep="last")
    result.loc[rulings["row"], "verdict"] = rulings.index.to_numpy()
    result.loc[rulings["row"], ["state", "wanted"]] = ["ruled", 0]
    return result
