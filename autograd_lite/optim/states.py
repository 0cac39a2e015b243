"""Copying saved state, and fitting it to the parameters that it is for."""

import copy
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..core import Tensor, value_of


def copied(item: Any, writeable: bool = True) -> Any:
    """A deep copy with no graph, in which another library's arrays have become NumPy's."""
    if isinstance(item, Tensor):
        return Tensor(value_of(item))
    if hasattr(item, "__array__") and not isinstance(item, np.generic):
        array = np.asarray(item).copy()
        array.flags.writeable = writeable
        return array
    if isinstance(item, Mapping):
        return {key: copied(value, writeable) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(copied(entry, writeable) for entry in item)
    return copy.deepcopy(item)


def fitted(moment: Any, p: Tensor | Array, label: str) -> Array:
    """A moment as an array to update in place.

    It has the parameter's dtype; but at least float32, as float16 holds neither eps nor a small gradient's
    square, and it stays wider while its values would overflow.
    """
    given = np.asarray(value_of(moment))
    if given.shape != p.shape:
        raise ValueError(f"{label} has shape {given.shape}, not {p.shape}")
    dtype = np.result_type(p.dtype, np.float32)
    if not np.can_cast(given.dtype, dtype, "same_kind"):
        raise ValueError(f"{label} holds {given.dtype}, which does not fit a parameter of {p.dtype}")
    with np.errstate(all="ignore"):
        narrow = given.astype(dtype, "C")
    overflowed = given.itemsize > narrow.itemsize and (np.isinf(narrow) & np.isfinite(given)).any()
    return given.copy() if overflowed else narrow


def matched_by_name(
    groups: list[dict[str, Any]], saved: Sequence[Hashable], own: Sequence[Hashable]
) -> list[dict[str, Any]]:
    """Saved groups, with their parameters moved from the order of the names `saved` to that of `own`.

    Parameters that share a name, or have None, keep their order.
    """
    if Counter(saved) != Counter(own):
        raise ValueError(
            f"this state is for other parameters: it has {list(Counter(saved) - Counter(own))}, and lacks "
            f"{list(Counter(own) - Counter(saved))}. Give the optimizer the parameters that it had then"
        )
    settings = [repr({k: v for k, v in g.items() if k not in ("params", "param_names")}) for g in groups]
    places = [(index, position) for index, g in enumerate(groups) for position in range(len(g["params"]))]
    sources: dict[Hashable, list[tuple[int, int]]] = {}
    for name, place in reversed(list(zip(saved, places))):
        sources.setdefault(name, []).append(place)
    named = all("param_names" in group for group in groups)
    keys = ["params", "param_names"] if named else ["params"]
    moved: list[dict[str, Any]] = [
        {k: v for k, v in g.items() if k != "param_names"} | {k: [] for k in keys} for g in groups
    ]
    for name, (index, _) in zip(own, places):
        source, position = sources[name].pop()
        if settings[source] != settings[index]:
            raise ValueError(
                f"{name} was saved in group {source}, but is now in group {index}, whose settings differ: "
                "list the groups as they were"
            )
        for key in keys:
            moved[index][key].append(groups[source][key][position])
    return moved
