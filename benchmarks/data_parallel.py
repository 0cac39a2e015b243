"""The speed-up of two MPI ranks over one, with one BLAS thread each and the same global batches."""

import os
import subprocess
import sys
import time

import numpy as np

from autograd_lite import nn, optim
from autograd_lite.distributed import DataParallel
from autograd_lite.nn import functional as F

from . import training


def rank_main():
    parallel = DataParallel(model := training.standard()[-1].network(nn))
    optimizer, times = optim.Adam(model.parameters()), []
    images = np.random.default_rng(0).random((128 * 40, 1, 28, 28), np.float32)
    for x, y in parallel.batches(images, np.arange(len(images)) % 10, batch_size=128):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        parallel.average_gradients()
        optimizer.step()
        times.append(time.perf_counter())
    if parallel.rank == 0:
        print(np.median(np.diff(times)))


def seconds(ranks, threads):
    command = ["mpiexec", "-n", str(ranks), sys.executable, "-m", "benchmarks.data_parallel", "rank"]
    return float(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": str(threads)}))


if __name__ == "__main__":
    if sys.argv[1:] == ["rank"]:
        rank_main()
    else:
        layouts = [(1, 1), (2, 1), (1, 2)]
        times = np.median([[seconds(*layout) for layout in layouts] for _ in range(3)], axis=0)
        for (ranks, threads), step in zip(layouts, times):
            print(f"{ranks} × {threads} threads: {step * 1e3:.1f} ms a step, {times[0] / step:.2f}×")
