"""Giving a project its data and its model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlprio_core.core import settings as settings_file
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.progress import Progress
from dlprio_core.core.settings import SPLITS, Settings, stored_path
from dlprio_core.insights import preflight
from dlprio_core.models.loading.spec import FORMS, stored_code
from dlprio_core.signals.encoders.candidates import is_named
from dlprio_core.signals.opening import open_signals, refresh
from dlprio_core.signals.outputs import OUTPUTS


def try_and_save(folder: Path, settings: Settings, progress: Progress, device: str | None) -> None:
    """Read the sources and try the model with these settings, and only then save them."""
    if settings.model.weights and not settings.model.spec:
        raise DlprioError("Weights need a model to go into. Give the model as file.py:name.")
    trial = open_signals(folder, settings, progress, device)
    _ = trial.model.spec, trial.model.loss, trial.dataset.modality
    refresh(trial)
    for split in trial.dataset.split_names:
        trial.lookup(OUTPUTS, split)  # checks any outputs that the source brings
    if is_named(trial.dataset):
        preflight.time_embedder(trial)
    settings_file.save(folder, settings)
    trial.dataset.tidy()


def source_changes(folder: str | Path, given: Mapping[str, object]) -> dict[str, Any]:
    """Turn a user's paths to sources and code into settings that work from any folder."""
    root = Path(folder).expanduser()
    for name, value in given.items():
        if not isinstance(value, str | Path | None):
            raise DlprioError(f"`{name}` is a {type(value).__name__}, but must be a path.")

    def stored(name: str) -> str:
        return stored_path(str(given[name]), root) if given.get(name) else ""

    model = {"weights": stored("weights")}
    for setting in FORMS:
        text = given.get("model" if setting == "spec" else setting)
        model |= stored_code(setting, str(text or ""), root)
    splits = {
        name: {"source": stored(name)}
        | {key: stored(f"{name}_{key}") for key in ("labels", "predictions")}
        for name in SPLITS
    }
    return {**splits, "model": model}
