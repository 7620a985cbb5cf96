import os
import time
from pathlib import Path

import psutil
import pytest

import dlprio_core as dp
from dlprio_core.core.progress import silent
from dlprio_core.jobs.process import WorkerProcess
from dlprio_core.jobs.runner import JobRunner
from dlprio_core.session import Session
from dlprio_core.signals.scanning import needs_scan
from dlprio_core.web.server import uploads
from tests.samples import NET, write_images, write_net


@pytest.fixture
def runner():
    runner = JobRunner(threads=1, niceness=0, warm=True)
    yield runner
    runner.stop()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_a_job_reports_a_mistake_and_the_worker_goes_on(runner, session):
    job = runner.start("configure", session.folder, None, changes={"pool": {"source": "gone.npz"}})
    wait_for(job.ended.is_set)
    assert "gone.npz does not exist" in job.error
    job = runner.start("scan", session.folder, None)
    wait_for(job.ended.is_set)
    assert job.error is None


@pytest.mark.slow
def test_a_job_can_be_cancelled_and_run_again(runner, tmp_path):
    data = write_images(tmp_path / "data", ["red/a.png", "green/b.png", "blue/c.png"])
    stall = tmp_path / "stall"
    code = f"import os, time\nprint('hi')\nwhile os.path.exists({str(stall)!r}): time.sleep(0.1)"
    dp.Project.create(tmp_path / "p", data, None, write_net(tmp_path, code + NET), None, "none")
    stall.touch()
    job = runner.start("scan", tmp_path / "p", None)
    wait_for(lambda: job.tracker.step == "Loading the model")
    assert runner.start("scan", tmp_path / "p", None) is None
    runner.cancel(job)
    assert (job.running, job.cancelled, job.error) == (False, True, None)
    stall.unlink()
    job = runner.start("scan", tmp_path / "p", None)
    wait_for(job.ended.is_set)
    assert job.error is None and not needs_scan(Session(tmp_path / "p", passive=True).signals)


@pytest.mark.parametrize(("grace", "ending"), [(120, "Interrupted."), (0, "The worker stopped")])
def test_an_interrupted_worker_ends_at_a_report_or_is_killed(session, monkeypatch, grace, ending):
    monkeypatch.setattr("dlprio_core.jobs.process.GRACE_SECONDS", grace)
    refit = {"queue": "faults", "split": "train", "method": "fused"}
    order = {"job": "refit", "folder": str(session.folder), "device": None, "with": refit}
    worker = WorkerProcess(threads=1, niceness=0)
    worker.interrupt()
    error = worker.run(order, silent)
    worker.close()
    assert error.startswith(ending)


def test_a_worker_that_dies_is_reported(runner, session):
    job = runner.start("scan", session.folder, None)
    psutil.Process(runner.worker.process.pid).kill()
    wait_for(job.ended.is_set)
    assert "The worker stopped" in job.error


@pytest.mark.parametrize(
    ("names", "source"),
    [
        (["o.npz"], "o.npz"),
        (["x-images-idx3-ubyte", "x-labels-idx1-ubyte"], "x-images-idx3-ubyte"),
        (["set/m.csv", "set/im/a.png"], "m.csv"),
        (["set/cat/a.png", "set/dog/a.png", "set/notes.txt"], "set"),
    ],
)
def test_the_source_is_found_among_uploaded_files(tmp_path, names, source):
    assert uploads.save_source(tmp_path, [(name, b"path") for name in names]).name == source


@pytest.mark.parametrize("name", ["../a.png", "/a.png", "x\\..\\..\\a.png"])
def test_an_upload_cannot_leave_the_project(tmp_path, name):
    with pytest.raises(dp.DlprioError, match="leaves its folder"):
        uploads.save(tmp_path / "p", [(name, b"x")])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="no autogroups")
def test_the_worker_gives_way_only_while_someone_reviews(runner, tmp_path, monkeypatch):
    data = write_images(tmp_path / "data", ["red/a.png", "green/b.png", "blue/c.png"])
    stall = tmp_path / "stall"
    code = f"import os, time\nwhile os.path.exists({str(stall)!r}): time.sleep(0.1)"
    dp.Project.create(tmp_path / "p", data, None, write_net(tmp_path, code + NET), None, "none")
    stall.touch()
    monkeypatch.setattr("dlprio_core.jobs.runner.PAUSE_SECONDS", 0.5)
    runner.niceness = 3
    runner.start("scan", tmp_path / "p", None)
    group = Path(f"/proc/{runner.worker.process.pid}/autogroup")
    if not group.read_text() or not os.access(group, os.W_OK):
        pytest.skip("no autogroups")
    assert group.read_text().endswith("nice 0\n")
    wait_for(lambda: runner.give_way() or group.read_text().endswith("nice 3\n"))
    wait_for(lambda: group.read_text().endswith("nice 0\n"))
