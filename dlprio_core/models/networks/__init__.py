"""How each modality's inputs reach a model. A new one is a file here and a line in NETWORKS."""

from collections.abc import Callable, Sequence

import torch

from dlprio_core.data.split import Split
from dlprio_core.models.network import Network
from dlprio_core.models.networks import audio, images, texts
from dlprio_core.models.spec import ModelSpec

NETWORKS: dict[str, Callable[[ModelSpec, Sequence[Split], torch.device], Network]] = {
    "image": images.ImageNetwork,
    "text": texts.TextNetwork,
    "audio": audio.AudioNetwork,
}
