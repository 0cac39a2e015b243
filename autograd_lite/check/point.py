"""A subject at the inputs it is checked at: its results, and the gradients claimed for them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .report import cannot_judge
from .subjects import Pullback, Subject
from .vectors import flat, from_parts, laid_out, largest, parts, pieces, scales, signed

EPSILON = float(np.finfo(np.float64).eps)
STRETCH = -1.7  # a pullback is linear: any other upstream gradient would do as well
BAND = 1e-5  # results this much smaller than the largest get an upstream gradient of their own


class Upstream(NamedTuple):
    """An upstream gradient, and for each input the flat gradient claimed for it, or None."""

    weights: Array
    claims: list[Array]
    rounding: list[Array]  # the claims' own error


class Point:
    """A subject at its given inputs, with flat results. From here down, all numbers are real."""

    def __init__(self, subject: Subject, rng: np.random.Generator, rtol: float = 0.0) -> None:
        self.subject, self.rng, self.rtol = subject, rng, rtol
        self.values = [parts(item.value) for item in subject.inputs]
        self.outputs, self.pullback = subject.linearize(self.given(self.values))
        self.evaluations = 1
        self.y = flat(self.outputs)
        self.finite = np.isfinite(self.y)
        # Both parts of a complex result are only as exact as its modulus.
        self.sizes = flat([abs(y) * (1 + 1j) if y.dtype.kind == "c" else abs(y) for y in self.outputs])
        self.sizes = np.where(np.isfinite(self.sizes), self.sizes, abs(self.y))
        self.precision = max(EPSILON, *(float(np.finfo(y.dtype).eps) / 4 for y in self.outputs))
        self.confirm_deterministic()

    def given(self, values: Sequence[Array]) -> list[Array]:
        """`values` as the subject takes them."""
        return [
            laid_out(from_parts(value, item.value), item.value) if item.value.dtype.kind == "c" else value
            for value, item in zip(values, self.subject.inputs)
        ]

    def confirm_deterministic(self) -> None:
        self.evaluations += 1
        again = flat(self.subject.evaluate(self.given(self.values)))
        if again.shape != self.y.shape or not (
            np.array_equal(again, self.y) or np.allclose(again, self.y, 8 * self.precision, 0, equal_nan=True)
        ):
            raise cannot_judge(
                "the function is not deterministic: two calls with the same arguments gave different results",
                "seed its random numbers inside the function, and let it keep no state between calls",
            )

    def moved(self, position: int, group: Array, offsets: Array, start: Sequence[Array] = ()) -> list[Array]:
        """The inputs, or else `start`, with `offsets` added to the elements `group` of one of them."""
        values = list(start or self.values)
        value = values[position].flatten()
        value[group] += offsets
        like = values[position]
        value = value.reshape(like.shape)
        values[position] = value if like.flags.c_contiguous else laid_out(value, like)
        return values

    def change(self, values: Sequence[Array]) -> Array:
        """How each finite result differs at `values`. NaN if they lie outside the domain."""
        self.evaluations += 1
        try:
            y = flat(self.subject.evaluate(self.given(values)))
        except MemoryError:
            raise
        except Exception:  # a function may reject an input in any way it likes
            y = None
        if y is None or y.shape != self.y.shape:
            return np.full(self.y.shape, np.nan)
        return np.subtract(y, self.y, out=np.zeros(y.shape), where=self.finite)

    def pull(self, weights: Array, pullback: Pullback | None = None) -> list[Array]:
        """The claimed gradients."""
        grads = (pullback or self.pullback)(pieces(weights, self.outputs))
        return [None if g is None else flat([np.asarray(g)]) for g in grads]

    def pull_at(self, weights: Array, values: Sequence[Array]) -> list[Array]:
        """The claimed gradients at other `values`. NaN if they lie outside the domain."""
        self.evaluations += 1
        try:
            return self.pull(weights, self.subject.linearize(self.given(values))[1])
        except MemoryError:
            raise
        except Exception:
            return [np.full(x.size, np.nan) for x in values]

    def upstreams(self) -> Iterator[Upstream]:
        """Upstream gradients that between them give every result a say. The first covers them all."""
        width = parts(self.outputs[0]).size // max(self.outputs[0].size, 1)  # 2 for a complex result
        weights = np.resize(signed(self.rng, width if self.subject.summed else self.y.size), self.y.size)
        weights *= self.finite & (self.subject.used is True or np.repeat(self.subject.used, width))
        yield from self.with_claims(weights)
        if self.y.size < 2 or self.subject.summed:
            return
        nudges = [1e-6 * signed(self.rng, x.shape) * scales(x) for x in self.values]
        ahead, behind = (
            self.change([np.asarray(x + sign * nudge) for x, nudge in zip(self.values, nudges)])
            for sign in (1, -1)
        )
        # Without the results that have a kink, the rest can be judged in bulk.
        rounding = 100 * self.precision * largest(self.y)
        smooth = abs(ahead + behind) <= 0.01 * abs(ahead - behind) + rounding
        if smooth.any() and np.count_nonzero(~smooth) > 16:
            yield from self.with_claims(weights * smooth)
        sizes = np.where(self.finite, self.sizes + 1e6 * np.nan_to_num(abs(ahead), posinf=0), 0)
        for _ in range(8):
            sizes = np.where(sizes < BAND * sizes.max(), sizes, 0)
            if not sizes.any():
                return
            yield from self.with_claims(weights * (sizes > 0))

    def with_claims(self, weights: Array) -> Iterator[Upstream]:
        """The claims for `weights`. A pullback that is not linear is checked from the other side too."""
        claims, stretched = self.pull(weights), self.pull(STRETCH * weights)
        doubled = cache(lambda: self.pull(-2 * weights))
        rounding: list[Array] = []
        linear = True
        for position, (claim, x) in enumerate(zip(claims, self.values)):
            if claim is None:
                rounding.append(None)
                continue
            difference = np.nan_to_num(abs(claim - stretched[position] / STRETCH), posinf=0)
            scale = scales(x).ravel()
            innocent = difference * scale <= 1e-5 * largest(claim * scale)
            if not innocent.all():  # doubling rounds nothing, so it tells cancellation from a fault
                innocent |= (doubled()[position] == -2 * claim) | (difference == 0)
            linear = linear and innocent.all()
            difference = np.where(innocent, difference, 0)
            dust = abs(claim) < 100 * difference
            if 2 * np.count_nonzero(dust) > dust.size:  # as for a bias before a norm: the rest agree by luck
                difference = np.maximum(difference, np.median(difference[dust]))
            rounding.append(difference)
        yield Upstream(weights, claims, rounding)
        if not linear:
            yield Upstream(STRETCH * weights, stretched, rounding)
