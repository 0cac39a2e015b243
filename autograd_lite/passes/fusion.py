"""The op that runs a kernel, and when `vmap` keeps it in place of its definition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .. import kernels
from ..arrays import within
from ..core import JointOp
from ..core.graph import Params
from .watch import clients

FOLD = 4  # a kernel pays sooner than usual, since each op of the definition would have to be traced
LOOP = 1 / 8  # a kernel that is called for each example must save eight times what one call costs


class Kernel(JointOp):
    """See `fused`, which sets these."""

    when: Callable[..., bool]
    samples: Callable[..., int] | None
    apart: bool

    def folds(
        self, mapped: Sequence[bool], wanted: Sequence[Any], args: Sequence[Any], params: Params
    ) -> int:
        """How many operands hold the samples, if a batch of examples is just more samples; or else 0."""
        count = self.samples(*args, **params) if self.samples else 0
        return 0 if any(mapped[count:]) or (any(wanted[count:]) and not self.apart) else count

    def suits_batch(self, args: Sequence[Any], params: Params, wanted: Sequence[Any] = ()) -> bool:
        """Whether the kernel, or its rule for what is `wanted`, pays on the batch that `args` stand for."""
        if self.samples is None:
            return False
        scale = 1.0
        for client in clients():
            if client.examples:
                mapped = list(map(client.varies, args))
                if wanted or any(mapped):
                    scale *= FOLD * client.examples if self.folds(mapped, wanted, args, params) else LOOP
        return within(kernels.scale, scale, partial(self.when, *args, **params))
