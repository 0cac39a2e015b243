"""Numbers, arrays and names as short pieces of plain text."""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array
from ..arrays.writes import is_hollow
from ..core import value_of

Item = TypeVar("Item")

SHORT = 6  # entries that can stand in a sentence
SMALL = 36  # entries that are shown whole
WIDEST_BLOCK, TALLEST_BLOCK = 60, 12
LONGEST_NAME = 80
NOT_KEPT = "not kept"


def number(x: Any, digits: int = 4) -> str:
    """A few significant digits, and no exponent where writing the number out is as short."""
    if isinstance(x, (int, np.integer, np.bool)):
        return str(x)
    if isinstance(x, (complex, np.complexfloating)):
        return f"{number(x.real, digits)}+{number(x.imag, digits)}j".replace("+-", "-")
    x = float(x) + 0.0  # -0.0 becomes 0.0
    return f"{x:.0f}" if 999 < abs(x) < 1e7 else f"{x:.{digits}g}"


def is_numeric(item: Any) -> bool:
    if isinstance(item, (np.ndarray, np.generic)):
        return item.dtype.kind in "fiubc"
    return isinstance(item, (int, float, complex))


def is_short(item: Any) -> bool:
    return is_numeric(item) and np.size(item) <= SHORT


def is_small(item: Any) -> bool:
    return is_numeric(item) and np.size(item) <= SMALL


def is_spelled_out(item: Any) -> bool:
    """Whether `brief` lists the entries. "all 1" says as much as a page of ones."""
    return is_short(item) or (is_small(item) and not (item == item.flat[0]).all())


def brief(item: Any) -> str:
    """One line: every entry of a small array, or the range of a large one."""
    if not is_numeric(item):
        return setting(item)
    if is_hollow(item):
        return NOT_KEPT
    if np.size(item) == 0:
        return "[]"
    return nested(item) if is_spelled_out(item) else summary(item)


def block(item: Any, width: int = 22) -> list[str]:
    """`brief`, with a line for each row of a matrix that is wider than `width`."""
    text = brief(item)
    if len(text) <= width or not is_spelled_out(item) or not np.ndim(item):
        return [text]
    room = max(len(number(entry)) for entry in item.flat) if item.ndim > 1 else 0
    style: Any = {"all": lambda entry: number(entry).rjust(room)}
    rows = np.array2string(item, WIDEST_BLOCK, separator=", ", formatter=style, threshold=SMALL)
    lines = [line for line in rows.splitlines() if line]
    return lines if len(lines) <= TALLEST_BLOCK else textwrap.wrap(text, WIDEST_BLOCK)


def nested(item: Array) -> str:
    return f"[{', '.join(map(nested, item))}]" if np.ndim(item) else number(np.asarray(item)[()])


def summary(array: Array) -> str:
    if array.dtype == bool:
        return f"{np.count_nonzero(array)} of {array.size} True"
    if array.dtype.kind == "c":
        alike = (array == array.flat[0]).all()
        return f"all {number(array.flat[0])}" if alike else f"complex, magnitudes {summary(abs(array))}"
    finite = array[np.isfinite(array)]
    parts = []
    if finite.size:
        low, high = finite.min(), finite.max()
        alike = f"all {number(low)}" if finite.size == array.size else number(low)
        parts.append(alike if low == high else f"{number(low, 3)} to {number(high, 3)}")
    if finite.size < array.size:
        kinds, counts = np.unique(array[~np.isfinite(array)], return_counts=True)
        parts += [f"{count} {'is' if count == 1 else 'are'} {kind}" for kind, count in zip(kinds, counts)]
    return ", ".join(parts)


def with_shape(item: Any) -> str:
    """`brief`, and the shape if that does not show it."""
    return brief(item) + shape_note(item)


def shape_note(item: Any) -> str:
    return "" if is_spelled_out(item) or not is_numeric(item) else f", shape {item.shape}"


class Named(NamedTuple):
    """A setting that is a value of the graph, as an array in an index is."""

    name: str


def setting(item: Any) -> str:
    """An axis, an index or another argument that is not differentiated."""
    item = value_of(item)
    if is_numeric(item):
        return brief(item) if is_short(item) else summary(item)
    if isinstance(item, slice):
        parts = [item.start, item.stop] + ([] if item.step is None else [item.step])
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(item, Named):
        return item.name
    if hasattr(item, "_asdict"):
        return call("", [], item._asdict())
    if type(item) in (tuple, list):
        inside = ", ".join(few(item, setting, 6))
        return f"[{inside}]" if type(item) is list else f"({inside}{',' * (len(item) == 1)})"
    if item is None or isinstance(item, str):
        return printable(repr(item))
    if item is Ellipsis:
        return "..."
    has_words = isinstance(item, np.dtype) or (isinstance(item, tuple) and "__str__" in vars(type(item)))
    return str(item) if has_words else f"<{type(item).__name__}>"


def call(op: str, operands: Iterable[str], params: Mapping[str, Any]) -> str:
    """`sum(x, axis=(0,))`. Params that are off, or have nothing to show, are left out."""
    fields: dict[str, Any] = {}
    for key, item in params.items():  # a record of settings, such as a window, is spelled out
        fields |= item._asdict() if hasattr(item, "_asdict") and type(item) is not Named else {key: item}
    texts = {key: setting(item) for key, item in fields.items() if item is not None and item is not False}
    given = [f"{key}={text}" for key, text in texts.items() if not re.search(r"<\w+>", text)]
    return f"{printable(op)}({', '.join([*operands, *given])})"


def few(items: Sequence[Item], show: Callable[[Item], str], most: int, gap: str = "...") -> list[str]:
    """Each item shown, or only the first and last of more than `most`. `gap` may name the number left out."""
    if len(items) <= most:
        return [show(item) for item in items]
    head, tail = items[: (most + 1) // 2], items[len(items) - most // 2 :]
    return [*map(show, head), gap.format(len(items) - most), *map(show, tail)]


def printable(name: str) -> str:
    """`name` on one line and of bounded length, with control characters spelled out."""
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME // 2]}...{name[-(LONGEST_NAME // 2 - 3) :]}"
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
