"""Writing to a tensor without disturbing the graph.

Nodes hold arrays, so a write makes a new array and rebinds the tensor to it. Three things refine that:

- Views. `t[0][1] = v` must reach `t`, and `t[0]` must see later writes to `t`, as in NumPy. So a view
  remembers how it was made: writes go to its base, and the base then makes its views again.
- `t.data` lends the user a copy, which becomes the tensor's value. Ops copy it while the loan lasts.
- Filling a large tensor piece by piece must not copy it each time. After one write the array is the
  tensor's alone, and is written in place until an op keeps it.

In the last two cases the tensor is "open": `_open()` gives the array on loan, or None if there is none.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import tensor
from .dispatch import FUNCTIONS, deliver
from .forgetting import stand_in
from .graph import Array, Node
from .mode import recording, state
from .operands import real_array

if TYPE_CHECKING:
    from .op import Op
    from .tensor import Tensor

# Up to this size a write copies, which keeps every intermediate value for `explain`.
SMALL = 1024


class Links:
    """A tensor's base, how it is made from that base, and the views made from it in turn."""

    __slots__ = ("base", "op", "settings", "tracks", "views")

    def __init__(self) -> None:
        self.base: Tensor | None = None
        self.op: Op | None = None  # None for detach()
        self.settings: dict[str, Any] = {}
        self.tracks = True  # False for a detached view, and one made under no_grad of a recorded base
        self.views: dict[int | None, set[weakref.ref[Tensor]]] = {}  # by their row, if they have one


def view(op: Op, base: Array, **settings: Any) -> Any:
    """Run an op that NumPy may answer with a view, and link the result to `base` if it does."""
    result = op(base, **settings)
    if isinstance(base, tensor.Tensor):
        owner = result._value.base
        if owner is not None and (owner is base._value or owner is base._value.base or base._open):
            link(result, base, op, settings)
    return result


def link(result: Tensor, base: Tensor, op: Op | None, settings: dict[str, Any]) -> None:
    result._links = links = Links()
    links.base, links.op, links.settings = base, op, settings
    links.tracks = op is not None and (state.recording or base._node is None)
    if base._links is None:
        base._links = Links()
    views = base._links.views.setdefault(row_of(base, settings.get("index")), set())
    views.add(weakref.ref(result, views.discard))


def row_of(t: Tensor, index: Any) -> int | None:
    """The one row that `index` touches, if it is that simple. A write to a row leaves the others' views."""
    first = index[0] if type(index) is tuple and index else index
    return first % len(t._value) if type(first) is int else None


def unlink(t: Tensor) -> None:
    if t._links is not None:
        t._links.base = None


def detach(t: Tensor) -> Tensor:
    result = tensor.wrap(t._frozen())
    if t.is_leaf:  # a link to a result would keep its whole graph alive
        link(result, t, None, {})
    return result


def rebind(t: Tensor, value: Array, node: Node | None) -> None:
    """Give `t` a new value, which nobody may write to afterwards."""
    if t._open is not None and value is not t._value:
        end_loan(t)
    t._value, t._node = value, node
    if t._links is not None:
        remake_views(t)


def end_loan(t: Tensor) -> None:
    if t._open is not None and (loan := t._open()) is not None:
        loan.flags.writeable = False  # it is a snapshot now: a write to it would be lost
    t._open = None


def views_of(base: Tensor, row: int | None) -> list[Tensor]:
    """The living views that a write to `row`, or to anywhere if that is None, may change."""
    rows = {} if base._links is None else base._links.views
    groups = list(rows.values()) if row is None else [rows.get(row, set()), rows.get(None, set())]
    views = [reference() for group in groups for reference in list(group)]
    return [t for t in views if t is not None and base_of(t) is base]


def remake_views(written: Tensor, row: int | None = None) -> None:
    stale = views_of(written, row)
    while stale:
        t = stale.pop()
        assert t._links is not None and t._links.base is not None
        base, op = t._links.base, t._links.op
        with recording(t._links.tracks):
            fresh = tensor.wrap(base._frozen()) if op is None else read(op, base, t._links.settings)
        t._value, t._node = fresh._value, fresh._node
        stale += views_of(t, None)


def read(op: Op, t: Tensor, settings: dict[str, Any]) -> Tensor:
    """`op(t)`; but a piece of a large open tensor is copied out, so that it can stay open."""
    if t._open is None or op.name != "getitem" or t._value.size <= SMALL or state.watchers:
        result: Tensor = op(t, **settings)
        return result
    piece = op.forward(t._value, **settings).copy()
    return op.record([stand_in(t._value)], settings, [t._node], piece)


def write(op: Op, in_place: Callable[..., None], t: Tensor, index: Any, new: Any) -> None:
    """Change `t` at `index`. `op` is the recorded form of `in_place(array, index, new)`."""
    new = tensor.as_tensor(new)
    if t.dtype.kind != "f":
        if state.recording and new.requires_grad:
            raise TypeError(f"a tensor of {t.dtype} cannot carry a gradient: create it with a floating dtype")
        new = tensor.as_tensor(new, t.dtype)
    large = t._value.size > SMALL and not state.watchers
    if not large or base_of(t) is not None:
        replace(t, op(t, new, index=index))
        return
    prepare_write(t)
    value = new._frozen()
    # The first recorded write keeps the array it started from; later ones can be replayed from it.
    reuse = t._open is _unlent and (t._node is not None or new._node is None)
    before = stand_in(t._value) if reuse else t._frozen()
    array = t._value if reuse else before.copy(order="K")
    in_place(array, index, value)
    node = op.record([before, value], {"index": index}, [t._node, new._node], stand_in(array))._node
    end_loan(t)
    t._value, t._node, t._open = array, node if state.recording else t._node, _unlent
    remake_views(t, row_of(t, index))


def replace(t: Tensor, result: Tensor) -> None:
    """Make `result` the whole new value of `t`, and of the part of its base that `t` is a view of."""
    base = base_of(t)
    if base is None:
        prepare_write(t)
        value = result._value if isinstance(t._value, np.generic) else np.asarray(result._value)
        rebind(t, value, result._node if state.recording else t._node)
        return
    assert t._links is not None
    op, settings, tracks = t._links.op, t._links.settings, t._links.tracks
    if op is not None and not t._value.flags.writeable:
        raise ValueError(f"the result of {op.name} is read-only, as in NumPy: write to a copy() of it")
    with recording(state.recording and tracks):
        if op is None:
            replace(base, result)
        elif op.name == "getitem":
            base[settings["index"]] = result
        else:  # any other writable view only rearranges its base, so the op's rule is its inverse
            replace(base, op.rules[0](result, None, base, **settings))
    if not tracks and result._node is not None:
        unlink(t)
        rebind(t, result._value, result._node)


def update_with(t: Tensor, result: Tensor) -> Tensor:
    """Finish `t += x`, whose `result` is already computed."""
    if isinstance(t._value, np.generic) and not (t._node and t.is_leaf) and base_of(t) is None:
        return result  # NumPy's scalars are immutable: other names for this one keep the old value
    if isinstance(result, tensor.Tensor) and result.shape == t.shape and result.dtype == t.dtype:
        replace(t, result)
    else:
        deliver(result, t)
    return t


def add_at(total: Array, index: Any, values: Array) -> None:
    """`total[index] += values` on an array or a tensor, where a repeated index adds up."""
    FUNCTIONS[np.add, "at"](total, index, values)


def base_of(t: Tensor) -> Tensor | None:
    return None if t._links is None else t._links.base


def prepare_write(t: Tensor) -> None:
    if not state.recording:
        mark_edited(t)
    elif t._node is not None and t._node.op is None:
        raise RuntimeError(
            "cannot write to a leaf that requires a gradient, or to a view of one, while recording: "
            "update it under `with ag.no_grad():` or through .data, or write to a copy()"
        )


def mark_edited(t: Tensor) -> None:
    """The value may no longer be what its node computed. A tap stops later nodes from forgetting it."""
    if t._node is not None:
        t._tap()


def lend(t: Tensor) -> NDArray[Any]:
    """The array behind `t.data`."""
    loan: NDArray[Any] | None = None if t._open is None else t._open()
    if loan is not None:
        return loan
    if base_of(t) is not None:  # a write here could not reach the base
        loan = np.array(t._value)
        loan.flags.writeable = False
        return loan
    mark_edited(t)
    if t._open is None:
        t._value = np.array(t._value)
    # Through a memoryview, so that every view the user takes keeps the loan itself alive.
    loan = np.asarray(memoryview(t._value))
    t._open = weakref.ref(loan)
    return loan


def set_data(t: Tensor, data: Any) -> None:
    if t._open is not None and data is t._open() is not None:  # `t.data -= step`, already written
        rebind(t, t._value, t._node)
        return
    value = real_array(tensor.value_of(data))
    if value.shape != t.shape:
        raise ValueError(f"data of shape {value.shape} does not fit a tensor of shape {t.shape}")
    with recording(False):
        replace(t, tensor.wrap(value.astype(t.dtype, "C", casting="same_kind")[()]))


def _unlent() -> None:
    """`_open` of a tensor whose array is its own."""
