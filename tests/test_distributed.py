"""Real MPI ranks. Each runs this file as a script."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.distributed import DataParallel
from autograd_lite.nn import functional as F

MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
)


def build():
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)).astype(np.float64)
    model.unused = nn.Parameter(np.ones(2))
    return model


def train(model, batches, average):
    optimizer, data = optim.AdamW(model.parameters(), lr=0.01), np.random.default_rng(0).normal(size=(24, 4))
    # Shards of 4 and 3 rows, and a last batch that cannot be cut in that proportion.
    epoch = batches(data, np.arange(24) % 3, batch_size=7, shuffle=True)
    other = batches(data[:17], np.arange(17) % 3, batch_size=8, shuffle=True)
    for _ in range(4):
        for fetched, accumulated in [(epoch, 1), (list(epoch), 1), (epoch, 2), (other, 3)]:
            for count, (x, y) in enumerate(fetched, 1):
                F.cross_entropy(model(x), y).backward()
                if count % accumulated == 0:
                    average()
                    optimizer.step()
                    optimizer.zero_grad()
    return [len(x) for x, _ in epoch]


def launch(folder, *arguments):
    pytest.importorskip("mpi4py")
    if MPIEXEC is None:
        pytest.skip("needs mpiexec")
    command = [MPIEXEC, "-n", "2", sys.executable, "-m", "tests.test_distributed", folder, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=120)


def test_two_ranks_match_one_process(tmp_path):
    result = launch(tmp_path)
    assert result.returncode == 0, result.stderr
    ag.manual_seed(0)
    train(expected := build(), ag.batches, lambda: None)
    for name in ("together", "rank0", "rank1"):
        ag.load(tmp_path / name, model=(model := build()))
        for ours, theirs in zip(model.parameters(), expected.parameters()):
            np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-11)


@pytest.mark.parametrize("where", ["main", "thread"])
def test_an_exception_on_one_rank_ends_the_job(tmp_path, where):
    result = launch(tmp_path, where)
    assert result.returncode != 0
    assert "rank 1 gave up" in result.stderr


def give_up():
    raise RuntimeError("rank 1 gave up")


if __name__ == "__main__":
    from mpi4py import MPI

    ag.manual_seed(MPI.COMM_WORLD.rank)
    parallel = DataParallel(build())
    if "main" in sys.argv and parallel.rank == 1:
        give_up()
    if "thread" in sys.argv and parallel.rank == 1:
        threading.Thread(target=give_up).start()
        threading.Event().wait()  # for what that thread was to deliver
    sizes = train(parallel.model, parallel.batches, parallel.average_gradients)
    assert sizes == [4 - parallel.rank] * 3 + [3]
    parallel.save(Path(sys.argv[1], "together"), model=parallel.model)
    ag.save(Path(sys.argv[1], f"rank{parallel.rank}"), model=parallel.model)
