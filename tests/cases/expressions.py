"""Cases written as NumPy expressions. On arrays an expression is NumPy's own, and so its own reference."""

import math

import numpy as np
from hypothesis import strategies as st
from scipy import special

from . import Example, case


def generator(draw):
    return np.random.default_rng(draw(st.integers(0, 2**16)))


def spaced(rng, shape, low, high):
    """Values between `low` and `high` that do not tie, and stay away from multiples of a quarter."""
    size = math.prod(shape)
    values = low + (high - low) * (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
    return np.where(abs(values * 4 - np.rint(values * 4)) < 0.02, values + 0.011, values).reshape(shape)


def between(low, high):
    return lambda rng, shape: spaced(rng, shape, low, high)


def conditioned(rng, shape):
    """Matrices whose singular values are near 1, and well apart."""
    u, s, vh = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    return (u * (0.6 + 0.5 * np.arange(s.shape[-1]) + rng.uniform(0, 0.1, s.shape))[..., None, :]) @ vh


def definite(rng, shape):
    a = conditioned(rng, shape)
    return a @ a.mT


def written(x, index, value, update=None):
    """A copy of `x` after `x[index] = value`, or after `update(x, index, value)`."""
    x = x.copy()
    if update is None:
        x[index] = value
    else:
        update(x, index, value)
    return x


NAMES = {"np": np, "la": np.linalg, "special": special, "written": written, "nan": np.nan, "inf": np.inf}


def flat(result):
    """Several results as one."""
    return (
        np.concatenate([np.ravel(part) for part in result]) if isinstance(result, (tuple, list)) else result
    )


def expressions(text, make=None, **shapes):
    """A case for each expression in `text`, which lines or semicolons separate.

    Each keyword gives the axes of a variable: a digit is a length, a letter is a drawn length, `*` is a
    drawn shape and `~` is one that broadcasts to it. `make(rng, shape)` gives the values.
    """
    for source in sources(text):
        add(source, make or between(-2, 2), shapes)


def sources(text):
    return [source.strip() for source in text.replace("\n", ";").split(";")]


def add(source, make, shapes):
    function = eval(f"lambda {', '.join(shapes)}: {source}", NAMES)
    letters = sorted({c for axes in shapes.values() for c in axes if c.isalpha()})

    @case(f"{source} on {' '.join(axes or '()' for axes in shapes.values())}")
    def example(draw):
        rng = generator(draw)
        # Lengths count down and ranks start at 1, so that the simplest example is not a trivial one.
        lengths = {c: [3 - draw(st.integers(0, 2))] for c in letters}
        lengths["*"] = [2 - draw(st.integers(0, 1)) for _ in range(draw(st.sampled_from([1, 2, 0])))]
        lengths["~"] = [draw(st.sampled_from([n, 1])) for n in lengths["*"][draw(st.integers(0, 2)) :]]
        drawn = [
            tuple(n for c in axes for n in lengths.get(c, [c]) for n in [int(n)]) for axes in shapes.values()
        ]
        return Example(lambda *args: flat(function(*args)), tuple(make(rng, shape) for shape in drawn))
