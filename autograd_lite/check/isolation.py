"""Running the user's function many times from one state, and leaving that state as it was."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..arrays import interpreting
from ..arrays.access import contents, install, restore
from ..core import RECORDER, Tensor
from ..nn.module import LIVE
from ..randomness import generator


@contextmanager
def isolated(borrowed: Sequence[Tensor]) -> Iterator[Callable[[], None]]:
    """Give a function that rewinds dropout and every module's buffers. On leaving, undo all changes.

    `borrowed` are further tensors that the check will swap.
    """
    buffers = [(vars(m), name, t) for m in list(LIVE) for name, t in m.named_buffers(recurse=False)]
    saved = {t: contents(t) for t in (*(t for _, _, t in buffers), *borrowed)}
    stream = generator().bit_generator
    position, numpy_position = stream.state, np.random.get_state()

    def rewind() -> None:
        stream.state = position
        for attributes, name, buffer in buffers:
            attributes[name] = buffer
            install(buffer, saved[buffer].value, saved[buffer].node)

    try:
        for tensor, before in saved.items():
            install(tensor, before.value, before.node)
        # Steps outside the domain are the checker's doing, and no news to the user.
        with interpreting(RECORDER), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield rewind
    finally:
        rewind()
        np.random.set_state(numpy_position)
        for tensor, before in saved.items():
            restore(tensor, before)
