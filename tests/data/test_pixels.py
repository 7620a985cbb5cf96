"""The pixels that reach a model, and those that a person sees."""

import struct
import zlib

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms

import dlprio_core as dp
from dlprio_core.core.errors import DlprioError
from dlprio_core.insights.checks import notices_for, warnings_for
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.sketch import SKETCH

ROWS = np.arange(4)
TURNED = Image.Exif()
TURNED[0x0112] = 6


def write(folder, images, suffix="png", **options):
    """Save the first half of the images as class a, and the others as b."""
    for row, image in enumerate(images):
        path = folder / "ab"[2 * row // len(images)] / f"{row}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture = image if isinstance(image, Image.Image) else Image.fromarray(image)
        picture.save(path, **options)
    return folder


def noise(mode):
    values = np.random.default_rng(0).integers(0, 256, (4, 6, 6, 4), dtype=np.uint8)
    values[:, :3, :, 3] = 0
    if mode == "P":
        return [Image.fromarray(pixels).quantize(8) for pixels in values]
    return [Image.fromarray(pixels).convert(mode) for pixels in values]


def net(channels=3):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(channels, 2, 6), torch.nn.Flatten())


def create(tmp_path, *given, **settings):
    dp.Project.create(tmp_path / "p", *given, embedder="none", **settings)
    return Session(tmp_path / "p").signals


def assert_parity(signals, model, own):
    expected = model(torch.stack([image for image, _ in own])).detach()
    np.testing.assert_allclose(signals.get(OUTPUTS, "train").raw, expected, atol=1e-5)


def shades(signals, split="train"):
    images = signals.dataset.split(split).inputs
    return [int(np.asarray(images.open(row)).flat[-1]) for row in ROWS]


def on_grey(image):
    paper = Image.new("RGBA", image.size, "grey")
    return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("transform", [None, transforms.ToTensor()])
def test_the_model_gets_what_lies_beneath_transparency_and_people_white(tmp_path, mode, transform):
    folder = write(tmp_path / "t", noise(mode))
    signals = create(tmp_path, folder, None, model := net(), transform=transform)
    assert_parity(signals, model, datasets.ImageFolder(folder, transforms.ToTensor()))
    assert np.all(np.asarray(signals.dataset.split("train").inputs.open(0))[0] == 255)
    assert "4 image(s) have transparency" in notices_for(signals, "train")[-1]


@pytest.mark.parametrize(
    "loader", [datasets.folder.default_loader, lambda f: on_grey(Image.open(f))]
)
def test_an_image_folders_loader_decides_the_pixels(tmp_path, loader):
    steps = [transforms.Resize(9), transforms.Resize(6), transforms.Grayscale()]
    transform = transforms.Compose([*steps, transforms.ToTensor()])
    own = datasets.ImageFolder(write(tmp_path / "t", noise("RGBA")), transform, loader=loader)
    signals = create(tmp_path, own, None, model := net(1))
    assert_parity(signals, model, own)
    assert signals.dataset.split("train").ids[0] == "a/0.png"


def test_a_transform_that_deals_with_transparency_gets_it(tmp_path):
    transform = transforms.Compose([on_grey, transforms.ToTensor()])
    folder = write(tmp_path / "t", noise("RGBA"))
    signals = create(tmp_path, folder, None, model := net(), transform=transform)
    assert_parity(signals, model, datasets.ImageFolder(folder, transform, loader=Image.open))


def test_an_image_folder_is_not_rotated_for_the_model_and_the_check_says_so(tmp_path):
    folder = write(tmp_path / "t", noise("RGB"), exif=TURNED)
    own = datasets.ImageFolder(folder, transforms.ToTensor())
    signals = create(tmp_path, own, None, model := net())
    assert_parity(signals, model, own)
    assert "4 image(s) have an EXIF rotation" in warnings_for(signals)[0]
    assert "unrotated" in warnings_for(signals)[0]
    shown = signals.dataset.split("train").inputs.open(0)
    assert np.array_equal(shown, np.rot90(noise("RGB")[0], -1))
    Session(tmp_path / "p").configure({"model": {"loader": "upright"}})
    upright = [(image.rot90(-1, (1, 2)), label) for image, label in own]
    assert_parity(signals := Session(tmp_path / "p").signals, model, upright)
    assert "--loader torchvision" in warnings_for(signals)[0]


def flat(values, dtype):
    return [np.full((6, 6), value, dtype) for value in values]


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (np.uint16, [0, 100, 512, 1000], [0, 25, 128, 249]),
        (np.uint16, [0, 100, 2048, 4000], [0, 6, 128, 249]),
        (np.uint16, [0, 100, 32896, 60000], [0, 0, 128, 233]),
        (np.int32, [0, 1, 128, 250], [0, 1, 128, 250]),
        (np.int32, [0, 100, 2**30, 2**31 - 1], [0, 0, 128, 255]),
        (np.int32, [-1000, 0, 1000, 3000], [0, 64, 128, 255]),
        (np.float32, [np.nan, 0.2, 0.8, 1.02], [0, 51, 204, 255]),
        (np.float32, [0, 0.8, 128, 250], [0, 1, 128, 250]),
        (np.float32, [-1, -0.6, 0.6, 1], [0, 51, 204, 255]),
    ],
)
def test_deep_images_share_one_scale(tmp_path, dtype, values, expected):
    signals = create(tmp_path, write(tmp_path / "t", flat(values, dtype), "tif"))
    assert shades(signals) == expected
    assert "--pixel-range" in notices_for(signals, "train")[-1]


def test_twelve_bits_of_colour_are_not_black(tmp_path):
    def chunk(kind, data):
        check = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + check

    for name, colour in (("a", (4095, 2048, 0)), ("b", (0, 100, 300))):
        (tmp_path / "t" / name).mkdir(parents=True)
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
        data = chunk(b"IDAT", zlib.compress(struct.pack(">BHHH", 0, *colour)))
        content = b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")
        (tmp_path / "t" / name / "0.png").write_bytes(content)
    images = create(tmp_path, tmp_path / "t").dataset.split("train").inputs
    assert [images.open(row).getpixel((0, 0)) for row in (0, 1)] == [(255, 128, 0), (0, 6, 19)]


@pytest.mark.parametrize(("most", "shade", "is_alike"), [(1000, 62, True), (65535, 255, False)])
def test_train_and_pool_share_a_scale_where_they_are_alike(tmp_path, most, shade, is_alike):
    train = write(tmp_path / "t", flat([0, 1, 2, 4000], np.uint16))
    signals = create(tmp_path, train, write(tmp_path / "u", flat([3, 4, 5, most], np.uint16)))
    assert (shades(signals)[-1], shades(signals, "pool")[-1]) == (249, shade)
    assert any("own scale" in warning for warning in warnings_for(signals)) != is_alike


def test_another_scale_changes_the_signals_and_keeps_the_items(tmp_path):
    folder = write(tmp_path / "t", flat([0, 500, 1000, 2000], np.uint16))
    before = create(tmp_path, folder, None, model := net(1))
    split, _ = before.dataset.split("train"), [before.get(s, "train") for s in (OUTPUTS, SKETCH)]
    keys = list(split.keys)
    Session(tmp_path / "p").configure({"train": {"pixel_range": 2550}})
    after = Session(tmp_path / "p").signals
    assert (after.dataset.split("train").key, list(after.dataset.split("train").keys)) == (
        split.key,
        keys,
    )
    own = [(torch.full((1, 6, 6), shade / 255), 0) for shade in (0, 50, 100, 200)]
    assert_parity(after, model, own)
    assert after.get(SKETCH, "train")[3, 0] == pytest.approx(200 / 255, abs=1e-3)
    with pytest.raises(DlprioError, match="then a larger one"):
        Session(tmp_path / "p").configure({"train": {"pixel_range": [9, 1]}})


def test_a_transform_that_scales_deep_images_itself_gets_their_values(tmp_path):
    def transform(image):
        return torch.tensor(np.asarray(image) / 4095).float()[None]

    folder = write(tmp_path / "t", flat([1, 500, 1001, 4000], np.uint16))
    own = datasets.ImageFolder(folder, transform, loader=Image.open)
    signals = create(tmp_path, own, None, model := net(1))
    assert_parity(signals, model, own)
    network, images = signals.model.network(), signals.dataset.split("train").inputs
    by_way_of_eight_bits = network.prepared(network.read_raw(images, ROWS))
    assert by_way_of_eight_bits[2][0, 0, 0] == pytest.approx(1001 / 4095, abs=1 / 255)


@pytest.mark.slow
@pytest.mark.parametrize("loader", ["upright", "raw"])
def test_a_guard_reads_deep_images_as_its_project_does(tmp_path, loader):
    def transform(image):
        return torch.tensor(np.asarray(image) / (4095 if loader == "raw" else 255)).float()[None]

    model, images = net(1), flat(np.linspace(100, 4000, 20), np.uint16)
    torch.nn.init.constant_(model[0].weight[0], -1), torch.nn.init.constant_(model[0].weight[1], 1)
    model[0].bias.data = torch.tensor([18.0, -18.0])
    create(tmp_path, write(tmp_path / "t", images), None, model, transform=transform, loader=loader)
    Session(tmp_path / "p").set({"relations": {"use": []}})
    dp.Project.open(tmp_path / "p").export_guard(tmp_path / "g.npz")
    guard = dp.Guard(tmp_path / "g.npz", model, prepare=transform)
    assert [guard(Image.fromarray(images[row])).prediction for row in (5, 15)] == ["a", "b"]


def test_a_data_sets_deep_images_are_not_clipped(tmp_path):
    images = map(Image.fromarray, flat([0, 0.2, 0.8, 1], np.float32))
    assert shades(create(tmp_path, list(zip(images, "aabb", strict=True)))) == [0, 51, 204, 255]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("png", {"exif": b"Exif\0\0broken"}),
        ("png", {"icc_profile": bytes(3_000_000)}),
        ("jpg", {"exif": b"Exif\0\0II*\0\xff\xff"}),
        ("webp", {"exif": b"Exif\0\0broken"}),
    ],
)
def test_odd_metadata_does_not_spoil_sound_pixels(tmp_path, suffix, options):
    signals = create(tmp_path, write(tmp_path / "t", flat([9] * 4, np.uint8), suffix, **options))
    assert shades(signals) == pytest.approx([9] * 4, abs=1)


@pytest.mark.parametrize(
    "labels",
    [
        ["x", "y", np.nan, None],
        ["x", "y", pd.NA, pd.NaT],
        [0, 1, np.nan, np.nan],
        ["x", 7, np.nan, None],
        pd.Categorical(["x", "y", None, None]),
    ],
)
def test_a_data_frames_gaps_are_unlabelled(tmp_path, labels):
    frame = pd.DataFrame({"text": list("pqrs"), "label": labels, "note": [np.nan, "n", 3, None]})
    dataset = create(tmp_path, frame).dataset
    assert len(dataset.classes) == 2
    assert list(dataset.labels("train").present) == [True, True, False, False]


def test_a_data_frames_row_without_a_path_is_set_aside(tmp_path):
    files = sorted(map(str, write(tmp_path / "t", noise("RGB")).glob("*/*")))
    frame = pd.DataFrame({"path": [*files, np.nan, np.nan], "label": list("aabbab")})
    split = create(tmp_path, frame).dataset.split("train")
    assert (len(split), len(split.set_aside)) == (4, 2)


@pytest.mark.parametrize("transform", [None, transforms.Compose([on_grey, transforms.ToTensor()])])
def test_relations_and_guards_treat_transparency_as_the_scan_does(tmp_path, transform):
    images, model = noise("RGBA"), net()
    signals = create(tmp_path, write(tmp_path / "t", images), None, model, transform=transform)
    network, split = signals.model.network(), signals.dataset.split("train")
    raw = network.prepared(network.read_raw(split.inputs, ROWS))
    assert np.array_equal(raw, network.read(split, ROWS))
    dp.Project.open(tmp_path / "p").export_guard(tmp_path / "g.npz")
    guard, seen = dp.Guard(tmp_path / "g.npz", model, prepare=transform), []
    model.register_forward_hook(lambda _, given, outputs: seen.append(outputs[0]))
    guard(images[0])
    np.testing.assert_allclose(seen[0], signals.get(OUTPUTS, "train").raw[0], atol=1e-5)


@pytest.mark.parametrize("mark", [-9999, -3.4e38, 9.97e36])
def test_pixels_without_data_do_not_widen_the_scale(tmp_path, mark):
    images = np.float32([0.2, 0.4, 0.6, 1.0])[:, None, None] * np.ones((6, 6), np.float32)
    images[0, 0, 0] = mark
    assert shades(create(tmp_path, write(tmp_path / "t", images, "tif"))) == [51, 102, 153, 255]
