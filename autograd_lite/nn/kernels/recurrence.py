"""Recurrent layers: one op runs a whole sequence, and its rule runs back through time.

Inside, a state is (features, batch), and the gates are stacked as (gates, features, batch). A cell has:

    step(from_input, from_hidden, state) -> state, saved
    back(state_gradient, saved) -> gradient of from_input, of from_hidden, and of the earlier state

where `from_input` and `from_hidden` are the two affine maps, and the earlier state's gradient leaves out what
flows through `from_hidden` (None if that is all). `step` may overwrite `from_hidden`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Fused
from ...ops.products import rows
from ...speed.blas import in_small_pieces
from ...speed.blocks import blocks
from .activations import sigmoid_in_place

State = Sequence[Array]
COLUMNS = 512  # steps times samples in one product
SMALL_WEIGHT = 1 << 16  # entries


class Cell(NamedTuple):
    step: Callable[[Array, Array, State], tuple[State, Any]]
    back: Callable[[State, Any], tuple[Array, Array, State]]
    summed: bool = True  # whether it uses only the sum of the two maps


def tanh_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    h = np.tanh(from_input[0] + from_hidden[0])
    return (h,), h


def tanh_back(grads: State, h: Array) -> tuple[Array, Array, State]:
    dz = grads[0] * (1 - h * h)
    return dz, dz, (None,)


def relu_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    h = np.maximum(from_input[0] + from_hidden[0], 0)
    return (h,), h != 0


def relu_back(grads: State, active: Array) -> tuple[Array, Array, State]:
    dz = grads[0] * active
    return dz, dz, (None,)


def lstm_step(from_input: Array, gates: Array, state: State) -> tuple[State, Any]:
    gates += from_input
    new = np.tanh(gates[2])
    sigmoid_in_place(gates)
    written, kept = gates[0] * new, gates[1] * state[1]
    c = written + kept
    squashed = np.tanh(c)
    h = gates[3] * squashed
    return (h, c), (gates, new, written, kept, squashed, h)


def lstm_back(grads: State, saved: Any) -> tuple[Array, Array, State]:
    (dh, later), (gates, new, written, kept, squashed, h) = grads, saved
    dc = gates[3] - h * squashed
    dc *= dh
    dc += later
    dz = 1 - gates
    of_input, of_forget, of_new, of_output, into_cell = dz[0], dz[1], dz[2], dz[3], dz[:3]
    of_input *= written
    of_forget *= kept
    np.subtract(gates[0], written * new, out=of_new)
    into_cell *= dc
    of_output *= h
    of_output *= dh
    return dz, dz, (None, dc * gates[1])


def gru_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    gates = from_input[:2] + from_hidden[:2]
    sigmoid_in_place(gates)
    recalled = gates[0] * from_hidden[2]
    new = np.tanh(from_input[2] + recalled)
    kept = gates[1] * (state[0] - new)
    return (new + kept,), (gates, recalled, new, kept)


def gru_back(grads: State, saved: Any) -> tuple[Array, Array, State]:
    gates, recalled, new, kept = saved
    closed = 1 - gates
    replaced = grads[0] * closed[1]
    of_new = replaced * (1 - new * new)
    of_gates = [of_new * (recalled * closed[0]), replaced * kept]
    of_input, of_hidden = np.concatenate([*of_gates, of_new]), np.concatenate([*of_gates, of_new * gates[0]])
    return of_input, of_hidden, (grads[0] * gates[1],)


def stretches(steps: int, batch: int) -> list[slice]:
    """Runs of time steps that are wide enough for a quick product, and small enough to stay in cache."""
    return blocks(0, steps, COLUMNS // max(batch, 1))


def each_step(weight: Array, x: Array) -> Array:
    """`weight @ x[t].T` for each t. One product reads the weight only once, but interleaves the steps."""
    steps, batch, _ = x.shape
    if weight.size > SMALL_WEIGHT:
        return (weight @ rows(x).T).reshape(len(weight), steps, batch).swapaxes(0, 1)
    return in_small_pieces(weight, batch) @ x[:, None].mT.copy()


def run(
    cell: Cell, x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *initial: Array, keep: bool
) -> tuple[Array, Any]:
    """From x (time, batch, features): the hidden state at each time, then the rest of the last state.

    Only with `keep` does it save what the rule needs.
    """
    (steps, batch, _), size = x.shape, w_hh.shape[1]
    shape = (len(w_hh) // size, size, batch)
    if b_ih is not None and cell.summed:
        b_ih, b_hh = b_ih + b_hh, None
    b_ih, b_hh = (None if b is None else b.repeat(batch).reshape(shape) for b in (b_ih, b_hh))
    w_hh = in_small_pieces(w_hh, batch)
    state: State = [part.T.copy() for part in initial]
    hidden, saved = [state[0]], []
    with np.errstate(over="ignore"):  # a gate of 1 / inf is right
        for times in stretches(steps, batch):
            from_inputs = each_step(w_ih, x[times]).reshape(times.stop - times.start, *shape)
            if b_ih is not None:
                from_inputs += b_ih
            for from_input in from_inputs:
                from_hidden = (w_hh @ state[0]).reshape(shape)
                if b_hh is not None:
                    from_hidden += b_hh
                state, kept = cell.step(from_input, from_hidden, state)
                hidden.append(state[0])
                saved.append(kept if keep else None)
    history = np.concatenate([*hidden, *state[1:]]).reshape(steps + len(state), size, batch)
    return history[1:].mT, (history, saved)


def run_back(
    cell: Cell, g: Array, kept: Any, wanted: Sequence[Any], x: Array, *weights: Array, keep: bool
) -> Any:
    (history, saved), (w_ih, w_hh, *_) = kept, weights
    (steps, batch, features), (height, size) = x.shape, w_hh.shape
    g, recur = g.mT, in_small_pieces(w_hh.T, batch)
    dh: Array = 0
    rest, of_x = list(g[steps:]), []
    of_input: Array = 0  # the gradient of w_ih with b_ih beside it,
    of_hidden: Array = 0  # and of b_hh with w_hh
    for times in reversed(stretches(steps, batch)):
        d_inputs, d_hiddens = [], []
        for t in reversed(range(steps)[times]):
            d_input, d_hidden, (direct, *rest) = cell.back((g[t] + dh, *rest), saved[t])
            d_inputs.append(d_input.reshape(height, batch))
            d_hiddens.append(d_hidden.reshape(height, batch))
            dh = (recur @ d_hiddens[-1]).reshape(size, batch)
            if direct is not None:
                dh += direct
        d_input = np.concatenate(d_inputs[::-1], axis=1)
        if wanted[0]:
            of_x.append(d_input.T @ w_ih)
        if not any(wanted[1:5]):  # a frozen layer
            continue
        ones = np.ones((1, d_input.shape[1]), x.dtype)
        sources = np.concatenate([rows(x[times]).T, ones, history[times].swapaxes(0, 1).reshape(size, -1)])
        if cell.summed:
            of_input = of_hidden = of_input + d_input @ sources.T
        else:
            of_input = of_input + d_input @ sources[: features + 1].T
            of_hidden = of_hidden + np.concatenate(d_hiddens[::-1], axis=1) @ sources[features:].T
    of_weights = [None] * 4
    if any(wanted[1:5]):
        of_weights = [
            of_input[:, :features],
            of_hidden[:, -size:],
            of_input[:, features],
            of_hidden[:, -size - 1],
        ]
    return (
        np.concatenate(of_x[::-1]).reshape(x.shape) if wanted[0] else None,
        *of_weights,
        *[part.T for part in (dh, *rest)],
    )


def recurrence(name: str, cell: Cell) -> Fused:
    return Fused(name, partial(run, cell), partial(run_back, cell))


rnn_tanh = recurrence("rnn_tanh", Cell(tanh_step, tanh_back))
rnn_relu = recurrence("rnn_relu", Cell(relu_step, relu_back))
lstm = recurrence("lstm", Cell(lstm_step, lstm_back))
gru = recurrence("gru", Cell(gru_step, gru_back, summed=False))
