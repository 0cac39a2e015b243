"""One time step of a recurrent cell, for `count` units of one sample.

A step's `record` has slots of `count` entries. It starts as the input's linear map, a slot for each gate,
and ends as all that the backward step needs:

    RNN   h
    GRU   reset, keep, new, the map that reset scales, the earlier h minus new
    LSTM  write, keep, new, show, the earlier c

Four biases lie `size` apart: each gate's two added up, except that a GRU's last two stay separate.
"""

from .compiler import Pointer, inline
from .maths import Vec, clip, either, power_of_two, reduced, tanh
from .simd import lanes, load, maximum, splat, store, where

TANH, RELU, GRU, LSTM = range(4)
KINDS = {"tanh": TANH, "relu": RELU, "gru": GRU, "lstm": LSTM}


@inline
def gate(x: Vec) -> Vec:
    """The sigmoid in half the time of `maths.sigmoid`, because subnormal results may be 0."""
    n, p = reduced(clip(-x, -80.0, either(x, 88.7, 709.7)))  # the upper limit makes 2**n infinite
    return 1 / (1 + power_of_two(n) * (1 + p))


@inline
def step(
    kind: int,
    count: int,
    size: int,
    record: Pointer,
    hidden: Pointer,
    bias: Pointer,
    kept: Pointer,
    out: Pointer,
) -> None:
    """`hidden` is the state's linear map. `kept` is a GRU's earlier h, or an LSTM's c, which moves on."""
    for u in range(0, count, lanes(out)):
        n = count - u
        first = load(record, u, n) + load(hidden, u, n) + load(bias, u, n)
        if kind < GRU:
            first = h = tanh(first) if kind == TANH else maximum(first, 0)
        else:
            keep = load(record, count + u, n) + load(hidden, count + u, n) + load(bias, size + u, n)
            first, keep, earlier = gate(first), gate(keep), load(kept, u, n)
            new, recalled = (
                load(record, 2 * count + u, n) + load(bias, 2 * size + u, n),
                load(hidden, 2 * count + u, n),
            )
            fourth = load(bias, 3 * size + u, n)
            if kind == GRU:
                fourth += recalled
                new = tanh(new + first * fourth)
                earlier -= new
                h = new + keep * earlier
            else:
                new = tanh(new + recalled)
                fourth = gate(fourth + load(record, 3 * count + u, n) + load(hidden, 3 * count + u, n))
                c = keep * earlier + first * new
                h = fourth * tanh(c)
                store(kept, u, c, n)
            store(record, count + u, keep, n)
            store(record, 2 * count + u, new, n)
            store(record, 3 * count + u, fourth, n)
            store(record, 4 * count + u, earlier, n)
        store(record, u, first, n)
        store(out, u, h, n)


@inline
def step_back(
    kind: int,
    count: int,
    record: Pointer,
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
        total, first, direct = load(g, u, n) + load(dh, u, n), load(record, u, n), splat(g, 0)
        if kind < GRU:
            d_first = total * (1 - first * first) if kind == TANH else where(first <= 0, 0, total)
        else:
            keep, new = load(record, count + u, n), load(record, 2 * count + u, n)
            fourth, earlier = load(record, 3 * count + u, n), load(record, 4 * count + u, n)
            if kind == GRU:
                d_new = total * (1 - keep) * (1 - new * new)
                d_first, d_keep, direct = d_new * fourth, total * earlier, total * keep
            else:
                squashed = tanh(keep * earlier + first * new)
                d_cell = load(dc, u, n) + total * fourth * (1 - squashed * squashed)
                d_first, d_keep, d_new = d_cell * new, d_cell * earlier, d_cell * first * (1 - new * new)
                store(dc, u, d_cell * keep, n)
                store(d_input, 3 * count + u, total * squashed * (fourth * (1 - fourth)), n)
            d_first, d_keep = d_first * (first * (1 - first)), d_keep * (keep * (1 - keep))
            store(d_input, count + u, d_keep, n)
            store(d_input, 2 * count + u, d_new, n)
            if kind == GRU:
                store(d_hidden, u, d_first, n)
                store(d_hidden, count + u, d_keep, n)
                store(d_hidden, 2 * count + u, d_new * first, n)
        store(d_input, u, d_first, n)
        store(dh, u, direct, n)
