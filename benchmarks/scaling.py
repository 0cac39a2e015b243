"""How our own time and memory grow with the job, and other figures that have no peer."""

import gc
import subprocess
import sys
import timeit
import tracemalloc
from dataclasses import replace

import numpy as np

import autograd_lite as ag

from . import models, training


def reading(n):
    return lambda: ag.grad(lambda x: sum(x[i] for i in range(n)))(np.ones(n))


def filling(n):
    def f(x):
        out = np.zeros_like(x)
        for i in range(1, n):
            out[i] = out[i - 1] * x[i]
        return out.sum()

    return lambda: ag.grad(f)(np.ones(n))


def explaining(n):
    y = ag.Tensor(0.5, requires_grad=True)
    for _ in range(n):
        y = np.sin(y)
    return lambda: str(ag.explain(y))


def step(row, **changes):
    return replace(row, **changes).build("autograd_lite")


def lstm(length):
    return step(training.series("LSTM", models.recurrent, 32, 96, length, {"kind": "LSTM"}))


JOBS = {
    "CNN, batch 32 to 320": lambda k: step(training.standard()[-1], batch=32 * k),
    "MLP, 4 to 40 layers": lambda k: step(training.mlp([200] * (4 * k + 1))),
    "LSTM, 30 to 300 steps": lambda k: lstm(30 * k),
    "reading x[i], 10,000 to 100,000": lambda k: reading(10_000 * k),
    "filling out[i], 5,000 to 50,000": lambda k: filling(5000 * k),
    "explain, 1,000 to 10,000 ops": lambda k: explaining(1000 * k),
}


def cost(job):
    seconds = min(timeit.repeat(job, gc.enable, number=1, repeat=7))
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def import_seconds():
    code = "import numpy, time; t = time.perf_counter(); import autograd_lite; print(time.perf_counter() - t)"
    return np.median([float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)])


def main():
    print(
        "| Job, made ten times as large | Time at first (ms) | Time grows | Memory grows |\n|---|---|---|---|"
    )
    for name, make in JOBS.items():
        (time, memory), (more_time, more_memory) = cost(make(1)), cost(make(10))
        print(f"| {name} | {time * 1e3:.1f} | {more_time / time:.1f}× | {more_memory / memory:.1f}× |")
    print(f"\nimport autograd_lite, after NumPy: {import_seconds() * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
