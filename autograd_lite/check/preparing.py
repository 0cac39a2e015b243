"""From what the user passed to a subject: whose gradient it is, and which numbers are its inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core import Tensor
from ..nn.module import Module
from ..transforms.trace import checked_positions
from ..transforms.trees import leaves
from .arguments import Arguments, Numbers, is_torch
from .handwritten import HandWritten
from .isolation import isolated
from .pytorch import is_module, torch_subject
from .subjects import Function, Subject, engine_subject


@contextmanager
def prepared(
    f: Function, args: Sequence[Any], argnums: Any, params: Any, rule: Function | None, is_vjp: bool
) -> Iterator[tuple[Subject, list[Any], int]]:
    """The subject, its inputs as they were given, and the number of integers whose gradients go unchecked."""
    positions = range(len(args)) if argnums is None else checked_positions(argnums, len(args))
    arguments, parameters = Arguments(args, positions), named(params)
    if rule is None and any(map(is_torch, [*arguments.leaves, *parameters.values()])):
        modules = [item for item in (f, *leaves(params)) if is_module(item)]
        with torch_subject(f, arguments, parameters, modules, argnums is not None) as subject:
            yield subject, [], 0
        return
    tensors = [item for item in arguments.leaves if isinstance(item, Tensor)]
    with isolated([*tensors, *parameters.values()]) as isolation:

        def build(arguments: Arguments) -> Subject:
            if rule is None:
                return engine_subject(f, arguments, parameters, isolation)
            return HandWritten(f, arguments, rule, is_vjp, isolation)

        arguments, left_out = with_integers(arguments, build, argnums is not None)
        yield build(arguments), [arguments.leaves[slot] for slot in arguments.slots], left_out


def with_integers(
    arguments: Arguments, build: Callable[[Arguments], Subject], named_by_user: bool
) -> tuple[Arguments, int]:
    """Check integers that stand among floats, are in `argnums` or have a gradient, if `f` allows that."""
    args, positions = arguments.given, arguments.positions

    def unasked(arguments: Arguments) -> list[int] | None:
        """The integers that a trial run gives gradients for, or None if it fails."""
        subject = build(arguments)
        try:
            ys, pull = subject.linearize([item.value for item in subject.inputs])
            pull([np.ones(y.shape, y.dtype) for y in ys])
        except (TypeError, IndexError, ValueError):
            return None
        return subject.unasked if isinstance(subject, HandWritten) else []

    packs = any(isinstance(arguments.leaves[slot], Numbers) for slot in arguments.slots)
    if not (arguments.integers or packs) or not (arguments.slots or named_by_user):
        return arguments, 0
    promoted = []
    if named_by_user:  # as `ag.grad` does, for an argument with no floats in it
        floating = {item.argument for item in arguments.inputs}
        promoted = [slot for slot in arguments.integers if arguments.places[slot][0] not in floating]
        arguments = Arguments(args, positions, promoted)
    packs = (wanted := unasked(arguments)) is not None or bool(promoted)
    if not packs:
        wanted = unasked(arguments := Arguments(args, positions, packs=False))
    left_out = 0
    for slot in wanted or ():
        if unasked(trial := Arguments(args, positions, [*promoted, slot], packs)) is None:
            left_out += arguments.value_at(slot).size
        else:
            arguments, promoted = trial, [*promoted, slot]
    return arguments, left_out


def has_parameters(item: object) -> bool:
    """Whether it is a module, of this library or PyTorch's, or one under `jit`."""
    return (
        isinstance(item, Module) or is_module(item) or isinstance(getattr(item, "__wrapped__", None), Module)
    )


def named(params: Any) -> dict[str, Any]:
    """Parameters by name, from a module, a dict, (name, tensor) pairs or bare tensors."""
    if has_parameters(params):
        params = (params if hasattr(params, "named_parameters") else params.__wrapped__).named_parameters()
    elif isinstance(params, Mapping):
        params = params.items()
    elif params is None or isinstance(params, Tensor) or is_torch(params):
        params = [] if params is None else [params]
    found: dict[str, Any] = {}
    for position, item in enumerate(params):
        name, tensor = item if isinstance(item, tuple) else (getattr(item, "name", None), item)
        name = f"params[{position}]" if name is None or name in found else str(name)
        if has_parameters(tensor):
            found.update({f"{name}.{key}": value for key, value in named(tensor).items()})
        elif isinstance(tensor, Tensor) or is_torch(tensor):
            found[name] = tensor
        else:
            raise TypeError(f"params must hold tensors, not {type(tensor).__name__}: pass the module itself")
    return found
