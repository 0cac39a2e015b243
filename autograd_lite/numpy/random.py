"""`numpy.random`. `shuffle` needs a true ndarray to swap rows, so here it gets the one in a buffer."""

from typing import Any

import numpy as np

from ..arrays.buffers import plain
from .wrapping import stand_in


def shuffle(x: Any) -> None:
    np.random.shuffle(plain(x))


class Shuffling(type):
    def __instancecheck__(cls, item: object) -> bool:
        return isinstance(item, cls.__bases__)


class RandomState(np.random.RandomState, metaclass=Shuffling):
    def shuffle(self, x: Any) -> None:
        super().shuffle(plain(x))


class Generator(np.random.Generator, metaclass=Shuffling):
    def shuffle(self, x: Any, axis: int = 0) -> None:
        super().shuffle(plain(x), axis)


def default_rng(seed: Any = None) -> Any:
    return seed if isinstance(seed, Generator) else Generator(np.random.default_rng(seed).bit_generator)


__getattr__, __dir__, __all__ = stand_in(globals(), np.random)
