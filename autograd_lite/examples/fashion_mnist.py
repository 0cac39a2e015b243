"""Train a CNN on a folder of IDX files: Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) or MNIST."""

import argparse
import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.extras import require
from autograd_lite.nn import functional as F


def read_idx(folder: Path, name: str, axes: int) -> Any:
    """The bytes in the file that starts with `name`: a header of big-endian sizes, then the data."""
    paths = sorted(path for path in folder.rglob(f"{name}?idx{axes}?ubyte*") if path.is_file())
    if not paths:
        raise ValueError(f"{folder} has no {name}-idx{axes}-ubyte or .gz: give the folder of the IDX files")
    raw = paths[0].read_bytes()
    try:
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw  # browsers rename and unpack
        magic, *shape = np.frombuffer(raw, ">u4", count=1 + axes).tolist()
        if magic != 0x800 + axes or len(raw) != 4 + 4 * axes + math.prod(shape):
            raise ValueError("its header does not match its contents")
    except Exception as error:
        raise ValueError(f"{paths[0]} is damaged or not an IDX file of bytes ({error})") from error
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * axes).reshape(shape)


def read_split(folder: Path, split: str) -> tuple[Any, Any]:
    images, labels = read_idx(folder, f"{split}-images", 3), read_idx(folder, f"{split}-labels", 1)
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} {split} images but {len(labels)} labels")
    return images[:, None] / np.float32(255), labels


def build_model(height: int, width: int, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * (height // 4) * (width // 4), 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


@ag.no_grad()
def accuracy(model: nn.Module, images: Any, labels: Any) -> float:
    hits = [model(x).argmax(axis=1) == y for x, y in ag.batches(images, labels, batch_size=128)]
    return float(np.concatenate(hits).mean())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("fashion_mnist.png"))
    options = parser.parse_args(argv)
    progress = require("tqdm", "examples").tqdm
    figure = require("matplotlib.figure", "examples").Figure(figsize=(9, 3.5), layout="constrained")
    try:
        train, test = read_split(options.folder, "train"), read_split(options.folder, "t10k")
    except ValueError as error:
        parser.error(str(error))

    ag.manual_seed(0)
    height, width = train[0].shape[2:]
    model = build_model(height, width, classes=int(train[1].max()) + 1)
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    losses, accuracies = [], [accuracy(model, *test)]
    for epoch in range(1, options.epochs + 1):
        for x, y in progress(ag.batches(*train, batch_size=64, shuffle=True), f"epoch {epoch}"):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        accuracies.append(accuracy(model, *test))
        print(f"epoch {epoch}: accuracy {accuracies[-1]:.3f} on the test set", flush=True)

    left, right = figure.subplots(1, 2)
    left.plot(np.linspace(0, options.epochs, len(losses)), losses, linewidth=0.3)
    left.set(xlabel="epoch", ylabel="training loss", yscale="log")
    right.plot(range(1, len(accuracies)), accuracies[1:], marker="o")
    right.set(xlabel="epoch", ylabel="test accuracy", xticks=range(1, len(accuracies)))
    figure.savefig(options.plot)
    print(f"curves: {options.plot}\ntest accuracy: {accuracies[-1]:.3f}")


if __name__ == "__main__":
    main()
