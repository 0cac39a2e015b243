"""The table of PyTorch habits: what it says to type gives PyTorch's result."""

import re
from pathlib import Path

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.nn import functional as F

torch = pytest.importorskip("torch")
PAGE = (Path(__file__).parents[2] / "docs" / "from-pytorch.md").read_text("utf-8")
ROWS = re.findall(
    r"^\| `(.+?)` \| .+ \| `(.+)` \|$", PAGE.split("## The same words")[1].split("\n## ")[0], re.M
)


def arrays(result):
    return [np.asarray(item) for item in (result if isinstance(result, (tuple, list)) else [result])]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("habit", "instead"), ROWS)
def test_what_to_type(habit, instead):
    shapes = {"t": (3, 3), "v": (6,), "c": (2, 3, 4)}
    values = {name: np.random.default_rng(0).normal(size=shape) for name, shape in shapes.items()}
    theirs = eval(
        habit, {"torch": torch, "F": torch.nn.functional} | {k: torch.tensor(x) for k, x in values.items()}
    )
    ours = eval(instead, {"np": np, "ag": ag, "F": F} | {k: ag.Tensor(x) for k, x in values.items()})
    for a, b in zip(arrays(ours), arrays(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12, strict=True)
