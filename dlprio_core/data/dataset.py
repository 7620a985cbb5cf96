"""A project's data: its splits, their task, their classes and their given labels."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.class_map import ClassEdit, ClassMap
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.core.memo import Memo
from dlprio_core.core.progress import Phase, Progress, silent
from dlprio_core.core.settings import GENERATED, SPLITS, Reading, Settings, resolved_path
from dlprio_core.core.task import DEFAULT_TASK, Task, tasks
from dlprio_core.data import pool_folders
from dlprio_core.data.classes import positions
from dlprio_core.data.identity.roster import Roster
from dlprio_core.data.indexing import build_index, drop_other_indexes, index_folder
from dlprio_core.data.label_format import ModelHead, label_format
from dlprio_core.data.locating import locate, naming_archive
from dlprio_core.data.modalities import depth
from dlprio_core.data.modalities.images import EncodedImages
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.seals import check_seal
from dlprio_core.data.source import FOLDER_LABELS
from dlprio_core.data.split import Split


class Dataset:
    """Reads a source when it is first asked for; or, if `passive`, only from the cache.

    It never runs a model. Where one gives the outputs, `model_head` says what an earlier trial of
    it showed. `follow` keeps a split's items the same from one reading to the next. `class_edits`
    lie between the sources' classes and the project's.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        model_head: Callable[[str], ModelHead],
        progress: Progress = silent,
        passive: bool = False,
        follow: Callable[[Split], Roster] | None = None,
        class_edits: Sequence[ClassEdit] = (),
    ) -> None:
        self.folder, self.settings, self.cache = folder, settings, folder / "cache"
        self.progress, self.passive, self.follow = progress, passive, follow
        self.split_names = [name for name in SPLITS if settings.source(name).source]
        self._with_predictions = {name for name in SPLITS if settings.source(name).predictions}
        self.class_edits, self._model_head = class_edits, model_head
        self._splits: dict[str, Split] = {}
        self._memo = Memo()
        self._lock = threading.RLock()

    def split(self, name: str) -> Split:
        if name not in (*SPLITS, GENERATED):
            raise DlprioError(f'There is no split called "{name}". Use "train" or "pool".')
        if name not in self.split_names and name != GENERATED:
            raise DlprioError(f"This project has no {name} split. Set {name}.source.")
        with self._lock:
            if name not in self._splits or not self._splits[name].folder.exists():
                self._splits[name] = self._read(name)
            return self._splits[name]

    @property
    def splits(self) -> list[Split]:
        return [self.split(name) for name in self.split_names]

    def source_path(self, name: str) -> Path:
        settings, cache = self.settings.source(name), self.cache / "archives" / name
        path = resolved_path(settings.source, self.folder)
        return locate(path, cache, self.progress, self.passive, settings.encoding)

    def reading(self, name: str) -> Reading:
        """Return a split's settings, with whole paths to its other files."""
        settings = self.settings.source(name)
        stored = {"labels": settings.labels, "predictions": settings.predictions}
        whole = {key: str(resolved_path(path, self.folder)) for key, path in stored.items() if path}
        return settings.model_copy(update=whole | (self._by_train() if name == "pool" else {}))

    def _by_train(self) -> dict[str, Any]:
        """Return what train settles about the pool's task, which the pool may not show itself."""
        if self.settings.task != "auto" or "train" not in self.split_names:
            return {}
        governing = [name for name, task in tasks().items() if label_format(task).governs_pool]
        if (train := self.split("train")).task in governing:
            return {"task": train.task}
        return {"not_tasks": governing} if train.has_labels else {}

    def _read(self, name: str) -> Split:
        given = resolved_path(self.settings.source(name).source, self.folder)
        with naming_archive(given, self.cache / "archives" / name):
            settings, path = self.reading(name), self.source_path(name)
            folder = index_folder(path, settings, self.cache / "splits" / name)
            if check_seal(folder):
                split = Split(name, folder)
            elif self.passive and name != GENERATED:
                raise NotReadyError(
                    f"The {name} split is new, changed or damaged, and needs a scan."
                )
            else:
                progress = partial(self.progress, phase=Phase.READING)
                split = build_index(name, path, settings, folder, progress)
        split.follow = self.follow
        if isinstance(split.inputs, Texts):
            split.inputs.encoding = settings.encoding
        if isinstance(split.inputs, EncodedImages) and split.survey["extremes"]:
            split.inputs.ranges = partial(self.pixel_ranges, name)
        return split

    def reread(self, name: str) -> Split:
        with self._lock:
            self._splits[name] = self._read(name)
            drop_other_indexes(self._splits[name].folder)
            return self._splits[name]

    def forget(self) -> None:
        """Read every source afresh when it is next asked for."""
        self._splits.clear()

    def tidy(self) -> None:
        """Drop the indexes of earlier states of the sources."""
        for split in self.splits:
            drop_other_indexes(split.folder)

    def is_current(self, name: str) -> bool:
        """Return whether the split's source is still as it was when it was read."""
        return self.split(name).key == self._read(name).key

    def is_intact(self) -> bool:
        """Return whether the index of every split that has been opened is still as it was."""
        return all(split.seal.holds() for split in list(self._splits.values()))

    def runs_model(self, split: str) -> bool:
        """Return whether the split's outputs come from the model, and not from its source."""
        has_own = split in self._with_predictions
        return bool(self.split(split).inputs and self.settings.model.spec and not has_own)

    @property
    def modality(self) -> str:
        """What kind of input the items are; empty if the project has outputs alone."""
        kinds = {split.name: split.modality for split in self.splits if split.modality}
        if len(set(kinds.values())) > 1:
            raise DlprioError(
                f"The inputs are {kinds['train']} in train and {kinds['pool']} in pool. "
                "A project holds one kind."
            )
        return next(iter(kinds.values()), "")

    @property
    def channels(self) -> int:
        return max(split.channels for split in self.splits)

    def pixel_ranges(self, name: str) -> depth.Ranges:
        """Return black and white for a split's images of over 8 bits. Like splits share them."""
        ranges: depth.Ranges = {}
        for kind, own in self.split(name).survey.get("extremes", {}).items():
            every = {s.name: s.survey.get("extremes", {}).get(kind) for s in self.splits}
            alike = {
                n: found for n, found in every.items() if found and depth.are_alike(own, found)
            }
            chosen = (self.settings.source(each).pixel_range for each in (name, *alike))
            fitting = depth.black_and_white(kind, *depth.spanning([own, *alike.values()]))
            ranges[kind] = tuple(map(float, next(filter(None, chosen), fitting)))
        return ranges

    @property
    def pixel_scales(self) -> list[depth.Ranges]:
        """The splits' ranges, for the keys of what is made of pixels.

        It is empty if all are their number types' own, since stored keys were made without those.
        """
        every = [self.pixel_ranges(split.name) for split in self.splits]
        extremes = (split.survey.get("extremes", {}) for split in self.splits)
        return [] if all(map(depth.are_standard, every, extremes)) else every

    @property
    def common_size(self) -> tuple[int, int] | None:
        """The height and width that all of the project's images have, if they do."""

        def measure() -> tuple[int, int] | None:
            each = [split.items[["height", "width"]] for split in self.splits if split.inputs]
            sizes = np.unique(np.vstack(each), axis=0)
            return (int(sizes[0, 0]), int(sizes[0, 1])) if len(sizes) == 1 else None

        return self._memo.get("size", self.splits, measure)

    @property
    def task(self) -> Task:
        """The task that the settings name, or else the one that a source was recognised as."""
        if self.settings.task != "auto":
            return tasks()[self.settings.task]
        return tasks()[next((split.task for split in self.splits if split.task), DEFAULT_TASK)]

    def _head(self) -> ModelHead | None:
        heads, name = {}, self.task.outputs_name
        for split in self.splits:
            if self.runs_model(split.name):
                heads[split.name] = self._model_head(split.name)
            elif name in split.given:
                heads[split.name] = ModelHead(split.given[name].shape[1], [])
        if self.task.has_loss and len({head.width for head in heads.values()}) > 1:
            raise DlprioError(
                f"There are {heads['train'].width} outputs in train and {heads['pool'].width} in "
                "pool. Both must come from the same model."
            )
        return max(heads.values(), key=lambda head: len(head.namings), default=None)

    def settle_pool_folders(self) -> None:
        """Take the pool for unlabelled if its folders are not labels, which a model may tell."""
        pool = self.split("pool") if "pool" in self.split_names else None
        if pool is None or not (pool.layout.get(FOLDER_LABELS) and pool.label_names):
            return

        def settle() -> None:
            folders, numeric = pool.label_names, label_format(self.task).numeric
            if numeric:
                are_labels = pool_folders.are_numbers(folders)
            else:
                known = self.settings.classes, self.splits, self._head()
                are_labels = pool_folders.are_classes(pool, *known)
            if folders and not are_labels:
                pool.drop_labels(pool_folders.notice(folders, numeric))

        self._memo.get("pool folders", self.splits, settle)

    @property
    def class_map(self) -> ClassMap:
        splits, head = self.splits, self._head()
        self.settle_pool_folders()

        def infer() -> ClassMap:
            source = label_format(self.task).classes(self.settings.classes, splits, head)
            return ClassMap.of(source, self.class_edits if self.task.gives_class_logits else ())

        return self._memo.get("classes", (splits, head), infer)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the scores. A task may have none."""
        return self.class_map.names

    def _read_labels(self, name: str) -> tuple[Labels, ClassMap]:
        """Return a source's labels as it names them, and the map from those to the project's."""
        split, classes, read = self.split(name), self.class_map, label_format(self.task).labels

        def either_way() -> tuple[Labels, ClassMap]:
            try:
                return read(split, classes.source), classes
            except DlprioError:  # it may be an export, with classes that the model does not have
                used = (edit.into for edit in self.class_edits if edit.into in split.label_names)
                called = {old: self.now_called(old) for old in used}
                wide = classes.widened({k: v for k, v in called.items() if v in classes.names})
                return read(split, wide.source), wide

        return self._memo.get(name, (split, classes), either_way)

    def source_labels(self, name: str) -> Labels:
        """Return the labels in the classes of the model's outputs, before any edit."""
        own, wide = self._read_labels(name)
        is_plain = wide.source == self.class_map.source
        return own if is_plain else own.regrouped(self.class_map.narrowing(wide))

    def labels(self, name: str) -> Labels:
        """Return the labels that the split came with."""
        own, classes = self._read_labels(name)
        if not self.class_edits:
            return own
        state = self.split(name), classes
        return self._memo.get(("regrouped", name), state, lambda: own.regrouped(classes))

    def in_class_order(self, scores: FloatArray, split: Split | None = None) -> FloatArray:
        """Convert a split's saved scores, or else the model's, to the sources' classes."""
        if split is None and self.task.has_loss:
            return scores
        form, classes = label_format(self.task), self.class_map.source
        return form.in_class_order(scores, split, self._head(), self.splits, classes)

    def regrouped(self, own: FloatArray) -> FloatArray:
        """Convert scores for the sources' classes to scores for the project's."""
        return self.class_map.logits(own) if self.class_edits else own

    def present_names(self, texts: Sequence[str | None]) -> list[str | None]:
        """Return labels from a user's file with the sources' classes under their present names."""
        classes = self.class_map.widened({})
        found = positions(set(filter(None, texts)), classes.source) if self.class_edits else {}
        return [classes.names[classes.places[found[t]]] if t in found else t for t in texts]

    def now_called(self, name: str) -> str:
        """Follow a class that the settings name through the edits, unless it still is one."""
        for edit in () if name in self.classes else self.class_edits:
            name = edit.into if name in edit.names else name
        return name

    def predicted_texts(self, scores: FloatArray) -> LabelTexts:
        """Return the labels that some rows of scores predict, as text."""
        return self.task.predictions(scores, self.classes).texts()
