"""From opinions to one answer per item: who has won, and where to ask again."""

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers, Said
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import TeamSettings

CLEAR_LEAD = 2


def first_asked(team: TeamSettings) -> int:
    """Return how many opinions an item is sure to need."""
    return max(1, team.quorum) if team.adaptive else team.overlap


def with_votes(opinions: pd.DataFrame, answers: Answers, given: Labels) -> pd.DataFrame:
    """Add what `tally` needs. Opinions that agree share a `vote`, which is for some `verdict`.

    WRONG sides with the first correction of its item.
    """
    rows, advisory = opinions["row"].to_numpy(), ~opinions["ruling"].to_numpy()
    camps = answers.labels.camps(given, rows)
    votes: IntArray = np.where(answers.labels.present, camps, answers.said)
    verdicts = opinions.index.to_numpy(copy=True)
    wrong = np.flatnonzero((answers.said == Said.WRONG) & advisory)
    if len(wrong):
        corrections = np.flatnonzero(answers.labels.differs(given) & advisory)
        first = pd.Series(corrections).groupby(rows[corrections]).first()
        wrong = wrong[np.isin(rows[wrong], first.index)]
        sided = first[rows[wrong]].to_numpy()
        votes[wrong], verdicts[wrong] = votes[sided], verdicts[sided]
    return opinions.assign(vote=votes, verdict=verdicts, imported=opinions["origin"] == "imported")


def _count(opinions: pd.DataFrame) -> pd.DataFrame:
    """Count for each row the opinions `given`, and the votes of the `top` and `second` answers.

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
    votes.loc[votes["vote"] == Said.UNSURE, "top"] = 0
    votes = votes.sort_values(["top", "first"], ascending=[False, True])
    place = votes.groupby("row").cumcount()
    count = votes[place == 0].set_index("row").sort_index()
    second = votes[place == 1].set_index("row")["top"].reindex(count.index, fill_value=0)
    return count.assign(given=given, second=second)


def tally(opinions: pd.DataFrame, team: TeamSettings) -> pd.DataFrame:
    """List each row that has opinions: its `state`, its `verdict`, and how many more are `wanted`.

    `opinions` have a rising index, and `row`, `vote`, the `verdict` that it is for, `ruling`,
    `imported`, and whether the ranker had `foreseen` it. That can spare an opinion, but is no vote.
    The state is "pending", "settled", "disputed" or "unsure"; or "ruled" by an engineer.
    """
    count = _count(opinions)
    top, lead = count["top"], count["top"] - count["second"]
    left = (team.overlap - count["given"]).clip(lower=0)
    needed = team.quorum or min(2, team.overlap)
    agreed, wanted = (top >= needed) & (lead > 0), left
    if team.adaptive:
        alone = (count["given"] == 1) & count["foreseen"] & (not team.quorum)
        clear = alone | (agreed & ((lead > left) | (lead >= CLEAR_LEAD) | (team.quorum > 0)))
        agreed |= alone
        out_of_reach = top + left < needed
        wanted = (needed - top).clip(1, None).clip(None, left).mask(clear | out_of_reach, 0)
    cases = [wanted > 0, top == 0, agreed | (team.ties == "first")]
    state = np.select(cases, ["pending", "unsure", "settled"], "disputed").astype(object)
    result = count[["verdict"]].assign(state=state, wanted=wanted)
    if team.overlap == 1:  # between a file and a person, the later one is a correction
        sure = opinions[opinions["vote"] != Said.UNSURE].groupby("row")
        latest = sure["verdict"].last()[sure["imported"].nunique() > 1]
        latest = latest[lead[latest.index] == 0]
        result.loc[latest.index, "verdict"], result.loc[latest.index, "state"] = latest, "settled"
    rulings = opinions[opinions["ruling"]].drop_duplicates("row", keep="last")
    result.loc[rulings["row"], "verdict"] = rulings.index.to_numpy()
    result.loc[rulings["row"], ["state", "wanted"]] = ["ruled", 0]
    return result
