"""Compiled code on disk.

Numba's own cache watches only the file that defines a function, so it goes stale when an inlined function
changes; and processes that compile at once can mix up the entries of its index. Here each entry is a file of
its own, stamped with every source that it may have come from.
"""

import hashlib
import inspect
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from . import say

HERE = Path(__file__).parent
FILES = {path: path.stat().st_mtime_ns for path in sorted(HERE.glob("*.py"))}


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def source(path: Path) -> tuple[str, list[Path]]:
    """A digest of a file, and the files of this package that it imports from."""
    text = path.read_text("utf-8")
    imports = " ".join(re.findall(r"^\s*(?:from \S+ )?import (?:\([^)]*\)|.*)", text, re.MULTILINE))
    names = set(re.findall(r"\w+", imports))
    return digest(text), [file for file in FILES if file.stem in names]


def sources(*paths: Path) -> dict[Path, str]:
    """The digests of these files, and of all that they import from this package, directly or not."""
    found, pending = {}, list(paths)
    while pending:
        if (path := pending.pop()) not in found:
            found[path], imported = source(path)
            pending += imported
    return found


def ingredients(value: Any) -> Iterator[Any]:
    """A function, then the functions and constants that it closes over: what a factory made it from."""
    value = getattr(value, "py_func", value)
    if isinstance(value, tuple):
        for item in value:
            yield from ingredients(item)
        return
    yield value
    for cell in getattr(value, "__closure__", None) or ():
        yield from ingredients(cell.cell_contents)


def instructions(code: CodeType) -> Any:
    """What tells two lambdas of one file apart."""
    return code.co_code, code.co_names, [item for item in code.co_consts if isinstance(item, (int, float))]


def identity(function: Callable[..., Any]) -> str:
    """A name for a function that is the same in every process, and differs between a factory's products."""
    made_of = [
        (part.__module__, part.__qualname__, instructions(part.__code__))
        if inspect.isfunction(part)
        else part
        for part in ingredients(function)
    ]
    return f"{function.__name__.strip('<>')}_{digest(made_of)[:8]}"


def folders() -> list[Path]:
    """Where entries go, in order of preference. The package's own folder may be read-only."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "autograd_lite")]
    users = Path(user_cache_dir("autograd_lite", False))
    return [HERE / "__pycache__", *[users] * users.is_absolute()]  # it is relative for a user with no home


class DiskCache(NullCache):
    """The entries of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = identity(function)
        paths = [Path(inspect.getfile(part)) for part in ingredients(function) if inspect.isfunction(part)]
        self.stamp = None
        with suppress(OSError):  # a function typed at a prompt has no file, and so is not stored
            found = sources(HERE / "pool.py", *paths)
            # After an upgrade under a running program, a file no longer says what was imported from it.
            if all(path.stat().st_mtime_ns == FILES[path] for path in found if path in FILES):
                versions = numba.__version__, llvmlite.__version__, np.__version__, numba.config.OPT
                self.stamp = digest(sorted(found.values()), versions).encode()

    def paths(self, kinds: Any, codegen: Any) -> list[Path]:
        key = digest(str(kinds), codegen.magic_tuple(), sys.version, str(HERE))
        return [folder / f"{self.name}-{key}.kernel" for folder in folders() if self.stamp]

    def load_overload(self, kinds: Any, context: Any) -> Any:
        for path in self.paths(kinds, context.codegen()):
            with suppress(OSError):
                stamp, check, payload = (path.read_bytes().split(b" ", 2) + [b"", b""])[:3]
                if stamp == self.stamp and check == checksum(payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        say("compiling kernels for this machine; later runs load them from disk")
        return None

    def save_overload(self, kinds: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses hold in this process only
            return
        payload = dumps(result._reduce())
        for path in self.paths(kinds, result.codegen):
            draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    draft.write_bytes(b"%s %s %s" % (self.stamp, checksum(payload), payload))
                    return os.replace(draft, path)
                finally:
                    draft.unlink(missing_ok=True)


def checksum(payload: bytes) -> bytes:
    return hashlib.sha256(payload).hexdigest().encode()
