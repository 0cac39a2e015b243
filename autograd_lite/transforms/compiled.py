"""Turning a program into a function on plain arrays."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from .. import kernels
from ..arrays.indexing import IN_PLACE
from ..core import Value
from .lowering import Unsupported, Unusual, lowered
from .lowering.placement import AWKWARD, DOUBLE, arena_dtype, fits
from .lowering.rules import RULES, key_of
from .program import Program, Ref, guard

Function = Callable[[Sequence[Value]], Sequence[Value]]
KEPT_ARENA = 1 << 28  # bytes; a larger one is given back after each call
SAVED = 1 << 14  # bytes that an op can go through in the time that recording one takes
FEWEST = 4  # ops, whose recording costs as much as that of a program as one op


@contextmanager
def collection_paused() -> Iterator[None]:
    """A program is millions of objects with no cycles, which the collector would search again and again."""
    enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if enabled:
            gc.enable()


def worth_repeating(program: Program) -> bool:
    """Whether running the program twice on arrays, as its backward pass does, beats recording it once."""
    arena, has_loop, cost = arena_dtype(program), kernels.serves(DOUBLE, kernels.WORTH_COMPILING), 0
    for op, operands, _, results in program.instructions:
        kinds = [
            program.types[slot] for slot in (*results, *[x.slot for x in operands if isinstance(x, Ref)])
        ]
        if not op.built_in:  # there is no telling how long it takes
            return False
        if key_of(op) not in RULES and op is not guard and not op.elementwise:
            cost += 8 * SAVED
        elif has_loop and (op.elementwise or not op.bilinear) and all(fits(arena, kind) for kind in kinds):
            continue
        cost += sum(math.prod(shape) * dtype.itemsize for shape, dtype in kinds)
    return cost < SAVED * (len(program.instructions) - FEWEST)


def compiled(program: Program, example: Sequence[Value]) -> Function:
    """A function from such inputs to the outputs, each a new array. It may raise GuardFailed."""
    if not kernels.serves(DOUBLE, kernels.WORTH_COMPILING):
        return op_by_op(program)
    awkward = [slot for slot, x in enumerate(example) if x.size > AWKWARD and not x.flags.c_contiguous]
    try:
        with collection_paused():
            quick, new_arena = lowered(program, awkward)
    except Unsupported:
        return op_by_op(program)
    arenas: list[Value] = []  # each thread takes its own, and an exception only loses one
    slots = [*range(program.inputs), len(program.types)]
    function = only_loop(quick) or partial(
        lambda f, inputs, arena: f((*inputs, arena)), op_by_op(quick, slots)
    )
    definition = cache(lambda: op_by_op(program))

    def run(inputs: Sequence[Value]) -> Sequence[Value]:
        try:
            arena = arenas.pop()
        except IndexError:
            arena = new_arena()
        try:
            return function(inputs, arena)
        except Unusual:
            pass
        finally:
            if arena.nbytes <= KEPT_ARENA:
                arenas.append(arena)
        return definition()(inputs)

    return run


def only_loop(program: Program) -> Callable[[Sequence[Value], Value], Sequence[Value]] | None:
    """A shortcut for a program that is one run of the loop, which takes a microsecond or two."""
    op, operands, _, results = program.instructions[0]
    outputs = [ref.slot for ref in program.outputs]
    if len(program.instructions) > 1 or sorted(outputs) != sorted(results):
        return None
    forward, reads = op.forward, picker([x.slot for x in operands[1:] if isinstance(x, Ref)])
    order = picker([*map({slot: i for i, slot in enumerate(results)}.__getitem__, outputs)])
    return lambda inputs, arena: order(forward(arena, *reads(inputs)))


def picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def op_by_op(program: Program, inputs: Sequence[int] | None = None) -> Function:
    """The definition of a replay: call each op in turn, and free each value after its last use."""
    places = {slot: i for i, slot in enumerate(range(program.inputs) if inputs is None else inputs)}
    count, blank = len(places), list[Any]()

    def place(x: object) -> int:
        if isinstance(x, Ref) and x.slot in places:
            return places[x.slot]
        blank.append(program.constants.get(x.slot) if isinstance(x, Ref) else x)
        if isinstance(x, Ref):
            places[x.slot] = count + len(blank) - 1
        return count + len(blank) - 1

    last_uses = program.last_uses
    overwritten, steps = overwritable(program, last_uses), []
    for (op, operands, params, results), done in zip(program.instructions, last_uses):
        targets = [i for i, x in enumerate(operands) if isinstance(x, Ref) and x.slot in overwritten]
        in_place = op in IN_PLACE and 0 in targets and operands[0].slot in done  # type: ignore[union-attr]
        forward = (IN_PLACE[op] if in_place else op).forward
        forward = partial(forward, **params) if params else forward
        forward = partial(unshared, forward, targets) if targets and not in_place else forward
        reads, writes = picker([*map(place, operands)]), [place(Ref(slot, None)) for slot in results]
        steps.append((forward, reads, writes, [places[slot] for slot in done if slot in places]))
    outputs = picker([*map(place, program.outputs)])
    constants = {id(owner(value)) for value in program.constants.values()}

    @np.errstate(all="ignore")
    def run(inputs: Sequence[Value]) -> list[Value]:
        values = [*inputs, *blank]
        for forward, reads, writes, done in steps:
            out = forward(*reads(values))
            if type(out) is tuple:
                for i, value in zip(writes, out):
                    values[i] = value
            elif writes:
                values[writes[0]] = out
            out = value = None
            for i in done:
                values[i] = None
        found, taken = [], set(map(id, map(owner, inputs)))
        for x in outputs(values):
            found.append(own(x, taken, constants))
        return found

    return run


def overwritable(program: Program, last_uses: Sequence[Sequence[int]]) -> set[int]:
    """The copies that one write made and the next may write to, so that a loop of writes copies only once."""
    copies, found = set[int](), set()
    for (op, operands, _, results), done in zip(program.instructions, last_uses):
        if op in IN_PLACE:
            if isinstance(x := operands[0], Ref) and x.slot in copies and x.slot in done:
                found.add(x.slot)
            copies.update(results)
        elif not op.built_in:  # a user's function may keep what it is given
            copies.difference_update(program.slots_read(operands))
    return found


def unshared(forward: Callable[..., Any], positions: Sequence[int], *operands: Any) -> Any:
    """The op's results, copied if they are views of operands that will be overwritten."""

    def apart(x: Any) -> Any:
        return (
            x.copy() if x is not None and any(np.may_share_memory(x, operands[i]) for i in positions) else x
        )

    out = forward(*operands)
    return tuple(map(apart, out)) if type(out) is tuple else apart(out)


def owner(x: Any) -> Any:
    return x if x.base is None else x.base


def own(x: Any, taken: set[int], constants: set[int]) -> Any:
    """An output as an array that only the caller has. It is copied only if it is not that already."""
    if type(x) is np.ndarray and x.ndim and (x.flags.carray or x.flags.owndata):
        base = owner(x)
        is_whole = type(base) is np.ndarray and base.flags.owndata and base.size == x.size
        if is_whole and x.flags.writeable and id(base) not in taken and id(base) not in constants:
            taken.add(id(base))
            return x
    return np.array(x, order="C")[()]
