"""A round's README, which shows how to load it without dlprio."""

from dlprio_core.core.settings import ModelSettings
from dlprio_core.models.loading.spec import Code

LOAD_STATE = 'model.load_state_dict(load_file("model/model.safetensors"))\nmodel.eval()'


def _code(code: Code, modality: str, outputs: int) -> str:
    if code.hub:
        build = f'pipeline("{modality}-classification", "model")'
        return f"from transformers import pipeline\n\nmodel = {build}"
    imports = "from safetensors.torch import load_file\n\n"
    if code.library == "timm":
        build = f"timm.create_model({code.name!r}, num_classes={outputs})"
        return f"import timm\n{imports}model = {build}\n{LOAD_STATE}"
    return f"{imports}model = ...  # build it as you do now\n{LOAD_STATE}"


def readme(number: int, code: Code, settings: ModelSettings, modality: str, outputs: int) -> str:
    feeding = ""
    if settings.size:
        feeding = (
            f"Stretch each image to {settings.size[0]} x {settings.size[-1]} pixels, with no crop. "
        )
    if settings.mean or settings.std:
        feeding += f"Normalise with the mean {settings.mean} and deviation {settings.std}. "
    elif code.library and modality == "image":
        feeding += "Normalise as the model's library does. "
    return (
        f"# Round {number}\n\nRun this in the round's folder:\n\n"
        f"```python\n{_code(code, modality, outputs)}\n```\n\n{feeding}"
        "`classes.json` lists any classes in the order of the outputs.\n\n"
        "`rows.csv` lists what it learnt and was measured on. `round.json` has the figures.\n"
    )
