"""einsum, as a chain of contractions of two tensors. Each is one matrix product, so BLAS does the work."""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, implements
from ..arrays.writes import hollow
from ..core import Op, as_tensor
from .arguments import tensors
from .batching import Mapped
from .blas import multiplied

Labels = tuple[int, ...]  # one for each axis. The axes under an ellipsis get negative ones.


class Subscripts(tuple[int, ...]):
    """Labels that print as letters."""

    def __str__(self) -> str:
        return "".join(chr(i) if 64 < i < 123 else chr(97 + i % 26) for i in self) or "()"


def contract_forward(a: Array, b: Array, left: Labels, right: Labels, result: Labels) -> Array:
    """An einsum of two operands.

    `a` receives `einsum(result, right -> left)` of `g` and `b`. `b` receives `einsum(left, result -> right)`
    of `a` and `g`.
    """
    if not left or not right:
        return (a * b).transpose([(left + right).index(i) for i in result])
    sizes = dict(zip(left + right, a.shape + b.shape))
    batch = [i for i in result if i in left and i in right]
    rows, columns = [i for i in left if i not in right], [i for i in right if i not in left]
    summed = [i for i in left if i not in result]

    def as_matrices(x: Array, labels: Labels, *groups: list[int]) -> Array:
        x = x.transpose([labels.index(i) for group in groups for i in group])
        return x.reshape([math.prod(sizes[i] for i in group) for group in groups])

    a, b = as_matrices(a, left, batch, rows, summed), as_matrices(b, right, batch, summed, columns)
    order = batch + rows + columns
    out = (multiplied(a, b) if summed else a * b).reshape([sizes[i] for i in order])
    return out.transpose([order.index(i) for i in result])[()]


def batch_contract(
    op: Op, mapped: Mapped, a: Array, b: Array, left: Labels, right: Labels, result: Labels
) -> Any:
    new = (max(left + right, default=0) + 1,)
    return op(a, b, left=new * mapped[0] + left, right=new * mapped[1] + right, result=new + result)


# Every label is in at least two of left, right and result, and has the same length in each.
contract: Op = Op(
    "contract",
    contract_forward,
    lambda g, out, a, b, left, right, result: contract(g, b, left=result, right=right, result=left),
    lambda g, out, a, b, left, right, result: contract(a, g, left=left, right=result, result=right),
    reads_out=False,
    bilinear=True,
    batch=batch_contract,
)


def contracted(a: Array, b: Array, left: Labels, right: Labels, result: Labels) -> Any:
    return contract(a, b, left=Subscripts(left), right=Subscripts(right), result=Subscripts(result))


def read_subscripts(text: str) -> tuple[list[list[Any]], list[Any] | None]:
    """The subscripts of the operands and of the result, in einsum's other form: lists of numbers."""

    def term(letters: str) -> list[Any]:
        letters = letters.replace("...", "…", 1)
        if not all(c == "…" or (c.isascii() and c.isalpha()) for c in letters):
            raise ValueError(f"einsum cannot read {text!r}: use letters, commas, '...' and '->'")
        return [... if c == "…" else ord(c) for c in letters]

    inputs, arrow, output = text.replace(" ", "").partition("->")
    return [term(letters) for letters in inputs.split(",")], term(output) if arrow else None


def expand(term: Sequence[Any], hidden: int) -> Labels:
    return tuple(i for item in term for i in (range(-hidden, 0) if item is ... else [operator.index(item)]))


def parse(arguments: Sequence[Any]) -> tuple[list[Array], list[Labels], Labels]:
    if isinstance(arguments[0], str):
        (terms, output), arrays = read_subscripts(arguments[0]), tensors(*arguments[1:])
    else:
        terms, output = list(arguments[1::2]), arguments[-1] if len(arguments) % 2 else None
        arrays = tensors(*arguments[: 2 * len(terms) : 2])
    labels = [expand(term, x.ndim - len(term) + 1) for term, x in zip(terms, arrays)]
    if len(terms) != len(arrays) or any(len(own) != x.ndim for own, x in zip(labels, arrays)):
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise ValueError(
            f"einsum needs one subscript for each axis of its operands, whose shapes are {shapes}"
        )
    uses = Counter(i for own in labels for i in own)
    hidden = sum(i < 0 for i in uses)
    result = expand(
        [..., *sorted(i for i in uses if i >= 0 and uses[i] == 1)] if output is None else output, hidden
    )
    if len(set(result)) < len(result) or not set(range(-hidden, 0)) <= set(result) <= set(uses):
        raise ValueError(
            "each subscript of einsum's result must come from an operand, once; so must any '...'"
        )
    return arrays, labels, result


def without_repeats(x: Array, labels: Labels) -> tuple[Array, Labels]:
    """A repeated label reads a diagonal."""
    for label, uses in Counter(labels).items():
        for _ in range(uses - 1):
            i = labels.index(label)
            j = labels.index(label, i + 1)
            if x.shape[i] != x.shape[j]:
                raise ValueError(
                    f"einsum repeats a subscript on axes of lengths {x.shape[i]} and {x.shape[j]}"
                )
            x, labels = x.diagonal(0, i, j), (*labels[:i], *labels[i + 1 : j], *labels[j + 1 :], label)
    return x, labels


def keeping(x: Array, labels: Labels, kept: Sequence[bool]) -> tuple[Array, Labels]:
    """Sum over the axes that are not `kept`."""
    if all(kept):
        return x, labels
    axes = tuple(axis for axis, keep in enumerate(kept) if not keep)
    return x.sum(axes, x.dtype), tuple(i for i, keep in zip(labels, kept) if keep)


def contraction_order(terms: Sequence[tuple[Array, Labels]], result: Labels, optimize: Any) -> list[Any]:
    if len(terms) < 3:
        return [range(len(terms))]
    numbers = {label: n for n, label in enumerate({i for _, labels in terms for i in labels})}
    if len(numbers) > 52:  # more than NumPy's planner takes: go from left to right
        return [(0, 1)] + [(0, last) for last in range(len(terms) - 2, 0, -1)]
    arguments = [
        item for x, labels in terms for item in (hollow(x.shape, x.dtype), [numbers[i] for i in labels])
    ]
    if isinstance(optimize, bool):
        optimize = ("greedy", 2**62)  # under a memory limit NumPy would leave some operands unpaired
    return np.einsum_path(*arguments, [numbers[i] for i in result], optimize=optimize)[0][1:]


@implements(np.einsum)
def einsum(*arguments: Any, dtype: Any = None, optimize: Any = False) -> Any:
    arrays, labels, result = parse(arguments)
    dtype = np.result_type(*arrays) if dtype is None else dtype
    terms = [without_repeats(as_tensor(x, dtype), own) for x, own in zip(arrays, labels)]
    sizes: dict[int, int] = {}
    for x, own in terms:
        for label, size in zip(own, x.shape):
            if size != 1 and sizes.setdefault(label, size) != size:
                raise ValueError(f"einsum gives one subscript the lengths {sizes[label]} and {size}")
    # An axis of length 1 broadcasts against the other uses of its label.
    terms = [keeping(x, own, [n == sizes.get(i, 1) for i, n in zip(own, x.shape)]) for x, own in terms]
    for positions in contraction_order(terms, result, optimize):
        (a, left), *chosen = [terms.pop(position) for position in sorted(positions, reverse=True)][::-1]
        while chosen:
            b, right = chosen.pop()
            needed = set(result).union(*(own for _, own in terms + chosen))
            a, left = keeping(a, left, [i in needed or i in right for i in left])
            b, right = keeping(b, right, [i in needed or i in left for i in right])
            joint = tuple(
                i for i in dict.fromkeys(result + left + right) if i in needed and i in left + right
            )
            a, left = contracted(a, b, left, right, joint), joint
        terms.append((a, left))
    out, own = keeping(*terms[0], [i in result for i in terms[0][1]])
    return out if own == result else out.transpose([own.index(i) for i in result])
