"""Time autograd_lite beside other libraries, and print a Markdown table. A ratio is their time over ours."""

import argparse
import re
import statistics
import timeit
from dataclasses import replace
from functools import cache

import numpy as np

from . import features, harness, training, variety

OURS = "autograd_lite"
PEERS = ["torch", "torch tuned", "torch.compile", "jax.jit", "autograd", "mygrad"]


def rows_of(suite, seed):
    steps = training.standard() if seed is None else training.drawn(seed)
    return {
        "training": steps,
        "variety": variety.PROGRAMS,
        "inference": [replace(row, inference=True) for row in steps if isinstance(row, training.Step)],
        "ops": [features.Family(name, side) for name in features.FAMILIES for side in (3, 1000)],
        "derivatives": [features.Derivative(name) for name in features.DERIVATIVES],
        "storage": [features.RoundTrip(width) for width in (16, 1024)],
    }[suite]


@cache
def peak_flops(dtype):
    square = np.ones((1200, 1200), dtype)
    return 2 * 1200**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=5))


def chart(medians, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.8 + 0.27 * len(medians)), layout="constrained")
    axes = figure.subplots()
    colors = ["tab:blue" if value >= 1 else "tab:red" for value in medians.values()]
    axes.bar_label(axes.barh(list(medians), list(medians.values()), color=colors), fmt=" %.1f×")
    for level in (1, 2):
        axes.axvline(level, color="gray", linewidth=0.6, zorder=0)
    axes.set(xlabel="PyTorch eager's time over ours")
    axes.margins(x=0.15, y=0.01)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite",
        nargs="?",
        default="training",
        choices=["training", "variety", "inference", "ops", "derivatives", "storage"],
    )
    parser.add_argument(
        "--seed", type=int, help="draw 18 models from this seed, instead of the standard five"
    )
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=["torch"], help="the first is the yardstick"
    )
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--memory", action="store_true", help="also measure peak memory (Linux)")
    parser.add_argument("--chart", help="where to save a bar chart")
    options = parser.parse_args()

    arena, medians, floors = (
        harness.Arena([OURS, *options.peers], options.rounds),
        {},
        options.suite == "training",
    )
    header = ["Job", "Ours (ms)", *["Products alone (ms)"] * floors, *options.peers]
    header += [f"MiB, ours / {options.peers[0]}"] * options.memory
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows_of(options.suite, options.seed):
        if not re.search(options.only, str(row)):
            continue
        times = arena.times(row)
        cells = [str(row), f"{statistics.median(times[OURS]) * 1e3:.3g}"]
        if floors:
            cells.append(f"{row.flops() / peak_flops(row.dtype) * 1e3:.2f}")
        for peer in options.peers:
            if peer not in times:
                cells.append("")
                continue
            low, median, high = harness.ratio(times[peer], times[OURS])
            cells.append(f"{median:.2f}×")
            if peer == options.peers[0]:
                medians[str(row)] = median
                cells[-1] += f" ({low:.2f}–{high:.2f})"
        if options.memory:
            cells.append(
                " / ".join(f"{harness.peak_memory(row, name):.0f}" for name in (OURS, options.peers[0]))
            )
        print(f"| {' | '.join(cells)} |", flush=True)
    arena.close()
    print(f"\nGeometric mean over {options.peers[0]}: {statistics.geometric_mean(medians.values()):.2f}×")
    if options.chart:
        chart(medians, options.chart)


if __name__ == "__main__":
    main()
