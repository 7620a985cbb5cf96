"""Projects as users bring them: photographs with a ResNet-18, and news with a DistilBERT."""

import io
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks import CACHE, nets

CLASSES, LEAST_SIDE, SIDE = 20, 40, 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TEXTS, TEXT_MODEL = 1000, "distilbert/distilbert-base-uncased"


@dataclass(frozen=True)
class Case:
    source: Path
    few: Path
    """A handful of the same items, whose scan is all start-up."""
    options: dict[str, Any]
    """Of `Project.create`."""
    bare_pass: Callable[[], object]
    """The user's own loop over the source."""


def _write_crops(data: Path, folder: Path) -> None:
    """Cut out the boxes of the commonest classes, and sort them into a folder for each."""
    crops = []
    with zipfile.ZipFile(data / "coco256" / "coco256.zip") as archive:
        for name in sorted(archive.namelist()):
            picture = name.replace("/labels/", "/images/").removesuffix(".txt") + ".jpg"
            if "/labels/" not in name or picture not in archive.namelist():
                continue
            image = Image.open(io.BytesIO(archive.read(picture))).convert("RGB")
            for line in archive.read(name).decode().splitlines():
                kind, x, y, width, height = map(float, line.split()[:5])
                x, width = x * image.width, width * image.width
                y, height = y * image.height, height * image.height
                if min(width, height) >= LEAST_SIDE:
                    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                    crops.append((f"class-{kind:02.0f}", image.crop(box).resize((SIDE, SIDE))))
    commonest = dict(Counter(label for label, _ in crops).most_common(CLASSES))
    for number, (label, crop) in enumerate(crops):
        if label in commonest:
            for part in ("all", "few"):
                (folder / part / label).mkdir(parents=True, exist_ok=True)
                if part == "all" or not any((folder / part / label).iterdir()):
                    crop.save(folder / part / label / f"{number}.jpg", quality=90)


@torch.inference_mode()
def _over_files(model: torch.nn.Module, files: ImageFolder) -> torch.Tensor:
    batches = (images for images, _ in DataLoader(files, 16))
    return torch.cat([model(b.contiguous(memory_format=torch.channels_last)) for b in batches])


def photographs(data: Path) -> Case:
    """The model is ImageNet's, with a head fitted on every other crop."""
    import timm

    folder, weights = CACHE / "crops", CACHE / "crops.safetensors"
    if not weights.exists():
        _write_crops(data, folder)
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    files = ImageFolder(folder / "all", steps)
    if not weights.exists():
        net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        head = LogisticRegression(max_iter=300)
        head.fit(_over_files(net, files)[::2].numpy(), files.targets[::2])
        own = {"fc.weight": head.coef_, "fc.bias": head.intercept_}
        save_file(
            net.state_dict() | {k: torch.tensor(v).float().contiguous() for k, v in own.items()},
            weights,
        )
    model = nets.photo_resnet().eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    model.load_state_dict(load_file(weights))
    options = {"model": f"{nets.__file__}:photo_resnet", "weights": weights}
    options |= {"size": SIDE, "mean": MEAN, "std": STD}
    return Case(folder / "all", folder / "few", options, partial(_over_files, model, files))


def news(data: Path) -> Case:
    """The model's head is untrained, which changes no timing."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder = CACHE / "news"
    table = pd.read_csv(data / "noisy-agnews" / "first-5000.csv")[["text", "label"]][:TEXTS]
    if not folder.exists():
        names = dict(enumerate(sorted(set(table["label"]))))
        fresh = AutoModelForSequenceClassification.from_pretrained(TEXT_MODEL, id2label=names)
        for part in (fresh, AutoTokenizer.from_pretrained(TEXT_MODEL)):
            part.save_pretrained(folder / "model")
        table.to_csv(folder / "all.csv", index=False)
        table.groupby("label").head(2).to_csv(folder / "few.csv", index=False)
    model = AutoModelForSequenceClassification.from_pretrained(folder / "model").eval()
    tokenizer = AutoTokenizer.from_pretrained(folder / "model")

    @torch.inference_mode()
    def bare_pass() -> None:
        for texts in DataLoader(table["text"].tolist(), 16):
            model(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt"))

    options = {"model": f"hf:{folder / 'model'}"}
    return Case(folder / "all.csv", folder / "few.csv", options, bare_pass)


CASES = {"photographs": photographs, "news": news}
