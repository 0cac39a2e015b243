"""Modules: objects that hold parameters, buffers and other modules."""

from __future__ import annotations

import inspect
import textwrap
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..engine import Tensor, as_tensor, value_of, writes
from ..engine.operands import real_array
from .inputs import InputError

# Lets `explain` find a parameter's name, and `gradcheck` put running statistics back.
LIVE: weakref.WeakSet[Module] = weakref.WeakSet()


class Parameter(Tensor):
    """A leaf tensor that modules report as something to train."""

    def __init__(
        self, data: Any, requires_grad: bool = True, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(value_of(data), requires_grad, dtype, name)


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Subclass it, assign layers and parameters as attributes (lists and dicts too), and write `forward`."""

    training = True
    _buffers: Mapping[str, bool] = {}  # name -> whether it goes into state_dict()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        LIVE.add(module)
        return module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward() method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.forward(*args, **kwargs)
        except InputError as error:
            if not error.located:
                error.args, error.located = (f"{type(self).__name__}({self.extra_repr()}): {error}",), True
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(getattr(self, name, None), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} is a parameter: assign an nn.Parameter, or set {name}.data")
        super().__setattr__(name, as_tensor(value) if name in self._buffers and value is not None else value)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Keep state that is not trained, such as running statistics, as the tensor `self.<name>`."""
        self._buffers = {**self._buffers, name: persistent}
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        setattr(self, name, param)

    def add_module(self, name: str, module: Module | None) -> None:
        setattr(self, name, module)

    # Finding what a module holds

    def _members(self) -> Iterator[tuple[str, Any]]:
        return nested_members(vars(self).items(), "", ())

    def _walk(self, prefix: str = "", outer: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Every module under each of its prefixes, which end in a dot."""
        yield prefix, self
        for name, member in self._members():
            if isinstance(member, Module) and member is not self and member not in outer:
                yield from member._walk(f"{prefix}{name}.", (*outer, self))

    def _own(self, parameters: bool, buffers: bool, saved_only: bool) -> Iterator[tuple[str, Any]]:
        if parameters:
            yield from ((name, item) for name, item in self._members() if isinstance(item, Parameter))
        for name, persistent in self._buffers.items() if buffers else ():
            if getattr(self, name, None) is not None and (persistent or not saved_only):
                yield name, getattr(self, name)

    def _tensors(
        self, parameters: bool, buffers: bool, recurse: bool = True, saved_only: bool = False
    ) -> Iterator[tuple[str, Any]]:
        for prefix, module in self._walk() if recurse else [("", self)]:
            for name, tensor in module._own(parameters, buffers, saved_only):
                yield prefix + name, tensor

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, under the first of its names."""
        return distinct(self._tensors(True, False, recurse))

    def named_buffers(self, *, recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        return distinct(self._tensors(False, True, recurse))

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return distinct((prefix[:-1], module) for prefix, module in self._walk())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return distinct((name, item) for name, item in self._members() if isinstance(item, Module))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    # Changing all of it

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""

        def visit(*path: Module) -> None:
            for child in path[-1].children():
                if child not in path:  # it may refer back to its owner
                    visit(*path, child)
            fn(path[-1])

        visit(self)
        return self

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self.children():
            if child.training != mode or self not in child.modules():  # it may refer back to its owner
                child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the floating parameters and buffers, in place."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"a module needs a floating dtype, not {np.dtype(dtype)}")
        for _, tensor in distinct(self._tensors(True, True)):
            if tensor.dtype.kind == "f":
                grad = tensor.grad
                writes.rebind(tensor, value_of(tensor).astype(dtype), tensor._node)
                if tensor.requires_grad:
                    tensor.retain_grad()  # in the new dtype
                    tensor.grad = None if grad is None else grad.astype(dtype)
        return self

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A snapshot of the parameters and buffers: C-contiguous arrays under PyTorch's keys."""
        return {name: tensor.numpy() for name, tensor in self._tensors(True, True, saved_only=True)}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Take these values, or change nothing and name every entry that does not fit."""
        own = dict(self._tensors(True, True, saved_only=True))
        given = {id(tensor) for name, tensor in own.items() if name in state_dict}  # tied weights need one
        mismatch = Mismatch(
            [name for name, tensor in own.items() if id(tensor) not in given],
            [name for name in state_dict if name not in own],
        )
        problems = [f"missing: {name}" for name in mismatch.missing_keys if strict]
        problems += [f"unexpected: {name}" for name in mismatch.unexpected_keys if strict]
        values: dict[Tensor, Any] = {}
        for name, tensor in own.items():
            if name in state_dict:
                try:
                    values[tensor] = fitted(state_dict[name], tensor, values.get(tensor))
                except (TypeError, ValueError) as error:
                    problems.append(f"{name}: {error}")
        if problems:
            raise ValueError("\n  ".join([f"this state does not fit the {type(self).__name__}:", *problems]))
        for tensor, value in values.items():
            tensor.data = value
        return mismatch

    # Showing it

    def extra_repr(self) -> str:
        """The constructor's arguments that are kept as attributes and differ from their defaults."""
        parts = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, argument.default)
            if name == "bias" and not isinstance(value, bool):
                value = value is not None
            if name in vars(self) and isinstance(value, (int, float, str, tuple)):
                if argument.default is argument.empty:
                    parts.append(repr(value))
                elif value not in (argument.default, (argument.default,), (argument.default,) * 2):
                    parts.append(f"{name}={value!r}")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return self._describe(())

    def _describe(self, outer: tuple[Module, ...]) -> str:
        lines = [
            textwrap.indent(f"({name}): {child._describe((*outer, self))}", "  ")
            for name, child in self._members()
            if isinstance(child, Module) and child not in outer
        ]
        inside = "\n".join([self.extra_repr(), *lines, ""]) if lines else self.extra_repr()
        count = sum(parameter.size for parameter in self.parameters())
        frozen = sum(parameter.size for parameter in self.parameters() if not parameter.requires_grad)
        note = f"  # {count:,} parameters" + (f", {frozen:,} frozen" if frozen else "")
        return f"{type(self).__name__}({inside}){note if count else ''}"


def nested_members(
    items: Iterable[tuple[Any, Any]], prefix: str, outer: tuple[int, ...]
) -> Iterator[tuple[str, Any]]:
    """The modules and parameters among named items, and inside their lists, tuples and dicts."""
    for key, item in items:
        if isinstance(item, (Module, Parameter)):
            yield f"{prefix}{key}", item
        elif isinstance(item, (list, tuple, dict)) and id(item) not in outer:
            inner = item.items() if isinstance(item, dict) else enumerate(item)
            yield from nested_members(inner, f"{prefix}{key}.", (*outer, id(item)))


def distinct(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item


def fitted(given: Any, tensor: Tensor, under_another_name: Any) -> Any:
    value = real_array(value_of(given))
    if value.shape != tensor.shape:
        raise ValueError(f"has shape {value.shape}, but the model's has shape {tensor.shape}")
    value = value.astype(tensor.dtype, copy=False)
    if under_another_name is not None and not np.array_equal(value, under_another_name, equal_nan=True):
        raise ValueError("is tied to another entry in the model, but their values differ")
    return value
