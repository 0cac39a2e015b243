"""Synchronous data-parallel training on MPI. Every rank runs the same script, started by `mpiexec`."""

import sys
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import data, storage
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
        self._samples: float | None = None
        if self.size > 1:
            self._abort_on_exceptions()
        model.load_state_dict(self.world.bcast(model.state_dict() if self.rank == 0 else None))

    def _abort_on_exceptions(self) -> None:
        """Otherwise the other ranks would wait for ever for one that has failed."""
        report = sys.excepthook

        def abort(*exception: Any) -> None:
            try:
                report(*exception)
                sys.stderr.flush()
            finally:
                self.world.Abort(1)

        sys.excepthook = abort

    def batches(
        self, *arrays: Any, batch_size: int, shuffle: bool = False, drop_last: bool = False
    ) -> Iterator[tuple[Any, ...]]:
        """This rank's shard of each batch of one epoch. `batch_size` counts the rows on all ranks."""
        epoch = data.batches(*arrays, batch_size=batch_size, shuffle=shuffle, drop_last=drop_last)
        stream: Any = generator().bit_generator
        lengths, states = zip(*self.world.allgather((len(epoch.arrays[0]), stream.state)))
        if len(set(lengths)) > 1:
            raise ValueError(f"every rank must pass the whole data set, but they have {lengths} rows")
        stream.state = states[0]  # one order for all
        order = epoch.rows()
        stream.state = stream.jumped(self.rank).state  # then different dropout masks
        for rows in order:
            shard = np.array_split(rows, self.size)[self.rank]
            self._samples = len(shard)
            # A rank with no rows still has to take the step, so it works on rows that will not count.
            yield tuple(array[shard if len(shard) else rows] for array in epoch.arrays)

    def average_gradients(self, samples: float | None = None) -> None:
        """Turn each rank's gradient of a mean loss into the gradient of the mean over all ranks.

        `samples` is what this rank's mean divided by. By default it is the rows of the latest shard.
        """
        if samples is None and self._samples is None:
            raise ValueError("pass samples=, the size of this rank's batch, or draw it from .batches()")
        weight = self._samples if samples is None or self._samples == 0 else samples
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
            p.grad = (total[start:stop] / total[-1]).reshape(p.shape) if exists else None

    def save(self, path: storage.Path, /, **items: Any) -> None:
        """`ag.save` on rank 0. Call it on every rank: it returns once the file is whole."""
        if self.rank == 0:
            storage.save(path, **items)
        self.world.Barrier()
