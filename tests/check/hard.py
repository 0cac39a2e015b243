"""Functions that fool finite differences, each with its exact derivative and a way to draw inputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Hard(NamedTuple):
    f: Callable
    slope: Callable
    draw: Callable  # from a generator
    visible: bool = True  # an error of 0.1% shows through the function's own rounding


def normal(scale=1.0, centre=0.0):
    return lambda rng: centre + scale * rng.normal(size=4)


def decades(low, high, centre=0.0, signs=(1,)):
    return lambda rng: centre + rng.choice(signs, 4) * 10 ** rng.uniform(low, high, 4)


def zeros(rng):
    return np.zeros(3)


def single(x):
    return np.float32(x).astype(float)


def strict_root(x):
    if np.any(x >= 1):
        raise ValueError("outside the domain")
    return np.sqrt(1 - x)


def overwriting(x):
    x *= x
    return x


def logistic(x):
    return 1 / (1 + np.exp(-x))


BOTH = (1, -1)
HARD = {
    "fast wave": Hard(lambda x: np.sin(1e3 * x), lambda x: 1e3 * np.cos(1e3 * x), normal()),
    "very fast wave": Hard(lambda x: np.sin(1e8 * x), lambda x: 1e8 * np.cos(1e8 * x), normal()),
    "fast wave at 0": Hard(lambda x: np.sin(1e15 * x), lambda x: 1e15 * np.cos(1e15 * x), zeros),
    "slow growth at 0": Hard(lambda x: np.exp(1e-15 * x), lambda x: 1e-15 * np.exp(1e-15 * x), zeros),
    "wave far out": Hard(np.sin, np.cos, decades(5, 9)),
    "whole periods": Hard(
        lambda x: np.sin(2 * np.pi * x),
        lambda x: 2 * np.pi * np.cos(2 * np.pi * x),
        lambda rng: 2.0 ** np.arange(14),
    ),
    "chirp": Hard(lambda x: np.sin(1 / x), lambda x: -np.cos(1 / x) / x**2, decades(-5, -1)),
    "ripple": Hard(lambda x: x + 1e-4 * np.sin(1e4 * x), lambda x: 1 + np.cos(1e4 * x), normal()),
    "fine ripple": Hard(lambda x: x + 5e-8 * np.sin(1e7 * x), lambda x: 1 + np.cos(1e7 * x) / 2, normal()),
    "steep": Hard(
        lambda x: np.tanh(1e6 * (x - 1)), lambda x: 1e6 / np.cosh(1e6 * (x - 1)) ** 2, normal(1e-6, 1)
    ),
    "narrow bump": Hard(
        lambda x: np.exp(-(((x - 3) / 1e-5) ** 2)),
        lambda x: -2e10 * (x - 3) * np.exp(-(((x - 3) / 1e-5) ** 2)),
        normal(1e-5, 3),
    ),
    "huge": Hard(lambda x: 1e250 * np.sin(x), lambda x: 1e250 * np.cos(x), normal()),
    "tiny": Hard(lambda x: 1e-250 * np.sin(x), lambda x: 1e-250 * np.cos(x), normal()),
    "huge inputs": Hard(np.sqrt, lambda x: 0.5 / np.sqrt(x), decades(100, 300)),
    "tiny inputs": Hard(np.exp, np.exp, decades(-40, -8, signs=BOTH)),
    "log of anything": Hard(np.log, lambda x: 1 / x, decades(-200, 200)),
    "wide exp": Hard(np.exp, np.exp, normal(100)),
    "pole": Hard(lambda x: 1 / (x - 1), lambda x: -1 / (x - 1) ** 2, decades(-9, -2, 1, BOTH)),
    "tangent": Hard(np.tan, lambda x: 1 / np.cos(x) ** 2, decades(-8, -2, np.pi / 2, BOTH)),
    "edge": Hard(np.arcsin, lambda x: 1 / np.sqrt((1 - x) * (1 + x)), decades(-10, -2, 1, (-1,))),
    "raising edge": Hard(strict_root, lambda x: -0.5 / np.sqrt(1 - x), decades(-10, -2, 1, (-1,))),
    "near a kink": Hard(lambda x: abs(x - 1), lambda x: np.sign(x - 1), decades(-9, -2, 1, BOTH)),
    "near a curved kink": Hard(
        lambda x: np.maximum(x**2, 4),
        lambda x: 2 * x * (x > 2),
        lambda rng: 2 + np.array([1e-7, -1e-7, 1e-4, -1e-4]),
    ),
    "beside a dead zone": Hard(
        lambda x: np.maximum(x**2, 1e-14), lambda x: 2 * x * (x**2 > 1e-14), normal(1e-7), visible=False
    ),
    "cancellation beside a smooth part": Hard(
        lambda x: (np.cos(x) - 1) / x, lambda x: -0.5 + x**2 / 8, decades(-5.5, -4), visible=False
    ),
    "unresolvable wave": Hard(
        lambda x: np.sin(1e9 * single(x)), lambda x: 1e9 * np.cos(1e9 * x), normal(), visible=False
    ),
    "near a jump": Hard(lambda x: x + np.floor(x), np.ones_like, decades(-8, -2, 2, BOTH)),
    "flat at 0": Hard(lambda x: x**3, lambda x: 3 * x**2, lambda rng: np.append(rng.normal(size=2), 0)),
    "near a peak": Hard(np.cos, lambda x: -np.sin(x), decades(-7, -1, np.pi, BOTH)),
    "offset": Hard(lambda x: np.sin(x) + 1e8, np.cos, normal()),
    "vast offset": Hard(lambda x: np.sin(x) + 1e14, np.cos, normal(), visible=False),
    "drowned": Hard(lambda x: np.sin(x) + 1e20, np.cos, normal(), visible=False),
    "hidden offset": Hard(lambda x: (np.sin(x) + 1e8) - 1e8, np.cos, normal()),
    "vast hidden offset": Hard(lambda x: (x + 1e13) - 1e13, np.ones_like, normal(), visible=False),
    "cancellation": Hard(lambda x: 1 - np.cos(x), np.sin, decades(-9, -3, signs=BOTH)),
    "naive expm1": Hard(lambda x: np.exp(x) - 1, np.exp, decades(-20, -5, signs=BOTH)),
    "naive softplus": Hard(lambda x: np.log(1 + np.exp(x)), logistic, normal(10, -30), visible=False),
    "expanded power": Hard(
        lambda x: np.polyval(np.poly([1] * 6), x), lambda x: 6 * (x - 1) ** 5, normal(0.03, 1), visible=False
    ),
    "saturated": Hard(np.tanh, lambda x: 1 - np.tanh(x) ** 2, normal(5, 18), visible=False),
    "float32 result": Hard(lambda x: np.sin(np.float32(x)), np.cos, normal()),
    "hidden float32": Hard(lambda x: single(np.tanh(np.float32(x))), lambda x: np.cosh(x) ** -2, normal()),
    "float32 input": Hard(lambda x: np.exp(single(x)), np.exp, normal(3)),
    "float32 wave": Hard(lambda x: np.sin(30 * single(x)), lambda x: 30 * np.cos(30 * x), normal()),
    "float32 saturated": Hard(
        lambda x: single(np.tanh(x)), lambda x: np.cosh(x) ** -2, normal(2, 7), visible=False
    ),
    "float32 offset": Hard(lambda x: single(np.sin(x) + 1e3) - 1e3, np.cos, normal(), visible=False),
    "partly float32": Hard(lambda x: x**2 + single(np.sin(x)), lambda x: 2 * x + np.cos(x), normal()),
    "partly float32, saturated": Hard(
        lambda x: x * single(logistic(x)), lambda x: logistic(x) * (1 + x * logistic(-x)), normal(3, 12)
    ),
    "float32 gradient": Hard(np.sin, lambda x: single(np.cos(np.float32(x))), normal(3)),
    "hidden float16": Hard(lambda x: np.float16(np.sin(x)).astype(float), np.cos, normal(), visible=False),
    "overwrites its argument": Hard(overwriting, lambda x: 2 * x, normal()),
}
