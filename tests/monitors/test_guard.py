import io
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.monitors import reports
from dlprio_core.monitors.boxes import MonitorBoxes, outcomes
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.monitors.tried_input import read_tried, try_input
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import (
    AUDIO_NET,
    CLASSES,
    NET,
    POINT_NET,
    TEXT_NET,
    clustered,
    coloured,
    dotted,
    sentences,
    write_net,
    write_npz,
    write_tone,
)

LEFT_NET = NET.replace("nn.AdaptiveAvgPool2d(1)", "nn.AvgPool2d((8, 4), 8)")
"""It looks at the left half alone."""


def built(code):
    exec(code, names := {})
    return names["build"](), names


def halves(labels, seed):
    """The right half has a colour at random, so a mirror changes the class."""
    images = coloured(labels, seed)
    images[:, :, 4:] = coloured(np.random.default_rng(seed).integers(0, 3, len(labels)))[:, :, 4:]
    return images


POOL = halves(np.arange(90) % 3, 1)
POOL[:6, :, 3] = POOL[:6, :, 4:][:, :, 0] = [255, 0, 0]
POOL[:6, :, :3] = [10, 100, 0]  # green, until the red is shifted, blurred or dilated into view
BLACK = np.zeros_like(POOL[:1])


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("guard"), np.arange(240) % 3
    train = write_npz(folder / "t.npz", images=halves(labels, 0), labels=labels, classes=CLASSES)
    pool = write_npz(folder / "pool.npz", images=POOL)
    project = dp.Project.create(
        folder / "p", train, pool, write_net(folder, LEFT_NET), None, "none"
    )
    project._session.set({"relations": {"use": ["dilation", "sharpen"]}})
    project.scan()
    return folder / "p"


@pytest.fixture
def project(scanned, tmp_path):
    return dp.Project.open(shutil.copytree(scanned, tmp_path / "p"))


def guard_of(project, tmp_path, model=None, **options):
    return dp.Guard(
        project.export_guard(tmp_path / "guard"), model or built(LEFT_NET)[0], **options
    )


def test_calibration_finds_the_relation_that_does_not_hold(project):
    project._session.set({"relations": {"use": "auto"}})
    table = reports.relation_table(project._session.signals).set_index("relation")
    mirrored = built(LEFT_NET)[0].eval()(
        torch.tensor(halves(np.arange(240) % 3, 0)).permute(0, 3, 1, 2).flip(3) / 255
    )
    changed = (mirrored.argmax(1).numpy() != np.arange(240) % 3).mean()
    assert table["false_alarms"]["mirror"] == pytest.approx(changed, abs=1e-6) and changed > 0.5
    assert not table["in_force"]["mirror"] and table["in_force"].sum() == 4


def test_violations_lead_the_metamorphic_queue(project):
    ranking = project.queue("failures", "metamorphic").ranking()
    assert set(ranking["id"][:6]) == set("012345") and ranking["score"][6] < 1
    assert ranking["reason"][0].startswith("Its prediction changes under: ")
    (row, shown), *_ = reports.examples(project._session.signals, "dilation")
    assert (row, shown.prediction, shown.content[1:4]) == (0, "red", b"PNG")


@pytest.mark.parametrize("layer", ["logits", "features"])
def test_the_guard_says_the_same_of_any_form_of_input_from_any_thread(project, tmp_path, layer):
    project._session.set({"boxes": {"layer": layer}})
    model, signals = built(LEFT_NET)[0], project._session.signals
    guard, images = guard_of(project, tmp_path, model), np.r_[POOL, BLACK]
    broken = signals.get(VIOLATIONS, "pool").broken.any(axis=1)
    expected = ["uncertain"] * 6 + ["accept"] * 84 + ["reject"]
    with ThreadPoolExecutor(6) as threads:
        singly = list(threads.map(guard, map(Image.fromarray, images)))
    for results in (singly, guard(images), guard(torch.tensor(images).permute(0, 3, 1, 2) / 255)):
        assert [result.verdict for result in results] == expected
        assert [bool(result.broken) for result in results[:90]] == list(broken)
    assert singly[0].prediction == "green" and "outside its box" in singly[-1].reason
    pickle.dumps(model)  # its hooks hold nothing of the guard's


def test_a_violation_makes_an_accepted_input_uncertain(project, tmp_path):
    project._session.set({"boxes": {"enlargement": 100}})
    result = guard_of(project, tmp_path)(POOL[0])
    assert (result.verdict, result.reason[:29]) == ("uncertain", "Its prediction changes under:")
    assert guard_of(project, tmp_path, police=0)(POOL[0]).verdict == "accept"


def test_only_the_chosen_share_of_calls_is_policed(project, tmp_path):
    model, calls = built(LEFT_NET)[0], []
    model.register_forward_hook(lambda *_: calls.append(1))
    guard = guard_of(project, tmp_path, model, police=0.25)
    guard._random.seed(0)
    calls.clear()
    policed = sum(guard(POOL[9]).policed for _ in range(200))
    assert 30 < policed < 70 and len(calls) == 200 + 2 * policed


def test_flagged_inputs_load_as_a_pool(project, tmp_path):
    guard = guard_of(project, tmp_path, log=tmp_path / "flagged")
    with ThreadPoolExecutor(4) as threads:
        results, *_ = threads.map(guard, [images := np.r_[POOL, BLACK]] * 4)
    flagged = {images[k].tobytes() for k, found in enumerate(results) if found.verdict != "accept"}
    split = dp.Project.create(tmp_path / "q", pool=tmp_path / "flagged")._session.dataset.split(
        "pool"
    )
    assert sorted(split.inputs.open(row).tobytes() for row in range(len(split))) == sorted(flagged)
    assert not split.has_labels and "reject" in set(split.metadata["monitor"])
    guard_of(project, tmp_path, log=tmp_path / "few", most_logged=2)(POOL)
    assert len(list((tmp_path / "few").glob("*.png"))) == 2


def test_a_failing_log_or_relation_never_costs_the_prediction(project, tmp_path, caplog):
    failing = dp.Relation("failing", lambda image: 1 / 0)
    guard = guard_of(project, tmp_path, log=tmp_path / "log", relations=failing)
    shutil.rmtree(tmp_path / "log")
    (tmp_path / "log").touch()
    result = guard(POOL[0])
    assert (result.prediction, result.policed) == ("green", False) and "dilation" in result.broken
    assert "could not be policed" in caplog.text and "could not be logged" in caplog.text


@pytest.mark.slow
def test_a_guard_imports_neither_the_app_nor_the_store(project, tmp_path):
    assert main(["monitor", "export", str(tmp_path / "p")]) == 0
    script = (
        f"{LEFT_NET}\nimport sys, dlprio_core as dp\n"
        "guard = dp.Guard('p/guard.safetensors', build(), log='log')\n"
        "assert guard(torch.zeros(3, 8, 8)).verdict == 'reject'\n"
        "for name in ('streamlit', 'dlprio_core.review', 'dlprio_core.session'):\n"
        "    assert name not in sys.modules, name"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_own_relations_are_calibrated_and_must_be_brought_along(project, tmp_path):
    code = "import dlprio_core as dp\ndef flip(image): return image.transpose(1).resize((9, 9))\n"
    code += "OURS = [dp.Relation('upside down', flip)]"
    (tmp_path / "ours.py").write_text(code)
    project._session.set({"relations": {"use": "auto", "own": f"{tmp_path}/ours.py:OURS"}})
    table = reports.relation_table(project._session.signals).set_index("relation")
    assert table.loc["upside down", ["false_alarms", "in_force"]].tolist() == [0, True]
    with pytest.raises(dp.DlprioError, match=r"own relations \(upside down\)"):
        guard_of(project, tmp_path)
    exec(code, names := {})
    assert "upside down" not in guard_of(project, tmp_path, relations=names["OURS"])(POOL[0]).broken


def test_the_projects_resizing_and_scaling_go_with_the_guard(tmp_path):
    images, labels = coloured(np.arange(60) % 3, side=20), np.arange(60) % 3
    train = write_npz(tmp_path / "t.npz", images=images, labels=labels)
    model = write_net(tmp_path, LEFT_NET)
    project = dp.Project.create(
        tmp_path / "p", train, None, model, None, "none", size=8, mean=0.3, std=0.5
    )
    project._session.set({"boxes": {"enlargement": 0.01}})
    results = guard_of(project, tmp_path, police=0)(
        [*images[:30], *map(Image.fromarray, images[30:])]
    )
    logits = torch.tensor(project._session.signals.get(OUTPUTS, "train").scores)
    np.testing.assert_allclose([r.probabilities for r in results], logits.softmax(1), atol=1e-5)


def test_a_model_from_any_framework_is_guarded_by_its_outputs(tmp_path):
    (train, labels), (pool, _) = clustered(300, seed=1), clustered(100, seed=0)
    paths = (
        write_npz(tmp_path / "t.npz", labels=labels, **train),
        write_npz(tmp_path / "n.npz", **pool),
    )
    project = dp.Project.create(tmp_path / "p", *paths)
    guard = guard_of(project, tmp_path, lambda rows: pool["logits"][rows])
    assert [r.prediction for r in guard(np.arange(100))] == list(map(str, pool["logits"].argmax(1)))
    assert guard_of(project, tmp_path, lambda _: np.full((1, 4), np.nan))(0)[0].verdict == "reject"
    with pytest.raises(dp.DlprioError, match="has 3 outputs"):
        guard_of(project, tmp_path, lambda _: np.zeros((1, 3)))(0)


def test_text_is_guarded_and_logged(tmp_path):
    topics = ["food", "sport"] * 20
    train = write_npz(tmp_path / "t.npz", texts=sentences(topics), labels=topics)
    project = dp.Project.create(
        tmp_path / "p", train, None, write_net(tmp_path, TEXT_NET), None, "none"
    )
    project._session.set({"relations": {"use": ["lowercase"]}})
    model, names = built(TEXT_NET)
    with pytest.raises(dp.DlprioError, match=r"tokenizer.*`prepare`"):
        guard_of(project, tmp_path, model)

    guard = guard_of(project, tmp_path, model, prepare=names["tokenize"], log=tmp_path / "log")
    assert guard("soup GOAL TEAM").broken == ("lowercase",) and not guard(["goal team"])[0].broken
    again = dp.Project.create(tmp_path / "q", pool=tmp_path / "log")._session.dataset.split("pool")
    assert again.inputs.text(0) == "soup GOAL TEAM"


def test_audio_is_guarded(tmp_path):
    for k in range(12):
        write_tone(tmp_path / f"t/{('high', 'low')[k % 2]}/{k}.wav", (2000, 300)[k % 2] + 20 * k)
    model = write_net(tmp_path, AUDIO_NET)
    project = dp.Project.create(tmp_path / "p", tmp_path / "t", None, model, None, "none")
    project._session.set({"relations": {"use": ["speed", "gain"]}})
    guard = guard_of(project, tmp_path, built(AUDIO_NET)[0])
    near, far = (np.sin(2 * np.pi * hertz * np.arange(2000) / 8000) / 2 for hertz in (985, 300))
    assert [(r.prediction, r.broken) for r in guard([near, far])] == [
        ("low", ("speed",)),
        ("low", ()),
    ]
    assert guard(np.column_stack([2 * near, 0 * near])).broken == ("speed",)


def test_a_relation_or_setting_that_fails_leaves_the_queues_working(tmp_path, caplog):
    topics = ["food", "sport"] * 20
    texts = write_npz(tmp_path / "t.npz", texts=sentences(topics), labels=topics)
    model = write_net(tmp_path, TEXT_NET.replace(" if word in WORDS", ""))  # a closed vocabulary
    project = dp.Project.create(tmp_path / "p", texts, None, model, None, "none")
    project.scan()
    table = reports.relation_table(project._session.signals).set_index("relation")
    assert set(table.index[table["in_force"]]) == {"spacing", "repetition", "reordering"}
    assert "is not in list" in table["problem"]["typos"] and table["tried"]["lowercase"] == 0
    for wrong, said in (({"use": ["tipos"]}, 'mean "typos"'), ({"own": "no.py:R"}, "not exist")):
        project._session.set({"relations": wrong})
        project.scan()
        assert said in caplog.text


def test_one_logit_is_read_the_same_way_in_any_batch_and_a_softmax_is_noticed(
    project, tmp_path, caplog
):
    logits = np.linspace(-5, 5, 100)[:, None]
    train = write_npz(tmp_path / "t.npz", logits=logits, labels=(logits[:, 0] > 0).astype(int))
    (result,) = guard_of(dp.Project.create(tmp_path / "q", train), tmp_path, np.array)([[0.3]])
    assert result.prediction == "1"
    with_softmax = built(LEFT_NET)[0].append(torch.nn.Softmax(1)).eval()
    assert guard_of(project, tmp_path, with_softmax)(POOL[9]).verdict == "accept"
    assert "without its softmax" not in caplog.text  # its features are watched
    hidden = built(LEFT_NET)[0].eval()
    guard_of(project, tmp_path, lambda batch: hidden(batch).softmax(1))(POOL)
    assert "without its softmax" in caplog.text


def test_inputs_of_another_shape_are_fitted_or_refused(project, tmp_path):
    guard = guard_of(project, tmp_path)
    assert guard(Image.fromarray(POOL[7]).resize((30, 50))).prediction == CLASSES[7 % 3]
    with pytest.raises(dp.DlprioError, match="Give it as HWC"):
        guard(POOL[7].transpose(2, 0, 1))
    with pytest.raises(dp.DlprioError, match="typos is for text"):
        guard_of(project, tmp_path, relations=dp.relation("typos"))


def test_landmarks_are_guarded_by_equivariance(tmp_path):
    images, points = dotted(60)
    train = write_npz(tmp_path / "t.npz", images=images, targets=points)
    project = dp.Project.create(
        tmp_path / "p", train, None, write_net(tmp_path, POINT_NET), None, "none"
    )
    project._session.set({"relations": {"use": ["shift", "mirror"]}})
    sound = guard_of(project, tmp_path, built(POINT_NET)[0])(images[0])
    assert sound.verdict == "accept" and sound.prediction == pytest.approx(points[0], abs=0.4)
    assert not guard_of(project, tmp_path, built(POINT_NET)[0], relations=dp.relation("blur", 0.3))(
        images[0]
    ).broken
    darkened = dp.Relation("darkened", lambda image: image.point(lambda _: 0), np.allclose)
    policed = guard_of(project, tmp_path, built(POINT_NET)[0], relations=darkened)
    assert policed(images[0]).broken == ("darkened",)
    with pytest.raises(dp.DlprioError, match="guards another model"):
        guard_of(project, tmp_path, lambda batch: torch.ones(len(batch), 4))


def test_only_a_guards_file_is_loaded_or_replaced(project, tmp_path):
    for call in (project.export_guard, lambda path: dp.Guard(path, abs)):
        with pytest.raises(dp.DlprioError, match="not a guard's file"):
            call(tmp_path / "p/project.toml")


def test_table_one_and_the_dimensions_that_leave():
    counts = outcomes(np.array([2, 2, 2, 1, 0, 0]), np.array([1, 1, 0, 1, 0, 1], bool))
    assert counts == {"TP": 2, "FP": 1, "UP": 1, "UN": 0, "TN": 1, "FN": 1}
    low = np.array([[0.0, 0], [10, 10], [3, -2]])
    boxes = MonitorBoxes(low, low + 2, np.zeros(3, int), np.array([True, True, False]))
    box, beyond = boxes.nearest(np.array([3.5, -1]), 0)
    assert (box, list(beyond), boxes.nearest(low[0], 1)) == (0, [1.5, -1], None)


def test_a_tried_input_is_kept_with_its_follow_ups_until_that_is_damaged(project, tmp_path):
    signals, file = project._session.signals, tmp_path / "given.png"
    Image.fromarray(POOL[0]).save(file)
    assert read_tried(signals, file) is None
    try_input(signals, file)
    tried = read_tried(signals, file)
    assert np.array_equal(Image.open(io.BytesIO(tried.original.content)), POOL[0])
    assert tried.original.prediction.startswith("green (")
    assert tried.in_force == ["sharpen", "dilation"]
    assert "dilation" in [shown.title for shown in tried.follow_ups if shown.broken]
    assert (tried.boxes.verdict, CLASSES[tried.boxes.predicted]) == ("rejected", "green")
    next(signals.dataset.cache.glob("tries/*.json")).write_text("{}")
    assert read_tried(signals, file) is None
