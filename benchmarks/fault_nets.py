"""The models of the text, audio and landmark subjects, loadable as `fault_nets.py:name`."""

import re
import zlib

import torch
from torch import Tensor, nn

BUCKETS = 2**14
WORDS = 48


def tokenize(texts: list[str]) -> Tensor:
    """Hashed words, with 0 for padding."""
    ids = torch.zeros(len(texts), WORDS, dtype=torch.int64)
    for row, text in enumerate(texts):
        words = re.findall(r"[a-z0-9]+", text.lower())[:WORDS]
        hashed = [1 + zlib.crc32(word[:7].encode()) % (BUCKETS - 1) for word in words]
        ids[row, : len(words)] = torch.tensor(hashed, dtype=torch.int64)
    return ids


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(BUCKETS, 32, padding_idx=0)
        self.words.weight.data *= 0.1
        self.lstm = nn.LSTM(32, 48, batch_first=True)
        self.dropout, self.head = nn.Dropout(0.3), nn.Linear(48, 4)

    def forward(self, ids: Tensor) -> Tensor:
        mask = (ids > 0)[:, :, None]
        states = self.lstm(self.dropout(self.words(ids)))[0]
        return self.head(self.dropout((states * mask).sum(dim=1) / mask.sum(dim=1).clamp_min(1)))


class Listener(nn.Module):
    """For one second at 8 kHz."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.BatchNorm1d(129)]
        for before in (129, 64, 64):
            layers += [nn.Conv1d(before, 64, 5, 2, 2), nn.BatchNorm1d(64), nn.ReLU()]
        head = [nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, 10)]
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, samples: Tensor) -> Tensor:
        samples = samples / samples.abs().amax(dim=1, keepdim=True).clamp_min(1e-6)
        window = torch.hann_window(256, device=samples.device)
        spectrum = torch.stft(samples, 256, 128, window=window, return_complex=True)
        return self.layers((spectrum.abs() + 1e-2).log())


def pointer() -> nn.Module:
    """Four landmarks, as fractions of a 28 x 28 grey image."""
    layers: list[nn.Module] = []
    for before, width in ((1, 16), (16, 32)):
        layers += [nn.Conv2d(before, width, 5, 2, 2), nn.BatchNorm2d(width), nn.ReLU()]
    head = [nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 8)]
    return nn.Sequential(*layers, nn.Flatten(), *head)


def landmark_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """The mean distance between predicted and given points."""
    return (outputs - targets).unflatten(1, (-1, 2)).norm(dim=2).mean()
