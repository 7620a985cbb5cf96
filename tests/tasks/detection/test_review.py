import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.detection.labels import as_boxes, text_of
from dlprio_core.tasks.detection.measures import average_precisions, errors
from dlprio_core.tasks.detection.task import detections_in
from tests.samples import write_net
from tests.tasks.detection import scenes
from tests.tasks.detection.scenes import GIVEN, TRUTH, WRONG, as_texts, labels_of


@pytest.fixture
def project(tmp_path):
    sources = {
        "train": scenes.write_coco(tmp_path),
        "train_predictions": scenes.write_results(tmp_path),
    }
    return dp.Project.create(tmp_path / "p", **sources, embedder="none")


@pytest.mark.parametrize("source", ["results", "lines", "model"])
def test_each_kind_of_error_comes_first_with_its_fix(source, tmp_path):
    predicted = {
        "results": {"train_predictions": scenes.write_results(tmp_path)},
        "lines": {"train_predictions": scenes.write_lines(tmp_path / "runs", TRUTH, " 0.9")},
        "model": {"model": write_net(tmp_path, scenes.DETECTOR)},
    }
    project = dp.Project.create(
        tmp_path / "p", scenes.write_coco(tmp_path), embedder="none", **predicted[source]
    )
    project.scan()
    first = project.queue("faults").ranking().head(4).set_index("id").sort_index()
    assert dict(first["suggested"]) == as_texts({name: TRUTH[name] for name in WRONG})
    starts = [
        "A lime may be missing",
        "There may be no red",
        "This lime may be a blue",
        "This red may be badly",
    ]
    assert all(map(str.startswith, first["reason"], starts))


def test_a_wrong_class_is_found_without_a_model(tmp_path):
    source = scenes.write_coco(tmp_path, TRUTH | {"2.png": WRONG["2.png"]})
    project = dp.Project.create(tmp_path / "p", source, embedder="none")
    project.scan()
    first = project.queue("faults").ranking().iloc[0]
    assert (first["id"], first["suggested"]) == ("2.png", text_of(TRUTH["2.png"]))


def test_verdicts_teach_it_that_small_objects_are_left_out_on_purpose(tmp_path):
    large, small = dp.Box("red", 10, 10, 90, 90), dp.Box("red", 150, 10, 158, 18)
    other = large._replace(x1=100, x2=180)
    given = {f"{n}.png": [large, small] if n % 2 else [large] for n in range(200)}
    unlabelled = {f"{n}.png": [large, small] for n in range(0, 60, 2)}
    missed = {f"{n}.png": [large, other] for n in range(60, 70, 2)}
    source = scenes.write_json(tmp_path / "a.json", scenes.coco_of(given))
    results = scenes.write_results(tmp_path, given | unlabelled | missed)
    queue = dp.Project.create(tmp_path / "p", source, train_predictions=results).queue("faults")
    before = queue.ranking().set_index("id")["score"]
    queue.record(
        {name: [large] for name in list(unlabelled)[:20]} | {"60.png": [large, other]}, "ana"
    )
    after = queue.ranking().set_index("id")["score"]
    assert after["58.png"] < 0.6 * before["58.png"] and after["62.png"] > before["62.png"]


def test_corrections_that_agree_are_merged_and_others_disputed(project, tmp_path):
    Session(tmp_path / "p").set({"team": {"overlap": 2}})
    queue, (kept, new) = project.queue("faults"), TRUTH["0.png"]
    queue.record({"0.png": [kept, new], "1.png": TRUTH["1.png"]}, "ana")
    queue.record({"0.png": [new._replace(x1=new.x1 + 4), kept], "1.png": GIVEN["1.png"]}, "ben")
    assert labels_of(project)["0.png"] == text_of([kept, new._replace(x1=new.x1 + 2)])
    first, second = TRUTH["5.png"]
    queue.record({"5.png": [first._replace(x1=first.x1 + 3), second]}, "ana")
    queue.record({"5.png": [first, second._replace(x1=second.x1 + 3)]}, "ben")
    assert [labels_of(project, "status")[name] for name in ("1.png", "5.png")] == ["disputed"] * 2


def test_the_fit_is_told_by_boxes_and_not_by_whole_images(project, tmp_path, capsys):
    # One given box is spurious, one has a wrong class, and one is badly placed.
    assert main(["scan", str(tmp_path / "p")]) == 0
    assert "labelled\n  Model: Finds 96.2% of 78 train boxes\n" in capsys.readouterr().err


def test_errors_are_counted_by_kind_and_class(project, tmp_path):
    project.queue("faults").record(TRUTH, "ana")
    queue = Session(tmp_path / "p").queue(FAULTS)
    table = errors(as_boxes(queue.claims()), as_boxes(queue.known().labels))
    assert table.to_dict("index") == {
        "red": {"Missing": 0, "Spurious": 1, "Wrong class": 0, "Badly placed": 1},
        "lime": {"Missing": 1, "Spurious": 0, "Wrong class": 1, "Badly placed": 0},
    }


def test_a_detectors_failures_are_ranked_and_counted(tmp_path, capsys):
    content = scenes.coco_of(TRUTH)
    results = [each | {"score": 0.97} for each in content["annotations"]]
    results[10]["score"] = 0.45
    results.append(results[20] | {"score": 0.55, "bbox": [0, 150, 9, 9]})
    results = [
        each
        | {
            "image_id": each["image_id"] - 10,
            "category_name": scenes.CLASSES[list(scenes.IDS.values()).index(each["category_id"])],
        }
        for each in results
    ]
    predictions = scenes.write_json(tmp_path / "r.json", results)
    project = dp.Project.create(
        tmp_path / "p",
        pool=scenes.draw(tmp_path / "new"),
        pool_predictions=predictions,
        embedder="none",
    )
    project.scan()
    first = project.queue("failures").ranking().head(2).set_index("id")
    assert dict(first["suggested"]) == as_texts({name: TRUTH[name] for name in ("5.png", "10.png")})
    project.queue("failures").record(TRUTH, "ana")
    assert project.accuracy().value == pytest.approx(38 / 40)
    assert main(["status", str(tmp_path / "p")]) == 0 and "Failures" in project.report().read_text()


def test_average_precision_is_that_of_pycocotools(tmp_path):
    content, generator = scenes.coco_of(TRUTH), np.random.default_rng(0)
    for each in content["annotations"]:
        each["iscrowd"] = 0
    results = [
        each
        | {
            "bbox": (each["bbox"] + generator.uniform(-4, 22, 4)).tolist(),
            "score": generator.uniform(0.1, 1),
        }
        for each in content["annotations"] * 2
    ]
    source, saved = (
        scenes.write_json(tmp_path / f"{i}.json", each) for i, each in enumerate((content, results))
    )
    dp.Project.create(tmp_path / "p", source, train_predictions=saved)
    session, truth = Session(tmp_path / "p"), COCO(source)
    given = as_boxes(session.dataset.labels("train")).flat
    ours = average_precisions(
        detections_in(session.signals.get(OUTPUTS, "train").scores),
        given,
        given.take(given.images < 0),
    )
    theirs = COCOeval(truth, truth.loadRes(str(saved)), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    assert list(ours.values()) == pytest.approx(
        theirs.eval["precision"][0, :, :, 0, -1].mean(axis=0)
    )
    assert 0.1 < ours[0] < 0.9


@pytest.mark.slow
def test_a_torchvision_detector_loads_with_its_own_number_of_classes(tmp_path):
    import torch
    from torchvision.models import get_model

    name = "ssdlite320_mobilenet_v3_large"
    torch.save(
        get_model(name, weights_backbone=None, num_classes=4).state_dict(), tmp_path / "w.pt"
    )
    source = scenes.write_yolo(tmp_path / "in")
    for image in list((source / "train/images").iterdir())[3:]:
        image.unlink()
    project = dp.Project.create(
        tmp_path / "p",
        source,
        model=f"torchvision:{name}",
        weights=tmp_path / "w.pt",
        embedder="none",
    )
    project.scan()
    found = detections_in(Session(tmp_path / "p").signals.get(OUTPUTS, "train").scores)
    assert set(found.images) == {0, 1, 2} and set(found.classes) <= {0, 1, 2}
    assert (found.corners.max(axis=0) <= [200, 160, 200, 160]).all()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([dp.Box("rad", 0, 0, 1, 1)], "red"),
        ([("red", 9, 9, 2, 2)], "Give corners"),
        ("red", r"give \[\]"),
    ],
)
def test_an_impossible_box_is_refused(project, answer, message):
    with pytest.raises(dp.DlprioError, match=message):
        project.queue("faults").record({"0.png": answer}, "ana")


def test_a_second_class_for_a_labelled_object_is_no_missing_box(tmp_path):
    guesses = TRUTH | {"0.png": [*TRUTH["0.png"], TRUTH["0.png"][0]._replace(label="blue")]}
    source, results = scenes.write_coco(tmp_path, TRUTH), scenes.write_results(tmp_path, guesses)
    queue = dp.Project.create(tmp_path / "p", source, train_predictions=results).queue("faults")
    assert not queue.ranking()["reason"].str.contains("missing").any()
