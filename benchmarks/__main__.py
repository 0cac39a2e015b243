"""Time autograd_lite beside other libraries, and print a Markdown table. A ratio is their time over ours."""

import argparse
import os
import re
import statistics
from collections import defaultdict
from dataclasses import replace

from . import batching, features, harness, replay, science, training
from .harness import OURS

PEERS = {
    "torch": "PyTorch eager",
    "tuned": "PyTorch tuned",
    "torch.compile": "`torch.compile`",
    "jax.jit": "`jax.jit`",
    "autograd": "HIPS autograd",
    "mygrad": "MyGrad",
}
SUITES = {
    "training": training.drawn,
    "inference": lambda seed: [inference(row) for row in training.drawn(seed) if inference(row)],
    "standard": lambda seed: training.standard(),
    "ops": lambda seed: [features.Family(name, side) for side in (3, 1000) for name in features.FAMILIES],
    "derivatives": lambda seed: [features.Derivative(name) for name in features.DERIVATIVES],
    "science": lambda seed: science.ROWS,
    "batching": lambda seed: batching.ROWS,
    "jit": lambda seed: replay.ROWS,
    "storage": lambda seed: [features.RoundTrip(width) for width in (16, 1024)],
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def inference(row):
    return replace(row, inference=True) if isinstance(row, training.Step) else None


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", default="training", choices=SUITES)
    add("--seed", type=int, default=1, help="draws the models' shapes")
    add("--only", default="", help="a regular expression for the rows to run, in any case")
    add("--list", action="store_true", help="name the rows, and run nothing")
    add("--peers", nargs="*", choices=PEERS, help="by default torch, and for training also tuned")
    add("--rounds", type=int, default=5)
    add("--inference", action="store_true", help="add the forward pass alone, against the first peer")
    add("--memory", action="store_true", help="add peak memory, beside the first peer's (Linux with glibc)")
    add("--floor", action="store_true", help="add the time of the products alone, at the machine's peak rate")
    add("--avx2", action="store_true", help="hold every library to AVX2")
    add("--without-numba", action="store_true")
    add("--profile", action="store_true", help="show where our time goes, in place of the table")
    options = parser.parse_args()
    if options.peers is None:
        options.peers = ["torch", "tuned"] if options.suite in ("training", "standard") else ["torch"]
    options.rows = [
        row for row in SUITES[options.suite](options.seed) if re.search(options.only, str(row), re.IGNORECASE)
    ]
    if not options.rows:
        parser.error(f"no row matches {options.only!r}: see --list")
    if not options.peers and (options.inference or options.memory):
        parser.error("--inference and --memory need a peer")
    return options


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def table(arena, options):
    header = ["Job", "Ours (ms)", *["Products (ms)"] * options.floor, *map(PEERS.get, options.peers)]
    header += ["Inference"] * options.inference + ["Peak MiB, ours / theirs"] * options.memory
    print_row(header)
    print("|---" * len(header) + "|")
    ratios, pair = defaultdict(list), [OURS, *options.peers[:1]]

    def compare(column, theirs, ours):
        ratios[column].append(statistics.median(a / b for a, b in zip(theirs, ours)))
        return {column: f"{ratios[column][-1]:.2f}×"}

    for row in options.rows:
        times = arena.times(row, [OURS, *options.peers])
        cells = {"Job": str(row), "Ours (ms)": f"{statistics.median(times[OURS]) * 1e3:.3g}"}
        for peer in times.keys() - {OURS}:
            cells |= compare(PEERS[peer], times[peer], times[OURS])
        if options.inference and inference(row):
            forward = arena.times(inference(row), pair)
            cells |= compare("Inference", forward[pair[1]], forward[OURS]) if len(forward) == 2 else {}
        if options.memory:
            peaks = [arena.call(name, harness.peak_memory, row, name) for name in pair if name in times]
            cells[header[-1]] = " / ".join(f"{peak:.1f}" for peak in peaks)
        if options.floor and isinstance(row, training.Step):
            cells["Products (ms)"] = f"{arena.call('torch', training.floor, row) * 1e3:.2f}"
        print_row([cells.get(column, "") for column in header])
    for name, summary in [("**Geometric mean**", statistics.geometric_mean), ("Lowest", min)]:
        print_row([name, *[f"{summary(ratios[c]):.2f}×" if c in ratios else "" for c in header[1:]]])


def main():
    options = arguments()
    if options.list:
        print(*options.rows, sep="\n")
        return
    os.environ.update(AVX2 if options.avx2 else {})  # for the processes that do the work
    with harness.Arena(options.rounds, hidden=["numba"] * options.without_numba) as arena:
        if options.profile:
            for row in options.rows:
                print(arena.call(OURS, harness.profile, row))
        else:
            table(arena, options)


if __name__ == "__main__":
    main()
