"""What this thread is doing: whether ops are recorded, and who is watching them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

if TYPE_CHECKING:
    from .backward import Step
    from .graph import Node

Function = TypeVar("Function", bound=Callable[..., Any])


class Watcher:
    """Sees each op as it runs and each backward pass as it ends. Either method may raise."""

    def ran(self, node: Node) -> None:
        """An op ran on tensors. `node` joins the graph only if the result is recorded."""

    def swept(self, steps: list[Step], found: dict[Node, Any]) -> None:
        """A backward pass ended, and has not yet changed any `.grad`."""


class State(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.watchers: tuple[Watcher, ...] = ()
        self.ordinary = True  # recording and unwatched: one lookup for the commonest case
        self.transforms = 0  # how many of grad, jacobian... are running their function
        self.passes = 0  # how many backward passes are running: a rule may start one of its own
        self.outer: list[bool] = []  # what `recording` was outside each open block

    def set(self, recording: bool, watchers: tuple[Watcher, ...]) -> None:
        self.recording, self.watchers, self.ordinary = recording, watchers, recording and not watchers


state = State()


class recording(ContextDecorator):
    """Turn recording on or off for this thread, in a `with` block or a decorated function."""

    def __init__(self, on: bool) -> None:
        self.on = on

    def __enter__(self) -> Self:
        state.outer.append(state.recording)
        state.set(self.on, state.watchers)
        return self

    def __exit__(self, *exception: Any) -> None:
        state.set(state.outer.pop(), state.watchers)


@overload
def no_grad() -> recording: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing in this thread: `with no_grad():`, or as a decorator with or without parentheses."""
    return recording(False) if function is None else recording(False)(function)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    outer = state.watchers
    state.set(state.recording, (*outer, watcher))
    try:
        yield
    finally:
        state.set(state.recording, outer)
