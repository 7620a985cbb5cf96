"""From opinions to one answer per item: who has won, and where to ask again."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers, Said
from dlprio_core.core.arrays import BoolArray, IntArray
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


class _Count(NamedTuple):
    """The opinions on each row that has any, in the order of the rows."""

    rows: IntArray
    given: IntArray
    top: IntArray
    second: IntArray
    """The votes of the two leading answers. Among equals, the one that was given first leads."""
    verdict: IntArray
    """The latest verdict for the top answer."""
    foreseen: BoolArray
    """Whether the ranker had foreseen the first opinion."""

    @classmethod
    def of(cls, opinions: pd.DataFrame) -> "_Count":
        rows, votes = opinions["row"].to_numpy(np.int64), opinions["vote"].to_numpy(np.int64)
        # A camp is the opinions that give one answer on one row.
        keys = rows * len(rows) + pd.factorize(votes)[0]
        _, firsts, camps, sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        sizes[votes[firsts] == Said.UNSURE] = 0
        latest = np.zeros(len(firsts), np.int64)
        np.maximum.at(latest, camps, opinions["verdict"].to_numpy(np.int64))
        order = np.lexsort((firsts, -sizes, rows[firsts]))
        _, starts, rivals = np.unique(rows[firsts][order], return_index=True, return_counts=True)
        second = np.where(rivals > 1, np.r_[sizes[order], 0][starts + 1], 0)
        counted, earliest, given = np.unique(rows, return_index=True, return_counts=True)
        foreseen = opinions["foreseen"].to_numpy(bool)[earliest]
        return cls(counted, given, sizes[order[starts]], second, latest[order[starts]], foreseen)

    def places(self, opinions: pd.DataFrame) -> IntArray:
        return np.searchsorted(self.rows, opinions["row"].to_numpy(np.int64))


def tally(opinions: pd.DataFrame, team: TeamSettings) -> pd.DataFrame:
    """List each row that has opinions: its `state`, its `verdict`, and how many more are `wanted`.

    `opinions` have a rising index, and `row`, `vote`, the `verdict` that it is for, `ruling`,
    `imported`, and whether the ranker had `foreseen` it. That can spare an opinion, but is no vote.
    The state is "pending", "settled", "disputed" or "unsure"; or "ruled" by an engineer.
    """
    count = _Count.of(opinions)
    top, lead, verdict = count.top, count.top - count.second, count.verdict
    left = (team.overlap - count.given).clip(0)
    needed = team.quorum or min(2, team.overlap)
    agreed, wanted = (top >= needed) & (lead > 0), left
    if team.adaptive:
        alone = (count.given == 1) & count.foreseen & (not team.quorum)
        clear = alone | (agreed & ((lead > left) | (lead >= CLEAR_LEAD) | (team.quorum > 0)))
        agreed |= alone
        out_of_reach = top + left < needed
        wanted = np.where(clear | out_of_reach, 0, (needed - top).clip(1, left))
    cases = [wanted > 0, top == 0, agreed | (team.ties == "first")]
    state = np.select(cases, ["pending", "unsure", "settled"], "disputed").astype(object)
    if team.overlap == 1 and (lead == 0).any():
        later = _later_of_file_and_person(opinions[lead[count.places(opinions)] == 0])
        verdict[count.places(later)], state[count.places(later)] = later["verdict"], "settled"
    rulings = opinions[opinions["ruling"]].drop_duplicates("row", keep="last")
    ruled = count.places(rulings)
    verdict[ruled], state[ruled], wanted[ruled] = rulings.index, "ruled", 0
    return pd.DataFrame({"verdict": verdict, "state": state, "wanted": wanted}, count.rows)


def _later_of_file_and_person(opinions: pd.DataFrame) -> pd.DataFrame:
    """Return the last opinion on each row that has both kinds, since it is a correction."""
    sure = opinions[opinions["vote"] != Said.UNSURE]
    has_both = sure.groupby("row")["imported"].transform("nunique") > 1
    return sure[has_both].drop_duplicates("row", keep="last")
