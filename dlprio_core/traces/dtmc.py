"""The discrete-time Markov chain over a grid's cells, and the coverage of it by tests."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray
from dlprio_core.traces.abstraction import Grid
from dlprio_core.traces.sequences import START, Sequences

CRITERIA = {"bscov": "BSCov", "wscov": "WSCov", "btcov": "BTCov", "wtcov": "WTCov"}


def _positions(known: IntArray, asked: IntArray) -> IntArray:
    """Return each value's position in a sorted array, or -1."""
    places = np.searchsorted(known, asked).clip(max=len(known) - 1)
    return np.where(known[places] == asked, places, -1)


@dataclass(frozen=True)
class Dtmc:
    """State 0 is the start, and the others are the profiled cells in order."""

    grid: Grid
    codes: IntArray
    sources: IntArray
    targets: IntArray
    counts: IntArray

    @classmethod
    def build(cls, grid: Grid, batches: Iterable[Sequences]) -> "Dtmc":
        """Count from traces of codes, holding one batch and each distinct transition once."""
        import pandas as pd

        total = None
        for traces in batches:
            seen = pd.DataFrame({"from": traces.before(), "to": traces.values}).value_counts()
            total = seen if total is None else pd.concat([total, seen]).groupby(level=[0, 1]).sum()
        assert total is not None
        total = total.sort_index()
        before, after = (total.index.get_level_values(level).to_numpy() for level in (0, 1))
        codes = np.unique(np.r_[START, after])
        sources, targets = _positions(codes, before), _positions(codes, after)
        return cls(grid, codes, sources, targets, total.to_numpy())

    def arrays(self) -> Arrays:
        own = {name: getattr(self, name) for name in ("codes", "sources", "targets", "counts")}
        return own | {"low": self.grid.low, "high": self.grid.high, "m": np.array([self.grid.m])}

    @classmethod
    def of(cls, arrays: Arrays) -> "Dtmc":
        grid = Grid(arrays["low"], arrays["high"], int(arrays["m"][0]))
        return cls(grid, *(arrays[name] for name in ("codes", "sources", "targets", "counts")))

    @cached_property
    def visits(self) -> IntArray:
        """0 for the start, which coverage leaves out."""
        return np.bincount(self.targets, self.counts, len(self.codes)).astype(np.int64)

    @cached_property
    def departures(self) -> IntArray:
        return np.bincount(self.sources, self.counts, len(self.codes)).astype(np.int64)

    @cached_property
    def probabilities(self) -> FloatArray:
        return self.counts / self.departures[self.sources]

    @cached_property
    def _pairs(self) -> IntArray:
        return self.sources * len(self.codes) + self.targets

    def states_of(self, traces: Sequences) -> Sequences:
        """Return each step's state, or -1 for one that was never profiled."""
        return traces.with_values(_positions(self.codes, traces.values))

    def walk(self, traces: Sequences) -> tuple[IntArray, IntArray]:
        """Return each step's state and the transition into it; -1 for one never profiled."""
        visited = self.states_of(traces)
        states, before = visited.values, visited.before(0)
        moves = _positions(self._pairs, before * len(self.codes) + states)
        return states, np.where((states >= 0) & (before >= 0), moves, -1)

    def rarity(self, traces: Sequences, profiled: IntArray | int = 0) -> FloatArray:
        """Return each trace's mean surprise per step, in nats. One that was `profiled` is left
        out of the counts by which it is judged."""
        states, moves = self.walk(traces)
        own = np.broadcast_to(profiled, len(traces))[traces.owners]
        before = traces.with_values(states).before(0)
        taken = np.where(moves >= 0, self.counts[moves] - own, 0).clip(0)
        left = np.where(before >= 0, self.departures[before] - own, 0).clip(0)
        return traces.means(-np.log((taken + 0.05) / (left + 2)))

    def prism(self) -> dict[str, str]:
        """Return PRISM's explicit files by suffix. A state that was never left gets a loop."""
        stuck = np.flatnonzero(self.departures == 0).tolist()
        columns = self.sources.tolist(), self.targets.tolist(), self.probabilities.tolist()
        moves = zip(*columns, strict=True)
        lines = [f"{a} {b} {p!r}" for a, b, p in sorted([*moves, *((s, s, 1.0) for s in stuck)])]
        names = ",".join(f"z{axis + 1}" for axis in range(self.grid.k))
        cells = np.vstack([np.full(self.grid.k, -1), self.grid.decode(self.codes[1:])]).tolist()
        states = [f"{state}:({','.join(map(str, cell))})" for state, cell in enumerate(cells)]
        files = {
            ".tra": [f"{len(self.codes)} {len(lines)}", *lines],
            ".sta": [f"({names})", *states],
            ".lab": ['0="init" 1="deadlock"', "0: 0", *(f"{state}: 1" for state in stuck)],
        }
        return {suffix: "\n".join(rows) + "\n" for suffix, rows in files.items()}


class Coverage:
    """What the tests added so far have visited."""

    def __init__(self, chain: Dtmc) -> None:
        self.chain, self.outside = chain, np.zeros(0, np.int64)
        self.states = np.zeros(len(chain.codes), bool)
        self.transitions = np.zeros(len(chain.counts), bool)

    def add(self, traces: Sequences) -> "Coverage":
        states, moves = self.chain.walk(traces)
        self.states[states[states >= 0]] = True
        self.transitions[moves[moves >= 0]] = True
        self.outside = np.union1d(self.outside, traces.values[states < 0])
        return self

    def shares(self) -> dict[str, float]:
        states, visits, counts = self.states[1:], self.chain.visits[1:], self.chain.counts
        return {
            "bscov": float(states.mean()),
            "wscov": float(visits[states].sum() / visits.sum()),
            "btcov": float(self.transitions.mean()),
            "wtcov": float(counts[self.transitions].sum() / counts.sum()),
        }

    def shares_and_boundary(self, steps: int) -> dict[str, float]:
        """Add the share visited of the unprofiled cells within `steps` of a profiled one."""
        around = self.chain.grid.around(self.chain.codes[1:], steps)
        return self.shares() | {"boundary": float(np.isin(around, self.outside).mean())}
