"""`jit`: trace a function once, then replay its program for as long as that gives what the function would."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

from ..arrays.modes import nested
from ..core import RECORDER, recording
from ..core.graph import current
from .program import GuardFailed, Program
from .signature import flatten
from .traced_call import TracedCall

MOST_SIGNATURES = 32
MOST_VARIANTS = 6  # programs for one signature, which differ in their guards or surroundings
CREDIT = 8.0  # traces that may go to waste. Each call earns back a little


def jit(f: Callable[..., Any]) -> Jit:
    """`f`, traced once and then replayed without Python. Where a replay could differ, `f` itself runs."""
    if not callable(f):
        raise TypeError(f"jit takes a function or a module, not {type(f).__name__}")
    return Jit(f)


class Jit:
    __wrapped__: Callable[..., Any]

    def __init__(self, f: Callable[..., Any], watches: bool = True) -> None:
        functools.update_wrapper(self, f, updated=())
        self._watches = watches
        self._traces: dict[Hashable, list[TracedCall]] = {}
        self._credit = CREDIT
        self._floats = False  # Python floats are inputs, since they have been seen to change
        self._rest = self._misses = 0  # calls for which `f` runs without a try at replaying

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current() is not RECORDER or self._rest:  # whoever is watching or tracing wants to see the ops
            self._rest -= self._rest > 0
            return self.__wrapped__(*args, **kwargs)
        arrays: list[Any] = []
        given = (args, kwargs) if kwargs else args
        key = flatten(given, arrays, self._floats), bool(recording.get()), nested.get(), not kwargs
        for trace in self._traces.get(key, ()):
            if trace.surroundings.unchanged():
                try:
                    result = trace.replay(arrays)
                except GuardFailed:
                    continue
                except (ValueError, ArithmeticError, LookupError):  # `f` may be ready to catch it
                    return self.__wrapped__(*args, **kwargs)
                self._credit, self._misses = self._credit + 0.02, 0
                return result
        return self._missed(key, args, kwargs)

    def _missed(self, key: Hashable, args: Any, kwargs: Any) -> Any:
        if key not in self._traces and self._traces and not self._floats and self._floats_changed(key):
            self._floats, self._traces = True, {}
            return self(*args, **kwargs)
        self._credit = min(self._credit, CREDIT)
        if key in self._traces or len(self._traces) >= MOST_SIGNATURES:
            if self._credit < 1:
                self._misses += 1
                self._rest = min(self._misses**2 // 4, 200)
                self._credit += (self._rest + 1) / 1000
                return self.__wrapped__(*args, **kwargs)
            self._credit -= 1
        trace = TracedCall(self.__wrapped__, args, kwargs, self._floats, self._watches, Jit)
        result = trace.run()
        self._credit -= 2 * bool(trace.obstacle)  # it will most likely be there next time too
        older = self._traces.pop(key, [])[: MOST_VARIANTS - 1]
        self._traces[key] = older if trace.obstacle else [trace, *older]
        for oldest in list(self._traces)[:-MOST_SIGNATURES]:
            self._traces.pop(oldest, None)
        return result

    def _floats_changed(self, key: Any) -> bool:
        """As an input a float is a float64, which is the same only in a program with nothing narrower."""
        traces = (
            trace for old, traces in self._traces.items() if blurred(old) == blurred(key) for trace in traces
        )
        return any(trace.is_double and "isinstance" not in trace.surroundings.read for trace in traces)

    def program(self, *args: Any, **kwargs: Any) -> Program:
        """Call the function, and give the program that it ran, to print."""
        trace = TracedCall(self.__wrapped__, args, kwargs, self._floats, self._watches, Jit)
        trace.run()
        if trace.obstacle:
            raise ValueError(f"jit runs this function itself every time, because {trace.obstacle}")
        return trace.program

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        """A module's `parameters()`, `eval()` and the rest."""
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jit, (self.__wrapped__,)


def blurred(key: Any) -> Any:
    """A signature without the values of its floats."""
    if type(key) is not tuple:
        return key
    return float if key[:1] and key[0] is float else tuple(map(blurred, key))
