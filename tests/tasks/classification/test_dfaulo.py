import shutil
from types import SimpleNamespace

import numpy as np

import dlprio_core as dp
from dlprio_core.core.answers import Answers, Said
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.core.settings import Settings
from dlprio_core.ranking import dfaulo
from dlprio_core.ranking.contract import Evidence
from dlprio_core.session import Session
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import LAYERS, MUTANTS, Mutant
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.classification.labels import ClassLabels
from dlprio_core.tasks.classification.rankers.explain import explain_faults
from dlprio_core.tasks.classification.rankers.mutant_support import describe_items
from tests.samples import CLASSES


def evidence_of(signals, given, answers=None, **changes):
    answers = answers or Answers.of(given.only(np.zeros(len(given), bool)))
    return Evidence(signals, given, answers, explain_faults, Settings().changed(changes))


def test_fault_features_are_those_of_table_1():
    outputs = [np.array([[p, 1 - p]]) for p in (0.5, 0.25, 0.1, 0.8)]
    by_layer = {
        layer: Mutant(np.array([kept]), np.log(probs), -np.log(probs[:, 1]))
        for layer, probs, kept in zip(LAYERS, outputs[1:], (True, False, True), strict=True)
    }
    signals = {
        OUTPUTS: SimpleNamespace(scores=np.log(outputs[0])),
        LOSSES: -np.log([0.5]),
        MUTANTS: SimpleNamespace(by_layer=by_layer),
    }

    def features(**changes):
        evidence = evidence_of(signals, ClassLabels.of(np.array([1]), ["a", "b"]), **changes)
        return dfaulo._item_features(evidence, describe_items, np.array([0]))[0]

    expected = [1, 0, 1, 0, 1, *np.ravel(outputs), *-np.log([0.5, 0.75, 0.9, 0.2])]
    np.testing.assert_allclose(features(), expected, rtol=1e-6)
    ablated = [0, 0, 1, 0.5, 0.5, 0.1, 0.9, *-np.log([0.5, 0.9])]
    np.testing.assert_allclose(features(dfaulo={"mutants": ["hidden"]}), ablated, rtol=1e-6)


def test_susp_keeps_its_starting_rows_until_verdicts_hold_both_kinds(colours):
    queue = Session(colours).queue(FAULTS, method="dfaulo")
    signals = {signal: queue.signals.get(signal, "train") for signal in queue.ranker.requires}
    given, said = queue.given(), np.full(150, Said.NOTHING)

    def rows():
        evidence = evidence_of(signals, given, Answers(said, given.only(said == Said.LABEL)))
        faulty = dfaulo.susp_examples(evidence, describe_items, True)[1]
        return (~faulty).sum(), faulty.sum()

    assert rows() == (30, 30)
    said[:3] = [Said.UNUSABLE, Said.UNSURE, Said.UNSURE]
    assert rows()[1] == 31
    said[3] = Said.LABEL
    assert rows() == (1, 1)


def test_dfaulo_learns_from_verdicts_and_its_static_form_does_not(colours, tmp_path):
    project = dp.Project.open(shutil.copytree(colours, tmp_path / "copy"))
    queue, static = (project.queue("faults", method=m) for m in ("dfaulo", "dfaulo-static"))
    before = queue.ranking().set_index("id")["score"]
    queue.record({str(row): CLASSES[row % 3] for row in range(30)}, annotator="ana")
    assert sorted(map(int, queue.ranking()["id"][:12])) == list(range(30, 150, 10))
    after = static.ranking().set_index("id")["score"]
    assert (after == before[after.index]).all()
