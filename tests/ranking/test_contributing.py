import re
from pathlib import Path

from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.tasks.classification.rankers import QUEUES


def test_the_ranker_that_the_guide_adds_ranks_by_margin(small, monkeypatch):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    exec(re.search(r"```python\n(.*?)```", guide, re.S)[1], names := {})
    support = QUEUES[FAILURES]
    added = support._replace(rankers=[*support.rankers, names["RANKER"]])
    monkeypatch.setitem(QUEUES, FAILURES, added)
    assert list(small.queue("failures", "margin").ranking()["id"]) == ["c", "a", "d", "b"]
