"""Property-based gradient tests: Hypothesis draws the inputs, and shrinks a failure to a minimal one."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array
from .check import GradientError, Report, gradcheck
from .core import JointOp, Op
from .extras import require
from .nn.module import Module

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["GradientError", "arguments", "arrays", "check_gradients", "elements", "shapes"]

Domain = tuple[float | None, float | None]
Shape = tuple[int, ...]

# Each gives the same values in another memory layout, and is written as it is shown to the user.
LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "{}": lambda x: x,
    "np.asfortranarray({})": np.asfortranarray,
    "np.flip(np.flip({}).copy())": lambda x: np.flip(np.flip(x).copy()),
    "np.repeat({}, 2, -1)[..., ::2]": lambda x: np.repeat(x, 2, -1)[..., ::2],
}


def check_gradients(
    f: Callable[..., Any],
    signature: str | None = None,
    domain: Domain | Sequence[Domain | None] | None = None,
    vjp: Callable[..., Any] | None = None,
    order: int = 1,
    *,
    dtype: DTypeLike | Sequence[DTypeLike] = float,
    rtol: float | None = None,
    max_examples: int = 100,
) -> Report:
    """Run `gradcheck` on many drawn inputs. Return the total counts, or raise GradientError.

    `signature` is a gufunc signature such as "(m,k),(k,n)->(m,n)"; without one the arguments broadcast
    together. `domain` is `(low, high)`, or one such pair for each argument. `dtype` is `float` or `complex`,
    or one for each argument; a domain bounds both parts of a complex number.
    """
    hypothesis = require("hypothesis", "testing")
    strategy = arguments(signature or arity(f, domain, dtype), domain, dtype)
    total, reasons = Report(order=order), Counter[str]()
    failures: list[tuple[Report, tuple[Array, ...]]] = []
    unjudged: list[Report] = []

    settings = hypothesis.settings(
        max_examples=max_examples,
        backend="hypothesis",
        derandomize=False,  # the seed below does that, whatever the command line says
        verbosity=hypothesis.Verbosity.quiet,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )

    def search(args: tuple[Array, ...]) -> None:
        try:
            report = gradcheck(f, *args, vjp=vjp, order=order, rtol=rtol)
        except GradientError as error:
            report = error.report
        if report.wrong or report.argument is not None:
            failures.append((report, args))
            raise GradientError(report)
        if not report:
            unjudged.append(report)
        total.checked += report.checked
        total.evaluations += report.evaluations
        reasons.update(report.reasons)

    def run() -> None:
        hypothesis.seed(0)(settings(hypothesis.given(strategy)(search)))()

    try:
        if hypothesis.currently_in_test_context():  # Hypothesis runs one search on a thread
            with ThreadPoolExecutor(1) as pool:
                pool.submit(copy_context().run, run).result()
        else:
            run()
    except GradientError:
        report, args = failures[-1]  # Hypothesis ends by running the smallest again
        report.details += ["smallest input found:", f"  args = [{', '.join(map(source, args))}]"]
        raise GradientError(report) from None
    # Randomness can be hidden at some inputs, as dropout is at 0, so one sighting is enough.
    random = [report for report in unjudged if not report.evaluations]
    if random or not total.checked:
        raise GradientError((random or unjudged)[-1])
    total.reasons = dict(reasons)
    return total


def arguments(
    signature: str | int,
    domain: Domain | Sequence[Domain | None] | None = None,
    dtype: DTypeLike | Sequence[DTypeLike] = float,
) -> SearchStrategy[tuple[Array, ...]]:
    """Tuples of arrays that fit a gufunc signature, or that many arrays that broadcast together."""
    st = require("hypothesis.strategies", "testing")
    count = signature if isinstance(signature, int) else signature.partition("->")[0].count("(")
    domains: Sequence[Any] = domain if domain is not None and one_each(domain) else [domain] * count
    if len(domains) != count:
        raise ValueError(f"domain has {len(domains)} pairs, but there are {count} arguments")
    dtypes: Sequence[Any] = dtype if isinstance(dtype, (list, tuple)) else [dtype] * count
    if len(dtypes) != count or any(np.dtype(each).kind not in "fc" for each in dtypes):
        raise ValueError(f"dtype must be float or complex, or one of those for each of {count} arguments")
    for pair in domains:
        bounds(pair)
    return shapes(signature).flatmap(lambda drawn: st.tuples(*map(arrays, drawn, domains, dtypes)))


def shapes(signature: str | int) -> SearchStrategy[tuple[Shape, ...]]:
    """Small shapes for a gufunc signature, or that many shapes that broadcast together."""
    st, numpy = require("hypothesis.strategies", "testing"), require("hypothesis.extra.numpy", "testing")
    if isinstance(signature, str):
        # The signature is the whole shape: a function written for matrices need not take stacks of them.
        inputs = "".join(signature.split()).partition("->")[0]
        drawn = numpy.mutually_broadcastable_shapes(signature=f"{inputs}->()", max_dims=0, max_side=4)
        return cast("SearchStrategy[tuple[Shape, ...]]", drawn.map(lambda found: found.input_shapes))

    def parts_of(whole: Shape) -> Any:
        sides = st.tuples(*(st.sampled_from([side, 1]) for side in whole))
        reduced = st.builds(lambda kept, start: kept[start:], sides, st.integers(0, len(whole)))
        return st.tuples(*[st.just(whole) | reduced if signature > 1 else st.just(whole)] * signature)

    wholes = numpy.array_shapes(min_dims=0, max_dims=3, max_side=3)
    return cast("SearchStrategy[tuple[Shape, ...]]", wholes.flatmap(parts_of))


def arrays(shape: Shape, domain: Domain | None = None, dtype: DTypeLike = float) -> SearchStrategy[Array]:
    """Float64 or complex128 arrays of `elements(domain)`, in C, Fortran, reversed and strided layouts."""
    st = require("hypothesis.strategies", "testing")
    size = math.prod(shape)
    element, wide = elements(domain), np.promote_types(dtype, np.float64)
    values = st.lists(
        st.builds(complex, element, element) if wide.kind == "c" else element, min_size=size, max_size=size
    )
    layouts = st.sampled_from(list(LAYOUTS.values())[: len(LAYOUTS) if size > 1 else 1])
    strategy: SearchStrategy[Array] = st.builds(
        lambda items, layout: layout(np.array(items, wide).reshape(shape)), values, layouts
    )
    return strategy


def elements(domain: Domain | None = None) -> SearchStrategy[float]:
    """Numbers strictly inside `domain`: round ones, which tie and hit kinks, and others of many sizes."""
    st = require("hypothesis.strategies", "testing")
    low, high = bounds(domain)
    # An unbounded side reaches 10 past the other bound or 0, and now and then much further.
    start = low if math.isfinite(low) else min(high, 0) - max(10, abs(min(high, 0)))
    stop = high if math.isfinite(high) else max(low, 0) + max(10, abs(max(low, 0)))
    round_ones = [x for x in (1.0, 2.0, 0.0, -1.0, 3.0, -2.0, 0.5, -0.5) if low < x < high]
    scaled = [sign * 1.5 * 10.0**power for power in (-1, 1, -2, 2, -4, -6) for sign in (1, -1)]
    fractions = st.integers(1, 9999).map(lambda k: start * (1 - k / 10000) + stop * (k / 10000))
    even = fractions.map(lambda x: short if low < (short := float(f"{x:.6g}")) < high else x)
    choices = [round_ones, [x for x in scaled if low < x < high]]
    strategy: SearchStrategy[float] = st.one_of(*(st.sampled_from(xs) for xs in choices if xs), even)
    return strategy


def bounds(domain: Domain | None) -> tuple[float, float]:
    low, high = (None, None) if domain is None else domain
    low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    if not low < high:
        raise ValueError(f"a domain is (low, high) with low < high, not {domain}")
    return low, high


def one_each(domain: Sequence[Any]) -> bool:
    return any(isinstance(item, (tuple, list)) for item in domain)


def arity(f: Callable[..., Any], domain: Sequence[Any] | None, dtype: Any) -> int:
    """How many arrays `f` takes."""
    f = inspect.unwrap(f)
    if isinstance(dtype, (list, tuple)):
        return len(dtype)
    if domain is not None and one_each(domain):
        return len(domain)
    if isinstance(f, np.ufunc):
        return f.nin
    if isinstance(f, Op) and not isinstance(f, JointOp):
        return len(f.rules)
    parameters = inspect.signature(f.forward if isinstance(f, Module) else f).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if not positional:
        raise TypeError("cannot tell how many arguments f takes: pass signature=, or one domain for each")
    return max(1, sum(p.default is p.empty for p in positional))


def source(x: Array) -> str:
    """Code that makes `x` again, with its layout."""
    plain = np.array(x, order="C")
    layout = next(code for code, arrange in LAYOUTS.items() if arrange(plain).strides == x.strides)
    return layout.format(f"np.array({x.tolist()})")
