"""Police an image classifier: sharpening a picture must not change its class.

python examples/sharpening.py

The paper's example is of traffic signs. This trains on the Fashion-MNIST images of dlprio's demo.
"""

from importlib.resources import files

import numpy as np
import torch
from torch import Tensor, nn

import dlprio_core as dp


def trained(images: Tensor, labels: Tensor) -> nn.Module:
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 12 * 12, 10))
    optimiser = torch.optim.Adam(net.parameters(), 3e-3)
    for rows in torch.cat([torch.randperm(len(labels)) for _ in range(3)]).split(64):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images[rows]), labels[rows]).backward()
        optimiser.step()
    return net.eval()


def main() -> None:
    bundled = files("dlprio_core") / "demo/fashion-mnist.npz"
    with bundled.open("rb") as file, np.load(file) as data:
        train, new = (torch.tensor(data[f"{s}_images"])[:, None] / 255 for s in ("train", "pool"))
        labels, truth = torch.tensor(data["train_labels"]).long(), data["pool_labels"]
    net = trained(train, labels)

    def classify(image: Tensor) -> int:
        return int(net(image[None]).argmax())

    policed = dp.police(classify, [dp.relation("sharpen", 2)])
    events = [policed(image) for image in new[:2000]]
    for kind in ("normal", "error"):
        wrong = [e.output != y for e, y in zip(events, truth, strict=False) if e.kind == kind]
        print(f"{kind}: {len(wrong)} calls, of which {np.mean(wrong):.0%} were misclassified")
    (_, first), (_, second) = next(event.error_set for event in events if event.kind == "error")
    print(f"One image is class {first}, and class {second} when sharpened. One of those is wrong.")


if __name__ == "__main__":
    main()
