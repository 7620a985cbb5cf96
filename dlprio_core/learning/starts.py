"""What a round starts from: a copy of the project's model, or an encoder with a new head."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import ModelSettings
from dlprio_core.learning import instructions, rounds
from dlprio_core.learning.material import Material
from dlprio_core.models.embedders import library_of
from dlprio_core.models.loading.spec import ModelSpec, model_named
from dlprio_core.models.networks import open_network
from dlprio_core.models.networks.base import Network
from dlprio_core.models.training import classifier
from dlprio_core.models.training.classifier import WEIGHTS
from dlprio_core.models.training.finetune import TrainingSet, save_tensors
from dlprio_core.models.training.objective import Objective
from dlprio_core.review.audits import exposure
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.losses import objective
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

REGROUPED = "regrouped.safetensors"
MOST_LABELLED, WITH_SUGGESTED = 20_000, 5000
"""The last layer is fitted on labels, which suggestions fill up to the second number."""


class Start(ABC):
    title: str
    key: object
    spec: ModelSpec
    network: Network
    objective: Objective
    classes: list[str]
    """In the order of its outputs."""

    def __init__(self, signals: SignalStore) -> None:
        self.signals, self.dataset = signals, signals.dataset

    def learnable(self, split: str, labels: Labels) -> Labels:
        """Return those of the labels that it can be trained on."""
        return labels

    @abstractmethod
    def seen(self, store: Store) -> exposure.Seen: ...

    def prepare(self, material: Material, training_set: TrainingSet) -> None:  # noqa: B027 (a model needs nothing)
        """Do whatever must come before fine-tuning."""

    def save(self, tuned: Network, draft: Path, number: int) -> dict[str, Any]:
        """Write the model's files, and return the settings under which the project loads them."""
        code, modality = self.spec.code, self.dataset.modality
        home, model = f"{rounds.FOLDER}/{number}/{rounds.MODEL}", self.spec.settings.model_dump()
        if code.hub:
            where = draft / rounds.MODEL
            classifier.save_for_transformers(tuned.module, code.name, modality, self.classes, where)
            model |= {"spec": f"hf:{home}", "weights": "", "weights_key": ""}
        else:
            save_tensors(tuned.module.state_dict(), draft / rounds.MODEL / WEIGHTS)
            model |= {"weights": f"{home}/{WEIGHTS}", "weights_key": ""}
        (draft / "classes.json").write_text(json.dumps(self.classes))
        readme = instructions.readme(number, code, self.spec.settings, modality, len(self.classes))
        (draft / "README.md").write_text(readme, encoding="utf-8")
        has_logits = self.dataset.task.gives_class_logits
        return {"model": model} | ({"classes": self.classes} if has_logits else {})


class OwnModel(Start):
    def __init__(self, signals: SignalStore) -> None:
        super().__init__(signals)
        assert signals.model.spec is not None
        self.spec, self.network = signals.model.spec, signals.model.network()
        present = rounds.adopted(self.dataset.folder, signals.settings)
        self.title = f"round {present.number}" if present else str(self.spec.code)
        form = signals.get(OUTPUTS, self.dataset.split_names[0]).form
        self.objective, loss = objective(signals.model, form), signals.model.loss
        self.key = signals.model.key, loss and loss.key(), self.dataset.class_map.key
        self.classes = self.dataset.class_map.source

    def learnable(self, split: str, labels: Labels) -> Labels:
        added = self.dataset.class_map.are_added(labels.class_indices)
        return labels.only(~added & self.signals.get(OUTPUTS, split).sound)

    def seen(self, store: Store) -> exposure.Seen:
        return exposure.seen_by_own(self.signals, store)


class NewHead(Start):
    """An encoder with a new last layer, whose outputs are the project's present classes."""

    def __init__(self, signals: SignalStore, scratch: Path) -> None:
        super().__init__(signals)
        dataset, encoder = self.dataset, encoder_of(self.dataset)
        self.title, self.classes = encoder.title, dataset.classes
        self.key = encoder, self.classes, dataset.pixel_scales
        signals.progress(f"Loading {encoder.title}", 0, 0)
        library, name = library_of(encoder.name)
        made = classifier.from_encoder(
            library, name, encoder.size, dataset.modality, self.classes, scratch
        )
        spec = model_named(ModelSettings(**made), dataset.folder)
        assert spec is not None
        self.spec, self.objective = spec, Objective(dataset.task.output_form())
        self.network = open_network(spec, dataset.splits, signals.device, dataset.task)

    def seen(self, store: Store) -> exposure.Seen:
        return exposure.Seen()

    def _features(self, training_set: TrainingSet, rows: IntArray) -> FloatArray:
        parts, size = [], self.network.batch_size(training_set.split)
        for done, some in enumerate(chunks(rows, size)):
            self.signals.progress("Fitting the last layer", done * size, len(rows))
            parts.append(self.network.predict(training_set.read(self.network, some))["features"])
        return np.concatenate(parts)

    def prepare(self, material: Material, training_set: TrainingSet) -> None:
        """Start the last layer off as the head, which has learnt from the unlabelled items too."""
        generator, wanted = np.random.default_rng(0), np.array(training_set.wanted)
        rows, held = generator.permutation(training_set.rows)[:MOST_LABELLED], material.held
        if (pool := material.taught.get("pool")) is not None and len(rows) < WITH_SUGGESTED:
            apart = held.labels.present if held and held.split == "pool" else False
            others = generator.permutation(np.flatnonzero(~(pool.present | apart)))
            others, first = others[: WITH_SUGGESTED - len(rows)], len(wanted) - len(pool)
            wanted[first + others] = material.head(self.signals).log_probs(others).argmax(axis=1)
            rows = np.r_[rows, first + others]
        features = self._features(training_set, rows := np.sort(rows))
        classifier.fit_last_layer(self.network.module, features, wanted[rows], len(self.classes))

    def save(self, tuned: Network, draft: Path, number: int) -> dict[str, Any]:
        """Also write weights with an output for each class of the sources, for the project."""
        changes, wide = super().save(tuned, draft, number), self.dataset.class_map.widened({})
        if wide.regroups:
            save_tensors(classifier.with_columns(tuned.module, wide.places), draft / REGROUPED)
            changes["model"]["weights"] = f"{rounds.FOLDER}/{number}/{REGROUPED}"
        return changes | {"classes": wide.source}
