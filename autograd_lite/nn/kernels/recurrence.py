"""Recurrent layers: one op runs a whole sequence, and its rule runs back through time.

Inside, a state is (features, batch), so that each gate is one contiguous block. A cell is two functions:

    step(from_input, from_hidden, state) -> state, saved
    back(state_gradient, saved) -> gradient of from_input, of from_hidden, and of the earlier state

where `from_input` and `from_hidden` are the two affine maps, and the earlier state's gradient leaves out what
flows through `from_hidden` (None if that is all).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...engine import Array, Fused
from ...ops.products import rows
from ...parallel import blocks

State = Sequence[Array]
COLUMNS = 512  # steps times samples in one product


def gate(z: Array) -> Array:
    """`sigmoid` without its errstate, which `run` enters once for the whole sequence."""
    return 1 / (1 + np.exp(-z))


def tanh_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    h = np.tanh(from_input + from_hidden)
    return (h,), h


def tanh_back(grads: State, h: Array) -> tuple[Array, Array, State]:
    dz = grads[0] * (1 - h * h)
    return dz, dz, (None,)


def relu_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    h = np.maximum(from_input + from_hidden, 0)
    return (h,), h != 0


def relu_back(grads: State, active: Array) -> tuple[Array, Array, State]:
    dz = grads[0] * active
    return dz, dz, (None,)


def lstm_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    z, size = from_input + from_hidden, len(state[0])
    both, new, o = gate(z[: 2 * size]), np.tanh(z[2 * size : 3 * size]), gate(z[3 * size :])
    written, kept = both[:size] * new, both[size:] * state[1]
    c = written + kept
    squashed = np.tanh(c)
    h = o * squashed
    return (h, c), (both, new, o, written, kept, squashed, h)


def lstm_back(grads: State, saved: Any) -> tuple[Array, Array, State]:
    both, new, o, written, kept, squashed, h = saved
    dh, size = grads[0], len(h)
    dc = grads[1] + dh * (o - h * squashed)
    i, f = both[:size], both[size:]
    dz = np.concatenate(
        [dc * (written * (1 - i)), dc * (kept * (1 - f)), dc * (i - written * new), dh * (h * (1 - o))]
    )
    return dz, dz, (None, dc * f)


def gru_step(from_input: Array, from_hidden: Array, state: State) -> tuple[State, Any]:
    size = len(state[0])
    both = gate(from_input[: 2 * size] + from_hidden[: 2 * size])
    recalled = both[:size] * from_hidden[2 * size :]
    new = np.tanh(from_input[2 * size :] + recalled)
    kept = both[size:] * (state[0] - new)
    return (new + kept,), (both, recalled, new, kept)


def gru_back(grads: State, saved: Any) -> tuple[Array, Array, State]:
    both, recalled, new, kept = saved
    reset, update = both[: len(new)], both[len(new) :]
    replaced = grads[0] * (1 - update)
    d_new = replaced * (1 - new * new)
    d_gates = [d_new * (recalled * (1 - reset)), replaced * kept]
    return np.concatenate([*d_gates, d_new]), np.concatenate([*d_gates, d_new * reset]), (grads[0] * update,)


def stretches(steps: int, batch: int) -> list[range]:
    """Runs of time steps that are wide enough for a quick product, and small enough to stay in cache."""
    return [range(steps)[span] for span in blocks(0, steps, COLUMNS // max(batch, 1))]


def flat(sequence: Array, times: range) -> Array:
    """These time steps as one matrix, with a row for each step and sample."""
    return rows(sequence[times.start : times.stop])


def run(
    step: Callable[..., Any], x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *initial: Array
) -> tuple[Array, Any]:
    """From x (time, batch, features): the hidden state at each time, then the rest of the last state."""
    steps, batch, _ = x.shape
    offset = None if b_hh is None else b_hh[:, None].repeat(batch, axis=1)
    state = [part.T.copy() for part in initial]
    hidden, saved = [state[0].T], []
    with np.errstate(over="ignore"):  # a gate of 1 / inf is right
        for times in stretches(steps, batch):
            from_input = w_ih @ flat(x, times).T
            if b_ih is not None:
                from_input += b_ih[:, None]
            for i in range(len(times)):
                from_hidden = w_hh @ state[0]
                if offset is not None:
                    from_hidden += offset
                state, kept = step(from_input[:, i * batch : (i + 1) * batch], from_hidden, state)
                hidden.append(state[0].T)
                saved.append(kept)
    history = np.stack([*hidden, *[part.T for part in state[1:]]]).copy()
    return history[1:], (history, saved)


def run_back(
    back: Callable[..., Any], g: Array, kept: Any, wanted: Sequence[Any], x: Array, *weights: Array
) -> Any:
    (history, saved), (w_ih, w_hh, *_) = kept, weights
    steps, batch, _ = x.shape
    g, recur = g.transpose(0, 2, 1).copy(), w_hh.T.copy()
    dh: Array = 0
    rest, of_x = list(g[steps:]), []
    of_weights: list[Array] = [0] * 4
    for times in reversed(stretches(steps, batch)):
        d_inputs, d_hiddens = [], []
        for t in reversed(times):
            d_input, d_hidden, (direct, *rest) = back((g[t] + dh, *rest), saved[t])
            dh = recur @ d_hidden if direct is None else recur @ d_hidden + direct
            d_inputs.append(d_input)
            d_hiddens.append(d_hidden)
        shared = d_input is d_hidden
        d_input = np.concatenate(d_inputs[::-1], axis=1)
        d_hidden = d_input if shared else np.concatenate(d_hiddens[::-1], axis=1)
        if wanted[0]:
            of_x.append(d_input.T @ w_ih)
        ones = np.ones(len(times) * batch, x.dtype)
        pairs = [
            (d_input, flat(x, times)),
            (d_hidden, flat(history, times)),
            (d_input, ones),
            (d_hidden, ones),
        ]
        of_weights = [
            total + a @ b if want else None for total, (a, b), want in zip(of_weights, pairs, wanted[1:])
        ]
    of_input = np.concatenate(of_x[::-1]).reshape(x.shape) if wanted[0] else None
    return of_input, *of_weights, *[part.T for part in (dh, *rest)]


def recurrence(name: str, step: Callable[..., Any], back: Callable[..., Any]) -> Fused:
    return Fused(name, partial(run, step), partial(run_back, back))


rnn_tanh = recurrence("rnn_tanh", tanh_step, tanh_back)
rnn_relu = recurrence("rnn_relu", relu_step, relu_back)
lstm = recurrence("lstm", lstm_step, lstm_back)
gru = recurrence("gru", gru_step, gru_back)
