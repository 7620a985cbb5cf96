"""The model's outputs and features: given by the source, computed, or from a stand-in."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray, IntArray, by_blocks
from dlprio_core.core.files import key_of
from dlprio_core.core.labels import Labels
from dlprio_core.core.task import OutputForm
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.signals import stand_in
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.stand_in import OWN_STAND_IN_SLOT, STAND_IN_SLOT
from dlprio_core.signals.store import Needs, Signal, SignalStore


@dataclass(frozen=True, eq=False)
class Outputs:
    dataset: Dataset
    own_scores: FloatArray
    """(items, width), such as logits. They are 0 where the model's were not numbers."""
    sound: BoolArray
    """The items whose outputs are numbers."""
    features: FloatArray | None = None
    raw: FloatArray | None = None
    """What the model itself returned, if dlprio ran it."""

    @cached_property
    def scores(self) -> FloatArray:
        """The same for the project's classes, which engineers may have merged or added to."""
        return self.dataset.regrouped(self.own_scores)

    @cached_property
    def predictions(self) -> Labels:
        return self.dataset.task.predictions(self.scores, self.dataset.classes)

    @property
    def predicted(self) -> IntArray:
        """Each item's predicted class, where the task's labels are single classes."""
        return self.predictions.class_indices

    @cached_property
    def form(self) -> OutputForm:
        """How to read `as_returned`."""
        return self.dataset.task.output_form(self.raw).regrouped(self.dataset.class_map)

    @property
    def as_returned(self) -> FloatArray:
        """The outputs as near to the model's own as they are known, which a user's loss expects."""
        return self.own_scores if self.raw is None else self.raw

    def layer(self, name: str) -> FloatArray:
        """Return the features if that is the name and there are any, and else the scores."""
        if name == "features" and self.features is not None:
            return self.features
        return self.dataset.task.summary(self.scores)


def uses_stand_in(dataset: Dataset, split: str) -> bool:
    """Return whether the split has neither a model nor outputs of its own."""
    brings_outputs = dataset.task.outputs_name in dataset.split(split).given
    return not brings_outputs and not dataset.runs_model(split)


def teacher_of(dataset: Dataset, split: str) -> str | None:
    """Return the split whose labels train this one's stand-in, if it has one."""
    labelled = (other.name for other in dataset.splits if other.has_labels)
    return next(labelled, None) if uses_stand_in(dataset, split) else None


def _stand_in_space(signals: SignalStore, teacher: str) -> Signal[FloatArray]:
    """Return the signal that the stand-in learns from."""
    dataset = signals.dataset
    splits = {teacher, *(name for name in dataset.split_names if uses_stand_in(dataset, name))}
    return SKETCH if any(signals.obstacle(EMBEDDINGS, name) for name in splits) else EMBEDDINGS


def _levels(signals: SignalStore, split: str) -> FloatArray | None:
    inputs = signals.dataset.split(split).inputs
    return inputs.levels(signals.get(SKETCH, split)) if inputs else None


def _usual_stand_in(signals: SignalStore, split: str, teacher: str) -> FloatArray:
    """Score the split by what the task's stand-in learns from one vector for each item."""
    space = _stand_in_space(signals, teacher)
    known, others = signals.get(space, teacher), signals.get(space, split)
    signals.progress(f"Learning the labels, to predict {split}", 0, 0)
    labels = signals.dataset.source_labels(teacher)
    vectors, queries = stand_in.projected(known, None if split == teacher else others)
    levels = _levels(signals, teacher) if space is SKETCH else None
    if levels is not None and stand_in.level_helps(signals, labels, vectors, levels):
        vectors = stand_in.with_level(vectors, levels, levels)
        if queries is not None and (theirs := _levels(signals, split)) is not None:
            queries = stand_in.with_level(queries, theirs, levels)
    return stand_in.scores(signals, labels, vectors, queries)


def _stand_in_recipe(signals: SignalStore, split: str, teacher: str) -> tuple[object, ...]:
    dataset = signals.dataset
    spaces = [signals.key(_stand_in_space(signals, teacher), name) for name in (split, teacher)]
    return spaces, dataset.split(teacher).key, dataset.class_map.source, signals.settings.seed


class OutputsSignal(RowWise[Outputs]):
    """Projects store keys that are made from its name and its recipe, so those must not change."""

    name = "outputs"
    title = "model outputs"
    step = "Running the model on {}"

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        task = signals.dataset.task
        if not uses_stand_in(signals.dataset, split) or task.without_model(0) is not None:
            return None
        if not (STAND_IN_SLOT.of(task.plugin) or OWN_STAND_IN_SLOT.of(task.plugin)):
            return "there is no model, and the task has no stand-in for one"
        if (teacher := teacher_of(signals.dataset, split)) is None:
            return "there is no model, and there are no labels to train a stand-in on"
        space = _stand_in_space(signals, teacher)
        if signals.obstacle(space, split) or signals.obstacle(space, teacher):
            return "there is no model, and a stand-in needs inputs or `embeddings`"
        return None

    def model_passes(self, signals: SignalStore, split: str) -> float:
        return 1

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(EMBEDDINGS, split)] if uses_stand_in(signals.dataset, split) else []

    def direct(self, signals: SignalStore, split: str, compute: bool) -> Outputs | None:
        dataset, data = signals.dataset, signals.dataset.split(split)
        if uses_stand_in(dataset, split):
            empty = dataset.task.without_model(len(data))
            return None if empty is None else Outputs(dataset, empty, np.ones(len(data), bool))
        return None if dataset.runs_model(split) else self.load(signals, data.given, data)

    def load(self, signals: SignalStore, arrays: Arrays, own: Split | None = None) -> Outputs:
        dataset = signals.dataset
        scores = dataset.in_class_order(arrays[dataset.task.outputs_name], own)
        sound = ~arrays.get("broken", np.zeros(len(scores), bool))
        return Outputs(dataset, scores, sound, arrays.get("features"), arrays.get("outputs"))

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset = signals.dataset
        if dataset.runs_model(split):
            return signals.model.key
        if (teacher := teacher_of(dataset, split)) is None:
            return dataset.split(split).key, dataset.class_map.source
        recipe = _stand_in_recipe(signals, split, teacher)
        return (*recipe, "levels") if _stand_in_space(signals, teacher) is SKETCH else recipe

    def work(self, signals: SignalStore, split: str) -> Work:
        network, data = signals.model.network(), signals.dataset.split(split)
        run, read = partial(network.predict_rows, data), partial(network.read, data)
        return Work(run, network.batch_size(data), read)

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        task = signals.dataset.task
        if teacher := teacher_of(signals.dataset, split):
            predict = OWN_STAND_IN_SLOT.of(task.plugin) or _usual_stand_in
            entry.put(**{task.outputs_name: predict(signals, split, teacher)})
            return
        super().compute(signals, split, entry)
        outputs, features = entry.get("outputs"), entry.get("features")
        scores = task.output_form(outputs).scores(outputs)
        finite = by_blocks(lambda part: np.isfinite(features[part]).all(axis=1), *features.shape)
        broken = ~(finite & np.isfinite(scores).all(axis=1))
        if entry.has("broken"):  # an interrupted run may have set their features to 0 already
            broken |= entry.get("broken")
        scores = np.where(broken[:, None], np.float32(0), scores)
        entry.put(**{task.outputs_name: scores}, broken=broken)
        if broken.any():
            entry.put(features=np.where(broken[:, None], np.float32(0), features))


OUTPUTS = OutputsSignal()


def model_version(signals: SignalStore, split: str) -> str:
    """Name where the split's outputs come from, as batches record it."""
    if teacher := teacher_of(signals.dataset, split):  # as stored, without the cache's own mark
        inputs = signals.dataset.split(split).inputs_key
        return key_of(key_of(OUTPUTS.name, _stand_in_recipe(signals, split, teacher), inputs))
    edition = signals.model.edition_key if signals.dataset.runs_model(split) else None
    return edition or key_of(signals.key(OUTPUTS, split))
