"""Finding the line of the user's code that is running."""

import linecache
import os
import sys
from types import FrameType

LIBRARIES = ("autograd_lite.", "numpy.", "contextlib.", "hypothesis.", "hypothesis_temporary_module")
EXAMPLES = "autograd_lite.examples"  # written as a user would write them


def user_line() -> str:
    """`file:line: source` of the innermost frame outside this package and NumPy."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and in_library(frame):
        frame = frame.f_back
    path, number = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(path, number, frame.f_globals).strip()
    place = f"{os.path.basename(path)}:{number}"
    return f"{place}: {source}" if source else place


def in_library(frame: FrameType) -> bool:
    module = f"{frame.f_globals.get('__name__')}."
    return module.startswith(LIBRARIES) and not module.startswith(EXAMPLES)
