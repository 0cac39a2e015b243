"""What a function can read besides its arguments, and a quick check that none of it has changed.

It is found by following the names in the function's code: to globals and closure variables, and from those
to attributes, items and other functions.
"""

from __future__ import annotations

import dis
import functools
import inspect
import operator
import pickle
import random
import sys
import time
import weakref
from array import ArrayType
from collections import deque
from collections.abc import Callable, Iterator, MappingView
from contextvars import ContextVar
from itertools import chain
from queue import SimpleQueue
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..callsite import EXAMPLES
from ..core import Op, Tensor
from .signature import ATOMS

LIBRARIES = frozenset({"autograd_lite", "numpy", "scipy", "pandas", "numba", *sys.stdlib_module_names})
# What these give differs from call to call, with no state that could be watched.
NOISE = {"default_rng", "RandomState", "SystemRandom", "spawn", "urandom", "rand", "randn", "randint"}
THREADS = {"Thread", "ThreadPool", "ThreadPoolExecutor", "Parallel"}  # a tracer sees only its own
VOLATILE = {*NOISE, *THREADS, "now", "open", "environ", "getenv", "globals"}
REFLECTIVE = frozenset({"getattr", "hasattr", "attrgetter", "vars", "__dict__"})
STREAMS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
CONTAINERS = (list, tuple, dict, set, frozenset, deque, MappingProxyType, MappingView)
MISSING = object()
MOST_ITEMS = 100_000


class Names(NamedTuple):
    read: frozenset[str]
    written: frozenset[str]  # only assigned, appended to or added to, as a count of calls is
    variables: frozenset[str]  # those of either kind that are no attributes
    imports: frozenset[str]


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    steps = [
        step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "COPY", "SWAP")
    ]
    read: set[str] = set()
    written: set[str] = set()
    variables = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_DEREF"))}
    imports = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
    for position, step in enumerate(steps):
        if isinstance(step.argval, CodeType):
            for ours, inner in zip((read, written, variables, imports), names_in(step.argval)):
                ours |= inner
        elif step.opname.endswith(("_GLOBAL", "_DEREF", "_ATTR", "_METHOD", "_NAME", "IMPORT_FROM")):
            only_updates = not step.opname.startswith(("LOAD", "IMPORT")) or updates(
                steps[position + 1 : position + 7]
            )
            (written if only_updates else read).add(step.argval)
    if not REFLECTIVE.isdisjoint(read):  # it may name an attribute in a string
        read |= {text for text in code.co_consts if isinstance(text, str)} - VOLATILE
    return Names(*map(frozenset, (read, written, variables, imports)))


def updates(following: list[dis.Instruction]) -> bool:
    """Whether what was just loaded is only the target of `.append(...)`, `+= 1` or `[0] += 1`."""
    if following and following[0].opname in ("LOAD_METHOD", "LOAD_ATTR"):
        return bool(following[0].argval == "append")
    rest = [
        step
        for step in following
        if not step.opname.startswith(("LOAD_CONST", "LOAD_SMALL_INT", "BINARY_SUBSCR"))
    ]
    return len(rest) > 1 and rest[0].argrepr == "+=" and rest[1].opname.startswith("STORE")


def is_library(item: ModuleType | type) -> bool:
    return in_library(item.__name__ if isinstance(item, ModuleType) else item.__module__)


def in_library(module: str | None) -> bool:
    return module is not None and module.partition(".")[0] in LIBRARIES and not module.startswith(EXAMPLES)


def is_clock(item: object) -> bool:
    return item is time or (inspect.isbuiltin(item) and item.__self__ is time)


def cell_value(cell: CellType, _: object = None) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Surroundings:
    """The state that `roots` can read, as it is now."""

    def __init__(self, *roots: object) -> None:
        self.read: set[str] = {"__call__", "forward", "training", "_forward_hooks", "_forward_pre_hooks"}
        self.written: set[str] = set()
        while True:  # an object that was passed over may have an attribute that later code names
            known = len(self.read) + len(self.written)
            self.explore(roots)
            if len(self.read) + len(self.written) == known:
                break
        # A traced array is a tensor, so a test for an ndarray would go the wrong way.
        self.volatile |= not VOLATILE.isdisjoint(self.read) or {"isinstance", "ndarray"} <= self.read
        self.streams = [(stream, state_of(stream)) for stream in (*self.generators, np.random, random)]

    def explore(self, roots: tuple[object, ...]) -> None:
        self.getters: list[Callable[[Any], object]] = []
        self.keys: list[object] = []
        self.values: list[object] = []
        self.containers: list[tuple[Any, list[object]]] = []
        self.arrays: list[tuple[Any, bytes]] = []
        self.outlets: list[Callable[[], object]] = []
        self.tensors: list[Tensor] = []
        self.generators: list[Any] = []
        self.volatile = False
        self.size = 0.0  # the cost of a check, in items
        seen, queue = {}, deque(roots)
        while queue and not self.volatile:
            item = queue.popleft()
            if type(item) not in ATOMS and type(item) is not float and id(item) not in seen:
                seen[id(item)] = item
                queue += self.visit(item)

    def visit(self, item: Any) -> Iterator[object]:
        """Start watching `item`, and give what can be reached from it."""
        if isinstance(item, Tensor):
            self.tensors.append(item)
            if "requires_grad" in self.read:  # it may decide whether the tensor is used at all
                self.watch(operator.attrgetter("requires_grad"), item, True)
        elif isinstance(item, (SimpleQueue, random.SystemRandom)) or is_clock(item):
            self.volatile = True
        elif isinstance(item, STREAMS):
            self.generators.append(item)
        elif isinstance(item, FunctionType):
            yield from self.visit_function(item)
        elif isinstance(item, MethodType):
            yield from (item.__func__, item.__self__)
        elif isinstance(item, functools.partial):
            yield from (item.func, item.args, item.keywords)
        elif isinstance(item, (property, staticmethod, classmethod, functools.cached_property)):
            yield from (getattr(item, name, None) for name in ("fget", "__func__", "func"))
        elif inspect.isroutine(item) and not hasattr(item, "__wrapped__"):
            yield None if isinstance(owner := getattr(item, "__self__", None), ModuleType) else owner
        elif isinstance(item, (ModuleType, type)):
            if not is_library(item):
                yield from self.attributes(vars(item), everything=False)
                yield from getattr(item, "__bases__", ())
        elif isinstance(item, CONTAINERS):
            items = contents(item)
            self.size += len(items)
            self.volatile |= self.size > MOST_ITEMS
            if not isinstance(item, (tuple, frozenset)):
                self.containers.append((item, items))
            yield from (*items, type(item))
            if hasattr(item, "__dict__"):
                yield from self.attributes(vars(item), everything=False)
        elif isinstance(item, Iterator) or hasattr(type(item), "__torch_function__"):
            self.volatile = True
        elif isinstance(item, weakref.ref):
            yield self.watch(operator.call, item, True)
        elif isinstance(item, ContextVar):
            yield self.watch(item.get, MISSING, True)
        elif isinstance(item, (ArrayType, bytearray, memoryview)) or hasattr(type(item), "__array__"):
            if isinstance(item, np.ma.MaskedArray):
                yield self.watch(np.ma.getmask, item, True)
            for labels in ("index", "columns") if hasattr(item, "axes") else ():  # a frame's
                self.watch(lambda name: getattr(item, name, None), labels, True)
            array = np.asarray(item)
            self.size += array.nbytes / 256
            self.volatile |= self.size > 100 * MOST_ITEMS or array.dtype == object
            if not isinstance(item, np.generic) and not self.volatile:
                self.arrays.append((item, array.tobytes()))
        elif not (isinstance(item, Op) and item.built_in):
            yield from self.visit_object(item)

    def visit_function(self, function: FunctionType) -> Iterator[object]:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        if in_library(function.__globals__.get("__name__")):
            yield from map(cell_value, cells.values())  # as in grad(f), it may hold a user's function
            return
        names = names_in(function.__code__)
        self.read |= names.read
        self.written |= names.written
        for name in names.variables:
            getter, key = (cell_value, cells[name]) if name in cells else (function.__globals__.get, name)
            yield self.watch(getter, key, name in names.read)
        yield from map(sys.modules.get, names.imports)
        yield from (function.__defaults__, function.__kwdefaults__)
        if vars(function):
            yield from self.attributes(vars(function), everything=False)

    def visit_object(self, item: object) -> Iterator[object]:
        yield type(item)
        if (wrapped := inspect.getattr_static(item, "__wrapped__", None)) is not None:
            yield wrapped
            if is_library(type(item)):
                return
        # A library's methods are not followed, so they may read anything.
        theirs = any(
            is_library(kind)
            and "__init__" in vars(kind)
            and kind.__name__ not in ("object", "Module", "Generic")
            for kind in type(item).__mro__
        )
        if hasattr(item, "__dict__"):
            yield from self.attributes(vars(item), theirs or not REFLECTIVE.isdisjoint(self.read), type(item))
        for name in chain.from_iterable(vars(kind).get("__slots__", ()) for kind in type(item).__mro__):
            if name in self.read or (theirs and not name.startswith("__")):
                yield self.watch(lambda name: getattr(item, name, None), name, True)

    def attributes(self, namespace: Any, everything: bool, kind: type | None = None) -> Iterator[object]:
        for name, value in list(namespace.items()):
            special = (
                name.startswith("__")
                and isinstance(value, FunctionType)
                and name not in ("__init__", "__post_init__")
            )
            holds_state = kind and (isinstance(value, Tensor) or hasattr(value, "forward"))
            if everything or name in self.read or special or holds_state:
                yield self.watch(namespace.get, name, True)
        self.watch(len, namespace, True)
        if kind is not None:  # these may yet be set on the instance
            self.outlets += [functools.partial(namespace.get, name) for name in self.written - self.read]
            for name in filter(lambda name: name not in namespace and hasattr(kind, name), self.read):
                if not callable(getattr(kind, name)):
                    self.watch(namespace.get, name, True)

    def watch(self, getter: Callable[[Any], object], key: object, read: bool) -> object:
        if not read:
            self.outlets.append(functools.partial(getter, key))
            return None
        self.getters.append(getter)
        self.keys.append(key)
        self.values.append(value := getter(key))
        self.size += 2
        return value

    def unchanged(self) -> bool:
        if not all(map(operator.is_, map(operator.call, self.getters, self.keys), self.values)):
            equal = map(is_same, map(operator.call, self.getters, self.keys), self.values)
            if not all(equal):
                return False
        for container, items in self.containers:
            now = contents(container)
            if len(now) != len(items) or not all(map(operator.is_, now, items)):
                return False
        for array, before in self.arrays:
            if isinstance(array, Tensor):  # it was a buffer, and a tensor has been written to it
                return False
            quick = type(array) is np.ndarray and array.flags.c_contiguous
            if not (before.startswith(array) if quick else np.asarray(array).tobytes() == before):
                return False
        return True

    def untouched(self) -> bool:
        """Whether running the function drew no noise, kept no tensor, and changed nothing that it reads."""
        kept = (item for outlet in self.outlets for item in nested_items(outlet()))
        return (
            not self.volatile
            and self.unchanged()
            and all(state_of(stream) == before for stream, before in self.streams)
            and not any(isinstance(item, (Tensor, np.ndarray, np.generic, float)) for item in kept)
        )


def is_same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, float, str) and repr(a) == repr(b))


def contents(container: Any) -> list[object]:
    keyed = isinstance(container, (dict, MappingProxyType))
    return [*container, *container.values()] if keyed else [*container]


def nested_items(item: object, depth: int = 3) -> Iterator[object]:
    if depth and isinstance(item, (list, tuple, dict, deque)):
        for inner in contents(item)[-8:]:
            yield from nested_items(inner, depth - 1)
    yield item


def state_of(stream: Any) -> bytes:
    stream = stream.bit_generator if isinstance(stream, np.random.Generator) else stream
    if isinstance(stream, np.random.BitGenerator):
        return pickle.dumps(stream.state)
    return pickle.dumps(stream.get_state() if hasattr(stream, "get_state") else stream.getstate())
