"""What the distributions share: SciPy's calling conventions, freezing, supports and invalid parameters."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.stats

from ..arrays import Array
from ..core import JointOp, as_tensor
from ..core.graph import holds_tensor
from ..ops.special import no_derivative

FLOAT64 = np.dtype(np.float64)


def doubles(*items: Any) -> list[Array]:
    """Each item as a tensor in float64, as in SciPy: a log density is a small sum of large terms."""
    return [as_tensor(item, FLOAT64) for item in items]


def method(function: Callable[..., Array]) -> Callable[..., Any]:
    """A method that is SciPy's own unless there is a tensor among its arguments."""

    @functools.wraps(function)
    def choose(self: "Distribution", *args: Any, **kwargs: Any) -> Any:
        if not holds_tensor((*args, *kwargs.values())):
            return getattr(self.original, function.__name__)(*args, **kwargs)
        return function(self, *args, **kwargs)

    return choose


class Proxy:
    """What it does not define is left to `original`, SciPy's own object."""

    original: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "original":
            raise AttributeError(name)
        return getattr(self.original, name)

    @property
    def random_state(self) -> Any:
        return self.original.random_state

    @random_state.setter
    def random_state(self, seed: Any) -> None:
        self.original.random_state = seed


class Distribution(Proxy):
    """Stands in for the distribution of scipy.stats with that name."""

    def __init__(self, name: str) -> None:
        self.original = getattr(scipy.stats, name)
        self.__doc__ = self.original.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> "Frozen":
        return Frozen(self, args, kwargs)


class Frozen(Proxy):
    """A distribution with its parameters given."""

    def __init__(self, dist: Distribution, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    @functools.cached_property
    def original(self) -> Any:
        """Made on first use, since SciPy takes longer to freeze a distribution than to evaluate it."""
        return self.dist.original(*self.args, **self.kwds)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(type(self.dist), name):
            return super().__getattr__(name)

        def call(*points: Any, **named: Any) -> Any:
            if not holds_tensor((*points, *named.values(), *self.args, *self.kwds.values())):
                return getattr(self.original, name)(*points, **named)
            parameters = {key: item for key, item in self.kwds.items() if key != "seed"}
            return getattr(self.dist, name)(*points, *named.values(), *self.args, **parameters)

        return call


class Univariate(Distribution):
    """Its methods take a point, the shapes, and then the placement."""

    placement: ClassVar[dict[str, float]]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        shapes = [inspect.Parameter(name, kind) for name in (self.shapes or "").replace(",", " ").split()]
        rest = [inspect.Parameter(name, kind, default=item) for name, item in self.placement.items()]
        self.signature, self.count = inspect.Signature(shapes + rest), len(shapes)

    def parameters(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The shapes, and as much of the placement as was given."""
        if not kwargs and 0 <= len(args) - self.count <= len(self.placement):
            return args
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args


@np.errstate(divide="ignore")
def log_share(share: Array, rest: Array) -> Array:
    """`log(share)`, from whichever of `share` and `rest = 1 - share` has the digits."""
    small = share < 0.5
    return np.where(small, np.log(np.where(small, share, 1)), np.log1p(-np.where(small, 0, rest)))


def lowest(x: Array) -> Array:
    return np.minimum.reduce(x, None, initial=np.inf) if x.ndim else x


def all_finite(x: Array) -> bool:
    return math.isfinite(np.add.reduce(x, None))


def where_possible(log: Array, gradient: Array) -> Array:
    """An impossible point stays impossible as the parameters move, so it adds nothing to a gradient."""
    return np.where(log == -np.inf, 0, gradient)


class Continuous(Univariate):
    """A subclass gives the formulas of the standard form. They need hold only inside the support.

    The scale and every shape must be positive. Where one is not, the result is NaN, as in SciPy.
    """

    placement: ClassVar = {"loc": 0.0, "scale": 1.0}
    bounds = (-np.inf, np.inf)

    def standard_logpdf(self, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def score(self, z: Array, *shapes: Array) -> Array:
        """The derivative of `standard_logpdf` in `z`."""
        raise NotImplementedError

    def shape_score(self, position: int, z: Array, *shapes: Array) -> Array:
        """Its derivative in one of the shapes."""
        raise NotImplementedError

    def standard_cdf(self, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def standard_sf(self, z: Array, *shapes: Array) -> Array:
        """The formula for a symmetric distribution."""
        return self.standard_cdf(-z, *shapes)

    def standard_logcdf(self, z: Array, *shapes: Array) -> Array:
        return log_share(self.standard_cdf(z, *shapes), self.standard_sf(z, *shapes))

    def standard_logsf(self, z: Array, *shapes: Array) -> Array:
        return log_share(self.standard_sf(z, *shapes), self.standard_cdf(z, *shapes))

    def operands(self, x: Array, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Array]:
        """`x`, the shapes, `loc` and `scale`."""
        given = self.parameters(args, kwargs)
        return doubles(x, *given, *(0.0, 1.0)[len(given) - self.count :])

    @method
    def logpdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return log_density(*self.operands(x, args, kwargs), dist=self)

    @method
    def pdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return density(self.logpdf(x, *args, **kwargs))

    @np.errstate(all="ignore")
    def tail(self, formula: Callable[..., Array], ends: tuple[float, float], *call: Any) -> Array:
        """`formula` inside the support, and `ends` below and above it."""
        x, *shapes, loc, scale = self.operands(*call)
        valid = functools.reduce(np.logical_and, [item > 0 for item in (scale, *shapes)])
        y, scale = x - loc, np.where(valid, scale, np.nan)
        below, above = (
            (y <= self.bounds[0]) & valid,
            (y >= (scale if self.bounds[1] == 1 else np.inf)) & valid,
        )
        inside = formula(np.where(below | above, scale / 2, y) / scale, *shapes)
        return np.where(below, ends[0], np.where(above, ends[1], inside))

    @method
    def cdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self.tail(self.standard_cdf, (0, 1), x, args, kwargs)

    @method
    def sf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self.tail(self.standard_sf, (1, 0), x, args, kwargs)

    @method
    def logcdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self.tail(self.standard_logcdf, (-np.inf, 0), x, args, kwargs)

    @method
    def logsf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self.tail(self.standard_logsf, (0, -np.inf), x, args, kwargs)


def density(log: Array) -> Array:
    return where_possible(log, np.exp(log))


@np.errstate(all="ignore")
def log_density_forward(*operands: Array, dist: Continuous) -> Array:
    """The formula, which is several times as quick as SciPy. Edges and invalid parameters go to SciPy."""
    x, *shapes, loc, scale = operands
    z, (low, high) = (x - loc) / scale, dist.bounds
    out = dist.standard_logpdf(z, *shapes) - np.log(scale)
    inside = (low < 0 or lowest(z) >= 0) and (high > 1 or lowest(1 - z) >= 0)
    ordinary = inside and all_finite(out) and all(lowest(shape) > 0 for shape in shapes)
    return out if ordinary else dist.original.logpdf(*operands)


def log_density_rule(g: Array, out: Array, wanted: Sequence[Any], *operands: Array, dist: Continuous) -> Any:
    x, *shapes, loc, scale = operands
    z, of_x, of_loc, of_scale = (x - loc) / scale, None, None, None
    if wanted[0] or wanted[-2] or wanted[-1]:
        per_unit = g / -scale
        of_loc = per_unit * dist.score(z, *shapes)
        of_x = -of_loc if wanted[0] else None
        of_scale = of_loc * z + per_unit if wanted[-1] else None
    of_shapes = [g * dist.shape_score(i, z, *shapes) if want else None for i, want in enumerate(wanted[1:-2])]
    grads = of_x, *of_shapes, of_loc, of_scale
    return (
        grads if dist.bounds[0] < 0 else [want and where_possible(out, x) for want, x in zip(wanted, grads)]
    )


log_density = JointOp("logpdf", log_density_forward, log_density_rule, elementwise=True)


class Discrete(Univariate):
    """A distribution of the whole numbers from 0, with a derivative in its last shape: the rate."""

    placement: ClassVar = {"loc": 0.0}

    def standard_logpmf(self, k: Array, *shapes: Array) -> Array:
        """On arrays of whole numbers from 0. It need not be finite at the edges."""
        raise NotImplementedError

    def score(self, k: Array, *shapes: Array) -> Array:
        """The derivative of `standard_logpmf` in the rate."""
        raise NotImplementedError

    def flow(self, k: Array, *shapes: Array) -> Array:
        """How fast probability moves from `k` to `k + 1` as the rate grows."""
        raise NotImplementedError

    def operands(self, k: Array, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Array]:
        """`k - loc`, and the shapes."""
        k, *given = doubles(k, *self.parameters(args, kwargs))
        return [k - given.pop() if len(given) > self.count else k, *given]

    @method
    def logpmf(self, k: Array, *args: Any, **kwargs: Any) -> Array:
        return mass(*self.operands(k, args, kwargs), dist=self, name="logpmf")

    @method
    def pmf(self, k: Array, *args: Any, **kwargs: Any) -> Array:
        return mass(*self.operands(k, args, kwargs), dist=self, name="pmf")

    @method
    def cdf(self, k: Array, *args: Any, **kwargs: Any) -> Array:
        return mass(*self.operands(k, args, kwargs), dist=self, name="cdf")

    @method
    def sf(self, k: Array, *args: Any, **kwargs: Any) -> Array:
        return mass(*self.operands(k, args, kwargs), dist=self, name="sf")

    @method
    def logcdf(self, k: Array, *args: Any, **kwargs: Any) -> Array:
        return log_share(self.cdf(k, *args, **kwargs), self.sf(k, *args, **kwargs))

    @method
    def logsf(self, k: Array, *args: Any, **kwargs: Any) -> Array:
        return log_share(self.sf(k, *args, **kwargs), self.cdf(k, *args, **kwargs))


@np.errstate(all="ignore")
def mass_forward(k: Array, *shapes: Array, dist: Discrete, name: str) -> Array:
    """As for a density, the quick formula serves all but the edges."""
    whole = name == "logpmf" and not np.count_nonzero(np.floor(abs(k)) != k)
    if whole and all_finite(out := dist.standard_logpmf(k, *shapes)):
        return out
    return getattr(dist.original, name)(k, *shapes)


def mass_rule(
    g: Array, out: Array, wanted: Sequence[Any], k: Array, *shapes: Array, dist: Discrete, name: str
) -> Any:
    if any(wanted[:-1]):
        no_derivative(f"the counts of {dist.name}")(g)
    if name == "logpmf":
        slope = where_possible(out, dist.score(k, *shapes))
    elif name == "pmf":
        slope = dist.flow(k - 1, *shapes) - dist.flow(k, *shapes)
    else:
        slope = dist.flow(np.where(k == np.inf, -1, np.floor(k)), *shapes) * (1 if name == "sf" else -1)
    return *[None] * len(shapes), g * slope


mass = JointOp("pmf", mass_forward, mass_rule, elementwise=True)
