"""Tiny models of every kind, each with data and with the outputs that its own code gives."""

import runpy
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import soundfile
import torch
from PIL import Image

import dlprio_core as dp
from dlprio_core.models.loading import hub
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS

WORDS = "rain sun falls shines on the quiet loud hill town again today".split()
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS, 2 + n % 5)) for n in range(12)]
LAYERS = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "initializer_range": 0.5,
}
GRU = f"""
import torch
from torch import nn

def tokenize(text):
    return [1 + sum(word.encode()) % 19 for word in text.split()]

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed({len(WORDS)})
        self.words, self.head = nn.Embedding(20, 4), nn.Linear(6, 2)
        self.rnn = nn.GRU(4, 6, batch_first=True)

    def forward(self, ids):
        return self.head(self.rnn(self.words(ids))[0][:, -1])
"""


@dataclass
class Pipeline:
    source: object
    model: object
    expected: list
    """The result of the model's own code on each item alone."""
    options: dict = field(default_factory=dict)

    def scanned(self, folder, **more):
        options = {"embedder": "none"} | self.options | more
        dp.Project.create(folder, pool=self.source, model=self.model, **options)
        return Session(folder).signals

    def check(self, signals):
        rows = [getattr(result, "logits", result).detach() for result in self.expected]
        expected, found = torch.cat(rows).numpy(), signals.get(OUTPUTS, "pool").raw
        tolerance = 1e-4 * np.abs(expected).max()
        assert np.ptp(expected, axis=0).max() > 10 * tolerance, "the items must differ"
        np.testing.assert_allclose(found, expected, atol=tolerance)


def pictures(folder, mode="RGB"):
    folder.mkdir(parents=True, exist_ok=True)
    for n in range(4):
        shape = (20 + 3 * n, 31 - n, len(mode))
        pixels = np.random.default_rng(n).integers(0, 60 * n + 70, shape, dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{n}.png")
    return [Image.open(file).copy() for file in sorted(folder.iterdir())]


def clips(folder):
    folder.mkdir()
    for n in range(5):
        samples = np.random.default_rng(n).uniform(-1, 1, 400 + 90 * (n % 3)) / (n + 1)
        soundfile.write(folder / f"{n}.wav", samples, 16_000)
    return [soundfile.read(file, dtype="float32")[0] for file in sorted(folder.iterdir())]


def table(folder, **columns):
    pd.DataFrame(columns).to_csv(folder / "texts.csv", index=False)
    return folder / "texts.csv"


def own_code(folder, code):
    (folder / "net.py").write_text(code)
    names = runpy.run_path(folder / "net.py")
    return f"{folder / 'net.py'}:Net", names["Net"]().eval(), names


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder / "hf")
    return f"hf:{folder / 'hf'}"


def bert(folder, head="SequenceClassification", **config):
    library, words = hub.library(), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = library.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
    config = library.BertConfig(vocab_size=len(words), **LAYERS, **config)
    net = getattr(library, f"BertFor{head}")(config).eval()
    return saved(folder, net, tokenizer), net, tokenizer


OWN_IMAGE = """
import torch
from torch import nn
from torchvision import transforms as T

prepare = T.Compose([T.Resize(12), T.CenterCrop(10), T.ToTensor(), T.Normalize(0.4, 0.2)])

def Net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 3))
"""


def own_image(folder):
    spec, net, names = own_code(folder, OWN_IMAGE)
    expected = [net(names["prepare"](image)[None]) for image in pictures(folder / "data")]
    return Pipeline(
        folder / "data", spec, expected, {"transform": spec.replace(":Net", ":prepare")}
    )


def _with_weights(folder, spec, net, prepare):
    torch.save(net.eval().state_dict(), folder / "w.pt")
    expected = [net(prepare(image)[None]) for image in pictures(folder / "data")]
    return Pipeline(folder / "data", spec, expected, {"weights": folder / "w.pt"})


def timm_image(folder, prepare=None):
    import timm

    net = timm.create_model("test_resnet", num_classes=3)
    usual = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    return _with_weights(folder, "timm:test_resnet", net, prepare or usual)


def torchvision_image(folder, prepare=None):
    from torchvision import models

    net, usual = models.squeezenet1_1(num_classes=3), models.SqueezeNet1_1_Weights.DEFAULT
    return _with_weights(folder, "torchvision:squeezenet1_1", net, prepare or usual.transforms())


def hf_image(folder, prepare=None):
    library = hub.library()
    config = library.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    net = library.ResNetForImageClassification(config).eval()
    processor = library.ConvNextImageProcessor(size={"shortest_edge": 16})
    prepare = prepare or (lambda image: processor(image, return_tensors="pt")["pixel_values"][0])
    expected = [net(prepare(image)[None]) for image in pictures(folder / "data")]
    return Pipeline(folder / "data", saved(folder, net, processor), expected)


def hf_own_weights(folder):
    """The library saves a ViT's layers under other names than they have."""
    library, shape = hub.library(), {"image_size": 8, "patch_size": 4} | LAYERS
    base, tuned = (
        library.ViTForImageClassification(library.ViTConfig(num_labels=n, **shape)) for n in (5, 3)
    )
    processor = library.ViTImageProcessor(size={"height": 8, "width": 8})
    tuned.eval().save_pretrained(folder / "tuned")
    images = pictures(folder / "data")
    expected = [tuned(**processor(image, return_tensors="pt")) for image in images]
    weights = {"weights": folder / "tuned/model.safetensors"}
    return Pipeline(folder / "data", saved(folder, base, processor), expected, weights)


def hf_text(folder):
    spec, net, tokenizer = bert(folder)
    expected = [net(**tokenizer(text, return_tensors="pt")) for text in TEXTS]
    return Pipeline(table(folder, text=TEXTS), spec, expected)


def hf_pair(folder):
    spec, net, tokenizer = bert(folder)
    premises = [*TEXTS[:-2], "rain\nfalls", "sun"]
    hypotheses = ["the\nhill", *TEXTS[:1:-1], ""]
    pairs = zip(premises, hypotheses, strict=True)
    expected = [net(**tokenizer([one], [other], return_tensors="pt")) for one, other in pairs]
    return Pipeline(table(folder, hypothesis=hypotheses, premise=premises), spec, expected)


def decoder(folder):
    """Neither it nor its tokenizer has a token to pad with."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    library = hub.library()
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, WORDS[0]))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = library.PreTrainedTokenizerFast(tokenizer_object=words)
    config = library.GPT2Config(vocab_size=len(WORDS), n_embd=8, n_layer=1, n_head=2)
    net = library.GPT2ForSequenceClassification(config).eval()
    expected = [net(**tokenizer(text, return_tensors="pt")) for text in TEXTS]
    return Pipeline(table(folder, text=TEXTS), saved(folder, net, tokenizer), expected)


def own_gru(folder):
    spec, net, names = own_code(folder, GRU)
    expected = [net(torch.tensor([names["tokenize"](text)])) for text in TEXTS]
    return Pipeline(table(folder, text=TEXTS), spec, expected)


OWN_AUDIO = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.rnn, self.head = nn.GRU(10, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, samples):
        return self.head(self.rnn(samples.unfold(1, 10, 10))[0][:, -1])
"""


def own_audio(folder):
    spec, net, _ = own_code(folder, OWN_AUDIO)
    expected = [net(torch.tensor(clip)[None]) for clip in clips(folder / "data")]
    return Pipeline(folder / "data", spec, expected)


def hf_audio(folder):
    library = hub.library()
    convolutions = {"conv_dim": [4], "conv_kernel": [20], "conv_stride": [20]}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 1}
    config = library.Wav2Vec2Config(classifier_proj_size=4, **convolutions, **positions, **LAYERS)
    with warnings.catch_warnings(action="ignore"):
        net = library.Wav2Vec2ForSequenceClassification(config).eval()
    extractor = library.Wav2Vec2FeatureExtractor()
    each = (extractor(c, sampling_rate=16_000, return_tensors="pt") for c in clips(folder / "data"))
    expected = [net(**inputs) for inputs in each]
    return Pipeline(folder / "data", saved(folder, net, extractor), expected)


def image_folder_of_rgba(folder):
    from torchvision.datasets import ImageFolder

    _, net, names = own_code(folder, OWN_IMAGE)
    for name in ("a", "b", "c"):
        pictures(folder / "data" / name, "RGBA")
    images = ImageFolder(folder / "data", names["prepare"])
    return Pipeline(images, net, [net(pixels[None]) for pixels, _ in images])
