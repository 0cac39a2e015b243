"""Running the user's function many times from one state, and leaving that state as it was."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..engine import Array, Node, Tensor, state
from ..nn.module import LIVE
from ..randomness import generator


def install(tensor: Tensor, value: Array, node: Node | None) -> None:
    """Swap the tensor's contents, with none of the effects of a write."""
    tensor._value, tensor._node, tensor._open, tensor._links = value, node, None, None


@contextmanager
def isolated(borrowed: Sequence[Tensor]) -> Iterator[Callable[[], None]]:
    """Give a function that rewinds dropout and every module's buffers. On leaving, undo all changes.

    `borrowed` are further tensors that the check will swap.
    """
    buffers = [(vars(m), name, t) for m in list(LIVE) for name, t in m.named_buffers(recurse=False)]
    saved = {t: (t._value, t._node, t._open, t._links) for t in (*(t for _, _, t in buffers), *borrowed)}
    stream, watchers = generator().bit_generator, state.watchers
    position, numpy_position = stream.state, np.random.get_state()

    def rewind() -> None:
        stream.state = position
        for attributes, name, buffer in buffers:
            attributes[name] = buffer
            value, node = saved[buffer][:2]
            if buffer._value is not value or buffer._open is not None:
                install(buffer, value, node)

    try:
        for tensor, (value, node, _, _) in saved.items():
            install(tensor, value, node)
        state.set(state.recording, ())
        # Steps outside the domain are the checker's doing, and no news to the user.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield rewind
    finally:
        state.set(state.recording, watchers)
        rewind()
        np.random.set_state(numpy_position)
        for tensor, slots in saved.items():
            tensor._value, tensor._node, tensor._open, tensor._links = slots
