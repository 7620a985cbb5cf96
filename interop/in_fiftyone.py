"""Runs in FiftyOne's own environment: load a folder, relabel by colour, and export it again.

    python in_fiftyone.py FOLDER OUT

OUT receives `loaded.json`, each file's label as FiftyOne read it; and FiftyOne's own exports.
"""

import json
import sys
from pathlib import Path

import fiftyone as fo
import numpy as np
from PIL import Image


def main(folder: Path, out: Path) -> None:
    layout, tree = (
        fo.types.FiftyOneImageClassificationDataset,
        fo.types.ImageClassificationDirectoryTree,
    )
    kind = layout if (folder / "labels.json").exists() else tree
    dataset = fo.Dataset.from_dir(str(folder), kind, label_field="label")
    out.mkdir()
    loaded = dict(zip(*dataset.values(["filepath", "label.label"]), strict=True))
    (out / "loaded.json").write_text(json.dumps(loaded))
    for sample in dataset.iter_samples(autosave=True):  # simulated answers
        strongest = np.asarray(Image.open(sample.filepath)).mean(axis=(0, 1)).argmax()
        sample["label"] = fo.Classification(label=("red", "green", "blue")[strongest])
    dataset.export(str(out / "layout"), dataset_type=layout, label_field="label")
    dataset.export(str(out / "tree"), dataset_type=tree, label_field="label")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
