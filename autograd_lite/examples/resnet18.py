"""Load ResNet-18's ImageNet weights (timm/resnet18.a1_in1k), and fine-tune a new head on the digits."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.examples.digits import load_digits
from autograd_lite.extras import require
from autograd_lite.nn import functional as F

MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]  # of ImageNet


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, x: ag.Tensor) -> ag.Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


def stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1))


class ResNet18(nn.Module):
    def __init__(self) -> None:
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2 = stage(64, 64), stage(64, 128)
        self.layer3, self.layer4 = stage(128, 256), stage(256, 512)
        self.fc = nn.Linear(512, 1000)

    def features(self, images: Any) -> Any:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(images))), 3, stride=2, padding=1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean(axis=(2, 3))

    def forward(self, images: Any) -> Any:
        return self.fc(self.features(images))


def pretrained_weights(path: Path | None = None) -> Any:
    if path is None:
        path = require("huggingface_hub", "examples").hf_hub_download(
            "timm/resnet18.a1_in1k", "model.safetensors"
        )
    require("ml_dtypes", "examples")  # which teaches NumPy bfloat16
    return require("safetensors.numpy", "examples").load_file(path)


def enlarged(images: Any, size: int) -> Any:
    """Square images at `size` pixels a side, by linear interpolation."""
    side = images.shape[-1]
    centers = (np.arange(size) + 0.5) * side / size - 0.5
    weights = np.stack([np.interp(centers, np.arange(side), pixel) for pixel in np.eye(side)])
    return weights.T @ images @ weights


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="a .safetensors file to use instead of downloading")
    parser.add_argument("--images", type=int, default=1797, help="how many of the digits to use")
    options = parser.parse_args(argv)

    ag.manual_seed(0)
    model = ResNet18()
    model.load_state_dict(pretrained_weights(options.weights))
    model.eval().requires_grad_(False)
    model.fc = nn.Linear(512, 10)

    # The body is frozen, so each image goes through it only once.
    images, labels = (array[: options.images] for array in load_digits())
    chunks = require("tqdm", "examples").tqdm(ag.batches(images, batch_size=32), "features")
    features = np.concatenate([model.features((enlarged(x, 96) - MEAN) / STD) for (x,) in chunks])
    test, train = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 5])
    optimizer = optim.Adam(model.fc.parameters(), lr=1e-2)
    for _ in range(60):
        for x, y in ag.batches(features[train], labels[train], batch_size=32, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model.fc(x), y).backward()
            optimizer.step()
    print(f"test accuracy: {np.mean(model.fc(features[test]).argmax(axis=1) == labels[test]):.3f}")


if __name__ == "__main__":
    main()
