"""Differentially private SGD on the digits: clip each sample's gradient, add them up, and add noise.

It shows the mechanism. To state a privacy guarantee, sample each batch at random and use an accountant.
"""

import argparse
from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.examples.digits import load_digits
from autograd_lite.nn import functional as F


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument(
        "--clip", type=float, default=1.0, help="the most that one sample's gradient may weigh"
    )
    parser.add_argument("--noise", type=float, default=1.0, help="its deviation, as a multiple of --clip")
    options = parser.parse_args(argv)

    ag.manual_seed(0)
    images, labels = load_digits()
    test, train = np.split(ag.rng().permutation(len(labels)), [len(labels) // 5])
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Tanh(), nn.Flatten(), nn.Linear(8 * 6 * 6, 10))
    params = model.state_dict()

    def loss(params: Any, image: Any, label: Any) -> Any:
        return F.cross_entropy(nn.functional_call(model, params, image[None]), label[None])

    def clipped_gradient(params: Any, image: Any, label: Any) -> Any:
        grads = ag.grad(loss)(params, image, label)
        norm = np.sqrt(sum((g * g).sum() for g in grads.values()))
        return {name: g / np.maximum(norm / options.clip, 1) for name, g in grads.items()}

    per_sample = ag.vmap(clipped_gradient, in_axes=(None, 0, 0))
    for _ in range(options.epochs):
        for x, y in ag.batches(images[train], labels[train], batch_size=128, shuffle=True, drop_last=True):
            for name, grads in per_sample(params, x, y).items():
                noise = ag.rng().normal(0, options.noise * options.clip, grads.shape[1:])
                params[name] = params[name] - ((grads.sum(0) + noise) / len(x)).astype(np.float32)

    model.load_state_dict(params)
    print(f"test accuracy: {np.mean(model(images[test]).argmax(axis=1) == labels[test]):.3f}")


if __name__ == "__main__":
    main()
