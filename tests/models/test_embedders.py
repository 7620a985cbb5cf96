"""Which embedder a project gets, how it pools, and what serves without one."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from safetensors.torch import save_file
from torch.nn.functional import adaptive_avg_pool2d, normalize

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.data.modalities.texts import MULTILINGUAL_EMBEDDER, Texts
from dlprio_core.models import embedders
from dlprio_core.models.embedders import byol
from dlprio_core.models.loading import hub
from dlprio_core.session import Session
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.outputs import OUTPUTS

CPU = torch.device("cpu")
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
TEXTS = ["a b c a b", "c", "b a"]


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    for module in (embedders.images, embedders.texts):
        monkeypatch.setattr(module, "reduced_precision", lambda device: torch.no_grad())


@pytest.mark.parametrize(
    ("text", "share", "is_multilingual"),
    [
        ("อาหารอร่อยมาก", 1, True),
        ("这家店很好", 0.1, True),
        ("очень вкусно", 1, True),
        ("الطعام لذيذ", 1, True),
        ("une journée très réussie", 1, True),
        ("it’s “great” — 10 € 😀", 1, False),  # noqa: RUF001
        ("a café", 0.02, False),
    ],
)
def test_auto_is_multilingual_where_either_split_needs_it(tmp_path, text, share, is_multilingual):
    train = {"texts": ["good", "bad"], "labels": [0, 1]}
    pool = {"texts": [text if row < 50 * share else "plain words" for row in range(50)]}
    dp.Project.create(tmp_path / "p", train, pool)
    expected = MULTILINGUAL_EMBEDDER if is_multilingual else Texts.default_embedder
    assert encoder_of(Session(tmp_path / "p").dataset).name == expected


def sentence_encoder(folder, pooling, dtype=torch.float32):
    """Save a tiny encoder with this pooling, and return the states of each of TEXTS alone."""
    transformers = hub.library()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    tokenizer = transformers.BertTokenizer({token: i for i, token in enumerate(tokens)})
    net = transformers.BertModel(transformers.BertConfig(vocab_size=8, **SIZES)).eval().to(dtype)
    net.save_pretrained(folder), tokenizer.save_pretrained(folder)
    add_module(folder, "Transformer", {})
    add_module(folder, "Pooling", pooling)
    each = (tokenizer(text, return_tensors="pt") for text in TEXTS)
    return [net.float()(**alone).last_hidden_state[0].detach() for alone in each]


def add_module(folder, kind, config):
    listing = folder / "modules.json"
    modules = json.loads(listing.read_text()) if listing.exists() else []
    modules.append({"path": kind, "type": f"sentence_transformers.models.{kind}"})
    listing.write_text(json.dumps(modules))
    (folder / kind).mkdir()
    (folder / kind / "config.json").write_text(json.dumps(config))


def assert_embeds(folder, inputs, expected):
    embedder = embedders.load_embedder(f"hf:{folder}", 32, CPU, inputs.modality)
    vectors = embedder.embed(inputs, np.arange(len(expected)))
    np.testing.assert_allclose(vectors, normalize(expected.detach()), atol=1e-3)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode_max_tokens": True}, lambda s: s.amax(0)),
        ({"pooling_mode_lasttoken": True}, lambda s: s[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda s: torch.arange(1.0, len(s) + 1) @ s),
        ({"pooling_mode": "cls"}, lambda s: s[0]),
        ({"pooling_mode": ["mean", "cls"]}, lambda s: torch.cat([s.mean(0), s[0]])),
    ],
)
@pytest.mark.slow
def test_a_sentence_encoder_pools_as_its_files_say(tmp_path, pooling, pool):
    states = sentence_encoder(tmp_path, pooling)
    assert_embeds(tmp_path, Texts.of(TEXTS), torch.stack(list(map(pool, states))))


@pytest.mark.slow
def test_a_half_precision_encoder_runs_with_its_dense_layer(tmp_path):
    states = sentence_encoder(tmp_path, {"pooling_mode_mean_tokens": True}, torch.bfloat16)
    dense = {"in_features": 8, "out_features": 3, "bias": False}
    add_module(tmp_path, "Dense", dense | {"activation_function": "torch.nn.modules.Tanh"})
    save_file({"linear.weight": torch.eye(3, 8).half()}, tmp_path / "Dense/model.safetensors")
    expected = torch.stack([each.mean(0)[:3].tanh() for each in states])
    assert_embeds(tmp_path, Texts.of(TEXTS), expected)


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("Swin", {"embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 4}),
        ("ConvNext", {"num_stages": 2, "hidden_sizes": [4, 8], "depths": [1, 1]}),
        ("ViT", SIZES),
        ("Beit", SIZES),
    ],
)
@pytest.mark.slow
def test_an_image_encoder_gives_what_its_own_classifier_reads(tmp_path, kind, sizes):
    transformers = hub.library()
    config = getattr(transformers, f"{kind}Config")(image_size=32, **sizes)
    net = getattr(transformers, f"{kind}ForImageClassification")(config).eval()
    for parameter in net.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    net.half().save_pretrained(tmp_path)
    (processor := transformers.ViTImageProcessor(size=32)).save_pretrained(tmp_path)
    images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8)
    net.classifier = torch.nn.Identity()
    expected = net.float()(**processor(list(images), return_tensors="pt")).logits
    assert_embeds(tmp_path, ArrayImages(images), expected)


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame({"text": [f"word {n}" for n in range(10)], "label": list("xy") * 5})
    frame.to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


@pytest.mark.slow
def test_a_named_embedder_that_cannot_load_fails_with_its_cause(tmp_path, table, capsys):
    sentence_encoder(tmp_path / "e", {})
    (tmp_path / "e" / "model.safetensors").write_bytes(b"cut short")
    project, name = str(tmp_path / "p"), f"hf:{tmp_path / 'e'}"
    assert main(["init", project, "--train", table, "--embedder", name]) != 0
    assert "could not be loaded (SafetensorError" in capsys.readouterr().err
    assert main(["init", project, "--train", table, "--embedder", "none"]) == 0
    Session(project).set({"embedder": {"name": name}})
    assert main(["scan", project]) != 0


@pytest.mark.slow
def test_status_says_when_auto_falls_back(tmp_path, table, capsys, monkeypatch):
    def offline(name, size, device):
        raise ConnectionError("no route")

    monkeypatch.setitem(embedders.LOADERS, ("text", "hf"), offline)
    dp.Project.create(tmp_path / "p", table).scan()
    capsys.readouterr()
    assert main(["status", str(tmp_path / "p")]) == 0
    said = capsys.readouterr().err
    assert "ConnectionError: no route" in said
    assert "summaries of the inputs serve" in said


def assert_stand_in_is_right(folder, labels):
    signals = Session(folder).signals
    for split in ("train", "pool"):
        assert list(signals.get(OUTPUTS, split).predicted) == list(labels)


def test_the_stand_in_tells_classes_apart_by_brightness_alone(tmp_path):
    labels, noise = np.arange(30) % 3, np.random.default_rng(0).integers(20, 50, (2, 30, 8, 8))
    known, new = (noise + 80 * labels[:, None, None]).astype(np.uint8)
    train = {"images": known, "labels": labels}
    dp.Project.create(tmp_path / "p", train, {"images": new}, embedder="none")
    assert_stand_in_is_right(tmp_path / "p", labels)


def test_the_stand_in_tells_classes_apart_by_loudness_alone(tmp_path):
    labels, generator = np.arange(20) // 10, np.random.default_rng(0)
    for split in ("train", "pool"):
        for row, label in enumerate(labels):
            (folder := tmp_path / split / "ab"[label]).mkdir(parents=True, exist_ok=True)
            clip = generator.uniform(-1, 1, 2000) * (0.05, 0.5)[label]
            soundfile.write(folder / f"{row}.wav", clip, 8000)
    dp.Project.create(tmp_path / "p", tmp_path / "train", tmp_path / "pool", embedder="none")
    assert_stand_in_is_right(tmp_path / "p", labels)


@pytest.mark.parametrize("side", [1, 3, 4, 7])
def test_quarters_are_adaptive_pooling(side):
    maps = torch.rand(2, 3, side, side + 1)
    expected = adaptive_avg_pool2d(maps, 2).flatten(2)
    torch.testing.assert_close(embedders.images.Quarters()(maps), expected)


def test_byols_crops_have_no_dark_edge():
    views = byol.random_view(torch.full((64, 3, 4, 6), 0.5))
    assert (views.amax(dim=(1, 2, 3)) - views.amin(dim=(1, 2, 3))).max() < 1e-5
