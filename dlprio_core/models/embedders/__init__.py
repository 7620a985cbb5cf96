"""Encoders that are independent of the user's model. A new kind is a file and a line in LOADERS."""

from collections.abc import Callable

import torch

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.models.embedders import audio, images, shared_space, texts
from dlprio_core.models.embedders.base import Embedder

LOADERS: dict[tuple[str, str], Callable[[str, int, torch.device], Embedder]] = {
    ("image", "timm"): images.from_timm,
    ("image", "hf"): images.from_hub,
    ("text", "hf"): texts.TextEmbedder,
    ("searched image", "hf"): shared_space.images,
    ("caption", "hf"): shared_space.Captions,
    ("audio", "hf"): audio.AudioEmbedder,
}


class LoadError(DlprioError):
    """The embedder could not be fetched, or its files could not be read."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"The embedder {name} could not be loaded ({cause}). Mend that, or set embedder.name "
            "(--embedder) to another, auto or none."
        )
        self.cause = cause


def _is_unknown_name(error: BaseException | None) -> bool:
    while error is not None:
        if type(error).__name__ in ("RepositoryNotFoundError", "HFValidationError"):
            return True
        if "Invalid pretrained tag" in str(error):
            return True
        error = error.__cause__
    return False


def library_of(name: str) -> tuple[str, str]:
    """Split timm:NAME or hf:NAME. Without a prefix, a name with a slash is Hugging Face's."""
    library, _, model = name.partition(":") if ":" in name else ("", "", name)
    if not library:
        model = model.removeprefix("timm/")
        library = "hf" if "/" in model else "timm"
    return library, model


def load_embedder(name: str, size: int, device: torch.device, modality: str = "image") -> Embedder:
    library, model = library_of(name)
    if (modality, library) not in LOADERS:
        forms = "timm:NAME, hf:NAME, byol" if modality == "image" else "hf:NAME"
        raise DlprioError(f'For {modality} inputs, the embedder "{name}" must be {forms} or none.')
    try:
        return LOADERS[modality, library](model, size, device)
    except DlprioError:
        raise
    except Exception as error:  # the hub's clients share no base class for a network's faults
        if _is_unknown_name(error):
            raise DlprioError(f'There is no embedder called "{name}". Check its name.') from error
        raise LoadError(name, describe(error)) from error
