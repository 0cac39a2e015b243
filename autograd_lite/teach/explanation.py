"""`explain`, and the forms that its result can take."""

import html
import operator
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..core import Tensor, value_of
from ..passes import start_of
from .page import as_page
from .picture import Picture, TooLarge
from .story import Step, Story
from .text import as_text


def explain(y: Tensor, grad: Any = None) -> "Explanation":
    """Run a backward pass from `y` and keep every step of it. `.grad` and the graph stay as they are.

    `grad` is the gradient of `y` itself. It defaults to ones, which for an array explains `y.sum()`.
    """
    if not isinstance(y, Tensor):
        raise TypeError(
            f"explain() takes one tensor, not {type(y).__name__}: pass the result of a computation on "
            "tensors with requires_grad=True, or one item of the list that gradients() returns"
        )
    root, seed = start_of(y, np.ones(y.shape) if grad is None else grad)
    caller = sys._getframe(1)
    return Explanation(Story(root, value_of(y), seed, {**caller.f_globals, **caller.f_locals}))


class Explanation:
    """A backward pass, to print, save or read step by step. A notebook shows it as a picture."""

    def __init__(self, story: Story) -> None:
        self._story = story
        self.steps: list[Step] = list(story.steps)

    def text(self, rows: int | None = 40) -> str:
        """The forward values and the backward steps. A list longer than `rows` loses its middle."""
        if rows is not None and operator.index(rows) < 1:
            raise ValueError(f"rows must be at least 1, or None for all of them, not {rows}")
        return as_text(self._story, sys.maxsize if rows is None else rows)

    def dot(self) -> str:
        """The picture in Graphviz's language. This needs no Graphviz, and has no size limit."""
        return Picture(self._story).dot()

    def svg(self) -> str:
        return Picture(self._story).draw("svg").decode()

    def png(self) -> bytes:
        return Picture(self._story).draw("png")

    def html(self) -> str:
        """A self-contained page that steps through the forward pass and then the backward pass."""
        return as_page(self._story)

    def stepper(self, height: int = 620) -> "Stepper":
        """The page of `html()`, for a notebook to show."""
        return Stepper(self.html(), operator.index(height))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the form that the suffix names: .html, .svg, .png, .dot or .txt."""
        forms: dict[str, Callable[[], str | bytes]] = {
            ".html": self.html,
            ".svg": self.svg,
            ".png": self.png,
            ".dot": self.dot,
            ".txt": lambda: self.text(None) + "\n",
        }
        path = Path(path)
        if path.suffix.lower() not in forms:
            raise ValueError(
                f"cannot tell what to write to {path.name!r}: end it in one of {', '.join(forms)}"
            )
        content = forms[path.suffix.lower()]()
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def __repr__(self) -> str:
        return self.text()

    def _repr_svg_(self) -> str | None:
        try:
            return self.svg()
        except (ImportError, TooLarge) as reason:
            warnings.warn(f"showing text instead of a picture: {reason}", stacklevel=2)
            return None


class Stepper:
    """The page in a frame of its own, which keeps its keys and styles apart from the notebook's."""

    def __init__(self, page: str, height: int) -> None:
        self._page, self._height = page, height

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Backward pass" sandbox="allow-scripts" srcdoc="{html.escape(self._page)}" '
            f'style="width: 100%; height: {self._height}px; border: 1px solid #d1d5db"></iframe>'
        )
