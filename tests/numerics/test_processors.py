"""Probes and kernel ridge give NumPy's results with torch, and on any number of threads."""

import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits
from torch.overrides import TorchFunctionMode

import dlprio_core as dp
from dlprio_core.numerics import device, probe, processors, threads
from dlprio_core.numerics.kernel import KernelRidge
from tests.samples import clustered, write_npz
from tests.simulated_gpu import simulated_gpu

GIVEN, TRUTH = clustered(600, seed=0)
VECTORS = probe.Projection.fit(GIVEN["embeddings"], 12).apply(GIVEN["embeddings"])


def probed(where):
    folds = probe.stratified_folds(TRUTH, 0)
    return np.exp(probe.out_of_fold_log_probs(VECTORS, TRUTH, 5, folds, np.arange(600), where))


def ridged(where):
    ridge = KernelRidge(VECTORS, np.arange(550), 0, where, landmarks=200)
    return ridge.left_out(np.eye(5)[TRUTH[:550]])


each_fit = pytest.mark.parametrize("fit", [probed, ridged])


class Watched(TorchFunctionMode):
    """Refuses float64, as MPS does, and raises `error` at the `fails_at`-th exponential."""

    def __init__(self, error=None, fails_at=0):
        super().__init__()
        self.error, self.fails_at, self.exponentials = error, fails_at, 0

    def __torch_function__(self, function, types, given=(), named=None):
        if function is torch.exp:
            self.exponentials += 1
            if self.exponentials == self.fails_at:
                raise self.error
        result = function(*given, **named or {})
        assert getattr(result, "dtype", None) != torch.float64
        return result


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name in ("CPU_CELLS", "GPU_CELLS"):
        monkeypatch.setattr(processors, name, 1)


@pytest.fixture
def torch_on_the_cpu(monkeypatch):
    chosen = {"cuda": torch.device("cpu"), "cpu": None}
    monkeypatch.setattr(processors, "accelerator", chosen.get)


@each_fit
def test_torch_gives_numpys_results_in_single_precision(torch_on_the_cpu, fit):
    with Watched() as watched:
        found = fit("cuda")
    assert watched.exponentials
    np.testing.assert_allclose(found, fit("cpu"), atol=2e-3)


@each_fit
@pytest.mark.parametrize("kind", ["simulated", pytest.param("real", marks=pytest.mark.cuda)])
def test_a_gpu_gives_the_cpus_results(kind, fit):
    with simulated_gpu() if kind == "simulated" else nullcontext() as gpu:
        found = fit("cuda")
    assert gpu is None or {"matmul", "exp"} <= gpu.ran
    np.testing.assert_allclose(found, fit("cpu"), atol=1e-2)


@pytest.mark.parametrize("labels", [{"labels": TRUTH}, {"targets": VECTORS[:, :2]}])
def test_every_fit_of_a_project_goes_to_its_device(tmp_path, monkeypatch, labels):
    asked = []
    monkeypatch.setattr(processors, "accelerator", asked.append)
    train = write_npz(tmp_path / "t.npz", embeddings=VECTORS, **labels)
    pool = write_npz(tmp_path / "p.npz", embeddings=VECTORS[:100])
    project = dp.Project.create(tmp_path / "p", train, pool, device="auto")
    for name in ("faults", "failures") if "labels" in labels else ("faults",):
        project.queue(name).ranking()
    assert len(asked) >= 3 and set(asked) == {"auto"}


@each_fit
def test_a_fit_that_fills_the_gpu_is_done_on_the_cpu(torch_on_the_cpu, fit, caplog):
    with Watched(torch.OutOfMemoryError("CUDA out of memory."), fails_at=5):
        np.testing.assert_array_equal(fit("cuda"), fit("cpu"))
    assert "too little memory" in caplog.text
    with Watched(RuntimeError("another fault"), 5), pytest.raises(RuntimeError, match="another"):
        fit("cuda")


@each_fit
def test_a_machine_without_a_gpu_fits_without_torch(monkeypatch, fit):
    monkeypatch.setattr(device, "has_driver", lambda: False)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert (fit("auto").argmax(axis=1) == TRUTH).mean() > 0.9


@each_fit
def test_results_do_not_depend_on_the_number_of_threads(fit):
    with threadpool_limits(1, "blas"):
        expected = fit("cpu")
    with threadpool_limits(3, "blas"):
        np.testing.assert_array_equal(fit("cpu"), expected)


def test_parts_run_side_by_side_and_start_no_threads_of_their_own():
    both = threading.Barrier(2, timeout=30)

    def inner_threads(_):
        both.wait()
        with threads.every_core() as count:
            return count

    with threadpool_limits(2, "blas"):
        with threads.every_core() as count:
            assert count == 2 and list(threads.side_by_side(inner_threads, "ab")) == [1, 1]
        with threads.one_thread(), threads.every_core() as count:
            assert count == 1
