"""Train a small CNN on 1,797 handwritten digits of 8x8 pixels.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from the UCI
Machine Learning Repository, in the table that scikit-learn distributes.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.nn import functional as F


def load_digits() -> tuple[Any, Any]:
    """Images of shape (1797, 1, 8, 8) from 0 to 1, and their labels."""
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=",")
    return table[:, :-1].reshape(-1, 1, 8, 8) / 16, table[:, -1].astype(int)


def build_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding="same"),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding="same"),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)

    images, labels = load_digits()
    test, train = np.split(np.random.default_rng(options.seed).permutation(len(labels)), [len(labels) // 5])
    ag.manual_seed(options.seed)
    model = build_model()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, options.epochs + 1):
        losses = []
        for x, y in ag.batches(images[train], labels[train], batch_size=32, shuffle=True):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch:2}/{options.epochs}  loss {np.mean(losses):.4f}", flush=True)

    with ag.no_grad():
        predicted = model.eval()(images[test]).argmax(axis=1)
    confusion = np.zeros((10, 10), int)
    np.add.at(confusion, (labels[test], predicted), 1)
    print("\nconfusion matrix (rows: true digit, columns: predicted)")
    print("   |", *(f"{digit:3}" for digit in range(10)))
    for digit, row in enumerate(confusion):
        print(f"{digit:>2} |", *(f"{count:3}" for count in row))
    print(f"\ntest accuracy: {np.mean(predicted == labels[test]):.3f}")


if __name__ == "__main__":
    main()
