"""Optional dependencies, imported on first use."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this feature needs {module}, which comes with autograd_lite's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of the project'
        ) from error
