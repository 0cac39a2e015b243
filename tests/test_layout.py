"""The package's shape: no import cycle, a core that stands alone, and private members that stay private."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import autograd_lite

ROOT = Path(autograd_lite.__file__).parent
FILES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
FILES = {name.removesuffix(".__init__"): path for name, path in FILES.items()}


def imports(name):
    """The package's modules that this one imports, anywhere in its text."""
    package = name if FILES[name].stem == "__init__" else name.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(FILES[name].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            found |= {
                inner if (inner := f"{source}.{alias.name}") in FILES else source for alias in node.names
            }
    return found & FILES.keys()


def test_there_is_no_import_cycle():
    assert len([*graphlib.TopologicalSorter({name: imports(name) for name in FILES}).static_order()]) == len(
        FILES
    )


def test_the_core_imports_nothing_else_from_the_package():
    core = {name for name in FILES if name.startswith("autograd_lite.core")}
    assert len(core) > 1 and set().union(*map(imports, core)) <= core


def test_only_the_core_and_the_array_layer_touch_private_members_and_nothing_picks_ops_by_name():
    for name, path in FILES.items():
        text = path.read_text("utf-8")
        assert not re.search(r"op\.name (==|!=|in|not in) (?!FUNCTIONS)", text), name
        if not name.startswith(("autograd_lite.core", "autograd_lite.arrays")):
            assert not re.search(r"\._(value|node|alias|facts|variable|frozen)\b", text), name
