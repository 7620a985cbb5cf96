"""A project's model: which one it is, and loading it to run on the data set."""

from typing import TYPE_CHECKING

from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.files import key_of
from dlprio_core.data.dataset import Dataset
from dlprio_core.models import editions
from dlprio_core.models.loading.spec import Code, ModelSpec, code_named, model_named

if TYPE_CHECKING:
    from dlprio_core.models.networks.base import Network


class ModelRunner:
    """Loads the model, and so imports torch, only when its `network` is asked for.

    `earlier_outputs` gives a split's outputs from the cache, if it has any.
    """

    def __init__(
        self, dataset: Dataset, device: str, earlier_outputs: editions.EarlierOutputs
    ) -> None:
        self.dataset, self.device, self._earlier_outputs = dataset, device, earlier_outputs
        self._network: tuple[str, Network] | None = None

    @property
    def spec(self) -> ModelSpec | None:
        return model_named(self.dataset.settings.model, self.dataset.folder)

    @property
    def loss(self) -> Code | None:
        """The user's own loss, if there is one."""
        return code_named("loss", self.dataset.settings.model, self.dataset.folder)

    @property
    def edition_key(self) -> str | None:
        """Names the model's files, and the way in which it behaved when it was last loaded."""
        if (model := self.spec) is None:
            return None
        files = model.key()
        edition = editions.present(self.dataset.folder, files)
        return files if edition == editions.FIRST else key_of(files, edition)

    @property
    def key(self) -> str:
        """Names the model together with what it is fed."""
        dataset = self.dataset
        fed: list[object] = [dataset.channels, dataset.splits[0].rate, dataset.task.mark]
        fed += dataset.pixel_scales
        if any(split.survey.get("transparent") for split in dataset.splits):
            fed.append("transparent")  # a cache may hold their outputs on white
        return key_of(self.edition_key, *fed)

    def _load(self) -> bool:
        """Load the model, and return whether it has changed although its files have not."""
        from dlprio_core.models.networks import open_network

        model, dataset = self.spec, self.dataset
        assert model is not None
        dataset.progress("Loading the model", 0, 0)
        splits = [split for split in dataset.splits if split.inputs]
        network = open_network(model, splits, self.device, dataset.task)
        changed = False
        if not dataset.passive:
            changed = editions.recheck(dataset, model.key(), network, self._earlier_outputs)
        self._network = (self.key, network)
        return changed

    def reload(self) -> None:
        """Load the model afresh, so that outputs which it no longer gives are computed again."""
        self._network = None
        if any(map(self.dataset.runs_model, self.dataset.split_names)):
            self._load()

    def network(self) -> "Network":
        loaded = self._network is not None and self._network[0] == self.key
        if not loaded and self._load():
            raise NotReadyError(
                "The model's outputs have changed since the last scan, though its own files have "
                "not. Scan again."
            )
        assert self._network is not None
        return self._network[1]
