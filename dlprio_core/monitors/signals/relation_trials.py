"""Running metamorphic relations through a project's own model."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.core.errors import DlprioError, describe, did_you_mean
from dlprio_core.data.dataset import Dataset
from dlprio_core.models.loading import spec
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.matching import matching_of
from dlprio_core.monitors.policing import Relation, checked
from dlprio_core.monitors.relations import BuiltIn, follow_ups, relation
from dlprio_core.monitors.running import refitted, scores_of
from dlprio_core.signals.store import SignalStore


def own_code(dataset: Dataset) -> spec.Code | None:
    settings = dataset.settings
    return spec.code_named("relations", settings.model, dataset.folder, settings.relations.own)


def check_known(setting: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known)
            raise DlprioError(f'{setting}: "{name}" is not one of {", ".join(known)}.{hint}')


def built_in(dataset: Dataset) -> dict[str, float]:
    """Return the strength of each built-in relation that suits the task."""
    given = dataset.settings.relations.strengths
    suited = {n: m for n, m in MANIPULATIONS.items() if m.modality == dataset.modality}
    check_known("relations.strengths", given, suited)
    may_move = matching_of(dataset).follows_moves(dataset)
    return {n: m.checked(given.get(n)) for n, m in suited.items() if may_move or not m.geometric}


def own_relations(dataset: Dataset) -> dict[str, Relation]:
    from dlprio_core.models.loading.code import load_object

    code = own_code(dataset)
    return {each.name: each for each in checked(load_object(code) if code else [])}


def candidates(signals: SignalStore, tolerance: float | None) -> dict[str, Relation]:
    """Return the built-in relations and the user's own, which replace any of the same name."""
    keywords = matching_of(signals.dataset).keywords(signals.dataset, tolerance)
    return {
        name: relation(name, strength, **keywords)
        for name, strength in built_in(signals.dataset).items()
    } | own_relations(signals.dataset)


@dataclass(frozen=True)
class Trial:
    """One relation on a batch. Where it does not apply, the follow-up is the input itself."""

    follow_ups: list[Any]
    outputs: FloatArray
    broken: BoolArray
    applied: BoolArray
    """The manipulation changed the input."""


def trial(signals: SignalStore, chosen: Relation, raw: Sequence[Any], outputs: FloatArray) -> Trial:
    """Try a relation on some inputs, whose own scores are `outputs`."""
    said = partial(matching_of(signals.dataset).relation_output, signals.dataset)
    try:
        made = follow_ups(chosen.manipulate, raw, signals.dataset.modality)
        if signals.dataset.modality == "image" and not isinstance(chosen.manipulate, BuiltIn):
            made = [None if new is None else refitted(signals, new) for new in made]
        inputs = [given if new is None else new for given, new in zip(raw, made, strict=True)]
        after = scores_of(signals, inputs)
        broken = [
            new is not None and not chosen.kept(given, first, second)
            for given, new, first, second in zip(raw, made, said(outputs), said(after), strict=True)
        ]
    except Exception as error:
        cause = error if isinstance(error, DlprioError) else describe(error)
        raise DlprioError(f'The relation "{chosen.name}" failed: {cause}') from error
    applied = [not np.array_equal(*pair) for pair in zip(raw, inputs, strict=True)]
    return Trial(inputs, np.nan_to_num(after), np.array(broken), np.array(applied) | broken)
