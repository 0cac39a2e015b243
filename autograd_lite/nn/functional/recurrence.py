"""One recurrent layer over a batch of sequences, as a loop over time.

The sequences are packed: the rows of `x` are the first step of each, then the second step of each that has
one, and so on. `sizes` counts the sequences at each step, and the longest come first. With
`batch_first` they have one length, and the rows are one whole sequence after another.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ... import kernels
from ...core import Tensor
from ...ops.batching import no_operand
from ...ops.fused import fused
from .activations import relu, sigmoid, tanh
from .dense import linear

State = Sequence[Any]  # the hidden state, and for an LSTM the cell state


def lstm_cell(from_input: Tensor, from_hidden: Tensor, h: Tensor, c: Tensor) -> State:
    write, keep, new, show = np.split(from_input + from_hidden, 4, axis=1)
    c = sigmoid(keep) * c + sigmoid(write) * tanh(new)
    return sigmoid(show) * tanh(c), c


def gru_cell(from_input: Tensor, from_hidden: Tensor, h: Tensor) -> State:
    size = h.shape[1]
    reset, keep = np.split(sigmoid(from_input[:, :-size] + from_hidden[:, :-size]), 2, axis=1)
    new = tanh(from_input[:, -size:] + reset * from_hidden[:, -size:])
    return (new + keep * (h - new),)


CELLS: dict[str, Callable[..., State]] = {
    "tanh": lambda from_input, from_hidden, h: (tanh(from_input + from_hidden),),
    "relu": lambda from_input, from_hidden, h: (relu(from_input + from_hidden),),
    "gru": gru_cell,
    "lstm": lstm_cell,
}


def one_way(x: Tensor, state: State, weights: Any, cell: str, sizes: Sequence[int], reverse: bool) -> Any:
    w_ih, w_hh, b_ih, b_hh = weights
    steps = np.split(linear(x, w_ih, b_ih), list(accumulate(sizes[:-1])))
    order, hidden = slice(None, None, -1 if reverse else 1), []
    for from_input in steps[order]:
        count = len(from_input)
        whole = count == len(state[0])
        active = state if whole else [part[:count] for part in state]
        new = CELLS[cell](from_input, linear(active[0], w_hh, b_hh), *active)
        hidden.append(new[0])
        # A sequence that has no step at this time keeps its state.
        state = new if whole else [np.concatenate([a, b[count:]]) for a, b in zip(new, state)]
    return np.concatenate([*hidden[order], *state])


def regrouped(rows: Tensor, outer: int, inner: int) -> Any:
    return rows.reshape(outer, inner, rows.shape[1]).swapaxes(0, 1).reshape(rows.shape)


def layer(
    x: Any, initial: Tensor, *weights: Tensor | None, cell: str, sizes: tuple[int, ...], batch_first: bool
) -> Any:
    """The hidden state for each row of `x`, followed by the rows of the last state.

    `initial` is (parts of the state, directions, batch, size). Each direction has four `weights`, and its own
    columns of the result. The second runs backward in time.

    `x` receives the gradient of the gates at each of its time steps, times the input weights. `initial`
    receives the gradient of the state, carried back through every time step. `weights` receives the sum over
    the time steps of the gates' gradient, times the input or state that it multiplied.
    """
    if batch_first:
        out = layer(
            regrouped(x, sizes[0], len(sizes)), initial, *weights, cell=cell, sizes=sizes, batch_first=False
        )
        return np.concatenate([regrouped(out[: len(x)], len(sizes), sizes[0]), out[len(x) :]])
    ways = [
        one_way(x, list(initial[:, way]), weights[4 * way : 4 * way + 4], cell, sizes, reverse=way == 1)
        for way in range(initial.shape[1])
    ]
    return np.concatenate(ways, axis=1)


def is_heavy(x: Tensor, initial: Tensor, *weights: Any, sizes: tuple[int, ...], **params: Any) -> bool:
    # The definition is many small ops, so each step, and each multiply-add, costs more than usual.
    work = len(x) * (weights[0].size + weights[1].size) / 2 + 384 * len(sizes)
    return x.size > 0 and kernels.serves(x.dtype, work)


recurrence = fused(
    "recurrence",
    layer,
    lambda *arrays, **params: kernels.recurrence.forward(*arrays, **params),
    lambda *arrays, **params: kernels.recurrence.backward(*arrays, **params),
    is_heavy,
    samples=no_operand,
)
