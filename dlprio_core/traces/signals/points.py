"""The principal axes of the hidden states, and every item's states on those axes."""

from collections.abc import Iterator

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, chunks
from dlprio_core.signals.array_file import ArrayFile
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.abstraction import Axes
from dlprio_core.traces.sequences import Sequences
from dlprio_core.traces.signals.base import OfTraces, profiled_rows

PART = 4096


class AxesSignal(OfTraces[Axes]):
    """There are at least three if the states allow, for drawing."""

    name = "axes"
    title = "principal axes of hidden states"
    value = Axes
    splits = ("train",)

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        from dlprio_core.traces.signals.tracer import Tracer

        rows, tracer = profiled_rows(signals), Tracer(signals)

        def states() -> Iterator[FloatArray]:
            size = max(tracer.size, 16)
            for index, part in enumerate(chunks(rows, size)):
                signals.progress("Profiling hidden states", index * size, len(rows))
                yield tracer.rows("train", part).values

        entry.put(**vars(Axes.fit(states(), max(signals.settings.traces.k, 3))))


class PointsSignal(OfTraces[Sequences]):
    """Each item's steps, on the principal axes."""

    name = "points"
    title = "hidden states"

    def load(self, signals: SignalStore, arrays: Arrays) -> Sequences:
        return Sequences(arrays["points"], np.asarray(arrays["ends"]))

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        from dlprio_core.traces.signals.tracer import Tracer

        axes, tracer = signals.get(AXES, "train"), Tracer(signals)
        count = len(signals.dataset.split(split))
        parts = list(chunks(np.arange(count), PART))
        for index, part in enumerate(parts):
            if entry.has(f"_lengths{index}"):
                continue
            traced = []
            for rows in chunks(part, max(tracer.size, 16)):
                signals.progress(f"Tracing {split}", int(rows[0]), count)
                traced.append(axes.points(tracer.rows(split, rows)))
            joined = Sequences.joined(traced)
            values = np.nan_to_num(joined.values)
            entry.put(**{f"_points{index}": values, f"_lengths{index}": joined.lengths})
        ends = np.cumsum(np.concatenate([entry.get(f"_lengths{k}") for k in range(len(parts))]))
        shape, done = (int(ends[-1]), axes.directions.shape[1]), 0
        points = ArrayFile.create(entry.folder / "points.npy", np.float32, shape)
        for index in range(len(parts)):
            block = entry.get(f"_points{index}")
            points.write(np.arange(done, done + len(block)), block)
            done += len(block)
        points.sync()
        entry.put(ends=ends)


AXES = AxesSignal()
POINTS = PointsSignal()
