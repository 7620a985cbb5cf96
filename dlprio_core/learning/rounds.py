"""The models that dlprio has trained, each in a folder of its own that never changes."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, Field

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import ROUNDS, Settings
from dlprio_core.review.audits.exposure import Seen
from dlprio_core.review.storage.store import Store

FOLDER, FACTS, ROWS, MODEL = ROUNDS, "round.json", "rows.csv", "model"
LAST = "last round"
"""The store's fact, by which no number is used twice."""
COLUMNS = (
    "number made trained held_out before after gain gain_low gain_high control revision".split()
)


class Round(BaseModel, frozen=True):
    """A trained model. Its figures are None if no items were held out to measure it on."""

    folder: Path = Field(exclude=True, repr=False)
    number: int
    made: str
    revision: int
    """Of the log of verdicts."""
    trained: int
    """How many items it learnt."""
    held_out: int
    held_out_are: str = Field(repr=False)
    base: str
    """The model or encoder that it started from."""
    afresh: bool = Field(repr=False)
    """It started from an encoder."""
    against: str = Field(repr=False)
    """What `before` is of."""
    measure: str
    before: float | None = None
    after: float | None = None
    control: float | None = None
    gain: float | None = None
    """Over the control if it has one, else over `before`. Above zero is better, for a loss too."""
    gain_low: float | None = None
    gain_high: float | None = None
    epochs: int
    notes: list[str] = []
    key: str = Field(repr=False)
    """Of all that went into it."""
    seen: Seen = Field(repr=False)
    settings: dict[str, Any] = Field(repr=False)
    """The changes to the project's settings that adopt it."""

    @property
    def path(self) -> Path:
        """The folder that holds the model's own files."""
        return self.folder / MODEL

    @property
    def is_worse(self) -> bool:
        return self.gain_high is not None and self.gain_high < 0

    @property
    def conclusion(self) -> str:
        if self.gain_low is None or self.gain_high is None:
            return "It is not known how good it is. That takes audit items or a labelled pool."
        other = self.against if self.control is None else "its control"
        if self.gain_low > 0:
            return f"It is better than {other}."
        if self.is_worse:
            return f"It is worse than {other}."
        return f"{self.held_out:,} held-out items cannot tell it from {other}."

    def learnt(self, split: str) -> pd.Series:
        """Return the keys of the split's items that it was trained on."""
        rows = pd.read_csv(self.folder / ROWS, dtype=str, keep_default_na=False)
        return rows["key"][(rows["split"] == split) & (rows["use"] == "trained")]

    def is_adopted(self, settings: Settings) -> bool:
        own = self.settings["model"]
        return (settings.model.spec, settings.model.weights) == (own["spec"], own["weights"])


def stored(project: Path) -> list[Round]:
    """Return the rounds, the oldest first."""
    found = []
    for path in (project / FOLDER).glob(f"[0-9]*/{FACTS}"):
        with suppress(OSError, ValueError):  # it is damaged, or being dropped
            facts = json.loads(path.read_bytes())
            found.append(Round.model_validate(facts | {"folder": path.parent}))
    return sorted(found, key=lambda one: one.number)


def numbered(project: Path, number: int) -> Round:
    every = {one.number: one for one in stored(project)}
    if number not in every:
        known = f"There are {', '.join(map(str, every))}." if every else "Train one first."
        raise DlprioError(f"There is no round {number!r}. {known}")
    return every[number]


def adopted(project: Path, settings: Settings) -> Round | None:
    return next((one for one in stored(project) if one.is_adopted(settings)), None)


def table(project: Path, settings: Settings) -> pd.DataFrame:
    rows = [
        one.model_dump(include=set(COLUMNS))
        | {"adopted": one.is_adopted(settings), "path": str(one.path)}
        for one in stored(project)
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, "adopted", "path"])


def next_number(project: Path, store: Store) -> int:
    taken = (int(path.name) for path in (project / FOLDER).glob("*") if path.name.isdecimal())
    return 1 + max(store.fact(LAST, 0), *taken, 0)


@contextmanager
def drafting(project: Path, store: Store, number: int) -> Iterator[Path]:
    """Yield a folder that becomes the round only if the block succeeds."""
    draft = project / FOLDER / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        store.set_fact(LAST, number)
        draft.rename(draft.with_name(str(number)))
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def delete(one: Round) -> None:
    (one.folder / FACTS).unlink()  # first, so that no part of it passes for a round
    shutil.rmtree(one.folder)
