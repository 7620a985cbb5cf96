"""What a project's chain says: its size, its coverage, its detector, and of one trace."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.dtmc import Coverage
from dlprio_core.traces.sequences import Sequences, similarities
from dlprio_core.traces.signals.detection import COLUMNS, DETECTION
from dlprio_core.traces.signals.points import AXES, POINTS
from dlprio_core.traces.signals.state_chain import CHAIN, references_of
from dlprio_core.traces.traced_model import check_traceable, dtmc


def summary(signals: SignalStore) -> dict[str, Any]:
    chain = dtmc(signals)
    explained = signals.get(AXES, "train").explained[: chain.grid.k]
    return {
        "k": chain.grid.k,
        "m": chain.grid.m,
        "items": int(chain.departures[0]),
        "states": len(chain.codes) - 1,
        "transitions": len(chain.counts),
        "explained_variance": round(float(explained.sum()), 4),
    }


def coverage(signals: SignalStore, split: str, boundary: int = 1) -> dict[str, float]:
    covered = Coverage(chain := dtmc(signals))
    signals.dataset.split(split)  # if the project lacks it, this says which setting to give
    points = signals.get(POINTS, split)
    for _, part in points.parts(np.arange(len(points))):
        covered.add(chain.grid.traces(part))
    return covered.shares_and_boundary(boundary)


def detection_table(signals: SignalStore) -> pd.DataFrame:
    check_traceable(signals)
    detection = signals.get(DETECTION, "train")
    table = pd.DataFrame(detection.results, columns=COLUMNS)
    table.insert(0, "attack", detection.attacks)
    return table.astype(dict.fromkeys(("tried", "succeeded", "k", "m"), "Int64"))


@dataclass(frozen=True)
class Walk:
    """One item's trace, against the references of a class."""

    points: FloatArray
    states: IntArray
    probabilities: FloatArray
    """Of each step's transition; 0 for one that was never profiled."""
    references: Sequences
    company: FloatArray
    """For each step, the share of the references that ever visit its state."""
    similarity: tuple[float, float]

    @classmethod
    def of(cls, signals: SignalStore, split: str, row: int, label: int) -> "Walk":
        chain, own = dtmc(signals), signals.get(POINTS, split).take(np.array([row]))
        known, classes = references_of(signals)
        itself = signals.get(CHAIN, "train").references == (row if split == "train" else -1)
        known = known.take(np.flatnonzero((classes == label) & ~itself))
        trace, theirs = chain.grid.traces(own), chain.grid.traces(known)
        states, moves = chain.walk(trace)
        visits = (np.isin(trace.values, theirs[k]) for k in range(len(theirs)))
        company = sum(visits, np.zeros(len(states))) / max(len(theirs), 1)
        by_state, by_move = similarities(trace, theirs)[0].sum(axis=0) / max(len(theirs), 1)
        chances = np.where(moves >= 0, chain.probabilities[moves], 0)
        return cls(own.values, states, chances, known, company, (by_state, by_move))

    @property
    def parting(self) -> int | None:
        """The first step, from 0, into a state that no reference visits."""
        return next(iter(np.flatnonzero(self.company == 0).tolist()), None)
