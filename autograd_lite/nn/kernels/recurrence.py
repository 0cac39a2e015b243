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

State = Sequence[Array]


def gate(z: Array) -> Array:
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


def run(
    step: Callable[..., Any], x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *initial: Array
) -> tuple[Array, Any]:
    """From x (time, batch, features): the hidden state at each time, then the rest of the last state."""
    steps, batch, features = x.shape
    from_input = w_ih @ x.reshape(steps * batch, features).T
    if b_ih is not None:
        from_input += b_ih[:, None]
    offset = None if b_hh is None else b_hh[:, None].repeat(batch, axis=1)
    state = [part.T.copy() for part in initial]
    hidden, saved = [state[0]], []
    with np.errstate(over="ignore"):  # a gate of 1 / inf is right
        for t in range(steps):
            from_hidden = w_hh @ state[0]
            if offset is not None:
                from_hidden += offset
            state, kept = step(from_input[:, t * batch : (t + 1) * batch], from_hidden, state)
            hidden.append(state[0])
            saved.append(kept)
    history = np.stack([part.T for part in (*hidden, *state[1:])])
    return history[1:], (history[:steps], saved)


def run_back(
    back: Callable[..., Any], g: Array, kept: Any, wanted: Sequence[Any], x: Array, *weights: Array
) -> Any:
    (earlier, saved), (w_ih, w_hh, *_) = kept, weights
    steps, batch, features = x.shape
    g = g.transpose(0, 2, 1).copy()
    dh, rest = 0, list(g[steps:])
    d_inputs, d_hiddens = [], []
    for t in reversed(range(steps)):
        d_input, d_hidden, (direct, *rest) = back((g[t] + dh, *rest), saved[t])
        dh = w_hh.T @ d_hidden if direct is None else w_hh.T @ d_hidden + direct
        d_inputs.append(d_input)
        d_hiddens.append(d_hidden)
    shared = d_input is d_hidden
    d_input = np.concatenate(d_inputs[::-1], axis=1)
    d_hidden = d_input if shared else np.concatenate(d_hiddens[::-1], axis=1)
    ones = np.ones(steps * batch, x.dtype)
    return (
        (d_input.T @ w_ih).reshape(x.shape) if wanted[0] else None,
        d_input @ x.reshape(steps * batch, features) if wanted[1] else None,
        d_hidden @ earlier.reshape(steps * batch, w_hh.shape[1]) if wanted[2] else None,
        d_input @ ones if wanted[3] else None,
        d_hidden @ ones if wanted[4] else None,
        *[np.transpose(part) for part in (dh, *rest)],
    )


def recurrence(name: str, step: Callable[..., Any], back: Callable[..., Any]) -> Fused:
    return Fused(name, partial(run, step), partial(run_back, back))


rnn_tanh = recurrence("rnn_tanh", tanh_step, tanh_back)
rnn_relu = recurrence("rnn_relu", relu_step, relu_back)
lstm = recurrence("lstm", lstm_step, lstm_back)
gru = recurrence("gru", gru_step, gru_back)
