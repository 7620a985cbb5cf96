"""Noticing that a model has changed although its named files have not.

Its code may load a checkpoint, import another file, or fetch a hub's latest revision. So a few
items are run again whenever it is loaded, and each behaviour that it has shown is an edition.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import array_key, key_of, replacing, stamp
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.data.split import Split
from dlprio_core.models.loading.other_tasks import BY_POSITION, OtherTaskError

if TYPE_CHECKING:
    from dlprio_core.models.networks.base import Network

FIRST = "first"
PER_SPLIT = 8
TOLERANCE, ACROSS_DEVICES = 1e-3, 2e-2
"""Of the outputs' range. A GPU rounds more coarsely than a CPU."""
EarlierOutputs = Callable[[str], FloatArray | None]
Witnesses = dict[str, FloatArray]
"""The model's own outputs, by the input's hash."""


@dataclass(frozen=True)
class Edition:
    witnesses: Witnesses
    device: str


def _path(folder: Path, model_key: str) -> Path:
    """Return a file beside the versions: the cache may go, and verdicts depend on the edition."""
    return folder / "versions" / "editions" / f"{model_key}.npz"


@lru_cache(maxsize=16)
def _read(path: Path, _stamp: object) -> dict[str, Edition]:
    """Read the editions, with the present one last."""
    with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(path) as saved:
        return {
            name: Edition(dict(zip(saved[f"{name}-of"].tolist(), saved[name], strict=True)), device)
            for name, device in saved["editions"].tolist()
        }
    return {}


def _write(path: Path, editions: dict[str, Edition]) -> None:
    arrays = {"editions": np.array([(name, each.device) for name, each in editions.items()])}
    for name, each in editions.items():
        arrays[f"{name}-of"] = np.array(list(each.witnesses))
        arrays[name] = np.array(list(each.witnesses.values()))
    with replacing(path) as temporary:
        np.savez_compressed(temporary, allow_pickle=False, **arrays)


def present(folder: Path, model_key: str) -> str:
    path = _path(folder, model_key)
    return next(reversed(_read(path, stamp(path))), FIRST)


def _splits(dataset: Dataset) -> list[Split]:
    return [split for split in dataset.splits if dataset.runs_model(split.name)]


def _spread(count: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, PER_SPLIT).astype(int).tolist()))


def _run(dataset: Dataset, network: "Network", hashes: list[str]) -> Witnesses:
    """Run the model on those of the inputs that the project still has, with no other beside it."""
    witnesses: Witnesses = {}
    failures: list[DlprioError] = []
    for split in _splits(dataset):
        rows = [split.row_of_hash(name) for name in hashes if name not in witnesses]
        for row in (row for row in rows if row is not None):
            twice = np.array([row, row])  # some models squeeze a batch of one away
            try:
                witnesses[split.hashes[row]] = network.predict_rows(split, twice)["outputs"][0]
            except DlprioError as error:
                failures.append(error)
    # A convolution fails on a short text alone, and yet takes it when it is padded in a batch.
    if failures and not (witnesses and dataset.modality == "text"):
        raise failures[0]
    if len(widths := sorted({len(outputs) for outputs in witnesses.values()})) > 1:
        evidence = f"it gives {widths[0]:,} outputs for one item and {widths[-1]:,} for another"
        raise OtherTaskError(BY_POSITION[dataset.modality], evidence)
    return witnesses


def _distance(before: Witnesses, now: Witnesses) -> float:
    """Measure the largest change in the shared items' outputs; infinite if they share none."""
    shared = [name for name in before if name in now and before[name].shape == now[name].shape]
    if not shared:
        return np.inf
    both = np.array([side[name] for side in (before, now) for name in shared])
    # As logits, since probabilities near 0 and 1 hardly move.
    old, new = np.split(np.nan_to_num(as_logits(both, output_kind(both)), posinf=0, neginf=0), 2)
    return float(np.abs(old - new).max() / max(np.abs(old).max(), 1e-12))


def _from_cache(dataset: Dataset, earlier: EarlierOutputs) -> dict[str, Edition]:
    """Take a first edition from outputs that were computed before any was recorded."""
    witnesses: Witnesses = {}
    for split in _splits(dataset):
        if (outputs := earlier(split.name)) is not None:
            witnesses |= {split.hashes[row]: outputs[row] for row in _spread(len(split))}
    return {FIRST: Edition(witnesses, "")} if witnesses else {}


def _were_padded(
    dataset: Dataset, network: "Network", now: Witnesses, earlier: EarlierOutputs
) -> bool:
    """Return whether the cache holds other outputs than the same items give alone."""
    if not (cached := _from_cache(dataset, earlier)):
        return False
    allowed = TOLERANCE if network.device.type == "cpu" else ACROSS_DEVICES
    apart = _distance(cached[FIRST].witnesses, now)
    return apart > allowed and apart > 3 * _distance(now, _run(dataset, network, list(now)))


def recheck(
    dataset: Dataset, model_key: str, network: "Network", outputs_of: EarlierOutputs
) -> bool:
    """Record which edition the loaded model is, and return whether that is another than it was."""
    path, device = _path(dataset.folder, model_key), network.device.type
    stored = _read(path, stamp(path))
    editions = dict(stored or _from_cache(dataset, outputs_of))
    fresh = [split.hashes[row] for split in _splits(dataset) for row in _spread(len(split))]
    earlier = [name for each in editions.values() for name in each.witnesses]
    now = _run(dataset, network, list(dict.fromkeys(fresh + earlier)))

    def fitting(noise: float) -> str | None:
        for name, each in reversed(editions.items()):
            allowed = TOLERANCE if each.device == device else ACROSS_DEVICES
            if _distance(each.witnesses, now) <= max(allowed, noise):
                return name
        return None

    was = next(reversed(editions), FIRST)
    name = fitting(0) if editions else FIRST
    if name is None:  # a model that is random even in evaluation differs from itself as much
        name = fitting(3 * _distance(now, _run(dataset, network, list(now))))
    witnesses = {item: now[item] for item in fresh if item in now}
    name = name or array_key(np.array(list(witnesses.values())))
    if name == was and network.minds_padding and _were_padded(dataset, network, now, outputs_of):
        name = key_of(was, "unpadded")
    if name != was or name not in stored or stored[name].witnesses.keys() != witnesses.keys():
        editions.pop(name, None)
        _write(path, editions | {name: Edition(witnesses, device)})
    return name != was
