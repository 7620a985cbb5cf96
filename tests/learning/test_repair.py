import json

import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.learning.repair import last_repair
from dlprio_core.numerics.paired import paired_interval
from dlprio_core.session import Session
from tests.samples import CLASSES, NET, POINT_NET, coloured, dotted, write_net, write_npz

TRUTH = np.arange(90) % 3
MISLED = NET.replace("8 * torch.eye(3).flip(0)", "torch.tensor([[0, 4, 8], [0, 2, 0], [8, 0, 0]])")


def create(tmp_path, pool_labels=TRUTH[:31]):
    """Most green squares are labelled blue, as the model believes. The pool's last is a leak."""
    images = coloured(TRUTH)
    labels = np.where((TRUTH == 1) & (np.arange(90) > 20), 0, TRUTH)
    train = write_npz(tmp_path / "t.npz", images=images, labels=labels, classes=CLASSES)
    new = np.vstack([coloured(TRUTH[:30], seed=1), images[:1]])
    pool = write_npz(tmp_path / "pool.npz", images=new, labels=pool_labels)
    model = write_net(tmp_path, MISLED)
    project = dp.Project.create(tmp_path / "p", train, pool, model, embedder="none")
    Session(tmp_path / "p").set({"mutants": {"learning_rate": 0.02, "batch_size": 16}})
    return project


def correct(project):
    answers = {str(row): CLASSES[TRUTH[row]] for row in range(90)} | {"0": dp.UNUSABLE}
    project.queue("faults").record(answers, annotator="ana")


@pytest.mark.slow
def test_the_repair_beats_more_training_and_its_weights_load(tmp_path, capsys):
    correct(create(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    assert main(["repair", str(tmp_path / "p"), "--json"]) == 0
    (report,) = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("before", "control", "repaired")] == [0.6667, 0.6667, 1]
    counts = [report[key] for key in ("held_out", "leaks_left_out", "corrected", "dropped")]
    assert counts == [30, 1, 23, 1]
    assert 0 < report["gain_low"] < report["gain"] == 0.3333
    assert all(path.read_bytes() == content for path, content in before.items())
    session = Session(tmp_path / "p")
    session.configure({"model": {"weights": report["weights"]}})
    assert (session.queue(FAILURES).outputs().predicted == TRUTH[:31]).all()
    with pytest.raises(dp.DlprioError, match="overwrites nothing"):
        session.repair(out=report["weights"])


@pytest.mark.slow
def test_a_repair_knows_where_it_came_from_and_the_pools_verdicts_judge_its_model(tmp_path):
    project, session = create(tmp_path, np.full(31, -1)), Session(tmp_path / "p")
    correct(project)
    project.queue("failures").record({str(i): CLASSES[TRUTH[i]] for i in range(31)}, "ana")
    np.save(tmp_path / "truth.npy", TRUTH[:31])
    weights = session.repair(tmp_path / "truth.npy").weights
    assert last_repair(session.signals, session.store)[1] == ""
    project.queue("faults").record({"1": dp.UNUSABLE}, "ana")
    assert "the verdicts changed" in last_repair(session.signals, session.store)[1]
    session.configure({"model": {"weights": weights}})
    project.scan()
    assert "now uses the repaired model" in last_repair(session.signals, session.store)[1]
    assert project.accuracy().value == 1


@pytest.mark.slow
def test_ranked_verdicts_never_serve_as_held_out_labels(tmp_path):
    project, session = create(tmp_path, np.full(31, -1)), Session(tmp_path / "p")
    with pytest.raises(dp.DlprioError, match="Review Data faults first"):
        session.repair()
    correct(project)
    project.queue("failures").record({str(row): "red" for row in range(30)}, annotator="ana")
    with pytest.raises(dp.DlprioError, match="Verdicts cannot serve"):
        session.repair()
    np.save(tmp_path / "truth.npy", TRUTH[:31])
    assert session.repair(tmp_path / "truth.npy").repaired == 1


def test_outputs_alone_cannot_be_repaired(session):
    with pytest.raises(dp.DlprioError, match="needs the model and its inputs"):
        session.repair()


@pytest.mark.slow
def test_a_regression_is_judged_by_its_loss(tmp_path):
    (images, targets), (new, wanted) = dotted(40), dotted(20, seed=1)
    train = write_npz(tmp_path / "t.npz", images=images, targets=targets * [2, 1, 2, 1])
    pool = write_npz(tmp_path / "pool.npz", images=new, targets=wanted)
    project = dp.Project.create(tmp_path / "p", train, pool, write_net(tmp_path, POINT_NET))
    Session(tmp_path / "p").set({"embedder": {"name": "none"}})
    project.queue("faults").record({str(i): targets[i] for i in range(40)}, annotator="ana")
    result = Session(tmp_path / "p").repair()
    assert result.measure == "loss" and result.repaired < 0.05 < result.control
    assert result.gain == pytest.approx(result.control - result.repaired)


def test_the_interval_is_that_of_the_paired_differences():
    assert paired_interval(np.ones(20), np.ones(20))[2] == pytest.approx(
        1.96 * (2 / 21 / 22) ** 0.5
    )
    interval = paired_interval(np.array([3, 3, 1, 0]), np.array([2, 2, 1, 0]))
    assert interval == pytest.approx((0.5, 0.5 - 1.96 / 12**0.5, 0.5 + 1.96 / 12**0.5))
