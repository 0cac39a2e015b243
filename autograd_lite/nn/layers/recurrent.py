"""RNN, LSTM and GRU, and their single-step cells."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...arrays import fresh
from ...core import Tensor, wrap
from .. import functional as F
from ..functional.recurrence import recurrence
from ..init import parameter, reset_uniform
from ..inputs import InputError, alike, check_shape
from ..module import Module
from ..settings import checked
from ..utils.rnn import PackedSequence, checked_sizes

WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Recurrent(Module):
    """What layers and cells share. Each layer and direction has its four weights under one suffix."""

    gates = 1
    states = 1
    nonlinearity = "tanh"
    num_layers = 1
    bidirectional = False

    @checked()
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = self.gates * hidden_size
        for suffix, inputs in self._suffixes().items():
            shapes = [(rows, inputs), (rows, hidden_size), (rows,), (rows,)]
            for name, shape in zip(WEIGHTS, shapes if bias else shapes[:2]):
                setattr(self, name + suffix, parameter(shape, dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_uniform(self.hidden_size, *self.parameters(recurse=False))

    def _suffixes(self) -> dict[str, int]:
        """The input size for each suffix."""
        return {"": self.input_size}

    def _input(self, input: Any, rank: int) -> Any:
        x = alike(getattr(self, "weight_ih" + next(iter(self._suffixes()))), input)[1]
        if x.ndim not in (rank - 1, rank) or x.shape[-1] != self.input_size:
            raise InputError(
                f"the input needs {rank} axes ({rank - 1} without a batch), the last with "
                f"input_size={self.input_size} entries, but has shape {x.shape}"
            )
        return x

    def _initial(self, hx: Any, shape: tuple[int, ...], x: Tensor) -> Any:
        """The parts of the state, each of this shape, as (parts, layers and directions, batch, size)."""
        count = self.num_layers * (2 if self.bidirectional else 1)
        whole = self.states, count, math.prod(shape[:-1]) // count, self.hidden_size
        if hx is None:
            return wrap(np.zeros(whole, x.dtype))
        if self.states == 2 and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
            raise InputError("the state of an LSTM is a pair (h, c)")
        parts = alike(x, *(hx if self.states == 2 else [hx]))[1:]
        for part in parts:
            if part is None or part.shape != shape:
                raise InputError(
                    f"the state must have shape {shape}, not {np.shape(part)}, for an input of {x.shape}"
                )
        return (np.concatenate(parts) if self.states == 2 else parts[0]).reshape(whole)

    def _layer(self, suffixes: list[str], x: Tensor, initial: Tensor, **layout: Any) -> Any:
        """One layer, with a suffix for each direction. Its weights may have been replaced, so check them."""
        weights, rows = [], self.gates * self.hidden_size
        for suffix in suffixes:
            for name, shape in zip(WEIGHTS, [(rows, x.shape[1]), (rows, self.hidden_size), (rows,), (rows,)]):
                weights.append(getattr(self, name + suffix) if self.bias or "bias" not in name else None)
                check_shape(name + suffix, weights[-1], shape)
        cell = {1: self.nonlinearity, 3: "gru", 4: "lstm"}[self.gates]
        return recurrence(*alike(x, initial, *weights), cell=cell, **layout)

    def _state(self, parts: Any) -> Any:
        return (fresh(parts[0]), fresh(parts[1])) if self.states == 2 else fresh(parts[0])


class Cell(Recurrent):
    def forward(self, input: Any, hx: Any = None) -> Any:
        x = self._input(input, rank=2)
        initial = self._initial(hx, (*x.shape[:-1], self.hidden_size), x)
        batched, x = x.ndim == 2, x if x.ndim == 2 else x[None]
        out, batch = self._layer([""], x, initial, sizes=(len(x),), batch_first=False), len(x)
        rows = [
            slice(part * batch, (part + 1) * batch) if batched else part for part in range(1, 1 + self.states)
        ]
        return self._state([out[part] for part in rows])


class Layers(Recurrent):
    @checked()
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

    def flatten_parameters(self) -> None:
        """Does nothing, as in PyTorch on a CPU."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's hidden state at each time, and the last state of each layer and direction."""
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        x = self._input(input, rank=3)
        batch_first = bool(self.batch_first) and x.ndim == 3
        steps, *batch = x.shape[1::-1] if batch_first else x.shape[:-1]
        if not steps:
            raise InputError(f"the input of shape {x.shape} has no time steps")
        initial = self._initial(hx, (len(self._suffixes()), *batch, self.hidden_size), x)
        size = batch[0] if batch else 1
        rows = x.reshape(steps * size, self.input_size)
        out, last = self._stack(rows, initial, (size,) * steps, batch_first)
        return out.reshape(*x.shape[:-1], out.shape[1]), self._state(last if batch else last[:, :, 0])

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        x, sizes = self._input(input.data, rank=2), checked_sizes(input)
        if x.ndim != 2:
            raise InputError(f"packed data needs the shape (steps, {self.input_size}), not {x.shape}")
        initial = self._initial(hx, (len(self._suffixes()), int(sizes[0]), self.hidden_size), x)
        if hx is not None and input.sorted_indices is not None:
            initial = initial[:, :, input.sorted_indices]
        out, last = self._stack(x, initial, tuple(sizes.tolist()), batch_first=False)
        if input.unsorted_indices is not None:
            last = last[:, :, input.unsorted_indices]
        return input._replace(data=out), self._state(last)

    def _stack(
        self, x: Tensor, initial: Tensor, sizes: tuple[int, ...], batch_first: bool
    ) -> tuple[Any, Any]:
        """All the layers, on packed rows. A state is (parts, layers and directions, batch, size)."""
        suffixes, ways, last = list(self._suffixes()), 2 if self.bidirectional else 1, []
        for first in range(0, len(suffixes), ways):
            layer = slice(first, first + ways)
            x = F.dropout(x, self.dropout, self.training) if first else x
            state = initial if self.num_layers == 1 else initial[:, layer]
            out = self._layer(suffixes[layer], x, state, sizes=sizes, batch_first=batch_first)
            last.append(out[len(x) :].reshape(self.states, sizes[0], ways, self.hidden_size))
            x = fresh(out[: len(x)])
        return x, np.concatenate(last, axis=2).swapaxes(1, 2)


class RNN(Layers):
    @checked()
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
        self.nonlinearity = nonlinearity
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype=dtype
        )


class LSTM(Layers):
    gates, states = 4, 2


class GRU(Layers):
    gates = 3


class RNNCell(Cell):
    @checked()
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, dtype)


class LSTMCell(Cell):
    gates, states = 4, 2


class GRUCell(Cell):
    gates = 3
