"""`no_grad` and `enable_grad`: blocks that turn recording off and on, for one thread, task or generator."""

from __future__ import annotations

import functools
import inspect
import io
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import chain
from types import FrameType
from typing import Any, Self, TypeVar, overload

from ..core import recording

Function = TypeVar("Function", bound=Callable[..., Any])
nested = ContextVar("nested", default=False)  # a transform is running its function
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Block(io.StringIO):
    """A `with` block that sets the mode, or a decorator that puts one around a function.

    It is a stream only to inherit an `__exit__` that is not Python code, so that Ctrl-C cannot land inside
    it. That closes the stream, and a closed block no longer counts.
    """

    def __init__(self, on: bool) -> None:
        self.on = on
        self.entry: object = None

    def __enter__(self) -> Self:
        if self.entry is not None and not self.closed:
            raise RuntimeError("this block is already in use: call no_grad() or enable_grad() once for each")
        self.entry = None
        super().__init__()
        mode = Mode(self, owner(sys._getframe(1)))
        recording.set(mode)
        self.entry = mode.entry  # last, so that an interrupt before it leaves the block without effect
        return self

    def __call__(self, function: Function) -> Function:
        on = self.on

        def plain(*args: Any, **kwargs: Any) -> Any:
            with Block(on):
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with Block(on):
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with Block(on):
                return await function(*args, **kwargs)

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            with Block(on):
                async for item in function(*args, **kwargs):
                    yield item

        kinds: list[tuple[Callable[[object], bool], Any]] = [
            (inspect.isgeneratorfunction, generator),
            (inspect.iscoroutinefunction, coroutine),
            (inspect.isasyncgenfunction, async_generator),
        ]
        wrapper: Any = next((wrapper for is_kind, wrapper in kinds if is_kind(function)), plain)
        return functools.update_wrapper(wrapper, function)  # type: ignore[return-value]


class Mode:
    """What `recording` holds inside a block. It is true if ops are to be recorded."""

    def __init__(self, block: Block, frame: FrameType) -> None:
        self.block, self.outer = block, still_open(recording.get())
        self.entry = object()  # a block can be entered again later
        self.frame = id(frame)  # not the frame itself, which would keep its variables alive
        self.suspends = bool(frame.f_code.co_flags & SUSPENDS)
        self.simple: bool = not self.suspends and (not isinstance(self.outer, Mode) or self.outer.simple)

    @property
    def open(self) -> bool:
        return self.block.entry is self.entry and not self.block.closed

    def __bool__(self) -> bool:
        if not self.open:
            recording.set(outer := still_open(self))
            return bool(outer)
        if self.simple:
            return self.block.on
        # A generator's block counts only while it runs, so look for the innermost block on the stack.
        modes: list[Mode] = []
        outer = self
        while isinstance(outer, Mode):
            modes.append(outer)
            outer = still_open(outer.outer)
        running = (mode for frame in stack(sys._getframe()) for mode in modes if mode.frame == id(frame))
        innermost = next(chain(running, (mode for mode in modes if not mode.suspends)), None)
        return bool(outer) if innermost is None else innermost.block.on


def still_open(mode: object) -> object:
    while isinstance(mode, Mode) and not mode.open:
        mode = mode.outer
    return mode


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def owner(start: FrameType) -> FrameType:
    """The code that a block is for. A user's context manager opens it for its own caller."""
    frame = start
    while (caller := frame.f_back) is not None:
        if frame.f_code.co_flags & SUSPENDS:
            helps = caller.f_globals.get("__name__") in ("contextlib", "_pytest.fixtures")
        else:
            helps = frame.f_code.co_name in ("__enter__", "__aenter__", "enter_context")
        if not helps:
            break
        frame = caller
    return frame


@overload
def no_grad() -> Block: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing: `with no_grad():`, or as a decorator with or without parentheses."""
    return Block(False) if function is None else Block(False)(function)


@overload
def enable_grad() -> Block: ...
@overload
def enable_grad(function: Function) -> Function: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record, also inside `no_grad`."""
    return Block(True) if function is None else Block(True)(function)
