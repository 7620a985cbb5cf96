"""Which job has the worker, with a stand-in for the process that each test steers."""

import queue
from pathlib import Path
from types import SimpleNamespace

import pytest

from dlprio_core.core.progress import Phase
from dlprio_core.jobs.runner import JobRunner

MUTANTS = {"signals": ["mutants"], "split": "train"}
MAP = {"signals": ["map"], "split": "train"}


@pytest.fixture
def work(monkeypatch):
    """`turn()` waits for the next job to reach a worker. `end(error)` there ends it."""
    turns, running = queue.Queue(), []

    class Steered:
        alive, interrupted = True, False

        def __init__(self, threads, niceness):
            self.endings = queue.Queue()
            self.process = SimpleNamespace(kill=lambda: self.end("The worker stopped."))

        def run(self, order, progress):
            running.append(self)
            self.order, self.progress, self.others = order, progress, len(running) - 1
            turns.put(self)
            error = self.endings.get()
            running.remove(self)
            return error

        def end(self, error=None):
            self.endings.put(error)

        def interrupt(self):
            self.interrupted = True
            self.end("Interrupted.")

        def close(self):
            self.alive = False

    def turn(job):
        worker = turns.get(timeout=30)
        assert (worker.order, worker.others) == (job.order, 0)
        return worker

    def start(name, **arguments):
        return runner.start(name, Path("project"), None, **arguments)

    monkeypatch.setattr("dlprio_core.jobs.runner.WorkerProcess", Steered)
    runner = JobRunner(threads=1, niceness=0, warm=False)
    yield runner, start, turn
    runner.stop()
    assert turns.empty()


def ends(job):
    return job.ended.wait(30)


@pytest.mark.parametrize(("name", "arguments"), [("compute", MUTANTS), ("repair", {})])
@pytest.mark.parametrize("error", [None, "No map."])
def test_a_long_job_makes_room_for_a_short_one_and_then_goes_on(work, name, arguments, error):
    runner, start, turn = work
    turn(long := start(name, **arguments))
    assert start(name, **arguments) is None and not runner.busy
    worker = turn(short := start("compute", **MAP))
    assert runner.busy and start("compute", **MAP) is None and start("guard") is None
    worker.end(error)
    turn(long).end()
    assert ends(long) and (long.error, long.cancelled) == (None, False)
    assert (runner.job, short.error, runner.current) == (short, error, None)


def test_a_scan_makes_room_only_once_it_refines(work):
    runner, start, turn = work
    worker = turn(scan := start("scan"))
    assert start("guard") is None
    worker.progress("A second look", 0, 9, Phase.REFINING)
    worker.progress("Loading the encoder", 0, 0)
    turn(mutants := start("compute", **MUTANTS))
    turn(start("guard")).end()
    turn(mutants).end()
    turn(scan).end("The disk is full.")
    assert ends(scan) and (runner.job, scan.error) == (scan, "The disk is full.")


def test_a_new_scan_replaces_a_refining_one_and_refines_after_what_was_asked_for(work):
    runner, start, turn = work
    turn(old := start("scan")).progress("A second look", 0, 9, Phase.REFINING)
    turn(repair := start("repair"))
    turn(new := start("scan")).progress("A second look", 0, 9, Phase.REFINING)
    turn(repair)
    assert ends(old) and runner.unfinished == (repair, new)


def test_cancelling_twice_ends_one_job_only(work):
    runner, start, turn = work
    turn(long := start("repair"))
    turn(short := start("guard"))
    runner.cancel(short), runner.cancel(short)
    turn(long)
    assert (short.cancelled, short.running, short.error) == (True, False, None)
    assert long.running and not long.cancelled


def test_nothing_resumes_once_the_project_is_left(work):
    runner, start, turn = work
    turn(long := start("repair"))
    turn(short := start("guard"))
    runner.stop()
    assert not (long.running or short.running or runner.job or runner.current)


def test_new_data_ends_the_paused_jobs_but_refused_data_does_not(work):
    runner, start, turn = work
    turn(long := start("repair"))
    turn(start("configure", changes={})).end("No such file.")
    turn(long)
    turn(start("configure", changes={})).end()
    assert ends(long) and runner.current is None


def test_an_error_stays_with_its_own_job_until_a_scan(work):
    runner, start, turn = work
    turn(failed := start("compute", **MAP)).end("No map.")
    assert ends(failed)
    turn(other := start("simulate")).end()
    assert ends(other)
    assert (runner.last("compute", **MAP).error, runner.last("repair")) == ("No map.", None)
    turn(start("scan"))
    assert runner.last("compute") is None
