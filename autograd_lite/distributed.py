"""Synchronous data-parallel training on MPI. Every rank runs the same script, started by `mpiexec`."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import data, storage
from .arrays import Array
from .extras import require
from .nn import Module
from .randomness import generator


class DataParallel:
    """Keeps one model the same on every rank. Creating it copies rank 0's state to the others."""

    def __init__(self, model: Module) -> None:
        self.model = model
        self.world = require("mpi4py.MPI", "mpi").COMM_WORLD
        self.rank: int = self.world.rank
        self.size: int = self.world.size
        self._shares: list[int] = []  # each rank's rows of a full batch
        if self.size > 1:
            sys.excepthook = self._aborting(sys.excepthook)
            threading.excepthook = self._aborting(threading.excepthook)
        model.load_state_dict(self.world.bcast(model.state_dict() if self.rank == 0 else None))

    def _aborting(self, report: Callable[..., object]) -> Callable[..., None]:
        """Otherwise the other ranks would wait for ever for one that has failed."""

        def abort(*exception: Any) -> None:
            try:
                report(*exception)
                sys.stderr.flush()
            finally:
                if getattr(exception[0], "exc_type", None) is not SystemExit:  # a thread may end so
                    time.sleep(0.5)  # mpiexec drops whatever output it has not yet passed on
                    self.world.Abort(1)

        return abort

    def batches(self, *arrays: Any, **options: Any) -> data.batches:
        """`ag.batches`, for this rank's shard of each batch. `batch_size` counts the rows on all ranks."""
        shards = Shards(self, *arrays, **options)
        if not self._shares:
            each, rest = divmod(shards.batch_size, self.size)
            self._shares = [each + (rank < rest) for rank in range(self.size)]
        return shards

    def _shard(self, rows: Array) -> Array:
        """This rank's rows of a batch.

        All batches are cut in the same proportions, so a rank's weight in the average never changes,
        however batches are fetched ahead or accumulated. One that cannot be cut so goes whole to every rank.
        """
        sizes, left_over = zip(*[divmod(share * len(rows), sum(self._shares)) for share in self._shares])
        if any(left_over) or not sizes[self.rank]:  # a rank with no share still has to take the step
            return rows
        return np.split(rows, np.cumsum(sizes))[self.rank]

    def average_gradients(self, samples: float | None = None) -> None:
        """Turn each rank's gradient of a mean loss into the gradient of the mean over all ranks.

        `samples` is what this rank's mean divided by. By default it is the rank's share of the rows.
        """
        share = self._shares[self.rank] if self._shares else None
        if (weight := share if samples is None or share == 0 else float(samples)) is None:
            raise ValueError("pass samples=, the size of this rank's batch, or draw it from .batches()")
        params = [p for p in self.model.parameters() if p.requires_grad]
        ends = list(accumulate((p.size for p in params), initial=0))
        # One message: the weighted gradients, whether each one exists, and the weight.
        local = np.zeros(ends[-1] + len(params) + 1, np.result_type(np.float32, *{p.dtype for p in params}))
        for position, (p, (start, stop)) in enumerate(zip(params, pairwise(ends))):
            if p.grad is not None and weight:
                np.multiply(p.grad.ravel(), weight, out=local[start:stop], dtype=local.dtype)
                local[ends[-1] + position] = 1
        local[-1] = weight
        total = np.empty_like(local)
        self.world.Allreduce(local, total)
        for p, (start, stop), exists in zip(params, pairwise(ends), total[ends[-1] :]):
            part = total[start:stop] if p.dtype.kind == "c" else total[start:stop].real
            p.grad = (part / total[-1].real).reshape(p.shape) if exists else None

    def save(self, path: storage.Path, /, **items: Any) -> None:
        """`ag.save` on rank 0. Call it on every rank: it returns once the file is whole."""
        if self.rank == 0:
            storage.save(path, **items)
        self.world.Barrier()


class Shards(data.batches):
    """One rank's part of each batch. Every rank must start each epoch, as they then agree on its order."""

    def __init__(self, parallel: DataParallel, *arrays: Any, **options: Any) -> None:
        super().__init__(*arrays, **options)
        self.parallel = parallel

    def rows(self) -> Iterator[Array]:
        stream: Any = generator().bit_generator
        lengths, states = zip(*self.parallel.world.allgather((len(self.sources[0]), stream.state)))
        if len(set(lengths)) > 1:
            raise ValueError(f"every rank must pass the whole data set, but they have {lengths} rows")
        stream.state = states[0]  # one order for all
        epoch = super().rows()
        if self.parallel.rank:  # Then different dropout masks. Rank 0's stream stays that of one process.
            stream.state = stream.jumped(self.parallel.rank).state
        return map(self.parallel._shard, epoch)
