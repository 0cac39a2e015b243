"""Every documented name works with only its documented import."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autograd_lite as ag
from autograd_lite import nn, optim

ROOT = Path(__file__).parents[1]
API, FUNCTIONS = ((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "functions.md"))
DOCS = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])


def mentioned(prefix):
    return re.findall(rf"(?<![\w.]){prefix}\.[\w.]*\w", DOCS)


def groups():
    """Each import line, with the names that it is documented to bring."""
    ufuncs = re.findall(
        r"`([\w.]+)`", FUNCTIONS[FUNCTIONS.index("## Ufuncs") : FUNCTIONS.index("## Functions")]
    )
    numpy = [f"np.{name}" for name in ufuncs if name not in ("outer", "reduce", "accumulate")]
    numpy += re.findall(r"^\| `(np\.[\w.]+)`", FUNCTIONS, re.MULTILINE)
    methods = [f"t.{name}" for name in dir(ag.Tensor) if name[0] != "_" and hasattr(ag.Tensor([[1.0]]), name)]
    found = {
        line: [] for line in re.findall(r"^(?:from|import) autograd_lite(?!\.dist).*\w$", DOCS, re.MULTILINE)
    }
    found["import autograd_lite as ag"] = [*mentioned("ag"), *methods, *filter(in_this_numpy, numpy)]
    for line, name, module in [
        ("import autograd_lite as ag", "ag", ag),
        ("from autograd_lite import nn", "nn", nn),
        ("from autograd_lite import optim", "optim", optim),
        ("from autograd_lite.nn import functional as F", "F", nn.functional),
    ]:
        found[line] = sorted(
            {*found.get(line, []), *mentioned(name), *[f"{name}.{x}" for x in module.__all__]}
        )
    return found


def in_this_numpy(name):
    return hasattr(sys.modules["numpy"], name.split(".")[1])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_name_fares_the_same_whatever_else_was_imported(tmp_path):
    run = subprocess.run(
        [sys.executable, "-P", ROOT / "tests" / "fresh_names.py"],
        input=json.dumps(groups()),
        env=os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    fresh, settled = json.loads(run.stdout)
    for line, outcomes in fresh.items():
        assert outcomes == settled[line]
    assert "gives Tensor" in fresh["import autograd_lite as ag"]["t.relu"]


def test_every_layer_and_function_is_documented():
    written = set(re.findall(r"\w+", re.sub(r"(\w+)\{1,2,3\}d", r"\g<1>1d \g<1>2d \g<1>3d", API)))
    assert {*nn.__all__, *nn.functional.__all__} - written == set()
