"""What happens when code that knows nothing of tensors asks one for a plain number or array."""

import dis
import importlib
import inspect
import sys
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core import RECORDER, Tensor, interpreter, recording
from .access import node_of

LIBRARIES = frozenset({"autograd_lite", "numpy", "scipy", "pandas", "sklearn", "matplotlib"})
SWITCH = "import autograd_lite.numpy as np"
PRIMITIVE = "give it a rule with ag.primitive"
REMEDIES = {
    "array": f"write np.stack([a, b]), or {SWITCH}",
    "asarray": f"leave it out, or {SWITCH}",
    "asanyarray": f"leave it out, or {SWITCH}",
    "ascontiguousarray": f"leave it out, or {SWITCH}",
    "dot": "write A @ x or np.dot(A, x)",
    "astype": "convert with np.stack(list(a)), or leave it out",
    "clip": "write np.clip(a, low, high)",
    "fill": f"write out = np.full_like(t, t, shape=n), or {SWITCH}",
    "full": f"write np.full_like(t, t, shape=n), or {SWITCH}",
    "normal": "scale a standard draw, as in loc + scale * rng.normal(size=n)",
    "uniform": "scale a standard draw, as in low + (high - low) * rng.random(n)",
    **dict.fromkeys(("float", "float32", "float64"), "leave it out, or write t.astype(dtype)"),
    "complex": "write a + 1j * b",
}
ASSIGNMENT = (
    f"make the array with out = np.zeros_like(t, shape=n), or {SWITCH}, whose zeros, ones, empty, full and "
    "eye hold tensors. For out += t, write out = out + t"
)


def is_recorded(t: Tensor) -> bool:
    return (node := node_of(t)) is not None and not node.released and bool(recording.get())


def is_followed(t: Tensor) -> bool:
    """Whether `jit` or `vmap` would lose sight of a floating tensor that became a number."""
    client: Any = interpreter.get()
    while client is not RECORDER and not (client.traces and client.varies(t)):
        client = client.outer
    return client is not RECORDER and t.dtype.kind == "f"


def package_of(frame: FrameType) -> str:
    module = str(frame.f_globals.get("__name__"))
    return "" if module.startswith("autograd_lite.examples") else module.partition(".")[0]


def stays_a_tensor(t: Tensor, asker: FrameType) -> bool:
    """Whether `np.asarray(t)` should give an array with the one object `t` in it.

    For a scalar, `np.array([t, 1.0])` then holds `t` itself, and an op that is given that array stacks it.
    Complex scalars cannot: `.real` and `.imag` of an array of objects are silently wrong.
    And a sparse matrix that sees such an array leaves its product to the tensor.
    """
    if asker.f_code.co_name in ("_matmul_dispatch", "_mul_dispatch"):
        return package_of(asker) == "scipy"
    if t.ndim or t.dtype.kind == "c" or not (is_recorded(t) or is_followed(t)):
        return False
    while package_of(asker) == "numpy" and asker.f_back is not None:
        asker = asker.f_back
    return package_of(asker) not in ("scipy", "autograd_lite")


def holder_of(t: Tensor) -> NDArray[Any]:
    holder = np.empty(1, object)
    holder[0] = t
    return holder.reshape(())


def dropped_graph() -> TypeError:
    """The error for a call that would lose a gradient: its name, and what to write instead."""
    frame, entry, in_op = sys._getframe(1), None, False
    while package_of(frame) in LIBRARIES and frame.f_back is not None:
        in_op = in_op or frame.f_globals["__name__"].startswith("autograd_lite.ops.")
        entry, frame = entry if package_of(frame) == "autograd_lite" else frame, frame.f_back
    step, name = running(frame)
    last = name.rpartition(".")[2]
    if step == "STORE_SUBSCR" or step.endswith("=") or step == "STORE_SLICE":
        name, remedy = "writing to a plain array", ASSIGNMENT
    elif step == "%":
        name, remedy = "formatting with %", 'write f"{t:.3f}"'
    elif entry is not None and package_of(entry) == "scipy":
        name, remedy = in_scipy(entry, name)
    elif in_op:
        remedy = "this argument has no derivative, so give it a plain value"
    elif name.startswith(("math.", "cmath.")):
        remedy = f"write {instead_of_math(last)}"
    elif entry is not None and entry.f_globals["__name__"].endswith("_index_tricks_impl"):
        name, remedy = "np.r_ or np.c_", f"write np.hstack([a, b]) or np.column_stack([a, b]), or {SWITCH}"
    elif last in REMEDIES:
        remedy = REMEDIES[last]
    elif entry is not None and entry.f_globals["__name__"].startswith("numpy.testing"):
        remedy = "compare t.numpy()"
    elif entry is not None and package_of(entry) == "numpy":
        remedy = f"join a list of tensors with np.stack([a, b]) first, or {SWITCH}"
    else:
        remedy = f"write it with NumPy's functions, or {SWITCH}, or {PRIMITIVE}"
    return TypeError(
        f"{name or 'this call'} needs plain numbers, and would drop the tensor's gradient: {remedy}. "
        "Only where no gradient should flow, use .item(), .numpy() or .detach()"
    )


def running(frame: FrameType) -> tuple[str, str]:
    """The instruction that a frame is at; and for a call, the dotted name that it calls, as it is written."""
    *before, last = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    if "CALL" not in last.opname or (call := last.positions) is None:
        return last.argrepr if last.opname == "BINARY_OP" else last.opname, ""
    starts = [
        step.argval
        for step in before
        if step.opname.startswith("LOAD_")
        and isinstance(step.argval, str)
        and (at := step.positions) is not None
        and (at.lineno, at.col_offset) == (call.lineno, call.col_offset)
    ]
    return last.opname, ".".join(starts)


def instead_of_math(name: str) -> str:
    ufunc = {"pow": "power", "fsum": "sum", "lgamma": "gammaln"}.get(name, name)
    return f"np.{ufunc}" if hasattr(np, ufunc) else f"scipy.special.{ufunc}"


def in_scipy(entry: FrameType, written: str) -> tuple[str, str]:
    """The name of SciPy's function that `entry` runs, and the remedy."""
    owner = entry.f_locals.get("self")
    package = str(entry.f_globals["__name__"]).split(".")[1]
    if package == "sparse":
        return f"scipy.sparse's {entry.f_code.co_name}", "write it with A @ t or t @ A"
    function = written.rpartition(".")[2] if package == "fft" else entry.f_code.co_name
    for wrapped in map(entry.f_locals.get, entry.f_code.co_freevars):  # if a decorator's wrapper is running
        if (
            inspect.isfunction(wrapped)
            and wrapped.__module__.startswith("scipy.")
            and wrapped.__name__[0] != "_"
        ):
            package, function = wrapped.__module__.split(".")[1], wrapped.__name__
    kind = type(getattr(owner, "dist", owner)).__name__.removesuffix("_gen").removesuffix("_frozen")
    head = function if owner is None else kind
    name = f"scipy.{package}.{head}" + ("" if owner is None or function.startswith("__") else f".{function}")
    ours = importlib.import_module("autograd_lite.scipy")
    if package in ours.__all__ and head in vars(getattr(ours, package)):
        if (
            owner is not None
            and function[0] != "_"
            and not hasattr(type(vars(getattr(ours, package))[head]), function)
        ):
            return name, f"this method has no derivative, so write out its formula, or {PRIMITIVE}"
        return name, f"write from autograd_lite.scipy.{package} import {head}"
    if package == "fft" and hasattr(np.fft, function):
        return name, f"write np.fft.{function}"
    return name, f"write it with NumPy's functions and autograd_lite.scipy, or {PRIMITIVE}"
