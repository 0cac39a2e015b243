"""`jit`: trace a function once, then replay its program for as long as that gives what the function would."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, chain, pairwise
from types import MethodType
from typing import Any

import numpy as np

from ..arrays import Array, assign, constant, fresh, node_of, replace
from ..arrays.buffers import ordinary
from ..arrays.modes import nested
from ..arrays.views import base_of
from ..core import RECORDER, Tensor, as_tensor, recording, value_of, wrap
from ..core.graph import current
from ..ops.fused import fused
from ..passes import Sweeps
from ..passes.discard import variable_on
from ..randomness import generator
from .compiled import collection_paused, compiled, worth_repeating
from .copies import Copies
from .program import GuardFailed, Instruction, Program, guard
from .signature import Same, builder, flatten, objects
from .surroundings import Surroundings
from .trace import inside_transform
from .tracer import Tracer
from .trees import leaves, tree_map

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
        self._traces: dict[Hashable, list[Trace]] = {}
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
        trace = Trace(self.__wrapped__, args, kwargs, self._floats, self._watches)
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
        trace = Trace(self.__wrapped__, args, kwargs, self._floats, self._watches)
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


class Trace:
    """One run of `f`, and how to repeat it. Its inputs are arguments, tensors around `f`, and draws."""

    def __init__(self, f: Callable[..., Any], args: Any, kwargs: Any, floats: bool, watches: bool) -> None:
        self.call = f, args, kwargs, floats
        self.surroundings = Surroundings(*([f, *objects((args, kwargs))] if watches else []))
        self.obstacle: str | None = None

    def run(self) -> Any:
        f, args, kwargs, floats = self.call
        del self.call
        if self.surroundings.volatile:
            self.obstacle = (
                "it can reach an iterator, a clock, a thread, a new random generator or too much data, "
                "or asks whether something is an ndarray"
            )
            return f(*args, **kwargs)
        arrays: list[Any] = []
        flatten((args, kwargs), arrays, floats)
        tracer, around = Tracer(), self.surroundings.tensors
        given = [
            x.copy() if isinstance(x, Tensor) else wrap(np.array(x) if x.dtype == bool else x.copy())
            for x in arrays
        ]
        for t, x in zip(given, arrays):
            tracer.add_input(t, not isinstance(x, Tensor))
        before = [RECORDER.read(t) for t in (*given, *around)]
        self.kinds = [kind_of(t) for t in around]
        first: dict[int, int] = {}
        self.twins: list[Any] = [
            (i, j) for i, value in enumerate(before) if (j := first.setdefault(id(value), i)) != i
        ]
        for t in around:
            tracer.add_input(t)

        own_args, own_kwargs = builder((args, kwargs), floats)(iter(given))
        copies = Copies((*args, *kwargs.values()), (*own_args, *own_kwargs.values()))

        def call() -> tuple[Any, list[Any]]:
            outputs: list[Any] = []
            result = tree_map(ordinary, f(*own_args, **own_kwargs))
            flatten(result, outputs)
            self.build = builder(result)
            return result, outputs

        stream = generator().bit_generator.state
        try:
            with collection_paused():
                result, outputs = tracer.run(call)
        except (TypeError, AttributeError, KeyError) as error:  # perhaps only for the want of real arrays
            self.obstacle, generator().bit_generator.state = f"it does not run on tensors: {error}", stream
            for t, value in zip(around, before[len(given) :]):
                if RECORDER.read(t) is not value:
                    assign(t, value)
            return f(*args, **kwargs)
        changed = [i for i, t in enumerate((*given, *around)) if RECORDER.read(t) is not before[i]]
        for i in filter(lambda i: i < len(given), changed):
            self.obstacle = "it writes to an argument"
            if isinstance(arrays[i], Tensor):
                replace(arrays[i], given[i])
            elif isinstance(arrays[i], np.ndarray):
                arrays[i][...] = value_of(given[i])
        self.updated = [around[i - len(given)] for i in changed if i >= len(given)]
        tensors = nested.get() or any(isinstance(x, Tensor) for x in arrays)

        def stays(t: object) -> bool:
            return isinstance(t, Tensor) and ((tensors and t.dtype.kind in "fc") or tracer.gives_tensor(t))

        def exported(t: Any) -> Any:
            return t.numpy()[()] if isinstance(t, Tensor) and not stays(t) else t

        numbers = {id(given[i]) for i in changed if i < len(given) and isinstance(arrays[i], np.generic)}
        if copies.write_back(exported, numbers):
            self.obstacle = "it writes to an argument"
        self.obstacle = self.obstacle or self.find_obstacle(tracer, result, outputs)
        self.as_tensor, plain = [*map(stays, outputs)], [*map(exported, outputs)]
        if not self.obstacle:
            self.prepare(tracer, [*map(as_tensor, outputs), *map(constant, self.updated)], len(given))
            self.simple &= not tensors
        return self.build(iter(plain))

    def find_obstacle(self, tracer: Tracer, result: Any, outputs: list[Any]) -> str | None:
        known = {id(t) for t in (*self.surroundings.tensors, *outputs, *map(base_of, outputs))}
        if not tracer.pure:
            return "it uses .grad, a hook or ag.rng(), catches an error, or a gradient meets NaN or length 0"
        if not self.surroundings.untouched():
            return "it draws noise of its own, or changes or keeps something outside itself"
        if any(type(flatten(item, [])) is Same for item in leaves(result)):
            return "it returns an object that is not an array, a number or a container of those"
        if any(t() is not None and id(t()) not in known for t in tracer.written):
            return "it writes to a tensor that it does not reach by name"
        if not all(tracer.varies(t) and (node_of(t) is None or t.is_leaf) for t in self.updated):
            return "it writes to a tensor outside itself through .data, or records the write"
        # Tensors that it reached in some other way are constants, which are right only until they change.
        self.strangers = [
            (t, value) for ref, value in tracer.strangers if (t := ref()) is not None and id(t) not in known
        ]
        if any(node_of(t) is not None for t, _ in self.strangers):
            return "it uses a recorded tensor that it does not reach by name"
        return None

    @collection_paused()
    def prepare(self, tracer: Tracer, outputs: list[Tensor], arguments: int) -> None:
        program = tracer.program(outputs)
        self.draws = [instruction.op for instruction in tracer.instructions if not instruction.operands]
        slots = [instruction.results[0] for instruction in tracer.instructions if not instruction.operands]
        everything = chain(program.outputs, *[instruction.operands for instruction in program.instructions])
        used = set(program.slots_read([*everything])) if self.kinds else set()
        kept = [i for i in range(len(self.kinds)) if arguments + i in used]
        self.around = [self.surroundings.tensors[i] for i in kept]
        self.twins = [tuple(self.surroundings.tensors[i - arguments] for i in pair) for pair in self.twins]
        self.kinds = [self.kinds[i] for i in kept]
        self.program = program = program.with_inputs(
            [*range(arguments), *[arguments + i for i in kept], *slots]
        )
        self.is_double = all(dtype.char not in "efF" for _, dtype in tracer.types)
        self.records = any(ref.link is not None for ref in program.outputs)
        self.simple = not (
            self.around or self.twins or self.draws or self.strangers or self.updated or any(self.as_tensor)
        )
        if self.surroundings.size > 2000 + 30 * len(tracer.instructions) + program.nbytes / 256:
            self.obstacle = "checking the data around it would take longer than it does"

    def on_arrays(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The first replay compiles the program, which then takes this method's place."""
        vars(self)["on_arrays"] = run = compiled(self.program, inputs)
        return run(inputs)

    def replay(self, arguments: list[Any]) -> Any:
        if self.simple:
            return self.build(iter(self.on_arrays(arguments)))
        read = RECORDER.read
        if (
            [*map(kind_of, self.around)] != self.kinds
            or (self.twins and any(read(a) is not read(b) for a, b in self.twins))
            or (self.strangers and any(read(t) is not value for t, value in self.strangers))
        ):
            raise GuardFailed
        stream = generator().bit_generator.state if self.draws else None
        inputs = [*arguments, *self.around, *[draw.forward() for draw in self.draws]]
        try:
            if self.records:
                results = self.recorded(inputs)
            else:
                results = list(
                    map(wrap, self.on_arrays([read(x) if isinstance(x, Tensor) else x for x in inputs]))
                )
        except Exception:
            if stream is not None:
                generator().bit_generator.state = stream
            raise
        for t, value in zip(self.updated, results[len(self.as_tensor) :]):
            assign(t, value)
        return self.build(
            iter([t if wanted else read(t).copy() for t, wanted in zip(results, self.as_tensor)])
        )

    @functools.cached_property
    def recorded(self) -> Callable[[Sequence[Any]], list[Tensor]]:
        return differentiable(self.program, lambda inputs: self.on_arrays(inputs))


def kind_of(t: Tensor) -> object:
    return t.shape, t.dtype, node_of(t) is None


def through_the_door(instruction: Instruction, operands: list[Any]) -> Any:
    if instruction.op is guard:
        return guard.forward(*map(value_of, operands)) or ()
    return current().apply(instruction.op, operands, instruction.params)


def differentiable(
    program: Program, on_arrays: Callable[..., Any]
) -> Callable[[Sequence[Any]], list[Tensor]]:
    """The program as one fused op. Its backward pass is traced in turn, and repeats the forward pass."""
    linked = [position for position, ref in enumerate(program.outputs) if ref.link is not None]
    others = [position for position, ref in enumerate(program.outputs) if ref.link is None]
    shapes, dtypes = zip(*[program.types[program.outputs[position].slot] for position in linked])

    def op_by_op(inputs: Sequence[Any]) -> list[Tensor]:
        return program.replay(inputs, through_the_door)

    is_complex = any(dtype.kind == "c" for _, dtype in program.types)
    if len(set(dtypes)) > 1 or is_complex or program.nodes or not worth_repeating(program):
        return op_by_op

    def packed(results: Sequence[Array]) -> Any:
        """An op has one result with a gradient, so several are joined."""
        first = (
            results[linked[0]]
            if len(linked) == 1
            else np.concatenate([results[i].reshape(-1) for i in linked])
        )
        return first, *[results[position] for position in others]

    def definition(*inputs: Tensor) -> Any:
        results = packed(op_by_op(inputs))
        return results if others else results[0]

    def pull(g: Tensor, wanted: tuple[bool, ...], *inputs: Tensor) -> list[Array]:
        def forward() -> tuple[list[Tensor], Tensor]:
            xs = [variable_on(as_tensor(x)) if want else x for x, want in zip(inputs, wanted)]
            return [x for x, want in zip(xs, wanted) if want], packed(op_by_op(xs))[0]

        xs, y = inside_transform(forward)
        return [
            value if isinstance(g, Tensor) else value_of(value)
            for value in Sweeps([y], xs)([g], record=False)
        ]

    quick_pull = Jit(pull, watches=False)

    def backward(g: Array, out: Any, wanted: Sequence[Any], *inputs: Array) -> list[Array]:
        grads = map(value_of, quick_pull(g, tuple(map(bool, wanted)), *inputs))
        return [next(grads) if want else None for want in wanted]

    op = fused(
        "jit",
        definition,
        lambda *inputs, save: packed(on_arrays(inputs)),
        backward,
        lambda *_: True,
        1 + len(others),
        reads_out=False,
    )
    spans = list(pairwise(accumulate(map(math.prod, shapes), initial=0)))

    def at_once(inputs: Sequence[Any]) -> list[Tensor]:
        out = op(*map(as_tensor, inputs))
        first, *rest = out if others else [out]
        parts = (
            [first]
            if len(linked) == 1
            else [fresh(first[a:b].reshape(shape)) for (a, b), shape in zip(spans, shapes)]
        )
        found = dict(zip(linked + others, parts + rest))
        return [found[position] for position in range(len(found))]

    return at_once
