"""One traced call under `jit`: whether it can be repeated, and repeating it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..arrays import assign, constant, node_of, replace
from ..arrays.buffers import ordinary
from ..arrays.modes import nested
from ..arrays.views import base_of
from ..core import RECORDER, Tensor, as_tensor, value_of, wrap
from ..randomness import generator
from .as_op import differentiable
from .compiled import collection_paused, compiled
from .copies import Copies
from .program import GuardFailed
from .signature import Same, builder, flatten, objects
from .surroundings import Surroundings
from .tracer import Tracer
from .trees import leaves, tree_map


class TracedCall:
    """One run of `f`, and how to repeat it. Its inputs are arguments, tensors around `f`, and draws."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Any,
        kwargs: Any,
        floats: bool,
        watches: bool,
        jit: Callable[..., Any],
    ) -> None:
        self.call = f, args, kwargs, floats
        self.surroundings = Surroundings(*([f, *objects((args, kwargs))] if watches else []))
        self.obstacle: str | None = None
        self.jit = jit  # for its backward pass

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
        return differentiable(self.program, lambda inputs: self.on_arrays(inputs), self.jit)


def kind_of(t: Tensor) -> object:
    return t.shape, t.dtype, node_of(t) is None
