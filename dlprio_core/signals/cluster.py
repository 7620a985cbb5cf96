"""Spreading a scan over a Ray cluster, whose nodes all see the project and its sources."""

import io
import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray, chunks
from dlprio_core.core.class_map import ClassEdit
from dlprio_core.core.errors import ClusterError, DlprioError, describe, explain
from dlprio_core.core.settings import Settings
from dlprio_core.signals.opening import open_signals
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import Signal, SignalStore

CHUNK_ITEMS, MOST_CHUNKS = 512, 4000
RETRIES = 3
"""So that an input which kills every worker ends the scan."""
CHUNKS_PER_WORKER = 2
"""A worker that would get fewer is not worth starting."""


@dataclass(frozen=True)
class _Order:
    """What a worker needs to see the project as the driver does."""

    folder: Path
    settings: Settings
    device: str
    keys: tuple[str, ...]
    class_edits: Sequence[ClassEdit]

    @classmethod
    def of(cls, signals: SignalStore) -> "_Order":
        device = "cpu" if signals.device == "cpu" else "auto"  # Ray shows each worker one GPU
        dataset = signals.dataset
        return cls(dataset.folder, signals.settings, device, _keys(signals), dataset.class_edits)

    def open(self) -> SignalStore:
        same = "Each node needs the project, its sources and its model at the same paths."
        if not (self.folder / "cache").is_dir():
            raise ClusterError(f"A Ray worker cannot see {self.folder}. {same}")
        signals = open_signals(
            self.folder,
            self.settings,
            device=self.device,
            passive=True,
            class_edits=self.class_edits,
        )
        if _keys(signals) != self.keys:
            raise ClusterError(f"A Ray worker sees other data or another model. {same}")
        return signals


def _keys(signals: SignalStore) -> tuple[str, ...]:
    return signals.model.key, *(split.key for split in signals.dataset.splits)


class _Worker:
    """Arrays travel as one .npz, so that their types and shapes come back as they are."""

    def __init__(self, order: _Order, signal: Signal[Any], split: str, attempts: Path) -> None:
        self.order, self.signal, self.split, self.attempts = order, signal, split, attempts
        self.work: Work | None = None

    def _packed(self, rows: IntArray) -> bytes:
        signal, buffer = self.signal, io.BytesIO()
        assert isinstance(signal, RowWise)
        self.work = self.work or signal.work(self.order.open(), self.split)
        with (self.attempts / str(rows[0])).open("ab") as tally:  # Ray Data would retry for ever
            if tally.write(b".") and tally.tell() > 1 + RETRIES:
                raise ClusterError(
                    f"Every Ray worker dies on the items from row {rows[0]} of {self.split}. Are "
                    "they short of memory? A local scan may show why."
                )
        parts = [values for _, values in self.work.results(rows)]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        np.savez(buffer, allow_pickle=False, _rows=rows, **joined)
        return buffer.getvalue()

    def __call__(self, chunk: dict[str, Any]) -> dict[str, Any]:
        try:
            packed = self._packed(np.frombuffer(chunk["rows"], np.int64))
        except (DlprioError, OSError) as error:
            return {"packed": b"", "error": explain(error), "ours": isinstance(error, ClusterError)}
        return {"packed": packed, "error": "", "ours": False}


def _do(order: _Order, job: Callable[[SignalStore], None]) -> str:
    try:
        job(order.open())
    except (DlprioError, OSError) as error:
        return explain(error)
    return ""


class Cluster:
    def __init__(self, ray: Any) -> None:
        self.ray = ray

    def _shares(self, device: str, most: int) -> tuple[int, dict[str, float]]:
        """Return how many workers to start, and what each takes: any GPU, and its CPUs."""
        nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"]]
        gpus = [node for node in nodes if node.get("GPU") and device != "cpu"]
        places = int(sum(node.get("GPU" if gpus else "CPU", 0) for node in gpus or nodes))
        if not places:
            raise ClusterError("The Ray cluster has no CPUs to work with. Add a worker node.")
        workers = max(1, min(most, places))
        if gpus:
            cpus = min(node.get("CPU", 0) // node["GPU"] for node in gpus)
        else:
            sizes = [int(node.get("CPU", 0)) for node in nodes]
            cpus = max(c for c in range(1, max(sizes) + 1) if sum(s // c for s in sizes) >= workers)
        return workers, {"num_cpus": int(cpus), "num_gpus": int(bool(gpus))}

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self.ray.exceptions.RayError as error:
            last = str(error).strip().splitlines()[-1][:300]
            raise ClusterError(
                f"The Ray cluster failed: {last} Is dlprio installed on every node? The work done "
                "so far is kept."
            ) from error

    def results(
        self, signals: SignalStore, signal: Signal[Any], split: str, size: int, rows: IntArray
    ) -> Generator[tuple[IntArray, Arrays], None, None]:
        """Compute rows in whole batches, as a local scan does. Ray retries a dead worker's."""
        batches = max(1, max(CHUNK_ITEMS, len(rows) // MOST_CHUNKS) // size)
        parts = [{"rows": part.astype(np.int64).tobytes()} for part in chunks(rows, batches * size)]
        if not parts:
            return
        workers, each = self._shares(signals.device, len(parts) // CHUNKS_PER_WORKER)
        scratch = TemporaryDirectory(dir=signals.dataset.cache, ignore_cleanup_errors=True)
        with self._explaining(), scratch as attempts:
            dataset = self.ray.data.from_items(parts, override_num_blocks=len(parts)).map(
                _Worker,
                fn_constructor_args=(_Order.of(signals), signal, split, Path(attempts)),
                compute=self.ray.data.ActorPoolStrategy(size=workers),
                **each,
            )
            for result in dataset.iter_rows():
                if result["error"]:
                    raise (ClusterError if result["ours"] else DlprioError)(result["error"])
                values = dict(np.load(io.BytesIO(result["packed"])))
                yield values.pop("_rows"), values

    def side_by_side(
        self, signals: SignalStore, jobs: Sequence[Callable[[SignalStore], None]], step: str
    ) -> None:
        """Run jobs at once. One whose worker dies is started again, and must carry on by itself."""
        each = self._shares(signals.device, len(jobs))[1]
        remote = self.ray.remote(max_retries=RETRIES, max_calls=1, **each)(_do)
        waiting = [remote.remote(_Order.of(signals), job) for job in jobs]
        with self._explaining():
            while waiting:
                signals.progress(step, len(jobs) - len(waiting), len(jobs))
                done, waiting = self.ray.wait(waiting, timeout=5)
                for error in filter(None, self.ray.get(done)):
                    raise DlprioError(error)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        import ray
        import ray.data
    except ImportError:
        raise ClusterError('--ray needs the `ray` extra: pip install ".[ray]"') from None
    if address.startswith("ray://"):
        raise ClusterError(
            "Ray Data cannot work through a ray:// client. Run the scan on a node of the cluster, "
            "with `auto` or the head's HOST:PORT."
        )
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ClusterError(f"No Ray cluster answers at {address}: {describe(error)}") from error
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()
