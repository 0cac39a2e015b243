"""Values as pieces of the page, and the arrays that a click on them opens."""

import base64
import hashlib
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from ..arrays import Array
from .words import brief, is_numeric, is_small, number, summary

MOST_ENTRIES = 2**21  # in one page
CORNER = 3  # rows and columns shown of a large array
TYPED_ARRAYS = {  # JavaScript's, by dtype.kind
    "b": ("Uint8Array", "u1"),
    "i": ("BigInt64Array", "<i8"),
    "u": ("BigUint64Array", "<u8"),
    "f": ("Float64Array", "<f8"),
    "c": ("Float64Array", "<c16"),
}


class Cards:
    """Writes values as HTML, and keeps their entries. Past MOST_ENTRIES, the largest lose their ends."""

    def __init__(self) -> None:
        self.indices: dict[tuple[Any, ...], int] = {}  # one array often appears in many frames
        self.headers: list[dict[str, Any]] = []
        self.entries: list[Array] = []
        self.longest, self.total = MOST_ENTRIES, 0

    def keep(self, value: Any) -> int | None:
        """The index under which the page finds this array."""
        if not is_numeric(value):
            return None
        array = np.asarray(value)
        key = array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
        if key not in self.indices:
            self.indices[key] = len(self.headers)
            about = [str(array.dtype), f"shape {array.shape}", *([] if is_small(array) else [summary(array)])]
            self.headers.append({"shape": array.shape, "dtype": array.dtype.name, "about": ", ".join(about)})
            self.entries.append(array.flat[: self.longest])
            self.total += len(self.entries[-1])
            while self.total > MOST_ENTRIES:
                self.longest = self.longest * 3 // 4
                self.entries = [entries[: self.longest].copy() for entries in self.entries]
                self.total = sum(map(len, self.entries))
        return self.indices[key]

    def arrays(self) -> list[dict[str, Any]]:
        """What arrays.js reads."""
        return [header | encoded(entries) for header, entries in zip(self.headers, self.entries)]

    def card(self, label: str, subject: str, value: Any, style: str = "", note: str = "") -> str:
        """`label` is HTML. `subject` is text, and heads the dialog that a click opens."""
        index = self.keep(value)
        link = f' data-array="{index}" data-subject="{escape(subject)}" tabindex="0" role="button"'
        amount = f'<div class="amount"{"" if index is None else link}>{drawn(value)}</div>'
        note = f"<small>{escape(note)}</small>" if note else ""
        return f'<div class="card {style}"><span>{label}</span>{amount}{note}</div>'


def encoded(entries: Array) -> dict[str, Any]:
    kind, dtype = ("Float32Array", "<f4") if entries.dtype == np.float32 else TYPED_ARRAYS[entries.dtype.kind]
    return {"type": kind, "kept": len(entries), "bytes": base64.b64encode(entries.astype(dtype)).decode()}


def drawn(value: Any) -> str:
    """A number, every matrix of a small array, or the corner, shape and range of a large one."""
    if not (is_numeric(value) and np.ndim(value) and np.size(value)):
        return f'<span class="number">{escape(brief(value))}</span>'
    matrices = np.atleast_2d(value)
    if is_small(value):
        grids = [grid([[*map(number, row)] for row in matrices[i]]) for i in np.ndindex(matrices.shape[:-2])]
        return "".join(grids) + (f"<small>shape {value.shape}</small>" if value.ndim > 2 else "")
    first = matrices[(0,) * (matrices.ndim - 2)]
    more = ["⋯"] if first.shape[1] > CORNER else []
    rows = [[*map(number, row[:CORNER]), *more] for row in first[:CORNER]]
    if first[:CORNER].size < value.size:
        rows.append(["⋮"] * (len(rows[0]) - len(more)) + ["⋱"] * len(more))
    return f"{grid(rows)}<small>shape {value.shape}<br>{summary(value)}<br><u>open</u></small>"


def grid(rows: list[list[str]]) -> str:
    lines = (f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>" for cells in rows)
    return f'<table class="matrix">{"".join(lines)}</table>'


def group(cards: Sequence[str], most: int, style: str = "cards") -> str:
    """The first `most` cards, and a button that shows the rest."""
    rest = [card.replace("<div", "<div hidden", 1) for card in cards[most:]]
    more = f'<button class="more">and {len(rest):,} more</button>' if rest else ""
    return f'<div class="{style}">{"".join([*cards[:most], more, *rest])}</div>'
