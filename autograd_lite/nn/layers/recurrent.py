"""RNN, LSTM and GRU, and their single-step cells."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Fused, Tensor, mode, wrap
from .. import functional as F
from ..init import uniform_parameter
from ..inputs import InputError, alike, check_choice, check_fraction, check_shape
from ..kernels import recurrence
from ..module import Module

WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Recurrent(Module):
    """What layers and cells share. Each layer and direction has its four weights under one suffix."""

    gates = 1
    states = 1
    nonlinearity = "tanh"

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        if hidden_size < 1:
            raise InputError(f"hidden_size must be at least 1, not {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = self.gates * hidden_size
        for suffix, inputs in self._suffixes().items():
            shapes = [(rows, inputs), (rows, hidden_size), (rows,), (rows,)]
            for name, shape in zip(WEIGHTS, shapes if bias else shapes[:2]):
                setattr(self, name + suffix, uniform_parameter(shape, hidden_size, dtype))

    def _suffixes(self) -> dict[str, int]:
        """The input size for each suffix."""
        return {"": self.input_size}

    def _op(self) -> Fused:
        plain = recurrence.rnn_tanh if self.nonlinearity == "tanh" else recurrence.rnn_relu
        return {1: plain, 3: recurrence.gru, 4: recurrence.lstm}[self.gates]

    def _input(self, input: Any, rank: int) -> Any:
        x = alike(getattr(self, "weight_ih" + next(iter(self._suffixes()))), input)[1]
        if x.ndim not in (rank - 1, rank) or x.shape[-1] != self.input_size:
            raise InputError(
                f"the input needs {rank} axes ({rank - 1} without a batch), the last with "
                f"input_size={self.input_size} entries, but has shape {x.shape}"
            )
        return x

    def _initial(self, hx: Any, shape: tuple[int, ...], x: Tensor) -> list[Any]:
        if hx is None:
            return [wrap(np.zeros(shape, x.dtype))] * self.states
        if self.states == 2 and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
            raise InputError("the state of an LSTM is a pair (h, c)")
        parts = alike(x, *(hx if self.states == 2 else [hx]))[1:]
        for part in parts:
            check_shape(f"for an input of shape {x.shape}, the state", part, shape)
        return parts

    def _run(self, suffix: str, x: Tensor, state: list[Any]) -> tuple[Tensor, list[Tensor]]:
        """The hidden state at each time, and the last state."""
        operands = alike(x, *[getattr(self, name + suffix, None) for name in WEIGHTS], *state)
        out = self._op()(*operands, keep=mode.state.recording)
        return out if self.states == 1 else out[:-1], [out[i] for i in range(-self.states, 0)]

    def _packed(self, parts: list[Any]) -> Any:
        return tuple(parts) if self.states == 2 else parts[0]


class Cell(Recurrent):
    def forward(self, input: Any, hx: Any = None) -> Any:
        x = self._input(input, rank=2)
        state = self._initial(hx, (*x.shape[:-1], self.hidden_size), x)
        if x.ndim == 2:
            return self._packed(self._run("", x[None], state)[1])
        _, last = self._run("", x[None, None], [part[None] for part in state])
        return self._packed([part[0] for part in last])


class Layers(Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_fraction("dropout", dropout)
        if num_layers < 1:
            raise InputError(f"num_layers must be at least 1, not {num_layers}")
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        super().__init__(input_size, hidden_size, bias, dtype)

    def _suffixes(self) -> dict[str, int]:
        directions = ["", "_reverse"] if self.bidirectional else [""]
        return {
            f"_l{layer}{direction}": self.hidden_size * len(directions) if layer else self.input_size
            for layer in range(self.num_layers)
            for direction in directions
        }

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Any]:
        """The last layer's hidden state at each time, and the last state of each layer and direction."""
        given = self._input(input, rank=3)
        batched = given.ndim == 3
        x = given[:, None] if not batched else given.swapaxes(0, 1) if self.batch_first else given
        if not len(x):
            raise InputError(f"the input of shape {given.shape} has no time steps")
        batch = x.shape[1:2] if batched else ()
        initial = self._initial(hx, (len(self._suffixes()), *batch, self.hidden_size), given)
        finals: list[list[Tensor]] = []

        def run(suffix: str, sequence: Tensor) -> Any:
            state = [part[len(finals)] if batched else part[len(finals), None] for part in initial]
            hidden, last = self._run(suffix, sequence, state)
            finals.append(last)
            return hidden

        for layer in range(self.num_layers):
            below = F.dropout(x, self.dropout, self.training and layer > 0)
            x = run(f"_l{layer}", below)
            if self.bidirectional:
                x = np.concatenate([x, run(f"_l{layer}_reverse", below[::-1])[::-1]], axis=2)
        join: Any = np.stack if batched else np.concatenate
        out = x[:, 0] if not batched else x.swapaxes(0, 1) if self.batch_first else x
        return out, self._packed([join(parts) for parts in zip(*finals)])


class RNN(Layers):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_choice("nonlinearity", nonlinearity, "tanh", "relu")
        self.nonlinearity = nonlinearity
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype=dtype
        )


class LSTM(Layers):
    gates, states = 4, 2


class GRU(Layers):
    gates = 3


class RNNCell(Cell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: DTypeLike | None = None,
    ) -> None:
        check_choice("nonlinearity", nonlinearity, "tanh", "relu")
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, dtype)


class LSTMCell(Cell):
    gates, states = 4, 2


class GRUCell(Cell):
    gates = 3
