"""The record of which encoder a trial chose.

It lies outside the cache, because a trial goes by the clock and might not choose the same again.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from dlprio_core.core.files import write_atomically
from dlprio_core.data.dataset import Dataset
from dlprio_core.signals.encoders.candidates import Encoder, rivals, usual_encoder

PATH = Path("versions", "embedder.json")
OUTGROWN = 2
"""A choice lapses once the data would take it this many times the budget."""


class Tried(NamedTuple):
    encoder: Encoder
    seconds: float = 0
    """Per item."""
    error: float | None = None
    """A probe's share of labels missed, or its loss. None if the encoder was left out."""
    why_not: str = ""


class Choice(BaseModel):
    chosen: Tried
    tried: list[Tried]
    """The usual encoder first."""
    labels: int
    """How many they were tried on."""

    def save(self, dataset: Dataset) -> None:
        write_atomically(dataset.folder / PATH, self.model_dump_json(indent=1).encode())


def embedded_items(dataset: Dataset) -> int:
    return sum(len(split) for split in dataset.splits if split.inputs)


def recorded_choice(dataset: Dataset) -> Choice | None:
    """Return the trial's result, if there is one that still suits the settings and the data."""
    if not (others := rivals(dataset, heavy=True)):
        return None
    with suppress(OSError, ValidationError):  # there is none, or it is damaged
        choice = Choice.model_validate_json((dataset.folder / PATH).read_bytes())
        budget, usual = 60 * dataset.settings.embedder.minutes, usual_encoder(dataset)
        affordable = choice.chosen.seconds * embedded_items(dataset) <= OUTGROWN * budget
        if choice.chosen.encoder == usual or (choice.chosen.encoder in others and affordable):
            return choice
    return None


def encoder_of(dataset: Dataset) -> Encoder:
    """Return the encoder that embeds the project's items."""
    choice = recorded_choice(dataset)
    return choice.chosen.encoder if choice else usual_encoder(dataset)
