"""The public face of a chain and of its traces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.traces.abstraction import Axes, Grid, check_grid
from dlprio_core.traces.dtmc import Coverage, Dtmc
from dlprio_core.traces.sequences import Sequences, similarities


@dataclass(frozen=True, eq=False)
class Trace:
    """One input's way through the chain, with an entry per step. The start is not among them."""

    points: FloatArray
    """(steps, k), on the principal axes."""
    cells: IntArray
    states: IntArray
    """-1 for a cell that was never profiled."""
    _codes: IntArray = field(repr=False)
    _grid: Grid = field(repr=False)

    def similarity(self, references: "Trace | Iterable[Trace]") -> tuple[float, float]:
        """Return SBTSim and TBTSim: the mean Jaccard index of the states, and of transitions."""
        others = _codes(references, self._grid)
        if not len(others):
            raise DlprioError("There are no references to compare the trace with.")
        by_state, by_transition = similarities(_codes(self, self._grid), others)[0].mean(axis=0)
        return float(by_state), float(by_transition)


def _codes(traces: Trace | Iterable[Trace], grid: Grid) -> Sequences:
    listed = list(traces) if isinstance(traces, Iterable) else [traces]
    if not all(isinstance(trace, Trace) for trace in listed):
        raise DlprioError("Give traces, as `chain.trace` returns them.")
    for other in {id(trace._grid): trace._grid for trace in listed}.values():
        if other.m != grid.m or not np.array_equal([other.low, other.high], [grid.low, grid.high]):
            raise DlprioError("These traces are from another chain, whose states differ.")
    return Sequences.of([trace._codes for trace in listed])


class Chain:
    """A recurrent model as a Markov chain. Get one from `profile`, or from `Project.chain`."""

    def __init__(self, dtmc: Dtmc, points: Callable[[Any], Sequences]) -> None:
        self._dtmc, self._points = dtmc, points

    @classmethod
    def profile(
        cls,
        model: Any,
        batches: Iterable[Any],
        k: int = 3,
        m: int = 10,
        *,
        layer: str = "",
        states: Callable[..., Any] | None = None,
    ) -> "Chain":
        """Profile a model on batches that can be read three times, such as a list or a DataLoader.

        A batch is the model's argument, or a tuple or dict of its arguments.
        """
        import torch

        from dlprio_core.traces.recording import Recorder

        check_grid(k, m)
        k, m = int(k), int(m)
        if isinstance(batches, Iterator | torch.Tensor):
            raise DlprioError(
                "Give the batches as a list or a DataLoader: they are read three times."
            )
        recorder = Recorder(model, layer, states)
        axes = Axes.fit((recorder.run(batch).values for batch in batches), k)
        if axes.directions.shape[1] < k:
            raise DlprioError(f"k is {k}, but the states are only {len(axes.centre)} wide.")

        def points(batch: Any) -> Sequences:
            return axes.points(recorder.run(batch))

        grid = Grid.over((points(batch).values for batch in batches), k, m)
        return cls(Dtmc.build(grid, (grid.traces(points(batch)) for batch in batches)), points)

    def states(self) -> pd.DataFrame:
        """List each `state`, its `cell` and its `visits`. State 0 is the start, with no cell."""
        dtmc = self._dtmc
        cells = [None, *map(tuple, dtmc.grid.decode(dtmc.codes[1:]).tolist())]
        visits = np.r_[dtmc.departures[0], dtmc.visits[1:]]
        return pd.DataFrame({"state": range(len(cells)), "cell": cells, "visits": visits})

    def transitions(self) -> pd.DataFrame:
        """List each transition's `source`, `target`, `count` and `probability`."""
        dtmc = self._dtmc
        ends = {"source": dtmc.sources, "target": dtmc.targets}
        return pd.DataFrame({**ends, "count": dtmc.counts, "probability": dtmc.probabilities})

    def trace(self, batch: Any) -> list[Trace]:
        """Return a trace for each input of the batch."""
        points, grid = self._points(batch), self._dtmc.grid
        if not np.isfinite(points.values).all():
            raise DlprioError("Some hidden states are not numbers. Is there a NaN in the batch?")
        traces = grid.traces(points)
        states = self._dtmc.states_of(traces)
        return [
            Trace(points[row][:, : grid.k], grid.cells(points[row]), states[row], traces[row], grid)
            for row in range(len(points))
        ]

    def coverage(self, traces: Trace | Iterable[Trace], boundary: int = 1) -> dict[str, float]:
        """Return the shares `bscov`, `wscov`, `btcov`, `wtcov`, and `boundary` (that deep)."""
        if not isinstance(boundary, int) or boundary < 1:
            raise DlprioError(f"`boundary` is {boundary!r}, but must be a whole number of steps.")
        covered = Coverage(self._dtmc).add(_codes(traces, self._dtmc.grid))
        return covered.shares_and_boundary(boundary)

    def export_prism(self, out: str | Path) -> list[Path]:
        """Write OUT.tra, OUT.sta and OUT.lab, for `prism -importmodel OUT.tra,sta,lab -dtmc`."""
        place = Path(out).expanduser()
        stem = str(place / "chain" if place.is_dir() else place).removesuffix(".tra")
        files = {Path(stem + suffix): text for suffix, text in self._dtmc.prism().items()}
        for path, text in files.items():
            write_atomically(path, text.encode())
        return list(files)
