"""Numba, set up for kernels: no allocation, no reference counts, no exceptions, and little time to compile.

Left alone, Numba optimises every function and generates its machine code, and then does so again inside each
caller. Here a `subroutine` is only translated, and LLVM runs once, on the whole of an `Entry`.
"""

import inspect
import os
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr, models, register_model, unbox

from . import interrupts_deferred
from .cache import DiskCache

OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class Pointer:
    """Annotates a kernel's parameter that takes an array of any shape, and sees only its first address.

    It is indexed flatly, with no negative indices. Shapes and layouts then share one compiled kernel.
    """

    dtype: Any

    def __getitem__(self, at: int) -> Any: ...

    def __setitem__(self, at: int, value: Any) -> None: ...


class Address(types.CPointer):
    """Numba's type for a `Pointer` as it comes from Python."""


register_model(Address)(models.PointerModel)


@infer_getattr
class PointerAttributes(AttributeTemplate):
    key = types.CPointer

    def resolve_dtype(self, kind: Any) -> Any:
        return types.DType(kind.dtype)


lower_getattr(types.CPointer, "dtype")(lambda context, *_: context.get_dummy_value())


def data_of(builder: Any, array: Any, pointer_type: Any) -> Any:
    """The data of the ndarray at this address. In NumPy's C struct, it follows the object's header."""
    field = builder.add(array, array.type(object.__basicsize__))
    return builder.load(builder.inttoptr(field, pointer_type.as_pointer()))


@unbox(Address)
def first_address(kind: Address, array: Any, c: Any) -> Any:
    address = c.builder.ptrtoint(array, c.context.get_value_type(types.int64))
    return NativeValue(data_of(c.builder, address, c.context.get_value_type(kind)))


class Translated(JITCodeLibrary):
    """Code that waits, unoptimised, to be linked into an entry."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True


class Whole(JITCodeLibrary):
    """An entry with all that it calls. Only what Python calls is exported, so no two entries' names clash."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and not function.name.startswith("_ZN7cpython"):
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def pipeline(kind: type[JITCodeLibrary]) -> type[Compiler]:
    class Pipeline(Compiler):
        def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
            library = kind(target.codegen(), "kernel")
            library.enable_object_caching()
            super().__init__(typing, target, library, *rest)
            self.state.flags.no_compile = kind is Translated

    return Pipeline


class Subroutine(CPUDispatcher):
    """A function that only compiled code can call."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        options = OPTIONS | {"no_cpython_wrapper": True, "forceinline": inline}
        super().__init__(function, targetoptions=options, pipeline_class=pipeline(Translated))

    def get_call_template(self, kinds: Any, keywords: Any) -> Any:
        # Else each constant argument would be compiled for. LLVM folds constants anyway.
        return super().get_call_template(tuple(map(types.unliteral, kinds)), keywords)

    def add_overload(self, result: Any) -> None:
        result = result._replace(entry_point=object())  # which callers use only as a key
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result

    def _compile_for_args(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.__name__} can only be called from a kernel")


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for kernels to call."""
    return Subroutine(function, inline=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for kernels to call, and copy it into each caller."""
    return Subroutine(function, inline=True)


class Entry(CPUDispatcher):
    """A function that Python calls. It runs without the GIL, and is cached on disk as part of `origin`."""

    def __init__(self, function: Callable[..., Any], origin: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=OPTIONS | {"nogil": True}, pipeline_class=pipeline(Whole))
        self._cache = DiskCache(origin)
        parameters = inspect.signature(function).parameters
        self.pointers = ["Pointer" in str(origin.__annotations__.get(name)) for name in parameters]
        self.entry_points: dict[tuple[Any, ...], Any] = {}

    def compile(self, kinds: tuple[Any, ...]) -> Any:
        with interrupts_deferred(), global_compiler_lock:
            for known in (plain := tuple(map(plainest, kinds, self.pointers)), kinds):
                if known not in self.entry_points:
                    self.entry_points[known] = super().compile(plain)
                    if known != plain:
                        self._insert([kind._code for kind in known], self.entry_points[known], False)
        return self.entry_points[kinds]


def plainest(kind: Any, as_pointer: bool) -> Any:
    """The type to compile for. That an array is read-only is no reason to compile again."""
    if not isinstance(kind, types.Array):
        return kind
    return Address(kind.dtype) if as_pointer else types.Array(kind.dtype, kind.ndim, kind.layout)


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    lock = global_compiler_lock._lock
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit
    )
