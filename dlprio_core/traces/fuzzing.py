"""Coverage-guided testing: mutate tests, and keep those that reach new parts of the chain."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.traces import mutations
from dlprio_core.traces.dtmc import Coverage, Dtmc
from dlprio_core.traces.mutations import Test
from dlprio_core.traces.sequences import Sequences

Guide = Literal["states", "transitions", "none"]
Run = Callable[[Sequence[Any]], tuple[IntArray, Sequences]]
"""Inputs in; their predicted classes and their traces of codes out."""
KINDS_PER_BATCH = 6
EXPLORING = 0.15
"""The share of parents that are seeds, from which new lineages start."""
QUEUE_BYTES, LONGEST_QUEUE = 2**29, 20_000
UNGUIDED_SHARE = 0.01


def _bytes(given: Any) -> bytes:
    return given.encode(errors="replace") if isinstance(given, str) else given.tobytes()


class Fuzzer:
    """Generates tests. One whose prediction differs from its seed's is kept, but covers nothing."""

    def __init__(
        self, chain: Dtmc, run: Run, seeds: Sequence[Any], modality: str, guide: Guide, seed: int
    ) -> None:
        self.chain, self.run, self.modality, self.guide = chain, run, modality, guide
        self.seeds, self.generator = seeds, np.random.default_rng(seed)
        self.labels, traces = run(seeds)
        self.coverage, self.calls = Coverage(chain).add(traces), len(seeds)
        self.queue = [Test(given, given, index) for index, given in enumerate(seeds)]
        self._states = chain.states_of(traces)
        self._tries = np.zeros(len(seeds))
        self._room = min(LONGEST_QUEUE, QUEUE_BYTES // (2 * max(len(_bytes(s)) for s in seeds) + 1))
        self.distinct: set[bytes] = set()
        self.nearest: dict[tuple[int, int], tuple[float, Test]] = {}
        """For each seed and wrong class, the test that is nearest to the seed."""

    def _promise(self) -> FloatArray:
        """Weigh each test by how far it passes states with ways out that nobody has taken."""
        chain, states = self.chain, self._states
        done = self.coverage.transitions
        done = self.coverage.states[chain.targets] if self.guide == "states" else done
        open_ways = np.r_[np.bincount(chain.sources[~done], minlength=len(chain.codes)), 0]
        crowd = np.bincount(states.values % len(open_ways), minlength=len(open_ways))
        per_visit = open_ways / np.maximum(crowd, 1)
        worth = np.bincount(states.owners, per_visit[states.values], len(states))
        return (worth + 1e-3 * worth.mean() + 1e-12) / np.sqrt(1 + self._tries)

    def _parents(self, count: int) -> IntArray:
        weights = np.ones(len(self.queue)) if self.guide == "none" else self._promise()
        chosen = self.generator.choice(len(weights), count, p=weights / weights.sum())
        fresh = self.generator.integers(len(self.seeds), size=count)
        chosen = np.where(self.generator.random(count) < EXPLORING, fresh, chosen)
        np.add.at(self._tries, chosen, 1)
        return chosen

    def _keep_differing(self, test: Test, predicted: int) -> None:
        self.distinct.add(hashlib.blake2b(_bytes(test.given), digest_size=8).digest())
        far = mutations.distance(test.given, self.seeds[test.seed], self.modality)
        key = test.seed, predicted
        if key not in self.nearest or far < self.nearest[key][0]:
            self.nearest[key] = far, self._own(test)

    def _own(self, test: Test) -> Test:
        """Copy a test's arrays, since a view would keep its whole batch in memory."""
        if self.modality == "text":
            return test
        anchor = test.anchor if test.anchor.base is None else test.anchor.copy()
        return replace(test, given=test.given.copy(), anchor=anchor)

    def _worth_keeping(self, traces: Sequences) -> IntArray:
        """Choose the first test to reach each new state or transition."""
        if self.guide == "none":
            return np.flatnonzero(self.generator.random(len(traces)) < UNGUIDED_SHARE)
        states, moves = self.chain.walk(traces)
        reached = states if self.guide == "states" else moves
        done = self.coverage.states if self.guide == "states" else self.coverage.transitions
        new = np.flatnonzero((reached >= 0) & ~done[reached])
        return np.unique(traces.owners[new[np.unique(reached[new], return_index=True)[1]]])

    def step(self, size: int) -> None:
        """Run at most `size` new tests through the model, as one batch."""
        children = []
        for group in np.array_split(self._parents(size), min(size, KINDS_PER_BATCH)):
            parents = [self.queue[index] for index in dict.fromkeys(group.tolist())]
            children += mutations.mutate(parents, self.modality, self.generator)
        if not children:
            return
        predicted, traces = self.run([child.given for child in children])
        self.calls += len(children)
        same = predicted == self.labels[[child.seed for child in children]]
        for index in np.flatnonzero(~same).tolist():
            self._keep_differing(children[index], int(predicted[index]))
        passed = np.flatnonzero(same)
        traces = traces.take(passed)
        kept = self._worth_keeping(traces)[: max(0, self._room - len(self.queue))]
        self.coverage.add(traces)
        if len(kept):
            self.queue += [self._own(children[index]) for index in passed[kept]]
            self._states = Sequences.joined([self._states, self.chain.states_of(traces.take(kept))])
            self._tries = np.r_[self._tries, np.zeros(len(kept))]

    def progress(self) -> dict[str, float]:
        """Return a row of `dlprio traces fuzz`, whose columns are documented."""
        differing = {"finds": len(self.distinct), "pairs": len(self.nearest)}
        return {"calls": self.calls, **self.coverage.shares(), "tests": len(self.queue)} | differing
