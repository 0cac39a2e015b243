"""Checkpoints: one .npz archive, with no pickle.

Its member `manifest` is JSON in UTF-8: `{"format": "autograd_lite", "version": 1, "random": ..., "objects":
{name: state}, "values": {name: value}}`. None, booleans, numbers and strings stand for themselves. Anything
else is a one-key object: `{"list": [...]}`, `{"tuple": [...]}`, `{"dict": [[key, value], ...]}`, or
`{kind: member}` for an "array", a NumPy "scalar", a "tensor" or "bytes" kept in that member of the archive.
"""

import copy
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from .engine import Tensor
from .randomness import generator

FORMAT, VERSION = "autograd_lite", 1
Path = str | os.PathLike[str]

FROM_ARRAY: dict[str, Callable[[Any], Any]] = {
    "array": np.asarray,
    "scalar": lambda array: array[()],
    "tensor": Tensor,
    "bytes": np.ndarray.tobytes,
}


def save(path: Path, /, **items: Any) -> None:
    """Store objects that have a `state_dict()`, plain values, and the random state, at exactly `path`.

    Whatever happens meanwhile, `path` holds either the previous file or the new one, whole.
    """
    arrays: dict[str, Any] = {}
    manifest: dict[str, Any] = {"format": FORMAT, "version": VERSION, "objects": {}, "values": {}}
    manifest["random"] = generator().bit_generator.state
    for name, item in items.items():
        section, value = ("objects", item.state_dict()) if hasattr(item, "state_dict") else ("values", item)
        manifest[section][name] = encode(value, f"{section}/{name}", arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: Path, /, **objects: Any) -> dict[str, Any]:
    """Restore the objects given and the random state, and return the plain values.

    If anything does not fit, everything is left as it was.
    """
    states, values, random = read(path)
    stored = values | states
    for name, item in objects.items():
        if not hasattr(item, "load_state_dict"):
            raise TypeError(f"{name} has no load_state_dict(): plain values come back in the returned dict")
        if name not in states and not isinstance(values.get(name), dict):
            raise ValueError(f"{path} holds no object called {name!r}; it holds {list(states)}")
    before = {name: copy.deepcopy(item.state_dict()) for name, item in objects.items()}
    try:
        problems = []
        for name, item in objects.items():
            try:
                item.load_state_dict(stored[name])
            except ValueError as error:
                problems.append(f"{name}: {error}")
        if problems:
            raise ValueError("\n".join([f"{path} does not fit, so nothing was loaded:", *problems]))
    except BaseException:
        for name, item in objects.items():
            item.load_state_dict(before[name])
        raise
    generator().bit_generator.state = random
    return values


def read(path: Path) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """The objects' states, the plain values and the random state."""
    import zipfile

    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)

            def member(name: str) -> Any:  # reading it whole verifies its checksum
                return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

            manifest = json.loads(member("manifest").tobytes())
            if manifest["format"] == FORMAT and manifest["version"] == VERSION:
                np.random.PCG64().state = manifest["random"]
                states, values = (
                    {name: decode(item, member) for name, item in manifest[section].items()}
                    for section in ("objects", "values")
                )
                return states, values, manifest["random"]
            if manifest["format"] != FORMAT or not manifest["version"] > VERSION:
                raise ValueError("unknown format")
        except Exception as error:  # damage can surface as nearly anything
            raise ValueError(
                f"{path} is truncated or damaged, or is not a checkpoint written by ag.save ({error}). "
                "For weights from elsewhere, read their arrays and call model.load_state_dict"
            ) from error
    raise ValueError(
        f"{path} has the newer format version {manifest['version']}, and this release reads up to "
        f"{VERSION}: upgrade autograd_lite"
    )


def encode(item: Any, place: str, arrays: dict[str, Any]) -> Any:
    """`item` as JSON, with its arrays moved to `arrays`."""
    array: Any
    if isinstance(item, Tensor):
        kind, array = "tensor", item.numpy()
    elif isinstance(item, bytes):
        kind, array = "bytes", np.frombuffer(item, np.uint8)
    elif isinstance(item, (np.ndarray, np.generic)) and not (item.dtype.hasobject or np.ma.is_masked(item)):
        kind, array = "array" if isinstance(item, np.ndarray) else "scalar", np.asarray(item)
    elif item is None or isinstance(item, (bool, int, float, str)):
        return item
    elif isinstance(item, Mapping):
        pairs = [[encode(key, place, arrays), encode(v, f"{place}/{key}", arrays)] for key, v in item.items()]
        return {"dict": pairs}
    elif isinstance(item, (list, tuple)):
        entries = [encode(entry, f"{place}/{i}", arrays) for i, entry in enumerate(item)]
        return {"list" if isinstance(item, list) else "tuple": entries}
    else:
        raise TypeError(
            f"cannot save {place.partition('/')[2]}, a {type(item).__name__}, without pickle: use numbers, "
            "strings, arrays of those, lists, tuples and dicts, or give it a state_dict()"
        )
    name = re.sub(r"[^\w./]", "_", place)[:200]
    name = f"{name}#{len(arrays)}" if name in arrays else name
    arrays[name] = array
    return {kind: name}


def decode(item: Any, member: Callable[[str], Any]) -> Any:
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind == "dict":
        return {decode(key, member): decode(value, member) for key, value in content}
    if kind in FROM_ARRAY:
        return FROM_ARRAY[kind](member(content))
    return {"list": list, "tuple": tuple}[kind](decode(entry, member) for entry in content)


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
