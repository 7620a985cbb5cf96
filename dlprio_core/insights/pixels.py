"""What the check says where a split's pixels could be read in more than one way."""

from collections.abc import Iterator

from dlprio_core.core.errors import Mend, with_mends
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities.depth import FLOAT, WHOLE

KINDS = {WHOLE: "Images of more than 8 bits", FLOAT: "Float images"}
UNROTATED = Mend("Load images as ImageFolder does", {"model": {"loader": "torchvision"}})
UPRIGHT = Mend("Give the model upright images", {"model": {"loader": "upright"}})
AS_IMAGE_FOLDER = 'set model.loader = "torchvision" (--loader torchvision)'


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def notices(dataset: Dataset, split: str) -> Iterator[str]:
    survey, model = dataset.split(split).survey, dataset.settings.model
    for kind, chosen in dataset.pixel_ranges(split).items():
        least, most, black, white = map(_number, (*survey["extremes"][kind], *chosen))
        yield (
            f"{KINDS[kind]} hold values from {least} to {most}, and are read with {black} as black "
            f"and {white} as white. To change that, set {split}.pixel_range (--pixel-range)."
        )
    if survey.get("extremes") and model.transform and model.loader == "upright":
        yield (
            "The transform gets them in 8 bits. If it scales their values itself, set "
            'model.loader = "raw" (--loader raw).'
        )
    if dataset.runs_model(split) and (count := survey.get("transparent")):
        as_rgba = model.transform and model.loader == "upright"
        yield f"{count:,} image(s) have transparency, which is shown on white. " + (
            "The transform gets them as RGBA if it can take that. If your own loader converts to "
            f"RGB first, {AS_IMAGE_FOLDER}."
            if as_rgba
            else "The model gets the colours beneath it, unless its preprocessing paints over them."
        )


def warnings(dataset: Dataset, split: str) -> Iterator[str]:
    survey, ranges = dataset.split(split).survey, dataset.pixel_ranges(split)
    first = dataset.pixel_ranges(dataset.split_names[0])
    differs = any(first.get(kind, own) != own for kind, own in ranges.items())
    if differs and not dataset.settings.source(split).pixel_range:
        yield (
            "The values of train's and the pool's images are so unlike that each has its own "
            "scale. If they share one, set pixel_range for both (--pixel-range)."
        )
    if not dataset.runs_model(split):
        return
    is_upright = dataset.settings.model.loader == "upright"
    if count := survey.get("rotated"):
        notice = f"{split}: {count:,} image(s) have an EXIF rotation. " + (
            "They are shown upright, and the model gets them so. If your own loader ignores it, as "
            f"ImageFolder does, {AS_IMAGE_FOLDER}."
            if is_upright
            else "They are shown upright, but the model's loader leaves them unrotated. "
            'To rotate them there too, set model.loader = "upright" (--loader upright).'
        )
        yield with_mends(notice, UNROTATED if is_upright else UPRIGHT)
    if ranges and dataset.settings.model.loader == "torchvision":
        yield (
            f"{split}: the model gets images of more than 8 bits as ImageFolder converts them, "
            "which is not as they are shown. To scale them for it too, set "
            'model.loader = "upright" (--loader upright).'
        )
