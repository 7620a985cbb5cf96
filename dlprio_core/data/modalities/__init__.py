"""The kinds of input. A new one is a file here and a line in MODALITIES."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from dlprio_core.core.files import load_array
from dlprio_core.data.modalities.audio import Clips
from dlprio_core.data.modalities.base import Encoded, Inputs
from dlprio_core.data.modalities.contents import load_contents
from dlprio_core.data.modalities.images import ArrayImages, EncodedImages
from dlprio_core.data.modalities.pairs import Pairing
from dlprio_core.data.modalities.texts import Texts

MODALITIES: dict[str, type[Encoded]] = {
    kind.modality: kind for kind in (EncodedImages, Clips, Texts)
}
_BY_SUFFIX = {suffix: kind for kind in MODALITIES.values() for suffix in kind.suffixes}
UNSUPPORTED = frozenset(
    """.heic .heif .jxl .jp2 .j2k .svg .psd .tga .pbm .pnm .exr .hdr .pdf .eps .dng .cr2 .cr3 .nef
    .arw .raw .dcm .dicom .nii .nrrd .mha .mhd .svs .ndpi .czi .nd2 .fits .m4a .aac .wma .amr .au
    .sph .ape .wv .mid .mp4 .m4v .mov .avi .mkv .webm .wmv .mpg .3gp""".split()
)
"""The suffixes of images, clips and videos that no modality decodes."""


def by_name(name: str) -> type[Encoded] | None:
    return _BY_SUFFIX.get(os.path.splitext(name)[1].lower())  # noqa: PTH122 (a Path takes longer)


def commonest(names: Iterable[str]) -> type[Encoded] | None:
    """Return these files' modality. Text counts only alone, since notes lie beside any data."""
    counts = Counter(filter(None, map(by_name, names)))
    return max(counts, key=lambda kind: (kind is not Texts, counts[kind]), default=None)


def load_inputs(modality: str, folder: Path) -> Inputs | None:
    if (folder / "images.npy").exists():
        return ArrayImages(load_array(folder / "images.npy"))
    if pairing := Pairing.load(folder):
        return Texts(load_contents(folder), pairing)
    return MODALITIES[modality](load_contents(folder)) if modality else None
