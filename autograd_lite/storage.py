"""Checkpoints: one .npz archive, with no pickle.

Its member `manifest` is JSON in UTF-8: `{"format": "autograd_lite", "version": 2, "random": ..., "objects":
{name: state}, "values": {name: value}, "parameters": {name: [[model, key] or null, ...]}}`. States and values
are written as `archive.py` describes. "parameters" says where each optimizer's parameters stand in the models
that were saved with it.
"""

import copy
import errno
import io
import json
import zipfile
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from .archive import Path as Path
from .archive import check_is_file, decode, encode, replacing
from .arrays import Array
from .optim.names import Name, parameter_names, rearranged
from .randomness import generator

FORMAT, VERSION = "autograd_lite", 2


class Checkpoint(NamedTuple):
    states: dict[str, Any]  # None for those that were not asked for
    values: dict[str, Any]
    parameters: dict[str, list[Name] | None]
    random: Any


def save(path: Path, /, *unnamed: object, **items: Any) -> None:
    """Store objects that have a `state_dict()`, plain values, and the random state, at exactly `path`.

    Whatever happens meanwhile, `path` holds either the previous file or the new one, whole.
    """
    if unnamed:
        raise TypeError("the path comes first, then things by keyword: ag.save(path, model=model, epoch=3)")
    check_is_file(path)
    arrays: dict[str, Any] = {}
    manifest: dict[str, Any] = {"format": FORMAT, "version": VERSION, "objects": {}, "values": {}}
    manifest["random"] = generator().bit_generator.state
    for name, item in items.items():
        section, value = ("objects", item.state_dict()) if hasattr(item, "state_dict") else ("values", item)
        manifest[section][name] = encode(value, f"{section}/{name}", arrays)
    manifest["parameters"] = parameter_names(items)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: Path, /, **objects: Any) -> dict[str, Any]:
    """Return the plain values. If objects are given, restore them and the random state.

    If anything does not fit, everything is left as it was.
    """
    saved = read(path, objects)
    stored = saved.values | saved.states
    for name, item in objects.items():
        if not hasattr(item, "load_state_dict"):
            raise TypeError(f"{name} has no load_state_dict(): plain values come back in the returned dict")
        if name not in saved.states and not isinstance(saved.values.get(name), dict):
            raise ValueError(f"{path} holds no object called {name!r}; it holds {list(saved.states)}")
    before = {name: copy.deepcopy(item.state_dict()) for name, item in objects.items()}
    try:
        problems = []
        for name, item in objects.items():
            try:
                item.load_state_dict(rearranged(stored[name], saved.parameters.get(name, []), item, objects))
            except ValueError as error:
                problems.append(f"{name}: {error}")
        if problems:
            raise ValueError("\n".join([f"{path} does not fit, so nothing was loaded:", *problems]))
    except BaseException:
        for name, item in objects.items():
            item.load_state_dict(before[name])
        raise
    if objects:
        generator().bit_generator.state = saved.random
    return saved.values


def read(path: Path, wanted: Collection[str]) -> Checkpoint:
    """The checkpoint, with the states of only the objects that are wanted."""
    check_is_file(path)
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)

            def member(name: str) -> Array:  # reading it whole verifies its checksum
                content = archive.read(f"{name}.npy")
                return np.load(io.BytesIO(content), allow_pickle=False, max_header_size=len(content))

            manifest = migrated(json.loads(member("manifest").tobytes()))
            if manifest["format"] == FORMAT and manifest["version"] == VERSION:
                np.random.PCG64().state = manifest["random"]
                return Checkpoint(
                    {k: decode(v, member) if k in wanted else None for k, v in manifest["objects"].items()},
                    {k: decode(v, member) for k, v in manifest["values"].items()},
                    {
                        k: v and [name and tuple(name) for name in v]
                        for k, v in manifest["parameters"].items()
                    },
                    manifest["random"],
                )
            if manifest["format"] != FORMAT or not manifest["version"] > VERSION:
                raise ValueError("unknown format")
        except Exception as error:  # Damage can surface as nearly anything, even as a seek that fails.
            if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise
            raise ValueError(
                f"{path} is truncated or damaged, or is not a checkpoint written by ag.save ({error}). "
                "For weights from elsewhere, read their arrays and call model.load_state_dict"
            ) from error
    raise ValueError(
        f"{path} has the newer format version {manifest['version']}, and this release reads up to "
        f"{VERSION}: upgrade autograd_lite"
    )


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 1 names no parameters, which None stands for."""
    if manifest["version"] != 1:
        return manifest
    return manifest | {"version": 2, "parameters": dict.fromkeys(manifest["objects"] | manifest["values"])}
