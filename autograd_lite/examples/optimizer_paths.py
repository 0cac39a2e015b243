"""Plot every first-order optimizer's path down one loss surface, Beale's function.

python -m autograd_lite.examples.optimizer_paths --out optimizer_paths.png
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_lite import nn, optim
from autograd_lite.extras import require

START, MINIMUM = (0.7, 1.4), (3.0, 0.5)

# Each learning rate suits its own optimizer, so the paths show how they move rather than which is best.
OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "SGD": partial(optim.SGD, lr=0.01),
    "SGD, momentum": partial(optim.SGD, lr=0.005, momentum=0.9),
    "SGD, Nesterov": partial(optim.SGD, lr=0.005, momentum=0.9, nesterov=True),
    "Adagrad": partial(optim.Adagrad, lr=0.5),
    "RMSprop": partial(optim.RMSprop, lr=0.02),
    "RMSprop, Nesterov": partial(optim.RMSprop, lr=0.005, momentum=0.9, nesterov=True),
    "Adam": partial(optim.Adam, lr=0.15),
    "AdamW": partial(optim.AdamW, lr=0.15, weight_decay=0.02),
}


def beale(x: Any, y: Any) -> Any:
    """A curved valley with steep walls. It takes arrays for the plot and tensors for the gradient."""
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


def descend(make_optimizer: Callable[..., Any], steps: int) -> NDArray[np.float64]:
    """The points visited, one row for each, beginning with the start."""
    point = nn.Parameter(np.array(START))
    optimizer = make_optimizer([point])
    path = [point.numpy()]
    for _ in range(steps):
        optimizer.zero_grad()
        beale(*point).backward()
        optimizer.step()
        path.append(point.numpy())
    return np.array(path)


def plot(paths: dict[str, NDArray[np.float64]]) -> Any:
    """One panel for each optimizer, with the others' paths in grey behind its own."""
    figure = require("matplotlib.figure", "viz").Figure(figsize=(13, 6.2), layout="constrained")
    x, y = np.meshgrid(np.linspace(-0.5, 3.8, 200), np.linspace(-1.6, 1.7, 200))
    height = np.log10(beale(x, y) + 0.01)
    panels = figure.subplots(2, (len(paths) + 1) // 2, sharex=True, sharey=True)
    for panel, (name, path) in zip(panels.flat, paths.items()):
        panel.contourf(x, y, height, levels=14, cmap="Blues_r", alpha=0.55)
        for other in paths.values():
            panel.plot(*other.T, color="0.35", linewidth=0.6, alpha=0.5)
        panel.plot(*path.T, ".-", color="#be123c", linewidth=1.6, markersize=5)
        panel.plot(*START, "o", color="black")
        panel.plot(*MINIMUM, "*", color="gold", markeredgecolor="black", markersize=15, zorder=1.9)
        panel.set_title(name, fontsize=15)
        panel.text(0.97, 0.04, f"final loss {beale(*path[-1]):.1e}", ha="right", transform=panel.transAxes)
    figure.suptitle(f"{len(path) - 1} steps down Beale's function, from ● towards the minimum ★", fontsize=15)
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Plot every optimizer's path down one loss surface.")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--out", type=Path, default=Path("optimizer_paths.png"), help="the picture to write")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if not args.out.parent.is_dir():
        parser.error(f"there is no folder {args.out.parent}")

    paths = {name: descend(make, args.steps) for name, make in OPTIMIZERS.items()}
    for name, path in paths.items():
        print(f"{name:18} ends at ({path[-1, 0]:.3f}, {path[-1, 1]:.3f}), loss {beale(*path[-1]):.1e}")
    plot(paths).savefig(args.out, dpi=100)
    print(f"wrote {args.out}")


if __name__ == "__main__":
    main()
