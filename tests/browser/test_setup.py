import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dlprio_core.cli import main
from tests.browser.harness import App, ShellApp, tiles, visit
from tests.samples import CLASSES, write_images, write_net

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]


def test_a_new_user_loads_scans_reviews_and_downloads(page, tmp_path):
    names = [f"{CLASSES[index % 3]}/{index}.png" for index in range(12)]
    train = write_images(tmp_path / "train", [*names, "blue/odd.png"], [0, 1, 2] * 4 + [2])
    pool = write_images(tmp_path / "pool", ["a.png", "b.png"])
    write_net(tmp_path)
    assert main(["init", str(tmp_path / "p")]) == 0
    with App("serve", tmp_path / "p") as app:
        page.goto(app.url)
        page.get_by_role("tab", name="Upload a folder").first.click()
        sent, chooser = [], page.get_by_label("Training data folder").locator("input")

        def lose_four(route):
            sent.append(route)
            route.abort() if len(sent) <= 4 else route.continue_()

        page.route("**/upload_file/**", lose_four)
        chooser.set_input_files(train)
        expect(page.locator("[data-testid=stFileChip][aria-invalid]")).to_have_count(4)
        page.get_by_role("tab", name="Path").first.click()  # which hides the failed files
        page.get_by_role("button", name="Load and preview").click()
        expect(page.locator(".dl-notice")).to_contain_text("4 of 13 files did not arrive")
        assert not (tmp_path / "p/uploads").exists()
        page.get_by_role("tab", name="Upload a folder").first.click()
        chooser.set_input_files(train)
        expect(page.get_by_test_id("stFileChip")).to_have_count(26)
        page.get_by_role("tab", name="Upload files").last.click()
        page.get_by_label("Model code").locator("input").set_input_files(tmp_path / "net.py")
        page.get_by_role("textbox", name="Embedder").fill("none")
        page.get_by_label("Pool path").fill(str(tmp_path / "**typo**"))
        page.get_by_role("button", name="Load and preview").click()
        expect(page.locator(".dl-notice")).to_contain_text("**typo** does not exist")
        page.get_by_label("Pool path").fill(str(pool))
        page.get_by_role("button", name="Load and preview").click()
        expect(page.get_by_title("blue/odd.png", exact=True)).to_contain_text(
            "label blue⚠ model red"
        )
        expect(page.get_by_text("13 items")).to_be_visible()
        page.get_by_role("button", name="Scan").click()
        expect(page.get_by_text("That takes about")).to_be_visible()
        page.get_by_role("link", name="Review data faults").click()
        assert tiles(page)[0] == "blue/odd.png"
        page.keyboard.press("Enter")
        expect(page.get_by_text("✓ Saved")).to_be_visible()
        visit(page, "Export")
        with page.expect_download() as download:
            page.locator(".st-key-get-corrected-labels button").click()
        assert "train,blue/odd.png,red,blue,corrected" in download.value.path().read_text()


def test_a_wheel_runs_the_themed_app_from_any_folder(page, small, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    venv.create(tmp_path / "env")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install"]
    subprocess.run([*pip, "--no-deps", "--no-index", *tmp_path.glob("*.whl")], check=True)
    # Lend it this environment's libraries. The checkout stays out: its own .pth is not followed.
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert (site / "dlprio_core/demo/fashion-mnist.npz").stat().st_size <= 6_000_000
    editors = [path.relative_to(ROOT) for path in ROOT.glob("dlprio_core/tasks/*/editor.*")]
    assert editors and all((site / path).exists() for path in editors)
    with ShellApp("serve", "small", command=[tmp_path / "env/bin/dlprio"], cwd=tmp_path) as app:
        page.goto(f"{app.url}/failures")
        assert sorted(tiles(page)) == list("abcd")
        expect(page.locator(".dlg-tile[data-focus]")).to_have_css(
            "outline-color", "rgb(79, 70, 229)"
        )


def test_the_check_before_a_scan_an_import_and_a_folder_export(page, tmp_path):
    folder = write_images(tmp_path / "data", ["red/a.png", "green/b.png", "blue/c.png"], [2, 2, 0])
    archive = shutil.make_archive(tmp_path / "data", "zip", folder)
    (tmp_path / "checked.csv").write_text("id,label\ngreen/b.png,red")
    sources = ["--train", archive, "--model", write_net(tmp_path), "--embedder", "none"]
    assert main(["init", str(tmp_path / "p"), *sources]) == 0
    with App("serve", tmp_path / "p") as app:
        page.goto(f"{app.url}/project")
        expect(page.get_by_text("The model gets 3 x 8 x 8 images")).to_be_visible()
        expect(page.get_by_text("A first scan will take about")).to_be_visible()
        visit(page, "Export")
        page.get_by_role("button", name="Import").click()
        page.locator("input[type=file]").set_input_files(tmp_path / "checked.csv")
        page.get_by_role("button", name="Import the verdicts").click()
        expect(page.get_by_text("Imported 1 verdicts")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Other formats").click()
        page.get_by_role("button", name="Export", exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download it").click()
        names = zipfile.ZipFile(download.value.path()).namelist()
    assert names == ["README.md", "blue/c.png", "metadata.jsonl", "red/a.png", "red/b.png"]


def test_a_suggested_mend_is_a_button_and_names_no_flag(page, tmp_path):
    assert main(["init", str(tmp_path / "p")]) == 0
    (tmp_path / "p/t.csv").write_text("id,label,prob_cat,prob_dog\na,1,0.9,0.1\nb,2,0.2,0.8")
    with App("serve", tmp_path / "p") as app:
        page.goto(app.url)
        page.get_by_label("Training data path").fill("t.csv")
        page.get_by_role("button", name="Load and preview").click()
        expect(page.locator(".dl-notice")).to_contain_text("set “Numbered labels start at” to 1.")
        page.get_by_role("button", name="Count the labels from 1").click()
        expect(page.get_by_text("Agrees with 100.0% of 2 train labels")).to_be_visible()
