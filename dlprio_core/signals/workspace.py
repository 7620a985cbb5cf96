"""Everything that follows from a project's settings and sources: splits, classes and signals."""

import logging
import threading
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import key_of
from dlprio_core.core.progress import Progress, silent
from dlprio_core.core.settings import FINDS, SPLITS, Settings, resolved_path
from dlprio_core.data.identity.roster import Roster
from dlprio_core.data.indexing import build_index, drop_other_indexes, index_folder
from dlprio_core.data.labels import check_regression, class_list, label_indices
from dlprio_core.data.locating import locate
from dlprio_core.data.outputs import OutputKind, output_kind
from dlprio_core.data.seals import Seal, check_seal
from dlprio_core.data.split import Split
from dlprio_core.models import editions
from dlprio_core.models.loading import spec
from dlprio_core.signals import SIGNALS
from dlprio_core.signals.base import SkipSignal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.models.networks.base import Network
    from dlprio_core.signals.cluster import Cluster

log = logging.getLogger("dlprio")


class Workspace:
    """Computes what is missing on demand; or, if `passive`, raises NotReadyError instead."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        progress: Progress = silent,
        device: str | None = None,
        passive: bool = False,
        follow: Callable[[Split], Roster] | None = None,
    ) -> None:
        self.follow = follow
        self.folder, self.settings = folder, settings
        self.progress, self.passive = progress, passive
        self.device = device or settings.device
        self.cluster: Cluster | None = None
        """Where inference, embedding and the mutants run, if not here."""
        self.cache = folder / "cache"
        self.rankings = self.cache / "rankings"
        self.split_names = [name for name in SPLITS if settings.source(name).source]
        self.costly = [name for name, signal in SIGNALS.items() if signal.costly]
        self._splits: dict[str, Split] = {}
        self._signals: dict[Path, Arrays] = {}
        self._seals: dict[Path, Seal] = {}
        self._direct: dict[Path, Arrays] = {}
        self._predicted: dict[str, tuple[FloatArray, IntArray]] = {}
        self._classes: tuple[object, list[str]] | None = None
        self._labels: dict[str, tuple[object, IntArray]] = {}
        self._network: tuple[str, Network] | None = None
        self._lock = threading.RLock()

    def split(self, name: str) -> Split:
        if name not in self.split_names and name != FINDS:
            raise DlprioError(f"This project has no {name} split. Set {name}.source.")
        with self._lock:
            if name not in self._splits or not self._splits[name].folder.exists():
                self._splits[name] = self._read(name)
            return self._splits[name]

    def source_path(self, name: str) -> Path:
        path = resolved_path(self.settings.source(name).source, self.folder)
        return locate(path, self.cache / "archives" / name, self.progress, self.passive)

    def _read(self, name: str) -> Split:
        settings, path = self.settings.source(name), self.source_path(name)
        if settings.labels:
            labels = str(resolved_path(settings.labels, self.folder))
            settings = settings.model_copy(update={"labels": labels})
        folder = index_folder(path, settings, self.cache / "splits" / name)
        if check_seal(folder):
            split = Split(name, folder)
        elif self.passive and name != FINDS:
            raise NotReadyError(f"The {name} split is new, changed or damaged, and needs a scan.")
        else:
            split = build_index(name, path, settings, folder, self.progress)
        split.follow = self.follow
        return split

    def under(self, settings: Settings) -> "Workspace":
        """The same project with other settings."""
        same = (self.progress, self.device, self.passive, self.follow)
        return Workspace(self.folder, settings, *same)

    def reread(self, name: str) -> Split:
        with self._lock:
            self._splits[name] = self._read(name)
            drop_other_indexes(self._splits[name].folder)
            return self._splits[name]

    @cached_property
    def traced(self) -> "Workspace":
        """Of the model whose traces are shown: the project's own, unless `traces.model` is set."""
        other = self.settings.traces
        if not other.model:
            return self
        own = {"spec": other.model, "weights": other.weights, "feature_layer": ""}
        return self.under(
            self.settings.changed({"model": own, "traces": {"model": "", "weights": ""}})
        )

    def is_current(self, name: str) -> bool:
        """Whether the source is still as it was when this workspace read it."""
        return self.split(name).key == self._read(name).key

    def is_intact(self) -> bool:
        """Whether every file of the cache that this workspace has opened is still as it was.

        If not, it must be used no more: reading a mapped file past its new end kills the process.
        """
        seals = [*self._seals.values(), *(split.seal for split in list(self._splits.values()))]
        traced = vars(self).get("traced", self)
        return all(seal.holds() for seal in seals) and (traced is self or traced.is_intact())

    def tidy(self) -> None:
        """Drop the indexes of earlier states of the sources."""
        for name in self.split_names:
            drop_other_indexes(self.split(name).folder)

    def _all(self) -> list[Split]:
        return [self.split(name) for name in self.split_names]

    @property
    def modality(self) -> str:
        """Empty if the project has outputs alone."""
        kinds = {split.name: split.modality for split in self._all() if split.modality}
        if len(set(kinds.values())) > 1:
            raise DlprioError(
                f"The inputs are {kinds['train']} in train and {kinds['pool']} in pool. "
                "A project holds one kind."
            )
        return next(iter(kinds.values()), "")

    @property
    def channels(self) -> int:
        return max(split.channels for split in self._all())

    @cached_property
    def common_size(self) -> tuple[int, int] | None:
        """The height and width that all of the project's images have, if they do."""
        each = [split.items[["height", "width"]] for split in self._all() if split.inputs]
        sizes = np.unique(np.vstack(each), axis=0)
        return (int(sizes[0, 0]), int(sizes[0, 1])) if len(sizes) == 1 else None

    @property
    def regression(self) -> bool:
        evident = any(split.given.keys() & {"targets", "predictions"} for split in self._all())
        return evident or self.settings.task == "regression"

    @property
    def scores(self) -> str:
        """What the array of the model's outputs is called."""
        return "predictions" if self.regression else "logits"

    def output_kind(self, outputs: FloatArray) -> OutputKind:
        return "values" if self.regression else output_kind(outputs)

    @property
    def model(self) -> spec.ModelSpec | None:
        return spec.find(self.settings.model, self.folder)

    @property
    def loss(self) -> spec.Code | None:
        return spec.find_code("loss", self.settings.model, self.folder)

    def _edition_key(self) -> str | None:
        if (model := self.model) is None:
            return None
        edition = editions.present(self.folder, model)
        return model.key() if edition == editions.FIRST else key_of(model.key(), edition)

    @property
    def model_key(self) -> str:
        """Covers what the model is fed as well as the model."""
        return key_of(self._edition_key(), self.channels, self._all()[0].rate, self.regression)

    def model_version(self, split: str) -> str:
        """Name where the split's outputs come from, as batches record it."""
        edition = self._edition_key() if self.runs_model(split) else None
        return edition or key_of(self.signal_key("outputs", split))

    def runs_model(self, split: str) -> bool:
        """Whether the split's outputs come from the model, and not from its source."""
        return bool(self.split(split).inputs and self.settings.model.spec)

    def _load_model(self) -> bool:
        """Load the model, and return whether it has changed behind its files' backs."""
        from dlprio_core.models.networks import open_network

        model = self.model
        assert model is not None
        self.progress("Loading the model", 0, 0)
        splits = [split for split in self._all() if split.inputs]
        network = open_network(model, splits, self.device, self.regression)
        changed = not self.passive and editions.recheck(self, model, network)
        self._network = (self.model_key, network)
        return changed

    def reload_model(self) -> None:
        """Load the model afresh, so that outputs which it no longer gives are computed again."""
        self._network = None
        if any(map(self.runs_model, self.split_names)):
            self._load_model()

    def network(self) -> "Network":
        loaded = self._network is not None and self._network[0] == self.model_key
        if not loaded and self._load_model():
            raise NotReadyError(
                "The model's outputs have changed since the last scan, though its own files have "
                "not. Scan again."
            )
        assert self._network is not None
        return self._network[1]

    @property
    def classes(self) -> list[str]:
        """Empty for a regression."""
        splits, widths = self._all(), {}
        named: list[list[str]] = []
        for split in splits:
            arrays = split.given | self._sample(split.name)
            named = arrays["namings"].tolist() if "namings" in arrays else named
            if self.scores in arrays:
                widths[split.name] = arrays[self.scores].shape[1]
        if len(set(widths.values())) > 1:
            raise DlprioError(
                f"There are {widths['train']} outputs in train and {widths['pool']} in pool. "
                "Both must come from the same model."
            )
        state = ([split.key for split in splits], widths, named)
        if self._classes is None or self._classes[0] != state:
            width, classes = next(iter(widths.values()), None), []
            if self.regression:
                check_regression(splits, width)
            else:
                classes = class_list(self.settings.classes, splits, width, named)
            self._classes = (state, classes)
        return self._classes[1]

    def _sample(self, split: str) -> Arrays:
        return self.signal("sample", split) if self.runs_model(split) else {}

    def labels(self, split: str) -> IntArray:
        """The given labels as positions in `classes`, with -1 for none. Targets count as 0."""
        state = (self.split(split).key, self.classes)
        if split not in self._labels or self._labels[split][0] != state:
            self._labels[split] = (state, label_indices(self.split(split), state[1]))
        return self._labels[split][1]

    def predicted(self, split: str) -> IntArray:
        """The model's class for each item."""
        logits, kept = self.signal("outputs", split)["logits"], self._predicted.get(split)
        if kept is None or kept[0] is not logits:
            kept = self._predicted[split] = logits, logits.argmax(axis=1)
            kept[1].flags.writeable = False
        return kept[1]

    def wanted(self, split: str) -> NDArray[Any]:
        """What the model should give: targets or labels, with zeros where there are none."""
        targets = self.split(split).given.get("targets")
        return np.maximum(self.labels(split), 0) if targets is None else np.nan_to_num(targets)

    def obstacle(self, name: str, split: str) -> str | None:
        """Why the split cannot have the signal; None if it has it, or can."""
        if split not in self.split_names:
            return f"the project has no {split} split"
        return self._ruled_out(name, split) or self.entry(name, split).skipped

    def _ruled_out(self, name: str, split: str) -> str | None:
        if not SIGNALS[name].regression and self.regression:
            return "the task is a regression"
        return SIGNALS[name].obstacle(self, split)

    def signal_key(self, name: str, split: str) -> str:
        return key_of(name, SIGNALS[name].recipe(self, split), self.split(split).inputs_key)

    def entry(self, name: str, split: str) -> Entry:
        recipe = key_of(SIGNALS[name].recipe(self, split))
        return Entry(self.cache / "signals" / name / recipe / self.split(split).inputs_key)

    def find(self, name: str, split: str, compute: bool = False) -> Arrays | None:
        """The signal's arrays. None if it has an obstacle, or is missing and not to be computed.

        One that was computed and then damaged is computed again, as the results relied on it.
        """
        if self.obstacle(name, split):
            return None
        compute = compute and not self.passive
        entry = self.entry(name, split)
        if (arrays := self._direct.get(entry.folder / split)) is not None:
            return arrays
        if (arrays := SIGNALS[name].direct(self, split, compute)) is not None:
            self._direct[self.entry(name, split).folder / split] = arrays
            return arrays
        if entry.folder in self._signals:
            return self._signals[entry.folder]
        if not self.passive and (compute or entry.was_done) and not entry.done:
            SIGNALS[name].prepare(self, split)
            entry = self.entry(name, split)
            if not self.obstacle(name, split):
                self._compute(name, split, entry)
        if (seal := check_seal(entry.folder)) is None:
            return None
        self._seals[entry.folder], self._signals[entry.folder] = seal, entry.arrays()
        return self._signals[entry.folder]

    def signal(self, name: str, split: str) -> Arrays:
        """The signal's arrays, computed now if they are missing."""
        if (arrays := self.find(name, split, compute=True)) is not None:
            return arrays
        title = SIGNALS[name].title
        if reason := self.obstacle(name, split):
            raise DlprioError(f"The {split} split can have no {title}: {reason}.")
        if name == "sample":
            raise NotReadyError("The model or the data is new or has changed, and needs a scan.")
        raise NotReadyError(f"The {split} split has not been scanned for its {title} yet.")

    def _compute(self, name: str, split: str, entry: Entry) -> None:
        entry.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.folder / "lock"):
            if entry.done:
                return
            entry.drop_damaged()
            try:
                SIGNALS[name].compute(self, split, entry)
            except SkipSignal as reason:
                log.warning("Going on without %s: %s.", SIGNALS[name].title, reason)
                for other in self.split_names:  # the same fault would stop it there too
                    if not SIGNALS[name].obstacle(self, other):
                        waiting = self.entry(name, other)
                        waiting.skip(None if waiting.done else str(reason))
            else:
                entry.finish()

    def missing(self, costly: Collection[str] = ()) -> list[tuple[str, str]]:
        """The (signal, split) pairs that a scan would compute."""
        return [
            pair
            for pair in self._plan(costly)
            if not self.obstacle(*pair) and self.find(*pair) is None
        ]

    def _plan(self, costly: Collection[str]) -> list[tuple[str, str]]:
        return [
            (name, split)
            for name, signal in SIGNALS.items()
            for split in self.split_names
            if split in signal.splits
            and (not signal.costly or name in costly or self._was_done(name, split))
        ]

    def _was_done(self, name: str, split: str) -> bool:
        if not (self.cache / "signals" / name).exists():
            return False
        try:
            return not self._ruled_out(name, split) and self.entry(name, split).was_done
        except DlprioError:  # its settings no longer work, which matters only once it is asked for
            return False

    def refresh(self) -> None:
        """Read the sources and load the model again."""
        self._splits.clear()
        self._signals.clear()
        self._direct.clear()
        for stale in ("common_size", "traced"):
            vars(self).pop(stale, None)
        self.tidy()
        self.reload_model()
        for split in self.split_names:
            self.labels(split)  # a wrong label should stop the scan before the slow part

    def scan(self, costly: Collection[str] = ()) -> None:
        """Compute every signal but the costly ones that nobody has asked for."""
        for name, split in self._plan(costly):
            if not self._ruled_out(name, split):
                self.entry(name, split).skip(None)
        for name, split in self._plan(costly):
            self.find(name, split, compute=True)
