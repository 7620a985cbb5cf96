"""RAUC and P@K of every fault ranker and its rivals, replayed through the product's own queue.

python -m benchmarks.faults DATA [--cases NAME ...] [--seed N] [--ablation] [--no-mutants]
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import rivals
from benchmarks.fault_cases import CASES, Case
from benchmarks.reviewing import as_answers
from dlprio_core.core.answers import Answers, Said
from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.ranking.contract import Ranker
from dlprio_core.ranking.registry import ranker_named
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.mutants import LAYERS
from dlprio_core.simulation.metrics import precision_at_k, rauc
from dlprio_core.simulation.replay import replay
from dlprio_core.simulation.truth import Truth

SLIPS = 0.1


def careless(case: Case) -> Callable[[IntArray], Answers]:
    """Return an annotator whose slips pass a fault, or give a sound item any other answer."""
    given, generator = case.session.dataset.labels("train"), np.random.default_rng(0)
    labels, count = given.strata, max(2, len(given.classes))
    other = (labels + generator.integers(0, count, len(labels))) % count
    other = np.where(other == labels, Said.UNUSABLE, other if given.classes else Said.WRONG)
    wrong = np.where(case.answers == labels, other, labels)
    codes = np.where(generator.random(len(labels)) < SLIPS, wrong, case.answers)
    return as_answers(codes, given).take


def orders(case: Case, ablation: bool, mutants: bool) -> Iterator[tuple[str, BoolArray]]:
    """Whether each item, in each method's order, is a fault."""
    session = case.session
    session.set({"review": {"audit_share": 0}})
    session.scan(mutants=mutants and session.dataset.runs_model("train"))
    task, given = session.dataset.task, session.dataset.labels("train")
    truth = Truth(as_answers(case.answers, given), given)
    fused = ranker_named(task, FAULTS, "fused")

    def served(ranker: Ranker | str, slips: bool = False) -> BoolArray:
        chosen = ranker_named(task, FAULTS, ranker) if isinstance(ranker, str) else ranker
        annotate = careless(case) if slips else None
        budget = None if chosen.learns else 0
        return replay(session.queue(FAULTS), chosen, truth, budget, annotate).served

    if ablation:
        for layers in (*([layer] for layer in LAYERS), list(LAYERS)):
            session.set({"dfaulo": {"mutants": layers}})
            yield from (
                (f"{n}: {'+'.join(layers)}", served(n)) for n in ("dfaulo-static", "dfaulo")
            )
        return
    if not mutants:
        yield "fused, no mutants", served(replace(fused, optional=(COPIES,)))
        yield "the same, 10% wrong", served(replace(fused, optional=(COPIES,)), slips=True)
        if given.classes and not session.signals.obstacle(EMBEDDINGS, "train"):
            order = rivals.live_probe_order(session.signals, case.answers, 0)
            yield "cleanlab probe", FAULTS.finds(truth.answers, given)[order]
        return
    yield "fused", served(fused)
    yield "fused, 10% wrong", served(fused, slips=True)
    yield "loss", served("loss")
    if session.dataset.runs_model("train"):
        yield "fused, no mutants", served(replace(fused, optional=(COPIES,)))
        yield from ((name, served(name)) for name in ("dfaulo", "dfaulo-static"))
    for name, scores in rivals.scores(session.signals):
        yield name, FAULTS.finds(truth.answers, given)[np.argsort(-scores, kind="stable")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, choices=range(4), default=0)
    parser.add_argument("--ablation", action="store_true", help="DFauLo with each mutant alone")
    parser.add_argument("--no-mutants", action="store_true", help="only `fused` and the probe")
    arguments, table = parser.parse_args(), {}
    for name in arguments.cases:
        case = CASES[name](arguments.data, seed=arguments.seed)
        found = orders(case, arguments.ablation, not arguments.no_mutants)
        table[name] = {m: f"{rauc(finds):.3f} / {precision_at_k(finds):.3f}" for m, finds in found}
        print(name, table[name], file=sys.stderr)
    print(pd.DataFrame(table).fillna("-").T.to_csv(sep="|"))


if __name__ == "__main__":
    main()
