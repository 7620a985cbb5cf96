"""Label Studio loads dlprio's tasks, and dlprio imports each of its exports."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import pytest

import dlprio_core as dp
from interop.conftest import TEXTS, TRUTH, labels_of, make_project
from tests.samples import CLASSES, write_images

EXPORTS = {"JSON": "full.json", "JSON_MIN": "min.json", "CSV": "flat.csv", "TSV": "flat.tsv"}
MANUAL = Path(__file__).parents[1] / "docs/exchange.md"


class Tasks:
    """A project in Label Studio, with the configuration that dlprio's manual gives."""

    def __init__(self, client: httpx.Client, modality: str) -> None:
        (config,) = re.findall(r"```xml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
        config = config.replace("Image", modality.title()).replace("image", modality)
        config = re.sub(
            "(<Choice .*?/>)+", "".join(f'<Choice value="{c}"/>' for c in CLASSES), config
        )
        self.client, self.modality = client, modality
        self.number = self.post("projects", json={"title": modality, "label_config": config})["id"]

    def post(self, path: str, **content: Any) -> Any:
        return self.client.post(f"/api/{path}", **content).raise_for_status().json()

    def load(self, file: Path) -> Any:
        return self.post(
            f"projects/{self.number}/import", files={"f": (file.name, file.read_bytes())}
        )

    def export(self, kind: str) -> bytes:
        query = {"exportType": kind, "download_all_tasks": "true"}
        response = self.client.get(f"/api/projects/{self.number}/export", params=query)
        return response.raise_for_status().content

    def all(self) -> list[dict[str, Any]]:
        return sorted(json.loads(self.export("JSON")), key=lambda task: task["id"])

    def answer(self, task: dict[str, Any], *choices: str, cancelled: bool = False) -> None:
        """Give a simulated answer."""
        result = {"from_name": "label", "to_name": self.modality, "type": "choices"}
        said = {"result": [result | {"value": {"choices": choices}}], "was_cancelled": cancelled}
        self.post(f"tasks/{task['id']}/annotations", json=said)


def each_export(tasks: Tasks, folder: Path) -> Iterator[tuple[dp.Project, Path]]:
    """Yield each of Label Studio's exports, with a copy of the project to import it into."""
    for kind, name in EXPORTS.items():
        (folder / name).write_bytes(tasks.export(kind))
        yield dp.Project.open(shutil.copytree(folder / "p", folder / kind)), folder / name


@pytest.mark.parametrize("kind", ["texts", "arrays", "files"])
@pytest.mark.parametrize("fingerprints", [True, False], ids=["fingerprints", "bare"])
def test_answers_reach_their_items_after_a_row_is_deleted(
    label_studio: httpx.Client, tmp_path: Path, kind: str, fingerprints: bool
) -> None:
    project = make_project(tmp_path, kind)
    (file,) = project.export(tmp_path / "tasks.json", "label-studio")
    if not fingerprints:
        file.write_text(re.sub(r',\s*"dlprio_fingerprint": "[^"]*"', "", file.read_text()))
    tasks = Tasks(label_studio, "text" if kind == "texts" else "image")
    loaded = tasks.load(file)
    assert loaded["task_count"] == loaded["prediction_count"] == len(TRUTH)
    ids = list(labels_of(project, tmp_path))
    by_row = {ids.index(task["data"]["dlprio_id"]): task for task in tasks.all()}
    for row in range(1, 9):
        tasks.answer(by_row[row], TRUTH[row])
    tasks.answer(by_row[9], "red", "green")
    tasks.answer(by_row[10], "red", cancelled=True)

    make_project(tmp_path, kind, first=1)
    for copy, answers in each_export(tasks, tmp_path):
        assert [copy.import_verdicts(answers) for _ in range(2)] == [9, 0]
        assert list(labels_of(copy, tmp_path).values()) == [*TRUTH[1:9], "", "blue", "blue"]


def test_it_serves_the_files_that_tasks_name(label_studio: httpx.Client, tmp_path: Path) -> None:
    tasks = Tasks(label_studio, "image")
    tasks.load(make_project(tmp_path, "files").export(tmp_path / "t.json", "label-studio")[0])
    tasks.post("storages/localfiles", json={"project": tasks.number, "path": str(tmp_path)})
    served = {t["data"]["dlprio_id"]: label_studio.get(t["data"]["image"]) for t in tasks.all()}
    assert len(served) == len(TRUTH)
    assert all(file.content == (tmp_path / name).read_bytes() for name, file in served.items())


@pytest.mark.parametrize("kind", ["texts", "files"])
def test_tasks_that_began_in_label_studio_are_found_by_text_or_file_name(
    label_studio: httpx.Client, tmp_path: Path, kind: str
) -> None:
    tasks = Tasks(label_studio, "text" if kind == "texts" else "image")
    if kind == "texts":
        make_project(tmp_path, kind)
        (tmp_path / "own.json").write_text(json.dumps([{"text": text} for text in TEXTS[:3]]))
        tasks.load(tmp_path / "own.json")
    else:
        names = ["x.png", "y.png", "z.png"]
        folder = write_images(tmp_path / "data/blue", names)
        dp.Project.create(tmp_path / "p", folder.parent, embedder="none", classes=CLASSES)
        for name in names:
            tasks.load(folder / name)
    for task, answer in zip(tasks.all(), TRUTH, strict=False):
        tasks.answer(task, answer)
    for copy, answers in each_export(tasks, tmp_path):
        assert copy.import_verdicts(answers) == 3
        assert list(labels_of(copy, tmp_path).values())[:3] == TRUTH[:3]
