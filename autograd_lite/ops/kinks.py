"""Second derivatives where a length is 0.

A smooth function f of `n = norm(x)`, such as `n * n` or `cos(n)`, has the gradient f'(n) x / n, which near
0 is f''(0) x. The chain rule loses that term at the kink. So a rule adds `bend(...)`, which is 0 and has
the missing derivative. f''(0) is found only when it is needed, by differentiating the gradient f'(n).
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

import numpy as np

from ..arrays import Array, node_of, within
from ..core import Op, Tensor, as_tensor, interpreter, recording, value_of
from ..passes import Sweeps


class Kinks:
    """The lengths that one pass found at 0. They are probed together, or a loop would be quadratic."""

    def __init__(self) -> None:
        self.lengths: list[Array] = []
        self.positions: dict[object, int] = {}
        self.slopes: list[Tensor] = []
        self.rates: dict[bool, list[Array]] = {}  # f''(0) for each, as recorded or not

    def rate(self, position: int) -> Array:
        record = bool(recording.get())
        if record not in self.rates:
            self.rates[record] = [0.0] * len(self.lengths)
            total: Array = within(recording, True, sum, self.slopes)
            sweep = Sweeps([total], self.lengths)
            for _ in self.lengths:  # a length of lengths needs the outer one's rate first
                found = within(KINKS, None, sweep, [total.dtype.type(1)], record)
                rates = [
                    np.where((n == 0) & np.isfinite(rate), rate, 0) for n, rate in zip(self.lengths, found)
                ]
                rates, self.rates[record] = self.rates[record], rates
                if all(np.all(value_of(a) == value_of(b)) for a, b in zip(rates, self.rates[record])):
                    break
        return self.rates[record][position]


KINKS: ContextVar[Kinks | None] = ContextVar("kinks", default=None)  # each pass has a context of its own


def bend_rule(g: Array, out: None, x: Array, kinks: Kinks, position: int, shape: tuple[int, ...]) -> Array:
    rate = kinks.rate(position)
    rate = as_tensor(rate) if isinstance(g, Tensor) else value_of(rate)
    return g * (rate.reshape(shape) if np.ndim(rate) else rate)


bent = Op("bend", lambda x, **params: np.zeros_like(x), bend_rule, reads_out=False, reads_args=False)


def with_bend(grad: Array, g: Array, length: Array, x: Array, shape: tuple[int, ...]) -> Any:
    """`grad`, which `x` gets from `g`, the gradient of its `length`. `shape` aligns that with `x`."""
    if node_of(g) is None or not recording.get() or not (zero := length == 0).any():
        return grad
    if (kinks := KINKS.get()) is None:
        KINKS.set(kinks := Kinks())
    interpreter.get().wrote(None)  # the rule holds on to this very graph, so no program can repeat it
    position = kinks.positions.setdefault(node_of(length), len(kinks.lengths))
    if position == len(kinks.lengths):  # each operand of `hypot` comes here with the same length
        kinks.lengths.append(length)
        kinks.slopes.append(np.where(zero, g, 0).sum())
    return grad + bent(np.broadcast_to(x, grad.shape), kinks=kinks, position=position, shape=shape)
