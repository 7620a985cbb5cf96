"""A split as the rest of dlprio sees it: checked items, read from their index in the cache."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.files import load_array
from dlprio_core.data.identity import evidence
from dlprio_core.data.identity.roster import Roster, Rows
from dlprio_core.data.modalities import load_inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.seals import check_seal
from dlprio_core.data.source import LABEL_ARRAY, LabelKind

ROUGH_PREDICTIONS = "rough-predictions.npy"


class Split:
    """`items` has id, label, hash, line, place, width and height. Only an input has a hash."""

    def __init__(self, name: str, folder: Path) -> None:
        if (seal := check_seal(folder)) is None:
            raise NotReadyError(f"The {name} split's index is damaged, and needs a scan.")
        self.seal = seal
        facts = json.loads((folder / "split.json").read_text(encoding="utf-8"))
        self.name, self.folder = name, folder
        self.source: str = facts["source"]
        self.format: str = facts["format"]
        self.task: str = facts["task"]
        """The task that its source was recognised as; empty if nothing in it says."""
        self._outputs_name: str = facts["outputs_name"]
        self.layout: dict[str, Any] = facts["layout"]
        self.classes: list[str] = facts["classes"]
        self.label_kind: LabelKind = facts["label_kind"]
        self.label_names: list[str] = facts["label_names"]
        self.notices: list[str] = facts["notices"]
        self._other_notices: list[str] = facts["other_notices"]
        self.set_aside: list[tuple[str, str]] = [tuple(pair) for pair in facts["set_aside"]]
        self.nan_outputs: int = facts["nan_outputs"]
        """How many of those were set aside because the model's outputs are not numbers."""
        self.numbered: bool = facts["numbered"]
        """Its ids are only row numbers."""
        self.follow: Callable[[Split], Roster] | None = None
        """Gives its roster, if it has a past."""
        self.channels: int = facts["channels"]
        self.side: int = facts["side"]
        """The median input's longer side, or its length."""
        self.rate: int = facts["rate"]
        """The commonest sample rate."""
        self.modality: str = facts["modality"]
        self.survey: dict[str, Any] = facts["survey"]
        """What is unusual about its inputs, in their modality's terms."""
        self.inputs_key: str = facts["inputs_key"]
        self.labels_key: str = facts["labels_key"]
        self.key: str = facts["key"]
        """Covers ids, labels and given arrays as well as the inputs."""
        self.items = pd.read_parquet(folder / "items.parquet")
        self.inputs = load_inputs(self.modality, folder)
        self.given: Arrays = {name: load_array(folder / f"{name}.npy") for name in facts["given"]}
        self.tables: Arrays = {n: load_array(folder / f"table-{n}.npy") for n in facts["tables"]}
        """A task's arrays that are not by row. They name an item by its `place`."""

    def __len__(self) -> int:
        return len(self.items)

    def drop_labels(self, notice: str) -> None:
        """Go on as if the source had no class names. Its index, and so its `key`, keep them."""
        self.items = self.items.assign(label="")
        self.label_names, self.labels_key = [], ""
        self.notices = [*self._other_notices, notice]

    @property
    def has_labels(self) -> bool:
        return bool(self.label_names) or self._has_label_array

    @cached_property
    def _has_label_array(self) -> bool:
        return not np.isnan(self.given.get(LABEL_ARRAY, np.nan)).all()

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.items["id"], dtype=object)

    @cached_property
    def hashes(self) -> pd.Index:
        return pd.Index(self.items["hash"], dtype=object)

    @cached_property
    def metadata(self) -> pd.DataFrame:
        """The source's other columns, as text."""
        path = self.folder / "metadata.parquet"
        return pd.read_parquet(path).reset_index(drop=True) if path.exists() else self.items[[]]

    @property
    def rows(self) -> Rows:
        """All that can tell which item each row is."""
        given = dict(self.given)
        if self._outputs_name in given:
            given[evidence.OUTPUTS] = given[self._outputs_name]
            given[evidence.PREDICTED] = np.load(self.folder / ROUGH_PREDICTIONS)
        found = evidence.gather(self.items, self.numbered, self.inputs, given, self.metadata)
        found[evidence.PLACE] = self.items["place"].to_numpy(np.uint64) + np.uint64(1)
        found[evidence.PLACES] = np.uint64(len(self) + len(self.set_aside))
        return Rows(self.ids, self.hashes, np.load(self.folder / "fingerprints.npy"), found)

    @cached_property
    def roster(self) -> Roster:
        return self.follow(self) if self.follow else Roster.first(self.rows)

    @property
    def keys(self) -> pd.Index:
        """32 hex digits that each item keeps wherever its row moves. The log stores them."""
        return self.roster.keys

    @property
    def fingerprints(self) -> IntArray:
        """64 bits that do the same, for the lists of all items that audits and versions store."""
        return self.roster.fingerprints

    @cached_property
    def _first_row_of_hash(self) -> pd.Series:
        first = ~self.hashes.duplicated()
        return pd.Series(np.flatnonzero(first), index=self.hashes[first])

    @property
    def paths(self) -> Sequence[str]:
        return self.inputs.paths if self.inputs else ()

    def inputs_as_cells(self, rows: IntArray) -> list[str | None]:
        """Return these items' texts, or the paths of their files. Others have nothing to show."""
        if isinstance(self.inputs, Texts):
            return [*self.inputs.texts(rows)]
        return [self.paths[row] if self.paths else None for row in rows.tolist()]

    def rows_of(self, fingerprints: IntArray) -> IntArray:
        """Return today's row of each fingerprint; -1 if its item has gone."""
        return self.roster.rows_of(fingerprints)

    def row_of_hash(self, wanted: str) -> int | None:
        row = self._first_row_of_hash.get(wanted)
        return None if row is None else int(row)

    def where(self, row: int) -> str:
        item = self.items.iloc[row]
        place = f"row {item['line']}" if item["line"] else f'item "{item["id"]}"'
        return f"{self.source}, {place}"

    def locate(self, ids: pd.Series, keys: pd.Series) -> IntArray:
        """Return today's row of each item that was stored with this id and key, or -1."""
        return self.roster.locate(ids, keys)
