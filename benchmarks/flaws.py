"""Flagging flawed photographs, beside cleanvision with its defaults.

python -m benchmarks.flaws DATA

A tenth of coco256's images get each of five flaws, at strengths from mild to severe.
"""

import argparse
import io
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from cleanvision import Imagelab
from PIL import Image, ImageFilter

from dlprio_core.session import Session
from dlprio_core.signals.quality import QUALITY, flags_of

Spoil = Callable[[Image.Image, float], Image.Image]
"""Takes a strength from 0 to 1."""
FLAWS: dict[str, tuple[str, Spoil]] = {
    "blurry": ("blurry", lambda im, s: im.filter(ImageFilter.GaussianBlur(3 + 7 * s))),
    "dark": ("dark", lambda im, s: im.point(lambda value: value * (0.25 - 0.2 * s))),
    "blank": (
        "low_information",
        lambda im, s: Image.new("RGB", im.size, (int(100 + 155 * s),) * 3),
    ),
    "tiny": ("odd_size", lambda im, s: im.reduce(int(4 + 12 * s))),
    "oddly shaped": ("odd_aspect_ratio", lambda im, s: im.resize((1000, int(200 - 100 * s)))),
}
"""For each flag, cleanvision's name for it, and how to plant it."""


def plant(data: Path, folder: Path) -> pd.Series:
    """Write the images, and return each one's flaw by its name."""
    generator, truth = np.random.default_rng(0), {}
    with zipfile.ZipFile(data / "coco256" / "coco256.zip") as archive:
        for number, name in enumerate(n for n in archive.namelist() if n.endswith(".jpg")):
            picture = Image.open(io.BytesIO(archive.read(name))).convert("RGB")
            flaw = truth[f"{number}.jpg"] = [*FLAWS, *[""] * 5][number % 10]
            picture = FLAWS[flaw][1](picture, generator.random()) if flaw else picture
            picture.save(folder / f"{number}.jpg", quality=90)
    return pd.Series(truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        (images := Path(scratch, "images")).mkdir()
        truth = plant(parser.parse_args().data, images)
        signals = Session.create(Path(scratch, "p"), {"pool": {"source": str(images)}}).signals
        signals.get(QUALITY, "pool")
        ours = pd.DataFrame(flags_of(signals, "pool"), signals.dataset.split("pool").ids)
        lab = Imagelab(data_path=str(images))
        lab.find_issues(n_jobs=1, verbose=False)
        theirs = lab.issues.rename(index=lambda path: Path(path).name)
    for flaw, (name, _) in FLAWS.items():
        for tool, flagged in (("dlprio", ours[flaw]), ("cleanvision", theirs[f"is_{name}_issue"])):
            found, alarms = flagged[truth == flaw], flagged[truth == ""]
            print(f"{flaw}, {tool}: {found.mean():.0%} found, {alarms.mean():.0%} of sound ones")


if __name__ == "__main__":
    main()
