"""Random examples for every built-in op. Each file in this folder adds those of one family."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

from hypothesis import strategies as st


class Example(NamedTuple):
    f: Callable  # takes `args` as arrays or as tensors, and returns one array or tensor
    args: tuple  # float64 arrays inside the domain of `f`, and away from its kinks
    reference: Callable | None = None  # gives the expected value, where `f` on arrays is not NumPy's own


CASES = {}


def case(name):
    """Register `function(draw) -> Example` as the strategy called `name`."""

    def register(function):
        assert name not in CASES, name
        CASES[name] = st.composite(function)()
        return function

    return register


for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
