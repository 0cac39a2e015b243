"""A function of PyTorch's tensors, whose pullback is PyTorch's. Nothing imports torch before the user has."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays import Array
from ..transforms.trees import leaves, tree_map
from .arguments import Arguments, Input, as_numpy, is_floating, is_torch
from .subjects import Function, Pullback, Subject, results
from .vectors import widened

# From values to the tensors that hold them, and the results.
Run = Callable[[Sequence[Array]], tuple[list[Any], list[Any]]]


class Torch(Subject):
    def __init__(self, inputs: list[Input], run: Run, constants: Sequence[Any]) -> None:
        self.inputs, self.constants = inputs, constants
        self.torch = importlib.import_module("torch")
        self.run: Run = self.torch.enable_grad()(run)

    def evaluate(self, values: Sequence[Array]) -> list[Array]:
        return [np.array(as_numpy(y)) for y in self.run(values)[1]]

    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]:
        def pull(seeds: Sequence[Array]) -> list[Array]:
            xs, ys = self.run(values)  # again, since other calls have swapped the parameters
            return list(map(as_numpy, self.pulled(xs, ys, list(map(self.torch.tensor, seeds)), False)))

        return self.evaluate(values), pull

    def pulled(self, xs: list[Any], ys: list[Any], seeds: list[Any], record: bool) -> list[Any]:
        live = [(y, g.to(y)) for y, g in zip(ys, seeds) if is_torch(y) and y.requires_grad]
        if not live:
            return [self.torch.zeros_like(x) for x in xs]
        outputs, upstream = zip(*live)
        grads = self.torch.autograd.grad(outputs, xs, upstream, True, record, materialize_grads=True)
        return [g.to_dense() for g in grads]

    def derivative(self, rng: np.random.Generator) -> "Torch":
        count = len(self.inputs)

        def run(values: Sequence[Array]) -> tuple[list[Any], list[Any]]:
            xs, ys = self.run(values[:count])
            seeds = [self.torch.tensor(value, requires_grad=True) for value in values[count:]]
            return xs + seeds, self.pulled(xs, ys, seeds, True)

        return Torch(self.with_upstream(rng), run, self.constants)


def is_module(item: object) -> bool:
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(item).__mro__)


@contextmanager
def torch_subject(
    f: Function, args: Arguments, params: dict[str, Any], modules: Sequence[Any], explicit: bool
) -> Iterator[Torch]:
    """As in PyTorch, if some tensors require a gradient then the rest are constants, unless `explicit`."""
    torch = importlib.import_module("torch")
    slots = [slot for slot in args.slots if is_torch(args.leaves[slot])]
    if not explicit:
        slots = [slot for slot in slots if args.leaves[slot].requires_grad] or slots
    args.keep(slots)
    given = [args.leaves[slot] for slot in slots]
    trained = {name: p for name, p in params.items() if p.requires_grad and not any(p is x for x in given)}
    inputs = args.inputs + [
        Input(name, f"parameter {name}", widened(as_numpy(p))) for name, p in trained.items()
    ]
    # Tensors that `f` may reach without being handed them get their new values in place.
    homes = [x if x.requires_grad and x.is_leaf else None for x in given] + list(trained.values())
    held: list[Any] = [
        *params.values(),
        *(b for module in modules for b in module.buffers()),
        *filter(is_torch, homes),
    ]
    saved, stream = [(t, t.data) for t in held], torch.get_rng_state()
    double = True

    def copied(t: Any) -> Any:
        if not is_torch(t):
            return t
        wide = torch.promote_types(t.dtype, torch.float64) if double and is_floating(t) else t.dtype
        return t.detach().to(wide, copy=True)

    def run(values: Sequence[Array]) -> tuple[list[Any], list[Any]]:
        torch.set_rng_state(stream)
        originals = {id(t): data for t, data in saved}
        for t, data in saved:
            t.data = copied(data)
        xs = []
        for value, home, like in zip(values, homes, [*given, *trained.values()]):
            like = originals.get(id(like), like)
            x = torch.tensor(value.copy("K"), dtype=None if double else like.dtype, device=like.device)
            if home is not None:
                home.data = x
            xs.append(x.requires_grad_() if home is None else home)
        passed = [x.clone() for x in xs[: len(given)]]  # not leaves, so `f` may write
        own = set(map(id, passed))
        out = f(*tree_map(lambda t: t if id(t) in own else copied(t), args.filled(passed)))
        return xs, results(leaves(out) if isinstance(out, tuple) else out)

    try:
        subject = Torch(inputs, run, [as_numpy(item) for item in args.constants])
        try:
            subject.evaluate([item.value for item in inputs])
        except RuntimeError:  # PyTorch does not mix precisions, and `f` may hold float32 tensors of its own
            double = False
        yield subject
    finally:
        torch.set_rng_state(stream)
        for t, data in saved:
            t.data = data
