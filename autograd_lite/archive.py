"""Nested values as JSON and arrays, and files that are replaced whole.

None, booleans, real numbers and strings stand for themselves. Anything else is a one-key object:
`{"list": [...]}`, `{"tuple": [...]}`, `{"dict": [[key, value], ...]}`, `{"complex": [real, imag]}`, or
`{kind: member}` for an "array", a NumPy "scalar", a "tensor" or "bytes" kept in that member of the archive.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from .arrays import Array
from .core import Tensor

Path = str | os.PathLike[str]
DEEPEST = 100

FROM_ARRAY: dict[str, Callable[[Array], Any]] = {
    "array": np.asarray,
    "scalar": lambda array: array[()],
    "tensor": Tensor,
    "bytes": np.ndarray.tobytes,
}


def encode(item: Any, place: str, arrays: dict[str, Array], depth: int = 0) -> Any:
    """`item` as JSON, with its arrays moved to `arrays`."""
    array: Array
    if depth > DEEPEST:
        raise ValueError(
            f"cannot save {place.split('/')[1]}: it holds itself, or is nested more than {DEEPEST} deep"
        )
    if isinstance(item, Tensor):
        kind, array = "tensor", item.numpy()
    elif isinstance(item, bytes):
        kind, array = "bytes", np.frombuffer(item, np.uint8)
    elif isinstance(item, (np.ndarray, np.generic)) and not (item.dtype.hasobject or np.ma.is_masked(item)):
        if item.dtype.isbuiltin == 2:  # another library's dtype would come back as raw bytes
            raise TypeError(f"cannot save {place.partition('/')[2]} as {item.dtype}: use astype(np.float32)")
        kind, array = "array" if isinstance(item, np.ndarray) else "scalar", np.asarray(item)
    elif item is None or isinstance(item, (bool, int, float, str)):
        return item
    elif isinstance(item, complex):
        return {"complex": [item.real, item.imag]}
    elif isinstance(item, Mapping):
        keys = [encode(key, place, arrays, depth + 1) for key in item]
        values = [encode(value, f"{place}/{key}", arrays, depth + 1) for key, value in item.items()]
        return {"dict": list(zip(keys, values))}
    elif isinstance(item, (list, tuple)):
        entries = [encode(entry, f"{place}/{i}", arrays, depth + 1) for i, entry in enumerate(item)]
        return {"list" if isinstance(item, list) else "tuple": entries}
    else:
        raise TypeError(
            f"cannot save {place.partition('/')[2]}, a {type(item).__name__}, without pickle: use numbers, "
            "strings, arrays of those, lists, tuples and dicts. An object with a state_dict() needs a "
            "keyword of its own"
        )
    name = re.sub(r"[^\w./]", "_", place)[:200]
    name = f"{name}#{len(arrays)}" if name in arrays else name
    arrays[name] = array
    return {kind: name}


def decode(item: Any, member: Callable[[str], Array]) -> Any:
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind == "dict":
        return {decode(key, member): decode(value, member) for key, value in content}
    if kind == "complex":
        return complex(*content)
    if kind in FROM_ARRAY:
        return FROM_ARRAY[kind](member(content))
    return {"list": list, "tuple": tuple}[kind](decode(entry, member) for entry in content)


def check_is_file(path: Path) -> None:
    """Refuse a folder, a pipe or a device. The file need not exist."""
    if os.path.isdir(path) or os.path.basename(os.fsdecode(path)) in ("", ".", ".."):
        raise IsADirectoryError(f"{os.fspath(path)!r} names a folder: add the name of a file")
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{path} is a pipe, a socket or a device: a checkpoint needs a regular file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    target = os.path.realpath(path)  # through a link, as open() would write
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot save {path}: create the folder {folder} first")
    partial = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if os.path.isfile(target):
                os.chmod(partial, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        if os.path.exists(partial):
            os.remove(partial)
    if os.name == "posix":  # the rename is a change to the folder, which has to reach the disk too
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
