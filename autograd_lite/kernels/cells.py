"""One time step of a recurrent cell, for some units of one sample.

`gates` comes in as the input's affine map and leaves as the gates' values, `size` entries apart. `hidden` is
the state's linear map, with its gates `count` apart. A state is h and, `apart` entries on, what the cell
keeps beside it: an LSTM's c, or the map that a GRU's reset gate scales.
"""

from .compiler import Pointer, inline
from .maths import sigmoid, tanh
from .simd import lanes, load, maximum, store, where

TANH, RELU, GRU, LSTM = range(4)
KINDS = {"tanh": TANH, "relu": RELU, "gru": GRU, "lstm": LSTM}


@inline
def step(
    kind: int,
    count: int,
    size: int,
    apart: int,
    gates: Pointer,
    hidden: Pointer,
    bias: Pointer,
    before: Pointer,
    after: Pointer,
    out: Pointer,
) -> None:
    """`bias` is that of a GRU's scaled map. The other biases are in `gates` already."""
    for u in range(0, count, lanes(out)):
        n = count - u
        first = load(gates, u, n) + load(hidden, u, n)
        if kind < GRU:
            h = tanh(first) if kind == TANH else maximum(first, 0)
        else:
            first, keep = sigmoid(first), sigmoid(load(gates, size + u, n) + load(hidden, count + u, n))
            new, recalled = load(gates, 2 * size + u, n), load(hidden, 2 * count + u, n)
            if kind == GRU:
                recalled += load(bias, u, n)
                new = tanh(new + first * recalled)
                h = new + keep * (load(before, u, n) - new)
                store(before, apart + u, recalled, n)
            else:
                new = tanh(new + recalled)
                show = sigmoid(load(gates, 3 * size + u, n) + load(hidden, 3 * count + u, n))
                c = keep * load(before, apart + u, n) + first * new
                h = show * tanh(c)
                store(after, apart + u, c, n)
                store(gates, 3 * size + u, show, n)
            store(gates, u, first, n)
            store(gates, size + u, keep, n)
            store(gates, 2 * size + u, new, n)
        store(after, u, h, n)
        store(out, u, h, n)


@inline
def step_back(
    kind: int,
    count: int,
    size: int,
    apart: int,
    gates: Pointer,
    before: Pointer,
    after: Pointer,
    g: Pointer,
    dh: Pointer,
    dc: Pointer,
    d_input: Pointer,
    d_hidden: Pointer,
) -> None:
    """The gradients of the two maps, which differ only in a GRU.

    `dh` and `dc` move from the later state to the earlier, but for what flows through the state's map.
    """
    for u in range(0, count, lanes(g)):
        n = count - u
        total = load(g, u, n) + load(dh, u, n)
        if kind < GRU:
            h = load(after, u, n)
            store(d_input, u, total * (1 - h * h) if kind == TANH else where(h <= 0, 0, total), n)
            continue
        first, keep, new = load(gates, u, n), load(gates, size + u, n), load(gates, 2 * size + u, n)
        if kind == GRU:
            d_new = total * (1 - keep) * (1 - new * new)
            d_first, d_keep = d_new * load(before, apart + u, n), total * (load(before, u, n) - new)
            store(dh, u, total * keep, n)
        else:
            show, squashed = load(gates, 3 * size + u, n), tanh(load(after, apart + u, n))
            d_cell = load(dc, u, n) + total * show * (1 - squashed * squashed)
            d_new = d_cell * first * (1 - new * new)
            d_first, d_keep = d_cell * new, d_cell * load(before, apart + u, n)
            store(dc, u, d_cell * keep, n)
            store(d_input, 3 * size + u, total * squashed * (show * (1 - show)), n)
        d_first, d_keep = d_first * (first * (1 - first)), d_keep * (keep * (1 - keep))
        store(d_input, u, d_first, n)
        store(d_input, size + u, d_keep, n)
        store(d_input, 2 * size + u, d_new, n)
        if kind == GRU:
            store(d_hidden, u, d_first, n)
            store(d_hidden, size + u, d_keep, n)
            store(d_hidden, 2 * size + u, d_new * first, n)
