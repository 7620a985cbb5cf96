import re
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import torch

from dlprio_core.cli import main, serving
from dlprio_core.data.modalities.images import Images
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.demo import other_tasks
from tests.samples import CLASSES, NET, coloured, write_images, write_net
from tests.tasks.detection import scenes

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def run_examples(page, names):
    """Run a page's Python examples in the namespace `names`, and its commands, in their order."""
    text = (ROOT / "docs" / page).read_text()
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
            continue
        for line in block.splitlines():
            assert main(shlex.split(line, comments=True)[1:]) == 0, line


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("api.md", {})
    assert "pool,b,cat,dog" in (tmp_path / "results/confirmed-failures.csv").read_text()


def test_the_classes_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("classes.md", names := {})
    assert names["project"].classes == ["cat", "dog", "fox"]


def test_the_labelling_pages_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/labelling.md").read_text(), re.S)
    exec(example, names := {})
    assert set(names["project"].items("pool")["status"]) == {"labelled", "model-labelled"}


def test_the_example_of_traces_runs():
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/traces.md").read_text(), re.DOTALL
    )
    torch.manual_seed(0)
    exec(example, names := {})
    assert names["detector"].score(names["similarities"][0]).mean() < 0.5


def test_the_monitors_page_runs(colours, tmp_path, monkeypatch):
    shutil.copytree(colours, tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    exec(NET, names := {"images": coloured([0, 1, 2])})
    names["model"] = names["build"]()
    run_examples("monitors.md", names)
    assert names["result"].prediction == "red" and names["event"].kind == "error"


def lay_out_the_guides_files(folder):
    names = [f"{CLASSES[index % 3]}/{index}.png" for index in range(12)]
    write_images(folder / "photos", [*names, "blue/odd.png"], [0, 1, 2] * 4 + [2])
    write_images(folder / "new", ["a.png", "b.png", "c.png"], [0, 1, 2], seed=1)
    shutil.make_archive(folder / "photos", "zip", folder, "photos")
    write_net(folder)
    exec(NET, code := {})
    torch.save(code["build"]().state_dict(), folder / "net.pt")
    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(code["build"]()).save(folder / "scripted.pt")
    (folder / "scores.csv").write_text("id,label,cat,dog\na,cat,0.9,0.1\nb,dog,0.6,0.4")
    (folder / "checked.csv").write_text("id,label\nblue/odd.png,red")
    workbook = openpyxl.Workbook()
    for row in (("file", "label"), ("a", "blue"), ("b", "green")):
        workbook.active.append(row)
    workbook.save(folder / "labels.xlsx")


@pytest.mark.slow
def test_the_guide_runs_from_top_to_bottom(tmp_path, monkeypatch, capsys):
    lay_out_the_guides_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Images, "default_embedder", "none")  # no download
    served = []
    monkeypatch.setattr(serving.os, "execv", lambda *call: served.append(call))
    monkeypatch.setattr(serving.os, "environ", dict(serving.os.environ))
    run_examples("guide.md", {})
    out, err = capsys.readouterr()
    assert len(served) == 1 and "faults,train,True,1,1,12" in out
    for fact in ("agree with 92.3% of 13", "0=blue", "gets 3 x 8 x 8 images", "A first scan will"):
        assert fact in err


def test_the_classification_page_runs(tmp_path, monkeypatch):
    lay_out_the_guides_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Images, "default_embedder", "none")  # no download
    run_examples("classification.md", {})
    assert (tmp_path / "shop/project.toml").exists()


def test_the_detection_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Images, "default_embedder", "none")  # no download
    scenes.write_coco(tmp_path)
    scenes.write_results(tmp_path)
    run_examples("detection.md", {})
    assert (
        tmp_path / "as-yolo/labels/0.txt"
    ).read_text() == "0 0.175000 0.343750 0.250000 0.437500\n"


@pytest.mark.parametrize("task", ["multilabel", "spans"])
def test_the_pages_on_tags_and_spans_run(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Texts, "default_embedder", "none")  # no download
    source = other_tasks.WRITERS[task](tmp_path, np.random.default_rng(0))["source"]
    run_examples(f"{task}.md", names := {})
    assert Path("corrected.jsonl").read_bytes() == Path(source).read_bytes()
    assert len(names["project"].verdicts()) == 2


def test_the_exports_page_runs(colours, tmp_path, monkeypatch):
    shutil.copytree(colours, tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    run_examples("exchange.md", {})
    assert (tmp_path / "results/corrected-labels.csv").exists()
    assert (tmp_path / "corrected/metadata.jsonl").exists()


def prose(page):
    """Return a page without its code blocks, in which `#` starts no heading."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """Return the file and the anchor of each of a page's relative links and pictures."""
    found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_one_heading(page):
    for file, anchor in links(page):
        assert file.exists(), file
        assert not anchor or anchors(file).count(anchor) == 1, f"{file.name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= listed


def test_every_picture_is_shown_and_made_by_the_script():
    shown = {file for page in PAGES for file, _ in links(page)}
    script = (ROOT / "docs/pictures.py").read_text()
    for picture in ROOT.glob("docs/images/*"):
        assert picture.resolve() in shown and f'"{picture.stem}"' in script, picture.name


def test_every_page_that_the_package_names_exists():
    for module in ROOT.glob("dlprio_core/**/*.py"):
        for name in re.findall(r"docs/[\w-]+\.md", module.read_text()):
            assert (ROOT / name).exists(), f"{module.name}: {name}"
