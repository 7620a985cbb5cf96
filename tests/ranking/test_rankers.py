import shutil

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.core.task import tasks
from dlprio_core.ranking.registry import rankers_of
from tests.samples import CLASSES

EVERY = [
    (kind.name, method)
    for kind in QUEUE_KINDS.values()
    for method in rankers_of(kind, tasks()["classification"])
]


@pytest.fixture
def project(colours, tmp_path):
    return dp.Project.open(shutil.copytree(colours, tmp_path / "copy"))


@pytest.mark.parametrize("answered", [0, 1, 12])
@pytest.mark.parametrize(("name", "method"), EVERY)
def test_every_ranker_keeps_the_contract(project, tmp_path, name, method, answered):
    queue = project.queue(name, method=method)
    answers = {str(row): CLASSES[row % 2] for row in range(answered)}
    queue.record(answers, annotator="ana")
    ranking = queue.ranking()
    count = 150 if name == "faults" else 60
    assert list(ranking) == ["id", "score", "predicted", "label", "suggested", "reason", "input"]
    assert sorted(ranking["id"], key=int) == [str(row) for row in range(answered, count)]
    assert np.isfinite(ranking["score"]).all()
    assert ranking["score"].is_monotonic_decreasing
    assert (ranking["suggested"] != ranking["label" if name == "faults" else "predicted"]).all()
    assert ranking["reason"].str.fullmatch(r"[^{}]+\.").all()
    shutil.rmtree(tmp_path / "copy" / "cache" / "rankings", ignore_errors=True)
    again = dp.Project.open(tmp_path / "copy").queue(name, method=method).ranking()
    pd.testing.assert_frame_equal(again, ranking)


def test_an_unavailable_method_says_why(small):
    with pytest.raises(dp.DlprioError, match=r"dfaulo is unavailable: .* outputs alone"):
        small.queue("faults", method="dfaulo")
    with pytest.raises(dp.DlprioError, match='Did you mean "deepgini"'):
        small.queue("failures", method="deepginni")
