"""grad, jacobian and their kind. Arrays in, arrays out; nested or given tensors, they stay differentiable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, constant, fresh, node_of, within
from ..arrays.buffers import ordinary
from ..arrays.modes import nested
from ..arrays.tensor import last_used_node
from ..core import RECORDER, Op, Tensor, as_tensor, interpreter, recording, wrap
from ..core.backward import ancestors
from ..ops.batching import on_stacks
from ..ops.complex import from_parts
from ..ops.primitive import Primitive
from ..passes import Sweeps, start_of
from ..passes.discard import any_nan, identity
from ..passes.driver import check_real, ones_for
from ..passes.routes import between
from ..passes.stacked import is_mostly_elementwise, stacked_pass
from .trace import Trace, holds_tensors, matching
from .trees import branches, leaves, rebuild, tree_map
from .vectorizing import Batched

Function = Callable[..., Any]
FEW = 10  # sweeps, which take less time than tracing one
Argnums = int | Sequence[int]


def trace_and_grad(f: Function, args: Any, kwargs: Any, argnums: Argnums, has_aux: bool) -> tuple[Trace, Any]:
    trace = Trace(f, args, kwargs, argnums, has_aux)
    if branches(trace.output_tree) is not None:
        raise TypeError(
            f"grad needs a scalar result, not a {type(trace.output_tree).__name__}: pass has_aux=True "
            "for (value, aux), or use jacobian"
        )
    y = trace.outputs[0]
    if y.size != 1:
        raise ValueError(f"grad needs a scalar result, not shape {y.shape}: sum it, or use jacobian")
    check_real(y, "use jacobian for the derivative of a holomorphic function")
    grads = trace.pull([ones_for(y)], trace.record)
    return trace, rebuild(trace.input_tree, map(trace.export, grads))


def aux_of(trace: Trace) -> Any:
    aux = tree_map(ordinary, trace.aux)
    return tree_map(lambda item: trace.export(item) if isinstance(item, Tensor) else item, aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `(f(*args), gradient)`; with `has_aux`, `((value, aux), gradient)`."""

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        trace, gradient = trace_and_grad(f, args, kwargs, argnums, has_aux)
        return (trace.value(), aux_of(trace)) if has_aux else trace.value(), gradient

    return evaluate


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of the scalar `f(*args)`; with `has_aux`, `(gradient, aux)`."""

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        trace, gradient = trace_and_grad(f, args, kwargs, argnums, has_aux)
        return (gradient, aux_of(trace)) if has_aux else gradient

    return evaluate


def vjp(f: Function, *args: Any) -> tuple[Any, Function]:
    """`f(*args)`, and a function from a cotangent of it to a tuple with a gradient for each argument."""
    trace = Trace(f, args, {}, range(len(args)))

    def pullback(cotangent: Any) -> Any:
        tensors = nested.get() or holds_tensors(cotangent)
        record = bool(recording.get()) and (trace.record or any(map(node_of, leaves(cotangent))))
        grads = trace.pull(matching(trace.output_tree, cotangent, "the cotangent"), record)
        return rebuild(trace.input_tree, [trace.export(g, tensors, record) for g in grads])

    return trace.value(), pullback


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents: jvp(f, (x,), (v,))")
    trace = Trace(f, primals, {}, range(len(primals)), also_given=tangents)
    pushed = trace.pushforward()(matching(trace.input_tree, tangents, "the tangent"), trace.record)
    return trace.value(), rebuild(trace.output_tree, map(trace.export, pushed))


def hvp(f: Function, x: Any, v: Any, *args: Any) -> Any:
    """The Hessian of the scalar `f(x, *args)` times `v`, without forming the Hessian."""
    trace = Trace(grad(f), (x, *args), {}, 0, also_given=v)
    grads = trace.pull(matching(trace.output_tree, v, "v"), trace.record)  # the Hessian is symmetric
    return rebuild(trace.input_tree, map(trace.export, grads))


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the Jacobian of `f`, of shape `out.shape + in.shape`; or that and `aux`."""

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        trace = Trace(f, args, kwargs, argnums, has_aux)
        xs, ys = trace.inputs, trace.outputs
        if sum(y.size for y in ys) <= sum(x.size for x in xs) or users_ops_in(ys):
            blocks = sweep_basis(trace.pull, ys, xs, trace.record, axis=0)
        else:
            columns = sweep_basis(trace.pushforward(), xs, ys, trace.record, axis=-1)
            blocks = [list(row) for row in zip(*columns)]
        rows = [
            [trace.export(shaped(block, y.shape + x.shape)) for x, block in zip(xs, row)]
            for y, row in zip(ys, blocks)
        ]
        found = rebuild(trace.output_tree, [rebuild(trace.input_tree, row) for row in rows])
        return (found, aux_of(trace)) if has_aux else found

    return evaluate


def shaped(block: Array, shape: tuple[int, ...]) -> Array:
    return block if block.shape == shape else block.reshape(shape)


def users_ops_in(ys: Sequence[Tensor]) -> bool:
    """Forward mode differentiates the rules, which a user's op need not allow."""
    nodes = (node for root in filter(None, map(node_of, ys)) for node in ancestors(root))
    return any(isinstance(node.op, Primitive) for node in nodes)


def sweep_basis(
    sweep: Sweeps, starts: Sequence[Tensor], ends: Sequence[Tensor], record: bool, axis: int
) -> list[list[Array]]:
    """For each start and each end, the sweeps of every unit vector, stacked along `axis`."""
    blocks = []
    for position, start in enumerate(starts):
        if not record and (found := in_one_pass(sweep, position, start)) is not None:
            blocks.append([np.moveaxis(stack, 0, axis) for stack in found] if axis else found)
            continue

        def one_sweep(unit: list[Tensor], position: int = position) -> list[Array]:
            seeds = [unit[0] if other == position else None for other in range(len(starts))]
            return sweep(seeds, record)

        both = [
            on_basis(one_sweep, start, one, axis) or [np.zeros(0)] * len(ends)
            for one in ((1, 1j) if start.dtype.kind == "c" else (1,))
        ]
        blocks.append([complex_block(a, b, axis) for a, b in zip(*both)] if both[1:] else both[0])
    return blocks


def in_one_pass(sweep: Sweeps, position: int, start: Tensor) -> list[Array] | None:
    """The sweeps of every unit vector, stacked; or None if the graph does not suit, or they meet a NaN."""
    root, size = sweep.roots[position], start.size
    if (
        size < 2
        or root is None
        or interpreter.get() is not RECORDER
        or not is_mostly_elementwise(root[1], size)
    ):
        return None
    found = stacked_pass(*root, np.eye(size).reshape(size, *start.shape), set(sweep.targets))
    stacks = [found[x] if x in found else np.zeros((size, *shape), dtype) for x, shape, dtype in sweep.inputs]
    return None if any(map(any_nan, stacks)) else stacks


def on_basis(
    function: Callable[[list[Tensor]], list[Array]], like: Tensor, one: complex, axis: int
) -> list[Array]:
    """`function` of each unit vector, stacked. It is batched, in blocks small enough to stay in memory."""

    def units(start: int, *count: int) -> list[Tensor]:
        rows = np.zeros((*count, *like.shape), like.dtype)
        rows.reshape(-1)[start :: like.size + 1] = one
        return [wrap(rows)]

    if (size := like.size) == 1:
        return function(units(0))
    if size <= FEW:
        return [np.stack(parts, axis) for parts in zip(*[function(units(i)) for i in range(size)])]
    batched = Batched(lambda unit: [*map(as_tensor, function(unit))], units(0), size)
    count = -(-size // -(-size // batched.block_size()))
    with np.errstate(all="ignore"):  # as in any backward pass
        blocks = [
            batched(units(at, min(count, size - at)), from_first=not at) for at in range(0, size, count)
        ]
    stacks = [np.concatenate(parts) if parts[1:] else parts[0] for parts in zip(*blocks)]
    return [np.moveaxis(stack, 0, axis) for stack in stacks] if axis else stacks


def complex_block(along_real: Array, along_imag: Array, axis: int) -> Array:
    """One block from the sweeps of 1 and of i. Between complex numbers there is one only if they agree."""
    if along_real.dtype.kind != "c":
        return from_parts(along_real, along_imag)
    block = holomorphic(along_real, constant(along_imag))
    return block.conj() if axis == 0 else block


def if_holomorphic(along_real: Array, along_imag: Array) -> Array:
    tolerance = np.finfo(along_real.dtype).eps ** 0.5 * abs(along_real).max(initial=0)
    if (abs(along_imag - 1j * along_real) > tolerance).any():
        raise TypeError(
            "this function of complex numbers is not holomorphic (the gradient of a real loss seldom is), so "
            "no single complex matrix holds its derivatives: pass the real and imaginary parts as two real "
            "arguments, or use jvp, vjp or hvp"
        )
    return along_real


holomorphic = Op("holomorphic", if_holomorphic, lambda g, out, *_: g, elementwise=True)


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the second derivatives of `f`, of shape `out.shape + in.shape + in.shape`."""
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


# `value`, as a function of `x` that happens to be constant.
constant_in = Op(
    "constant",
    lambda x, value: value,
    lambda g, out, x, value: np.zeros_like(g),
    selects=True,
    batch=on_stacks,
)


def gradients(y: Tensor, xs: Tensor | Sequence[Tensor], grad: Any = None) -> list[Tensor]:
    """The gradient of `y` for each of `xs`, as tensors that can be differentiated again.

    It leaves `.grad` and the graph alone. `grad` is the gradient of `y` itself, needed unless it is a scalar.
    """
    xs = [xs] if isinstance(xs, Tensor) else list(xs)
    for position, x in enumerate(xs):
        if not isinstance(x, Tensor) or last_used_node(x) is None:
            raise ValueError(f"xs[{position}] is not in the graph: make it a Tensor with requires_grad=True")
    y = as_tensor(y)
    root, seed = start_of(y, None if grad is None else np.zeros(y.shape))
    seed = seed if grad is None else as_tensor(grad, y.dtype)
    if seed.shape != y.shape:
        raise ValueError(f"grad has shape {seed.shape}, but the tensor has shape {y.shape}")
    sweep = Sweeps([y], xs)
    route = between(sweep.targets, root)
    reached = {root}.union(*route.values())
    for position, node in enumerate(sweep.targets):
        if node not in reached and node.op not in (None, identity) and not any(old.released for old in route):
            raise ValueError(
                f"y was not computed from xs[{position}], which is itself the result of an op. A slice or "
                "other result made apart from y has no gradient: ask for that of the tensor it came from, "
                "and index that gradient"
            )

    def connected() -> list[Tensor]:
        grads = map(as_tensor, sweep([seed], record=True))
        return [fresh(g) if g.requires_grad else constant_in(x, g) for x, g in zip(xs, grads)]

    return within(recording, True, connected)
