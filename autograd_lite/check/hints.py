"""Recognising the common mistakes from the shape of the error."""

from functools import cached_property

import numpy as np

from ..arrays import Array
from ..core import value_of
from .point import STRETCH
from .search import Fault
from .slope import step_at
from .vectors import flat, largest, pieces


def hint_for(fault: Fault) -> str | None:
    if fault.measured[fault.worst].sides is not None:
        return "at a kink the gradient must be finite, and lie between the slopes on the two sides"
    error = Error(fault)
    sure = error.not_finite() or error.upstream_misused() or error.conjugated()
    sure = sure or error.transposed() or error.one_term()
    hints = [sure] if sure else [error.in_proportion(), error.one_sided(), error.suspected_sum()]
    return "; ".join(hint for hint in hints if hint) or None


class Error:
    """The elements that were measured. Each method gives a hint if they show its pattern."""

    def __init__(self, fault: Fault) -> None:
        self.fault, self.prober, self.point = fault, fault.prober, fault.prober.point
        judged = {i: c for i, c in fault.measured.items() if c.reading.trouble is None}
        self.indices = np.array(list(judged))
        v = self.prober.own[self.indices]
        self.claimed = self.prober.claim[self.indices]
        self.measured = np.array([c.reading.slope for c in judged.values()]) / v
        self.tolerance = np.array([c.reading.uncertainty for c in judged.values()]) / abs(v)
        self.wrong = np.array([c.differs for c in judged.values()])
        self.telling = self.wrong | (abs(self.measured) > self.tolerance)  # 0 fits any pattern
        self.shape = self.point.values[self.prober.position].shape

    def fits(self, values: Array, among: Array = ...) -> bool:
        """Whether `values` are the measured gradient."""
        return bool(np.all((abs(values - self.measured) <= self.tolerance + 1e-5 * abs(values))[among]))

    def not_finite(self) -> str | None:
        if np.isfinite(self.claimed[self.wrong]).all():
            return None
        return (
            "the gradient is NaN or infinite where the function is smooth: look for 0/0, 0*inf or an overflow"
        )

    def upstream_misused(self) -> str | None:
        claimed = self.claimed[self.wrong]
        other = self.point.pull(STRETCH * self.prober.weights)[self.prober.position][self.indices[self.wrong]]
        if np.allclose(other, STRETCH * claimed, 1e-3, 1e-5 * largest(claimed)):
            return None
        if np.allclose(other, claimed, 1e-6, 0):
            return "the upstream gradient g is ignored: multiply by it"
        return "the gradient is not linear in the upstream gradient g: a term lacks g, or g is clipped"

    def conjugated(self) -> str | None:
        """The rule is right but for the convention: it carries the conjugates of the gradients."""
        x = self.point.subject.inputs[self.prober.position].value
        if not any(map(np.iscomplexobj, [x, *self.point.outputs])):
            return None
        weights = flat([g.conj() for g in pieces(self.prober.weights, self.point.outputs)])
        (claim,) = pieces(self.point.pull(weights)[self.prober.position], [x])
        if not self.fits(flat([claim.conj()])[self.indices]):
            return None
        return "a conjugate is missing: the gradient is dL/dRe(z) + i dL/dIm(z), so g multiplies conj(f'(z))"

    def transposed(self) -> str | None:
        claim = self.prober.claim.reshape(self.shape)
        if claim.ndim > 1:
            swapped = (*self.shape[:-2], self.shape[-1], self.shape[-2])
            for candidate in (claim.mT, claim.T, claim.reshape(swapped).mT):
                if self.fits(candidate.ravel()[self.indices]):
                    return "the gradient is transposed"
        if claim.size > 1 and claim.size == self.point.y.size:
            # A transposed Jacobian pushes g forward instead of pulling it back.
            step = step_at(self.fault.measured[self.fault.worst].reading.level - 2) * largest(self.prober.own)
            ahead, behind = (
                self.prober.change(np.arange(claim.size), t * self.prober.weights) for t in (step, -step)
            )
            misfit = abs((ahead - behind) / (2 * step) - claim.ravel())
            if misfit.max() < 1e-3 * largest(self.claimed - self.measured):
                return "the Jacobian is transposed"
        return None

    @cached_property
    def columns(self) -> list[tuple[float, Array]]:
        """For a few wrong elements, the claim and what each result should have added to it."""
        return [
            (self.prober.claim[i], self.prober.weights * self.prober.column(np.array([i]), reading))
            for i, reading in ((i, self.fault.measured[i].reading) for i in self.fault.wrong[:4])
        ]

    def one_term(self) -> str | None:
        """An element that was used several times got the gradient of one use only."""
        for claim, terms in self.columns:
            if np.count_nonzero(terms) < 2 or not claim or not np.isclose(terms, claim, 1e-4, 0).any():
                return None
        if self.point.y.size == self.prober.x.size and all(terms.all() for _, terms in self.columns):
            return "only one result's share is counted, as if the Jacobian were diagonal"
        shapes = [y.shape for y in self.point.outputs]
        if self.wrong[self.telling].all() and not self.repeated() and any(map(self.spreads_to, shapes)):
            return "a sum over a broadcast axis is missing: only one of an element's uses is counted"
        return "a repeated index is overwritten, so only one of its uses is counted: add up with np.add.at"

    def in_proportion(self) -> str | None:
        if not self.claimed[self.wrong].any():
            return "the gradient is 0 where the function does change"
        worst = list(self.indices).index(self.fault.worst)
        factor = self.claimed[worst] / self.measured[worst]
        if abs(self.measured[worst]) <= self.tolerance[worst]:
            return "the gradient is not 0 where the function is flat"
        if self.fits(-self.claimed, self.wrong):
            return "the sign is flipped"
        everywhere = self.wrong[self.telling].all() and (self.fault.complete or self.wrong.sum() > 4)
        if (everywhere or self.wrong.sum() > 2) and factor and self.fits(self.claimed / factor, self.wrong):
            return f"a constant factor: the gradient is {factor:.7g} times what it should be"
        return None

    def one_sided(self) -> str | None:
        x = self.prober.x[self.indices]
        for side, chosen in {"x < 0": x < 0, "x > 0": x > 0, "x == 0": x == 0}.items():
            matches = np.array_equal(chosen[self.telling], self.wrong[self.telling])
            if matches and not chosen.all() and self.wrong.sum() < self.indices.size:
                return f"it is wrong only where {side}"
        return None

    def suspected_sum(self) -> str | None:
        """A scalar result hides the separate uses, but the other arguments may give them away."""
        if self.point.y.size > 1:
            return None
        if self.repeated():
            return "it is wrong only at repeated indices, which may be overwritten: add up with np.add.at"
        if (
            self.wrong.size > 1
            and self.wrong.all()
            and any(self.spreads_to(x.shape) for x in self.point.values)
        ):
            return "if this argument is broadcast, a sum over the broadcast axis may be missing"
        return None

    def repeated(self) -> bool:
        """Whether an integer argument repeats the rows that are wrong."""
        rows = np.unravel_index(self.indices[self.wrong], self.shape or (1,))[0]
        for item in map(value_of, self.point.subject.constants):
            if isinstance(item, np.ndarray) and item.dtype.kind in "iu":
                values, counts = np.unique(item, return_counts=True)
                if np.isin(rows, values[counts > 1]).all():
                    return True
        return False

    def spreads_to(self, shape: tuple[int, ...]) -> bool:
        fits = all(n in (1, m) for n, m in zip(self.shape[::-1], shape[::-1]))
        return fits and len(shape) >= len(self.shape) and np.prod(shape) > np.prod(self.shape)
