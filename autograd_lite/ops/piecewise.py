"""Elementwise ops with kinks, steps or choices. docs/conventions.md lists what each gives at its edges."""

from typing import Any

import numpy as np

from ..arrays import FUNCTIONS, Array, constant, deliver, follow, implements
from ..core import Op, Tensor, as_tensor, numeric_array
from ..core.backward import settled
from ..core.graph import holds_tensor
from ..kernels import large
from .arguments import floating
from .complex import from_parts
from .elementwise import as_divisor, elementwise, zero
from .plain import on_values

# Steps

for step in (np.ceil, np.floor, np.rint, np.spacing, np.trunc):
    elementwise(step, zero, selects=True)
FUNCTIONS[np.fix] = FUNCTIONS[np.trunc]
floor_divide = elementwise(np.floor_divide, zero, zero, selects=True)
heaviside = elementwise(np.heaviside, zero, lambda g, out, x, at_zero: g * (x == 0), selects=True)
rounded = Op("round", np.round, zero, elementwise=True, selects=True)
signs = Op("sign", np.sign, zero, elementwise=True, selects=True)


@implements(np.sign)
def sign(x: Array) -> Any:
    x = as_tensor(x)
    return x / as_divisor(abs(x)) if x.dtype.kind == "c" else signs(x)


@implements(np.round, np.around)
def round_(a: Array, decimals: int = 0) -> Any:
    return rounded(a, decimals=int(decimals))


# Straight between jumps

remainder = elementwise(
    np.remainder, lambda g, out, a, b: g, lambda g, out, a, b: -g * (constant(a) // constant(b))
)
fmod = elementwise(
    np.fmod,
    lambda g, out, a, b: g,
    lambda g, out, a, b: g * np.rint((constant(out) - constant(a)) / constant(b)),
)
copysign = elementwise(
    np.copysign,
    lambda g, out, a, b: g * (np.sign(constant(a)) * np.sign(constant(out))),
    zero,
    selects=True,
)
nextafter = elementwise(np.nextafter, lambda g, out, a, b: g, zero, selects=True)
fraction = Op("modf", lambda x: np.modf(x)[0], lambda g, out, x: g, elementwise=True)


@implements(np.divmod)
def divmod_(a: Array, b: Array) -> tuple[Array, Array]:
    return floor_divide(a, b), remainder(a, b)


@implements(np.modf)
def modf(x: Array) -> tuple[Array, Array]:
    return fraction(x), np.trunc(floating(x))


@implements(np.frexp)
def frexp(x: Array) -> tuple[Array, Array]:
    exponent = on_values(lambda x: np.frexp(x)[1])(x)
    return np.ldexp(x, -exponent), exponent


# Choices


def share(wins: Array, a: Array, b: Array, g: Array) -> Array:
    """`g` where this operand wins, and half of it at a tie."""
    tie, g = a == b, g * wins
    return np.where(tie, 0.5 * g, g) if isinstance(tie, Tensor) or tie.any() else g  # jit would guard a look


def choice(ufunc: np.ufunc, wins: Any) -> Op:
    return elementwise(
        ufunc,
        lambda g, out, a, b: share(wins(a, b), a, b, g),
        lambda g, out, a, b: share(wins(b, a), a, b, g),
        selects=True,
    )


maximum = choice(np.maximum, lambda a, b: ~(a < b))
minimum = choice(np.minimum, lambda a, b: ~(a > b))
fmax = choice(np.fmax, lambda a, b: (a >= b) | np.isnan(b))
fmin = choice(np.fmin, lambda a, b: (a <= b) | np.isnan(b))
select = Op(
    "where",
    large.where,
    None,
    lambda g, out, condition, a, b: large.where(condition, g, 0),
    lambda g, out, condition, a, b: large.where(condition, 0, g),
    elementwise=True,
    selects=True,
    keeps_zeros=True,
    reads_out=False,
    reads_args=False,
)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Any:
    condition = as_tensor(condition, bool) if isinstance(condition, Tensor) else np.asarray(condition, bool)
    if not choices:
        return np.nonzero(condition)
    return select(condition, *choices) if holds_tensor(choices) else on_values(np.where)(condition, *choices)


@implements(np.select)
def select_first(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError(f"select got {len(condlist)} conditions for {len(choicelist)} choices")
    dtype = next((item.dtype for item in choicelist if isinstance(item, Tensor)), None)
    out = default if dtype is None else np.zeros((), dtype) + default
    for condition, chosen in reversed(list(zip(condlist, choicelist))):
        out = where(condition, chosen, out)
    return out


def exceeds(a: Array, b: Array) -> Array:
    """`a > b`, where None is a bound that nothing passes."""
    return np.False_ if a is None or b is None else np.greater(a, b)


clipped = Op(
    "clip",
    np.clip,
    lambda g, out, x, low, high: g * ~(exceeds(low, x) | exceeds(x, high)),
    lambda g, out, x, low, high: g * (exceeds(low, x) & ~exceeds(low, high)),
    lambda g, out, x, low, high: g * (exceeds(x, high) | exceeds(low, high)),
    elementwise=True,
    selects=True,
)


@implements(np.clip)
def clip(
    a: Array, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    if min is not None or max is not None:
        if a_min is not None or a_max is not None:
            raise ValueError("clip takes its bounds as a_min and a_max, or as min and max, but not both")
        a_min, a_max = min, max
    return deliver(clipped(a, a_min, a_max), out)


@implements(np.nan_to_num)
def nan_to_num(x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind == "c":
        out = from_parts(*[nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag)])
    else:
        out = where(np.isfinite(x), x, as_tensor(on_values(np.nan_to_num)(x, True, nan, posinf, neginf)))
    return deliver(out, None if copy else x)


cast = Op(
    "astype",
    lambda x, dtype: x.astype(dtype),
    lambda g, out, x, dtype: settled(g, x),
    elementwise=True,
    keeps_zeros=True,
    reads_out=False,
    reads_args=False,
)


@implements(np.astype)
def astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    if not copy and x.dtype == dtype:
        return x
    if np.dtype(dtype).kind != "f" or x.dtype.kind == "c":
        dtype = numeric_array(np.zeros(0, x.dtype), dtype).dtype  # or an error
        if dtype.kind not in "fc":  # a step function
            return cast(constant(x), dtype=dtype)
    return follow(cast(as_tensor(x), dtype=np.dtype(dtype)), cast, x, dtype=np.dtype(dtype))
