"""Pretrained models through dlprio and through their own libraries, on the same files.

python -m benchmarks.libraries DATA
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

import dlprio_core as dp
from benchmarks import datasets
from dlprio_core.core.arrays import FloatArray
from dlprio_core.models.loading import hub
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS

TIMM, HUB = "resnet18.a1_in1k", "microsoft/resnet-50"
IMAGES = 48
FOLDERS = {"airplane": "airliner", "ship": "speedboat", "horse": "sorrel"}


@torch.no_grad()
def own_logits(spec: str, files: list[Path]) -> FloatArray:
    images = [Image.open(file).convert("RGB") for file in files]
    if spec.startswith("timm:"):
        net = timm.create_model(TIMM, pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
        return np.asarray(net(torch.stack([prepare(image) for image in images])))
    processor = hub.library().AutoImageProcessor.from_pretrained(HUB)
    net = hub.library().AutoModelForImageClassification.from_pretrained(HUB)
    return np.asarray(net(**processor(images, return_tensors="pt")).logits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    cifar = datasets.cifar10(parser.parse_args().data)
    names = np.array(cifar.classes)[cifar.labels]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for index, row in enumerate(np.flatnonzero(np.isin(names, list(FOLDERS)))[:IMAGES]):
            folder = root / "pool" if index % 4 == 0 else root / "train" / FOLDERS[names[row]]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(cifar.images[row]).resize((300 + index, 260)).save(
                folder / f"{row}.jpg"
            )
        for spec in (f"timm:{TIMM}", f"hf:{HUB}"):
            home = root / spec.partition(":")[0]
            project = dp.Project.create(home, root / "train", root / "pool", spec)
            ranked = [len(project.queue(name).ranking()) for name in ("failures", "faults")]
            signals = Session(home).signals
            files = list(map(Path, signals.dataset.split("train").paths))
            gap = np.abs(signals.get(OUTPUTS, "train").scores - own_logits(spec, files))
            print(f"{spec}: logits differ by at most {gap.max():.1e}; queues of {ranked} items")


if __name__ == "__main__":
    main()
