"""Small data sets that the tests write for themselves."""

import io

import numpy as np
import soundfile
from PIL import Image

CLASSES = ["blue", "green", "red"]
NET = '''
import torch
from torch import nn

def build():
    """Names an image by its strongest colour, and can still be trained."""
    net = nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
                        nn.Dropout(0.2), nn.Linear(3, 3))
    with torch.no_grad():
        net[0].weight.copy_(torch.eye(3).view(3, 3, 1, 1))
        net[-1].weight.copy_(8 * torch.eye(3).flip(0))
        net[0].bias.zero_(), net[-1].bias.zero_()
    return net
'''


def coloured(labels, seed=0, side=8):
    """Noisy squares whose strongest channel is their class in CLASSES."""
    images = np.random.default_rng(seed).integers(0, 90, (len(labels), side, side, 3), np.uint8)
    images[np.arange(len(labels)), :, :, 2 - np.asarray(labels)] += 140
    return images


def encoded(pixels, kind="png"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def write_images(folder, names, labels=None, seed=0):
    """One file per name. Without labels, a file's folder says its colour."""
    if labels is None:
        labels = [
            CLASSES.index(n.split("/")[0]) if n.split("/")[0] in CLASSES else 0 for n in names
        ]
    for name, pixels in zip(names, coloured(labels, seed), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(pixels))
    return folder


def write_net(folder, code=NET):
    (folder / "net.py").write_text(code)
    return f"{folder / 'net.py'}:build"


def clustered(count, seed, classes=4):
    """Outputs of a model that is unsure at random, and confidently calls class 3 class 0.

    Returns the arrays of an .npz, and the truth. The embeddings tell all classes apart.
    """
    generator = np.random.default_rng(seed)
    truth = generator.integers(0, classes, count)
    seen_as = np.where((truth == 3) & (generator.random(count) < 0.6), 0, truth)
    logits = 4 * np.eye(classes)[seen_as] + generator.normal(size=(count, classes))
    embeddings = 4 * np.eye(classes, 12)[truth] + generator.normal(size=(count, 12))
    features = np.hstack([logits, generator.normal(size=(count, 2))])
    return {"logits": logits, "embeddings": embeddings, "features": features}, truth


def write_npz(path, **arrays):
    np.savez(path, **arrays)
    return path


WORDS = {
    "food": "bread soup rice apple cheese noodle salad pepper".split(),
    "sport": "goal match team coach score league racket sprint".split(),
}
TEXT_NET = f'''
import torch
from torch import nn

WORDS = {[*WORDS["food"], *WORDS["sport"]]}

def tokenize(text):
    return [1 + WORDS.index(word) for word in text.split() if word in WORDS]

def build():
    """Counts the words of each topic."""
    net = nn.Sequential(nn.EmbeddingBag(17, 2, mode="sum", padding_idx=0), nn.Linear(2, 2))
    with torch.no_grad():
        net[0].weight[1:] = torch.eye(2).repeat_interleave(8, dim=0)
        net[1].weight.copy_(torch.eye(2)), net[1].bias.zero_()
    return net
'''
AUDIO_NET = '''
import torch
from torch import nn

class build(nn.Module):
    """Tells tones above and below 1 kHz apart. It wants a channel, and 8 kHz."""
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight.data = 5 * torch.eye(2)
    def forward(self, clips):
        power = torch.fft.rfft(clips[:, 0, :]).abs().square()
        cut = power.shape[1] // 4
        bands = torch.stack([power[:, cut:].sum(1), power[:, :cut].sum(1)], 1)
        return self.head(bands / bands.sum(1, keepdim=True))
'''
POINT_NET = '''
import torch
from torch import nn

class build(nn.Module):
    """Finds the red and the green dot: (items, 2, 2), in pixels."""
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight.data = torch.eye(2)
    def forward(self, images):
        ink = images[:, :2] ** 8 / (images[:, :2] ** 8).sum((2, 3), keepdim=True)
        x = (ink.sum(2) * torch.arange(images.shape[3])).sum(2)
        y = (ink.sum(3) * torch.arange(images.shape[2])).sum(2)
        return self.head(torch.stack([x, y], 2) + 0.5)

def across(outputs, targets):
    return (outputs - targets)[:, ::2].abs().sum()
'''


def sentences(topics, seed=0):
    generator = np.random.default_rng(seed)
    return [" ".join(generator.choice(WORDS[topic], 4 + i % 5)) for i, topic in enumerate(topics)]


def write_tone(path, hertz, rate=8000, seconds=0.25, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)
    soundfile.write(path, np.tile(wave[:, None], channels), rate)


def dotted(count, seed=0):
    """16 x 24 images with a red and a green dot, and where those are, give or take."""
    generator = np.random.default_rng(seed)
    images, points = np.zeros((count, 16, 24, 3), np.uint8), generator.integers(2, 14, (count, 4))
    for channel in (0, 1):
        images[np.arange(count), points[:, 2 * channel + 1], points[:, 2 * channel], channel] = 255
    return images, (points + generator.normal(0.5, 0.1, points.shape)).round(2)


def labels_by_id(signals):
    """Return each training item's label as text, or None where it has none."""
    dataset = signals.dataset
    return dict(zip(dataset.split("train").ids, dataset.labels("train").texts(), strict=True))


INTENTS = [
    "card_not_working",
    "declined_card_payment",
    "top_up_failed",
    "disposable_card_limits_for_a_very_long_name",
    *(f"intent_{letter}" for letter in "abcdefgh"),
]


def write_intents(path, each=30):
    """Write texts with their outputs. The first two of the twelve classes cannot be told apart."""
    labels = np.arange(each * len(INTENTS)) % len(INTENTS)
    generator, topics = np.random.default_rng(0), np.maximum(labels, 1)
    vectors = 6 * np.eye(len(INTENTS))[topics] + generator.normal(size=(len(labels), len(INTENTS)))
    logits = vectors.copy()
    logits[:, 0] = logits[:, 1] + generator.normal(size=len(labels))
    words = [INTENTS[topic].replace("_", " ") for topic in topics]
    texts = [f"{word} <b>case</b> {generator.bytes(12).hex()}" for word in words]
    arrays = {"texts": texts, "labels": labels, "logits": logits, "embeddings": vectors}
    ids = [f"t{row}" for row in range(len(labels))]
    return write_npz(
        path, ids=ids, classes=INTENTS, site=np.array(list("NSE"))[labels % 3], **arrays
    )


def write_encoder(folder, topics=WORDS):
    """Save a tiny BERT that knows each word's topic, and that of a topic's name."""
    import torch

    from dlprio_core.models.loading.hub import library

    words = [(word, n) for n, (name, own) in enumerate(topics.items()) for word in (name, *own)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(word for word, _ in words)]
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1}
    torch.manual_seed(0)
    net = library().BertModel(
        library().BertConfig(vocab_size=len(tokens), num_attention_heads=1, **sizes)
    )
    attention = net.encoder.layer[0].attention
    with torch.no_grad():
        net.embeddings.word_embeddings.weight[5:] += 0.3 * torch.eye(16)[[n for _, n in words]]
        for layer in (attention.self.value, attention.output.dense, net.pooler.dense):
            layer.weight.copy_(torch.eye(16))
    net.save_pretrained(folder / "encoder")
    library().BertTokenizer(vocab={t: n for n, t in enumerate(tokens)}).save_pretrained(
        folder / "encoder"
    )
    return f"hf:{folder / 'encoder'}"
