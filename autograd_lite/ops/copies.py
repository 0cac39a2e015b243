"""Functions that repeat, shift, drop or pad entries."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import Array, implements
from ..arrays.indexing import MOVES
from ..core import Op, as_tensor, value_of
from .arguments import at_axis, integers, tensors
from .batching import Mapped, over_axes
from .indexing import gather, positions_along
from .shape import broadcast, copied, reshaped


def repeated(a: Array, outer: tuple[int, ...], inner: tuple[int, ...]) -> Any:
    """`a` with each axis laid out `outer` times, and each entry along it repeated `inner` times."""
    shape = (1,) * (len(outer) - a.ndim) + a.shape
    triples = list(zip(outer, shape, inner))
    # Axes of length 1 are left out, to stay within NumPy's limit on their number.
    axes = [
        (length, length if place == 1 else 1)
        for t in triples
        for place, length in enumerate(t)
        if length != 1
    ]
    spaced = reshaped(a, shape=tuple(own for _, own in axes))
    full = copied(broadcast(spaced, shape=tuple(length for length, _ in axes)), order="C")
    return reshaped(full, shape=tuple(o * n * i for o, n, i in triples))


@implements(np.tile)
def tile(A: Array, reps: Any) -> Any:
    A, reps = as_tensor(A), integers(reps)
    reps = (1,) * (A.ndim - len(reps)) + reps
    return repeated(A, reps, (1,) * len(reps))


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Any:
    if axis is None or not a.ndim:
        a, axis = a.ravel(), axis or 0
    if np.ndim(repeats):
        return gather(a, np.repeat(positions_along(a, axis), np.asarray(repeats)), axis)
    inner = [1] * a.ndim
    inner[normalize_axis_index(axis, a.ndim)] = int(repeats)
    return repeated(a, (1,) * a.ndim, tuple(inner))


def batch_roll(op: Op, mapped: Mapped, x: Array, shift: Any, axis: Any) -> Any:
    if axis is None:
        return op(x.reshape(len(x), x.size // len(x)), shift=shift, axis=(1,)).reshape(x.shape)
    return over_axes(op, mapped, x, axis=axis, shift=shift)


rolled: Op = Op(
    "roll",
    np.roll,
    lambda g, out, x, shift, axis: rolled(g, shift=tuple(-step for step in shift), axis=axis),
    batch=batch_roll,
    **MOVES,
)


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Any:
    return rolled(a, shift=integers(shift), axis=None if axis is None else integers(axis))


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Any:
    if not a.size:
        return np.zeros_like(a, shape=new_shape)
    return gather(a, np.resize(positions_along(a, None), new_shape), None)


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Any:
    arr = as_tensor(arr)
    return gather(arr, np.delete(positions_along(arr, axis), value_of(obj)), axis)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Any:
    arr, values = tensors(arr, values)
    new = np.arange(arr.size, arr.size + values.size).reshape(values.shape)
    positions = np.insert(np.arange(arr.size).reshape(arr.shape), value_of(obj), new, axis)
    if not values.requires_grad or values.dtype.kind == "c":
        values = values.astype(arr.dtype)
    return gather(np.append(arr, values), positions, None)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Any:
    positions = np.arange(x.size).reshape(x.shape)
    return gather(x, np.lib.stride_tricks.sliding_window_view(positions, window_shape, axis), None)


padded = Op(
    "pad",
    lambda x, widths, constants: np.pad(x, widths, constant_values=constants),
    lambda g, out, x, widths, constants: g[tuple(slice(w, w + n) for (w, _), n in zip(widths, x.shape))],
    selects=True,
    reads_out=False,
    reads_args=False,
    batch=lambda op, mapped, x, widths, constants: op(
        x, widths=((0, 0), *widths), constants=np.concatenate([constants[:1], constants])
    ),
)
STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
PAD_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(STATISTICS, "stat_length"),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(("edge", "wrap", "empty"), None),
}


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    if mode not in PAD_OPTIONS:
        raise ValueError(f"pad has no mode {mode!r} for tensors: use one of {', '.join(PAD_OPTIONS)}")
    option = options.pop(PAD_OPTIONS[mode] or "", None)
    if options or (PAD_OPTIONS[mode] == "reflect_type" and option not in (None, "even")):
        raise ValueError(f"pad with mode={mode!r} does not support {options or option!r} on tensors")
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = tuple(map(integers, np.broadcast_to(pad_width, (array.ndim, 2))))
    if np.any(np.less(widths, 0)):
        raise ValueError(f"pad widths cannot be negative, as in {pad_width}: crop with a slice")
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        for axis, width in enumerate(widths):
            array = gather(array, np.pad(positions_along(array, axis), width, mode), axis)  # type: ignore[call-overload]
        return array
    if option is None:
        option = max(array.shape, default=0) if mode in STATISTICS else 0
    pairs: Array = np.broadcast_to(as_tensor(option), (array.ndim, 2))
    if mode in ("constant", "empty") and not pairs.requires_grad and array.ndim:
        return padded(array, widths=widths, constants=as_tensor(pairs, array.dtype).numpy())
    for axis, (before, after) in enumerate(widths):
        start = np.flip(margin(np.flip(array, axis), axis, before, mode, pairs[axis, 0]), axis)
        array = np.concatenate([start, array, margin(array, axis, after, mode, pairs[axis, 1])], axis)
    return array


def margin(array: Array, axis: int, width: int, mode: str, option: Array) -> Array:
    """What `mode` puts after the end of `axis`."""
    if mode in STATISTICS:
        fill = STATISTICS[mode](array[at_axis(axis, slice(-int(option), None))], axis, keepdims=True)
        fill = fill if array.dtype.kind in "fc" else np.round(fill)
    elif mode == "linear_ramp":
        edge = array[at_axis(axis, -1)]
        fill = np.flip(np.linspace(option, edge, width, endpoint=False, dtype=array.dtype, axis=axis), axis)
    else:
        fill = option
    shape = (*array.shape[:axis], width, *array.shape[axis + 1 :])
    return np.broadcast_to(as_tensor(fill, array.dtype), shape)
