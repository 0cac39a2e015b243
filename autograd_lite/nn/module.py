"""Modules: objects that hold parameters, buffers and other modules."""

from __future__ import annotations

import inspect
import textwrap
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..arrays import assign
from ..core import Tensor, as_tensor, interpreter, numeric_array, value_of
from .habits import METHODS, Absent
from .hooks import Hook, Hooks
from .inputs import InputError
from .nesting import PLAIN, Search, unwrapped
from .settings import FLAG

T = TypeVar("T")


class Living:
    """Every module that exists. They are filed by identity, since a dataclass has no hash."""

    def __init__(self) -> None:
        self.modules: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
        self.parameters_made = 0

    def __iter__(self) -> Iterator[Module]:
        return (module for reference in self.modules.valuerefs() if (module := reference()) is not None)

    def buffers(self) -> Iterator[tuple[Module, str, Any]]:
        return ((module, name, getattr(module, name, None)) for module in self for name in module._buffers)


# Lets `explain` find a parameter's name, and `gradcheck` put running statistics back.
LIVE = Living()
# The modules whose `train()` is running. A child may refer back to one.
SWITCHING: set[int] = set()


class Parameter(Tensor):
    """A leaf tensor that modules report as something to train."""

    def __init__(
        self, data: Any, requires_grad: bool = True, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(value_of(data), requires_grad, dtype, name)
        LIVE.parameters_made += 1


# A name, a module or parameter, and whether it is inside a plain list, tuple or dict, or a wrapper.
Member = tuple[str, Any, bool]


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Subclass it, assign layers and parameters as attributes (lists and dicts too), and write `forward`."""

    training = True
    _buffers: Mapping[str, bool] = {}  # name -> whether it goes into state_dict()
    _forward_hooks: Hooks | None = None
    _member_search: Search | None = None
    _stand_ins: list[Member] | None = None  # its members during a `functional_call`

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        LIVE.modules[id(module)] = module
        return module

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # so that an argument which nobody takes is refused

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward() method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._forward_hooks is None:
                return self.forward(*args, **kwargs)
            return self._forward_hooks.run(self, args, kwargs)
        except InputError as error:
            if not error.located:
                error.args, error.located = (f"{type(self).__name__}({self.extra_repr()}): {error}",), True
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(getattr(self, name, None), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} is a parameter: assign an nn.Parameter, or set {name}.data")
        if name in self._buffers:
            value = None if value is None else as_tensor(value)
            if isinstance(old := getattr(self, name, None), Tensor) and old is not value:
                interpreter.get().wrote(old)  # so that `gradcheck` can put it back
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Keep state that is not trained, such as running statistics, as the tensor `self.<name>`."""
        setattr(self, name, None if tensor is None else as_tensor(tensor))
        self._buffers = {**self._buffers, name: persistent}

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        setattr(self, name, param)

    def add_module(self, name: str, module: Module | None) -> None:
        setattr(self, name, module)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(module, args)` before `forward`. Its result, if any, replaces `args`."""
        return Hook(vars(self).setdefault("_forward_hooks", Hooks()).before, hook, prepend, with_kwargs)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Hook:
        """Call `hook(module, args, output)` after `forward`. Its result, if any, replaces `output`."""
        return Hook(
            vars(self).setdefault("_forward_hooks", Hooks()).after, hook, prepend, with_kwargs, always_call
        )

    # Finding what a module holds

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, under the first of its names."""
        found = (
            (path + name, item)
            for path, _, own in walk(self, prefix, recurse)
            for name, item, _ in own
            if not isinstance(item, Module)
        )
        return distinct(found) if remove_duplicate else found

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        found = (
            (path + name, buffer)
            for path, module, _ in walk(self, prefix, recurse)
            for name in module._buffers
            if (buffer := getattr(module, name, None)) is not None
        )
        return distinct(found) if remove_duplicate else found

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        found = ((path[:-1], module) for path, module, _ in walk(self, prefix))
        return distinct(found) if remove_duplicate else found

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return distinct((name, item) for name, item, _ in own_members(self) if isinstance(item, Module))

    def get_submodule(self, target: str) -> Module:
        """The module under a dotted name, such as "layers.0.norm"."""
        if not target:
            return self
        children = {name: item for name, item, _ in members(self) if isinstance(item, Module)}
        for name, child in children.items():
            if f"{target}.".startswith(f"{name}."):
                return child.get_submodule(target[len(name) + 1 :])
        raise AttributeError(f"{type(self).__name__} has no submodule {target!r}: it holds {list(children)}")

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
                if not any(child is outer for outer in path):  # it may refer back to its owner
                    visit(*path, child)
            fn(path[-1])

        visit(self)
        return self

    def train(self, mode: bool = True) -> Self:
        FLAG.check("the mode of train()", mode)
        vars(self)["training"] = mode  # a frozen dataclass has a mode too
        try:
            SWITCHING.add(id(self))
            for child in self.children():
                if id(child) not in SWITCHING:
                    child.train(mode)
        finally:
            SWITCHING.discard(id(self))
        return self

    def eval(self) -> Self:
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            parameter.grad = None if set_to_none or parameter.grad is None else np.zeros_like(parameter.grad)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the floating parameters and buffers, in place."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"a module needs a floating dtype, not {np.dtype(dtype)}")
        for _, tensor in distinct(tensors(self)):
            if tensor.dtype.kind == "f":
                grad = tensor.grad
                assign(tensor, value_of(tensor).astype(dtype))
                if tensor.requires_grad:
                    tensor.retain_grad()  # in the new dtype
                    tensor.grad = None if grad is None else grad.astype(dtype)
        return self

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A read-only snapshot of the parameters and buffers: C-contiguous arrays under PyTorch's keys."""
        state = {name: tensor.numpy() for name, tensor in tensors(self, saved_only=True)}
        for array in state.values():
            array.flags.writeable = False  # a write could not reach the model
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Take these values, or change nothing and name every entry that does not fit."""
        own = dict(tensors(self, saved_only=True, aliases=True))
        given = {id(tensor) for name, tensor in own.items() if name in state_dict}  # tied weights need one
        mismatch = Mismatch(
            [name for name, tensor in tensors(self, saved_only=True) if id(tensor) not in given],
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
            assign(tensor, np.array(value, order="C"))
        return mismatch

    # Showing it

    def extra_repr(self) -> str:
        """The constructor's arguments that are kept as attributes and differ from their defaults."""
        parts = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, argument.default)
            if name == "bias" and not isinstance(value, bool):
                value = value is not None or vars(self).get("weight", ...) is None  # implied by affine=False
            if name in vars(self) and isinstance(value, (int, float, str, tuple)):
                if argument.default is argument.empty:
                    parts.append(repr(value))
                elif value not in (argument.default, *[(argument.default,) * axes for axes in (1, 2, 3)]):
                    parts.append(f"{name}={value!r}")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return self._describe(())

    def _describe(self, outer: tuple[int, ...]) -> str:
        lines = [
            textwrap.indent(f"({name}): {child._describe((*outer, id(self)))}", "  ")
            for name, child, _ in own_members(self)
            if isinstance(child, Module) and id(child) not in outer
        ]
        inside = "\n".join([self.extra_repr(), *lines, ""]) if lines else self.extra_repr()
        count = sum(parameter.size for parameter in self.parameters())
        frozen = sum(parameter.size for parameter in self.parameters() if not parameter.requires_grad)
        note = f"  # {count:,} parameters" + (f", {frozen:,} frozen" if frozen else "")
        return f"{type(self).__name__}({inside}){note if count else ''}"


for method in METHODS:
    setattr(Module, method, Absent(method))


def attributes(module: Module) -> dict[str, Any]:
    """`vars(module)`, and what a subclass keeps in `__slots__`."""
    state = object.__getstate__(module)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}  # type: ignore[return-value]


def members(module: Module) -> list[Member]:
    """The modules and parameters that `module` holds itself."""
    if module._stand_ins is not None:
        return module._stand_ins
    found: list[Member] = []
    search = None
    for name, item in attributes(module).items():
        if isinstance(item, (Module, Parameter)):
            found.append((name, item, False))
        elif isinstance(item, PLAIN):
            if search is None:
                search = Search(
                    (Module, Parameter), (len(LIVE.modules), LIVE.parameters_made), module._member_search
                )
            found += [(path, inner, True) for path, inner in search.items(name, item)]
        elif callable(item) and isinstance(inner := unwrapped(item, (Module,)), Module):
            found.append((name, inner, True))
    if module._member_search is not None or (search is not None and search.data):
        vars(module)["_member_search"] = search
    return found


def survey(root: Module, aliases: bool = False) -> dict[int, list[Member]]:
    """The members of each module under `root`, by the module's id.

    An alias is an entry of a plain container that has a better name, as in `list(self.fc.parameters())`: a
    parameter that is some module's attribute, or a module that is reached through fewer plain containers.
    """
    found: dict[int, list[Member]] = {}
    depths: dict[int, int] = {}  # the number of plain containers on the best path
    level, depth = [root], 0
    while level:
        deeper: list[Module] = []
        for module in level:
            if id(module) not in found:
                found[id(module)], depths[id(module)] = members(module), depth
                for _, item, listed in found[id(module)]:
                    if isinstance(item, Module):
                        (deeper if listed else level).append(item)
                    elif not listed:
                        depths[id(item)] = 0
        level, depth = deeper, depth + 1
    if aliases:
        return found
    return {
        owner: [each for each in own if not each[2] or depths.get(id(each[1]), depth) > depths[owner]]
        for owner, own in found.items()
    }


def own_members(module: Module) -> list[Member]:
    """`members(module)` without aliases."""
    own = members(module)
    return survey(module)[id(module)] if any(listed for _, _, listed in own) else own


def walk(
    root: Module, prefix: str = "", recurse: bool = True, aliases: bool = False
) -> list[tuple[str, Module, list[Member]]]:
    """Every module under each of its paths, which end in a dot, with its members."""
    start = prefix and f"{prefix}."
    if not recurse:
        return [(start, root, own_members(root))]
    found, visits = survey(root, aliases), []
    stack: list[tuple[str, Module, tuple[int, ...]]] = [(start, root, (id(root),))]
    while stack:
        path, module, outer = stack.pop()
        visits.append((path, module, found[id(module)]))
        for name, item, _ in reversed(found[id(module)]):
            if isinstance(item, Module) and id(item) not in outer:  # it may refer back to its owner
                stack.append((f"{path}{name}.", item, (*outer, id(item))))
    return visits


def tensors(root: Module, saved_only: bool = False, aliases: bool = False) -> Iterator[tuple[str, Tensor]]:
    """The parameters and buffers under each of their names, in the order of PyTorch's `state_dict()`."""
    return tensors_of(walk(root, aliases=aliases), saved_only)


def tensors_of(
    visits: list[tuple[str, Module, list[Member]]], saved_only: bool = False
) -> Iterator[tuple[str, Tensor]]:
    for path, module, own in visits:
        yield from ((path + name, item) for name, item, _ in own if not isinstance(item, Module))
        for name, persistent in module._buffers.items():
            if getattr(module, name, None) is not None and (persistent or not saved_only):
                yield path + name, getattr(module, name)


def distinct(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item


def fitted(given: Any, tensor: Tensor, under_another_name: Any) -> Any:
    if str(getattr(given, "dtype", "")).endswith("bfloat16"):  # NumPy has none, and float32 holds it exactly
        given = given.astype(np.float32) if isinstance(given, np.ndarray) else given.float()
    value = numeric_array(value_of(given))
    if value.shape != tensor.shape:
        raise ValueError(f"has shape {value.shape}, but the model's has shape {tensor.shape}")
    if value.dtype.kind == "c" and tensor.dtype.kind != "c":
        raise ValueError(f"is complex, but the model's is {tensor.dtype}")
    value = value.astype(tensor.dtype, copy=False)
    if under_another_name is not None and not np.array_equal(value, under_another_name, equal_nan=True):
        raise ValueError("is tied to another entry in the model, but their values differ")
    return value
