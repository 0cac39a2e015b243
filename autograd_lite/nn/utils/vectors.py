"""All of a model's parameters as one vector."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ...arrays import no_grad
from ...core import Tensor, as_tensor, value_of


def listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    found = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not found and isinstance(parameters, Iterator):
        raise ValueError(
            "these parameters are an empty or exhausted iterator: call model.parameters() each time, "
            "or keep list(model.parameters())"
        )
    return found


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' entries, end to end. Gradients flow back through it."""
    return as_tensor(np.concatenate([parameter.reshape(-1) for parameter in listed(parameters)]))


def vector_to_parameters(vec: Any, parameters: Iterable[Tensor]) -> None:
    """Copy the entries of `vec`, a tensor or an array, into the parameters, which keep their dtypes."""
    targets, values = listed(parameters), np.asarray(value_of(vec))
    ends = list(accumulate((parameter.size for parameter in targets), initial=0))
    if values.shape != (ends[-1],):
        raise ValueError(f"the parameters need a vector of shape ({ends[-1]},), not {values.shape}")
    pieces = []
    for parameter, (start, stop) in zip(targets, pairwise(ends)):
        piece = values[start:stop].reshape(parameter.shape)
        if piece.dtype.kind == "c" != parameter.dtype.kind and not piece.imag.any():
            piece = piece.real  # a real parameter, in a vector with complex ones
        pieces.append(piece.astype(parameter.dtype, casting="same_kind"))
    with no_grad():
        for parameter, piece in zip(targets, pieces):
            parameter[...] = piece
