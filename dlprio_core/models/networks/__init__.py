"""How each modality's inputs reach a model. A new one is a file here and a line in NETWORKS."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.plugins import Slot
from dlprio_core.core.task import Task
from dlprio_core.data.split import Split
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.networks import audio, images, texts
from dlprio_core.models.networks.base import Network
from dlprio_core.numerics.device import choose, free_memory

log = logging.getLogger("dlprio")
Opener = Callable[[ModelSpec, Sequence[Split], torch.device], Network]
NETWORKS: dict[str, Opener] = {
    "image": images.ImageNetwork,
    "text": texts.TextNetwork,
    "audio": audio.AudioNetwork,
}
NETWORK_SLOT = Slot[Opener]("network", "NETWORK")
"""For a task whose models are called in a way of their own."""


def open_network(spec: ModelSpec, splits: Sequence[Split], setting: str, task: Task) -> Network:
    """Load the model onto the device. Under "auto", one that works only on the CPU runs there.

    Many do: they make a tensor without naming a device, or use what MPS lacks.
    """
    opener = NETWORK_SLOT.of(task.plugin) or NETWORKS[splits[0].modality]

    def on(device: torch.device) -> Network:
        network = opener(spec, splits, device)
        network.flattens = task.flattens_outputs
        network.adapt(splits)
        return network

    def tried(network: Network) -> Network:
        network.predict(network.read(splits[0], np.zeros(2, np.int64)))
        return network

    device = choose(setting)
    if device.type == "cpu":
        return on(device)
    try:
        return tried(on(device))
    except Exception as error:
        cause = describe(error.__cause__ or error)
    free_memory()
    network = on(torch.device("cpu"))
    try:
        tried(network)
    except DlprioError:
        return network  # the device is not to blame, and whoever runs it will name the item
    fails = f"The model fails on {device} ({cause}), but works on the CPU."
    if setting != "auto":
        raise DlprioError(f'{fails} Mend it, or use the device "auto".')
    network.notice = f"{fails} It runs there, which is slower."
    log.warning("%s", network.notice)
    return network
