"""Running the user's function many times from one state, and leaving that state as it was.

Only what the function uses is touched, so other threads can go on with their own models and random numbers.
"""

import copy
import pickle
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays import assign, interpreting
from ..arrays.access import Contents, contents, install, restore
from ..arrays.views import base_of
from ..core import RECORDER, Tensor, Value, value_of
from ..nn.module import LIVE, Module
from ..passes.watch import Client
from ..randomness import generator, shared, stand_in
from ..transforms.trees import leaves
from .arguments import as_numpy, is_floating

Saved = tuple[Tensor, Contents]


class Stream:
    """A random stream that all threads share. It is only set back if the function is seen to use it."""

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], None]) -> None:
        self.get, self.put, self.start, self.used = get, put, get(), False

    def position(self) -> bytes:
        return pickle.dumps(self.get())


class Isolation(Client):
    """It sees which tensors the function changes on this thread. Under it, `jit` compiles nothing."""

    def __init__(self, borrowed: Sequence[Tensor]) -> None:
        self.outer, self.borrowed = RECORDER, set(map(id, borrowed))
        self.touched: dict[int, Saved] = {}  # by the last call
        self.state: dict[int, Saved] = {}  # what each call starts from
        self.places: defaultdict[int, list[tuple[Module, str, Tensor]]] = defaultdict(list)
        for module, name, buffer in LIVE.buffers():
            self.places[id(buffer)].append((module, name, buffer))
        self.random = copy.deepcopy(generator())
        self.position = self.random.bit_generator.state
        held = shared().bit_generator  # the function may have taken `ag.rng()` earlier
        self.held = Stream(lambda: held.state, lambda state: setattr(held, "state", state))
        self.streams = [self.held, Stream(np.random.get_state, np.random.set_state)]
        self.running = self.surveyed = False

    def wrote(self, tensor: Tensor | None) -> None:
        if tensor is None or not self.running or (key := id(tensor)) in self.borrowed:
            return
        if key in self.places:  # a buffer
            self.state.setdefault(key, (tensor, contents(tensor)))
        elif not self.surveyed and base_of(tensor) is None:
            self.touched.setdefault(key, (tensor, contents(tensor)))

    def read(self, tensor: Tensor) -> Value:
        self.wrote(tensor)  # it may, through `.data`
        return RECORDER.read(tensor)

    def rewind(self) -> None:
        for key, (tensor, before) in reversed(self.state.items()):
            if has_changed((tensor, before)):
                assign(tensor, before.value)
                restore(tensor, contents(tensor)._replace(node=before.node))
            for module, name, _ in self.places.get(key, ()):
                vars(module)[name] = tensor
        self.random.bit_generator.state = self.position
        if self.held.used:
            self.held.put(self.held.start)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, from the state that the check began in."""

        def once() -> Any:
            self.rewind()
            self.touched, self.running = {}, True
            try:
                return function(*args)
            finally:
                self.running = False

        if not self.surveyed:
            self.survey(once)
            self.touched, self.surveyed = {}, True
        return once()

    def survey(self, call: Callable[[], Any]) -> None:
        """Find out from two calls what else the function changes. What only the first does is a cache."""
        starts = [stream.position() for stream in self.streams]
        try:
            out = fingerprint(call())
        except BaseException:
            for stream, start in zip(self.streams, starts):
                stream.used = stream.position() != start
            raise
        changed = [(saved, RECORDER.read(saved[0])) for saved in self.touched.values() if has_changed(saved)]
        moved = [
            (s, s.get(), s.position()) for s, start in zip(self.streams, starts) if s.position() != start
        ]
        if not (changed or moved):
            return
        differs = fingerprint(call()) != out
        # By their arrays, since a detached tensor is new in each call, but its entries are not.
        again = {id(saved[1].value) for saved in self.touched.values() if has_changed(saved)}
        self.state |= {id(saved[0]): saved for saved, left in changed if id(left) in again}
        for stream, state, position in moved:
            if stream.position() != position:  # the function draws, or else another thread does
                stream.used = differs
            else:  # the function seeds it, or else another thread has stopped drawing
                stream.put(stream.start)
                call()
                stream.used = stream.position() == position
                stream.put(state)


def has_changed(saved: Saved) -> bool:
    return RECORDER.read(saved[0]) is not saved[1].value


def fingerprint(out: Any) -> list[bytes]:
    return [np.asarray(as_numpy(value_of(item))).tobytes() for item in leaves(out) if is_floating(item)]


@contextmanager
def isolated(borrowed: Sequence[Tensor]) -> Iterator[Isolation]:
    """On leaving, undo all changes. `borrowed` are the tensors that the check itself will swap."""
    saved = [(tensor, contents(tensor)) for tensor in borrowed]
    isolation = Isolation(borrowed)
    token = stand_in.set(isolation.random)
    try:
        for tensor, before in saved:
            install(tensor, before.value, before.node)
        # Steps outside the domain are the checker's doing, and no news to the user.
        with interpreting(isolation), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                yield isolation
            finally:
                isolation.rewind()
    finally:
        stand_in.reset(token)
        for stream in isolation.streams:
            if stream.used:
                stream.put(stream.start)
        for tensor, before in saved:
            restore(tensor, before)
