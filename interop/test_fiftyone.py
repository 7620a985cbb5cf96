"""FiftyOne loads dlprio's folders, and dlprio reads and imports FiftyOne's."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import dlprio_core as dp
from interop.conftest import PROGRAMS, TRUTH, labels_of, make_project


@pytest.mark.parametrize(
    ("kind", "format"), [("arrays", "fiftyone"), ("files", "fiftyone"), ("files", "folder")]
)
def test_labels_go_out_and_come_back(
    fiftyone_settings: dict[str, str], tmp_path: Path, kind: str, format: str
) -> None:
    project, theirs = make_project(tmp_path, kind), tmp_path / "theirs"
    ids = list(labels_of(project, tmp_path))
    project.queue("faults").record({ids[1]: "green", ids[11]: dp.UNUSABLE}, annotator="ana")
    (ours,) = project.export(tmp_path / "ours", format)
    script = Path(__file__).with_name("in_fiftyone.py")
    subprocess.run(
        [PROGRAMS / "fiftyone/bin/python", script, ours, theirs], env=fiftyone_settings, check=True
    )
    loaded = json.loads((theirs / "loaded.json").read_text())
    assert Counter(loaded.values()) == {"blue": 10, "green": 1}
    assert set(loaded) == set(map(str, ours.rglob("*.png")))

    for name in ("layout", "tree"):
        fresh = dp.Project.create(tmp_path / f"from-{name}", theirs / name, embedder="none")
        assert Counter(labels_of(fresh, tmp_path).values()) == Counter(TRUTH[:11])
    project = make_project(tmp_path, kind, first=1)
    assert [project.import_verdicts(theirs / "layout") for _ in range(2)] == [6, 0]
    assert list(labels_of(project, tmp_path).values()) == [*TRUTH[1:11], ""]
