"""Running a project's inputs through its model while the hidden states are recorded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlprio_core.core.arrays import FloatArray, IntArray, chunks
from dlprio_core.models.loading.code import load_function
from dlprio_core.monitors.running import form_of, raw_inputs
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.recording import Recorder, real_steps
from dlprio_core.traces.sequences import Sequences
from dlprio_core.traces.signals.base import states_code

PROBED = 6
"""So many items are traced both alone and together, to see whether a batch changes them."""
Traced = tuple[FloatArray, Sequences]
"""Some items' logits, and their hidden states."""


def _joined(parts: list[Traced]) -> Traced:
    if len(parts) == 1:
        return parts[0]
    logits, hidden = zip(*parts, strict=True)
    return np.vstack(logits), Sequences.joined(hidden)


class Tracer:
    def __init__(self, signals: SignalStore) -> None:
        self.signals = signals
        self.network, self.form = signals.model.network(), form_of(signals)
        code, train = states_code(signals.dataset), signals.dataset.split("train")
        layer = signals.settings.traces.layer
        self.recorder = Recorder(self.network.module, layer, load_function(code) if code else None)
        self.size = self.network.batch_size(train)
        rows = np.random.default_rng(0).permutation(len(train))[:PROBED]
        if not self._keeps_order(raw_inputs(signals, "train", rows)):
            self.size = 1

    def _keeps_order(self, raw: list[Any]) -> bool:
        """Check that the model neither sorts its batch nor pads it in a way that is unseen."""
        alone = [self.run([given])[1][0] for given in raw]
        for order in (range(len(raw)), range(len(raw))[::-1]):
            together = self.run([raw[index] for index in order])[1]
            for place, index in enumerate(order):
                own, there = alone[index], together[place]
                if own.shape != there.shape or not np.allclose(own, there, atol=5e-3):
                    return False
        return True

    def record(self, forward: Callable[[], Any], raw: Sequence[Any]) -> Traced:
        """Return the logits and hidden states of one forward pass, which is of these inputs."""
        with torch.no_grad(), self.recorder.recording() as kept:
            outputs = self.network.scores(forward(), len(raw))
        states, real = self.recorder.sequences(kept, len(raw))
        if self.network.length:
            real = real & self._sounding(raw, real.shape[1])
        return self.form.scores(outputs.float().cpu().numpy()), real_steps(states, real)

    def _sounding(self, clips: Sequence[Any], steps: int) -> Tensor:
        """Mark the steps before the exact silence that pads a clip to the model's length."""
        ends = [np.flatnonzero(clip).max(initial=0) / len(clip) for clip in clips]
        return torch.arange(steps) <= torch.tensor(ends)[:, None] * steps

    def run(self, raw: Sequence[Any]) -> Traced:
        return _joined(self.network.shrinking.each(self._run, raw))

    def _run(self, raw: Sequence[Any]) -> Traced:
        places, parts = [], []
        for part in chunks(np.arange(len(raw)), self.size):
            for rows, group in self.network.groups(self.network.prepared([raw[i] for i in part])):
                places.append(part[rows])
                forward = partial(self.network.run, group)
                parts.append(self.record(forward, [raw[index] for index in places[-1]]))
        logits, hidden = _joined(parts)
        if len(parts) == 1:
            return logits, hidden
        order = np.argsort(np.concatenate(places))
        return logits[order], hidden.take(order)

    def rows(self, split: str, rows: IntArray) -> Sequences:
        return self.run(raw_inputs(self.signals, split, rows))[1]
